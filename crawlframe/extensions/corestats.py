"""The basic stats: times, the finish reason, and counts of responses and items."""

from __future__ import annotations

from datetime import datetime, timezone
from time import monotonic
from typing import TYPE_CHECKING, Any

from crawlframe import signals

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider


class CoreStats:
    """Counts items and responses, and times the crawl. In a job, the time is that of all its runs."""

    checkpoint_name = "elapsed"
    snapshots_when_closed = True
    _earlier_seconds = 0.0

    def __init__(self, stats: Any) -> None:
        self.stats = stats
        self._opened = monotonic()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> CoreStats:
        extension = cls(crawler.stats)
        for name in ("spider_opened", "spider_closed", "response_received", "item_scraped", "item_dropped"):
            crawler.signals.connect(getattr(extension, name), getattr(signals, name))
        return extension

    def spider_opened(self, spider: Spider | None = None) -> None:
        self._opened = monotonic()
        self.stats.set_value("start_time", datetime.now(timezone.utc))

    def snapshot(self) -> float:
        return self._earlier_seconds + monotonic() - self._opened

    def restore(self, snapshot: float) -> None:
        self._earlier_seconds = snapshot

    def spider_closed(self, spider: Spider, reason: str) -> None:
        self.stats.set_value("elapsed_time_seconds", self.snapshot())
        self.stats.set_value("finish_time", datetime.now(timezone.utc))
        self.stats.set_value("finish_reason", reason)

    def response_received(self, spider: Spider | None = None) -> None:
        self.stats.inc_value("response_received_count")

    def item_scraped(self, item: Any = None, spider: Spider | None = None) -> None:
        self.stats.inc_value("item_scraped_count")

    def item_dropped(self, item: Any, spider: Spider, exception: Exception) -> None:
        self.stats.inc_value("item_dropped_count")
        self.stats.inc_value(f"item_dropped_reasons_count/{type(exception).__name__}")
