"""A crawl that stands still, and sends one request at a time when it is told to."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from twisted.python.failure import Failure

from crawlframe import signals
from crawlframe.commands.explain import reasons
from crawlframe.commands.explain.downloads import Download, DownloadWatch
from crawlframe.commands.explain.outputs import OutputWatch, Passage, Trail
from crawlframe.commands.explain.steps import Narrator, Step, label
from crawlframe.core.spidermw import OutputChain
from crawlframe.crawler.isolated import DrivenEngine, IsolatedCrawler, Overdue
from crawlframe.exceptions import IgnoreRequest
from crawlframe.http import Request, Response
from crawlframe.outputs import iterate
from crawlframe.tracebacks import describe
from crawlframe.waiting import Waiter, taskless, wait_for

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
    visit: Visit | None = None

    def __init__(self, crawler: IsolatedCrawler) -> None:
        super().__init__(crawler)
        self.offered_early: list[Request] = []  # as by a receiver of `spider_opened`

    def schedule(self, request: Request, spider: Any = None) -> bool:
        (self.offered_early if self.visit is None else self.visit.offered).append(request)
        try:
            self.crawler.provenance.admit(request)
        except IgnoreRequest as refusal:
            self.scheduler.refusals[request] = Step("Engine", stop=str(refusal))
            return False
        send = self.signals.send_catch_log
        for receiver, result in send(
            signals.request_scheduled, request=request, spider=self.spider, dont_log=IgnoreRequest
        ):
            if isinstance(result, Failure) and isinstance(result.value, IgnoreRequest):
                owner = getattr(receiver, "__self__", None)
                why = reasons.why_raised(owner, result.value, request, self.crawler)
                name = getattr(receiver, "__qualname__", "A receiver") if owner is None else label(owner)
                self.scheduler.refusals[request] = Step(name, stop=why)
                return False
        return self.enqueue(request)

    @taskless
    async def close_spider_async(self, *, reason: str = "cancelled") -> None:
        """A callback's CloseSpider is one more thing to report."""
        if self.visit is None:
            await super().close_spider_async(reason=reason)
        else:
            self.visit.closed = reason


class Stepper:
    def __init__(self, crawler: IsolatedCrawler, narrator: Narrator) -> None:
        assert isinstance(crawler.engine, SteppedEngine)
        self._engine = crawler.engine
        self._downloads = DownloadWatch(crawler, narrator)
        self._outputs = OutputWatch(crawler, narrator)
        self._idle: Waiter | None = None
        self.start_problem = ""  # why `start()` was not read to its end
        self.sees_all = not crawler.signals.has_receivers(signals.spider_idle)  # they may add requests
        crawler.signals.connect(self._spider_error, signals.spider_error)

    def refusal(self, request: Request) -> Step | None:
        """Tell what kept a request out of the queue, if anything did."""
        refusal: Step | None = self._engine.scheduler.refusals.get(request)
        return refusal

    def when_idle(self) -> None:
        if self._idle is not None:
            self._idle.resolve()

    async def send(self, request: Request, is_of_interest: Callable[[Any], bool]) -> Visit:
        visit = self._begin(is_of_interest)
        visit.download = self._downloads.watch(request)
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
        visit = self._engine.visit = Visit(self._outputs.begin(is_of_interest))
        self._engine.scraper.itemproc.held = visit.items
        return visit

    async def _end(self, visit: Visit) -> Visit:
        self._idle = Waiter()
        self._idle.detached = True
        self._engine.wake()
        await self._idle
        visit.trails = self._outputs.trails(visit.passage)
        return visit

    def _spider_error(self, failure: Failure) -> None:
        if self._engine.visit is not None and failure.value is not None:
            self._engine.visit.errors.append(failure.value)
