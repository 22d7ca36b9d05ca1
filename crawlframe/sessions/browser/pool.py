"""A bounded number of open pages, in browsers that are replaced when they die."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from crawlframe.exceptions import DownloadCancelledError
from crawlframe.http.cookies import Cookie, CookieJar
from crawlframe.sessions.browser.driver import Browser, Message, Tab
from crawlframe.sessions.browser.errors import BrowserCrashError, DevToolsError, first_line

logger = logging.getLogger(__name__)

# A browser that takes longer to open a tab, close one or answer a ping is taken for dead.
ANSWER_SECONDS = 30
# Rotating proxies and numbered cookie jars each bring a context. Beyond this, the least recently used one is closed.
MAX_IDLE_CONTEXTS = 8

_CLOSED = "The browser session is closed"
_Key = tuple[str, bool, str, bytes]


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
    """The tabs of a browser session.

    Each visit has a new tab, so nothing that a page or an action did is left for the next.
    """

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


_Cookies = dict[_Key, Cookie]


class CookieBridge:
    """Keeps a browser context's cookies and a jar in step.

    Only changes cross, so the browser keeps what the jar has no field for, such as HttpOnly and SameSite.
    """

    def __init__(self, jar: CookieJar) -> None:
        self._jar = jar
        self._jar_had: _Cookies = {}
        self._browser_had: _Cookies = {}
        self._lock = asyncio.Lock()

    async def exchange(self, tab: Tab) -> None:
        """Give each side what the other has set or removed since the last time. If both did, the jar wins."""
        jar = self._jar
        async with self._lock:
            in_browser = await _read(tab)
            in_jar = _index(jar)
            for_browser = {key for key in _changed(self._jar_had, in_jar) if not _agree(key, in_jar, in_browser)}
            for key in _changed(self._browser_had, in_browser):
                if key in in_browser and key not in for_browser:
                    jar.put(replace(in_browser[key], host_only=in_jar.get(key, in_browser[key]).host_only))
                elif key in in_jar and key not in for_browser:
                    jar.remove(in_jar[key])
            jar_has = _index(jar)
            if for_browser:
                await asyncio.gather(*(_write(tab, in_browser.pop(key, None), in_jar.get(key)) for key in for_browser))
                in_browser |= {key: cookie for key, cookie in (await _read(tab)).items() if key in for_browser}
            self._jar_had, self._browser_had = jar_has, in_browser


def _key(cookie: Cookie) -> _Key:
    return cookie.domain, _is_for_one_host(cookie), cookie.path, cookie.name


def _is_for_one_host(cookie: Cookie) -> bool:
    """In Chromium, every cookie of an IP address is."""
    return cookie.host_only or ":" in cookie.domain or cookie.domain.replace(".", "").isdigit()


def _index(jar: CookieJar) -> _Cookies:
    return {_key(cookie): replace(cookie, age_rank=0) for cookie in jar.stored()}


def _changed(before: _Cookies, now: _Cookies) -> list[_Key]:
    return [key for key in now | before if before.get(key) != now.get(key)]


def _agree(key: _Key, in_jar: _Cookies, in_browser: _Cookies) -> bool:
    """Each side works out Max-Age by itself, so the two never have quite the same expiry."""
    if key not in in_jar or key not in in_browser:
        return key not in in_jar and key not in in_browser
    ours, theirs = in_jar[key], in_browser[key]
    return ours.value == theirs.value and abs((ours.expires or 0) - (theirs.expires or 0)) < 300


async def _read(tab: Tab) -> _Cookies:
    cookies = [_from_browser(each) for each in await tab.cookies() if each["name"] and not each.get("partitionKey")]
    return {_key(cookie): cookie for cookie in cookies}


def _from_browser(fields: Message) -> Cookie:
    domain, expires = fields["domain"], None if fields["expires"] < 0 else fields["expires"]
    name, value = fields["name"].encode(errors="replace"), fields["value"].encode(errors="replace")
    return Cookie(name, value, domain.strip(".[]"), fields["path"], fields["secure"], expires, domain[:1] != ".")


async def _write(tab: Tab, old: Cookie | None, new: Cookie | None) -> None:
    # A cookie that the browser cannot hold (too long, or not UTF-8) stays in the jar alone.
    with suppress(DevToolsError, UnicodeDecodeError):
        if old is not None:
            await tab.send("Network.deleteCookies", **_address(old))
        if new is not None:
            expiry = {} if new.expires is None else {"expires": new.expires}
            await tab.send("Network.setCookie", **_address(new), value=new.value.decode(), secure=new.secure, **expiry)


def _address(cookie: Cookie) -> Message:
    host = f"[{cookie.domain}]" if ":" in cookie.domain else cookie.domain
    domain = host if _is_for_one_host(cookie) else f".{host}"
    return {"name": cookie.name.decode(), "domain": domain, "path": cookie.path}
