"""Logs the number of pages and items at intervals."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from crawlframe import signals
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import repeat_while_open

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_COUNTS = {"responses_per_minute": "response_received_count", "items_per_minute": "item_scraped_count"}


class LogStats:
    def __init__(self, crawler: Crawler) -> None:
        self.interval = crawler.settings.getfloat("LOGSTATS_INTERVAL")
        if not self.interval:
            raise NotConfigured
        self.crawler = crawler
        self.stats = crawler.stats
        self._before = [0, 0]
        repeat_while_open(crawler, self.interval, self.log, now=True)
        crawler.signals.connect(self.spider_closed, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> LogStats:
        return cls(crawler)

    def log(self) -> None:
        pages, items = counts = [self.stats.get_value(key, 0) for key in _COUNTS.values()]
        page_rate, item_rate = (
            (now - then) * 60 / self.interval for now, then in zip(counts, self._before, strict=True)
        )
        self._before = counts
        message = "Crawled %d pages (at %d pages/min), scraped %d items (at %d items/min)"
        logger.info(message, pages, page_rate, items, item_rate, extra={"spider": self.crawler.spider})

    def spider_closed(self) -> None:
        """Record the average rates. A crawl of under a minute has none."""
        minutes = self.stats.get_value("elapsed_time_seconds", 0) / 60
        for rate, count in _COUNTS.items():
            self.stats.set_value(rate, self.stats.get_value(count, 0) / minutes if minutes >= 1 else None)
