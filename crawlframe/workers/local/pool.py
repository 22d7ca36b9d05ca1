"""The parent's workers: starting them, sharing out requests, and replacing those that die."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict, deque
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from twisted.internet.task import LoopingCall

from crawlframe import signals
from crawlframe._internal.waiting import Latch, Waiter, delay, spawn
from crawlframe.core.downloader import Slot
from crawlframe.feeds.delivery import Unwritten
from crawlframe.frontier.codec import Codec, Record
from crawlframe.http import Request
from crawlframe.jobs.coordinator import refuse
from crawlframe.jobs.outcome import Outcome, Task
from crawlframe.jobs.units import current_step
from crawlframe.utils.log import lowest_heard_level
from crawlframe.workers.attributes import Key, SharedAttributes
from crawlframe.workers.local.handle import WorkerHandle
from crawlframe.workers.local.items import SentItem
from crawlframe.workers.local.launch import CommandLine, WorkerConfig
from crawlframe.workers.local.roles import Roles
from crawlframe.workers.local.spares import ParentSlot
from crawlframe.workers.messages import Vote
from crawlframe.workers.replica import Replica

if TYPE_CHECKING:
    from crawlframe.workers.local.parent import ParentEngine

logger = logging.getLogger("crawlframe.workers")

# A request is set aside once it has been alone in this many workers that died. So many deaths with no request at
# all end the crawl.
MOST_DEATHS = 3
_POLL_SECONDS = 0.02
_EXIT_SECONDS = 30
_COUNT_LIMITS = ("CLOSESPIDER_ITEMCOUNT", "CLOSESPIDER_PAGECOUNT")


class Run:
    """A request that is with the workers."""

    def __init__(self, engine: ParentEngine, request: Request, task: Task, record: Record) -> None:
        self._engine = engine
        self._request = request
        self._slot: Slot | None = None
        self.is_in_downloader = False
        self.url = request.url
        self.task, self.record = task, record
        self.step = current_step()  # the parent's own, if it has a job
        self.items: list[SentItem] = []  # of its outcome
        self.outcome = Waiter()
        self.claimed: list[bytes] = []
        self.keys: set[bytes] = set()  # held in `engine.claims`
        self.deaths = 0

    def enter_downloader(self) -> None:
        """Count it towards the limits. Until it has its permit, its host's slot expects it."""
        self.is_in_downloader = True
        self._engine.downloader.active.append(self._request)
        self._slot = slot = self._engine.downloader.slot(self.task.host)
        slot.expected += 1

    def end_promise(self) -> None:
        slot, self._slot = self._slot, None
        if slot is not None:
            slot.expected -= 1
            slot.review()

    def leave_downloader(self) -> None:
        self.end_promise()
        if self.is_in_downloader:
            self.is_in_downloader = False
            self._engine.downloader.active.remove(self._request)
            self._engine.wake()


class Pool:
    replica: Replica
    attributes: SharedAttributes
    roles: Roles

    def __init__(self, engine: ParentEngine, size: int, command_line: CommandLine) -> None:
        self.engine = engine
        self.codec = Codec(engine.crawler.spider)
        self.unwritten = Unwritten(engine.crawler, logger)  # the items that cannot leave their workers
        self._size = size
        self._command_line = command_line
        self._workers: list[WorkerHandle] = []
        self._suspects: deque[Run] = deque()  # they were in a worker that died, and each runs alone next
        self._idle_deaths: Counter[int] = Counter()
        self.deaths = defaultdict[int, list[str]](list)  # how the replaced workers of each number ended
        self._is_closing = False
        self._closed = Latch()
        self._watch = LoopingCall(self._look_after_workers)
        self._watch.clock = engine.clock
        # Redis has to give each permit, and spares would overshoot a limit.
        if engine.master is None and not any(map(engine.settings.getfloat, _COUNT_LIMITS)):
            engine.downloader.slot_class = partial(ParentSlot, self.taker_of_spare)

    def start(self) -> None:
        crawler = self.engine.crawler
        self.roles = Roles(crawler)
        if (master := self.engine.master) is not None and master.attributes is not None:
            self.replica, self.attributes = master.replica, master.attributes
        else:
            chain = getattr(self.engine.downloader, "middleware", None)
            self.replica = Replica(crawler, getattr(chain, "middlewares", ()))
            self.attributes = self.replica.share_attributes(
                partial(
                    SharedAttributes,
                    crawler.spider,
                    self.codec,
                    refuse=partial(refuse, crawler),
                    may_change_in_place=True,
                )
            )
        crawler.signals.connect(self.attributes.collect_assignments, signals.engine_stopped)  # what `closed()` has read
        self.attributes.refuse_open_files()
        if not self.engine.running:
            return
        for number in range(1, self._size + 1):
            self._launch(number, restores=self.engine.crawler.resuming)
        self._watch.start(1.0, now=False)

    def _launch(self, number: int, *, restores: bool) -> None:
        engine = self.engine
        job = engine.crawler.job
        folder = str(job.store.workers_folder / str(number)) if job and job.database else None
        course = engine.crawler.resuming, restores, engine.results.filtering, lowest_heard_level()
        config = WorkerConfig(number, folder, *course, self.roles.left_out, self.roles.sends_responses)
        try:
            worker = WorkerHandle(self, self._command_line, config)
        except OSError as error:
            self._give_up(f"Cannot start worker {number}: {error}")
            return
        self._workers.append(worker)
        self._log(logging.INFO, "Started worker %d (process %d)", number, worker.process.pid)

    def welcome(self, worker: WorkerHandle, attributes: dict[Key, bytes]) -> None:
        for update in list(self.replica.catch_up(attributes)):
            worker.share(update)
        self.replica.peers.append(worker)
        worker.is_ready = True
        self._try_suspects()
        self.engine.wake()

    # Work

    @property
    def has_room(self) -> bool:
        return any(worker.has_room for worker in self._workers)

    def submit(self, run: Run) -> None:
        if worker := self.taker_of_spare(self.engine.downloader.slot(run.task.host)):
            worker.give_spare(run)
        else:
            run.enter_downloader()
            min((each for each in self._workers if each.has_room), key=lambda each: each.load).give(run)

    def taker_of_spare(self, slot: Slot) -> WorkerHandle | None:
        """Return the worker to send a spare of this host to. One with more than its share has to give permits back."""
        if not isinstance(slot, ParentSlot) or not slot.takes_spares:
            return None
        workers = [each for each in self._workers if each.has_room]
        fair_load = 1 + min((each.load for each in workers), default=0)
        takers = [each for each in workers if each.load <= fair_load and each.has_room_for_spare(slot.key)]
        return min(takers, key=lambda each: len(each.runs), default=None)

    def run_ended(self, worker: WorkerHandle, run: Run, outcome: Outcome) -> None:
        if worker.suspect is run:
            worker.suspect = None
        self._resolve(run, outcome)
        if self._suspects or worker.suspect:
            self._try_suspects()

    def _resolve(self, run: Run, outcome: Outcome) -> None:
        run.leave_downloader()
        run.outcome.resolve(outcome)

    def _try_suspects(self) -> None:
        """One worker at a time is given to them, so that the others go on crawling."""
        if self._is_closing:
            return
        worker = next((each for each in self._workers if each.suspect), None)
        if worker is None and self._suspects and (ready := [each for each in self._workers if each.is_ready]):
            worker = min(ready, key=lambda each: len(each.runs))
            worker.suspect = self._suspects.popleft()
        if worker is not None and worker.suspect and not worker.runs:
            worker.give(worker.suspect)

    def spread_back_off(self, host: str, seconds: float) -> None:
        """A request that a worker already holds then comes back unsent."""
        for worker in self._workers:
            if worker.is_ready:
                worker.channel.send("back_off", host, seconds)

    async def poll(self) -> list[Vote]:
        """Have each worker send `spider_idle` to its own components, and return what came of it."""
        if not all(worker.is_ready for worker in self._workers) or len(self._workers) < self._size:
            return [Vote(is_busy=True)]
        waiters = []
        for worker in self._workers:
            worker.vote = Waiter()
            waiters.append(worker.vote)
            worker.channel.send("idle")
        return [await waiter for waiter in waiters]

    def _look_after_workers(self) -> None:
        for worker in self._workers:
            if worker.process.poll() is not None and worker.channel.is_open:
                worker.channel.close()  # a process that the worker forked can keep its pipe open
            elif worker.is_ready:
                worker.begin_spares()

    # Deaths

    def part_with(self, worker: WorkerHandle) -> None:
        if worker in self.replica.peers:
            self.replica.peers.remove(worker)
        spawn(self._bury(worker))

    async def _bury(self, worker: WorkerHandle) -> None:
        for run in worker.runs.values():
            run.leave_downloader()
        clock = self.engine.clock
        deadline = clock.seconds() + (_EXIT_SECONDS if worker.has_closed or not worker.has_worked else 1)
        while worker.process.poll() is None and clock.seconds() < deadline:
            await delay(clock, _POLL_SECONDS)
        worker.kill()
        self._workers.remove(worker)
        self._take_back_runs(worker)
        if self._is_closing:
            self._note_exit(worker)
            return
        self._idle_deaths[worker.number] = (
            0 if worker.has_worked or worker.runs else self._idle_deaths[worker.number] + 1
        )
        if self._idle_deaths[worker.number] >= (MOST_DEATHS if worker.status < 0 else 1):
            self._give_up(f"Worker {worker.number} {worker.ending()} before it did any work")
            return
        message = "Worker %d %s. It is replaced, and its %d requests run again"
        self._log(logging.WARNING, message, worker.number, worker.ending(), len(worker.runs))
        self.engine.crawler.stats.inc_value("workers/replaced")
        self.deaths[worker.number].append(worker.ending())
        self._launch(worker.number, restores=True)
        self._try_suspects()

    def _take_back_runs(self, worker: WorkerHandle) -> None:
        if worker.suspect and worker.suspect.task.id not in worker.runs:
            self._suspects.appendleft(worker.suspect)
        for run in worker.runs.values():
            self.engine.results.drop_claims(run)
            run.deaths += run is worker.suspect
            if run.deaths < MOST_DEATHS:
                self._suspects.append(run)
                continue
            reason = f"It killed {MOST_DEATHS} workers. The last {worker.ending()}"
            self._log(logging.ERROR, "Gave up on %s: %s", run.url, reason)
            self.engine.crawler.stats.inc_value("workers/requests_set_aside")
            self._resolve(run, Outcome(reason=reason))

    def _give_up(self, cause: str) -> None:
        self._log(logging.ERROR, "%s", cause)
        self.engine.crawler.verdict.fail()
        spawn(self.engine.stop_async("worker_error"))

    # Closing

    async def close(self, reason: str) -> None:
        self._is_closing = True
        self.tell_to_close(reason)
        for worker in self._workers:
            if worker.suspect and worker.suspect.task.id not in worker.runs:
                self._suspects.append(worker.suspect)
                worker.suspect = None
        self._settle_closing()
        await self._closed.wait()

    def tell_to_close(self, reason: str) -> None:
        for worker in self._workers:
            worker.channel.send("close", reason)

    def _note_exit(self, worker: WorkerHandle) -> None:
        if worker.status:
            self.engine.crawler.verdict.fail()
            if not worker.has_closed:
                self._log(logging.ERROR, "Worker %d %s before it had closed", worker.number, worker.ending())
        self._settle_closing()

    def _settle_closing(self) -> None:
        while self._suspects:
            self._resolve(self._suspects.popleft(), Outcome(is_complete=False))
        if not self._workers:
            if self._watch.running:
                self._watch.stop()
            self._closed.set()

    def abort(self) -> None:
        """A worker whose pipe closes gives its components their last chance, and exits."""
        self._is_closing = True
        for worker in self._workers:
            worker.channel.abort()
        for worker in self._workers:
            with suppress(Exception):
                worker.process.wait(1)
            worker.kill()

    def _log(self, level: int, message: str, *args: object) -> None:
        logger.log(level, message, *args, extra={"spider": self.engine.crawler.spider})
