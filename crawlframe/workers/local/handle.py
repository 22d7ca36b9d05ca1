"""The parent's view of one worker process: what it holds, and what it asks for."""

from __future__ import annotations

import logging
import signal
import subprocess
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from crawlframe import signals
from crawlframe._internal.statkeys import all_stats
from crawlframe._internal.waiting import Waiter, spawn
from crawlframe.core.downloader import Slot
from crawlframe.exceptions import IgnoreRequest
from crawlframe.frontier.codec import Unserializable
from crawlframe.jobs.coordinator import refuse
from crawlframe.jobs.outcome import Task
from crawlframe.jobs.units import within
from crawlframe.workers.attributes import Key
from crawlframe.workers.local.channel import Channel
from crawlframe.workers.local.items import SentItem
from crawlframe.workers.local.launch import CommandLine, WorkerConfig, launch
from crawlframe.workers.local.spares import MOST_SPARES, ParentSlot, Spares
from crawlframe.workers.messages import Flat, Pace, StatsChange, Vote, advance_number, outcome_from
from crawlframe.workers.replica import Update
from crawlframe.workers.slot import ForWorker
from crawlframe.workers.stats import merge_stats

if TYPE_CHECKING:
    from crawlframe.workers.local.pool import Pool, Run

# A host with a delay rests until its permit is reported as used, but no longer than this.
_LONGEST_WAY_SECONDS = 60


class _Permit(ForWorker):
    waiter: Waiter | None = None
    is_timed = False

    def __init__(self, slot: Slot, task: Task | None = None) -> None:
        self.slot, self.task = slot, task


class WorkerHandle:
    def __init__(self, pool: Pool, command_line: CommandLine, config: WorkerConfig) -> None:
        self._pool = pool
        self._engine = pool.engine
        self._crawler = pool.engine.crawler
        self.number = config.number
        self.process, end = launch(command_line, config)
        self.channel = Channel(end, self, self._lost)
        self.runs: dict[int, Run] = {}
        self.suspect: Run | None = None  # what it runs alone, or will once its other runs have ended
        self.vote: Waiter | None = None
        self.is_ready = self.is_full = self.has_worked = self.has_closed = False
        self._permits: dict[int, _Permit] = {}
        self._spares: Spares[Run] = Spares()  # they are in `runs` too
        self._totals: dict[str, Any] = {}  # the stats that it was last told

    @property
    def has_room(self) -> bool:
        return self.is_ready and not self.is_full and self.suspect is None

    @property
    def load(self) -> int:
        """Return how many of its runs have begun."""
        return len(self.runs) - self._spares.total

    def has_room_for_spare(self, host: str) -> bool:
        """Return whether it can take one more spare of this host. A spare needs a download there to follow."""
        if spares := self._spares.of(host):
            return len(spares) < MOST_SPARES
        return any(run.is_in_downloader and run.task.host == host for run in self.runs.values())

    def give(self, run: Run) -> None:
        self.runs[run.task.id] = run
        self.channel.send("task", tuple(run.task), tuple(run.record), self._advance(run))

    def give_spare(self, run: Run) -> None:
        self.runs[run.task.id] = run
        self._spares.add(run.task, run)
        self.channel.send("spare", tuple(run.task), tuple(run.record))

    def _advance(self, run: Run) -> Pace | None:
        """Take a run's permit now if its host has no delay, which halves the messages for a page. Return the pace."""
        slot = self._engine.downloader.slot(run.task.host)
        is_paced = slot.delay or slot.least_delay or slot.queue or self._engine.master is not None
        if is_paced or len(slot.transferring) >= slot.concurrency:
            return None
        permit = self._permits[advance_number(run.task)] = _Permit(slot)
        slot.acquire(permit)
        run.end_promise()
        return slot.concurrency, slot.delay

    def _begin_spare(self, host: str) -> None:
        """Tell the worker to run a spare of this host: the newest, since it may be passing a permit to the oldest."""
        *_, run = self._spares.of(host).values()
        self._spares.pop(run.task)
        run.enter_downloader()
        self.channel.send("begin", tuple(run.task), self._advance(run))

    def begin_spares(self) -> None:
        """Give the permits that nobody has taken to spares, which may be waiting behind downloads that hang."""
        downloader = self._engine.downloader
        for host in list(self._spares.hosts):
            while self._spares.of(host) and downloader.slot(host).has_free_permit and not downloader.needs_backout():
                self._begin_spare(host)

    def _leave_downloader(self, run: Run) -> None:
        """Stop counting a run as a download. If it has passed its permit to no spare, begin one in its place."""
        if run.is_in_downloader and self._spares.of(run.task.host):
            self._begin_spare(run.task.host)
        run.leave_downloader()

    def on_ready(self, attributes: dict[Key, bytes]) -> None:
        self._pool.welcome(self, attributes)

    def on_full(self, is_full: bool) -> None:
        self.is_full = is_full
        self._engine.wake()

    def on_permit(self, number: int, host: str, pace: tuple[int, float, float], task_id: int | None) -> None:
        slot = self._engine.downloader.slot(host)
        step = None if task_id is None else self.runs[task_id].step
        permit = self._permits[number] = _Permit(slot, step.unit.outcome.task if step and step.is_first else None)
        if task_id is not None:  # a download beside the tasks, such as of robots.txt, may come before the pace is known
            slot.concurrency, slot.delay, slot.jitter = pace
        permit.waiter = slot.acquire(permit)
        spawn(self._grant(number, permit))
        if task_id is not None:
            self.runs[task_id].end_promise()

    async def _grant(self, number: int, permit: _Permit) -> None:
        if permit.waiter is not None:
            with suppress(IgnoreRequest):  # Redis was given up, so the crawl is closing and no outcome counts
                await permit.waiter
        if self._engine.master is not None and (
            seconds := permit.slot.backoff_left()
        ):  # another machine has met a block
            self.channel.send("back_off", permit.slot.key, seconds)
        permit.is_timed = bool(permit.slot.delay)
        if not permit.is_timed:
            permit.use()
        if permit.is_timed:
            permit.slot.restart_delay(_LONGEST_WAY_SECONDS)
        self.channel.send("answer", number, permit.is_timed)

    def on_used(self, number: int) -> None:
        permit = self._permits[number]
        permit.use()
        if permit.is_timed:
            permit.is_timed = False
            permit.slot.restart_delay()

    def on_release(self, number: int) -> None:
        self.on_used(number)
        permit = self._permits.pop(number)
        permit.slot.release(permit)  # type: ignore[arg-type]

    def on_pass_on(self, task_id: int, heir_id: int) -> None:
        """Move a run's permit to the spare that the worker has begun with it."""
        run, heir = self.runs[task_id], self.runs[heir_id]
        if advance_number(heir.task) in self._permits:  # it has crossed `begin` in the pipe
            self.on_release(advance_number(run.task))
            return
        permit = self._permits[advance_number(heir.task)] = self._permits.pop(advance_number(run.task))
        if self._spares.pop(heir.task):
            heir.enter_downloader()
            run.leave_downloader()
        heir.end_promise()
        cast(ParentSlot, permit.slot).pass_on()

    def on_back_off(self, host: str, seconds: float) -> None:
        self._engine.downloader.back_off(host, seconds)
        self._pool.spread_back_off(host, seconds)

    def on_downloaded(self, task_id: int) -> None:
        self._leave_downloader(self.runs[task_id])

    def on_claim(self, number: int, host: str, fingerprints: tuple[bytes, ...], task_id: int | None) -> None:
        run = None if task_id is None else self.runs[task_id]
        spawn(within(run.step if run else None, self._claim(number, host, fingerprints, run)))

    async def _claim(self, number: int, host: str, fingerprints: tuple[bytes, ...], run: Run | None) -> None:
        self.channel.send("answer", number, await self._engine.results.claim(host, fingerprints, run))

    def on_claim_key(self, number: int, key: bytes, task_id: int | None) -> None:
        run = None if task_id is None else self.runs[task_id]
        spawn(within(run.step if run else None, self._claim_key(number, key, run)))

    async def _claim_key(self, number: int, key: bytes, run: Run | None) -> None:
        if (is_free := await self._engine.recorder.claim(key)) and run is not None:
            run.keys.add(key)
        self.channel.send("answer", number, is_free)

    def on_release_key(self, key: bytes, task_id: int | None) -> None:
        self._engine.results.release_keys([key], None if task_id is None else self.runs[task_id])

    def on_outcome(self, task_id: int | None, flat: Flat, items: list[SentItem]) -> None:
        self.has_worked = True
        outcome = outcome_from(flat)
        if task_id is None:
            self._engine.take_loose_outcome(outcome, items)
        else:
            run = self.runs.pop(task_id)
            run.items = items
            self._leave_downloader(run)
            self._pool.run_ended(self, run, outcome)

    def on_unwritten(self, cause: str, item: str) -> None:
        self._pool.unwritten.note("Cannot pass an item on to the parent", cause, item)

    def on_refuse(self, problem: str) -> None:
        refuse(self._crawler, problem)

    def share(self, update: Update) -> None:
        """A pipe keeps its order, so the worker has the update before any request that follows from it."""
        with suppress(Unserializable):
            self.channel.send("update", self._pool.codec.dumps(tuple(update)))

    def on_update(self, data: bytes) -> None:
        self._pool.replica.receive(Update(*self._pool.codec.loads(data)), self)

    def on_stats(self, data: bytes, wanted: list[str]) -> None:
        """A worker counts the items that it passes on, as its share. The total is of those that the parent keeps."""
        codec, stats = self._pool.codec, self._crawler.stats
        change = StatsChange(*codec.loads(data))
        added = {key: count for key, count in change.added.items() if key != "item_scraped_count"}
        merge_stats(stats, change._replace(added=added))
        self._crawler.signals.send_catch_log(signals.stats_merged, added=added, worker=self.number, change=change)
        values = all_stats(stats)
        totals = {key: values[key] for key in wanted if key in values and codec.can_store(values[key])}
        if totals != self._totals:
            self._totals = totals
            self.channel.send("totals", codec.dumps(totals))

    def on_log(self, fields: dict[str, Any]) -> None:
        record = logging.makeLogRecord(fields | {"spider": self._crawler.spider, "worker": self.number})
        logging.getLogger(record.name).handle(record)

    def on_vote(self, vote: Vote) -> None:
        if self.vote is not None:
            self.vote.resolve(vote)

    def on_close(self, reason: str) -> None:
        self.is_ready = False
        spawn(self._engine.stop_async(reason))

    def on_closed(self) -> None:
        self.has_closed = True

    def _lost(self) -> None:
        self.is_ready = False
        for permit in self._permits.values():
            if permit.waiter is not None:
                permit.waiter.cancel()
        for number in list(self._permits):
            self.on_release(number)
        self.on_vote(Vote(is_busy=True))
        self._pool.part_with(self)

    @property
    def status(self) -> int:
        """Return the exit status of a process that has ended, or the negated number of the signal that ended it."""
        assert self.process.returncode is not None
        return self.process.returncode

    def ending(self) -> str:
        """Say how the process ended."""
        status = self.status
        if status >= 0:
            return f"exited with status {status}"
        names = {each.value: each.name for each in signal.Signals}
        return f"was killed by {names.get(-status, f'signal {-status}')}"

    def kill(self) -> None:
        self.process.kill()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:  # stuck in the kernel, where it can do no more harm
            self.process.returncode = -signal.SIGKILL
