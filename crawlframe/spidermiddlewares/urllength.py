"""Drops requests whose URL is longer than URLLENGTH_LIMIT."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from crawlframe._internal.capabilities import ignores_repeats
from crawlframe._internal.statkeys import keep_example
from crawlframe._internal.wording import one_line
from crawlframe.exceptions import NotConfigured
from crawlframe.http import Request, Response
from crawlframe.middleware import tracer_of
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)


@ignores_repeats("get_processed_request", "process_spider_output")
class UrlLengthMiddleware(BaseSpiderMiddleware):
    _has_example = False

    def __init__(self, maxlength: int) -> None:
        self.maxlength = maxlength

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> UrlLengthMiddleware:
        if not (limit := crawler.settings.getint("URLLENGTH_LIMIT")):
            raise NotConfigured
        middleware = cls(limit)
        middleware.crawler = crawler
        return middleware

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        if len(request.url) <= self.maxlength:
            return request
        if tracer := tracer_of(self):
            tracer.stops(request, f"its URL has {len(request.url)} characters, and URLLENGTH_LIMIT is {self.maxlength}")
        extra = {"spider": self.crawler.spider}
        logger.info("Ignoring link (url length > %d): %s", self.maxlength, request.url, extra=extra)
        self.crawler.stats.inc_value("urllength/request_ignored_count")
        if not self._has_example:
            self._has_example = True
            keep_example(self.crawler.stats, "urllength/request_ignored_count", one_line(request.url, 120))
        return None
