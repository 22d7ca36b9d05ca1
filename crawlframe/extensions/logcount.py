"""Counts log records by level, as the stats `log_count/*`."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from crawlframe import signals
from crawlframe.utils.log import LogCounterHandler, log_level

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider


class LogCount(LogCounterHandler):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler, log_level(crawler.settings))
        crawler.signals.connect(self.spider_opened, signals.spider_opened)
        crawler.signals.connect(self.spider_closed, signals.spider_closed)
        crawler.signals.connect(lambda: logging.root.removeHandler(self), signals.engine_stopped)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> LogCount:
        return cls(crawler)

    def spider_opened(self, spider: Spider) -> None:
        logging.root.addHandler(self)

    def spider_closed(self, spider: Spider, reason: str) -> None:
        """Do nothing: counting goes on until the engine stops, since closing the feeds can log errors."""
