"""`Logins`: the start requests with which a spider logs in, so that a job that resumes can send them again.

A login is a start request and the few that follow from it one by one, up to the last that opens a session: it is no
GET, or after it the cookies or the spider's text attributes are not what they were.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe.http import Request
from crawlframe.jobs.outputs import item_key
from crawlframe.jobs.units import Step
from crawlframe.redaction.patterns import hide_by_pattern

if TYPE_CHECKING:
    from crawlframe.jobs.coordinator import Coordinator

FIRST_REQUESTS = 100  # of `start()`, among which logins are looked for
MOST_ALIKE = 20  # more start requests with one callback and method are a list of pages
MOST_HOPS = 6
_SMALL_DICT = 20

# The name of a request's callback, and its method. A page's URL may hold a token, and so cannot name a step.
Hop = tuple[str, str]


class _Login(NamedTuple):
    position: int  # among the start requests
    first: Hop
    hops: tuple[Hop, ...] = ()  # as far as they are known to be needed


class _Expected(NamedTuple):
    """A request in the queue that may be a part of a login."""

    url: str
    login: bytes
    hops: tuple[Hop, ...]  # up to itself


@dataclass
class _Work:
    expected: _Expected
    session: Any  # as it was before the request was sent
    children: int = 0
    posts: int = 0
    keys: dict[bool, bytes] = field(default_factory=dict)  # of the child that is followed, by whether it is a GET


class Logins:
    checkpoint_name = "logins"

    def __init__(self, job: Coordinator) -> None:
        self._job = job
        self._logins: dict[bytes, _Login] = {}  # by the key of the start request
        self._expected: dict[bytes, _Expected] = {}
        self._urls: set[str] = set()  # that were ever expected, to spare other requests a key
        self._work: dict[Request, _Work] = {}
        self._alike: Counter[Hop] = Counter()
        self._keys: set[bytes] = set()  # of this run's start requests
        self._due: dict[bytes, _Login] = {}  # those that this run has yet to send again
        self._position = 0
        self.holds_queue = job.resuming

    def snapshot(self) -> dict[str, Any]:
        logins, expected = ({key: tuple(each[key]) for key in each} for each in (self._logins, self._expected))
        return {"version": 1, "logins": logins, "expected": expected}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._logins = {key: _Login(*fields) for key, fields in snapshot["logins"].items()}
        self._expected = {key: _Expected(*fields) for key, fields in snapshot["expected"].items()}
        self._urls = {each.url for each in self._expected.values()}
        # A form that is still queued belongs to the session that the job has saved.
        unsent = {each.login for each in self._expected.values() if each.hops[-1][1] != "GET"}
        self._due = {key: login for key, login in self._logins.items() if login.hops and key not in unsent}

    # Start requests

    @property
    def is_through(self) -> bool:
        """Whether `start()` has passed the place of every login that is to be sent again."""
        return all(login.position < self._position for login in self._due.values())

    def take_start(self, request: Request) -> tuple[Hop, ...]:
        """Take note of a start request. If an earlier run logged in with it, return the steps of that login."""
        position, self._position = self._position, self._position + 1
        hop = hop_of(request)
        if position >= FIRST_REQUESTS or self._alike[hop] > MOST_ALIKE:
            return ()
        self._alike[hop] += 1
        if self._alike[hop] > MOST_ALIKE:
            self._logins = {key: login for key, login in self._logins.items() if login.first != hop}
            self._expected = {key: each for key, each in self._expected.items() if each.login in self._logins}
            return ()
        key = _key_of(request)
        if key in self._keys:  # at most a credential tells the two apart
            key += self._job.crawler.request_fingerprinter.fingerprint(request)
        self._keys.add(key)
        if key not in self._logins:
            self._logins[key] = _Login(position, hop)
            self._expect(request, key, (hop,))
        return self._due.pop(key).hops if key in self._due else ()

    def _expect(self, request: Request, login: bytes, hops: tuple[Hop, ...]) -> bytes:
        key = _key_of(request)
        self._expected[key] = _Expected(request.url, login, hops)
        self._urls.add(request.url)
        return key

    # Following them

    def leased(self, request: Request) -> None:
        if request.url in self._urls and (expected := self._expected.get(_key_of(request))):
            self._work[request] = _Work(expected, self._session())

    def note_child(self, step: Step, request: Request) -> None:
        """Follow a retry or redirect, a page's only request and its only form, unless the login has had that step."""
        if not (self._work and step.lease and (work := self._work.get(step.lease.request))):
            return
        _, login, hops = work.expected
        if request is step.successor:
            work.keys[True] = self._expect(request, login, hops)
            return
        is_get = request.method == "GET"
        work.children += 1
        work.posts += not is_get
        for kind, count in ((True, work.children), (False, work.posts)):
            if count > 1 and kind in work.keys:
                self._expected.pop(work.keys.pop(kind), None)
        if (work.children if is_get else work.posts) == 1 and hop_of(request) not in hops and len(hops) < MOST_HOPS:
            work.keys[is_get] = self._expect(request, login, (*hops, hop_of(request)))

    def step_ended(self, step: Step) -> None:
        if not (self._work and step.lease and (work := self._work.pop(request := step.lease.request, None))):
            return
        _, key, hops = work.expected
        for each in [each for each, expected in self._expected.items() if expected is work.expected]:
            del self._expected[each]
        login = self._logins.get(key)
        is_longer = login is not None and step.reason is None and len(hops) > len(login.hops)
        if login and is_longer and (request.method != "GET" or self._session() != work.session):
            self._logins[key] = login._replace(hops=hops)

    def _session(self) -> Any:
        """Return what a login may change: the cookies, and the spider's text attributes, also those in a small dict."""
        jars = cookies.snapshot() if (cookies := self.cookies()) else {}
        texts: dict[Any, str | bytes] = {}
        for name, value in vars(self._job.crawler.spider).items():
            members = value.items() if isinstance(value, dict) and len(value) <= _SMALL_DICT else [("", value)]
            texts |= {(name, key): each for key, each in members if isinstance(each, str | bytes)}
        return texts, {(jar, *cookie[:4]) for jar in jars for cookie in jars[jar]}

    def cookies(self) -> Any:
        """Return the component that has the cookie jars, if there is one."""
        components = self._job.components()
        return next((each for each in components if getattr(each, "checkpoint_name", None) == "cookies"), None)


def hop_of(request: Request) -> Hop:
    return getattr(request.callback, "__name__", ""), request.method


def _key_of(request: Request) -> bytes:
    """Return a hash that stays the same when the password in the request is changed."""
    texts = map(hide_by_pattern, (request.url, request.body.decode("latin-1")))
    return item_key([request.method, *texts, request.sid, request.meta.get("cookiejar")])
