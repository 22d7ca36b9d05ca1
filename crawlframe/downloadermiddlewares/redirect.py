"""Follows redirects: those in the Location header, and those in a page's meta refresh or Refresh header."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote_from_bytes

from crawlframe.exceptions import IgnoreRequest, NotConfigured
from crawlframe.frontier.hops import end_exemption, exempt_once
from crawlframe.http import HtmlResponse, Request, Response
from crawlframe.http.navigation import Refresh, get_meta_refresh, parse_refresh
from crawlframe.http.urls import canonical_url, join_url, origin_of, safe_url
from crawlframe.middleware import tracer_of
from crawlframe.provenance.sites import stays_on_site
from crawlframe.redaction.names import is_credential
from crawlframe.settings import BaseSettings
from crawlframe.spidermiddlewares.referer import RefererMiddleware

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

_M = TypeVar("_M", bound="BaseRedirectMiddleware")

_REDIRECT_STATUSES = frozenset({301, 302, 303, 307, 308})
_BODY_HEADERS = (b"Content-Type", b"Content-Length", b"Content-Encoding", b"Content-Language", b"Content-Location")


class BaseRedirectMiddleware:
    enabled_setting = "REDIRECT_ENABLED"
    crawler: Crawler | None = None

    def __init__(self, settings: BaseSettings) -> None:
        if not settings.getbool(self.enabled_setting):
            raise NotConfigured
        self.max_redirect_times = settings.getint("REDIRECT_MAX_TIMES")
        self.priority_adjust = settings.getint("REDIRECT_PRIORITY_ADJUST")

    @classmethod
    def from_crawler(cls: type[_M], crawler: Crawler) -> _M:
        middleware = cls(crawler.settings)
        middleware.crawler = crawler
        return middleware

    def handle_referer(self, request: Request, response: Response) -> None:
        """Set the redirected request's Referer by the crawl's referrer policy. Without one, it has none."""
        request.headers.pop(b"Referer", None)
        has_engine = self.crawler is not None and "engine" in vars(self.crawler)
        if has_engine and self.crawler and (referer := self.crawler.get_spider_middleware(RefererMiddleware)):
            referer.get_processed_request(request, response)

    def _build_redirect_request(
        self, source: Request, response: Response, *, url: str, as_get: bool = False, **changes: Any
    ) -> Request:
        """Copy a request for a new URL, without what must not reach that URL."""
        method, body = ("GET", b"") if as_get else (source.method, source.body)
        request = source.replace(**{"url": url, "method": method, "body": body, "cookies": None, **changes})
        old, new = origin_of(source.url), origin_of(request.url)
        unsafe = list(_BODY_HEADERS) if as_get else []
        if old.key != new.key:
            unsafe.append(b"Authorization")
            if not stays_on_site(source.url, request.url):
                unsafe += (name for name, values in request.headers.items() if _is_key(name, values))
        if old.host != new.host:
            unsafe.append(b"Host")
        if old.host != new.host or new.scheme not in (old.scheme, "https"):
            unsafe.append(b"Cookie")
        # A proxy that the environment chose is chosen afresh for another scheme, or a host or port that may bypass it.
        if old.key != new.key and request.meta.pop("_scheme_proxy", False):
            request.meta.pop("proxy", None)
            request.meta.pop("_auth_proxy", None)
            unsafe.append(b"Proxy-Authorization")
        for name in unsafe:
            request.headers.pop(name, None)
        self.handle_referer(request, response)
        return request

    def _redirect_request_using_get(self, request: Request, response: Response, redirect_url: str) -> Request:
        return self._build_redirect_request(request, response, url=redirect_url, as_get=True)

    def _redirect(self, redirected: Request, request: Request, reason: Any) -> Request:
        meta, extra = request.meta, {"spider": self.crawler and self.crawler.spider}
        times = meta.get("redirect_times", 0) + 1
        left = meta.get("redirect_ttl", self.max_redirect_times)
        if left <= 0 or times > self.max_redirect_times:
            logger.debug("Discarding %s: max redirections reached", request, extra=extra)
            if tracer := tracer_of(self):
                tracer.stops(request, f"too many redirects in a row: REDIRECT_MAX_TIMES is {self.max_redirect_times}")
            refusal = IgnoreRequest("max redirections reached")
            refusal.is_failure = True
            raise refusal
        chain = [*meta.get("redirect_urls", ()), request.url]
        reasons = [*meta.get("redirect_reasons", ()), reason]
        redirected.meta.update(
            redirect_times=times, redirect_ttl=left - 1, redirect_urls=chain, redirect_reasons=reasons
        )
        redirected.priority = request.priority + self.priority_adjust
        end_exemption(redirected, request)
        # Sites redirect back to the same page after setting a cookie. The page was asked for, but never got.
        if canonical_url(redirected.url) in map(canonical_url, chain):
            exempt_once(redirected)
        logger.debug("Redirecting (%s) to %s from %s", reason, redirected, request, extra=extra)
        return redirected


class RedirectMiddleware(BaseRedirectMiddleware):
    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Request | Response:
        status = response.status
        if status not in _REDIRECT_STATUSES or self._is_for_the_spider(request, status):
            return response
        url = redirect_target(request.url, response)
        if url is None:
            return response
        # As in the Fetch Standard: 301 and 302 turn a POST into a GET, and 303 everything but HEAD.
        as_get = request.method == "POST" if status < 303 else status == 303 and request.method not in ("GET", "HEAD")
        return self._redirect(self._build_redirect_request(request, response, url=url, as_get=as_get), request, status)

    def _is_for_the_spider(self, request: Request, status: int) -> bool:
        meta, spider = request.meta, self.crawler and self.crawler.spider
        handled = [*meta.get("handle_httpstatus_list", ()), *getattr(spider, "handle_httpstatus_list", ())]
        return bool(meta.get("dont_redirect") or meta.get("handle_httpstatus_all") or status in handled)


class MetaRefreshMiddleware(BaseRedirectMiddleware):
    enabled_setting = "METAREFRESH_ENABLED"

    def __init__(self, settings: BaseSettings) -> None:
        super().__init__(settings)
        self._ignore_tags = settings.getlist("METAREFRESH_IGNORE_TAGS")
        self._follows_header = settings.getbool("METAREFRESH_HEADER")
        self._maxdelay = settings.getint("METAREFRESH_MAXDELAY")

    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Request | Response:
        if not isinstance(response, HtmlResponse):
            return response
        delay, url = self._refresh_of(response)
        if delay is None or url is None or delay >= self._maxdelay:
            return response
        if request.method == "HEAD" or request.meta.get("dont_redirect"):
            return response
        if not (_is_http(request.url) and _is_http(url)):
            return response
        if _only_reloads(request, response, url):
            return response
        redirected = self._build_redirect_request(request, response, url=url, as_get=True)
        return self._redirect(redirected, request, "meta refresh")

    def _refresh_of(self, response: HtmlResponse) -> Refresh:
        if self._follows_header and (header := response.headers.get(b"Refresh")):
            refresh = parse_refresh(header_text(header), response.url)
            if refresh[1] is not None:
                return refresh
        if response._spool is not None:  # most likely a file with the wrong type, which is to stay out of memory
            response = HtmlResponse(response.url, headers=response.headers, body=response._spool.start())
        return get_meta_refresh(response, self._ignore_tags)


def _is_key(name: bytes, values: list[bytes]) -> bool:
    """Return whether a header is a credential such as X-Api-Key. Cookies go by the host, whatever the port."""
    return name != b"Cookie" and is_credential(name, values)


def _only_reloads(request: Request, response: Response, url: str) -> bool:
    """A page that refreshes itself is the page itself, unless it has just set a cookie to come back with."""
    if request.method != "GET" or canonical_url(url) != canonical_url(request.url):
        return False
    return b"Set-Cookie" not in response.headers or request.url in request.meta.get("redirect_urls", ())


def header_text(value: bytes) -> str:
    """Return a header that holds a URL as text. Bytes that are not UTF-8 go back to the server as they came."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return quote_from_bytes(value, safe=bytes(range(128)))


def redirect_target(url: str, response: Response) -> str | None:
    """Return the URL in the Location header, if it is one that the server may send the crawl to."""
    location = response.headers.get(b"Location")
    if location is None:
        return None
    try:
        target = safe_url(join_url(url, header_text(location)))
    except ValueError:
        return None
    if not _may_go(url, target):
        return None
    fragment = url.partition("#")[2]
    return f"{target}#{fragment}" if fragment and "#" not in target else target  # RFC 9110 10.2.2


def _is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _may_go(source: str, target: str) -> bool:
    """A server must not be able to send the crawl to a local file."""
    return _is_http(target) or (not _is_http(source) and origin_of(source).scheme == origin_of(target).scheme)
