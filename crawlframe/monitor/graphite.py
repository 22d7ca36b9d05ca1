"""A stats collector that also reports the crawl's series to Graphite."""

from __future__ import annotations

import logging
import math
import re
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from crawlframe import signals
from crawlframe._internal.waiting import get_reactor
from crawlframe.monitor.carbon import Carbon, lines, node
from crawlframe.monitor.view import OutOfReach, Timer, View, open_view
from crawlframe.statscollectors import MemoryStatsCollector

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_LAST_REPORT_SECONDS = 1.0


class GraphiteStatsCollector(MemoryStatsCollector):
    """Reports running totals to `PREFIX.CRAWL.total` and `PREFIX.CRAWL.workers.WORKER`, so a gap loses no count."""

    _view: View

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self._interval, self._prefix = settings.getfloat("GRAPHITE_INTERVAL"), str(settings["GRAPHITE_PREFIX"] or "")
        self._host, self._port = str(settings["GRAPHITE_HOST"] or ""), settings.getint("GRAPHITE_PORT")
        if not 0 < self._interval < math.inf:
            raise ValueError(f"GRAPHITE_INTERVAL must be above 0, not {self._interval:g}")
        if not re.fullmatch(r"([\w-]+(\.[\w-]+)*)?", self._prefix, re.ASCII):
            raise ValueError(f"GRAPHITE_PREFIX must be words of A-Z, 0-9, _ and - between dots, not {self._prefix!r}")
        if not re.fullmatch(r"[\w.-]+|[\da-fA-F]*(:[\da-fA-F.]*){2,}", self._host):
            raise ValueError(f"GRAPHITE_HOST must be a name or an address, with no scheme or port, not {self._host!r}")
        if not 0 < self._port < 2**16:
            raise ValueError(f"GRAPHITE_PORT must be from 1 to 65535, not {self._port}")
        crawler.signals.connect(self._start_reports, signals.spider_opened)

    async def _start_reports(self) -> None:
        self._view = open_view(self._crawler, self._interval)
        self._carbon = Carbon(get_reactor(), self._host, self._port, self._log)
        self._timer = Timer(self._interval, self._report)
        self._crawler.signals.connect(self._end_reports, signals.engine_stopped)
        self._crawler.signals.connect(self._timer.cancel, signals.engine_aborted)
        await self._timer.start()

    async def _end_reports(self) -> None:
        await self._timer.finish()
        await self._view.close()
        await self._carbon.close(_LAST_REPORT_SECONDS)

    async def _report(self) -> None:
        parts = {f"workers.{node(name)}": readings for name, readings in self._view.own_workers().items()}
        with suppress(OutOfReach):  # the worker logs the outage, and its own series need no Redis
            parts["total"] = (await self._view.read()).total
        root, now = f"{self._prefix}.{node(self._view.name)}".lstrip("."), int(time.time())
        text = "".join(line for part, readings in parts.items() for line in lines(f"{root}.{part}", readings, now))
        self._carbon.send(text.encode())

    def _log(self, level: int, message: str, *args: object) -> None:
        logger.log(level, message, *args, extra={"spider": self._crawler.spider})
