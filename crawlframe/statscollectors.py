"""The counters and other values that describe a crawl."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pprint import pformat
from typing import TYPE_CHECKING, Any

from crawlframe._internal.components import bind_hook
from crawlframe._internal.statkeys import BREAKDOWN, PREFIX

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

_NOT_DUMPED = (BREAKDOWN, PREFIX)


class StatsCollector:
    """See `interfaces.IStatsCollector`. The `spider` arguments are accepted for older code, and ignored."""

    # In a crawl of several processes, it is called with "get", "set", "max" or "min", the key, and the stat's value.
    observer: Callable[[str, str, Any], None] | None = None

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._dump = crawler.settings.getbool("STATS_DUMP")
        self._stats: dict[str, Any] = {}

    def __str__(self) -> str:
        return pformat(self._stats)

    def get_value(self, key: str, default: Any = None, spider: Spider | None = None) -> Any:
        value = self._stats.get(key, default)
        if self.observer:
            self.observer("get", key, value)
        return value

    def get_stats(self, spider: Spider | None = None) -> dict[str, Any]:
        return self._stats

    def set_value(self, key: str, value: Any, spider: Spider | None = None) -> None:
        self._stats[key] = value
        if self.observer:
            self.observer("set", key, value)

    def set_stats(self, stats: dict[str, Any], spider: Spider | None = None) -> None:
        self._stats = stats

    def inc_value(self, key: str, count: int = 1, start: int = 0, spider: Spider | None = None) -> None:
        self._stats[key] = self._stats.get(key, start) + count

    def max_value(self, key: str, value: Any, spider: Spider | None = None) -> None:
        self._stats[key] = value = max(value, self._stats.get(key, value))
        if self.observer:
            self.observer("max", key, value)

    def min_value(self, key: str, value: Any, spider: Spider | None = None) -> None:
        self._stats[key] = value = min(value, self._stats.get(key, value))
        if self.observer:
            self.observer("min", key, value)

    def clear_stats(self, spider: Spider | None = None) -> None:
        self._stats.clear()

    def open_spider(self, spider: Spider | None = None) -> None:
        """A hook for subclasses."""

    def close_spider(self, spider: Spider | None = None, reason: str | None = None) -> None:
        if self._dump:
            shown = {key: value for key, value in self._stats.items() if not str(key).startswith(_NOT_DUMPED)}
            # Log parsers look for these words.
            logger.info("Dumping Scrapy stats:\n%s", pformat(shown), extra={"spider": self._crawler.spider})
        if persist := bind_hook(self._crawler, self, "_persist_stats", 1):
            persist(self._stats)

    def _persist_stats(self, stats: dict[str, Any], spider: Spider | None = None) -> None:
        """A hook for subclasses. An override may take the spider too."""


class MemoryStatsCollector(StatsCollector):
    """Keeps the final stats in `spider_stats`, under the spider's name."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.spider_stats: dict[str, dict[str, Any]] = {}

    def _persist_stats(self, stats: dict[str, Any], spider: Spider | None = None) -> None:
        if self._crawler.spider is not None:
            self.spider_stats[self._crawler.spider.name] = stats


class DummyStatsCollector(StatsCollector):
    """Collects nothing."""

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        return None

    set_value = set_stats = inc_value = max_value = min_value = _ignore
