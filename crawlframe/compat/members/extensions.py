"""What subclasses of the built-in extensions call and override."""

from __future__ import annotations

import inspect
from typing import Any

from crawlframe.compat.subclasses import Method, keep_older_form, overrides, wrap_inherited
from crawlframe.exceptions import NotConfigured


class OldCoreStats:
    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        keep_older_form(cls, "spider_opened", "spider")
        keep_older_form(cls, "spider_closed", "spider reason")
        keep_older_form(cls, "response_received", "spider")
        keep_older_form(cls, "item_scraped", "item spider")
        keep_older_form(cls, "item_dropped", "item spider exception")


class OldLogStats:
    """Scrapy's is built from the stats and the interval, and ours from the crawler."""

    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        wrap_inherited(cls, "__init__", _taking_stats)
        if not overrides(cls, "from_crawler") and "crawler" not in inspect.signature(cls).parameters:
            cls.from_crawler = classmethod(_from_stats)


def _taking_stats(initialize: Method) -> Method:
    def call(self: Any, stats: Any = None, interval: float | None = None, *, crawler: Any = None) -> None:
        initialize(self, crawler or getattr(stats, "_crawler", stats), interval)

    return call


def _from_stats(cls: Any, crawler: Any) -> Any:
    if not (interval := crawler.settings.getfloat("LOGSTATS_INTERVAL")):
        raise NotConfigured
    return cls(crawler.stats, interval)
