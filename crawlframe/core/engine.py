"""The engine: takes requests from the scheduler while there is room, and sees each one through."""

from __future__ import annotations

import enum
import inspect
import logging
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred
from twisted.internet.task import LoopingCall
from twisted.python.failure import Failure

from crawlframe import signals
from crawlframe.components import bind_hook, load_component
from crawlframe.core.delays import Delays
from crawlframe.core.downloader import Downloader
from crawlframe.core.events import EventLog
from crawlframe.core.scraper import Scraper
from crawlframe.core.start import StartReader
from crawlframe.exceptions import USER_ERRORS, CloseSpider, DontCloseSpider, IgnoreRequest, JobError
from crawlframe.frontier.due import NOT_BEFORE, WAIT
from crawlframe.http import Request, Response
from crawlframe.interfaces import IDownloader, IScheduler
from crawlframe.signalmanager import first_raised
from crawlframe.tracebacks import user_exc_info
from crawlframe.waiting import Latch, Turn, as_deferred, delay, get_reactor, spawn, taskless, wait_for

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.frontier import Lease
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


class State(enum.Enum):
    """An engine goes through these in order. It skips RUNNING if it is closed while it opens."""

    NEW = enum.auto()
    OPENING = enum.auto()
    OPEN = enum.auto()
    RUNNING = enum.auto()
    CLOSING = enum.auto()
    CLOSED = enum.auto()


class ExecutionEngine:
    # Events wake the engine. The beat serves schedulers that get work from outside, and repeats `spider_idle`.
    heartbeat_seconds = 5.0

    def __init__(
        self, crawler: Crawler, spider_closed_callback: Callable[[Spider], Any] | None = None, clock: Any = None
    ) -> None:
        self.crawler = crawler
        self.settings = crawler.settings
        self.signals = crawler.signals
        self.job = crawler.job
        self.clock = clock or get_reactor()
        self.spider: Spider | None = None
        self.state = State.NEW
        self.paused = False
        self.interrupted = False  # by Ctrl+C, `stop` or `pause`, so nobody is to wait any longer for a lost server
        self.start_time: float | None = None
        self.downloader = load_component(crawler, "DOWNLOADER", IDownloader, build=lambda cls: cls(crawler))
        self.scraper = Scraper(crawler)
        self.scheduler = load_component(crawler, "SCHEDULER", IScheduler)
        self._leasing = hasattr(self.scheduler, "take_lease")
        stock_fetch = type(self.downloader).fetch is Downloader.fetch
        self._fetch = self.downloader.fetch_async if stock_fetch else bind_hook(crawler, self.downloader, "fetch", 1)
        self._start = StartReader(self)
        self._delays = Delays(self.clock, self.enqueue)
        self._log_crawled = EventLog(crawler, logger, "crawled")
        self._spider_closed_callback = spider_closed_callback
        self._heartbeat = LoopingCall(self.wake)
        self._heartbeat.clock = self.clock
        self._awake = False
        self._hosts_resting = False
        self._close_if_idle = True
        self._close_reason: str | None = None
        self._ran_dry = False
        self._working = 0
        self._drained = Latch()
        self._closed = Latch()

    @property
    def running(self) -> bool:
        return self.state is State.RUNNING

    @cached_property
    def claims(self) -> Any:
        """The crawl's `jobs.claims.Claims`. A job has them once its frontier is open."""
        from crawlframe.jobs.claims import Claims

        return Claims() if self.job is None else self.job.make_claims()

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
            if self.job is not None:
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
        if self.state is State.OPEN and self.job is not None:
            await self.job.begin()
        if self.state is State.OPEN:
            self.start_time = time.time()
            await self.signals.send_catch_log_async(signals.engine_started)
        if self.state is State.OPEN:
            self.state = State.RUNNING
            self._heartbeat.start(self.heartbeat_seconds)
            self._read_start()
        await self._closed.wait()

    def _read_start(self) -> None:
        self._start.begin()

    # Crawling

    def crawl(self, request: Request, spider: Spider | None = None) -> None:
        """Schedule a request, as if a callback had yielded it."""
        if self.state in (State.NEW, State.CLOSED):
            raise RuntimeError(f"Cannot schedule {request}: no spider is open")
        self.schedule(request)

    def schedule(self, request: Request) -> bool:
        """Offer a request to the scheduler, and tell whether it was taken."""
        send, spider = self.signals.send_catch_log, self.spider
        results = send(signals.request_scheduled, request=request, spider=spider, dont_log=IgnoreRequest)
        if first_raised(results, IgnoreRequest):
            return False
        return self.enqueue(request)

    def enqueue(self, request: Request) -> bool:
        """Like `schedule`, for a request that has been announced already."""
        try:
            if WAIT in request.meta or NOT_BEFORE in request.meta:
                seconds = self._delays.settle(request)
                if seconds and not self._leasing and self._delays.hold(request, seconds):
                    return True
            taken = self.scheduler.enqueue_request(request)
        except JobError:  # reported, and the crawl is closing
            taken = False
        except Exception as error:
            self._log_error(f"scheduling {request}", error)
            if self.job is not None:
                self.job.note_failure(error)
            taken = False
        if not taken:
            self.signals.send_catch_log(signals.request_dropped, request=request, spider=self.spider)
            return False
        self.wake()
        return True

    def wake(self) -> None:
        """Have the engine look for work, once the events of this turn of the reactor are handled."""
        if not self._awake:
            self._awake = True
            self.clock.callLater(0, self._pump)

    def _pump(self) -> None:
        self._awake = False
        if self.state is State.CLOSING and not self._working and self.scraper.is_idle():
            self._drained.set()
        if not self.running or self.paused:
            return
        try:
            self._send_requests()
        except JobError:
            return
        except Exception as error:
            self._log_error("taking requests from the scheduler", error)
            self.crawler.failed = True
            spawn(self.close_spider_async(reason="scheduler_error"))

    def _send_requests(self) -> None:
        turn, has_room = Turn(), False
        while not self._is_full():
            request = self.scheduler.next_request()
            if request is None:
                has_room = True
                break
            self._start.request_left(request)
            lease = self.scheduler.take_lease() if self._leasing else None
            work = self._work(request, lease)
            spawn(work if self.job is None else self.job.work_on(lease, work))
            if turn.is_over():
                self.wake()
                break
        is_empty = has_room and not self.scheduler.has_pending_requests()
        self._hosts_resting = has_room and not is_empty and self._leasing
        if has_room and not self._hosts_resting:
            self.signals.send_catch_log(signals.scheduler_empty)
        self._start.review(engine_has_room=has_room, scheduler_is_empty=is_empty)
        if self._close_if_idle and self.running and self.spider_is_idle():
            self._spider_idle()

    def _is_full(self) -> bool:
        if not self.running or self.paused or (self.job is not None and self.job.is_saving):
            return True
        return bool(self.downloader.needs_backout() or self.scraper.needs_backout())

    def needs_backout(self) -> bool:
        """Tell whether one more request would only have to wait."""
        enough_read = 0 < self.settings.getint("CONCURRENT_REQUESTS") <= self._start.backlog
        return self._is_full() or self._hosts_resting or enough_read

    async def _work(self, request: Request, lease: Lease | None) -> None:
        """One unit of work: it ends when the request's children are queued and its items are out."""
        self._working += 1
        job = self.job
        try:
            try:
                result: Request | Response | Failure = await self._download(request)
            except USER_ERRORS as error:
                result = Failure(error)  # type: ignore[no-untyped-call]
            if isinstance(result, Request):
                if job is not None:
                    job.hand_over(result)
                self.schedule(result)
            else:
                if job is not None:
                    await job.admit()
                await self.scraper.scrape(result, request)
        except BaseException as error:
            if job is not None:
                job.note_failure(error)
            raise
        finally:
            self._working -= 1
            if lease is not None:
                self.scheduler.ack(lease)
            self.wake()

    async def _download(self, request: Request) -> Request | Response:
        try:
            result = await wait_for(self._fetch(request))  # type: ignore[misc]
        finally:
            self.wake()
        if isinstance(result, Request):
            return result
        if not isinstance(result, Response):
            raise TypeError(f"The downloader must give a Response or a Request, not a {type(result).__name__}")
        if result.request is None:
            result.request = request
        if self._log_crawled.is_wanted():
            self._log_crawled(result.request, result)
        self.signals.send_catch_log(
            signals.response_received, response=result, request=result.request, spider=self.spider
        )
        return result

    @taskless
    async def download_async(self, request: Request) -> Response:
        """Fetch a request now, through the downloader middlewares but past the scheduler and the spider."""
        if self.state in (State.NEW, State.CLOSED):
            raise RuntimeError(f"Cannot download {request}: no spider is open")
        self._working += 1
        try:
            result: Request | Response = request
            while isinstance(result, Request):
                await self._delays.wait_for(result)
                result = await self._download(result)
            return result
        finally:
            self._working -= 1

    def download(self, request: Request, spider: Spider | None = None) -> Deferred[Response]:
        return as_deferred(self.download_async(request))

    def pause(self) -> None:
        """Send no more requests until `unpause`. Those under way go on."""
        self.paused = True

    def unpause(self) -> None:
        self.paused = False
        self.wake()

    # Closing

    def spider_is_idle(self) -> bool:
        busy = self._working or self._delays.held or not self._start.finished or not self.scraper.is_idle()
        return not (busy or (self.job and self.job.is_saving)) and not self.scheduler.has_pending_requests()

    def _spider_idle(self, reason: str | None = None) -> None:
        expected = (DontCloseSpider, CloseSpider)
        results = self.signals.send_catch_log(signals.spider_idle, spider=self.spider, dont_log=expected)
        if first_raised(results, DontCloseSpider) or not self.spider_is_idle():
            return
        close = first_raised(results, CloseSpider)
        reason = close.reason if close else reason or ("start_error" if self._start.failed else "finished")
        self._ran_dry = not self._start.failed
        spawn(self.close_spider_async(reason=reason))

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
        if self.state is not State.CLOSED:
            self.signals.send_catch_log(signals.engine_aborted)
            if self.job is not None:
                self.job.release()

    async def _close(self, reason: str) -> None:
        spider = self.spider
        logger.info("Closing spider (%(reason)s)", {"reason": reason}, extra={"spider": spider})
        if self._heartbeat.running:
            self._heartbeat.stop()
        await delay(self.clock, 0)  # the caller may be running inside `start()`
        self._start.cancel()
        self._delays.close()
        self.wake()
        await self._drained.wait()
        if self.job is not None:
            await self.job.save_before_closing(ran_dry=self._ran_dry)
        await self._attempt("closing the pipelines", self.scraper.itemproc.close_spider_async)
        if hasattr(self.scheduler, "close"):
            await self._attempt("closing the scheduler", lambda: self.scheduler.close(reason))
        await self.signals.send_catch_log_async(signals.spider_closed, spider=spider, reason=reason)
        await self._attempt("closing the downloader", self.downloader.close)
        if self.job is not None:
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
        self.signals.send_catch_log(signals.error_caught, error=error, doing=doing)


def _call_stats(crawler: Crawler, name: str, **kwargs: Any) -> None:
    """Call a stats collector's `open_spider` or `close_spider`, which takes the spider in older collectors."""
    method = getattr(crawler.stats, name)
    takes_spider = "spider" in inspect.signature(method).parameters
    method(**kwargs, **({"spider": crawler.spider} if takes_spider else {}))
