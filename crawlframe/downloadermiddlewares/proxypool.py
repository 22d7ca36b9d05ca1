"""Sends requests through the proxies of HTTPPROXY_POOL in turn, and backs off from those that fail."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from crawlframe.core.client.route import proxy_origin, split_proxy
from crawlframe.downloadermiddlewares.backoff import doubled, seconds_setting
from crawlframe.exceptions import (
    CannotResolveHostError,
    CertificateError,
    DownloadConnectionRefusedError,
    DownloadError,
    DownloadFailedError,
    DownloadTimeoutError,
    NotConfigured,
    TunnelError,
)
from crawlframe.frontier.hops import exempt_once
from crawlframe.http import Request, Response
from crawlframe.settings.convert import to_dict_or_list

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

# A timeout or a block may be the site's doing, so a proxy is backed off from only after this many in a row.
DOUBTS_IN_A_ROW = 3
_LONGEST_BACKOFF_FACTOR = 16
# In meta: its proxy's place in the pool, that proxy's address, and the number of redirects until then.
_LAST = "_pool_proxy"
# In meta: how often it has moved on from a proxy that was down.
_MOVES = "_proxy_moves"


class _Proxy:
    def __init__(self, place: int, url: object, encoding: str) -> None:
        try:
            if not isinstance(url, str):
                raise ValueError(f"It is a {type(url).__name__}, not a URL")
            self.credentials, self.address = split_proxy(url.strip(), encoding)
            proxy_origin(self.address)
        except (ValueError, DownloadError) as error:
            raise ValueError(f"Bad proxy number {place + 1} in HTTPPROXY_POOL. {error}") from None
        self.place = place
        self.backoff_until = 0.0
        self.backoffs = self.failures = self.blocks = 0  # each in a row


class ProxyPoolMiddleware:
    """A proxy that a request or its session names comes first. A redirect keeps its proxy, and a retry gets another."""

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        if not settings["HTTPPROXY_POOL"]:
            raise NotConfigured
        try:
            urls = to_dict_or_list(settings["HTTPPROXY_POOL"])
        except ValueError:  # its message would show the passwords
            raise ValueError("HTTPPROXY_POOL must be a list of URLs") from None
        if not urls:
            raise NotConfigured
        self.crawler = crawler
        encoding = settings["HTTPPROXY_AUTH_ENCODING"] or "utf-8"
        self._proxies = [_Proxy(place, url, encoding) for place, url in enumerate(urls)]
        self._first_backoff = seconds_setting(settings, "HTTPPROXY_POOL_REST")
        self._next = 0

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> ProxyPoolMiddleware:
        return cls(crawler)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        meta, last = request.meta, self._proxy_of(request)
        is_own = "proxy" in meta and not (_LAST in meta and meta["proxy"] == meta[_LAST][1])
        if is_own or not request.url.startswith(("http://", "https://")):
            meta.pop(_LAST, None)
            return
        hops = len(meta.get("redirect_urls", ()))
        if last is not None and hops > meta[_LAST][2] and last.backoff_until <= self._now():
            proxy = last
        else:
            # With none of them ready, the request must not go out directly.
            proxy = self._ready(besides=last) or min(self._proxies, key=lambda each: each.backoff_until)
            self._next = proxy.place + 1
        meta.update({"proxy": proxy.address, "_auth_proxy": proxy.address, "_scheme_proxy": True})
        meta[_LAST] = proxy.place, proxy.address, hops
        request.headers.pop(b"Proxy-Authorization", None)
        if proxy.credentials is not None:
            request.headers[b"Proxy-Authorization"] = proxy.credentials

    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Request | Response:
        proxy = self._proxy_of(request)
        if proxy is None or "cached" in response.flags:
            return response
        if response.status == 407:
            return self._move_on(request, proxy, "it turned down the user and password") or response
        proxy.failures = 0
        if not proxy.blocks:
            proxy.backoffs = 0
        return response

    def process_exception(self, request: Request, exception: Exception, spider: Spider | None = None) -> Request | None:
        proxy = self._proxy_of(request)
        if proxy is None:
            return None
        # The proxy is the only host that the crawl itself looks up and connects to.
        is_down = isinstance(exception, CannotResolveHostError | DownloadConnectionRefusedError)
        is_down = is_down or (isinstance(exception, CertificateError) and exception.of_proxy)
        if is_down or (isinstance(exception, TunnelError) and exception.login_failed):
            return self._move_on(request, proxy, str(exception))
        if isinstance(exception, DownloadFailedError | DownloadTimeoutError | TunnelError):
            proxy.failures += 1
            if proxy.failures >= DOUBTS_IN_A_ROW:
                self._back_off(proxy, f"{proxy.failures} downloads in a row failed")
        return None

    def judge(self, request: Request, *, is_blocked: bool) -> bool:
        """Note whether a site blocked the request's proxy. Return whether a retry would get another."""
        proxy = self._proxy_of(request)
        if proxy is None:
            return False
        proxy.blocks = proxy.blocks + 1 if is_blocked else 0
        if proxy.blocks >= DOUBTS_IN_A_ROW:
            self._back_off(proxy, f"{proxy.blocks} pages in a row were blocked")
        return is_blocked and self._ready(besides=proxy) is not None

    def _proxy_of(self, request: Request) -> _Proxy | None:
        """A resumed job may have another pool than its requests remember."""
        place, address, _ = request.meta.get(_LAST, (0, None, 0))
        is_known = place < len(self._proxies) and self._proxies[place].address == address
        return self._proxies[place] if is_known else None

    def _ready(self, besides: _Proxy | None) -> _Proxy | None:
        now, count = self._now(), len(self._proxies)
        in_turn = (self._proxies[(self._next + step) % count] for step in range(count))
        return next((proxy for proxy in in_turn if proxy.backoff_until <= now and proxy is not besides), None)

    def _move_on(self, request: Request, proxy: _Proxy, cause: str) -> Request | None:
        """The site never saw this request, so going through another proxy costs it no retry."""
        self._back_off(proxy, cause)
        moves = request.meta.get(_MOVES, 0) + 1
        if moves >= len(self._proxies) or self._ready(besides=proxy) is None:
            return None
        again = request.copy()
        again.meta[_MOVES] = moves
        exempt_once(again, request)
        self.crawler.stats.inc_value("proxy_pool/move_count")
        return again

    def _back_off(self, proxy: _Proxy, cause: str) -> None:
        now = self._now()
        if proxy.backoff_until > now or not self._first_backoff:
            return
        proxy.backoffs += 1
        seconds = doubled(self._first_backoff, proxy.backoffs, self._first_backoff * _LONGEST_BACKOFF_FACTOR)
        proxy.backoff_until = now + seconds
        self.crawler.stats.inc_value("proxy_pool/rest_count")
        ready = sum(each.backoff_until <= now for each in self._proxies)
        logger.warning(
            "Backing off from proxy number %d (%s) for %g s, which leaves %d of %d: %s",
            *(proxy.place + 1, proxy.address, seconds, ready, len(self._proxies), cause),
            extra={"spider": self.crawler.spider},
        )

    def _now(self) -> float:
        return float(self.crawler.engine.clock.seconds())
