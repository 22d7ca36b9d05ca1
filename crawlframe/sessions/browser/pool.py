"""A bounded number of open pages, in browsers that are replaced when they die."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crawlframe.exceptions import DownloadCancelledError
from crawlframe.http.cookies import CookieJar
from crawlframe.sessions.browser.cookies import CookieBridge
from crawlframe.sessions.browser.driver import Browser, Tab
from crawlframe.sessions.browser.errors import BrowserCrashError, first_line

logger = logging.getLogger(__name__)

# A browser that takes longer to open a tab, close one or answer a ping is taken for dead.
ANSWER_SECONDS = 30
# Rotating proxies and numbered cookie jars each bring a context. Beyond this, the least recently used one is closed.
MAX_IDLE_CONTEXTS = 8

_CLOSED = "The browser session is closed"


class Identity(NamedTuple):
    """Pages with the same identity share cookies, storage and connections."""

    jar: CookieJar
    proxy: str | None
    proxy_login: tuple[str, str] | None


@dataclass
class _Context:
    handle: Any
    cookies: CookieBridge
    pages: int = 0


@dataclass(eq=False)
class _Running:
    browser: Browser
    contexts: dict[Identity, _Context] = field(default_factory=dict)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    pages: int = 0


class Page(NamedTuple):
    tab: Tab
    cookies: CookieBridge
    check: Callable[[], Awaitable[None]]  # raises BrowserCrashError if the browser is gone


class PagePool:
    """Each visit has a new tab, so nothing that a page or an action did is left for the next."""

    def __init__(
        self,
        launch: Callable[[], Awaitable[Browser]],
        size: int,
        pages_per_browser: int,
        is_stopping: Callable[[], bool],
    ) -> None:
        self._launch = launch
        self._is_stopping = is_stopping
        self._has_lost_one = False  # while the crawl was stopping, when the same signal may have ended the browser
        self._pages_per_browser = pages_per_browser
        self._room = asyncio.Semaphore(size)
        self._launching = asyncio.Lock()
        self._running: list[_Running] = []
        self._endings: set[asyncio.Future[None]] = set()
        self._closed = False

    async def start(self) -> None:
        (await self._take_browser()).pages -= 1

    @asynccontextmanager
    async def page(self, identity: Identity) -> AsyncIterator[Page]:
        async with self._room:
            running = await self._take_browser()
            try:
                context, tab = await self._ask(running, self._open(running, identity))
                try:
                    yield Page(tab, context.cookies, lambda: self._ask(running, running.browser.ping()))
                finally:
                    await self._give_back(running, context, tab)
            finally:
                running.pages -= 1

    async def close(self) -> None:
        self._retire_all()
        async with self._launching:
            await asyncio.gather(*self._endings)

    def _retire_all(self) -> None:
        self._closed = True
        for running in list(self._running):
            self._retire(running)

    async def _take_browser(self) -> _Running:
        async with self._launching:
            running = next((each for each in self._running if each.pages < self._pages_per_browser), None)
            if running is None and not self._closed:
                if self._has_lost_one:
                    raise BrowserCrashError("The browser is gone, and the crawl is stopping")
                running = _Running(await self._launch())
                self._running.append(running)
            if running is None or self._closed:
                self._retire_all()
                raise DownloadCancelledError(_CLOSED)
            running.pages += 1
            return running

    async def _open(self, running: _Running, identity: Identity) -> tuple[_Context, Tab]:
        async with running.lock:
            context = running.contexts.pop(identity, None)
            if context is None:
                context = _Context(await running.browser.open_context(identity.proxy), CookieBridge(identity.jar))
            running.contexts[identity] = context
            context.pages += 1
            idle = [key for key, each in running.contexts.items() if not each.pages]
            for key in idle[::-1][MAX_IDLE_CONTEXTS:]:
                await running.browser.close_context(running.contexts.pop(key).handle)
        return context, await running.browser.open_tab(context.handle)

    async def _give_back(self, running: _Running, context: _Context, tab: Tab) -> None:
        context.pages -= 1
        if running in self._running:
            try:
                await self._ask(running, tab.close())
            except BrowserCrashError as error:  # the visit itself may have gone well
                logger.debug("A tab did not close: %s", error)

    async def _ask(self, running: _Running, question: Awaitable[Any]) -> Any:
        """Wait for something that a healthy browser always does. One that fails to is replaced."""
        try:
            return await asyncio.wait_for(question, ANSWER_SECONDS)
        except Exception as error:
            self._retire(running)
            self._has_lost_one = self._is_stopping()
            if self._closed:
                raise DownloadCancelledError(_CLOSED) from None
            raise BrowserCrashError(f"The browser is gone: {first_line(error) or 'it does not answer'}") from None

    def _retire(self, running: _Running) -> None:
        if running in self._running:
            self._running.remove(running)
            ending = asyncio.ensure_future(running.browser.close())
            self._endings.add(ending)
            ending.add_done_callback(self._endings.discard)
