"""The one loop that talks to Redis. Whatever happens while an exchange is under way goes with the next."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from time import monotonic
from typing import TYPE_CHECKING, Any

from crawlframe.ending.tally import keep_example
from crawlframe.exceptions import JobError
from crawlframe.frontier.redis.entries import Payload
from crawlframe.frontier.redis.link import cause_of, will_pass
from crawlframe.frontier.safecodec import url_in
from crawlframe.workers.redis.control import Ballot, Stats, describe_worker
from crawlframe.workers.redis.leasing import Leasing
from crawlframe.workers.redis.parcels import Parcel
from crawlframe.workers.redis.shard import OutOfStep, Shard

if TYPE_CHECKING:
    from crawlframe.workers.redis.job import RedisCoordinator

Asks = dict[Shard, dict[str, Any]]

# A script keeps Redis from all its other clients, so a batch is kept to a few milliseconds.
_MOST_ADDITIONS = 500
_MOST_PARCELS = 500
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 1.0
_REMINDER_SECONDS = 60.0


class Courier:
    def __init__(self, job: RedisCoordinator) -> None:
        self._job = job
        self._shards = job.shards
        self.parcels: deque[Parcel] = deque()
        self._shared, self._stats, self._ballot, self.leasing = job.shared, Stats(job), Ballot(job), Leasing(job)
        self.control: dict[str, Any] = {}  # what shard 0 last said of the crawl
        self._needs_member = True
        self._wants_duplicate = True  # as an example, for the ending
        self._is_urgent = True
        self._is_stopping = False
        self._sleeper: asyncio.Future[None] | None = None
        self._lost_at: float | None = None
        self._remind_at = 0.0

    def wake(self) -> None:
        if self._sleeper is not None and not self._sleeper.done():
            self._sleeper.set_result(None)

    def review(self) -> None:
        """The worker's room may have grown."""
        if self._sleeper is not None and self._plan(monotonic()):
            self.wake()

    def stop(self) -> None:
        """Have `run` return once all is sent."""
        self._is_stopping = self._is_urgent = True
        self._stats.due = 0.0
        self.wake()

    async def run(self) -> None:
        """Raise JobError if Redis has to be given up."""
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                if not await self._cycle():
                    if self._is_stopping:
                        return
                    await self._sleep()
            except OutOfStep:
                continue
            except JobError:
                raise
            except Exception as error:
                self._note_outage(error)
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            else:
                pause = _FIRST_PAUSE_SECONDS
                self._note_success()

    async def _sleep(self) -> None:
        has_room = self.leasing.room() > 0
        due = min([self._stats.due, *(each.due for each in self._shards if has_room or each.permits.is_waiting)])
        loop = asyncio.get_running_loop()
        self._sleeper = loop.create_future()
        timer = loop.call_later(max(due - monotonic(), 0), self.wake)
        try:
            await self._sleeper
        finally:
            self._sleeper = None
            timer.cancel()

    def _note_outage(self, error: Exception) -> None:
        name, now = self._job.crawl.link.name, monotonic()
        if not will_pass(error):
            raise JobError(f"{name} cannot be used: {cause_of(error)}") from error
        if self._job.crawler.engine.interrupted:
            raise JobError(f"{name} is unavailable, and the crawl was told to stop: {cause_of(error)}")
        self._is_urgent = True
        if self._lost_at is None:
            self._lost_at = self._remind_at = now
            self._job.crawler.stats.inc_value("frontier/outages")
        if now >= self._remind_at:
            self._remind_at = now + _REMINDER_SECONDS
            self._job.log(logging.WARNING, "%s is unavailable: %s. Waiting for it", name, cause_of(error))

    def _note_success(self) -> None:
        if self._lost_at is not None:
            seconds, self._lost_at = monotonic() - self._lost_at, None
            self._job.log(logging.WARNING, "%s is back after %.0f s", self._job.crawl.link.name, seconds)

    # One cycle

    def _plan(self, now: float) -> Asks:
        """Choose the shards that there is reason to talk to, other than for parcels."""
        has_room = self.leasing.room() > 0
        asks: Asks = {
            shard: {}
            for shard in self._shards
            if shard.has_news
            or (has_room and shard.has_more)
            or (self._is_stopping and shard.forgettable)
            or (now >= shard.due and not self._is_stopping and (has_room or shard.permits.is_waiting))
        }
        self.leasing.add_suspect(asks)
        start, news = self.control.get("start"), self._job.start.news
        has_start_news = news == "wanted" if start is None else start == self._job.worker and news in ("done", "failed")
        if self._is_urgent or has_start_news or self._shared.has_news or now >= self._stats.due:
            asks.setdefault(self._shards[0], {})
        return asks

    async def _cycle(self) -> bool:
        """Tell whether there was anything to do."""
        for shard in self._shards:
            if not shard.is_in_step and await shard.catch_up(self._job.predecessor):
                self._start_over(shard)
            shard.permits.drop_old_spares(monotonic())
        asks = self._plan(monotonic())
        if not asks and not self.parcels:
            self.leasing.hand_over()
            return False
        parcels = [self.parcels[place] for place in range(min(len(self.parcels), _MOST_PARCELS))]
        if must_count := bool(parcels) and "watched" in self.control:
            self._stats.due = 0.0  # or a kill would leave work that is done out of the totals that are on show
        if len(self._shards) > 1 and (self._shared.has_news or must_count):
            await self._send({self._shards[0]: {}})  # before any child that may need the cookies, and any ack
        await self._pack(parcels, asks)
        is_pass = not parcels and self._seems_over()
        if is_pass:
            asks = {shard: asks.get(shard, {}) for shard in self._shards}
        if asks and (room := self.leasing.room()):
            self.leasing.add_wants(asks, room)
        await self._send(asks)
        for parcel in parcels:
            self._job.confirm(self.parcels.popleft(), self._shards[parcel.home].last.get("not_mine", ()))
        needed = max(shard.last["version"] for shard in self._shards)
        if needed > self._shared.version:
            await self._send({self._shards[0]: {}})
            self._shared.version = max(self._shared.version, needed)  # shard 0 may have lost what it once had
        self.leasing.hand_over()
        self._conclude(is_pass)
        return True

    def _start_over(self, shard: Shard) -> None:
        """What this worker has told the shard may have to be told again."""
        message = "%s has taken this worker for dead, or has gone back to an older state. Some pages are fetched again"
        self._job.log(logging.WARNING, message, self._job.crawl.link.name)
        self._job.seen.clear()
        self._job.start.drop()
        self._is_urgent = True
        if shard.number == 0:
            self._needs_member = True
            self._shared.start_over()

    async def _pack(self, parcels: list[Parcel], asks: Asks) -> None:
        """Put the endings in `asks`. The additions go with them if that is safe and small, or else are sent now."""
        additions = [each for parcel in parcels for each in parcel.additions]
        is_at_home = all(each[0] == parcel.home for parcel in parcels if parcel.ending for each in parcel.additions)
        if is_at_home and len(additions) <= _MOST_ADDITIONS:
            self._sort(additions, asks)
        else:
            for first in range(0, len(additions), _MOST_ADDITIONS):
                await self._send(self._sort(additions[first : first + _MOST_ADDITIONS], {}))
        self._sort([(parcel.home, *parcel.ending) for parcel in parcels if parcel.ending], asks)

    def _sort(self, entries: list[tuple[int, str, Any]], asks: Asks) -> Asks:
        for number, kind, entry in entries:
            asks.setdefault(self._shards[number], {}).setdefault(kind, []).append(entry)
        return asks

    async def _send(self, asks: Asks) -> None:
        if len(asks) == 1:
            await self._exchange(*next(iter(asks.items())))
            return
        for result in await asyncio.gather(*(self._exchange(*each) for each in asks.items()), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result

    async def _exchange(self, shard: Shard, ask: dict[str, Any]) -> None:
        if shard.number == 0:
            self._add_control(ask)
        elif "add" in ask:
            ask["cookies"] = self._shared.version
        if self._wants_duplicate and "add" in ask:
            ask["wants_duplicate"] = True
        reply = await shard.exchange(ask)
        self.leasing.receive(shard, reply)
        if "duplicate" in reply:
            self._wants_duplicate = False
            url = url_in(Payload.read(reply["duplicate"]).record)
            keep_example(self._job.crawler.stats, "dupefilter/filtered", url)
        if dropped := reply.get("dropped"):
            self._job.crawler.stats.inc_value("dupefilter/filtered", dropped)
            self._job.crawler.stats.inc_value("scheduler/enqueued", -dropped)
        if shard.number == 0:
            self._needs_member = False
            self.control = reply["control"]
            self._shared.take(ask, reply)
            self._stats.take(reply)

    def _add_control(self, ask: dict[str, Any]) -> None:
        self._is_urgent = False
        orders: dict[str, Any] = {"start": self._job.start.news}
        ask["control"] = orders
        if self._needs_member:
            orders["member"] = describe_worker()
        if self._ballot.vote is not None and not self._is_stopping and self._job.is_idle:
            orders["vote"] = self._ballot.vote
            self._stats.due = 0.0  # if this vote ends the crawl, every worker finds the totals complete
        self._shared.add_to(ask)
        self._stats.add_to(ask)

    def _seems_over(self) -> bool:
        is_read = self.control.get("start") in ("done", "failed") and "paused" not in self.control
        return is_read and not any(shard.last["open"] for shard in self._shards) and self._job.is_idle

    def _conclude(self, was_pass: bool) -> None:
        if not self._seems_over():
            self._ballot.withdraw()
        elif was_pass and not self._is_stopping:
            self._is_urgent |= self._ballot.passed(self._shards)
        self._job.follow(self.control)
