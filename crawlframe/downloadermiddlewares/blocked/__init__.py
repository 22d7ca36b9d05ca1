"""Recognises blocked pages and tries them again, by another session or proxy if the spider says so."""

from __future__ import annotations

import inspect
import logging
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.components import accepts
from crawlframe._internal.waiting import AWAITABLE, taskless, wait_for
from crawlframe.downloadermiddlewares.backoff import honour_retry_after, retry_wait
from crawlframe.downloadermiddlewares.httpcache import HttpCacheMiddleware
from crawlframe.downloadermiddlewares.proxypool import ProxyPoolMiddleware
from crawlframe.downloadermiddlewares.stats import DownloaderStats
from crawlframe.exceptions import NotConfigured
from crawlframe.frontier.delays import WAIT
from crawlframe.frontier.hops import REFRESH_CACHE, exempt_once
from crawlframe.http import Request, Response
from crawlframe.http.request import DEFAULT_SID, NO_CALLBACK
from crawlframe.spidermiddlewares.httperror import HttpError
from crawlframe.utils.log import level_number
from crawlframe.utils.response import response_status_message

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

# In meta: its first block was answered with another session or proxy, and so was not held against the host.
_EXCUSED = "_blocked_excused"


class BlockedError(HttpError):
    """The page is still blocked, and is not tried again."""


class BlockedMiddleware:
    """Retries responses that are blocks, and backs off from their host.

    It stands before RetryMiddleware and passes on no blocked response, so the two never retry the same one.
    """

    checkpoint_name = "back-off"
    snapshot_may_lag = True

    def __init__(self, crawler: Crawler) -> None:
        settings, spider = crawler.settings, crawler.spider
        is_automatic = settings["BLOCKED_ENABLED"] in (None, "None")
        if not (is_automatic or settings.getbool("BLOCKED_ENABLED")):
            raise NotConfigured
        self._is_blocked = _hook(crawler, "is_blocked", "response")
        self._retry_hook = _hook(crawler, "retry_blocked_request", "request", "response")
        own_limit = getattr(spider, "max_blocked_retries", None)
        has_hook = self._is_blocked or self._retry_hook
        if is_automatic and not has_hook and own_limit is None:
            raise NotConfigured
        from crawlframe.downloadermiddlewares.blocked.hosts import HostBackoffs

        self.crawler = crawler
        default_limit = settings["BLOCKED_RETRY_TIMES"] if settings.getbool("RETRY_ENABLED") else 0
        self._limit = _limit("BLOCKED_RETRY_TIMES", default_limit)
        if own_limit is not None:
            self._limit = _limit("max_blocked_retries", own_limit)
        self._statuses = set(settings.getintlist("BLOCKED_HTTP_CODES"))
        self._allowed = settings.getintlist("HTTPERROR_ALLOWED_CODES")
        self._allows_all = settings.getbool("HTTPERROR_ALLOW_ALL")
        self._backoffs = HostBackoffs(crawler)
        self._breakdown: DownloaderStats | None = None
        self._cache: HttpCacheMiddleware | None = None
        self._pool: ProxyPoolMiddleware | None = None
        crawler.signals.connect(self._spider_opened, signals.spider_opened)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> BlockedMiddleware:
        return cls(crawler)

    def snapshot(self) -> dict[str, tuple[Any, ...]]:
        return self._backoffs.snapshot()

    def restore(self, snapshot: dict[str, tuple[Any, ...]]) -> None:
        self._backoffs.restore(snapshot)

    def _spider_opened(self) -> None:
        self._breakdown = self.crawler.get_downloader_middleware(DownloaderStats)
        self._pool = self.crawler.get_downloader_middleware(ProxyPoolMiddleware)
        self._cache = self.crawler.get_downloader_middleware(HttpCacheMiddleware)
        if self._cache is not None:
            self._cache.require_approval()

    def process_response(self, request: Request, response: Response, spider: Spider | None = None) -> Any:
        if self._is_blocked is not None and self._concerns(request, response):
            return self._ask_spider(request, response)
        if response.status in self._statuses and self._concerns(request, response):
            return self._refuse(request, response)
        return self._admit(request, response)

    def _concerns(self, request: Request, response: Response) -> bool:
        """What a component fetches is its own affair, and so is a status that the spider has asked for."""
        meta = request.meta
        if request.callback is NO_CALLBACK or meta.get("dont_check_blocked"):
            return False
        if (login := self.crawler.login) is not None and login.turns_away(response, request):
            return False
        if 200 <= response.status < 300:
            return True
        listed = getattr(self.crawler.spider, "handle_httpstatus_list", self._allowed)
        if response.status in meta.get("handle_httpstatus_list", listed):
            return False
        return self._is_blocked is not None or not (meta.get("handle_httpstatus_all") or self._allows_all)

    @taskless
    async def _ask_spider(self, request: Request, response: Response) -> Request | Response:
        if response.request is None:
            response.request = request  # for `response.meta`
        verdict = self._is_blocked(response)
        if await wait_for(verdict) if isinstance(verdict, AWAITABLE) else verdict:
            return await self._refuse(request, response)
        return self._admit(request, response)

    def _admit(self, request: Request, response: Response) -> Response:
        if self._cache is not None:
            self._cache.approve(request)
        if "cached" not in response.flags and response.status not in self._statuses:
            self._backoffs.served(request)
            if self._pool is not None:
                self._pool.judge(request, is_blocked=False)
        return response

    @taskless
    async def _refuse(self, request: Request, response: Response) -> Request:
        """Return the next attempt, or raise BlockedError."""
        if response.request is None:
            response.request = request
        self.crawler.stats.inc_value("blocked/count")
        if self._breakdown is not None:
            self._breakdown.count_blocked(request)
        times, is_cached = request.meta.get("blocked_times", 0) + 1, "cached" in response.flags
        asked = honour_retry_after(self.crawler, request, response)
        has_other_proxy = self._pool is not None and not is_cached and self._pool.judge(request, is_blocked=True)
        attempt = await self._next_attempt(request, response, times)
        moves = attempt is not None and (has_other_proxy or _way_of(attempt) != _way_of(request))
        is_excused = moves and times == 1
        if not (is_cached or is_excused):
            is_new = times == 1 + request.meta.get(_EXCUSED, False)
            self._backoffs.blocked(request, response.status, is_new=is_new, has_named_wait=asked > 0)
        event = {"request": request, "times": times, "reason": _reason(response)}
        if attempt is None:
            raise self._give_up(response, event)
        if is_cached:
            attempt.meta[REFRESH_CACHE] = True
        if is_excused:
            attempt.meta[_EXCUSED] = True
        elif not is_cached:
            attempt.priority += self.crawler.settings.getint("RETRY_PRIORITY_ADJUST")
        wait = max(asked, 0 if is_cached or is_excused else retry_wait(self.crawler.settings, times))
        if wait:
            attempt.meta.setdefault(WAIT, wait)
        self.crawler.stats.inc_value("blocked/retry_count")
        message = "Retrying %(request)s (blocked %(times)d times): %(reason)s"
        logger.debug(message, event, extra={"spider": self.crawler.spider})
        return attempt

    async def _next_attempt(self, request: Request, response: Response, times: int) -> Request | None:
        limit = _limit("meta['max_blocked_retries']", request.meta.get("max_blocked_retries", self._limit))
        if times > limit or request.meta.get("dont_retry"):
            return None
        attempt = request.copy()
        if self._retry_hook is not None:
            answer = await wait_for(self._retry_hook(attempt, response))
            if not (answer is None or isinstance(answer, Request)):
                raise TypeError(f"retry_blocked_request must return a Request or None, not a {type(answer).__name__}")
            attempt = answer or attempt
        if attempt.meta.get("proxy") != request.meta.get("proxy"):
            attempt.meta.pop("_scheme_proxy", None)  # the spider chose this one
        attempt.meta["blocked_times"] = times
        exempt_once(attempt, request)
        return attempt

    def _give_up(self, response: Response, event: dict[str, Any]) -> BlockedError:
        self.crawler.stats.inc_value("blocked/max_reached")
        level = event["request"].meta.get("give_up_log_level") or self.crawler.settings["RETRY_GIVE_UP_LOG_LEVEL"]
        message = "Gave up retrying %(request)s (blocked %(times)d times): %(reason)s"
        logger.log(level_number(level), message, event, extra={"spider": self.crawler.spider})
        return BlockedError(response, f"The page is blocked: {event['reason']}")


def _hook(crawler: Crawler, name: str, *parameters: str) -> Any:
    """Return the spider's method, unless the name stands for a flag there, or for one with other parameters."""
    method = getattr(crawler.spider, name, None)
    if not callable(method):
        return None
    if accepts(inspect.signature(method), *parameters):
        return method
    message, label = "%s is not called as a hook. For that it must take (%s)", f"{type(crawler.spider).__name__}.{name}"
    logger.warning(message, label, ", ".join(parameters), extra={"spider": crawler.spider})
    return None


def _limit(name: str, value: Any) -> int:
    if not str(value).isdecimal():  # `-a` and `-s` give text
        raise ValueError(f"{name} must be a whole number, 0 or more, not {value!r}")
    return int(value)


def _way_of(request: Request) -> tuple[Any, Any]:
    return request.sid or DEFAULT_SID, request.meta.get("proxy")


def _reason(response: Response) -> str:
    status = response_status_message(response.status)
    return f"is_blocked() turned down a {status}" if 200 <= response.status < 300 else status
