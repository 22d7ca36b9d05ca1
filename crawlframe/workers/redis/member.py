"""A worker as a member of a crawl in Redis: joining, its heartbeat, its stats, its vote to end, and leaving."""

from __future__ import annotations

import asyncio
import json
import math
import os
import secrets
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.statkeys import ERRORS
from crawlframe._internal.tracebacks import blame
from crawlframe._internal.waiting import begin, reactor_loop
from crawlframe.exceptions import JobError
from crawlframe.frontier.codec import Unserializable
from crawlframe.frontier.database import as_text
from crawlframe.frontier.redis.crawls import MOST_SHARDS, Crawl
from crawlframe.frontier.redis.entries import milliseconds, word
from crawlframe.frontier.redis.link import Link
from crawlframe.frontier.redis.messages import Batch, EndVote, Orders, Reply, StatsReport
from crawlframe.frontier.safecodec import SafeCodec
from crawlframe.jobs.arguments import argument_conflict, record_arguments
from crawlframe.workers.messages import Vote
from crawlframe.workers.redis.shard import Shard
from crawlframe.workers.stats import StatsWatch

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_BEATS_PER_LEASE = 5
_GOODBYE_SECONDS = 1.0
_REPORT_SECONDS = 1.0
_LIMITED = ("item_scraped_count", "response_received_count", "spider_exceptions/count", ERRORS)  # by settings


class Member:
    """A worker's identity in a crawl, and its connection."""

    crawl: Crawl

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        lease, self._shard_count = settings.getfloat("FRONTIER_LEASE_SECONDS"), settings.getint("FRONTIER_SHARDS")
        if not 0 < lease < math.inf:
            raise ValueError(f"FRONTIER_LEASE_SECONDS must be above 0, not {lease:g}")
        if not 0 <= self._shard_count <= MOST_SHARDS:
            raise ValueError(f"FRONTIER_SHARDS must be from 0 to {MOST_SHARDS}, not {self._shard_count}")
        if reactor_loop() is None:
            raise ValueError("FRONTIER_URL needs the asyncio reactor. Leave TWISTED_REACTOR at its default")
        self._crawler = crawler
        self._heartbeat: _Heartbeat | None = None
        with blame("Cannot use FRONTIER_URL"):
            self.link = Link(str(settings["FRONTIER_URL"]))
        self.id, name = secrets.token_hex(5), f"{socket.gethostname()}:{os.getpid()}"
        self.sender = Batch(worker=self.id, name=name, lease=milliseconds(lease))  # and its `round`, once it has joined
        self.description = json.dumps({"name": name, "since": int(time.time())})
        self.predecessor = ""  # the worker that had this one's state directory, and so is known to be dead
        self.dismissed = 0  # when the crawl's workers were last told to leave, before this one joined

    async def find_crawl(self, *, own_arguments: list[str]) -> Crawl:
        """Connect, and return the crawl, which is made if it is new. `own_arguments` may differ between workers."""
        crawler, link = self._crawler, self.link
        await link.connect()
        if await link.evicts():
            raise JobError(f"{link.name} drops keys when it is full. Set its maxmemory-policy to noeviction")
        spider = getattr(crawler.spider, "name", "")
        name = str(crawler.settings["FRONTIER_NAME"] or spider)
        self.crawl = await Crawl.find_or_create(link, name, spider, self._shard_count)
        if self.crawl.spider != spider:
            raise JobError(
                f"The crawl {name!r} in {link.name} belongs to the spider {self.crawl.spider!r}. "
                f"Give {spider!r} another FRONTIER_NAME"
            )
        await self._check_arguments(own_arguments)
        return self.crawl

    async def _check_arguments(self, own: list[str]) -> None:
        reply = await self.crawl.ask(0, {"control": {"arguments": json.dumps(record_arguments(self._crawler))}})
        recorded = json.loads(reply["arguments"])
        recorded["hashes"] = recorded.get("hashes", {}) | dict.fromkeys(own)
        if conflict := argument_conflict(self._crawler, recorded, afresh="set another FRONTIER_NAME"):
            raise JobError(f"Cannot join the crawl {self.crawl.name!r} in {self.link.name}: {conflict}")

    async def join(self, first: Shard, *, only_to_close: bool) -> Reply:
        """Enter the crawl through shard 0, and return its reply. A finished crawl begins a new round."""
        self._heartbeat = _Heartbeat(self.crawl, self.sender.copy())
        await first.catch_up(self.predecessor)
        reply = await first.exchange({"control": {"join": {"only_to_close": only_to_close}}})
        self.sender["round"] = reply["control"]["round"]
        self.dismissed = reply["control"].get("dismissed", 0)
        return reply

    async def leave(self, reason: str, *, is_over: bool) -> None:
        """Give back all that this worker holds, and disconnect."""
        for shard in range(self.crawl.shards):
            await self.crawl.ask(shard, self.sender | {"leave": word(reason), "is_finished": is_over})
        if self._heartbeat is not None:
            self._heartbeat.stop()
        await self.link.close()

    def cut_off(self) -> None:
        """Let go without waiting. After `leave`, nothing is left to do."""
        if self._heartbeat is not None:
            self._heartbeat.stop({"leave": "cut_off"})
        if self.link.client is not None:
            begin(self.link.close())


class _Heartbeat:
    """A worker's sign of life. It has a thread, so that a callback which blocks the reactor is not taken for a death.

    It reports no error: the worker's own batches meet the same one.
    """

    def __init__(self, crawl: Crawl, sender: Batch) -> None:
        self._crawl = crawl.through(Link(crawl.link.url))
        self._sender = sender
        self._stopped = threading.Event()
        self._last_batch: Batch | None = None
        self._is_connected = False
        self._thread = threading.Thread(target=self._run, name="crawlframe-heartbeat", daemon=True)
        self._thread.start()

    def stop(self, last_batch: Batch | None = None) -> None:
        """End the thread. A last batch goes to each shard, and is waited for briefly, as the process may be ending."""
        if not self._stopped.is_set():
            self._last_batch = last_batch
            self._stopped.set()
            if last_batch is not None:
                self._thread.join(_GOODBYE_SECONDS)

    def _run(self) -> None:
        loop = asyncio.new_event_loop()
        try:
            while not self._stopped.wait(self._sender["lease"] / 1000 / _BEATS_PER_LEASE):
                loop.run_until_complete(self._send_to_all({}))
            if self._last_batch is not None:
                loop.run_until_complete(self._send_to_all(self._last_batch))
        finally:
            loop.run_until_complete(self._crawl.link.close())
            loop.close()

    async def _send_to_all(self, batch: Batch) -> None:
        crawl = self._crawl
        with suppress(Exception):
            if not self._is_connected:
                await crawl.link.connect()
                self._is_connected = True
            calls = (crawl.ask(shard, self._sender | batch) for shard in range(crawl.shards))
            # One node that is away must not keep the next beat from the others.
            limit = self._sender["lease"] / 1000 / 2
            await asyncio.wait_for(asyncio.gather(*calls, return_exceptions=True), limit)


class StatsReports:
    """Adds a worker's stats to the crawl's. A report is repeated under its number until Redis confirms it."""

    def __init__(self, crawler: Crawler, codec: SafeCodec) -> None:
        self._signals, self._codec = crawler.signals, codec
        self._watch = StatsWatch(crawler.stats)
        crawler.signals.connect(self._begin, signals.engine_started)
        self._report: StatsReport | None = None
        self._number = 0
        self._counted: Counter[str] | None = None  # the crawl's counts, as far as this worker knows of them
        self._added = Counter[str]()  # by the report
        self.due = 0.0

    def _begin(self, sender: Crawler) -> None:
        if sender.resuming:
            self._watch.forget_set_values()

    def add_to(self, orders: Orders) -> None:
        if self._report is None and time.monotonic() >= self.due:
            self.due = time.monotonic() + _REPORT_SECONDS
            orders["totals"] = _LIMITED
            if (change := self._watch.changes()) is not None:
                self._number += 1
                self._added.update(change.added)
                added, largest, replaced, smallest = map(self._texts, change)
                self._report = StatsReport(
                    number=self._number, added=added, largest=largest, smallest=smallest, replaced=replaced
                )
        if self._report is not None:
            orders["stats"] = self._report

    def take(self, reply: Reply) -> None:
        """Announce what the other workers have counted since this one joined, which the close-spider limits need."""
        self._report = None
        if "totals" not in reply:
            return
        pairs = zip(_LIMITED, reply["totals"], strict=True)
        totals = Counter({name: int(text) for name, text in pairs if text and text.isdigit()})
        if self._counted is not None and (added := totals - self._counted - self._added):
            self._signals.send_catch_log(signals.stats_merged, added=dict(added))
        self._counted, self._added = totals, Counter()

    def _texts(self, values: dict[str, Any]) -> dict[str, str]:
        texts = {}
        for name, value in values.items():
            with suppress(Unserializable):
                texts[as_text(name)] = self._codec.dumps(value).decode()
        return texts


class Ballot:
    """A worker's vote to end the crawl.

    Shards cannot be read at one instant. But if two passes find all empty, with nothing added, there was one.
    """

    def __init__(self, crawler: Crawler, ask_spider: Callable[[], Vote]) -> None:
        self._crawler, self._ask_spider = crawler, ask_spider
        self._waits = crawler.settings.getbool("FRONTIER_WAIT")
        self._seen: str | None = None  # what the last pass found, if it found nothing to do
        self._ask_at = 0.0
        self.vote: EndVote | None = None

    def withdraw(self) -> None:
        self._seen = self.vote = None
        self._ask_at = 0.0

    def passed(self, shards: list[Shard]) -> bool:
        """Note that every shard has just said that it is empty. Return whether to make the next pass at once."""
        seen = " ".join(shard.last["number"] for shard in shards)
        if seen != self._seen:
            self.withdraw()
            self._seen = seen
            return True
        if self.vote is not None or time.monotonic() < self._ask_at:
            return False
        vote = self._ask_spider()
        if vote.is_busy:
            return False
        if vote.vetoes or (self._waits and not vote.reason):
            self._ask_at = time.monotonic() + self._crawler.engine.heartbeat_seconds
            return False
        self.vote = {"seen": seen, "number": shards[0].last["number"]}
        if vote.reason:
            self.vote["reason"] = as_text(vote.reason)
        return True
