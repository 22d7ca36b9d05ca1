"""Tracks how many links lie between a request and the start, to limit that or to rank by it."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from crawlframe._internal.capabilities import ignores_repeats
from crawlframe._internal.statkeys import keep_example
from crawlframe.http import Request, Response
from crawlframe.middleware import tracer_of
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


@ignores_repeats("get_processed_request", "process_spider_output")
class DepthMiddleware(BaseSpiderMiddleware):
    """Sets `depth` in meta. A request with `depth_reset` in its meta starts again from 0."""

    def __init__(self, maxdepth: int, stats: Any, verbose_stats: bool = False, prio: int = 1) -> None:
        self.maxdepth = maxdepth
        self.stats = stats
        self.verbose_stats = verbose_stats
        self.prio = prio
        self._deepest = -1
        self._told_of_limit = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> DepthMiddleware:
        settings = crawler.settings
        verbose = settings.getbool("DEPTH_STATS_VERBOSE")
        middleware = cls(settings.getint("DEPTH_LIMIT"), crawler.stats, verbose, settings.getint("DEPTH_PRIORITY"))
        middleware.crawler = crawler
        return middleware

    def process_spider_input(self, response: Response, spider: Spider | None = None) -> None:
        if "depth" not in response.meta:
            response.meta["depth"] = 0
            if self.verbose_stats:
                self.stats.inc_value("request_depth_count/0")

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        if response is None:
            return request
        meta = request.meta
        depth = meta["depth"] = 0 if meta.pop("depth_reset", False) else response.meta.get("depth", 0) + 1
        if self.prio:
            request.priority -= depth * self.prio
        if self.maxdepth and depth > self.maxdepth:
            if tracer := tracer_of(self):
                tracer.stops(request, f"its depth {depth} is over DEPTH_LIMIT, which is {self.maxdepth}")
            self.stats.inc_value("depth/request_ignored_count")
            if not self._told_of_limit:
                self._told_of_limit = True
                keep_example(self.stats, "depth/request_ignored_count", request.url)
                logger.debug(
                    "Ignoring link (depth > %d): %s. Further ones are only counted", self.maxdepth, request.url
                )
            return None
        if self.verbose_stats:
            self.stats.inc_value(f"request_depth_count/{depth}")
        if depth > self._deepest:
            self._deepest = depth
            self.stats.max_value("request_depth_max", depth)
        return request
