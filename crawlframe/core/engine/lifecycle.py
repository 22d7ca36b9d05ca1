"""Opening and closing a crawl: its states, and the order in which its parts are told."""

from __future__ import annotations

import enum
import inspect
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred
from twisted.internet.task import LoopingCall

from crawlframe import signals
from crawlframe._internal.tracebacks import user_exc_info
from crawlframe._internal.waiting import Latch, as_deferred, delay, spawn, taskless, wait_for
from crawlframe.core.scraper import Scraper
from crawlframe.exceptions import USER_ERRORS, CloseSpider
from crawlframe.jobs.base import Job
from crawlframe.signalmanager import first_raised

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__.rpartition(".")[0])  # log parsers know these lines by the name of the engine


class State(enum.Enum):
    """An engine goes through these in order. It skips RUNNING if it is closed while it opens."""

    NEW = enum.auto()
    OPENING = enum.auto()
    OPEN = enum.auto()
    RUNNING = enum.auto()
    CLOSING = enum.auto()
    CLOSED = enum.auto()


class Lifecycle(ABC):
    """What an engine does before its first request and after its last."""

    # Events wake the engine. The beat serves schedulers that get work from outside, and repeats `spider_idle`.
    heartbeat_seconds = 5.0

    downloader: Any
    scheduler: Any
    scraper: Scraper

    def __init__(self, crawler: Crawler, spider_closed_callback: Callable[[Spider], Any] | None, clock: Any) -> None:
        self.crawler = crawler
        self.settings = crawler.settings
        self.signals = crawler.signals
        self.job = crawler.job or Job()
        self.recorder = self.job.recorder
        self.clock = clock
        self.spider: Spider | None = None
        self.state = State.NEW
        self.interrupted = False  # by Ctrl+C, `stop` or `pause`, so nobody is to wait any longer for a lost server
        self.is_aborted = False  # by a forced stop, after which no callback begins
        self.start_time: float | None = None
        self._spider_closed_callback = spider_closed_callback
        self._heartbeat = LoopingCall(self.wake)
        self._heartbeat.clock = self.clock
        self._close_if_idle = True
        self._close_reason: str | None = None
        self.ran_dry = False  # it is closing because nothing is left to do
        self._drained = Latch()
        self._closed = Latch()

    @property
    def running(self) -> bool:
        return self.state is State.RUNNING

    @abstractmethod
    def wake(self) -> None:
        """Look for work soon. While closing, set `_drained` once none is under way."""

    @abstractmethod
    def _read_start(self) -> None: ...

    @abstractmethod
    def _stop_scheduling(self) -> None: ...

    # Opening

    @taskless
    async def open_spider_async(self, *, close_if_idle: bool = True) -> None:
        """Open the scheduler and the pipelines, and send `spider_opened`."""
        if self.state is not State.NEW:
            raise RuntimeError("An engine can open only once")
        self.state, self.spider, self._close_if_idle = State.OPENING, self.crawler.spider, close_if_idle
        logger.info("Spider opened", extra={"spider": self.spider})
        try:
            if hasattr(self.scheduler, "open"):
                await wait_for(self.scheduler.open(self.spider))
            self.job.restore()
            await wait_for(self.scraper.itemproc.open_spider_async())
        except CloseSpider as close:
            self._close_reason = self._close_reason or close.reason
        except Exception:
            await self._attempt("closing the downloader", self.downloader.close)
            self.state = State.CLOSED
            self._closed.set()
            raise
        _call_stats(self.crawler, "open_spider")
        results = await self.signals.send_catch_log_async(
            signals.spider_opened, spider=self.spider, dont_log=CloseSpider
        )
        if veto := first_raised(results, CloseSpider):
            self._close_reason = self._close_reason or veto.reason
        self.state = State.OPEN
        if self._close_reason is not None:
            await self.close_spider_async(reason=self._close_reason)

    @taskless
    async def start_async(self) -> None:
        """Crawl, and return when the engine has stopped."""
        if self.state is State.OPEN:
            await wait_for(self.job.begin())
        if self.state is State.OPEN:
            self.start_time = time.time()
            await self.signals.send_catch_log_async(signals.engine_started)
        if self.state is State.OPEN:
            self.state = State.RUNNING
            self._heartbeat.start(self.heartbeat_seconds)
            self._read_start()
        await self._closed.wait()

    # Closing

    @taskless
    async def close_spider_async(self, *, reason: str = "cancelled") -> None:
        """Send no more requests, let those under way finish, then close every component and stop."""
        if self.state is State.NEW:
            raise RuntimeError("Cannot close the spider: it was never opened")
        await self.stop_async(reason)

    @taskless
    async def stop_async(self, reason: str = "shutdown") -> None:
        """Like `close_spider_async`, at any time: an engine that is not open yet closes as soon as it is."""
        self.interrupted |= reason in ("shutdown", "paused")
        if self.state in (State.NEW, State.OPENING):
            # Not awaited: the caller may be one of those that the opening waits for.
            self._close_reason = self._close_reason or reason
            return
        if self.state in (State.OPEN, State.RUNNING):
            self.state = State.CLOSING
            spawn(self._close(reason))
        await self._closed.wait()

    def close_spider(self, spider: Spider | None = None, reason: str = "cancelled") -> Deferred[None]:
        return as_deferred(self.close_spider_async(reason=reason))

    def stop(self) -> Deferred[None]:
        return as_deferred(self.stop_async())

    def abort(self) -> None:
        """Give components their last chance before the process ends without waiting for anything."""
        if self.state is not State.CLOSED and not self.is_aborted:
            self.is_aborted = True
            self.signals.send_catch_log(signals.engine_aborted)
            self.job.release()

    async def _close(self, reason: str) -> None:
        spider = self.spider
        self.job.closing(reason)
        logger.info("Closing spider (%(reason)s)", {"reason": reason}, extra={"spider": spider})
        if self._heartbeat.running:
            self._heartbeat.stop()
        await delay(self.clock, 0)  # the caller may be running inside `start()`
        self._stop_scheduling()
        self.wake()
        await self._drained.wait()
        await wait_for(self.job.save_before_closing(ran_dry=self.ran_dry))
        await self._attempt("closing the pipelines", self.scraper.itemproc.close_spider_async)
        if hasattr(self.scheduler, "close"):
            await self._attempt("closing the scheduler", lambda: self.scheduler.close(reason))
        await self.signals.send_catch_log_async(signals.spider_closed, spider=spider, reason=reason)
        await self._attempt("closing the downloader", self.downloader.close)
        await wait_for(self.job.close(reason))
        await self._attempt("closing the stats", lambda: _call_stats(self.crawler, "close_spider", reason=reason))
        logger.info("Spider closed (%(reason)s)", {"reason": reason}, extra={"spider": spider})
        self.state = State.CLOSED
        if (callback := self._spider_closed_callback) is not None and spider is not None:
            await self._attempt("reporting the close", lambda: callback(spider))
        await self.signals.send_catch_log_async(signals.engine_stopped)
        self._closed.set()

    async def _attempt(self, doing: str, step: Callable[[], Any]) -> None:
        try:
            await wait_for(step())
        except USER_ERRORS as error:
            self._log_error(doing, error)

    def _log_error(self, doing: str, error: BaseException) -> None:
        logger.error("Error while %s", doing, exc_info=user_exc_info(error), extra={"spider": self.spider})
        self.signals.send_catch_log(signals.error_caught, error=error, doing=doing, during=None)


def _call_stats(crawler: Crawler, name: str, **kwargs: Any) -> None:
    """Call a stats collector's `open_spider` or `close_spider`, which takes the spider in older collectors."""
    method = getattr(crawler.stats, name)
    takes_spider = "spider" in inspect.signature(method).parameters
    method(**kwargs, **({"spider": crawler.spider} if takes_spider else {}))
