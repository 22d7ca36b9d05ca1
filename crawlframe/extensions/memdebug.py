"""Counts the objects that are still alive when the spider closes, as the stats `memdebug/*`."""

from __future__ import annotations

import gc
from collections import Counter
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.exceptions import NotConfigured

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider


class MemoryDebugger:
    runs_in_workers = True

    def __init__(self, stats: Any) -> None:
        from crawlframe.utils.trackref import live_refs  # importing it starts the tracking

        self.stats = stats
        self._live_refs = live_refs

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> MemoryDebugger:
        if not crawler.settings.getbool("MEMDEBUG_ENABLED"):
            raise NotConfigured
        extension = cls(crawler.stats)
        crawler.signals.connect(extension.spider_closed, signals.spider_closed)
        return extension

    def spider_closed(self, spider: Spider, reason: str) -> None:
        gc.collect()
        self.stats.set_value("memdebug/gc_garbage_count", len(gc.garbage))
        counts: Counter[str] = Counter()
        for cls, alive in self._live_refs.items():
            counts[cls.__name__] += len(alive)
        for name, count in counts.items():
            if count:
                self.stats.set_value(f"memdebug/live_refs/{name}", count)
