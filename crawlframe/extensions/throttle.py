"""Fits each host's delay to how fast it answers."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from crawlframe import signals
from crawlframe._internal.components import bind_hook
from crawlframe.exceptions import NotConfigured

if TYPE_CHECKING:
    from crawlframe.core.downloader import Slot
    from crawlframe.crawler import Crawler
    from crawlframe.http import Request, Response
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


class AutoThrottle:
    """Sets each host's delay to t/n, which keeps n requests open on average if it answers in t seconds."""

    checkpoint_name = "throttle"
    snapshot_may_lag = True

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        if not settings.getbool("AUTOTHROTTLE_ENABLED"):
            raise NotConfigured
        self.target_concurrency = settings.getfloat("AUTOTHROTTLE_TARGET_CONCURRENCY")
        if self.target_concurrency <= 0:
            raise NotConfigured(f"AUTOTHROTTLE_TARGET_CONCURRENCY must be above 0, not {self.target_concurrency:g}")
        self.crawler = crawler
        self.debug = settings.getbool("AUTOTHROTTLE_DEBUG")
        self.mindelay = settings.getfloat("DOWNLOAD_DELAY")
        self.maxdelay = settings.getfloat("AUTOTHROTTLE_MAX_DELAY")
        self.startdelay = settings.getfloat("AUTOTHROTTLE_START_DELAY")
        crawler.signals.connect(self._spider_opened, signals.spider_opened)
        crawler.signals.connect(self._response_downloaded, signals.response_downloaded)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> AutoThrottle:
        return cls(crawler)

    def _spider_opened(self, spider: Spider) -> None:
        self.mindelay, self.maxdelay = self._ask("_min_delay"), self._ask("_max_delay")
        self.crawler.engine.downloader.delay = self._ask("_start_delay")
        for key, delay in vars(self).pop("_restored", {}).items():
            self.crawler.engine.downloader.slot(key).delay = max(min(delay, self.maxdelay), self.mindelay)

    def snapshot(self) -> dict[str, float]:
        return {key: slot.delay for key, slot in self.crawler.engine.downloader.slots.items()}

    def restore(self, snapshot: dict[str, float]) -> None:
        self._restored = snapshot

    def _ask(self, name: str) -> float:
        """Call one of the three methods below. An override may take the spider."""
        method = bind_hook(self.crawler, self, name, 0)
        assert method is not None
        return float(method())

    def _min_delay(self, spider: Spider | None = None) -> float:
        return self.mindelay

    def _max_delay(self, spider: Spider | None = None) -> float:
        return self.maxdelay

    def _start_delay(self, spider: Spider | None = None) -> float:
        return max(self.mindelay, self.startdelay)

    def _get_slot(self, request: Request, spider: Spider | None = None) -> tuple[str | None, Slot | None]:
        key = request.meta.get("download_slot")
        return key, self.crawler.engine.downloader.slots.get(key)

    def _response_downloaded(self, response: Response, request: Request, spider: Spider) -> None:
        key, slot = self._get_slot(request, spider)
        latency = request.meta.get("download_latency")
        if slot is None or latency is None or request.meta.get("autothrottle_dont_adjust_delay"):
            return
        before = slot.delay
        self._adjust_delay(slot, latency, response)
        if self.debug:
            message = "%s answered in %d ms, with %d requests open. Its delay goes from %d ms to %d ms"
            figures = (latency * 1000, len(slot.transferring), before * 1000, slot.delay * 1000)
            logger.info(message, key, *figures, extra={"spider": spider})

    def _adjust_delay(self, slot: Slot, latency: float, response: Response) -> None:
        """Slow down at once, and speed up by half of the way. Error pages come fast, so they never speed it up."""
        wanted = latency / self.target_concurrency
        delay = max(wanted, (slot.delay + wanted) / 2)
        delay = max(min(delay, self.maxdelay), self.mindelay)
        if response.status == 200 or delay > slot.delay:
            slot.delay = delay
