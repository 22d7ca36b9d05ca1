"""`AutoSession`: a browser for the pages that need one, and plain HTTP for the others."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Iterable, Mapping
from typing import Any

from crawlframe._internal.waiting import Latch, taskless, wait_for
from crawlframe.downloadermiddlewares.httpcache import HttpCacheMiddleware
from crawlframe.downloadermiddlewares.httpcompression import ACCEPTED_ENCODINGS, HttpCompressionMiddleware
from crawlframe.exceptions import DownloadError, IgnoreRequest
from crawlframe.http import Request, Response
from crawlframe.http.request import NO_CALLBACK
from crawlframe.http.shapes import shape_of
from crawlframe.http.urls import hash_route
from crawlframe.sessions.auto.evidence import AGREEMENTS_NEEDED, MAX_OPEN_CHECKS, Evidence, features_of, is_page
from crawlframe.sessions.auto.trial import Untriable, first_difference
from crawlframe.sessions.browser.base import ChromiumSession
from crawlframe.sessions.declarations import class_of
from crawlframe.sessions.http import HttpSession

__all__ = ["AutoSession"]

logger = logging.getLogger(__name__)

MAX_KINDS = 10_000


class _Kind(Evidence):
    """The pages with one shape of URL and one callback, and the checks of them that are under way."""

    def __init__(self, shape: str) -> None:
        super().__init__()
        self.shape = shape
        self.checks = 0
        self.check_ended = Latch()


class AutoSession(HttpSession):
    """A session that learns, for each shape of URL, whether plain HTTP gives the callback what a browser gives.

    `browser` is the kind of session that renders, "browser" or "selenium". Further options are that session's.
    """

    has_own_profile = True
    has_hash_routes = True

    def __init__(
        self,
        *,
        browser: str | type[ChromiumSession] = "browser",
        headers: Any = None,
        cookies: Iterable[Mapping[str, Any]] | None = None,
        proxy: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(headers=headers, cookies=cookies, proxy=proxy)
        cls = class_of(browser)
        if not (isinstance(cls, type) and issubclass(cls, ChromiumSession)):
            raise ValueError(f"browser must be 'browser' or 'selenium', not {browser!r}")
        self._browser = cls(**options)
        self._kinds: dict[tuple[str, Any, Any], _Kind] = {}

    @taskless
    async def open(self) -> None:
        # With one name, the two have one cookie jar.
        self._browser.name, self._browser.crawler = self.name, self.crawler
        self._unpacker = HttpCompressionMiddleware(crawler=self.crawler)
        self._has_cache = self.crawler.get_downloader_middleware(HttpCacheMiddleware) is not None
        await super().open()
        await wait_for(self._browser.open())

    @taskless
    async def close(self) -> None:
        try:
            await wait_for(self._browser.close())
        finally:
            await super().close()

    def findings_of(self, request: Request) -> dict[str, list[str]]:
        return self._browser.findings_of(request)

    @taskless
    async def fetch(self, request: Request) -> Response:
        if self._only_browser_serves(request):
            return await self._render(request)
        if request.callback is NO_CALLBACK or request.meta.get("download_to"):
            return await self._fetch_file(request)
        if (kind := self._kind_of(request)) is None:
            return await self._render(request)
        while kind.is_learning and kind.agreements + kind.checks >= AGREEMENTS_NEEDED:
            await self._take_turn(request, kind.check_ended.wait())
        if kind.needs_browser:
            return await self._render(request)
        kind.checks += 1
        try:
            return await self._fetch_page(request, kind)
        finally:
            kind.checks -= 1
            ended, kind.check_ended = kind.check_ended, Latch()
            ended.set()

    def _only_browser_serves(self, request: Request) -> bool:
        """Return whether a request may not be sent twice, or asks for what plain HTTP cannot give."""
        options = self._browser.options_for(request)
        if request.method != "GET" or hash_route(request.url):
            return True
        return bool(options.actions or options.capture or options.screenshot)

    def _kind_of(self, request: Request) -> _Kind | None:
        """Return the kind of a request's page, or None if nothing is to be learnt from it."""
        is_for_callback = self.crawler.provenance.request_at_hand is request
        # Other code than today's callback reads a cached page, and the answer to `engine.download`.
        if (self._has_cache and not request.meta.get("dont_cache")) or not is_for_callback:
            return None
        callback = getattr(request.callback, "__code__", request.callback)  # the same for each lambda of one line
        key = shape_of(request.url), callback, repr((request.meta.get("rule"), request.meta.get("browser")))
        kind = self._kinds.pop(key, None)
        self._kinds[key] = kind or _Kind(key[0])  # checks begin with its second page, since many have only one
        if len(self._kinds) > MAX_KINDS:
            del self._kinds[next(iter(self._kinds))]
        return kind

    @taskless
    async def _fetch_file(self, request: Request) -> Response:
        """Fetch for a component, such as an image or robots.txt."""
        plain = await self._fetch_plainly(request)
        if plain is not None and plain.status == 200 and not is_page(plain):
            return plain
        await self._take_turn(request)
        return await self._render(request)

    @taskless
    async def _fetch_page(self, request: Request, kind: _Kind) -> Response:
        plain = await self._fetch_plainly(request)
        is_familiar = plain is not None and kind.is_familiar(features_of(plain))
        if plain is not None and is_familiar and kind.trust():
            self.crawler.stats.inc_value("auto/plain_pages")
            return plain
        await self._take_turn(request)
        rendered = await self._render(request)
        if rendered.status >= 400 or rendered.status == 304 or (kind.needs_browser and not is_familiar):
            return rendered
        self.crawler.stats.inc_value("auto/checks")
        try:
            if plain is None or plain.status >= 400:
                raise Untriable("got no page over plain HTTP")
            if (difference := await self._compare(request, rendered, plain)) is None:
                kind.agreed(features_of(plain))
                return rendered
            self._keep_to_browser(kind, f"over plain HTTP {difference}, at {request.url}")
            if is_familiar and kind.trusted:
                await self._report_misplaced_trust(request, kind, plain, difference)
        except Untriable as reason:
            kind.open_checks += 1
            if kind.open_checks >= MAX_OPEN_CHECKS:
                self._keep_to_browser(kind, f"the callback {reason}")
        return rendered

    @taskless
    async def _compare(self, request: Request, expected: Response, other: Response) -> str | None:
        """Return how two responses to a request differ for the spider, if they do."""
        if (expected.status, expected.url) != (other.status, other.url):
            return "the status or the URL differs"
        if 300 <= expected.status < 400:
            return (
                None if expected.headers.get(b"Location") == other.headers.get(b"Location") else "the redirect differs"
            )
        difference: str | None = await wait_for(first_difference(self.crawler, request, expected, other))
        return difference

    def _keep_to_browser(self, kind: _Kind, reason: str) -> None:
        if not kind.needs_browser:
            kind.needs_browser = True
            logger.info("Rendering every page like %s: %s", kind.shape, reason, extra={"spider": self.crawler.spider})

    @taskless
    async def _report_misplaced_trust(self, request: Request, kind: _Kind, plain: Response, difference: str) -> None:
        """Fail the crawl, since a page like those that were trusted needs the browser, unless it has just changed."""
        await self._take_turn(request)
        again = await self._fetch_plainly(request)
        if again is not None and await self._compare(request, plain, again) is not None:
            return
        self.crawler.verdict.fail()
        logger.error(
            "%d pages like %s were not rendered, and their output may be wrong: %s looks the same, but over plain HTTP "
            "%s. Crawl them with a session of the kind 'browser'",
            *(kind.trusted, kind.shape, request.url, difference),
            extra={"spider": self.crawler.spider},
        )

    def _render(self, request: Request) -> Awaitable[Response]:
        return wait_for(self._browser.fetch(request))

    @taskless
    async def _fetch_plainly(self, request: Request) -> Response | None:
        """Return the unpacked response, or None if there is none. Its cookies count, whether or not it is used."""
        copy, settings = request.replace(), self.crawler.settings
        usual = settings.getdict("DEFAULT_REQUEST_HEADERS")
        profile = {
            "User-Agent": self._browser.user_agent or settings["USER_AGENT"],
            "Accept-Encoding": b", ".join(ACCEPTED_ENCODINGS),
            **{name: usual.get(name) for name in ("Accept", "Accept-Language")},
        }
        copy.headers.update({name: value for name, value in profile.items() if not copy.headers.get(name)})
        has_jar = settings.getbool("COOKIES_ENABLED") and not request.meta.get("dont_merge_cookies")
        if has_jar:  # it may have changed while the request waited
            copy.headers[b"Cookie"] = self.jar_for(request).header_for(request.url)
        try:
            response = await super().fetch(copy)
            for line in response.headers.getlist(b"Set-Cookie") if has_jar else ():
                self.jar_for(request).receive(line, request.url)
            request.meta["download_latency"] = copy.meta.get("download_latency", 0.0)
            unpacked: Response = self._unpacker.process_response(copy, response)
        except (DownloadError, IgnoreRequest, OSError):
            return None
        return unpacked

    @taskless
    async def _take_turn(self, request: Request, first: Awaitable[None] | None = None) -> None:
        """Give the host's permit back, wait for `first`, and get another. So each download keeps the host's limits."""
        downloader = self.crawler.engine.downloader
        slot = downloader.slot(downloader.get_slot_key(request))
        slot.release(request)
        if first is not None:
            await first
        if (permit := slot.acquire(request)) is not None:
            await permit
