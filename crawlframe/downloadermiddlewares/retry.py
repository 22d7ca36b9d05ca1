"""Tries a request again after a failure that may pass."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from crawlframe.downloadermiddlewares.backoff import honour_retry_after, retry_wait, seconds_setting
from crawlframe.exceptions import CertificateError, NotConfigured
from crawlframe.frontier.delays import WAIT
from crawlframe.frontier.hops import exempt_once
from crawlframe.http import Request, Response
from crawlframe.middleware import tracer_of
from crawlframe.settings import BaseSettings
from crawlframe.utils.log import level_number
from crawlframe.utils.misc import load_object
from crawlframe.utils.python import global_object_name
from crawlframe.utils.response import response_status_message

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

retry_logger = logging.getLogger(__name__)

Reason = str | Exception | type[Exception]


def get_retry_request(
    request: Request,
    *,
    spider: Spider,
    reason: Reason = "unspecified",
    max_retry_times: int | None = None,
    priority_adjust: int | None = None,
    logger: logging.Logger = retry_logger,
    give_up_log_level: int | str | None = None,
    stats_base_key: str = "retry",
) -> Request | None:
    """Return the request's next attempt, or None if it has had all. Arguments override meta, and meta the settings."""
    settings, stats, meta = spider.crawler.settings, spider.crawler.stats, request.meta
    failures = meta.get("retry_times", 0) + 1
    event = {"request": request, "retry_times": failures, "reason": reason}
    if failures > (limit := _first_given(max_retry_times, meta.get("max_retry_times"), settings.getint("RETRY_TIMES"))):
        level = _first_given(give_up_log_level, meta.get("give_up_log_level"), settings["RETRY_GIVE_UP_LOG_LEVEL"])
        if tracer := tracer_of(spider):
            tracer.notes(
                request, f"gives up: {'max_retry_times' if 'max_retry_times' in meta else 'RETRY_TIMES'} is {limit}"
            )
        stats.inc_value(f"{stats_base_key}/max_reached")
        message = "Gave up retrying %(request)s (failed %(retry_times)d times): %(reason)s"
        logger.log(level_number(level), message, event, extra={"spider": spider})
        return None
    logger.debug("Retrying %(request)s (failed %(retry_times)d times): %(reason)s", event, extra={"spider": spider})
    attempt = request.copy()
    attempt.meta["retry_times"] = failures
    attempt.priority += _first_given(
        priority_adjust, meta.get("priority_adjust"), settings.getint("RETRY_PRIORITY_ADJUST")
    )
    exempt_once(attempt, request)
    if not meta.get("dont_back_off") and (seconds := retry_wait(settings, failures)):
        attempt.meta[WAIT] = seconds
    if not isinstance(reason, str):
        reason = global_object_name(reason if isinstance(reason, type) else type(reason))
    stats.inc_value(f"{stats_base_key}/count")
    stats.inc_value(f"{stats_base_key}/reason_count/{reason}")
    return attempt


def _first_given(*values: Any) -> Any:
    return next(value for value in values if value is not None)


class RetryMiddleware:
    crawler: Crawler

    def __init__(self, settings: BaseSettings) -> None:
        if not settings.getbool("RETRY_ENABLED"):
            raise NotConfigured
        self.max_retry_times = settings.getint("RETRY_TIMES")
        self.priority_adjust = settings.getint("RETRY_PRIORITY_ADJUST")
        self.retry_http_codes = set(settings.getintlist("RETRY_HTTP_CODES"))
        self.exceptions_to_retry = tuple(map(load_object, settings.getlist("RETRY_EXCEPTIONS")))
        for name in ("RETRY_AFTER_LONGEST_WAIT", "RETRY_FIRST_WAIT", "RETRY_LONGEST_WAIT"):
            seconds_setting(settings, name)  # a bad value should stop the crawl from starting

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RetryMiddleware:
        middleware = cls(crawler.settings)
        middleware.crawler = crawler
        return middleware

    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Request | Response:
        if response.status not in self.retry_http_codes:
            return response
        asked = honour_retry_after(self.crawler, request, response) if hasattr(self, "crawler") else 0
        if self._is_exempt(request) or (asked and request.meta.get("dont_back_off")):
            return response
        attempt = self._retry(request, response_status_message(response.status))
        if attempt is not None and asked > attempt.meta.get(WAIT, 0):
            attempt.meta[WAIT] = asked  # the host's back-off ends with the process, and this does not
        return attempt or response

    def process_exception(self, request: Request, exception: Exception, spider: Spider | None = None) -> Request | None:
        if not isinstance(exception, self.exceptions_to_retry) or self._is_exempt(request):
            return None
        return None if isinstance(exception, CertificateError) else self._retry(request, exception)

    def _is_exempt(self, request: Request) -> bool:
        if (is_exempt := bool(request.meta.get("dont_retry"))) and (tracer := tracer_of(self)):
            tracer.notes(request, "does not try again, as meta has dont_retry")
        return is_exempt

    def _retry(self, request: Request, reason: Reason, spider: Spider | None = None) -> Request | None:
        spider = spider or self.crawler.spider
        assert spider is not None
        limit = request.meta.get("max_retry_times", self.max_retry_times)
        adjust = request.meta.get("priority_adjust", self.priority_adjust)
        return get_retry_request(request, spider=spider, reason=reason, max_retry_times=limit, priority_adjust=adjust)
