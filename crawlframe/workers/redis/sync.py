"""The one loop that talks to Redis. Whatever happens while a batch is under way goes with the next."""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from itertools import islice
from time import monotonic
from typing import TYPE_CHECKING, Protocol

from crawlframe._internal.statkeys import keep_example
from crawlframe._internal.waiting import Latch
from crawlframe.exceptions import JobError
from crawlframe.frontier.codec import Record
from crawlframe.frontier.redis.entries import Payload
from crawlframe.frontier.redis.link import cause_of, will_pass
from crawlframe.frontier.redis.messages import Batch, CrawlState, Orders, Reply
from crawlframe.frontier.safecodec import SafeCodec, url_in
from crawlframe.jobs.outcome import Task
from crawlframe.workers.messages import Vote
from crawlframe.workers.redis.commits import Commit
from crawlframe.workers.redis.leases import Leases, StartLease
from crawlframe.workers.redis.member import Ballot, Member, StatsReports
from crawlframe.workers.redis.shard import Gap, OutOfStep, Shard
from crawlframe.workers.redis.shared import SharedValues

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

Batches = dict[Shard, Batch]

# A script keeps Redis from all its other clients, so a batch is kept to a few milliseconds.
_MOST_ADDITIONS = 500
_MOST_COMMITS = 500
# While commits wait for room in a full Redis, a worker holds at most this many leases.
_MOST_DEFERRED = 1000
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 1.0
_REMINDER_SECONDS = 60.0


class Worker(Protocol):
    """What the loop needs of the coordinator."""

    request_codec: SafeCodec
    shards: list[Shard]
    shared: SharedValues
    start: StartLease
    is_closing: bool

    @property
    def is_idle(self) -> bool: ...

    def room(self) -> int: ...

    def take(self, task: Task, record: Record) -> None: ...

    def answered(self, commit: Commit, *, is_accepted: bool) -> None: ...

    def start_over(self, gap: Gap) -> None: ...

    def follow(self, state: CrawlState) -> None: ...

    def vote(self) -> Vote: ...

    def log(self, level: int, message: str, *args: object) -> None: ...


class SyncLoop:
    """Sends a worker's commits, and brings back its leases and permits. It waits out whatever error may pass."""

    def __init__(self, worker: Worker, member: Member, crawler: Crawler) -> None:
        self._worker, self._member, self._crawler = worker, member, crawler
        self._shards, self._shared, self._start = worker.shards, worker.shared, worker.start
        self._stats, self._ballot = StatsReports(crawler, worker.request_codec), Ballot(crawler, worker.vote)
        self._leases = Leases(worker.shards, crawler.settings, worker.take)
        self._commits: dict[Commit, None] = {}  # in order
        self._deferred: dict[Commit, None] = {}  # those with requests that a full Redis has refused
        # The commit of each addition and each ack in the batch that is being made for a shard, or is under way.
        self._adding: defaultdict[Shard, list[Commit]] = defaultdict(list)
        self._acking: defaultdict[Shard, list[Commit]] = defaultdict(list)
        self._most_additions = _MOST_ADDITIONS
        self._drained: Latch | None = None
        self._state: CrawlState = {}
        self._needs_member = True
        self._wants_duplicate = True  # as an example, for the summary
        self._is_urgent = True
        self._is_stopping = self._has_ended = False
        self._sleeper: asyncio.Future[None] | None = None
        self._lost_at: float | None = None
        self._remind_at = self._remind_of_room_at = 0.0

    def add(self, commit: Commit) -> None:
        self._commits[commit] = None
        self.wake()

    @property
    def has_commits(self) -> bool:
        return bool(self._commits or self._deferred)

    async def drain(self) -> None:
        """Wait until Redis has answered every commit, or has been given up. It awaits only waiters."""
        if self.has_commits and not self._has_ended:
            self._drained = Latch()
            self.wake()
            await self._drained.wait()

    def wake(self) -> None:
        if self._sleeper is not None and not self._sleeper.done():
            self._sleeper.set_result(None)

    def review(self) -> None:
        """Wake if there is reason to. The worker's room may have grown."""
        if self._sleeper is not None and self._plan(monotonic()):
            self.wake()

    def hand_over(self) -> None:
        self._leases.hand_over(is_closing=self._worker.is_closing)

    def stop(self) -> None:
        """Have `run` return once all is sent."""
        self._is_stopping = self._is_urgent = True
        self._stats.due = 0.0
        self.wake()

    def end(self) -> None:
        """Note that `run` has returned or raised."""
        self._has_ended = True
        if self._drained is not None:
            self._drained.set()

    async def run(self) -> None:
        """Keep in touch until `stop`. Raise JobError if Redis has to be given up."""
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                if not await self._cycle():
                    if self._is_stopping:
                        return
                    await self._sleep()
            except OutOfStep:
                self._rewind()
            except JobError:
                raise
            except Exception as error:
                self._rewind()
                self._note_outage(error)
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            else:
                pause = _FIRST_PAUSE_SECONDS
                self._note_success()

    def _wanted(self) -> int:
        if self._deferred and sum(len(shard.leases) for shard in self._shards) >= _MOST_DEFERRED:
            return 0
        return self._leases.wanted(self._worker.room())

    def _is_polled(self, shard: Shard, has_room: bool) -> bool:
        return has_room or shard.permits.is_waiting or (shard.is_full and bool(self._deferred))

    async def _sleep(self) -> None:
        has_room = self._wanted() > 0
        due = min([self._stats.due, *(each.due for each in self._shards if self._is_polled(each, has_room))])
        loop = asyncio.get_running_loop()
        self._sleeper = loop.create_future()
        timer = loop.call_later(max(due - monotonic(), 0), self.wake)
        try:
            await self._sleeper
        finally:
            self._sleeper = None
            timer.cancel()

    # Faults

    def _note_outage(self, error: Exception) -> None:
        name, now = self._member.link.name, monotonic()
        if not will_pass(error):
            raise JobError(f"{name} cannot be used: {cause_of(error)}") from error
        if self._crawler.engine.interrupted:
            raise JobError(f"{name} is unavailable, and the crawl was told to stop: {cause_of(error)}")
        self._is_urgent = True
        if self._lost_at is None:
            self._lost_at = self._remind_at = now
            self._crawler.stats.inc_value("frontier/outages")
        if now >= self._remind_at:
            self._remind_at = now + _REMINDER_SECONDS
            self._worker.log(logging.WARNING, "%s is unavailable: %s. Waiting for it", name, cause_of(error))

    def _note_success(self) -> None:
        if self._lost_at is not None:
            seconds, self._lost_at = monotonic() - self._lost_at, None
            self._worker.log(logging.WARNING, "%s is back after %.0f s", self._member.link.name, seconds)

    def _rewind(self) -> None:
        """Have every open commit sent from its beginning, since it is not known what has arrived."""
        self._adding.clear()
        self._acking.clear()
        for commit in (*self._commits, *self._deferred):
            commit.rewind()

    async def _catch_up(self, shard: Shard) -> None:
        if (gap := await shard.catch_up(self._member.predecessor)) is not Gap.NOTHING:
            self._worker.start_over(gap)
            self._is_urgent = True
            if shard.number == 0:
                self._needs_member = True
                self._shared.start_over()

    def _review_deferred(self) -> None:
        """Send a batch of deferred commits again if Redis has room, or else say that they wait."""
        name = self._member.link.name
        if not any(commit.unsent[0][0].is_full for commit in islice(self._deferred, 1) if commit.unsent):
            for commit in list(islice(self._deferred, self._most_additions)):
                self._commits[commit] = self._deferred.pop(commit)
        elif self._drained is not None or self._is_stopping:
            if not self._commits:
                raise JobError(f"{name} is at its maxmemory, and has no room for this worker's last requests")
        elif monotonic() >= self._remind_of_room_at:
            self._remind_of_room_at = monotonic() + _REMINDER_SECONDS
            message = "%s is at its maxmemory. New requests wait until the queue has drained, or it is given more"
            self._worker.log(logging.WARNING, message, name)

    # One cycle

    def _plan(self, now: float) -> Batches:
        """Return an empty batch for each shard that there is reason to talk to, other than for commits."""
        has_room = self._wanted() > 0
        batches: Batches = {
            shard: {}
            for shard in self._shards
            if shard.has_news
            or (has_room and shard.has_more)
            or (self._is_stopping and (shard.forgettable or shard.settled))
            or (now >= shard.due and not self._is_stopping and self._is_polled(shard, has_room))
        }
        self._leases.add_suspect(batches)
        reader, news = self._state.get("start"), self._start.news
        has_start_news = (
            news == "wanted" if reader is None else reader == self._member.id and news in ("done", "failed")
        )
        if self._is_urgent or has_start_news or self._shared.has_news or now >= self._stats.due:
            batches.setdefault(self._shards[0], {})
        return batches

    async def _cycle(self) -> bool:
        """Send one round of batches. Return whether there was anything to do."""
        for shard in self._shards:
            if not shard.is_in_step:
                await self._catch_up(shard)
            shard.permits.drop_old_spares(monotonic())
        if self._deferred:
            self._review_deferred()
        batches = self._plan(monotonic())
        if not batches and not self._commits:
            self.hand_over()
            return False
        commits = list(islice(self._commits, _MOST_COMMITS))
        if must_count := bool(commits) and "watched" in self._state:
            self._stats.due = 0.0  # or a kill would leave work that is done out of the totals that are on show
        if len(self._shards) > 1 and (self._shared.has_news or must_count):
            await self._send({self._shards[0]: {}})  # before any child that may need the cookies, and any ack
        await self._pack(commits, batches)
        is_pass = not commits and self._seems_over()
        if is_pass:
            batches = {shard: batches.get(shard, {}) for shard in self._shards}
        if batches and (wanted := self._wanted()):
            self._leases.add_wants(batches, wanted)
        await self._send(batches)
        for commit in commits:
            if commit.ack is None and commit in self._commits:
                self._close(commit, is_accepted=True)
        needed = max(shard.last["version"] for shard in self._shards)
        if needed > self._shared.version:
            await self._send({self._shards[0]: {}})
            self._shared.version = max(self._shared.version, needed)  # shard 0 may have lost what it once had
        self.hand_over()
        self._conclude(is_pass)
        return True

    async def _pack(self, commits: list[Commit], batches: Batches) -> None:
        """Put the acks in the batches. The additions go with them if that is safe and small, or else are sent now."""
        go_together = sum(len(commit.unsent) for commit in commits) <= self._most_additions and all(
            not shard.is_full and (commit.ack is None or shard is commit.shard)
            for commit in commits
            for shard, _ in commit.unsent
        )
        if go_together:
            self._pack_additions(commits, batches)
        else:
            while ahead := self._pack_additions(commits, {}):
                await self._send(ahead)
        for commit in commits:
            if commit.ack is not None and commit in self._commits:
                batches.setdefault(commit.shard, {}).setdefault("acks", []).append(commit.ack)
                self._acking[commit.shard].append(commit)

    def _pack_additions(self, commits: list[Commit], batches: Batches) -> Batches:
        room = self._most_additions
        for commit in commits:
            while room and commit.unsent and commit in self._commits:
                shard, addition = commit.unsent.popleft()
                batches.setdefault(shard, {}).setdefault("add", []).append(addition)
                self._adding[shard].append(commit)
                room -= 1
        return batches

    async def _send(self, batches: Batches) -> None:
        if len(batches) == 1:
            await self._exchange(*next(iter(batches.items())))
            return
        exchanges = (self._exchange(*each) for each in batches.items())
        for result in await asyncio.gather(*exchanges, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result

    async def _exchange(self, shard: Shard, batch: Batch) -> None:
        if shard.number == 0:
            self._add_orders(batch)
        elif "add" in batch or "acks" in batch:
            batch["cookies"] = self._shared.version
        if self._wants_duplicate and "add" in batch:
            batch["wants_duplicate"] = True
        reply = await shard.exchange(batch)
        self._take_answers(shard, batch, reply)
        self._leases.receive(shard, reply)
        self._count_duplicates(reply)
        if shard.number == 0:
            self._needs_member = False
            self._state = reply["control"]
            self._shared.take(batch, reply)
            self._stats.take(reply)

    def _take_answers(self, shard: Shard, batch: Batch, reply: Reply) -> None:
        adding, acking = self._adding.pop(shard, []), self._acking.pop(shard, [])
        if "refused" in reply:  # the batch itself takes memory there, and may be what leaves no room
            self._most_additions = max(len(adding) // 2, 1)
        elif adding and not shard.is_full:
            self._most_additions = min(2 * self._most_additions, _MOST_ADDITIONS)
        for place in reversed(reply.get("refused", [])):
            commit = adding[place]
            commit.unsent.appendleft((shard, batch["add"][place]))
            self._deferred[commit] = self._commits.pop(commit, None)
        rejected = set(reply.get("rejected", ()))
        for place, commit in enumerate(acking if "refused" not in reply else ()):
            self._close(commit, is_accepted=place not in rejected)

    def _close(self, commit: Commit, *, is_accepted: bool) -> None:
        del self._commits[commit]
        self._worker.answered(commit, is_accepted=is_accepted)

    def _count_duplicates(self, reply: Reply) -> None:
        stats = self._crawler.stats
        if "duplicate" in reply:
            self._wants_duplicate = False
            keep_example(stats, "dupefilter/filtered", url_in(Payload.read(reply["duplicate"]).record))
        if dropped := reply.get("dropped"):
            stats.inc_value("dupefilter/filtered", dropped)
            stats.inc_value("scheduler/enqueued", -dropped)

    def _add_orders(self, batch: Batch) -> None:
        self._is_urgent = False
        orders = batch["control"] = Orders(start=self._start.news)
        if self._needs_member:
            orders["member"] = self._member.description
        if self._ballot.vote is not None and not self._is_stopping and self._worker.is_idle:
            orders["vote"] = self._ballot.vote
            self._stats.due = 0.0  # if this vote ends the crawl, every worker finds the totals complete
        self._shared.add_to(batch)
        self._stats.add_to(orders)

    def _seems_over(self) -> bool:
        is_read = self._state.get("start") in ("done", "failed") and "paused" not in self._state
        return is_read and not any(shard.last["open"] for shard in self._shards) and self._worker.is_idle

    def _conclude(self, was_pass: bool) -> None:
        if not self._seems_over():
            self._ballot.withdraw()
        elif was_pass and not self._is_stopping:
            self._is_urgent |= self._ballot.passed(self._shards)
        self._worker.follow(self._state)
        if self._drained is not None and not self.has_commits:
            drained, self._drained = self._drained, None
            drained.set()
