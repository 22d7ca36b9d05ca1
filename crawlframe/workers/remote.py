"""`RemoteJob`: a worker's side of a crawl that is kept elsewhere. A subclass talks to one kind of master."""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from twisted.internet.task import LoopingCall

from crawlframe import signals
from crawlframe.frontier import Ordering
from crawlframe.frontier.codec import Codec
from crawlframe.frontier.database import Database
from crawlframe.http import Request
from crawlframe.jobs.base import BaseJob
from crawlframe.jobs.held import copy_item
from crawlframe.jobs.participants import Participants
from crawlframe.jobs.units import current_step
from crawlframe.tracebacks import explain
from crawlframe.waiting import Latch, delay, get_reactor, spawn, taskless
from crawlframe.workers.claims import RemoteClaims
from crawlframe.workers.cookies import SharedJars
from crawlframe.workers.desk import Desk
from crawlframe.workers.engine import WorkerEngine
from crawlframe.workers.messages import CookieChange, Outcome, Pace, Task

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

# Where components have to flush first, outcomes are gathered for this long. Their children wait as long.
_GATHER_SECONDS = 0.05
_STATE_SECONDS = 1.0
# The master has the cookies and the spider's sites, and the time is the process's own.
_NOT_KEPT_HERE = ("cookies", "sites", "elapsed")


class RemoteJob(BaseJob):
    """The subclass hands tasks to `desk.take` and cookies to `jars.merge`, and asks `engine.vote`.

    If its `open` sets `database`, that keeps this process's snapshots: `spider.state`, and any feeds of its own.
    """

    engine_class = WorkerEngine
    desk: Desk
    jars: SharedJars
    request_codec: Any  # has `encode` and `decode`
    database: Database | None = None
    restores = False  # the snapshots in `database` belong to this crawl
    keeps_failures = True  # the master may run a failed request again, so outcomes need `item_keys`

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.codec = self.request_codec = Codec(crawler.spider)
        self._outcomes: list[Outcome] = []
        self._sending: Latch | None = None
        self._state_timer = LoopingCall(self._send_soon)
        self._state_timer.clock = get_reactor()

    # What a subclass supplies

    @abstractmethod
    def send(self, outcomes: list[Outcome]) -> None:
        """Tell the master of units that have ended, and whose items are safe. Cookie changes came before."""

    @abstractmethod
    def send_cookie(self, change: CookieChange) -> None: ...

    @abstractmethod
    def send_sites(self, sites: dict[str, int]) -> None:
        """Tell the other processes of sites that the spider has named as its own."""

    @abstractmethod
    async def ask_permit(self, host: str, pace: Pace, task: Task | None) -> Any:
        """Wait for a permit to download from the host, and give it. It may await only waiters."""

    @abstractmethod
    def use_permit(self, permit: Any) -> None:
        """The download begins now. The host's delay runs from here, however long the permit was on its way."""

    @abstractmethod
    def release_permit(self, permit: Any) -> None: ...

    @abstractmethod
    def rest(self, host: str, seconds: float) -> None:
        """Have no process download from the host for that long."""

    @abstractmethod
    def downloaded(self, task: Task) -> None:
        """The task has left the downloader, whether or not it needed a permit."""

    @abstractmethod
    async def claim(self, outcome: Outcome, host: str, fingerprints: tuple[bytes, ...]) -> bool:
        """Tell whether a request that can run only here, as part of that outcome, is new. It may await only waiters."""

    @abstractmethod
    async def claim_key(self, outcome: Outcome, key: bytes) -> bool:
        """Tell whether a key of `engine.claims` is free for that outcome. It may await only waiters."""

    @abstractmethod
    def release_key(self, outcome: Outcome, key: bytes) -> None:
        """Undo `claim_key`."""

    @abstractmethod
    def review(self) -> None:
        """The engine has looked for work, so its room may have changed."""

    def claim_keys(self, request: Request) -> tuple[bytes, ...]:
        """Give what to claim for a request that can run only here, where the dupe filter gave no fingerprint."""
        return ()

    def hold_item(self, outcome: Outcome, item: Any) -> None:
        """Add an item to an outcome as it is now, since a spider may go on to change it."""
        outcome.items.append(copy_item(item, self.codec))

    def closing(self, reason: str) -> None:
        """The engine has begun to close, and will take no more tasks."""
        self.desk.give_up()

    # Opening

    def open_frontier(self, ordering: Ordering, dupefilter: Any) -> Desk:
        self.desk = Desk(self, ordering)
        if hasattr(dupefilter, "keep_in"):
            dupefilter.keep_in(self.desk.seen)
        self.crawler.signals.connect(self.desk.hold_item, signals.item_scraped)
        return self.desk

    def make_claims(self) -> RemoteClaims:
        return RemoteClaims(self)

    def restore(self) -> None:
        components = self.components()
        self.jars = SharedJars(components, self.send_cookie)
        self.crawler.provenance.sites.report = self.send_sites
        own = [each for each in components if getattr(each, "checkpoint_name", None) not in _NOT_KEPT_HERE]
        self.participants = Participants(self.database, self.codec)
        self.participants.enrol(own, resuming=self.restores)
        self._must_save_first = self.participants.takes_part_besides("spider.state")

    @taskless
    async def begin(self) -> None:
        await self._save_and_send()
        self.has_begun = not self.is_broken
        if self.database is not None and self.has_begun:
            self._state_timer.start(_STATE_SECONDS, now=False)

    # Work

    @taskless
    async def admit(self) -> None:
        return None

    @taskless
    async def work_on_item(self, item: Any, work: Coroutine[Any, Any, bool]) -> None:
        await self.desk.process_item(current_step(), item, work)

    @property
    def has_unsent_outcomes(self) -> bool:
        return self._sending is not None

    def finish(self, outcome: Outcome) -> None:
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
            for item in outcome.items if outcome.is_complete else ():
                self.crawler.signals.send_catch_log(signals.item_settled, item=item, spider=self.crawler.spider)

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
                self._commit()
                self.send(outcomes)
                if not self._outcomes:
                    break
        except Exception as error:
            self.abandon(error)
        finally:
            self._sending = None
            sending.set()

    def _commit(self, *, closed: bool = False) -> None:
        if self.database is not None:
            self.participants.snapshot(closed=closed)
            self.database.commit()
        self.participants.committed()

    # Closing

    def abandon(self, error: Exception) -> None:
        if not self.is_broken:
            self.is_broken = self.crawler.failed = True
            self.log(logging.ERROR, "Cannot save this worker's results: %s", explain(error))
            spawn(self.crawler.engine.stop_async("job_error"))

    @taskless
    async def save_before_closing(self, *, ran_dry: bool) -> None:
        self._stop_timer()
        if self.has_begun:
            await self._save_and_send()
        self._must_save_first = False  # a component that has closed cannot flush

    def close(self, reason: str) -> Any:
        try:
            if self.has_begun and not self.is_broken:
                self._commit(closed=True)
        except Exception as error:
            self.abandon(error)

    def release(self) -> None:
        self.is_broken = True
        self._stop_timer()
        if self.database is not None:
            self.store.close()

    def _stop_timer(self) -> None:
        if self._state_timer.running:
            self._state_timer.stop()
