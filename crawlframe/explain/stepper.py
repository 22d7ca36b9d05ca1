"""A crawl that stands still, and sends one request at a time when it is told to."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import aclosing
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from twisted.python.failure import Failure

from crawlframe import signals
from crawlframe._internal.components import load_component
from crawlframe._internal.outputs import iterate
from crawlframe._internal.tracebacks import describe
from crawlframe._internal.waiting import Waiter, taskless, wait_for
from crawlframe.core.spidermw import OutputChain
from crawlframe.crawler.isolated import DrivenEngine, IsolatedCrawler, Overdue
from crawlframe.explain.narrator import Step, label
from crawlframe.explain.tracer import Download, Passage, Tracer, Trail
from crawlframe.http import Request, Response
from crawlframe.interfaces import IDupeFilter
from crawlframe.pipelines import ItemPipelineManager

# `start()` may go on for ever.
_MOST_START_OUTPUTS = 10_000
_START_SECONDS = 10


@dataclass
class Visit:
    """All that came of one request, of `start()`, or of a link that was supposed."""

    passage: Passage
    download: Download | None = None
    trails: list[Trail] = field(default_factory=list)
    offered: list[Request] = field(default_factory=list)  # to the scheduler
    items: list[tuple[Any, Any]] = field(default_factory=list)  # for the pipelines: each, and its copy from that time
    errors: list[BaseException] = field(default_factory=list)
    closed: str | None = None  # the reason, if the spider asked to close

    @property
    def response(self) -> Response | None:
        result = self.download and self.download.result
        return result if isinstance(result, Response) else None

    def all_trails(self) -> list[Trail]:
        """Add the requests that pass no spider middleware: redirects, and those of errbacks and `engine.crawl`."""
        known = {id(trail.output) for trail in self.trails}
        return [*self.trails, *(Trail(each, None, each) for each in self.offered if id(each) not in known)]


class SteppedEngine(DrivenEngine):
    """An engine that enters in the current `visit` what it is asked to schedule, and to close for."""

    visit: Visit | None = None

    def __init__(self, crawler: IsolatedCrawler) -> None:
        super().__init__(crawler)
        self.offered_early: list[Request] = []  # as by a receiver of `spider_opened`

    def schedule(self, request: Request, spider: Any = None) -> bool:
        (self.offered_early if self.visit is None else self.visit.offered).append(request)
        return super().schedule(request, spider)

    @taskless
    async def close_spider_async(self, *, reason: str = "cancelled") -> None:
        """Close the spider, or during a visit only record that it was asked for."""
        if self.visit is None:
            await super().close_spider_async(reason=reason)
        else:
            self.visit.closed = reason


class Stepper:
    """Drives the engine one request at a time, and returns a `Visit` for each."""

    def __init__(self, crawler: IsolatedCrawler, tracer: Tracer) -> None:
        if not hasattr(crawler.engine.downloader, "middleware"):
            raise ValueError("explain needs a DOWNLOADER that is derived from crawlframe's")
        assert isinstance(crawler.engine, SteppedEngine)
        self._engine = crawler.engine
        self._tracer = tracer
        self._idle: Waiter | None = None
        self.start_problem = ""  # why `start()` was not read to its end
        self.sees_all = not crawler.signals.has_receivers(signals.spider_idle)  # they may add requests
        crawler.signals.connect(self._spider_error, signals.spider_error)

    def refusal(self, request: Request) -> Step | None:
        """Return what kept a request out of the queue, or None."""
        return self._tracer.refusals.get(request)

    def when_idle(self) -> None:
        if self._idle is not None:
            self._idle.resolve()

    async def send(self, request: Request, is_of_interest: Callable[[Any], bool]) -> Visit:
        visit = self._begin(is_of_interest)
        visit.download = self._tracer.begin_download(request)
        self._engine.scheduler.to_send = request
        return await self._end(visit)

    async def read_start(self, is_wanted: Callable[[Any], bool], queues: bool = True) -> Visit:
        """Read `start()` as far as the wanted request."""
        visit = self._begin(is_wanted)
        visit.offered += self._engine.offered_early
        if not self._engine.crawler.may_read_start:
            self._cut_start("start() was not read, since it takes URLs from Redis")
            return await self._end(visit)

        async def read() -> None:
            async with aclosing(self._engine.scraper.spidermw.process_start()) as outputs:  # type: ignore[type-var]
                async for output in outputs:
                    if queues and isinstance(output, Request):
                        self._engine.schedule(output)
                    if is_wanted(output):
                        return
                    if len(visit.passage.sightings[0]) >= _MOST_START_OUTPUTS:
                        self._cut_start(f"start() was read only as far as {_MOST_START_OUTPUTS} outputs")
                        return

        try:
            await self._engine.crawler.within(_START_SECONDS, read())
        except Overdue:
            self._cut_start(f"start() was read only for {_START_SECONDS} seconds")
        except Exception as error:
            self.start_problem = f"start() raised {describe(error)}"
        return await self._end(visit)

    def _cut_start(self, why: str) -> None:
        self.start_problem, self.sees_all = why, False

    async def suppose(self, request: Request, page: Response) -> Visit:
        """Send a request out through the spider middlewares, as if the callback of that page had given it."""
        visit = self._begin(lambda output: True)
        chain = OutputChain(self._engine.scraper.spidermw, page)
        chain.pending.append(([request], 0, None))

        async def drain() -> None:
            while chain.pending:
                async for output in iterate(await chain.next_stream()):
                    if isinstance(output, Request):
                        self._engine.schedule(output)

        async def as_of_page() -> None:
            await wait_for(drain())

        try:
            await self._engine.crawler.provenance.work_on(Request(page.url), as_of_page())
        except Exception as error:
            visit.errors.append(error)
        return await self._end(visit)

    def _begin(self, is_of_interest: Callable[[Any], bool]) -> Visit:
        visit = self._engine.visit = Visit(self._tracer.begin_passage(is_of_interest))
        self._engine.scraper.itemproc.held = visit.items
        return visit

    async def _end(self, visit: Visit) -> Visit:
        self._idle = Waiter()
        self._idle.detached = True
        self._engine.wake()
        await self._idle
        visit.trails = self._tracer.trails(visit.passage)
        return visit

    def _spider_error(self, failure: Failure) -> None:
        if self._engine.visit is not None and failure.value is not None:
            self._engine.visit.errors.append(failure.value)


class HoldingScheduler:
    """A scheduler that asks the dupe filter about each request, but hands out only the one that it is given to send."""

    def __init__(self, crawler: IsolatedCrawler) -> None:
        self.df = load_component(crawler, "DUPEFILTER_CLASS", IDupeFilter)
        self.to_send: Request | None = None
        self._crawler = crawler
        self._first: dict[bytes, Request] = {}

    @classmethod
    def from_crawler(cls, crawler: IsolatedCrawler) -> HoldingScheduler:
        return cls(crawler)

    def enqueue_request(self, request: Request) -> bool:
        if request.dont_filter:
            return True
        first = self._first.setdefault(self._crawler.request_fingerprinter.fingerprint(request), request)
        if not self.df.request_seen(request):
            return True
        why = "it counts as seen before" if first is request else f"it is a duplicate of {first!r}, which came first"
        tracer = self._crawler.tracer
        assert isinstance(tracer, Tracer)
        tracer.refusals[request] = Step(label(self.df), stop=why)
        return False

    def next_request(self) -> Request | None:
        request, self.to_send = self.to_send, None
        return request

    def has_pending_requests(self) -> bool:
        return self.to_send is not None


class HoldingItems(ItemPipelineManager):
    """An item processor that keeps the items in `held`. `first_hooks` would run before the pipelines."""

    def __init__(self, *middlewares: Any, crawler: Any = None) -> None:
        super().__init__(crawler=crawler)
        self.first_hooks: list[tuple[Callable[..., Any], str]] = []
        self.held: list[tuple[Any, Any]] = []

    def put_first(self, process_item: Callable[..., Any], label: str) -> None:
        self.first_hooks.insert(0, (process_item, label))

    @taskless
    async def process_item_async(self, item: Any) -> Any:
        try:
            self.held.append((item, deepcopy(item)))  # the callback may fill the same object again
        except Exception:
            self.held.append((item, item))
        return item
