"""`RedisCoordinator`: a worker whose master is Redis. It stands between the engine and the parts that talk to Redis."""

from __future__ import annotations

import logging
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from crawlframe._internal.waiting import Waiter, begin, get_reactor, spawn, taskless, wait_for
from crawlframe.exceptions import IgnoreRequest
from crawlframe.frontier import Ordering
from crawlframe.frontier.redis import admin
from crawlframe.frontier.redis.crawls import Crawl
from crawlframe.frontier.redis.entries import word
from crawlframe.frontier.redis.messages import CrawlState
from crawlframe.frontier.safecodec import SafeCodec
from crawlframe.jobs.coordinator import refuse
from crawlframe.jobs.outcome import Outcome, Task
from crawlframe.workers.attributes import SharedAttributes
from crawlframe.workers.messages import RateLimit, Vote
from crawlframe.workers.redis.commits import Claims, Commit, has_ack
from crawlframe.workers.redis.leases import StartLease
from crawlframe.workers.redis.member import Member
from crawlframe.workers.redis.shard import Gap, Grant, Permits, Shard
from crawlframe.workers.redis.shared import SharedValues
from crawlframe.workers.redis.state import PendingLog, Run, StateDirectory
from crawlframe.workers.redis.sync import SyncLoop
from crawlframe.workers.remote import RemoteCoordinator
from crawlframe.workers.replica import Update
from crawlframe.workers.slot import Permit

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.monitor.redis import Reporter

_SHORTEST_BACK_OFF_SECONDS = 0.1  # it has to last until the downloader has looked
_POSTPONED = "A worker could not finish it. It is queued again when that worker leaves or another joins"


class RedisCoordinator(RemoteCoordinator):
    """Commits each outcome to Redis, and writes to the feeds the items of those that Redis accepts."""

    request_codec: SafeCodec
    can_postpone = True
    # From `open` on
    crawl: Crawl
    start: StartLease
    _claims: Claims
    _sync: SyncLoop

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._directory, self._member = StateDirectory(crawler), Member(crawler)
        self.worker = self._member.id
        self.store, self.writes_feeds = self._directory.store, self._directory.has_feeds
        self.request_codec = SafeCodec(crawler.spider)
        self.shared = SharedValues(self)
        self.shards: list[Shard] = []
        self._limit = crawler.settings.getint("CONCURRENT_REQUESTS")
        self._receipts: dict[Outcome, str] = {}  # of outcomes that are logged, and not yet sent
        self._reporter: Reporter | None = None  # while a monitor watches the crawl
        self._running: Waiter | None = None
        self._failure: Exception | None = None  # why Redis was given up
        self._is_over = self._is_paused = self._has_gone_back = self._has_refused = self._has_postponed = False

    # Opening

    async def open(self) -> None:
        directory, member = self._directory, self._member
        self.database = directory.open()
        with member.link.explained():
            self.crawl = crawl = await member.find_crawl(own_arguments=directory.feed_parameters)
            self.shards += (Shard(crawl, number, member.sender, self._wake) for number in range(crawl.shards))
            self._claims = Claims(crawl, self.shards)
            self.start = StartLease(self.crawler, self.request_codec, self._claims)
            self._sync = SyncLoop(self, member, self.crawler)
            await self._retry_postponed()  # of a worker that was killed before it could
            await self._join_crawl()
        directory.enter(Run(crawl.id, member.sender["round"], self.worker), restores=self.restores)
        if directory.log is not None:
            await self._recover(directory.log)
            self.join(directory)

    async def _join_crawl(self) -> None:
        """Join, and find out what this run takes up: the crawl's round, and the last run in the state directory."""
        member, crawl = self._member, self.crawl
        before = self._directory.run if self._directory.run.crawl == crawl.id else Run()
        member.predecessor = before.worker
        # A worker that was away when the crawl finished has its feeds to close, and must not start it all again.
        was_away = bool(before.worker) and not before.finished
        reply = await member.join(self.shards[0], only_to_close=was_away)
        round = member.sender["round"]
        self.restores = was_away or before.round == round
        self.finished_before = round > 1 and not self.restores
        is_new_round = "was_finished" in reply and not was_away
        self.resuming = not (reply["is_new"] or is_new_round)
        if is_new_round:
            message = (
                "The crawl %r in %s has finished. Its start requests run again, but what it has seen stays seen. "
                "To start afresh: crawlframe job URL --clear"
            )
            self.log(logging.WARNING, message, crawl.name, crawl.link.name)
        else:
            doing = "Joining" if self.resuming else "Starting"
            self.log(logging.INFO, "%s the crawl %r in %s", doing, crawl.name, crawl.link.name)

    async def _retry_postponed(self) -> int:
        """Queue the postponed requests again, and return how many. Until then they count as failed."""
        return await admin.retry(self.crawl, await admin.failed_for(self.crawl, _POSTPONED), "job_error")

    async def _recover(self, log: PendingLog) -> None:
        """Ask for the last worker's receipts. Catching up first shuts out any batch of its that is still under way."""
        held = {}
        with self.crawl.link.explained():
            for shard in self.shards if self._member.predecessor else ():
                await shard.catch_up(self._member.predecessor)
                reply = await shard.exchange({"receipts_of": log.directory})
                held[shard] = reply.get("receipts", []), reply["receipt_count"]
        if not log.recover(held):
            self._report_going_back()
        if log.answered and not self.writes_feeds:
            raise self.store.refusal("it has items that its last worker did not deliver. Give this one a feed")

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

    @taskless
    async def begin(self) -> None:
        """Modules and middlewares stay each worker's own, as its pipelines do, unless those run in a parent."""
        spider, is_parent = self.crawler.spider, hasattr(self.crawler, "worker_count")
        build = partial(SharedAttributes, spider, self.request_codec, refuse=self.refuse, may_change_in_place=True)
        self.attributes = self.replica.share_attributes(partial(build, with_helpers=is_parent))
        await super().begin()

    def refuse(self, problem: str) -> None:
        """From here on units end as incomplete, so Redis has their requests again."""
        self._has_refused = True
        refuse(self.crawler, problem)

    async def _keep_in_touch(self) -> None:
        try:
            await self._sync.run()
        except Exception as error:
            self._failure = self._claims.failure = IgnoreRequest(f"{self.crawl.link.name} was given up")
            if not self.is_broken:
                self.crawler.verdict.fail()
                self.log(logging.ERROR, "%s\nWhat this worker had leased goes to the next one", error)
                spawn(self.crawler.engine.stop_async("job_error"))
            for shard in self.shards:
                shard.refuse_all(self._failure)
        self._sync.end()

    def _wake(self) -> None:
        self._sync.wake()

    # An outcome's way: the pending log, a checkpoint, Redis, the feeds, and a checkpoint again

    def commit(self, outcome: Outcome) -> None:
        if self.attributes is not None:
            self.attributes.collect()
        if self._failure is None:
            outcome.is_complete &= not self._has_refused
            if not outcome.is_complete:  # handed back at once, a postponed request would come here again and again
                outcome.reason = None if self.is_closing or self._has_refused else _POSTPONED
            super().commit(outcome)

    def _settle(self, outcomes: list[Outcome]) -> None:
        """Deliver what Redis has accepted, and log the new outcomes. A checkpoint follows, if any still can."""
        log = self._directory.log if self._must_save_first and self.writes_feeds else None
        # The feeds' state at the start of this run has to be on record before anything is written to them.
        accepted = log.take_accepted() if log and self.has_begun else []
        for outcome in outcomes:
            if outcome.items and outcome.is_complete:
                if log and has_ack(outcome) and (receipt := log.add(outcome.items)):
                    self._receipts[outcome] = receipt
                else:  # nothing would keep its items through a kill, and a double is better than a loss
                    accepted.append(outcome)
        super()._settle(accepted)

    def send(self, outcomes: list[Outcome]) -> None:
        if (log := self._directory.log) is not None and self._must_save_first:
            log.checkpointed()
        for outcome in outcomes:
            if outcome.task is not None:
                self.downloaded(outcome.task)
            self._sync.add(Commit(outcome, self._receipts.pop(outcome, ""), self.crawl, self.shards, self._ordering))

    def answered(self, commit: Commit, *, is_accepted: bool) -> None:
        """Take Redis's answer to a commit. One that is rejected had lost its lease to another run."""
        self.start.confirm(commit.outcome)
        self._claims.end(commit, is_accepted=is_accepted)
        if not is_accepted:
            self.seen.clear()  # that run may be here, and has to make the unit's unserializable requests again
        elif commit.outcome.task is not None and commit.outcome.reason is _POSTPONED:
            self._has_postponed = True
        if commit.receipt and (log := self._directory.log) is not None:
            log.answered.append((commit.shard, commit.receipt, commit.outcome if is_accepted else None))
            self._send_soon()

    async def _save_and_send(self, wait: float = 0) -> None:
        await super()._save_and_send(wait)
        if (log := self._directory.log) and log.answered and not (self.is_broken or self.is_closing):
            self._send_soon()

    # What the engine and the slots ask

    def review(self) -> None:
        for lease in self.queue.tasks if self.crawler.engine.is_logging_in else ():  # the login needs a permit
            self.downloaded(lease.ticket)
        self._sync.review()

    def share(self, update: Update) -> None:
        self.shared.note(update)
        self._wake()

    def _permits(self, host: str) -> Permits:
        return self.shards[self.crawl.shard_of(host)].permits

    @taskless
    async def permit(self, host: str, pace: RateLimit, task: Task | None) -> Permit:
        """Return a permit. During a host's back-off it is an empty one: the slot is told, and requeues the request."""
        if self._failure is not None:
            raise self._failure
        permits = self._permits(name := word(host))
        spare = permits.take_spare(name, pace, task.id[1] if task and word(task.host) == name else None)
        if task is not None:
            self.downloaded(task)
        answer = spare or await permits.ask(name, pace)
        if isinstance(answer, Grant):
            return Permit(partial(permits.use, answer), partial(permits.release, answer))
        self.crawler.engine.downloader.slot(host).back_off_here(max(answer, _SHORTEST_BACK_OFF_SECONDS))
        return Permit(lambda: None, lambda: None)

    def back_off(self, host: str, seconds: float) -> None:
        self._permits(word(host)).back_off(word(host), seconds)

    def downloaded(self, task: Task) -> None:
        self.shards[task.id[0]].permits.end_promise(word(task.host), task.id[1])

    @taskless
    async def ask_if_new(self, outcome: Outcome, host: str, fingerprints: tuple[bytes, ...]) -> bool:
        return await self._claims.claim_request(outcome, host, fingerprints)

    @taskless
    async def claim_key(self, outcome: Outcome, key: bytes) -> bool:
        return await self._claims.claim_key(outcome, key)

    def release_key(self, outcome: Outcome, key: bytes) -> None:
        self._claims.release_key(outcome, key)

    async def lease_start(self, outcome: Outcome, key: bytes, output: Any) -> bool:
        return await self.start.lease(outcome, key, output)

    # What the sync loop asks

    def room(self) -> int:
        """Return how many more requests the engine can take now."""
        engine = self.crawler.engine
        if not engine.running or engine.paused or engine.is_logging_in or engine.scraper.needs_backout():
            return 0
        return self._limit - len(engine.downloader.active) - len(self.queue.tasks) if self._limit > 0 else sys.maxsize

    @property
    def is_idle(self) -> bool:
        return super().is_idle and not self._sync.has_commits

    def _is_free(self) -> bool:
        return super()._is_free() and not self._sync.has_commits

    def vote(self) -> Vote:
        """Return this worker's vote on ending the crawl. With postponed requests it leaves, and queues them again."""
        if self._has_postponed and self.crawler.engine.running and self._is_free():
            spawn(self.crawler.engine.stop_async("job_error"))
            return Vote(is_busy=True)
        return super().vote()

    def start_over(self, gap: Gap) -> None:
        """Forget what Redis was told, since a shard has forgotten some of it."""
        if gap is Gap.WORK:
            self._report_going_back()
        else:
            message = "%s has taken this worker's leases away, as from a dead one. Some pages are fetched again"
            self.log(logging.WARNING, message, self.crawl.link.name)
        self.seen.clear()
        self.start.drop()

    def _report_going_back(self) -> None:
        self.crawler.verdict.fail()
        if not self._has_gone_back:
            self._has_gone_back = True
            message = (
                "%s has gone back to an older state. The crawl goes on, but items may be doubled%s. "
                "To keep all through a restart, it needs appendonly yes and appendfsync always"
            )
            self.log(logging.ERROR, message, self.crawl.link.name, " or missing" * (len(self.shards) > 1))

    def follow(self, state: CrawlState) -> None:
        """Act on what shard 0 says of the crawl."""
        engine = self.crawler.engine
        if not engine.running:
            return
        self._is_over = "finished" in state or state["round"] != self._member.sender["round"]
        if self._is_over or state.get("stopped") == "start_error":
            if not self._is_over:
                self.crawler.verdict.fail()
            spawn(engine.stop_async(state.get("finished", "finished") if self._is_over else "start_error"))
            return
        if state.get("dismissed", 0) > self._member.dismissed:
            spawn(engine.stop_async())
            return
        if self.start.has_gap and self._is_free() and not any(shard.last["open"] for shard in self.shards):
            spawn(engine.stop_async("job_error"))  # no vote is held until another worker has read `start()`
            return
        self._be_watched("watched" in state)
        if self._is_paused != ("paused" in state):
            self._is_paused = not self._is_paused
            self.log(logging.WARNING, "The crawl is paused. Waiting" if self._is_paused else "The crawl is resumed")
        self.start.follow(is_mine=state.get("start") == self.worker, runs=state.get("start_runs", 0))
        self.start.review(
            backlog=sum(shard.last["starts"] for shard in self.shards),
            is_needed=any(shard.last["hungry"] for shard in self.shards),
            is_paused=self._is_paused,
        )

    def _be_watched(self, is_watched: bool) -> None:
        if is_watched and self._reporter is None:
            from crawlframe.monitor.redis import Reporter

            self._reporter = Reporter(self.crawler, self.crawl, self.worker)
        elif not is_watched and self._reporter is not None:
            self._reporter.stop()
            self._reporter = None

    # Closing

    def closing(self, reason: str) -> None:
        super().closing(reason)
        get_reactor().callLater(0, self.start.drop)  # the caller may be running inside `start()`
        self._sync.hand_over()
        self._wake()

    @taskless
    async def save_before_closing(self, *, ran_dry: bool) -> None:
        """Have Redis answer every commit while the feeds are still open."""
        self.start.drop()
        self.has_run_dry = self._is_over
        if self.has_begun:
            await self._save_and_send()
            await self._sync.drain()
        await super().save_before_closing(ran_dry=ran_dry)
        if self._failure is None:
            with suppress(Exception):  # an outage is reported by whatever else it holds up
                self.crawl_stats = await wait_for(admin.read_stats(self.crawl))

    @taskless
    async def close(self, reason: str) -> None:
        directory = self._directory
        if directory.log is not None and not self.is_broken:
            is_finished = self._is_over and self.is_delivered and directory.log.is_empty
            directory.run = directory.run._replace(finished=is_finished)
        super().close(reason)
        if self._running is not None:
            self._sync.stop()
            await self._running
        if self._failure is None:
            await wait_for(self._leave(reason))

    async def _leave(self, reason: str) -> None:
        crawl, queued = self.crawl, sum(shard.last["open"] for shard in self.shards)
        try:
            queued += await self._retry_postponed() if self._has_postponed else 0
            failed, owing = await admin.count_failed(crawl), await admin.undelivered(crawl) if self._is_over else []
            self.crawl_stats = await admin.read_stats(crawl)
            await self._member.leave(reason, is_over=self._is_over)
        except Exception:  # all is saved, and the others will miss its heartbeat
            return
        if failed:
            self.log(logging.WARNING, "%d of the crawl's requests failed. See: crawlframe job URL", failed)
        for name in owing:
            message = "The worker %s died with items that may not be in its feeds yet. Run its command again"
            self.log(logging.WARNING, message, name)
        if not self._is_over:
            message = "This worker has left the crawl %r with %d requests queued. Run the same command to go on with it"
            self.log(logging.WARNING, message, crawl.name, queued)

    def release(self) -> None:
        super().release()
        if self.shards:
            self.start.drop()
        self._be_watched(False)
        self._directory.close()
        if self._running is not None:
            self._running.cancel()
        self._member.cut_off()
