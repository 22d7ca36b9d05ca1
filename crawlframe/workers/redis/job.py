"""`RedisCoordinator`: a worker whose master is Redis. It stands between the engine and the parts that talk to Redis."""

from __future__ import annotations

import logging
from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING, Any

from crawlframe.exceptions import IgnoreRequest
from crawlframe.frontier import Ordering
from crawlframe.frontier.redis.crawls import Crawl
from crawlframe.frontier.redis.entries import Payload, word
from crawlframe.frontier.safecodec import SafeCodec
from crawlframe.jobs.outcome import Outcome, Task
from crawlframe.waiting import Waiter, begin, get_reactor, spawn, taskless, wait_for
from crawlframe.workers.messages import CookieChange, Pace
from crawlframe.workers.redis.courier import Courier
from crawlframe.workers.redis.home import Home
from crawlframe.workers.redis.membership import Membership
from crawlframe.workers.redis.parcels import Parcel
from crawlframe.workers.redis.permits import Grant, Permits
from crawlframe.workers.redis.questions import Questions
from crawlframe.workers.redis.shard import Shard
from crawlframe.workers.redis.shared import SharedValues
from crawlframe.workers.redis.start import StartLease
from crawlframe.workers.remote import RemoteCoordinator
from crawlframe.workers.slot import Permit

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.monitor.redis import Witness

_SHORTEST_REST_SECONDS = 0.1  # it has to last until the downloader has looked


class RedisCoordinator(RemoteCoordinator):
    crawl: Crawl
    _courier: Courier

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._home = Home(crawler)
        self._member = Membership(self, self._home)
        self.worker = self._member.worker
        self.store, self.writes_feeds = self._home.store, self._home.has_feeds
        self.request_codec = SafeCodec(crawler.spider)
        self.start, self.shared = StartLease(self), SharedValues(self)
        self.shards: list[Shard] = []
        self.predecessor = ""  # the worker that had this one's folder, and so is known to be dead
        self._witness: Witness | None = None  # while a monitor watches the crawl
        self._running: Waiter | None = None
        self.failure: Exception | None = None  # why Redis was given up
        self._is_over = self._is_paused = False

    # Opening

    async def open(self) -> None:
        self.database = self._home.open()
        with self._member.link.explained():
            self.crawl = crawl = await self._member.find_crawl()
            self._courier = Courier(self)
            self._questions = Questions(self, self._courier.wake)
            self.shards += (Shard(crawl, each, self._member.about, self._courier.wake) for each in range(crawl.shards))
            await self._member.join()
        if self.database is not None:
            self.join(self._home)

    def open_queue(self, ordering: Ordering, dupefilter: Any) -> None:
        self._ordering = ordering
        if not hasattr(dupefilter, "keep_in"):
            self.warn_of_filter(dupefilter, "each worker filters by itself. Derive it from RFPDupeFilter")
        super().open_queue(ordering, dupefilter)

    def restore(self) -> None:
        """From here on components can download, such as in `spider_opened`."""
        super().restore()
        if self.crawler.has_sessions:
            self.crawler.sessions.fill_jars()  # before Redis says which of their cookies a site has removed since
        self._running = begin(self._keep_in_touch())

    async def _keep_in_touch(self) -> None:
        try:
            await self._courier.run()
        except Exception as error:
            self.failure = IgnoreRequest(f"{self.crawl.link.name} was given up")
            if not self.is_broken:
                self.is_broken = self.crawler.failed = True
                self.log(logging.ERROR, "%s\nWhat this worker had leased goes to the next one", error)
                spawn(self.crawler.engine.stop_async("job_error"))
            for shard in self.shards:
                shard.refuse_all(self.failure)

    # What the engine and the slots tell it

    def review(self) -> None:
        self._courier.review()

    def send(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.task is not None:
                self.downloaded(outcome.task)
            self._courier.parcels.append(Parcel(outcome, self.leased(outcome), self.crawl, self._ordering))
            self._courier.wake()

    def leased(self, outcome: Outcome) -> Payload | None:
        return None if outcome.task is None else self.shards[outcome.task.id[0]].leases.get(outcome.task.id[1])

    def send_cookie(self, change: CookieChange) -> None:
        self.shared.note_cookie(change)
        self._courier.wake()

    def send_sites(self, sites: dict[str, int]) -> None:
        self.shared.note_sites(sites)
        self._courier.wake()

    def _permits(self, host: str) -> Permits:
        return self.shards[self.crawl.shard_of(host)].permits

    @taskless
    async def permit(self, host: str, pace: Pace, task: Task | None) -> Permit:
        """For a host that rests it is an empty one: the slot now knows of the rest, and sends the request back."""
        if self.failure is not None:
            raise self.failure
        permits = self._permits(name := word(host))
        spare = permits.take_spare(name, pace, task.id[1] if task and word(task.host) == name else None)
        if task is not None:
            self.downloaded(task)
        answer = spare or await permits.ask(name, pace)
        if isinstance(answer, Grant):
            return Permit(partial(permits.use, answer), partial(permits.release, answer))
        self.crawler.engine.downloader.slot(host).rest_here(max(answer, _SHORTEST_REST_SECONDS))
        return Permit(lambda: None, lambda: None)

    def rest(self, host: str, seconds: float) -> None:
        self._permits(word(host)).rest(word(host), seconds)

    def downloaded(self, task: Task) -> None:
        self.shards[task.id[0]].permits.end_promise(word(task.host), task.id[1])

    @taskless
    async def ask_if_new(self, outcome: Outcome, host: str, fingerprints: tuple[bytes, ...]) -> bool:
        return await self._questions.claim_request(outcome, host, fingerprints)

    @taskless
    async def claim_key(self, outcome: Outcome, key: bytes) -> bool:
        return await self._questions.claim_key(outcome, key)

    def release_key(self, outcome: Outcome, key: bytes) -> None:
        self._questions.release_key(outcome, key)

    async def ask(self, shard: int, question: dict[str, Any]) -> bool:
        return await self._questions.ask(shard, question)

    async def lease_start(self, outcome: Outcome, key: bytes, output: Any) -> bool:
        return await self.start.lease(outcome, key, output)

    # What the courier asks and tells

    @property
    def has_parcels(self) -> bool:
        return bool(self._courier.parcels)

    @property
    def is_idle(self) -> bool:
        return super().is_idle and not self._courier.parcels

    def confirm(self, parcel: Parcel, not_mine: Collection[str]) -> None:
        """Redis has all of an outcome. Its outputs stay on record if its request may run again, here or elsewhere."""
        outcome, reruns = parcel.outcome, self._courier.leasing.reruns
        is_done = outcome.is_complete
        if outcome.task is None:
            self.start.confirm(outcome)
        else:
            shard, task_id = outcome.task.id
            del self.shards[shard].leases[task_id]
            is_done = is_done and task_id not in not_mine and outcome.task.id not in reruns
            reruns.discard(outcome.task.id)
        outputs = parcel.outputs if is_done and outcome.reason is None else []
        for shard, key in outputs + self._questions.to_forget(outcome, is_done=is_done):
            self.shards[shard].forgettable.append(key)

    def follow(self, control: dict[str, Any]) -> None:
        """Act on what shard 0 says of the crawl."""
        engine = self.crawler.engine
        if not engine.running:
            return
        self._is_over = "finished" in control or control["round"] != self._member.about["round"]
        if self._is_over or control.get("stopped") == "start_error":
            self.crawler.failed |= not self._is_over
            spawn(engine.stop_async(control.get("finished", "finished") if self._is_over else "start_error"))
            return
        if control.get("dismissed", 0) > self._member.dismissed:
            spawn(engine.stop_async())
            return
        self._be_watched("watched" in control)
        if self._is_paused != ("paused" in control):
            self._is_paused = not self._is_paused
            self.log(logging.WARNING, "The crawl is paused. Waiting" if self._is_paused else "The crawl is resumed")
        self.start.follow(is_mine=control.get("start") == self.worker, runs=control.get("start_runs", 0))
        self.start.review(
            backlog=sum(shard.last["starts"] for shard in self.shards),
            is_needed=any(shard.last["hungry"] for shard in self.shards),
            is_paused=self._is_paused,
        )

    def _be_watched(self, is_watched: bool) -> None:
        if is_watched and self._witness is None:
            from crawlframe.monitor.redis import Witness

            self._witness = Witness(self)
        elif not is_watched and self._witness is not None:
            self._witness.stop()
            self._witness = None

    # Closing

    def closing(self, reason: str) -> None:
        super().closing(reason)
        get_reactor().callLater(0, self.start.drop)  # the caller may be running inside `start()`
        self._courier.leasing.hand_over()
        self._courier.wake()

    @taskless
    async def save_before_closing(self, *, ran_dry: bool) -> None:
        self.start.drop()
        self.has_run_dry = self._is_over
        await super().save_before_closing(ran_dry=ran_dry)
        if self.failure is None:
            await wait_for(self._member.read_totals())

    @taskless
    async def close(self, reason: str) -> None:
        self._home.record["finished"] = self._is_over and self.is_delivered
        super().close(reason)
        if self._running is not None:
            self._courier.stop()
            await self._running
        if self.failure is None:
            await wait_for(self._member.leave(reason, is_over=self._is_over))

    def release(self) -> None:
        super().release()
        self.start.drop()
        self._be_watched(False)
        self._home.close()
        if self._running is not None:
            self._running.cancel()
        self._member.cut_off()
