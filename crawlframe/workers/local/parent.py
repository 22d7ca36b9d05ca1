"""The parent process of `--workers`: an ordinary engine that has its requests run by the workers."""

from __future__ import annotations

import os
from collections.abc import Coroutine
from contextlib import suppress
from itertools import count
from typing import Any

from crawlframe import signals
from crawlframe._internal.waiting import spawn, taskless
from crawlframe.core.engine import ExecutionEngine, State
from crawlframe.crawler import Crawler
from crawlframe.exceptions import JobError
from crawlframe.frontier import Lease
from crawlframe.frontier.codec import Record, Unserializable
from crawlframe.http import Request
from crawlframe.jobs.coordinator import Coordinator, refuse
from crawlframe.jobs.outcome import Outcome, Task
from crawlframe.jobs.sharing import Siblings, has_objects
from crawlframe.jobs.units import current_step, within
from crawlframe.settings import Settings
from crawlframe.spiders import Spider
from crawlframe.workers.local.items import ReceivedItems, SentItem
from crawlframe.workers.local.launch import CommandLine
from crawlframe.workers.local.pool import Pool, Run
from crawlframe.workers.local.results import Results
from crawlframe.workers.messages import Vote
from crawlframe.workers.remote import RemoteCoordinator

# How soon the workers are asked again whether they are idle, after one was still busy.
_BUSY_SECONDS = 0.1


class ParentCrawler(Crawler):
    def __init__(self, spidercls: type[Spider], settings: Settings, workers: int, command_line: CommandLine) -> None:
        super().__init__(spidercls, settings)
        self.worker_count = workers
        self.command_line = command_line

    def _create_job(self) -> Coordinator | None:
        if os.name != "posix":
            raise ValueError("--workers needs Linux, macOS or another POSIX system")
        return super()._create_job()

    def _create_engine(self) -> ParentEngine:
        return ParentEngine(self)


class ParentEngine(ExecutionEngine):
    """It runs the pipelines, and those of its own requests that cannot be stored."""

    def __init__(self, crawler: ParentCrawler) -> None:
        super().__init__(crawler)
        if not hasattr(self.downloader, "slot"):
            raise ValueError("--workers needs a DOWNLOADER that is derived from crawlframe's")
        self.master = self.job if isinstance(self.job, RemoteCoordinator) else None  # the way to Redis
        self.pool = Pool(self, crawler.worker_count, crawler.command_line)
        self.results = Results(self, self.pool.codec)
        self._task_ids = count()
        self._vote: Vote | None = None  # of all workers, while nothing has happened since they were idle
        self._is_polling = False
        self._poll_from = 0.0
        self._has_collected = False
        self._siblings = Siblings()
        if crawler.job is None:
            self.signals.connect(self._settle, signals.item_scraped)

    def _settle(self, item: Any) -> None:
        self.signals.send_catch_log(signals.item_settled, item=item, spider=self.spider)

    def schedule(self, request: Request, spider: Spider | None = None) -> bool:
        """With no job, there is no recorder to mark what this process's own requests share."""
        if self.crawler.job is None and has_objects(request) and self._record_of(request):
            _, problem = self._siblings.mark(request, self.spider)
            if problem:
                refuse(self.crawler, problem)
        return super().schedule(request)

    def _record_of(self, request: Request) -> Record | None:
        with suppress(Unserializable):
            return self.pool.codec.encode(request)
        return None

    def _read_start(self) -> None:
        self.pool.start()
        super()._read_start()

    def _is_full(self) -> bool:
        return super()._is_full() or not self.pool.has_room

    def _send_requests(self) -> None:
        self._has_collected = False
        super()._send_requests()

    async def _work(self, request: Request, lease: Lease | None) -> None:
        self._vote, self._poll_from = None, 0.0
        if (record := self._record_of(request)) is None:
            await super()._work(request, lease)
            return
        if not self._has_collected:  # a callback has to see what `start()` or a pipeline has done to the spider
            self._has_collected = True
            self.pool.attributes.collect()
        task = Task(next(self._task_ids), self.downloader.get_slot_key(request))
        run = Run(self, request, task, record)
        self._working += 1
        at_hand = self.crawler.provenance.begin_work(request)  # for the requests that the pipelines make
        try:
            self.pool.submit(run)
            outcome: Outcome = await run.outcome
            if not outcome.is_complete and (step := current_step()):
                step.unit.outcome.is_complete = False  # so the job has it again
            else:
                await self._enter(outcome, run.items, request)
            if lease is not None:
                self.scheduler.ack(lease)
            elif not outcome.is_complete:  # a third-party scheduler may keep it for the next run
                self.enqueue(request.replace(dont_filter=True))
        finally:
            at_hand.clear()
            self._working -= 1
            self.wake()

    async def _enter(self, outcome: Outcome, items: list[SentItem], request: Request | None = None) -> None:
        if gate := self.recorder.admit():
            await gate
        try:
            self.results.enter(outcome)
            if items:
                await ReceivedItems(self.scraper, self.pool.codec, self.pool.roles.pipelines, request).process(items)
        except JobError:  # reported, and the crawl is closing
            return
        except Exception as error:
            self._log_error(f"taking in the results of {outcome.url or 'a worker'}", error)
            self.crawler.verdict.fail()
            self.recorder.note_failure(error)

    def take_loose_outcome(self, outcome: Outcome, items: list[SentItem]) -> None:
        """Take what a worker did outside any request, as in a receiver of `spider_idle`."""
        spawn(within(None, self._counted(self._enter(outcome, items))))

    async def _counted(self, work: Coroutine[Any, Any, None]) -> None:
        self._working += 1
        try:
            await work
        finally:
            self._working -= 1
            self.wake()

    def spider_is_idle(self) -> bool:
        """The workers are asked too, since their middlewares may hold work. Until they have answered, it is not."""
        if not super().spider_is_idle():
            self._vote = None
        elif self._vote is None and self.running and not self._is_polling and self.clock.seconds() >= self._poll_from:
            self._is_polling = True
            spawn(self._poll())
        return self._vote is not None

    async def _poll(self) -> None:
        votes = await self.pool.poll()
        self._is_polling = False
        is_busy = any(vote.is_busy for vote in votes)
        if is_busy or any(vote.vetoes for vote in votes):
            self._poll_from = self.clock.seconds() + (_BUSY_SECONDS if is_busy else self.heartbeat_seconds) / 2
            self.clock.callLater(_BUSY_SECONDS, self.wake)
        elif super().spider_is_idle():
            self._vote = next((vote for vote in votes if vote.reason), Vote())
            self.wake()

    def announce_idle(self) -> tuple[bool, str | None]:
        is_vetoed, reason = super().announce_idle()
        return is_vetoed, reason or (self._vote and self._vote.reason)

    @taskless
    async def stop_async(self, reason: str = "shutdown") -> None:
        if self.state is State.CLOSING and reason == "shutdown":  # a worker may be waiting for a lost server
            self.pool.tell_to_close(reason)
        await super().stop_async(reason)

    async def _close(self, reason: str) -> None:
        spawn(self._counted(self.pool.close(reason)))  # the workers close first, so that their stats are in
        await super()._close(reason)

    def abort(self) -> None:
        is_open = self.state is not State.CLOSED
        super().abort()
        if is_open:
            self.pool.abort()
