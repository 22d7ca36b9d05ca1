"""Logs the number of pages and items at intervals."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from twisted.internet.task import LoopingCall

from crawlframe import signals
from crawlframe._internal.components import bind_hook
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import start_repeating, stop_repeating

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

_COUNTS = {"responses_per_minute": "response_received_count", "items_per_minute": "item_scraped_count"}


class LogStats:
    """Logs the counts and rates. A subclass can call `calculate_stats`, and read `pages`, `items`, `prate`, `irate`."""

    def __init__(self, stats: Any, interval: float = 60.0) -> None:
        self.stats, self.interval, self.multiplier = stats, interval, 60 / interval
        self.task: LoopingCall | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> LogStats:
        if not (interval := crawler.settings.getfloat("LOGSTATS_INTERVAL")):
            raise NotConfigured
        extension = cls(crawler.stats, interval)
        crawler.signals.connect(extension.spider_opened, signals.spider_opened)
        crawler.signals.connect(extension.spider_closed, signals.spider_closed)
        return extension

    def spider_opened(self, spider: Spider) -> None:
        """Start the timer. What was counted before the spider opened is no part of the first rate."""
        self.crawler = crawler = spider.crawler
        self.pagesprev, self.itemsprev = (self.stats.get_value(key, 0) for key in _COUNTS.values())
        self.task = start_repeating(crawler, self.interval, bind_hook(crawler, self, "log", 0) or self.log, now=True)

    def calculate_stats(self) -> None:
        self.pages, self.items = (self.stats.get_value(key, 0) for key in _COUNTS.values())
        self.prate = (self.pages - self.pagesprev) * 60 / self.interval
        self.irate = (self.items - self.itemsprev) * 60 / self.interval
        self.pagesprev, self.itemsprev = self.pages, self.items

    def log(self, spider: Spider | None = None) -> None:
        self.calculate_stats()
        message = "Crawled %d pages (at %d pages/min), scraped %d items (at %d items/min)"
        logger.info(message, self.pages, self.prate, self.items, self.irate, extra={"spider": self.crawler.spider})

    def spider_closed(self, spider: Spider, reason: str) -> None:
        stop_repeating(self.task)
        for name, rate in zip(_COUNTS, self.calculate_final_stats(spider), strict=True):
            self.stats.set_value(name, rate)

    def calculate_final_stats(self, spider: Spider) -> tuple[float | None, ...]:
        """Return the average responses and items a minute. A crawl of under a second has none."""
        start, finish = self.stats.get_value("start_time"), self.stats.get_value("finish_time")
        of_this_run = (finish - start).total_seconds() if start and finish else 0
        seconds = self.stats.get_value("elapsed_time_seconds", of_this_run)  # of all a job's runs, like the counts
        counts = (self.stats.get_value(key, 0) for key in _COUNTS.values())
        return tuple(count / (seconds / 60) if seconds >= 1 else None for count in counts)
