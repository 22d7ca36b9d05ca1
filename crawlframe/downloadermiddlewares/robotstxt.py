"""Drops the requests that a site's robots.txt forbids, and keeps to the rate limit that it asks for."""

from __future__ import annotations

import copy
import logging
import zlib
from collections import Counter
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.components import load_component
from crawlframe._internal.tracebacks import describe
from crawlframe._internal.waiting import Latch, spawn, taskless, wait_for
from crawlframe.downloadermiddlewares.backoff import honour_retry_after, seconds_setting
from crawlframe.downloadermiddlewares.redirect import redirect_target
from crawlframe.exceptions import (
    CannotResolveHostError,
    CertificateError,
    DownloadConnectionRefusedError,
    DownloadError,
    IgnoreRequest,
    NotConfigured,
)
from crawlframe.frontier.hops import put_back
from crawlframe.http import Request, Response
from crawlframe.http.request import NO_CALLBACK
from crawlframe.http.spool import ENOUGH_BYTES
from crawlframe.http.urls import origin_of
from crawlframe.interfaces import IRobotParser
from crawlframe.middleware import tracer_of
from crawlframe.provenance.sites import was_led_away
from crawlframe.settings import default_settings
from crawlframe.utils.misc import build_from_crawler
from crawlframe.utils.response import response_status_message

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

# In place of a parser: the site said to come back for its robots.txt later.
_LATER = object()
MAX_BYTES = 512 * 1024  # the RFC asks for 500 KiB at least
MAX_REDIRECTS = 5
KEPT_SECONDS = 24 * 60 * 60
UNREACHABLE_SECONDS = 60
# Parsed rules take many times the memory of their text, so those of other sites are kept compressed.
MOST_PARSED = 2000


class RobotsTxtMiddleware:
    """Holds a site's requests until its robots.txt is in. `access` says what holds where that cannot be had."""

    DOWNLOAD_PRIORITY = 1000

    def __init__(self, crawler: Crawler) -> None:
        if not crawler.settings.getbool("ROBOTSTXT_OBEY"):
            raise NotConfigured
        self.crawler = crawler
        self._robots_agent = crawler.settings["ROBOTSTXT_USER_AGENT"]
        self._default_agent = crawler.settings["USER_AGENT"] or "*"
        self._parsers: dict[str, Any] = {}  # bytes are rules that are compressed
        self._texts: dict[str, bytes] = {}  # of those that are parsed, with the earliest first
        self._is_strict = crawler.settings.getbool("ROBOTSTXT_STRICT")
        self._expiries: dict[str, float] = {}
        self._fetches: dict[str, Latch] = {}
        self._fetches_ended = 0
        self._put_off: Counter[str] = Counter()
        self._longest_delay = seconds_setting(crawler.settings, "ROBOTSTXT_LONGEST_DELAY")
        self.delays: dict[str, float] = {}  # by slot
        self._parse(b"")  # a parser that does not load should stop the crawl from starting

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RobotsTxtMiddleware:
        return cls(crawler)

    @taskless
    async def process_request(self, request: Request, spider: Spider | None = None) -> Request | None:
        if request.meta.get("dont_obey_robotstxt") or request.url.startswith(("data:", "file:")):
            return None
        ended = self._fetches_ended
        parser = await wait_for(self.robot_parser(request))
        self.process_request_2(parser, request)
        if ended == self._fetches_ended:
            return None
        # It has waited for its robots.txt. If it must wait on, then in the queue, where it holds no place.
        url = _robots_url(request)
        is_put_off = url in self._put_off and url not in self._parsers
        return put_back(request) if is_put_off or self._obey_rate_limit(parser, request) else None

    def _agent(self, request: Request) -> Any:
        return self._robots_agent or request.headers.get(b"User-Agent") or self._default_agent

    def _obey_rate_limit(self, parser: Any, request: Request) -> bool:
        """Apply the stricter of Crawl-delay and Request-rate. Return whether there is either."""
        if not self._longest_delay:
            return False
        readers = (getattr(parser, name, None) for name in ("crawl_delay", "request_interval"))
        asked = max((read(self._agent(request)) or 0 for read in readers if read), default=0)
        if not asked > 0 or not hasattr(downloader := self.crawler.engine.downloader, "set_least_delay"):
            return False
        key, seconds = downloader.get_slot_key(request), min(asked, self._longest_delay)
        if seconds > self.delays.get(key, 0):
            self.delays[key] = seconds
            downloader.set_least_delay(key, seconds)
            cut = f", and gets {seconds:g} s: see ROBOTSTXT_LONGEST_DELAY" if asked > seconds else ""
            message = "The robots.txt of %s asks for %g s between requests%s"
            logger.info(message, key, asked, cut, extra={"spider": self.crawler.spider})
        return True

    def process_request_2(self, rp: Any, request: Request) -> None:
        if rp is not None and not rp.allowed(request.url, self._agent(request)):
            if isinstance(rp, Unreachable):
                self.crawler.stats.inc_value("robotstxt/unreachable")
                raise rp.refusal()
            logger.debug("Forbidden by robots.txt: %s", request, extra={"spider": self.crawler.spider})
            self.crawler.stats.inc_value("robotstxt/forbidden")
            if tracer := tracer_of(self):
                origin = origin_of(request.url)
                file = f"{origin.scheme}://{origin.authority}/robots.txt"
                tracer.stops(request, f"{file} forbids it, and ROBOTSTXT_OBEY is on")
            raise IgnoreRequest("Forbidden by robots.txt")

    @taskless
    async def robot_parser(self, request: Request) -> Any:
        """Return the parser for the request's site, or None if nothing there is forbidden."""
        url = _robots_url(request)
        if url not in self._fetches and not self._is_known(url, request):
            self._fetches[url] = Latch()
            spawn(self._learn(url, request))  # apart from the request, so that those who wait go on in their order
        if url in self._fetches:
            await self._fetches[url].wait()
        if type(parser := self._parsers.get(url)) is bytes:
            parser = self._keep(url, zlib.decompress(parser))
        return parser

    def _keep(self, url: str, rules: bytes) -> Any:
        """Put a site's rules in force, and return their parser."""
        parser = self._parsers[url] = self._parse(rules)
        self._texts.pop(url, None)
        self._texts[url] = rules
        if len(self._texts) > MOST_PARSED:
            earliest = next(iter(self._texts))
            self._parsers[earliest] = zlib.compress(self._texts.pop(earliest))
        return parser

    def _is_known(self, url: str, request: Request) -> bool:
        known = self._parsers.get(url, _LATER)
        if known is _LATER or (type(known) is Unreachable and known.proxy != _own_proxy(request)):
            return False
        return url not in self._expiries or monotonic() < self._expiries[url]

    async def _learn(self, url: str, cause: Request) -> None:
        try:
            parser = await self._fetch(url, cause)
            has_failed = parser is _LATER or isinstance(parser, Unreachable)
            if self._is_strict:
                self._expiries[url] = monotonic() + (UNREACHABLE_SECONDS if has_failed else KEPT_SECONDS)
            if has_failed and not isinstance(self._parsers.get(url, Unreachable("", None)), Unreachable):
                return  # the rules that are known stay in force (RFC 9309 2.4)
            if parser is _LATER:
                self._parsers.pop(url, None)
                return
            if parser is None or has_failed:
                self._parsers[url] = parser
                self._texts.pop(url, None)
            if has_failed:
                message = "%s is unreachable (%s), which forbids the site for now. See ROBOTSTXT_STRICT"
                logger.warning(message, url, parser.cause, extra={"spider": self.crawler.spider})
        finally:
            self._fetches_ended += 1
            self._fetches.pop(url).set()

    async def _fetch(self, url: str, cause: Request) -> Any:
        crawler = self.crawler
        is_strict = self._is_strict and url.startswith("http")
        crawler.stats.inc_value("robotstxt/request_count")
        try:
            request, response = await self._download(url, cause)
            crawler.stats.inc_value("robotstxt/response_count")
            crawler.stats.inc_value(f"robotstxt/response_status_count/{response.status}")
            is_refused = response.status in (429, 503) and honour_retry_after(crawler, request, response)
            if is_refused and self._put_off[url] < crawler.settings.getint("RETRY_TIMES"):
                self._put_off[url] += 1
                return _LATER
            if is_strict and 500 <= response.status < 600:
                return Unreachable(response_status_message(response.status), _own_proxy(cause))
            parser = self._keep(url, rules_in(response) if is_strict else response.body)
        except Exception as error:
            if not isinstance(error, IgnoreRequest):
                logger.error("Error downloading <GET %s>: %s", url, describe(error), extra={"spider": crawler.spider})
            crawler.stats.inc_value(f"robotstxt/exception_count/{type(error)}")
            if is_strict and isinstance(error, DownloadError):
                return Unreachable(describe(error), _own_proxy(cause), copy.copy(error))  # without its frames
            return None
        await crawler.signals.send_catch_log_async(signal=signals.robots_parsed, robotparser=parser, request=cause)
        return parser

    def _request_for(self, url: str, cause: Request) -> Request:
        # The page itself got past the offsite filter, and should not reach the site by another way than it does.
        # Pages wait for it with their places in the downloader, so its retries come at once.
        meta: dict[str, Any] = {"dont_obey_robotstxt": True, "allow_offsite": True, "dont_back_off": True}
        headers = {}
        if self._is_strict:
            meta[ENOUGH_BYTES] = MAX_BYTES
            meta["download_maxsize"] = default_settings.DOWNLOAD_MAXSIZE  # a limit for pages must not forbid the site
        if "proxy" in cause.meta and not cause.meta.get("_scheme_proxy"):
            meta["proxy"] = cause.meta["proxy"]
            if cause.meta.get("_auth_proxy") == meta["proxy"] and b"Proxy-Authorization" in cause.headers:
                headers[b"Proxy-Authorization"] = cause.headers[b"Proxy-Authorization"]
        return Request(url, NO_CALLBACK, headers=headers, meta=meta, priority=self.DOWNLOAD_PRIORITY, sid=cause.sid)

    async def _download(self, url: str, cause: Request) -> tuple[Request, Response]:
        """Its redirects are followed even in a crawl that follows no others."""
        # The site may be one that the page was redirected to, and then it gets no more credentials than the page.
        led_from = cause.meta.get("redirect_urls", ())[:1] if was_led_away(cause) else []
        for _ in range(1 + MAX_REDIRECTS):
            request = self._request_for(url, cause)
            if led_from:
                request.meta["redirect_urls"] = led_from
            response = await self.crawler.provenance.work_on(cause, self._send(request))
            if not (self._is_strict and 300 <= response.status < 400):
                break
            if (target := redirect_target(response.url, response)) is None:
                break
            led_from, url = [*led_from, url], target
        return request, response

    async def _send(self, request: Request) -> Response:
        response: Response = await wait_for(self.crawler.engine.download_async(request))
        return response

    def _parse(self, body: bytes) -> Any:
        return load_component(
            self.crawler,
            "ROBOTSTXT_PARSER",
            IRobotParser,
            build=lambda cls: build_from_crawler(cls, self.crawler, body),
        )


def _own_proxy(request: Request) -> str | None:
    """Return the address of the proxy that the request names. The password may or may not have been taken off yet."""
    proxy = None if request.meta.get("_scheme_proxy") else request.meta.get("proxy")
    return proxy and str(proxy).rpartition("//")[2].rpartition("@")[2]


def _robots_url(request: Request) -> str:
    origin = origin_of(request.url)
    return f"{origin.scheme}://{origin.authority}/robots.txt"


def rules_in(response: Response) -> bytes:
    """Return the rules in a robots.txt.

    An error page holds no rules. A line that the limit cuts is left out, since a part of it says something else.
    """
    if not 200 <= response.status < 300:
        return b""
    rules = response.open_body().read(MAX_BYTES)
    return rules if len(rules) < MAX_BYTES else rules[: max(rules.rfind(b"\n"), rules.rfind(b"\r"), 0)]


@dataclass
class Unreachable:
    """The stand-in for a parser while a robots.txt has a 5xx or no answer. It forbids the whole site."""

    cause: str
    proxy: str | None  # another may well get through
    error: Exception | None = None

    def allowed(self, url: str | bytes, user_agent: str | bytes) -> bool:
        return False

    def refusal(self) -> Exception:
        """Return the error for a request to the site.

        Where there is no such server, or none to be trusted, the request fails as it would have by itself.
        """
        if isinstance(self.error, CannotResolveHostError | CertificateError | DownloadConnectionRefusedError):
            return copy.copy(self.error)
        refusal = IgnoreRequest(f"Forbidden by robots.txt, which is unreachable: {self.cause} (ROBOTSTXT_STRICT)")
        refusal.is_failure = True
        return refusal
