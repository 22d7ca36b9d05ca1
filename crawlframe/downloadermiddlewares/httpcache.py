"""Answers requests from the HTTP cache, and records what the sites answer."""

from __future__ import annotations

import logging
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from twisted.internet.error import ConnectError, ConnectionDone, ConnectionLost

from crawlframe import signals
from crawlframe._internal.components import check_contract, name_of
from crawlframe._internal.tracebacks import blame, describe
from crawlframe.exceptions import (
    CannotResolveHostError,
    CloseSpider,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
    IgnoreRequest,
    NotConfigured,
)
from crawlframe.frontier.hops import REFRESH_CACHE
from crawlframe.http import Request, Response
from crawlframe.interfaces import ICachePolicy, ICacheStorage
from crawlframe.middleware import tracer_of
from crawlframe.settings import BaseSettings
from crawlframe.utils.misc import load_object

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.extensions.httpcache.findings import CachedFindings
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

_CONDITIONS = (b"If-Modified-Since", b"If-None-Match")
# These describe the kept body or one connection, so a 304 does not replace them (RFC 9111 3.2).
_NEVER_UPDATED = {b"Connection", b"Content-Encoding", b"Content-Length", b"Content-Type", b"Transfer-Encoding"}
# In meta: the fingerprint of each request in the chain of redirects so far.
_HOPS = "_cache_hops"
_MOST_WARNINGS = 10


class _Lookup(NamedTuple):
    """What is remembered of a request while it is downloaded."""

    stand_in: Request | None = None  # the request that it is filed under, if that is another
    stale: Response | None = None
    conditions: tuple[bytes, ...] = ()  # the headers that the policy added, to ask whether `stale` still holds


class HttpCacheMiddleware:
    """HTTPCACHE_POLICY decides, and HTTPCACHE_STORAGE keeps. A fault of the storage never costs a response."""

    # After one of these, a stale response is better than none.
    DOWNLOAD_EXCEPTIONS: tuple[type[Exception], ...] = (
        *(CannotResolveHostError, DownloadConnectionRefusedError, DownloadFailedError, DownloadTimeoutError),
        *(ConnectError, ConnectionDone, ConnectionLost, OSError),
    )

    crawler: Crawler

    def __init__(self, settings: BaseSettings, stats: Any) -> None:
        if not settings.getbool("HTTPCACHE_ENABLED"):
            raise NotConfigured
        if not settings["HTTPCACHE_DIR"]:
            raise NotConfigured("HTTPCACHE_DIR is empty")
        self.policy = _build(settings, "HTTPCACHE_POLICY", ICachePolicy)
        self.storage = _build(settings, "HTTPCACHE_STORAGE", ICacheStorage)
        self.ignore_missing = settings.getbool("HTTPCACHE_IGNORE_MISSING")
        self.stats = stats
        self._lookups: WeakKeyDictionary[Request, _Lookup] = WeakKeyDictionary()
        self._unapproved: WeakKeyDictionary[Request, tuple[Request | None, Response]] | None = None
        self._faults: Counter[str] = Counter()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> HttpCacheMiddleware:
        middleware = cls(crawler.settings, crawler.stats)
        middleware.crawler = crawler
        crawler.signals.connect(middleware.spider_opened, signals.spider_opened)
        crawler.signals.connect(middleware.spider_closed, signals.spider_closed)
        return middleware

    def spider_opened(self, spider: Spider) -> None:
        self.crawler = spider.crawler
        try:
            self.storage.open_spider(spider)
        except Exception as error:
            # To go on would send the very traffic that the cache is there to spare.
            logger.error("Cannot open the HTTP cache: %s", describe(error), extra={"spider": spider})
            self.crawler.verdict.fail()
            raise CloseSpider("httpcache_error") from error

    def spider_closed(self, spider: Spider) -> None:
        self.storage.close_spider(spider)

    def process_request(self, request: Request, spider: Spider | None = None) -> Response | None:
        request.meta.pop("cache_timestamp", None)
        if not self._concerns(request):
            return None
        stand_in = self._stand_in_for(request)
        # A retry is made because the last answer would not do, and that answer is what the cache has.
        is_retry = (
            request.meta.pop(REFRESH_CACHE, False) or request.meta.get("retry_times")
        ) and not self.ignore_missing
        cached = None if is_retry else self._retrieve(stand_in or request, request)
        if cached is None:
            self.stats.inc_value("httpcache/miss")
            if self.ignore_missing:
                self.stats.inc_value("httpcache/ignore")
                if tracer := tracer_of(self):
                    tracer.stops(request, "it is not in the HTTP cache, and HTTPCACHE_IGNORE_MISSING is on")
                raise IgnoreRequest(f"{request} is not in the HTTP cache, and HTTPCACHE_IGNORE_MISSING is set")
            self._lookups[request] = _Lookup(stand_in)
            return None
        cached.flags.append("cached")
        conditions = tuple(name for name in _CONDITIONS if name not in request.headers)
        if self.policy.is_cached_response_fresh(cached, request):
            self.stats.inc_value("httpcache/hit")
            return cached
        self._lookups[request] = _Lookup(stand_in, cached, conditions)
        return None

    def process_response(self, request: Request, response: Response, spider: Spider | None = None) -> Response:
        stand_in, stale, _ = self._end_lookup(request)
        if "cached" in response.flags or not self._concerns(request):
            return response
        if b"Date" not in response.headers:  # RFC 9110 6.6.1; a response's age counts from it
            from email.utils import formatdate

            response.headers[b"Date"] = formatdate(usegmt=True)
        if stale is not None and self.policy.is_cached_response_valid(stale, response, request):
            self.stats.inc_value("httpcache/revalidate")
            if response.status >= 400:
                self._count_error(request, response.status)
            elif response.status == 304:
                _update_headers(stale, response)
                if self.policy.should_cache_response(stale, request):
                    flags = [flag for flag in stale.flags if flag != "cached"]
                    self._store(stand_in or request, request, stale.replace(flags=flags))
            return stale
        request.meta.pop("cache_timestamp", None)
        self.stats.inc_value("httpcache/firsthand" if stale is None else "httpcache/invalidate")
        if not self.policy.should_cache_response(response, request):
            self.stats.inc_value("httpcache/uncacheable")
        elif self._unapproved is not None and not 300 <= response.status < 400:
            self._unapproved[request] = stand_in, response.replace(request=None)
        elif self._store(stand_in or request, request, response):
            self.stats.inc_value("httpcache/store")
        return response

    def require_approval(self) -> None:
        """Keep a page only after `approve` from now on: whether it is blocked shows once it is decompressed."""
        self._unapproved = WeakKeyDictionary()

    def approve(self, request: Request) -> None:
        if self._unapproved and request in self._unapproved:
            stand_in, response = self._unapproved.pop(request)
            if self._store(stand_in or request, request, response):
                self.stats.inc_value("httpcache/store")

    def process_exception(
        self, request: Request, exception: Exception, spider: Spider | None = None
    ) -> Response | None:
        stale = self._end_lookup(request).stale
        if stale is None or not isinstance(exception, self.DOWNLOAD_EXCEPTIONS):
            request.meta.pop("cache_timestamp", None)
            return None
        self.stats.inc_value("httpcache/errorrecovery")
        self._count_error(request, exception)
        return stale

    def _count_error(self, request: Request, error: Exception | int) -> None:
        """A stale page that stands in for an error counts as that error. A stale robots.txt costs no data."""
        counter = getattr(self.crawler.verdict, "counter", None)  # there is none in a test of this middleware alone
        if counter is not None and not request.url.endswith("/robots.txt"):
            counter.count_stale_page(request, error)

    def _concerns(self, request: Request) -> bool:
        return not request.meta.get("dont_cache") and bool(self.policy.should_cache_request(request))

    def _stand_in_for(self, request: Request) -> Request | None:
        """Return the request to file this one under, if it needs another.

        Sites set a cookie and redirect back to the same page. Each further visit in one chain of redirects has an
        entry of its own, or the redirect would be replayed without end.
        """
        earlier = request.meta.get(_HOPS, [])[: len(request.meta.get("redirect_urls", ()))]
        fingerprint = self.crawler.request_fingerprinter.fingerprint(request).hex()
        request.meta[_HOPS] = [*earlier, fingerprint]
        if fingerprint not in earlier:
            return None
        url, visit = request.url.partition("#")[0], earlier.count(fingerprint) + 1
        return request.replace(url=f"{url}{'&' if '?' in url else '?'}crawlframe-visit={visit}")

    def _end_lookup(self, request: Request) -> _Lookup:
        lookup = self._lookups.pop(request, None) or _Lookup()
        for name in lookup.conditions:  # a redirect or a retry would inherit them, and get a 304 for nothing
            request.headers.pop(name, None)
        return lookup

    def _retrieve(self, key: Request, request: Request) -> Response | None:
        try:
            cached: Response | None = self.storage.retrieve_response(self.crawler.spider, key)
            if cached is not None and (findings := self._findings(key, request)) and not findings.restore(cached):
                key.meta.pop("cache_timestamp", None)
                return None
        except Exception as error:
            self._report("retrieve_error", f"Cannot read the cache entry of {request}, so it counts as a miss", error)
            return None
        if cached is not None and "cache_timestamp" in key.meta:
            request.meta["cache_timestamp"] = key.meta["cache_timestamp"]
        return cached

    def _store(self, key: Request, request: Request, response: Response) -> bool:
        try:
            if findings := self._findings(key, request):
                findings.store(response)
            self.storage.store_response(self.crawler.spider, key, response)
        except Exception as error:
            self._report("store_error", f"Cannot keep {response} in the cache, so it goes on unrecorded", error)
            return False
        return True

    def _findings(self, key: Request, request: Request) -> CachedFindings | None:
        if not self.crawler.has_sessions:
            return None
        from crawlframe.extensions.httpcache.findings import CachedFindings

        return CachedFindings(self.crawler, self.storage, key, request)

    def _report(self, fault: str, what: str, error: Exception) -> None:
        self.stats.inc_value(f"httpcache/{fault}")
        self._faults[fault] += 1
        count = self._faults[fault]
        more = ". Further ones are logged at DEBUG" if count == _MOST_WARNINGS else ""
        level = logging.WARNING if count <= _MOST_WARNINGS else logging.DEBUG
        logger.log(level, "%s: %s%s", what, describe(error), more, extra={"spider": self.crawler.spider})


def _build(settings: BaseSettings, setting: str, contract: Any) -> Any:
    with blame(f"Cannot load {name_of(settings[setting])} (from {setting})"):
        component = load_object(settings[setting])(settings)
        check_contract(component, contract)
    return component


def _update_headers(cached: Response, confirmation: Response) -> None:
    """Take over the headers of a 304. The old age and the 1xx warnings were about staleness (RFC 7234 4.3.4)."""
    headers = cached.headers
    headers.pop(b"Age", None)
    if lasting := [warning for warning in headers.pop(b"Warning", ()) if not warning.startswith(b"1")]:
        headers[b"Warning"] = lasting
    headers.update({name: values for name, values in confirmation.headers.items() if name not in _NEVER_UPDATED})
