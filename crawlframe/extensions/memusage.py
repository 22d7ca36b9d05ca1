"""Records the process's peak memory, and warns or closes the spider at a limit."""

from __future__ import annotations

import logging
import sys
from typing import TYPE_CHECKING

from twisted.internet.task import LoopingCall

from crawlframe import signals
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import start_repeating, stop_repeating

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_MIB = 1024 * 1024


class MemoryUsage:
    runs_in_workers = True

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        if not settings.getbool("MEMUSAGE_ENABLED") or sys.platform == "win32":
            raise NotConfigured
        self.crawler = crawler
        self.limit = settings.getint("MEMUSAGE_LIMIT_MB") * _MIB
        self.warning = settings.getint("MEMUSAGE_WARNING_MB") * _MIB
        self.warned = False
        self.check_interval = settings.getfloat("MEMUSAGE_CHECK_INTERVAL_SECONDS")
        self.tasks: list[LoopingCall] = []
        # The spider's signals, so that the stats which are dumped at its end have the last reading.
        crawler.signals.connect(self.engine_started, signals.spider_opened)
        crawler.signals.connect(self.engine_stopped, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> MemoryUsage:
        return cls(crawler)

    def get_virtual_size(self) -> int:
        """Return the peak resident size in bytes."""
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024

    def engine_started(self) -> None:
        self.crawler.stats.set_value("memusage/startup", self.get_virtual_size())
        self.tasks.append(start_repeating(self.crawler, self.check_interval, self.check, now=True))

    def engine_stopped(self) -> None:
        stop_repeating(*self.tasks)
        self.update()

    def update(self) -> None:
        self.crawler.stats.max_value("memusage/max", self.get_virtual_size())

    def check(self) -> None:
        self.update()
        crawler, size = self.crawler, self.get_virtual_size()
        if self.warning and size > self.warning and not self.warned:
            self.warned = True
            logger.warning("Memory use is %d MiB, above MEMUSAGE_WARNING_MB (%d)", size // _MIB, self.warning // _MIB)
            crawler.stats.set_value("memusage/warning_reached", 1)
            crawler.signals.send_catch_log(signals.memusage_warning_reached)
        if self.limit and size > self.limit:
            logger.error("Memory use is %d MiB, above MEMUSAGE_LIMIT_MB (%d)", size // _MIB, self.limit // _MIB)
            crawler.stats.set_value("memusage/limit_reached", 1)
            crawler.engine.close_spider(reason="memusage_exceeded")
