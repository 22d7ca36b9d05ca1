"""What the two kinds of browser session share, which is all but the library that drives Chromium."""

from __future__ import annotations

import asyncio
import logging
import os
import sys
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from crawlframe._internal.waiting import reactor_loop
from crawlframe.core.client.dial import Peer
from crawlframe.core.client.transfer import Transfer, TransferRules
from crawlframe.core.client.trust import Verification, trusted_roots
from crawlframe.core.engine.lifecycle import State
from crawlframe.exceptions import NotSupported
from crawlframe.http import Headers, Request, Response
from crawlframe.http.cookies import CookieJar
from crawlframe.http.cookies.store import parse_set_cookie
from crawlframe.http.mediatype import link_encoding_parameter
from crawlframe.http.urls import canonical_url, hash_route
from crawlframe.sessions.base import Session
from crawlframe.sessions.browser.capture import OF_THE_BYTES_SENT
from crawlframe.sessions.browser.chromium import START_SECONDS, Launch, find_chromium, usual_flags
from crawlframe.sessions.browser.driver import Browser
from crawlframe.sessions.browser.errors import BrowserCrashError, BrowserStartError, PageActionError
from crawlframe.sessions.browser.options import PageOptions
from crawlframe.sessions.browser.pool import Identity, PagePool
from crawlframe.sessions.browser.stealth import Disguise
from crawlframe.sessions.browser.traffic import Outgoing, Traffic
from crawlframe.sessions.browser.visit import Findings, Visit
from crawlframe.utils.reactor import ASYNCIO_REACTOR

logger = logging.getLogger(__name__)

# A crash is seldom the request's fault, so these visits come on top of its RETRY_TIMES.
VISITS_AFTER_A_CRASH = 2

_SESSION_OPTIONS = ("args", "cookies", "executable_path", "headers", "headless", "max_pages", "proxy", "stealth")


class ChromiumSession(Session):
    """Further keyword arguments are the `PageOptions` of its requests."""

    has_own_profile = True
    has_hash_routes = True

    user_agent: str | None = None  # the browser's own, once it has sent it

    _pages_per_browser = sys.maxsize
    _pool: PagePool | None = None
    _disguise: Disguise | None = None

    def __init__(
        self,
        *,
        max_pages: int = 4,
        headless: bool = True,
        stealth: bool = False,
        executable_path: str | os.PathLike[str] | None = None,
        args: Sequence[str] = (),
        headers: Any = None,
        cookies: Iterable[Mapping[str, Any]] | None = None,
        proxy: str | None = None,
        **page_options: Any,
    ) -> None:
        super().__init__(headers=headers, cookies=cookies, proxy=proxy)
        if type(max_pages) is not int or max_pages < 1:
            raise ValueError(f"max_pages must be a whole number of 1 or more, not {max_pages!r}")
        if isinstance(args, str) or not all(isinstance(flag, str) for flag in args):
            raise ValueError("args must be a list of Chromium's flags, such as ['--lang=de']")
        self.max_pages, self.headless, self.stealth = max_pages, headless, stealth
        self.executable_path, self.args = executable_path, tuple(args)
        self.page_options = PageOptions().updated(page_options, _SESSION_OPTIONS)
        self._require_library()

    @classmethod
    def why_unavailable(cls, **paths: str | os.PathLike[str] | None) -> str | None:
        """Say what has to be installed for such a session to start, if anything. It takes the options `*_path`."""
        try:
            cls._require_library()
            cls._find_programs(**paths)
        except (ModuleNotFoundError, BrowserStartError) as error:
            return str(error)
        return None

    @staticmethod
    @abstractmethod
    def _require_library() -> None:
        """Raise if the extra is not installed."""

    @staticmethod
    def _find_programs(executable_path: str | os.PathLike[str] | None = None) -> None:
        find_chromium(executable_path)

    @abstractmethod
    async def _launch(self, launch: Launch) -> Browser:
        """Start a browser, or raise BrowserStartError and leave no process behind."""

    async def open(self) -> None:
        if reactor_loop() is None:
            raise NotSupported(f"A browser needs asyncio. Set TWISTED_REACTOR = {ASYNCIO_REACTOR!r}")
        if os.name != "posix":
            raise NotSupported("A browser session needs Linux or macOS. On Windows, run the crawl under WSL")
        executable = find_chromium(self.executable_path)
        self._verification = verification = Verification(self.crawler.settings)
        flags = usual_flags(headless=self.headless, verify_certificates=verification.is_on)
        if self.stealth:
            self._disguise = await asyncio.to_thread(Disguise, executable)
            flags += self._disguise.flags
        roots = trusted_roots().certificates if verification.is_on else ()
        launch = Launch(executable, self.headless, (*flags, *self.args), roots)

        async def start_browser() -> Browser:
            browser = await self._launch(launch)
            self.crawler.stats.inc_value("browser/launches")
            return browser

        self._rules = TransferRules(self.crawler)
        self._pool = PagePool(start_browser, self.max_pages, self._pages_per_browser, self._is_stopping)
        await self._pool.start()
        if self._disguise is not None:
            async with self._pool.page(Identity(CookieJar(), None, None)) as page:
                await asyncio.wait_for(self._disguise.learn_brands(page.tab), START_SECONDS)

    def _is_stopping(self) -> bool:
        return self.crawler.engine.state is State.CLOSING

    async def fetch(self, request: Request) -> Response:
        options = self.options_for(request)
        for key in ("screenshot", "action_results"):  # of an earlier try
            request.meta.pop(key, None)
        # A request that may have changed something on the site is repeated only if the retry rules say so.
        visits_left = VISITS_AFTER_A_CRASH if request.method in ("GET", "HEAD") else 0
        while True:
            try:
                return await self._visit(Outgoing(request), options)
            except BrowserCrashError as error:
                self.crawler.stats.inc_value("browser/crashed_pages")
                if not visits_left or self._is_stopping():
                    raise
                visits_left -= 1
                logger.warning("Visiting %s again. %s", request, error, extra={"spider": self.crawler.spider})

    def findings_of(self, request: Request) -> dict[str, list[str]]:
        try:
            options = self.options_for(request)
        except PageActionError:  # `fetch` reports it
            return {}
        asked = {"captured": list(options.capture), "action_results": list(map(str, options.actions))}
        return {name: each for name, each in asked.items() if each}

    def options_for(self, request: Request) -> PageOptions:
        """Return the session's page options with the request's changes, or raise PageActionError."""
        # Many sites answer robots.txt with a page, on which the session's waits and actions would be out of place.
        usual = PageOptions() if request.url.endswith("/robots.txt") else self.page_options
        try:
            return usual.updated(request.meta.get("browser") or {})
        except ValueError as error:
            raise PageActionError(f"In meta['browser']: {error}") from None

    async def _visit(self, outgoing: Outgoing, options: PageOptions) -> Response:
        assert self._pool is not None
        request, meta = outgoing.request, outgoing.request.meta
        seconds = float(meta.get("download_timeout") or self.crawler.settings.getfloat("DOWNLOAD_TIMEOUT"))
        jar = self._jar_to_use(request)
        async with self._pool.page(Identity(jar, outgoing.proxy, outgoing.proxy_login)) as page:
            self.crawler.stats.inc_value("browser/pages")
            transfer = Transfer(request, self._rules)
            traffic = Traffic(page.tab, outgoing, options, transfer.maxsize, self._verification)
            findings = await Visit(page, outgoing, options, traffic, self.crawler.spider).run(self._disguise, seconds)
        if not outgoing.user_agent:
            self.user_agent = traffic.user_agent
        return await respond(transfer, findings, jar)

    def _jar_to_use(self, request: Request) -> CookieJar:
        """A request that is to leave the jar alone has one for this visit only, filled from its Cookie header."""
        if self.crawler.settings.getbool("COOKIES_ENABLED") and not request.meta.get("dont_merge_cookies"):
            return self.jar_for(request)
        jar = CookieJar()
        for pair in b";".join(request.headers.getlist(b"Cookie")).split(b";"):
            jar.receive(pair + b"; Path=/", request.url)
        return jar

    async def close(self) -> None:
        if self._pool is not None:
            await self._pool.close()


async def respond(transfer: Transfer, findings: Findings, jar: CookieJar) -> Response:
    """Pass the findings through the transfer, for the size limits and signals that every download has."""
    request, document = transfer.request, findings.document
    headers = Headers(document.headers)
    if request.method != "HEAD":
        for name in OF_THE_BYTES_SENT:
            headers.pop(name, None)
    body = document.body or b""
    if findings.html is not None:
        body = findings.html.encode(errors="replace")
        kind = (headers.get(b"Content-Type") or b"").partition(b";")[0]
        headers[b"Content-Type"] = kind + b"; charset=utf-8" + link_encoding_parameter(findings.encoding)
    if cookies := _still_true(findings, request, jar):
        headers.setlist(b"Set-Cookie", cookies)
    if findings.screenshot is not None:
        request.meta["screenshot"] = findings.screenshot
    if findings.action_results:
        request.meta["action_results"] = findings.action_results
    if findings.captured is not None:
        request.meta["captured"] = findings.captured
    transfer.got_head(document.status, headers, "", Peer(None, None))
    transfer.got_body(body)
    transfer.finish("browser")
    response: Response = await transfer.outcome
    url = findings.url.partition("#")[0] + hash_route(findings.url)
    return response if url == response.url else response.replace(url=url)


def _still_true(findings: Findings, request: Request, jar: CookieJar) -> list[bytes]:
    """The cookies middleware files each Set-Cookie under the request's URL. It must not undo what the page did."""
    url = findings.document.url
    if canonical_url(url) != canonical_url(request.url):
        return []
    held = {(cookie.name, cookie.value) for cookie in jar.stored()}
    parsed = ((line, parse_set_cookie(line, 0)) for line in findings.set_cookies)
    return [line for line, cookie in parsed if cookie and (cookie.name, cookie.value) in held]
