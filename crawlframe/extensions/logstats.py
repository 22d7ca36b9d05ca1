"""Logs the number of pages and items at intervals."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from crawlframe import signals
from crawlframe.components import bind_hook
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import repeat_while_open

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

_COUNTS = {"responses_per_minute": "response_received_count", "items_per_minute": "item_scraped_count"}


class LogStats:
    """A subclass's `log` can call `calculate_stats`, and read `pages`, `items` and their rates `prate` and `irate`."""

    def __init__(self, crawler: Crawler, interval: float | None = None) -> None:
        self.interval = crawler.settings.getfloat("LOGSTATS_INTERVAL") if interval is None else interval
        if not self.interval:
            raise NotConfigured
        self.crawler = crawler
        self.stats = crawler.stats
        self.multiplier = 60 / self.interval
        self.pages = self.items = self.pagesprev = self.itemsprev = 0
        crawler.signals.connect(self.spider_opened, signals.spider_opened)
        repeat_while_open(crawler, self.interval, bind_hook(crawler, self, "log", 0) or self.log, now=True)
        crawler.signals.connect(self.spider_closed, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> LogStats:
        return cls(crawler)

    def spider_opened(self, spider: Spider | None = None) -> None:
        """What was counted before the spider opened is no part of the first rate."""
        self.calculate_stats()

    def calculate_stats(self) -> None:
        self.pages, self.items = (self.stats.get_value(key, 0) for key in _COUNTS.values())
        self.prate = (self.pages - self.pagesprev) * 60 / self.interval
        self.irate = (self.items - self.itemsprev) * 60 / self.interval
        self.pagesprev, self.itemsprev = self.pages, self.items

    def log(self, spider: Spider | None = None) -> None:
        self.calculate_stats()
        message = "Crawled %d pages (at %d pages/min), scraped %d items (at %d items/min)"
        logger.info(message, self.pages, self.prate, self.items, self.irate, extra={"spider": self.crawler.spider})

    def spider_closed(self, spider: Spider | None = None, reason: str | None = None) -> None:
        """Record the average rates. A crawl of under a minute has none."""
        minutes = self.stats.get_value("elapsed_time_seconds", 0) / 60
        for rate, count in _COUNTS.items():
            self.stats.set_value(rate, self.stats.get_value(count, 0) / minutes if minutes >= 1 else None)
