"""Watching a crawl in Redis.

A view tells Redis that the crawl is watched. Every worker learns of that, whatever its own settings, and has a
`Reporter` put its series and its latest items and errors in the hash `watch`, under the worker's id.
"""

from __future__ import annotations

import asyncio
import json
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, cast

from twisted.internet.task import LoopingCall

from crawlframe import signals
from crawlframe._internal.statkeys import all_stats
from crawlframe._internal.waiting import as_deferred
from crawlframe.frontier.redis import admin
from crawlframe.frontier.redis.crawls import Crawl
from crawlframe.frontier.redis.link import Link, cause_of
from crawlframe.monitor.latest import Latest
from crawlframe.monitor.series import Readings, read_series, read_worker_series
from crawlframe.monitor.view import Life, OutOfReach, Snapshot, View, chosen_stats, unread_urls
from crawlframe.redaction import redact

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.summary import Ending
    from crawlframe.workers.redis.job import RedisCoordinator

_T = TypeVar("_T")

FORMAT = 2  # of a report in `watch`. A view passes over those of another
_REPORT_SECONDS = 1.0
_ANSWER_SECONDS = 3.0
_GRACE_SECONDS = 30  # a crawl counts as watched for this long after a reading is due
_MOST_GONE = 20  # workers that are still listed after they have died or left
_EXPIRY_SECONDS = 3600


def worker_name(crawler: Crawler) -> str:
    return str(crawler.settings["MONITOR_WORKER_NAME"] or f"{socket.gethostname()}:{os.getpid()}")


class RedisView(View):
    """A crawl in Redis. The view has its own connection, since it reads on after its worker has left."""

    def __init__(self, crawler: Crawler, interval: float) -> None:
        super().__init__(crawler)
        job = cast("RedisCoordinator", crawler.job)
        self._id = job.worker
        self._crawl = job.crawl.through(Link(job.crawl.link.url))
        self._watch_milliseconds = int((interval + _GRACE_SECONDS) * 1000)
        self._is_connected = False
        self._lock = asyncio.Lock()
        self._seen_alive: set[str] = set()
        self.name = job.crawl.name
        self.own_name = worker_name(crawler)

    async def read(self) -> Snapshot:
        return await self._ask(self._read)

    def so_far(self, snapshot: Snapshot) -> Ending:
        return self._crawler.verdict.current(dict(snapshot.stats))

    def own_workers(self) -> dict[str, Readings]:
        return {str(self.own_name): read_worker_series(all_stats(self._crawler.stats), self._chosen)}

    async def set_paused(self, is_paused: bool) -> None:
        await self._ask(lambda: admin.set_paused(self._crawl, is_paused))

    async def stop(self) -> None:
        await self._ask(lambda: self._crawl.ask(0, {"control": {"stop": True}}))
        await super().stop()
        await self.set_paused(False)  # or the next run would begin by waiting

    async def close(self) -> None:
        async with self._lock:
            self._is_connected = False
            await self._crawl.link.close()

    async def _ask(self, question: Callable[[], Awaitable[_T]]) -> _T:
        async def in_turn() -> _T:
            async with self._lock:
                if not self._is_connected:
                    await self._crawl.link.connect()
                    self._is_connected = True
                return await question()

        try:
            return await asyncio.wait_for(in_turn(), _ANSWER_SECONDS)
        except Exception as error:
            raise OutOfReach(redact(f"{self._crawl.link.name} is unavailable: {cause_of(error)}")) from error

    async def _read(self) -> Snapshot:
        crawl = self._crawl
        first = await crawl.ask(0, {"control": {"watch": self._watch_milliseconds}})
        others = await asyncio.gather(*(crawl.ask(shard, {}) for shard in range(1, crawl.shards)))
        queue = sum(reply["open"] for reply in (first, *others))
        snapshot = Snapshot({}, {}, "paused" in first["control"], unread=unread_urls(self._crawler))
        snapshot.is_reading_start = first["control"].get("start") not in ("done", "failed")
        await self._add_reports(snapshot, first["now"])
        # The total comes last, so that it is as fresh as can be: every worker reports it to the same place.
        snapshot.stats = await admin.read_stats(crawl)
        snapshot.total = read_series(snapshot.stats, self._chosen, queue=queue)
        snapshot.workers |= self.own_workers()
        snapshot.lives[str(self.own_name)] = Life()
        return snapshot

    async def _add_reports(self, snapshot: Snapshot, now: int) -> None:
        client, key = self._crawl.link.client, self._crawl.key(0, "watch")
        alive = set(await client.zrangebyscore(self._crawl.key(0, "workers"), now, "+inf"))
        reports = {id: json.loads(text) for id, text in (await client.hgetall(key)).items() if id != self._id}
        reports = {id: report for id, report in reports.items() if report["format"] == FORMAT}
        gone = sorted(reports.keys() - alive, key=lambda id: reports[id]["time"])
        if forgotten := gone[:-_MOST_GONE]:
            await client.hdel(key, *forgotten)
        self._seen_alive = (self._seen_alive | alive) & reports.keys()
        # A living worker takes the place of an earlier one of its name.
        for id in [*gone[-_MOST_GONE:], *sorted(reports.keys() & alive)]:
            report = reports[id]
            snapshot.workers[report["name"]] = report["series"]
            snapshot.lives[report["name"]] = self._life(id, report, is_alive=id in alive)
            snapshot.unread += report["unread"] if id in alive else 0
            snapshot.items += report["items"]
            snapshot.errors += report["errors"]

    def _life(self, id: str, report: dict[str, Any], *, is_alive: bool) -> Life:
        """Return how a worker is doing. One that went before this view opened may have closed unwatched."""
        if report["has_closed"] or not (is_alive or id in self._seen_alive):
            return Life(is_gone=True)
        return Life(report["time"]) if is_alive else Life(is_gone=True, death="has died, or lost its connection")


class Reporter:
    """Stores a report of one worker each second, for as long as the crawl is watched."""

    def __init__(self, crawler: Crawler, crawl: Crawl, worker: str) -> None:
        self._crawler, self._crawl, self._id = crawler, crawl, worker
        self._name = worker_name(crawler)
        self._chosen = chosen_stats(crawler)
        self._latest = Latest(crawler, self._name)
        self._timer = LoopingCall(lambda: as_deferred(self._store_report()))
        self._has_closed = False
        self._latest.listen()
        self._timer.start(_REPORT_SECONDS)
        crawler.signals.connect(self._spider_closed, signals.spider_closed)

    def stop(self) -> None:
        self._crawler.signals.disconnect(self._spider_closed, signals.spider_closed)
        self._latest.stop_listening()
        if self._timer.running:
            self._timer.stop()

    async def _spider_closed(self) -> None:
        self._has_closed = True
        self.stop()
        await self._store_report()

    async def _store_report(self) -> None:
        crawl, crawler = self._crawl, self._crawler
        report: dict[str, Any] = {
            "format": FORMAT,
            "name": self._name,
            "time": crawler.engine.clock.seconds(),
            "has_closed": self._has_closed,
            "unread": unread_urls(crawler),
            "series": read_worker_series(all_stats(crawler.stats), self._chosen),
            "items": self._latest.items(),
            "errors": self._latest.errors(),
        }

        async def store() -> None:
            await crawl.link.client.hset(crawl.key(0, "watch"), self._id, json.dumps(report))
            await crawl.link.client.expire(crawl.key(0, "watch"), _EXPIRY_SECONDS)

        with suppress(Exception):  # the worker's own exchanges meet the same outage, and report it
            await asyncio.wait_for(store(), _ANSWER_SECONDS)
