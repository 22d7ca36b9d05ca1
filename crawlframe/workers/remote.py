"""`RemoteCoordinator`: a worker's side of a crawl that is kept elsewhere, by its *master*: a parent, or Redis."""

from __future__ import annotations

import logging
from abc import abstractmethod
from functools import partial
from typing import TYPE_CHECKING, Any

from twisted.internet.task import LoopingCall

from crawlframe._internal.tracebacks import describe, explain
from crawlframe._internal.waiting import Latch, delay, get_reactor, spawn, taskless
from crawlframe.exceptions import JobError
from crawlframe.frontier import Lease, Ordering
from crawlframe.frontier.codec import Record
from crawlframe.frontier.database import Database
from crawlframe.http import Request
from crawlframe.jobs.coordinator import Coordinator
from crawlframe.jobs.outcome import Child, Outcome, Task
from crawlframe.jobs.participants import Participants
from crawlframe.jobs.units import Step
from crawlframe.workers.attributes import SharedAttributes
from crawlframe.workers.messages import RateLimit, Vote
from crawlframe.workers.queue import SentFingerprints, TaskQueue
from crawlframe.workers.replica import Replica, Update
from crawlframe.workers.slot import Permit, RemoteSlot

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

# Where components have to flush first, outcomes are gathered for this long. Their children wait as long.
_GATHER_SECONDS = 0.05
_STATE_SECONDS = 1.0


class RemoteCoordinator(Coordinator):
    """The subclass hands tasks to `take` and updates to `replica`, and calls `vote` when the crawl seems idle.

    If its `open` sets `database`, that keeps this process's snapshots: `spider.state`, and any feeds of its own.
    """

    is_leader = False
    queue: TaskQueue
    seen: SentFingerprints
    replica: Replica
    attributes: SharedAttributes | None = None  # from `begin` on
    database: Database | None = None
    restores = False  # the snapshots in `database` belong to this crawl
    is_closing = False

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._outcomes: list[Outcome] = []
        self._sending: Latch | None = None
        self._state_timer = LoopingCall(self._send_soon)
        self._state_timer.clock = get_reactor()

    # What a master adds to the contract

    @abstractmethod
    def send(self, outcomes: list[Outcome]) -> None:
        """Tell the master of units that have ended, and whose items are safe. Its updates came before."""

    @abstractmethod
    def share(self, update: Update) -> None:
        """Tell the other processes of a change to the replica."""

    @abstractmethod
    async def permit(self, host: str, pace: RateLimit, task: Task | None) -> Permit:
        """Wait for a permit to download from the host, and return it. It may await only waiters."""

    @abstractmethod
    def back_off(self, host: str, seconds: float) -> None:
        """Have no process download from the host for that long."""

    @abstractmethod
    async def ask_if_new(self, outcome: Outcome, host: str, fingerprints: tuple[bytes, ...]) -> bool:
        """Ask the master for the fingerprints of an unserializable request. It may await only waiters."""

    # Opening

    def open_queue(self, ordering: Ordering, dupefilter: Any) -> None:
        downloader = self.crawler.engine.downloader
        if not hasattr(downloader, "slot_class"):
            raise ValueError("A crawl in several processes needs a DOWNLOADER that is derived from crawlframe's")
        downloader.slot_class = partial(RemoteSlot, self)
        self.queue, self.seen = TaskQueue(ordering), SentFingerprints()

    def restore(self) -> None:
        components = self.components()
        self.replica = Replica(self.crawler, components)
        self.replica.peers.append(self)
        own = [each for each in components if getattr(each, "checkpoint_name", None) not in self._not_kept_here()]
        self.participants = Participants(self.database, self.codec)
        self.participants.enrol(own, resuming=self.restores)
        self._must_save_first = self.participants.takes_part_besides("spider.state")

    def _not_kept_here(self) -> tuple[str, ...]:
        """The master has the cookies and the spider's sites, and the time is the process's own."""
        return "cookies", "sites", "elapsed"

    @taskless
    async def begin(self) -> None:
        await self._save_and_send()
        self.has_begun = not self.is_broken
        if self.database is not None and self.has_begun:
            self._state_timer.start(_STATE_SECONDS, now=False)

    # Work

    def take(self, task: Task, record: Record) -> None:
        """Have the engine run a task. Its outcome comes to `commit`."""
        try:
            request = self.request_codec.decode(record)
        except Exception as error:
            reason = f"The stored request cannot be read: {describe(error)}"
            self.log(logging.ERROR, "%s. It is set aside as failed", reason)
            self.crawler.verdict.fail()
            self.commit(Outcome(task, reason=reason))
            return
        self.queue.tasks.append(Lease(request, task.host, task))
        if self.is_closing:
            self._give_up_waiting_units()
        self.crawler.engine.wake()

    def enqueue(self, step: Step, child: Child, request: Request) -> bool:
        self.seen.of_unit(step.unit.outcome).update(child.fingerprints)
        step.unit.outcome.children.append(child)
        return True

    async def claim_request(self, outcome: Outcome, lease: Lease, fingerprints: tuple[bytes, ...]) -> bool:
        offered = self.seen.of_unit(outcome)
        offered.update(fingerprints)
        if fingerprints and not await self.ask_if_new(outcome, lease.host, fingerprints):
            offered.difference_update(fingerprints)  # whoever holds them may yet die
            return False
        if self.is_closing:
            raise JobError("The worker is closing")
        outcome.claimed += fingerprints
        return True

    @property
    def is_idle(self) -> bool:
        """Whether it has no unit, and owes the master no outcome."""
        return not (self.recorder.open_units or self.queue.tasks or self._outcomes)

    def vote(self) -> Vote:
        """Send `spider_idle`, since the whole crawl seems idle. Requests that it adds go to the master as outcomes."""
        engine = self.crawler.engine
        if not engine.running or not self._is_free():
            return Vote(is_busy=True)
        vetoes, reason = engine.announce_idle()
        return Vote(not self._is_free(), vetoes, reason)

    def _is_free(self) -> bool:
        return self.crawler.engine.spider_is_idle() and not self.recorder.open_units and self._sending is None

    def commit(self, outcome: Outcome) -> None:
        self.seen.unit_ended(outcome)
        if self.is_broken:
            return
        if self.has_begun and not self._must_save_first:
            self._settle([outcome])
            self.send([outcome])
        else:
            self._outcomes.append(outcome)
            if self.has_begun:
                self._send_soon()

    def _settle(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes if self.writes_feeds else ():
            if outcome.is_complete:
                self.deliver(outcome)

    def _send_soon(self) -> None:
        if self._sending is None:
            spawn(self._save_and_send(_GATHER_SECONDS))

    async def _save_and_send(self, wait: float = 0) -> None:
        """A snapshot must not be older than an outcome that the master has, or restoring it would lose items.

        Nor may it count an item that is not flushed. So an outcome that comes meanwhile is settled in the next round.
        """
        while self._sending is not None:
            await self._sending.wait()
        sending = self._sending = Latch()
        try:
            while not self.is_broken:
                await delay(get_reactor(), wait)
                outcomes, self._outcomes = self._outcomes, []
                self._settle(outcomes)
                await self.participants.flush()
                self._save_snapshots()
                self.send(outcomes)
                if not self._outcomes:
                    break
        except Exception as error:
            self.abandon(error)
        finally:
            self._sending = None
            sending.set()

    def _save_snapshots(self, *, closed: bool = False) -> None:
        if self.database is not None:
            self.participants.snapshot(closed=closed)
            self.database.commit()
        self.participants.committed()

    # Closing

    def closing(self, reason: str) -> None:
        self.is_closing = True
        self._give_up_waiting_units()

    def _give_up_waiting_units(self) -> None:
        """End the units of all that waits as incomplete, so that they run again elsewhere."""
        self.queue.wake_all()
        while lease := self.recorder.lease(lambda host: True):
            lease.ticket.unit.outcome.is_complete = False
            self.recorder.ack(lease)

    def stop_saving(self) -> None:
        self.is_broken = True

    def abandon(self, error: Exception) -> None:
        if not self.is_broken:
            self.is_broken = True
            self.crawler.verdict.fail()
            self.log(logging.ERROR, "Cannot save this worker's results: %s", explain(error))
            spawn(self.crawler.engine.stop_async("job_error"))

    @taskless
    async def save_before_closing(self, *, ran_dry: bool) -> None:
        self._stop_timer()
        if self.attributes is not None:
            self.attributes.collect(thoroughly=True)
        if self.has_begun:
            await self._save_and_send()
        self._must_save_first = False  # a component that has closed cannot flush

    def close(self, reason: str) -> Any:
        try:
            if self.has_begun and not self.is_broken:
                self._save_snapshots(closed=True)
        except Exception as error:
            self.abandon(error)

    def release(self) -> None:
        self.is_broken = True
        self._stop_timer()
        if self.attributes is not None:
            self.attributes.close()
        if self.database is not None:
            self.store.close()

    def _stop_timer(self) -> None:
        if self._state_timer.running:
            self._state_timer.stop()
