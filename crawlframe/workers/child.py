"""A worker process of `--workers`: its master is the parent, at the other end of a pipe."""

from __future__ import annotations

import logging
import os
import signal
import socket
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from twisted.internet.task import LoopingCall
from twisted.python.reflect import safe_repr

from crawlframe.crawler import Crawler
from crawlframe.exporters.values import cause_of, pack_item
from crawlframe.frontier import Lease
from crawlframe.frontier.codec import Record, Unstorable
from crawlframe.jobs.outcome import Outcome, Task
from crawlframe.jobs.store import JobStore
from crawlframe.settings import BaseSettings, Settings
from crawlframe.spiders import Spider
from crawlframe.waiting import Latch, Waiter, spawn, taskless
from crawlframe.workers.channel import Channel
from crawlframe.workers.launch import ORPHAN_SECONDS, Brief, die_with
from crawlframe.workers.logs import LogRelay
from crawlframe.workers.messages import CookieChange, Flat, Pace, StatsChange, advance_number, flat_outcome
from crawlframe.workers.remote import RemoteCoordinator
from crawlframe.workers.slot import Permit
from crawlframe.workers.spares import STOP_SIGNALS
from crawlframe.workers.stats import StatsWatch

_STATS_SECONDS = 0.25
_ABOVE_ALL = 100  # a priority of settings
_CLOSE_LIMITS = ("ERRORCOUNT", "ITEMCOUNT", "PAGECOUNT", "PAGECOUNT_NO_ITEM", "TIMEOUT", "TIMEOUT_NO_ITEM")
# What the parent does for the whole crawl.
_LEFT_TO_PARENT = {
    **{f"CLOSESPIDER_{limit}": 0 for limit in _CLOSE_LIMITS},
    "LOG_ENABLED": False,
    "LOG_FILE": None,
    "LOGSTATS_INTERVAL": 0,
    "SCHEDULER": "crawlframe.core.scheduler.Scheduler",
    "STATS_CLASS": "crawlframe.statscollectors.StatsCollector",
    "STATS_DUMP": False,
}
_COUNTED_BY_PARENT = ("log_count/", "scheduler/enqueued", "scheduler/dequeued")


def become_worker(settings: BaseSettings) -> Brief:
    """Call this before the log is set up."""
    brief = Brief.take()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass to the browsers that it starts
    die_with(brief.parent)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    settings.update(_LEFT_TO_PARENT, _ABOVE_ALL)
    # A filter with a store of its own must be asked about each request only once, so only the parent has it.
    dupefilter = "RFPDupeFilter" if brief.filtering == "here" else "BaseDupeFilter"
    settings.set("DUPEFILTER_CLASS", f"crawlframe.dupefilters.{dupefilter}", _ABOVE_ALL)
    return brief


class WorkerCrawler(Crawler):
    def __init__(self, spidercls: type[Spider], settings: Settings, brief: Brief) -> None:
        super().__init__(spidercls, settings)
        self.worker = brief.number
        self._brief = brief

    def _create_job(self) -> PipeCoordinator:
        return PipeCoordinator(self, self._brief)


class PipeCoordinator(RemoteCoordinator):
    writes_feeds = False

    def __init__(self, crawler: Crawler, brief: Brief) -> None:
        super().__init__(crawler)
        self._brief = brief
        self.resuming, self.restores = brief.resuming, brief.restores
        self.keeps_failures = brief.job_directory is not None
        self._questions: dict[int, Waiter] = {}
        self._numbers = count()
        # Unused permits that came with their tasks, each with the concurrency and delay that it was given under.
        self._advances: dict[int, tuple[Task, tuple[int, float]]] = {}
        self._side_asks: dict[int, str] = {}  # the hosts of the permits that are awaited for no task
        self._stats = StatsWatch(crawler.stats, _COUNTED_BY_PARENT)
        self._stats_timer = LoopingCall(self._send_stats, even_if_same=crawler.settings.getbool("MONITOR_DASHBOARD"))
        self._has_news = self._is_full = self._was_told_to_close = False
        self._hung_up = Latch()
        self._log = LogRelay(self, brief.log_level)

    def open(self) -> None:
        if self._brief.job_directory is not None:
            # A worker of a parent that was just killed may still hold it.
            self.store = JobStore(self._brief.job_directory, lock_wait=5 * ORPHAN_SECONDS)
            self.database, _ = self.store.open(self.crawler.spider)
        self.channel = Channel(socket.socket(fileno=self._brief.descriptor), self, self._lost)
        self.channel.before_flush = self._add_stats
        logging.root.addHandler(self._log)

    @taskless
    async def begin(self) -> None:
        await super().begin()
        self._stats_timer.start(_STATS_SECONDS)
        self.channel.send("ready")

    async def lease_start(self, outcome: Outcome, key: bytes, output: Any) -> bool:
        """Only the parent reads `start()`, but a component may send an item through the pipelines by itself."""
        return True

    # To the parent

    def commit(self, outcome: Outcome) -> None:
        if outcome.task is not None:  # it may have ended before it reached the downloader
            self._return_advance(outcome.task)
        if self.has_begun:  # what `spider_opened` schedules, it has scheduled in the parent too
            super().commit(outcome)

    def postpone(self, outcome: Outcome) -> None:
        if self._brief.job_directory is not None:
            outcome.is_complete = False

    def send(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            items = list(outcome.items.release_packed(self._pack)) if outcome.items else []
            self.channel.send("outcome", outcome.task and outcome.task.id, flat_outcome(outcome), items)
            self._has_news = True

    def _pack(self, item: Any) -> bytes | None:
        try:
            return pack_item(item, self.codec.dumps_item)
        except Exception as error:
            self.channel.send("unwritten", cause_of(error), safe_repr(item))  # type: ignore[no-untyped-call]
            return None

    def send_cookie(self, change: CookieChange) -> None:
        with suppress(Unstorable):  # no request with such a jar's key can leave this process either
            self.channel.send("cookie", self.codec.dumps(change))

    def send_sites(self, sites: dict[str, int]) -> None:
        self.channel.send("sites", sites)

    def _add_stats(self) -> None:
        if self._has_news:
            self._has_news = False
            self._send_stats()

    def _send_stats(self, *, even_if_same: bool = False) -> None:
        """The dashboard tells by an empty report that a worker with nothing new is not blocked."""
        if change := self._stats.changes() or (even_if_same and StatsChange({}, {}, {})):
            can_store = self.codec.can_store
            parts = ({key: part[key] for key in part if can_store(key) and can_store(part[key])} for part in change)
            self.channel.send("stats", self.codec.dumps(tuple(parts)))

    def _ask(self, name: str, *arguments: Any) -> tuple[int, Waiter]:
        number = next(self._numbers)
        answer = self._questions[number] = Waiter()
        self.channel.send(name, number, *arguments)
        return number, answer

    @taskless
    async def permit(self, host: str, pace: Pace, task: Task | None) -> Permit:
        if task is None:  # the tasks may be waiting for this download, as for robots.txt
            for other in [other for other, _ in self._advances.values() if other.host == host]:
                self._return_advance(other)
        elif host == task.host and self._advances.get(task.id, (task, None))[1] == pace[:2]:
            del self._advances[task.id]
            return self._permit(advance_number(task), is_timed=False)
        else:
            self._return_advance(task)
        number, answer = self._ask("permit", host, tuple(pace), task and task.id)
        if task is None:
            self._side_asks[number] = host
        is_timed = await answer
        self._side_asks.pop(number, None)
        return self._permit(number, is_timed=is_timed)

    def _permit(self, number: int, *, is_timed: bool) -> Permit:
        send = self.channel.send
        return Permit(partial(send, "used", number) if is_timed else lambda: None, partial(send, "release", number))

    def _return_advance(self, task: Task) -> None:
        if self._advances.pop(task.id, None):
            self.channel.send("release", advance_number(task))

    def rest(self, host: str, seconds: float) -> None:
        self.channel.send("rest", host, seconds)

    def downloaded(self, task: Task) -> None:
        self._return_advance(task)
        self.channel.send("downloaded", task.id)

    async def claim_request(self, outcome: Outcome, lease: Lease, fingerprints: tuple[bytes, ...]) -> bool:
        if self._brief.filtering == "parent" and not lease.request.dont_filter:  # this process has no filter
            fingerprints = (self.crawler.request_fingerprinter.fingerprint(lease.request),)
        return await super().claim_request(outcome, lease, fingerprints)

    @taskless
    async def ask_if_new(self, outcome: Outcome, host: str, fingerprints: tuple[bytes, ...]) -> bool:
        return bool(await self._ask("claim", fingerprints, outcome.task and outcome.task.id)[1])

    @taskless
    async def claim_key(self, outcome: Outcome, key: bytes) -> bool:
        return bool(await self._ask("claim_key", key, outcome.task and outcome.task.id)[1])

    def release_key(self, outcome: Outcome, key: bytes) -> None:
        self.channel.send("release_key", key, outcome.task and outcome.task.id)

    def review(self) -> None:
        if (is_full := self.crawler.engine.scraper.needs_backout()) != self._is_full:
            self._is_full = is_full
            self.channel.send("full", is_full)

    def closing(self, reason: str) -> None:
        if not self._was_told_to_close:
            self.channel.send("close", reason)
        super().closing(reason)

    @taskless
    async def close(self, reason: str) -> None:
        super().close(reason)
        self._send_stats()
        self._was_told_to_close = self.is_broken = True
        self.channel.send("closed")
        logging.root.removeHandler(self._log)
        self.channel.close()
        await self._hung_up.wait()

    def release(self) -> None:
        super().release()
        if self._stats_timer.running:
            self._stats_timer.stop()

    # From the parent

    def on_task(self, flat: Flat, record: Flat, pace: tuple[int, float] | None) -> None:
        task = Task(*flat)
        if pace is not None:
            self._advances[task.id] = task, pace
        if task.host in self._side_asks.values():  # the two have crossed in the pipe
            self._return_advance(task)
        self.take(task, Record(*record))

    def on_answer(self, number: int, answer: Any) -> None:
        self._questions.pop(number).resolve(answer)

    def on_rest(self, host: str, seconds: float) -> None:
        self.crawler.engine.downloader.slot(host).rest_here(seconds)

    def on_cookies(self, changes: list[bytes]) -> None:
        self.jars.merge(map(self.codec.loads, changes))

    def on_sites(self, sites: dict[str, int]) -> None:
        self.crawler.provenance.sites.restore(sites)

    def on_attributes(self, values: dict[str, bytes]) -> None:
        vars(self.crawler.spider).update({name: self.codec.loads(data) for name, data in values.items()})

    def on_idle(self) -> None:
        self.channel.send("vote", self.vote())

    def on_close(self, reason: str) -> None:
        self._was_told_to_close = True
        spawn(self.crawler.engine.stop_async(reason))

    def _lost(self) -> None:
        if self._was_told_to_close and self.is_broken:
            self._hung_up.set()
            return
        # The parent is gone, so nothing done from now on could count.
        self.crawler.engine.abort()
        os._exit(1)
