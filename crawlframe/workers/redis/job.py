"""`RedisJob`: the life of a worker whose master is Redis, from joining the crawl to leaving it."""

from __future__ import annotations

import logging
import math
import secrets
from collections.abc import Collection, Coroutine
from typing import TYPE_CHECKING, Any

from crawlframe.exceptions import IgnoreRequest, JobError
from crawlframe.frontier import Ordering
from crawlframe.frontier.redis.admin import read_stats
from crawlframe.frontier.redis.crawls import MOST_SHARDS, Crawl
from crawlframe.frontier.redis.entries import Payload, key_text, word
from crawlframe.frontier.redis.link import Link
from crawlframe.frontier.safecodec import SafeCodec
from crawlframe.waiting import Waiter, begin, get_reactor, reactor_loop, spawn, taskless, wait_for
from crawlframe.workers.desk import Desk
from crawlframe.workers.messages import CookieChange, Outcome, Pace, Task
from crawlframe.workers.redis.answers import Answers
from crawlframe.workers.redis.courier import Courier
from crawlframe.workers.redis.heartbeat import Heartbeat
from crawlframe.workers.redis.home import Home
from crawlframe.workers.redis.parcels import Parcel, origin_of
from crawlframe.workers.redis.permits import Permit, Permits, milliseconds
from crawlframe.workers.redis.shard import Shard
from crawlframe.workers.redis.shared import SharedValues
from crawlframe.workers.redis.start import StartLease
from crawlframe.workers.remote import RemoteJob

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.monitor.redis import Witness

_SHORTEST_REST_SECONDS = 0.1  # it has to last until the downloader has looked


class RedisJob(RemoteJob):
    crawl: Crawl
    _courier: Courier

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        lease, self._shard_count = settings.getfloat("FRONTIER_LEASE_SECONDS"), settings.getint("FRONTIER_SHARDS")
        if not 0 < lease < math.inf:
            raise ValueError(f"FRONTIER_LEASE_SECONDS must be above 0, not {lease:g}")
        if not 0 <= self._shard_count <= MOST_SHARDS:
            raise ValueError(f"FRONTIER_SHARDS must be from 0 to {MOST_SHARDS}, not {self._shard_count}")
        if reactor_loop() is None:
            raise ValueError("FRONTIER_URL needs the asyncio reactor. Leave TWISTED_REACTOR at its default")
        self._link = Link(str(settings["FRONTIER_URL"]))
        self.worker = secrets.token_hex(5)
        self._about: dict[str, Any] = {"worker": self.worker, "lease": milliseconds(lease)}
        self._home = Home(crawler)
        self.store, self.writes_feeds = self._home.store, self._home.has_feeds
        self.request_codec = SafeCodec(crawler.spider)
        self.start, self.shared = StartLease(self), SharedValues(self)
        self.shards: list[Shard] = []
        self.predecessor = ""  # the worker that had this one's folder, and so is known to be dead
        self.is_closing = False
        self._claims: dict[int, list[tuple[int, str]]] = {}  # the shards and fingerprints, by the `id` of an outcome
        self._answers = Answers()
        self._heartbeat: Heartbeat | None = None
        self._witness: Witness | None = None  # while a monitor watches the crawl
        self._dismissed = 0  # when the crawl's workers were last told to leave, before this one joined
        self._running: Waiter | None = None
        self._failure: Exception | None = None  # why Redis was given up
        self._is_over = self._is_paused = False

    # Opening

    async def open(self) -> None:
        self.database = self._home.open()
        with self._link.explained():
            await self._link.connect()
            spider = getattr(self.crawler.spider, "name", "")
            name = str(self.crawler.settings["FRONTIER_NAME"] or spider)
            self.crawl = await Crawl.find_or_create(self._link, name, spider, self._shard_count)
            if self.crawl.spider != spider:
                raise JobError(
                    f"The crawl {name!r} in {self._link.name} belongs to the spider {self.crawl.spider!r}. "
                    f"Give {spider!r} another FRONTIER_NAME"
                )
            if await self._link.evicts():
                message = "%s drops keys when it is full, which ruins a crawl. Set its maxmemory-policy to noeviction"
                self.log(logging.WARNING, message, self._link.name)
            await self._join()

    async def _join(self) -> None:
        crawl, home = self.crawl, self._home
        before = home.before if home.before.get("crawl") == crawl.id else {}
        self.predecessor = before.get("worker", "")
        self._courier = Courier(self)
        self.shards += (Shard(crawl, number, self._about, self._courier.wake) for number in range(crawl.shards))
        self._heartbeat = Heartbeat(crawl, dict(self._about))
        await self.shards[0].catch_up(self.predecessor)
        # A worker that was away when the crawl finished has its feeds to close, and must not start it all again.
        was_away = bool(before) and not before["finished"]
        reply = await self.shards[0].exchange({"control": {"join": {"only_to_close": was_away}}})
        self._about["round"] = round = reply["control"]["round"]
        self._dismissed = reply["control"].get("dismissed", 0)
        self.restores = was_away or before.get("round") == round
        self.finished_before = round > 1 and not self.restores
        is_new_round = "was_finished" in reply and not was_away
        self.resuming = not (reply["is_new"] or is_new_round)
        if is_new_round:
            message = (
                "The crawl %r in %s has finished. Its start requests run again, but what it has seen stays seen. "
                "To start afresh: crawlframe job URL --clear"
            )
            self.log(logging.WARNING, message, crawl.name, self._link.name)
        else:
            doing = "Joining" if self.resuming else "Starting"
            self.log(logging.INFO, "%s the crawl %r in %s", doing, crawl.name, self._link.name)
        if self.database is not None:
            if not self.restores:
                home.mend_old_feeds()
            home.record = {"crawl": crawl.id, "round": round, "worker": self.worker, "finished": False}
            self.join(home)

    def open_frontier(self, ordering: Ordering, dupefilter: Any) -> Desk:
        self._ordering = ordering
        if not hasattr(dupefilter, "keep_in"):
            self.warn_of_filter(dupefilter, "each worker filters by itself. Derive it from RFPDupeFilter")
        return super().open_frontier(ordering, dupefilter)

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
            self._failure = IgnoreRequest(f"{self._link.name} was given up")
            if not self.is_broken:
                self.is_broken = self.crawler.failed = True
                self.log(logging.ERROR, "%s\nWhat this worker had leased goes to the next one", error)
                spawn(self.crawler.engine.stop_async("job_error"))
            for shard in self.shards:
                shard.refuse_all(self._failure)

    # What the engine and the slots tell it

    def review(self) -> None:
        self._courier.review()

    def send(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.task is not None:
                self.downloaded(outcome.task)
            self._courier.parcels.append(Parcel(outcome, self._leased(outcome), self.crawl, self._ordering))
            self._courier.wake()

    def _leased(self, outcome: Outcome) -> Payload | None:
        return None if outcome.task is None else self.shards[outcome.task.id[0]].leases.get(outcome.task.id[1])

    def send_cookie(self, change: CookieChange) -> None:
        self.shared.note_cookie(change)
        self._courier.wake()

    def _permits(self, host: str) -> Permits:
        return self.shards[self.crawl.shard_of(host)].permits

    @taskless
    async def ask_permit(self, host: str, pace: Pace, task: Task | None) -> Permit | None:
        """None is no permit: the host rests, and its slot now knows that, so the request goes back to the queue."""
        if self._failure is not None:
            raise self._failure
        permits = self._permits(name := word(host))
        spare = permits.take_spare(name, pace, task.id[1] if task and word(task.host) == name else None)
        if task is not None:
            self.downloaded(task)
        answer = spare or await permits.ask(name, pace)
        if isinstance(answer, Permit):
            return answer
        self.crawler.engine.downloader.slot(host).rest_here(max(answer, _SHORTEST_REST_SECONDS))
        return None

    def use_permit(self, permit: Permit | None) -> None:
        if permit is not None:
            self._permits(permit.host).use(permit)

    def release_permit(self, permit: Permit | None) -> None:
        if permit is not None:
            self._permits(permit.host).release(permit)

    def rest(self, host: str, seconds: float) -> None:
        self._permits(word(host)).rest(word(host), seconds)

    def downloaded(self, task: Task) -> None:
        self.shards[task.id[0]].permits.end_promise(word(task.host), task.id[1])

    @taskless
    async def claim(self, outcome: Outcome, host: str, fingerprints: tuple[bytes, ...]) -> bool:
        shard, seen = self.crawl.shard_of(word(host)), [key_text(each) for each in fingerprints]
        is_new = await self.ask(shard, {"owner": origin_of(outcome, self._leased(outcome)), "seen": seen})
        if is_new:
            self._claims.setdefault(id(outcome), []).extend((shard, each) for each in seen)
        return is_new

    @taskless
    async def claim_key(self, outcome: Outcome, key: bytes) -> bool:
        return await self.claim(outcome, key.hex(), (key,))  # in place of a host, the key itself picks the shard

    def release_key(self, outcome: Outcome, key: bytes) -> None:
        """Redis keeps the key, and grants it again to a task that has failed."""

    async def ask(self, shard: int, question: dict[str, Any]) -> bool:
        if self._failure is not None:
            raise self._failure
        self.shards[shard].questions.append((question, reply := Waiter()))
        self._courier.wake()
        return bool(await self._answers.in_turn(reply))

    @taskless
    async def work_on_start(self, output: Any, work: Coroutine[Any, Any, Any]) -> None:
        await self.start.work_on(output, work)

    # What the courier asks and tells

    @property
    def has_parcels(self) -> bool:
        return bool(self._courier.parcels)

    @property
    def is_idle(self) -> bool:
        return not (self.desk.open_units or self._outcomes or self._courier.parcels)

    def confirm(self, parcel: Parcel, not_mine: Collection[str]) -> None:
        """Redis has all of an outcome. Its outputs stay on record if its request may run again, here or elsewhere."""
        outcome, reruns = parcel.outcome, self._courier.leasing.reruns
        claims = self._claims.pop(id(outcome), [])
        is_final = outcome.is_complete and outcome.reason is None
        if outcome.task is None:
            self.start.confirm(outcome)
        else:
            shard, task_id = outcome.task.id
            del self.shards[shard].leases[task_id]
            is_final = is_final and task_id not in not_mine and outcome.task.id not in reruns
            reruns.discard(outcome.task.id)
        for shard, key in parcel.outputs + claims if is_final else ():
            self.shards[shard].forgettable.append(key)

    def follow(self, control: dict[str, Any]) -> None:
        """Act on what shard 0 says of the crawl."""
        engine = self.crawler.engine
        if not engine.running:
            return
        self._is_over = "finished" in control or control["round"] != self._about["round"]
        if self._is_over or control.get("stopped") == "start_error":
            self.crawler.failed |= not self._is_over
            spawn(engine.stop_async(control.get("finished", "finished") if self._is_over else "start_error"))
            return
        if control.get("dismissed", 0) > self._dismissed:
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
        self.is_closing = True
        super().closing(reason)
        get_reactor().callLater(0, self.start.drop)  # the caller may be running inside `start()`
        self._courier.leasing.hand_over()
        self._courier.wake()

    @taskless
    async def save_before_closing(self, *, ran_dry: bool) -> None:
        self.start.drop()
        self.has_run_dry = self._is_over
        await super().save_before_closing(ran_dry=ran_dry)

    @taskless
    async def close(self, reason: str) -> None:
        self._home.record["finished"] = self._is_over and self.is_delivered
        super().close(reason)
        if self._running is not None:
            self._courier.stop()
            await self._running
        if self._failure is None:
            await wait_for(self._leave(reason))

    async def _leave(self, reason: str) -> None:
        crawl, client, queued = self.crawl, self._link.client, sum(shard.last["open"] for shard in self.shards)
        try:
            failed = sum([await client.hlen(crawl.key(shard, "failed")) for shard in range(crawl.shards)])
            self.crawl_stats = await read_stats(crawl)
            for shard in range(crawl.shards):
                await crawl.ask(shard, self._about | {"leave": word(reason), "is_finished": self._is_over})
        except Exception:  # all is saved, and the others will miss its heartbeat
            return
        if self._heartbeat is not None:
            self._heartbeat.stop()
        await self._link.close()
        if failed:
            self.log(logging.WARNING, "%d of the crawl's requests failed. See: crawlframe job URL", failed)
        if not self._is_over:
            message = "This worker has left the crawl %r with %d requests queued. Run the same command to go on with it"
            self.log(logging.WARNING, message, crawl.name, queued)

    def release(self) -> None:
        super().release()
        self.start.drop()
        self._be_watched(False)
        self._home.close()
        if self._running is not None:
            self._running.cancel()
        if self._heartbeat is not None:
            self._heartbeat.stop({"leave": "cut_off"})
        if self._link.client is not None:
            begin(self._link.close())
