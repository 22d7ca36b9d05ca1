"""`Login`: keeps a spider logged in, by its methods `log_in()` and `is_logged_out(response)`."""

from __future__ import annotations

import inspect
import logging
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from crawlframe import signals
from crawlframe._internal.components import accepts
from crawlframe._internal.outputs import iterate
from crawlframe._internal.statkeys import keep_example
from crawlframe._internal.tracebacks import describe, user_exc_info
from crawlframe._internal.waiting import Latch, Waiter, spawn, taskless, wait_for, with_value
from crawlframe.core.engine.lifecycle import State
from crawlframe.exceptions import USER_ERRORS, IgnoreRequest, NotSupported
from crawlframe.frontier.hops import REFRESH_CACHE
from crawlframe.http import HtmlResponse, Request, Response, TextResponse
from crawlframe.http.request import NO_CALLBACK
from crawlframe.http.response.captured import FINDINGS
from crawlframe.http.urls import origin_of
from crawlframe.jobs.coordinator import refuse
from crawlframe.jobs.units import within

if TYPE_CHECKING:
    from crawlframe.core.engine import ExecutionEngine

logger = logging.getLogger(__name__)

# So many logins in a row that get no page through end the crawl, before the site locks the account.
MOST_TRIES = 3
# A page that is turned away so often, while others get through, fails alone.
MOST_SENDS = 10
# How long a process waits for another one's login before it logs in itself.
LONGEST_WAIT_SECONDS = 120
_CLAIM_SECONDS = 1.0
_REMEMBERED_PAGES = 64
_REMEMBERED_LINKS = 1000

_WORDS = r"(?:log|sign)[-_ ]?(?:out|off)|abmelden|(?:se )?d[eé]connecter|d[eé]connexion|cerrar sesi[oó]n|uitloggen"
_LOGOUT_PART = re.compile(rf"(?i)(?:^|[/?&=;])(?:(?:do|user|account|auth)[-_.]?)?(?:{_WORDS})(?:\.\w+)?(?:$|[/?&=;])")
_LOGOUT_TEXT = re.compile(rf"(?i)\W*(?:{_WORDS})\W*(?:[(\[].*)?")
_LOGOUT_WORD = re.compile(rf"(?i){_WORDS}")

_in_log_in: ContextVar[bool] = ContextVar("in log_in", default=False)


def logs_in(spider: Any) -> bool:
    """Return whether a spider has the two methods. A `log_in` that takes a response is a callback of its own."""
    log_in, check = getattr(spider, "log_in", None), getattr(spider, "is_logged_out", None)
    return callable(log_in) and callable(check) and accepts(inspect.signature(log_in))


class Login:
    """Stands between the engine and the downloader, so that it sees a redirect before the dupe filter does.

    `current` is the number and a random name of the latest login. In a crawl of several processes it is replicated
    after the cookies, and whoever claims its key does the next login.
    """

    def __init__(self, engine: ExecutionEngine, fetch: Any) -> None:
        self._engine, self._crawler, self._fetch = engine, engine.crawler, fetch
        self._spider: Any = engine.crawler.spider
        self.current = (0, "")
        self.report: Callable[[tuple[int, str]], None] | None = None  # tells the other processes of a login
        # Keeps the cookies of a login or a download from the other processes until that has ended.
        self.withhold_cookies: Callable[..., Awaitable[Any]] = lambda work, is_login=False: work
        self._renewing: Latch | None = None
        self._news: Waiter | None = None
        self._has_failed = False
        self._downloads = 0
        self._recoveries = 0  # pages that came through after they had been turned away
        self._hosts: set[str] = set()  # that `log_in` has visited
        self._looked_at: dict[str, Response] = {}  # the pages that redirects lead to, until those are followed
        self._logout_links: dict[str, None] = {}
        self._crawler.signals.connect(self._drop_logout, signals.request_scheduled)
        if self._crawler.worker is None:  # a worker of `--workers` is told of its parent's login
            self._crawler.signals.connect(self._begin, signals.engine_started)

    @property
    def is_busy(self) -> bool:
        """Whether a login is due or under way. The engine sends nothing meanwhile."""
        return self._renewing is not None

    @taskless
    async def _begin(self) -> None:
        await self._renew((0, ""))

    # Downloading

    @taskless
    async def fetch(self, request: Request) -> Any:
        """Download a request as the downloader does, and again after a new login if it is turned away."""
        if _in_log_in.get():
            self._hosts.add(origin_of(request.url).host)
            request.meta.update(dont_cache=True, allow_offsite=True)
        if _in_log_in.get() or (request.callback is NO_CALLBACK and "dont_obey_robotstxt" in request.meta):
            return await wait_for(self._fetch(request))
        if "redirect_urls" in request.meta and (page := self._looked_at.pop(request.url, None)):
            found = page.meta
            request.meta.update({name: found[name] for name in (*FINDINGS, "screenshot") if name in found})
            page.request = request
            return page
        tries, recoveries, login = 0, self._recoveries, (0, "")
        for sends in range(MOST_SENDS):
            if self._renewing is not None or self.current == login:
                await self._renew(login)
            if self._has_failed:
                self._engine.recorder.postpone()
                raise IgnoreRequest("The spider is not logged in")
            login = self.current
            if (result := await self.withhold_cookies(self._attempt(request, login))) is not None:
                self._recoveries += bool(sends)
                return result
            self._crawler.stats.inc_value("login/turned_away_count")
            tries, recoveries = tries + 1 if recoveries == self._recoveries else 1, self._recoveries
            if tries == MOST_TRIES:
                self._give_up(f"log_in() has run {tries} times, and is_logged_out() is still true for {request.url}")
            request.meta[REFRESH_CACHE] = True
        raise NotLoggedIn(f"is_logged_out() was true for it after each of {MOST_SENDS} logins")

    async def _attempt(self, request: Request, login: tuple[int, str]) -> Request | Response | None:
        """Download a request under `login`. Return None if it gets the login page, or may be redirected there."""
        self._downloads += 1
        try:
            result: Request | Response = await wait_for(self._fetch(request))
            page = await self._destination(request, result) if isinstance(result, Request) else result
        finally:
            self._downloads -= 1
            if self._news is not None and not self._downloads:
                self._news.resolve()
        if page is not None and self.turns_away(page, request):
            return None
        if page is result:
            self._note_logout_links(result)
        elif page is not None:
            if self.current != login:  # another process has logged in, so the login page may not have shown its form
                return None
            _remember(self._looked_at, page.url, page, _REMEMBERED_PAGES)
        return result

    async def _destination(self, source: Request, hop: Request) -> Response | None:
        """Follow a redirect ahead of the queue, where all but the first one to the login page would be duplicates."""
        if hop.meta.get("redirect_urls") == source.meta.get("redirect_urls"):  # a retry
            return None
        result: Any = hop if hop.method in ("GET", "HEAD") else hop.replace(method="GET", body=b"")
        with suppress(Exception):  # the redirect itself will meet the same
            while isinstance(result, Request) and not _is_logout_url(result.url):
                probe = result.copy()
                probe.meta[REFRESH_CACHE] = True
                if origin_of(probe.url).host in self._hosts:
                    probe.meta["allow_offsite"] = True
                result = await wait_for(self._fetch(probe))
                if isinstance(result, Response):
                    result.request = probe
        return result if isinstance(result, Response) else None

    def turns_away(self, response: Response, request: Request) -> bool:
        """Return whether the spider takes a response for a sign that its session has ended."""
        if _in_log_in.get():
            return False
        response.request = response.request or request
        try:
            return bool(self._spider.is_logged_out(response))
        except (NotSupported, AttributeError):
            if isinstance(response, TextResponse):
                raise
            return False  # it has looked for text in a file

    # Logging in

    async def _renew(self, ended: tuple[int, str]) -> None:
        """Return once there is a later login than that one, and none is under way."""
        while self._renewing is not None or (self.current == ended and not self._has_failed):
            if (renewing := self._renewing) is None:
                renewing = self._renewing = Latch()
                spawn(self._replace(ended, renewing))
            await renewing.wait()

    async def _replace(self, ended: tuple[int, str], renewing: Latch) -> None:
        self._crawler.provenance.leave_work()  # no page has led to the login's requests
        self._engine.wake()
        try:
            while self._downloads:  # an answer to one of them could overwrite the new cookies
                await self._wait_for_news()
            if (job := self._crawler.job) is None:
                await self._log_in()
            else:
                with job.recorder.step_at_hand() as step:
                    await within(step, self._log_in_once(ended))
        except USER_ERRORS as error:
            logger.debug("log_in() has raised", exc_info=user_exc_info(error), extra={"spider": self._spider})
            self._give_up(f"log_in() has failed with {describe(error)}")
        finally:
            self._renewing = None
            renewing.set()
            self._engine.wake()

    async def _log_in_once(self, ended: tuple[int, str]) -> None:
        """Log in, unless another process does. Its claim is free again if it dies."""
        claims, key, clock = self._engine.claims, f"login {ended[1]}".encode(), self._engine.clock
        deadline = clock.seconds() + LONGEST_WAIT_SECONDS
        while not await claims.take(key) and self.current == ended and clock.seconds() < deadline:
            if self._engine.state is State.CLOSING:
                raise IgnoreRequest("The crawl is closing")
            await self._wait_for_news()
        try:
            if self.current == ended:
                await self._log_in()
        finally:
            if not ended[1] or self.current == ended:  # each run begins with this key
                claims.give_back(key)

    async def _wait_for_news(self) -> None:
        news = self._news = Waiter()
        news.detached = True  # the cookies may be later in the same message
        timer = self._engine.clock.callLater(_CLAIM_SECONDS, news.resolve)
        await news
        self._news = None
        if timer.active():
            timer.cancel()

    async def _log_in(self) -> None:
        logger.info("Logging in%s", " again" * bool(self.current[0]), extra={"spider": self._spider})
        self._crawler.stats.inc_value("login/count")
        await self.withhold_cookies(with_value(_in_log_in, True, self._call_log_in()), is_login=True)
        self.current = self.current[0] + 1, os.urandom(8).hex()
        if self.report is not None:
            self.report(self.current)

    async def _call_log_in(self) -> None:
        await wait_for(self._follow(self._spider.log_in()))

    async def _follow(self, output: Any) -> None:
        """Send the requests that `log_in` returns or yields, one by one, and those that their callbacks do."""
        async for request in iterate(await wait_for(output)):
            if isinstance(request, Request):
                response = await self._engine.download_async(request)
                if request.callback is not None:
                    await self._follow(request.callback(response, **request.cb_kwargs))

    def restore(self, login: tuple[int, str]) -> None:
        """Take in another process's login."""
        self.current = max(self.current, login)
        if self._news is not None:
            self._news.resolve()

    def _give_up(self, problem: str) -> None:
        self._has_failed = True
        if self._engine.state is State.CLOSING:
            return
        if (job := self._crawler.job) is None:
            refuse(self._crawler, problem)
        else:
            job.refuse(problem)

    # Links that log out

    def _note_logout_links(self, response: Any) -> None:
        if isinstance(response, HtmlResponse) and _LOGOUT_WORD.search(response.text):
            for link in response.xpath("//a[@href]"):
                if _LOGOUT_TEXT.fullmatch(link.xpath("normalize-space()").get("")):
                    with suppress(ValueError):
                        url = response.follow(link).url.partition("#")[0]
                        if url != response.url:  # a script does the work of such a link
                            _remember(self._logout_links, url, None, _REMEMBERED_LINKS)

    def _drop_logout(self, request: Request) -> None:
        """One with `dont_filter`, or a form, is meant."""
        is_link = request.method == "GET" and not request.dont_filter
        if is_link and (_is_logout_url(request.url) or request.url.partition("#")[0] in self._logout_links):
            self._crawler.stats.inc_value("login/logout_ignored_count")
            keep_example(self._crawler.stats, "login/logout_ignored_count", request.url)
            raise IgnoreRequest("it would log the spider out")


class NotLoggedIn(Exception):
    """One page stays behind the login, whereas others do not."""


def _is_logout_url(url: str) -> bool:
    parts = urlsplit(url)
    return bool(_LOGOUT_PART.search(unquote(f"{parts.path}?{parts.query}")))


def _remember(entries: dict[str, Any], key: str, value: Any, most: int) -> None:
    entries[key] = value
    if len(entries) > most:
        del entries[next(iter(entries))]
