"""The downloader: middlewares, then the host's slot, then the handler of the URL's scheme."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred

from crawlframe import signals
from crawlframe._internal.waiting import as_deferred, get_reactor, taskless
from crawlframe.core.downloader.handlers import DownloadHandlers
from crawlframe.core.downloader.middleware import DownloaderMiddlewareManager
from crawlframe.core.downloader.slot import Slot
from crawlframe.frontier.delays import NOT_BEFORE
from crawlframe.frontier.hops import put_back
from crawlframe.http import Request, Response
from crawlframe.http.urls import origin_of

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

__all__ = ["Downloader", "Slot"]

# Unused slots are forgotten when their number has doubled, but never below this, nor within this time of a download.
_SLOTS_ALWAYS_KEPT = 1000
_SLOT_KEPT_SECONDS = 60


class Downloader:
    DOWNLOAD_SLOT = "download_slot"

    def __init__(self, crawler: Crawler, clock: Any = None) -> None:
        settings = crawler.settings
        self.crawler = crawler
        self.signals = crawler.signals
        self.total_concurrency = settings.getint("CONCURRENT_REQUESTS")
        self.domain_concurrency = settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN")
        self.delay = settings.getfloat("DOWNLOAD_DELAY")
        self.jitter = (
            settings.getfloat("DOWNLOAD_DELAY_JITTER") if settings.getbool("RANDOMIZE_DOWNLOAD_DELAY") else 0.0
        )
        self.per_slot_settings = settings.getdict("DOWNLOAD_SLOTS")
        self.slot_class: Callable[..., Slot] = Slot
        self.slots: dict[str, Slot] = {}
        self.active: list[Request] = []
        self._clock = clock or get_reactor()
        self._sweep_at = _SLOTS_ALWAYS_KEPT
        self._least_delays: dict[str, float] = {}  # they outlast their slots
        if self.domain_concurrency < 1:
            raise ValueError(f"CONCURRENT_REQUESTS_PER_DOMAIN must be at least 1, not {self.domain_concurrency}")
        for key in self.per_slot_settings:
            if self._new_slot(key).concurrency < 1:
                raise ValueError(f"The concurrency of {key!r} in DOWNLOAD_SLOTS must be at least 1")
        self.handlers = DownloadHandlers(crawler)
        self.middleware = DownloaderMiddlewareManager.from_crawler(crawler)

    def needs_backout(self) -> bool:
        return 0 < self.total_concurrency <= len(self.active)

    def get_slot_key(self, request: Request) -> str:
        key: str | None = request.meta.get(self.DOWNLOAD_SLOT)
        return origin_of(request.url).host if key is None else key

    def admits(self, key: str, wake: Callable[[str], None]) -> bool:
        """Return whether a request for this slot could be sent now. If not, `wake(key)` is called when it can."""
        slot = self.slots.get(key)
        if slot is None or slot.is_ready():
            return True
        slot.when_ready(partial(wake, key))
        return False

    def back_off(self, key: str, seconds: float) -> None:
        """Begin no download in this slot for that long. A longer back-off that has begun stands."""
        self.slot(key).back_off(seconds)

    def backoff_left(self, key: str) -> float:
        return self.slots[key].backoff_left() if key in self.slots else 0.0

    def set_least_delay(self, key: str, seconds: float) -> None:
        """Keep this slot's downloads that far apart at least, whatever its own delay is. 0 lifts that."""
        if seconds:
            self._least_delays[key] = seconds
        else:
            self._least_delays.pop(key, None)
        if key in self.slots:
            self.slots[key].set_least_delay(seconds)

    @taskless
    async def fetch_async(self, request: Request) -> Response | Request:
        # The slot expects the request from now on, or the scheduler would pile more on it while middlewares wait.
        claim = [self.slot(self.get_slot_key(request))]
        claim[0].expected += 1
        self.active.append(request)
        try:
            return await self.middleware.download_async(partial(self._transfer, claim), request)
        finally:
            self.active.remove(request)
            if claim:
                claim[0].expected -= 1
                claim[0].review()

    def fetch(self, request: Request, spider: Spider | None = None) -> Deferred[Response | Request]:
        return as_deferred(self.fetch_async(request))

    @taskless
    async def _transfer(self, claim: list[Slot], request: Request) -> Response | Request:
        key = request.meta[self.DOWNLOAD_SLOT] = self.get_slot_key(request)
        slot = self.slot(key)
        if slot.backoff_until and slot.backoff_left():
            return _postponed(request, slot)
        claimed = claim.pop()
        claimed.expected -= 1
        permit = slot.acquire(request)
        if claimed is not slot:
            claimed.review()
        send, spider = self.signals.send_catch_log, self.crawler.spider
        send(signals.request_reached_downloader, request=request, spider=spider)
        try:
            if permit is not None:
                await permit
                if slot.backoff_left():
                    return _postponed(request, slot)
            response = await self.handlers.download_request_async(request)
            send(signals.response_downloaded, response=response, request=request, spider=spider)
            return response
        finally:
            slot.release(request)
            send(signals.request_left_downloader, request=request, spider=spider)

    def slot(self, key: str) -> Slot:
        """Return the slot of that key, making it if there is none."""
        slot = self.slots.get(key)
        if slot is None:
            if len(self.slots) >= self._sweep_at:
                self._sweep()
            slot = self.slots[key] = self._new_slot(key)
            slot.key, slot.least_delay = key, self._least_delays.get(key, 0.0)
        return slot

    def _get_slot(self, request: Request, spider: Spider | None = None) -> tuple[str, Slot]:
        key = self.get_slot_key(request)
        return key, self.slot(key)

    def _new_slot(self, key: str) -> Slot:
        own = self.per_slot_settings.get(key, {})
        jitter = own.get("jitter", self.jitter if own.get("randomize_delay", True) else 0.0)
        concurrency, delay = own.get("concurrency", self.domain_concurrency), own.get("delay", self.delay)
        return self.slot_class(int(concurrency), float(delay), float(jitter), self._clock)

    def _sweep(self) -> None:
        recently = self._clock.seconds() - _SLOT_KEPT_SECONDS
        for key in [key for key, slot in self.slots.items() if slot.lastseen < recently and slot.is_unused()]:
            self.slots.pop(key).close()
        self._sweep_at = max(2 * len(self.slots), _SLOTS_ALWAYS_KEPT)

    def close(self) -> Any:
        for slot in self.slots.values():
            slot.close()
        return as_deferred(self.handlers.close())


def _postponed(request: Request, slot: Slot) -> Request:
    """A back-off can be long. The request waits it out in the queue, where it holds no place and delays no stop."""
    again = put_back(request)
    again.meta[NOT_BEFORE] = slot.backoff_until
    return again
