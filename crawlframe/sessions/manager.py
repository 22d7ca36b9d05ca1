"""`SessionManager`: the sessions of one crawl, by name."""

from __future__ import annotations

import enum
import logging
import traceback
from asyncio import CancelledError
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from operator import attrgetter
from typing import TYPE_CHECKING

from twisted.internet.defer import gatherResults

from crawlframe import signals
from crawlframe._internal.components import name_of
from crawlframe._internal.tracebacks import describe, user_exc_info, user_traceback
from crawlframe._internal.waiting import Latch, Waiter, as_deferred, begin, get_reactor, spawn, taskless, wait_for
from crawlframe.downloadermiddlewares.sessions import SessionsMiddleware
from crawlframe.exceptions import CloseSpider
from crawlframe.http import Request, Response
from crawlframe.http.request import DEFAULT_SID
from crawlframe.redaction import learn_value, redact
from crawlframe.sessions.base import Session, SessionError
from crawlframe.sessions.declarations import add_from_settings, add_from_spider
from crawlframe.sessions.http import HttpSession
from crawlframe.settings.spelling import did_you_mean

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)
# How long a forced stop waits for a session to end.
ABORT_SECONDS = 1


class SessionManager:
    """The sessions of a crawl: `crawler.sessions`, and what a spider's `configure_sessions` is given."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self._lives: dict[str, Lifecycle] = {}
        self._default: str | None = None
        self._reported: set[str] = set()
        self._has_begun = self._is_aborted = False

    def configure(self) -> None:
        """Take in the sessions that are declared. The crawler calls it, before it builds the components."""
        crawler = self.crawler
        add_from_settings(self, crawler.settings)
        of_project = set(self)
        add_from_spider(self, crawler.spider)
        if self._default is None:
            eager = (name for name, life in self._lives.items() if name not in of_project and not life.lazy)
            self._default = next(eager, None)
        if self._default is None:
            self.add(DEFAULT_SID, HttpSession())
        crawler.signals.connect(self._open, signals.spider_opened)
        crawler.signals.connect(self._abort, signals.engine_aborted)

    def add(self, name: str, session: Session, *, default: bool = False, lazy: bool = False) -> SessionManager:
        """Declare a session. A `lazy` one starts with its first request, as does one added during the crawl.

        Requests with no `sid` use the `default` one, or else the first that the spider adds and that is not lazy.
        """
        if not (isinstance(name, str) and name):
            raise TypeError(f"A session's name must be a str that is not empty, not {name!r}")
        if not isinstance(session, Session):
            raise TypeError(f"The session {name!r} must be an object such as HttpSession(), not {_sort_of(session)}")
        if not self.crawler.has_sessions:
            raise RuntimeError(f"To add {name!r} this way, the spider needs a method configure_sessions(manager)")
        if name in self._lives:
            raise ValueError(f"There is a session named {name!r} already")
        if session.name:
            raise ValueError(f"{session!r} is in use already. Create a new one for {name!r}, in configure_sessions")
        if default or name == DEFAULT_SID:
            if self._default is not None:
                raise ValueError(f"{name!r} cannot be the default session, since {self._default!r} is")
            self._default = name
        session.name, session.crawler = name, self.crawler
        self._lives[name] = Lifecycle(session, lazy)
        if self._has_begun:
            _give_first_cookies(session)
        return self

    def get(self, name: str | None = None) -> Session:
        """Return the session of that name, or the default one."""
        life = self._find(name)
        if life is None:
            raise KeyError(self._unknown(name))
        return life.session

    __getitem__ = get

    def __contains__(self, name: str) -> bool:
        return self._find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._lives)

    def __len__(self) -> int:
        return len(self._lives)

    @property
    def default_session_id(self) -> str:
        return self._default or DEFAULT_SID

    def is_default(self, sid: str | None) -> bool:
        return not sid or sid in (self._default, DEFAULT_SID)

    def has_hash_routes(self, sid: str | None) -> bool:
        """Return whether that session shows another page for another hash route, as a browser does."""
        life = self._find(sid)
        return life is not None and life.session.has_hash_routes

    def copy_cookies(self, source: str | None, target: str | None) -> int:
        """Copy one session's cookies to another, and return how many. They replace those of the same name and place."""
        self.fill_jars()
        cookies, jar = sorted(self.get(source).jar.stored(), key=attrgetter("age_rank")), self.get(target).jar
        for cookie in cookies:
            jar.put(copy(cookie))
        return len(cookies)

    # What the downloader calls

    def session_for(self, request: Request) -> Session:
        """Return a request's session, or raise SessionError."""
        self.fill_jars()
        return self._life_for(request).session

    @taskless
    async def fetch(self, request: Request) -> Response:
        life = self._life_for(request)
        try:
            await life.ensure_open()
            response = await wait_for(life.session.fetch(request))
        except Exception:
            if self._is_aborted:  # it is no failure of the request: a job has it still, and the feeds are closed
                await Waiter()
            raise
        if not isinstance(response, Response):
            raise TypeError(f"{life.session!r} must give a Response, not a {type(response).__name__}")
        return response

    @taskless
    async def close(self) -> None:
        for life in reversed(list(self._lives.values())):
            await life.close()

    def fill_jars(self) -> None:
        """Give the sessions their first cookies, once. The jars exist only when the engine does."""
        if not self._has_begun:
            self._has_begun = True
            for life in self._lives.values():
                _give_first_cookies(life.session)

    @taskless
    async def _open(self) -> None:
        lives, spider = list(self._lives.values()), self.crawler.spider
        logger.info("Sessions: %s", ", ".join(map(self._summary, lives)), extra={"spider": spider})
        if self.crawler.get_downloader_middleware(SessionsMiddleware) is None:
            # To go on would send requests past their proxies.
            logger.error("Sessions need %s, which DOWNLOADER_MIDDLEWARES leaves out", name_of(SessionsMiddleware))
            self.crawler.verdict.fail()
            raise CloseSpider("session_error")
        self.fill_jars()
        try:
            for life in lives:
                if not (life.lazy or self.crawler.settings["REPLAY_ARCHIVE"]):  # offline, nothing is fetched
                    await life.ensure_open()
        except SessionError:
            raise CloseSpider("session_error") from None

    def _abort(self) -> None:
        self._is_aborted = True
        ended = gatherResults([as_deferred(life.abort()) for life in self._lives.values()])
        get_reactor().addSystemEventTrigger("before", "shutdown", lambda: ended)

    def _find(self, name: str | None) -> Lifecycle | None:
        return self._lives.get((self._default if self.is_default(name) else name) or "")

    def _life_for(self, request: Request) -> Lifecycle:
        life = self._find(request.sid)
        if life is not None:
            return life
        message = self._unknown(request.sid)
        self.crawler.stats.inc_value("sessions/unknown_sid")
        self.crawler.verdict.fail()
        if str(request.sid) not in self._reported:
            self._reported.add(str(request.sid))
            extra = {"spider": self.crawler.spider}
            logger.error("Dropped %s and every other request with its sid. %s", request, message, extra=extra)
        raise SessionError(message)

    def _unknown(self, name: object) -> str:
        others = f", only {', '.join(map(repr, self))}" if self._lives else ""
        return (
            f"There is no session {name!r}{others}. Add it in the spider's configure_sessions(manager) "
            f"or in DOWNLOAD_SESSIONS.{did_you_mean(str(name), self._lives)}"
        )

    def _summary(self, life: Lifecycle) -> str:
        name = life.session.name
        notes = [type(life.session).__name__, *["default"] * self.is_default(name), *["lazy"] * life.lazy]
        return f"{name} ({', '.join(notes)})"


def _give_first_cookies(session: Session) -> None:
    for cookie in session.first_cookies:
        session.jar.put_first(copy(cookie))


def _sort_of(value: object) -> str:
    return f"the class {value.__name__} itself" if isinstance(value, type) else f"a {type(value).__name__}"


class State(enum.Enum):
    NEW = enum.auto()
    OPENING = enum.auto()
    OPEN = enum.auto()
    CLOSED = enum.auto()  # also after a start that failed


class Lifecycle:
    def __init__(self, session: Session, lazy: bool) -> None:
        self.session = session
        self.lazy = lazy
        self.state = State.NEW
        self._settled = Latch()
        self._refusal = f"The session {session.name!r} is closed"

    @taskless
    async def ensure_open(self) -> None:
        if self.state is State.NEW:
            self.state = State.OPENING
            spawn(self._open())  # apart from the caller, whose cancellation must not strand the others
        if self.state is State.OPENING:
            await self._settled.wait()
        if self.state is not State.OPEN:
            raise SessionError(self._refusal)

    async def _open(self) -> None:
        session = self.session
        # A library may quote its options.
        learn_value("", {"proxy": session.proxy, **session.headers.to_unicode_dict()})
        try:
            await wait_for(session.open())
        except Exception as error:
            self._refusal = f"Cannot start the session {session.name!r}: {redact(describe(error))}"
            logger.error("%s", self._refusal, extra={"spider": session.crawler.spider})
            if frames := traceback.format_tb(user_traceback(error)):
                logger.debug("Where %r failed to start:\n%s", session, "".join(frames).rstrip())
            session.crawler.verdict.fail()
            await self._release()
        else:
            logger.debug("Started %r", session, extra={"spider": session.crawler.spider})
            if self.state is State.OPENING:
                self.state = State.OPEN
            else:  # the stop was forced meanwhile
                await self._release()
        self._settled.set()

    @taskless
    async def close(self) -> None:
        if self.state is State.OPENING:
            await self._settled.wait()
        if self.state is State.OPEN:
            await self._release()
        self.state = State.CLOSED

    async def _release(self) -> None:
        try:
            await wait_for(self.session.close())
        except Exception as error:
            logger.error("Error while closing %r", self.session, exc_info=user_exc_info(error))
        self.state = State.CLOSED

    @taskless
    async def abort(self) -> None:
        has_started, self.state = self.state in (State.OPENING, State.OPEN), State.CLOSED
        if not has_started:
            return
        try:
            ending = begin(self.session.abort())
            if not ending.done:
                get_reactor().callLater(ABORT_SECONDS, ending.cancel)
            with suppress(CancelledError):
                await ending
        except Exception as error:
            logger.error("Error while ending %r", self.session, exc_info=user_exc_info(error))
