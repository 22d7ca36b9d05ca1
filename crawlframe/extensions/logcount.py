"""Counts log records by level, as the stats `log_count/*`."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from crawlframe import signals
from crawlframe.utils.log import log_level

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


class LogCount(logging.Handler):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(log_level(crawler.settings))
        self.crawler = crawler
        crawler.signals.connect(lambda: logging.root.addHandler(self), signals.spider_opened)
        crawler.signals.connect(lambda: logging.root.removeHandler(self), signals.engine_stopped)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> LogCount:
        return cls(crawler)

    def emit(self, record: logging.LogRecord) -> None:
        # With several spiders in one process, a record that names its spider counts for that one alone.
        if getattr(getattr(record, "spider", None), "crawler", self.crawler) is self.crawler:
            self.crawler.stats.inc_value(f"log_count/{record.levelname}")
