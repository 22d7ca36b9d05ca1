"""The engine: takes requests from the scheduler while there is room, and sees each one through."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawlframe import signals
from crawlframe._internal.capabilities import ignores_repeats
from crawlframe._internal.components import bind_hook, load_component
from crawlframe._internal.waiting import Turn, as_deferred, get_reactor, soon_on, spawn, taskless, wait_for
from crawlframe.core.delays import Delays
from crawlframe.core.downloader import Downloader
from crawlframe.core.engine.lifecycle import Lifecycle
from crawlframe.core.engine.lifecycle import State as State
from crawlframe.core.events import EventLog
from crawlframe.core.scraper import Scraper
from crawlframe.core.start import StartReader
from crawlframe.exceptions import USER_ERRORS, CloseSpider, DontCloseSpider, IgnoreRequest, JobError
from crawlframe.frontier.delays import NOT_BEFORE, WAIT
from crawlframe.http import Request, Response
from crawlframe.interfaces import IDownloader, IScheduler
from crawlframe.signalmanager import first_raised

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.frontier import Lease
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


@ignores_repeats("schedule", "enqueue")
class ExecutionEngine(Lifecycle):
    def __init__(
        self,
        crawler: Crawler,
        spider_closed_callback: Callable[[Spider], Any] | None = None,
        clock: Any = None,
        scraper_class: type[Scraper] = Scraper,
    ) -> None:
        super().__init__(crawler, spider_closed_callback, clock or get_reactor())
        self.paused = False
        self.downloader = load_component(crawler, "DOWNLOADER", IDownloader, build=lambda cls: cls(crawler))
        self.scraper = scraper_class(crawler, self.recorder)
        self.scheduler = load_component(crawler, "SCHEDULER", IScheduler)
        self._leasing = hasattr(self.scheduler, "take_lease")
        stock_fetch = type(self.downloader).fetch is Downloader.fetch
        self._fetch = self.downloader.fetch_async if stock_fetch else bind_hook(crawler, self.downloader, "fetch", 1)
        if crawler.may_log_in and hasattr(crawler.spider, "is_logged_out"):
            from crawlframe.core.login import Login, logs_in

            if logs_in(crawler.spider):
                crawler.login = Login(self, self._fetch)
                self._fetch = crawler.login.fetch
        self._start = StartReader(self)
        self._start.finished = not self.job.is_leader
        self._delays = Delays(self.clock, self.enqueue)
        self._log_crawled = EventLog(crawler, logger, "crawled")
        self._call_soon = soon_on(self.clock)
        self._awake = False
        self._no_host_is_ready = False
        self._working = 0

    @cached_property
    def claims(self) -> Any:
        """The crawl's `jobs.claims.Claims`."""
        from crawlframe.jobs.claims import Claims

        return Claims(self.recorder)

    @property
    def is_reading_start(self) -> bool:
        """Whether `start()` may still give more."""
        return not self._start.finished

    @property
    def is_working(self) -> bool:
        """Whether a request is being downloaded or scraped."""
        return self._working > 0

    @property
    def is_logging_in(self) -> bool:
        return self.crawler.login is not None and self.crawler.login.is_busy

    def _read_start(self) -> None:
        if self.job.is_leader:
            self._start.begin()

    def _stop_scheduling(self) -> None:
        self._start.cancel()
        self._delays.close()

    def crawl(self, request: Request, spider: Spider | None = None) -> None:
        """Schedule a request, as if a callback had yielded it."""
        if self.state in (State.NEW, State.CLOSED):
            raise RuntimeError(f"Cannot schedule {request}: no spider is open")
        self.schedule(request)

    def schedule(self, request: Request, spider: Spider | None = None) -> bool:
        """Offer a request to the scheduler, and return whether it was taken."""
        try:
            self.crawler.provenance.admit(request)
        except IgnoreRequest as refusal:
            return self._refuse(request, None, refusal)
        send, spider = self.signals.send_catch_log, self.spider
        for receiver, result in send(signals.request_scheduled, request=request, spider=spider, dont_log=IgnoreRequest):
            if isinstance(result, Failure) and isinstance(result.value, IgnoreRequest):
                return self._refuse(request, receiver, result.value)
        return self.enqueue(request)

    def _refuse(self, request: Request, receiver: Any, error: IgnoreRequest) -> bool:
        if self.crawler.tracer is not None:
            self.crawler.tracer.refused(request, receiver, error)
        return False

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
            self.recorder.note_failure(error)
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
            self._call_soon(self._pump)

    def _pump(self) -> None:
        self._awake = False
        self.crawler.provenance.leave_work()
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
            self.crawler.verdict.fail()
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
            spawn(self.recorder.work_on(lease, self._work(request, lease)))
            if turn.is_over():
                self.wake()
                break
        is_empty = has_room and not self.scheduler.has_pending_requests()
        self._no_host_is_ready = has_room and not is_empty and self._leasing
        if has_room and not self._no_host_is_ready:
            self.signals.send_catch_log(signals.scheduler_empty)
        self._start.review(engine_has_room=has_room, scheduler_is_empty=is_empty)
        if self._close_if_idle and self.running and self.job.is_leader and self.spider_is_idle():
            self._spider_idle()
        self.job.review()

    def _is_full(self) -> bool:
        if not self.running or self.paused or self.job.is_saving or self.is_logging_in:
            return True
        return bool(self.downloader.needs_backout() or self.scraper.needs_backout())

    def needs_backout(self) -> bool:
        """Return whether one more request would only have to wait."""
        enough_read = 0 < self.settings.getint("CONCURRENT_REQUESTS") <= self._start.backlog
        return self._is_full() or self._no_host_is_ready or enough_read

    async def _work(self, request: Request, lease: Lease | None) -> None:
        """One unit of work: it ends when the request's children are queued and its items are out."""
        self._working += 1
        recorder, at_hand = self.recorder, self.crawler.provenance.begin_work(request)
        try:
            try:
                result: Request | Response | Failure = await self._download(request)
            except USER_ERRORS as error:
                result = Failure(error)  # type: ignore[no-untyped-call]
            if isinstance(result, Request):
                recorder.downloaded(result)
                self.schedule(result)
            elif not self.is_aborted:
                recorder.downloaded(None)
                if gate := recorder.admit():
                    await gate
                await self.scraper.scrape(result, request)
        except BaseException as error:
            recorder.note_failure(error)
            raise
        finally:
            self._working -= 1
            at_hand.clear()
            if lease is not None:
                self.scheduler.ack(lease)
            self.wake()

    async def _download(self, request: Request, is_announced: bool = True) -> Request | Response:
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
        if not is_announced:
            return result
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
        self.crawler.provenance.admit(request)
        response = await self._download_now(request, is_announced=True)
        self.crawler.verdict.count_requests(-1)
        return response

    @taskless
    async def preview(self, request: Request) -> Response:
        """Fetch a request as `download_async` does, but not as a page of the crawl: `response_received` is not sent."""
        return await self.crawler.provenance.work_on(request, self._download_now(request, is_announced=False))

    async def _download_now(self, request: Request, *, is_announced: bool) -> Response:
        self._working += 1
        try:
            result: Request | Response = request
            while isinstance(result, Request):
                await self._delays.wait_for(result)
                result = await self._download(result, is_announced)
            return result
        finally:
            self._working -= 1

    def download(self, request: Request, spider: Spider | None = None) -> Deferred[Response]:
        return as_deferred(self.download_async(request))

    @property
    def _slot(self) -> Any:
        """Scrapy's view of the open spider's state, through which projects reach the scheduler."""
        if self.spider is None:
            return None
        return SimpleNamespace(
            scheduler=self.scheduler,
            inprogress=self.downloader.active,
            closing=self.state is State.CLOSING,
            nextcall=SimpleNamespace(schedule=self.wake),
        )

    def pause(self) -> None:
        """Send no more requests until `unpause`. Those under way go on."""
        self.paused = True

    def unpause(self) -> None:
        self.paused = False
        self.wake()

    def spider_is_idle(self) -> bool:
        busy = self._working or self._delays.held or not self._start.finished or not self.scraper.is_idle()
        return not (busy or self.job.is_saving or self.is_logging_in) and not self.scheduler.has_pending_requests()

    def announce_idle(self) -> tuple[bool, str | None]:
        """Send `spider_idle`. Return whether a receiver keeps the crawl open, and the reason that one gave to close."""
        expected = (DontCloseSpider, CloseSpider)
        results = self.signals.send_catch_log(signals.spider_idle, spider=self.spider, dont_log=expected)
        close = first_raised(results, CloseSpider)
        return bool(first_raised(results, DontCloseSpider)), close.reason if close else None

    def _spider_idle(self) -> None:
        is_vetoed, reason = self.announce_idle()
        if is_vetoed or not self.spider_is_idle():
            return
        reason = reason or ("start_error" if self._start.failed else "finished")
        self.ran_dry = not self._start.failed
        spawn(self.close_spider_async(reason=reason))
