"""A worker's place in a crawl in Redis: finding the crawl, joining it, showing life and leaving."""

from __future__ import annotations

import logging
import math
import secrets
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from crawlframe.exceptions import JobError
from crawlframe.frontier.redis.admin import read_stats
from crawlframe.frontier.redis.crawls import MOST_SHARDS, Crawl
from crawlframe.frontier.redis.entries import word
from crawlframe.frontier.redis.link import Link
from crawlframe.tracebacks import blame
from crawlframe.waiting import begin, reactor_loop
from crawlframe.workers.redis.heartbeat import Heartbeat
from crawlframe.workers.redis.home import Home
from crawlframe.workers.redis.permits import milliseconds

if TYPE_CHECKING:
    from crawlframe.workers.redis.job import RedisCoordinator


class Membership:
    def __init__(self, job: RedisCoordinator, home: Home) -> None:
        settings = job.crawler.settings
        lease, self._shard_count = settings.getfloat("FRONTIER_LEASE_SECONDS"), settings.getint("FRONTIER_SHARDS")
        if not 0 < lease < math.inf:
            raise ValueError(f"FRONTIER_LEASE_SECONDS must be above 0, not {lease:g}")
        if not 0 <= self._shard_count <= MOST_SHARDS:
            raise ValueError(f"FRONTIER_SHARDS must be from 0 to {MOST_SHARDS}, not {self._shard_count}")
        if reactor_loop() is None:
            raise ValueError("FRONTIER_URL needs the asyncio reactor. Leave TWISTED_REACTOR at its default")
        self._job = job
        self._home = home
        self._heartbeat: Heartbeat | None = None
        with blame("Cannot use FRONTIER_URL"):
            self.link = Link(str(settings["FRONTIER_URL"]))
        self.worker = secrets.token_hex(5)
        self.about: dict[str, Any] = {"worker": self.worker, "lease": milliseconds(lease)}  # and later its `round`
        self.dismissed = 0  # when the crawl's workers were last told to leave, before this one joined

    async def find_crawl(self) -> Crawl:
        crawler, link = self._job.crawler, self.link
        await link.connect()
        if await link.evicts():
            raise JobError(f"{link.name} drops keys when it is full. Set its maxmemory-policy to noeviction")
        spider = getattr(crawler.spider, "name", "")
        name = str(crawler.settings["FRONTIER_NAME"] or spider)
        crawl = await Crawl.find_or_create(link, name, spider, self._shard_count)
        if crawl.spider != spider:
            raise JobError(
                f"The crawl {name!r} in {link.name} belongs to the spider {crawl.spider!r}. "
                f"Give {spider!r} another FRONTIER_NAME"
            )
        return crawl

    async def join(self) -> None:
        """Tell the job what it takes up: the crawl's round, and what the last worker in its folder has left."""
        job, crawl, home = self._job, self._job.crawl, self._home
        before = home.before if home.before.get("crawl") == crawl.id else {}
        job.predecessor = before.get("worker", "")
        self._heartbeat = Heartbeat(crawl, dict(self.about))
        await job.shards[0].catch_up(job.predecessor)
        # A worker that was away when the crawl finished has its feeds to close, and must not start it all again.
        was_away = bool(before) and not before["finished"]
        reply = await job.shards[0].exchange({"control": {"join": {"only_to_close": was_away}}})
        self.about["round"] = round = reply["control"]["round"]
        self.dismissed = reply["control"].get("dismissed", 0)
        job.restores = was_away or before.get("round") == round
        job.finished_before = round > 1 and not job.restores
        is_new_round = "was_finished" in reply and not was_away
        job.resuming = not (reply["is_new"] or is_new_round)
        if is_new_round:
            message = (
                "The crawl %r in %s has finished. Its start requests run again, but what it has seen stays seen. "
                "To start afresh: crawlframe job URL --clear"
            )
            job.log(logging.WARNING, message, crawl.name, self.link.name)
        else:
            doing = "Joining" if job.resuming else "Starting"
            job.log(logging.INFO, "%s the crawl %r in %s", doing, crawl.name, self.link.name)
        if not job.restores:
            home.mend_old_feeds()
        home.record = {"crawl": crawl.id, "round": round, "worker": self.worker, "finished": False}

    async def read_totals(self) -> None:
        """Fetch the stats of the whole crawl, which its verdict goes by."""
        with suppress(Exception):  # an outage is reported by whatever else it holds up
            self._job.crawl_stats = await read_stats(self._job.crawl)

    async def leave(self, reason: str, *, is_over: bool) -> None:
        job, crawl = self._job, self._job.crawl
        queued = sum(shard.last["open"] for shard in job.shards)
        try:
            failed = sum([await self.link.client.hlen(crawl.key(shard, "failed")) for shard in range(crawl.shards)])
            job.crawl_stats = await read_stats(crawl)
            for shard in range(crawl.shards):
                await crawl.ask(shard, self.about | {"leave": word(reason), "is_finished": is_over})
        except Exception:  # all is saved, and the others will miss its heartbeat
            return
        if self._heartbeat is not None:
            self._heartbeat.stop()
        await self.link.close()
        if failed:
            job.log(logging.WARNING, "%d of the crawl's requests failed. See: crawlframe job URL", failed)
        if not is_over:
            message = "This worker has left the crawl %r with %d requests queued. Run the same command to go on with it"
            job.log(logging.WARNING, message, crawl.name, queued)

    def cut_off(self) -> None:
        """Let go without waiting. After `leave`, nothing is left to do."""
        if self._heartbeat is not None:
            self._heartbeat.stop({"leave": "cut_off"})
        if self.link.client is not None:
            begin(self.link.close())
