"""Records the process's peak memory, and warns or closes the spider at a limit."""

from __future__ import annotations

import logging
import sys
from typing import TYPE_CHECKING

from crawlframe import signals
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import repeat_while_open

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_MIB = 1024 * 1024


class MemoryUsage:
    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        if not settings.getbool("MEMUSAGE_ENABLED") or sys.platform == "win32":
            raise NotConfigured
        self.crawler = crawler
        self.limit = settings.getint("MEMUSAGE_LIMIT_MB") * _MIB
        self.warning = settings.getint("MEMUSAGE_WARNING_MB") * _MIB
        self.warned = False
        crawler.signals.connect(self._record_startup, signals.spider_opened)
        crawler.signals.connect(self._record_peak, signals.spider_closed)
        repeat_while_open(crawler, settings.getfloat("MEMUSAGE_CHECK_INTERVAL_SECONDS"), self.check, now=True)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> MemoryUsage:
        return cls(crawler)

    def get_virtual_size(self) -> int:
        """Give the peak resident size in bytes."""
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024

    def _record_startup(self) -> None:
        self.crawler.stats.set_value("memusage/startup", self.get_virtual_size())

    def _record_peak(self) -> None:
        self.crawler.stats.max_value("memusage/max", self.get_virtual_size())

    def check(self) -> None:
        crawler, size = self.crawler, self.get_virtual_size()
        crawler.stats.max_value("memusage/max", size)
        if self.warning and size > self.warning and not self.warned:
            self.warned = True
            logger.warning("Memory use is %d MiB, above MEMUSAGE_WARNING_MB (%d)", size // _MIB, self.warning // _MIB)
            crawler.stats.set_value("memusage/warning_reached", 1)
            crawler.signals.send_catch_log(signals.memusage_warning_reached)
        if self.limit and size > self.limit:
            logger.error("Memory use is %d MiB, above MEMUSAGE_LIMIT_MB (%d)", size // _MIB, self.limit // _MIB)
            crawler.stats.set_value("memusage/limit_reached", 1)
            crawler.engine.close_spider(reason="memusage_exceeded")
