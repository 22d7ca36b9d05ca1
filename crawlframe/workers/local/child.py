"""A worker process of `--workers`: its master is the parent, at the other end of a pipe."""

from __future__ import annotations

import logging
import os
import signal
import socket
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from twisted.internet.task import LoopingCall
from twisted.python.reflect import safe_repr

from crawlframe import signals
from crawlframe._internal.waiting import Latch, Waiter, spawn, taskless
from crawlframe.core.engine import ExecutionEngine
from crawlframe.crawler import Crawler
from crawlframe.exporters.values import cause_of, pack_item
from crawlframe.frontier import Lease
from crawlframe.frontier.codec import Record, Unserializable
from crawlframe.frontier.safecodec import SafeCodec
from crawlframe.jobs.outcome import Outcome, Task
from crawlframe.jobs.store import JobStore
from crawlframe.settings import BaseSettings, Settings
from crawlframe.spiders import Spider
from crawlframe.workers.attributes import SharedAttributes, local_attributes
from crawlframe.workers.local.channel import Channel
from crawlframe.workers.local.drops import watch_drops
from crawlframe.workers.local.items import SentItem, Source, WorkerScraper
from crawlframe.workers.local.launch import ORPHAN_SECONDS, WorkerConfig, die_with
from crawlframe.workers.local.logs import LogRelay
from crawlframe.workers.local.permits import Permits
from crawlframe.workers.local.prefork import STOP_SIGNALS
from crawlframe.workers.local.roles import OF_THE_WHOLE_CRAWL
from crawlframe.workers.messages import Flat, Pace, RateLimit, StatsChange, flat_outcome
from crawlframe.workers.remote import RemoteCoordinator
from crawlframe.workers.replica import Update
from crawlframe.workers.slot import Permit
from crawlframe.workers.stats import StatsWatch

_REPORT_SECONDS = 0.25
_ABOVE_ALL = 100  # a priority of settings
_CLOSE_LIMITS = ("ERRORCOUNT", "ITEMCOUNT", "PAGECOUNT", "PAGECOUNT_NO_ITEM", "TIMEOUT", "TIMEOUT_NO_ITEM")
# What the parent does for the whole crawl.
_LEFT_TO_PARENT = {
    **{f"CLOSESPIDER_{limit}": 0 for limit in _CLOSE_LIMITS},
    "ITEM_PROCESSOR": "crawlframe.pipelines.ItemPipelineManager",
    "LOG_ENABLED": False,
    "LOG_FILE": None,
    "LOGSTATS_INTERVAL": 0,
    "SCHEDULER": "crawlframe.core.scheduler.Scheduler",
    "STATS_CLASS": "crawlframe.statscollectors.StatsCollector",
    "STATS_DUMP": False,
}
_COUNTED_BY_PARENT = ("log_count/", "scheduler/enqueued", "scheduler/dequeued")
# The stats whose totals a worker is told, beside those that its code asks for.
_ALWAYS_WANTED = ("item_scraped_count", "item_dropped_count")


def become_worker(settings: BaseSettings) -> WorkerConfig:
    """Call this before the log is set up."""
    config = WorkerConfig.take()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass to the browsers that it starts
    die_with(config.parent)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    settings.update(_LEFT_TO_PARENT, _ABOVE_ALL)
    # A filter with a store of its own must be asked about each request only once, so only the parent has it.
    dupefilter = "RFPDupeFilter" if config.filtering == "here" else "BaseDupeFilter"
    settings.set("DUPEFILTER_CLASS", f"crawlframe.dupefilters.{dupefilter}", _ABOVE_ALL)
    return config


class WorkerCrawler(Crawler):
    def __init__(self, spidercls: type[Spider], settings: Settings, config: WorkerConfig) -> None:
        super().__init__(spidercls, settings)
        self.worker = config.number
        self.left_out = {(setting, path) for setting, path in config.left_out}
        self._config = config

    def _create_spider(self, *args: Any, **kwargs: Any) -> Spider:
        others = self.signals.receivers()
        spider = super()._create_spider(*args, **kwargs)
        self._disconnect(lambda receiver: receiver not in others)
        return spider

    def _create_job(self) -> PipeCoordinator:
        return PipeCoordinator(self, self._config)

    def _create_engine(self) -> ExecutionEngine:
        engine = ExecutionEngine(self, scraper_class=WorkerScraper)
        self.signals.connect(self._disconnect_spider, signals.engine_started)
        return engine

    def _disconnect_spider(self) -> None:
        self._disconnect(lambda receiver: getattr(receiver, "__self__", None) is self.spider)

    def _disconnect(self, is_spiders: Callable[[Any], bool]) -> None:
        for each in OF_THE_WHOLE_CRAWL:
            for receiver in filter(is_spiders, self.signals.receivers(each)):
                self.signals.disconnect(receiver, each)


class PipeCoordinator(RemoteCoordinator):
    writes_feeds = keeps_failures = False
    attributes: SharedAttributes

    def __init__(self, crawler: Crawler, config: WorkerConfig) -> None:
        super().__init__(crawler)
        self.config = config
        self.resuming, self.restores = config.resuming, config.restores
        self.can_postpone = config.job_directory is not None or bool(crawler.settings["FRONTIER_URL"])
        self._items: defaultdict[Outcome, list[SentItem]] = defaultdict(list)
        self._questions: dict[int, Waiter] = {}
        self._numbers = count()
        self._permits = Permits(self)
        self._stats = StatsWatch(crawler.stats, _COUNTED_BY_PARENT)
        self._timer = LoopingCall(self._report)
        self._has_news = self._is_full = self._was_told_to_close = False
        self._hung_up = Latch()
        self._log = LogRelay(self, config.log_level)

    def open(self) -> None:
        if self.config.job_directory is not None:
            # A worker of a parent that was just killed may still hold it.
            self.store = JobStore(self.config.job_directory, lock_wait=5 * ORPHAN_SECONDS)
            self.database, _ = self.store.open(self.crawler.spider)
        self.channel = Channel(socket.socket(fileno=self.config.descriptor), self, self._lost)
        self.channel.before_flush = self._add_stats
        logging.root.addHandler(self._log)

    @taskless
    async def begin(self) -> None:
        await super().begin()
        spider = self.crawler.spider
        codec = SafeCodec(spider) if self.crawler.settings["FRONTIER_URL"] else self.codec  # they may go on to Redis
        self.attributes = self.replica.share_attributes(
            partial(SharedAttributes, spider, codec, refuse=self.refuse, may_change_in_place=False)
        )
        self.attributes.forbid_transactions()
        watch_drops(self.crawler, self.refuse)
        self._stats.forget_set_values()
        self.channel.send("ready", self.attributes.summary())
        self._timer.start(_REPORT_SECONDS)

    def _not_kept_here(self) -> tuple[str, ...]:
        is_local = "state" in local_attributes(self.crawler.spider)
        return super()._not_kept_here() + (() if is_local else ("spider.state",))

    def _report(self) -> None:
        self.attributes.collect()
        self._send_stats(even_if_same=self.crawler.settings.getbool("MONITOR_DASHBOARD"))
        self.channel.flush()  # the news that was gathered

    def refuse(self, problem: str) -> None:
        """The parent stops the crawl. It gets no more outcomes, so a job has their requests again."""
        self.stop_saving()
        self.channel.send("refuse", problem)

    async def lease_start(self, outcome: Outcome, key: bytes, output: Any) -> bool:
        """Only the parent reads `start()`, but a component may send an item through the pipelines by itself."""
        return True

    # To the parent

    def commit(self, outcome: Outcome) -> None:
        if outcome.task is not None:  # it may have ended before it reached the downloader
            self._permits.return_advance(outcome.task)
        if self.has_begun:
            self.attributes.collect_assignments()
            super().commit(outcome)
        else:  # what `spider_opened` schedules, it has scheduled in the parent too
            self._items.pop(outcome, None)

    def add_item(self, item: Any, key: bytes | None, source: Source) -> None:
        """Add a copy of an item to the outcome of the unit at hand, for the parent's pipelines."""
        with self.recorder.step_at_hand() as step:
            if data := self._pack(item):
                self._items[step.unit.outcome].append((data, key, source, True))

    def send(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            items = self._items.pop(outcome, [])
            if outcome.items:  # a component has sent `item_scraped` for them by itself
                items += [(data, None, None, False) for data in outcome.items.release_packed(self._pack)]
            self._permits.report("outcome", outcome.task and outcome.task.id, flat_outcome(outcome), items)
            self._has_news = True

    def _pack(self, item: Any) -> bytes | None:
        try:
            return pack_item(item, self.codec.dumps_item)
        except Exception as error:
            self.channel.send("unwritten", cause_of(error), safe_repr(item))  # type: ignore[no-untyped-call]
            self.recorder.note_failure(error)
            return None

    def share(self, update: Update) -> None:
        with suppress(Unserializable):  # no request with such a jar's key can leave this process either
            self.channel.send("update", self.codec.dumps(tuple(update)))

    def _add_stats(self) -> None:
        if self._has_news:
            self._has_news = False
            self._send_stats()

    def _send_stats(self, *, even_if_same: bool = False) -> None:
        """The dashboard tells by an empty report that a worker with nothing new is not blocked."""
        if change := self._stats.changes() or (even_if_same and StatsChange({}, {}, {}, {})):
            can_store = self.codec.can_store
            parts = ({key: part[key] for key in part if can_store(key) and can_store(part[key])} for part in change)
            wanted = [key for key in (*_ALWAYS_WANTED, *self._stats.read) if type(key) is str]
            self.channel.send("stats", self.codec.dumps(tuple(parts)), wanted)

    def ask(self, name: str, *arguments: Any) -> tuple[int, Waiter]:
        number = next(self._numbers)
        answer = self._questions[number] = Waiter()
        self.channel.send(name, number, *arguments)
        return number, answer

    @taskless
    async def permit(self, host: str, pace: RateLimit, task: Task | None) -> Permit:
        return await self._permits.get(host, pace, task)

    def back_off(self, host: str, seconds: float) -> None:
        self.channel.send("back_off", host, seconds)

    def downloaded(self, task: Task) -> None:
        self._permits.downloaded(task)

    async def claim_request(self, outcome: Outcome, lease: Lease, fingerprints: tuple[bytes, ...]) -> bool:
        if self.config.filtering == "parent" and not lease.request.dont_filter:  # this process has no filter
            fingerprints = (self.crawler.request_fingerprinter.fingerprint(lease.request),)
        return await super().claim_request(outcome, lease, fingerprints)

    @taskless
    async def ask_if_new(self, outcome: Outcome, host: str, fingerprints: tuple[bytes, ...]) -> bool:
        return bool(await self.ask("claim", host, fingerprints, outcome.task and outcome.task.id)[1])

    @taskless
    async def claim_key(self, outcome: Outcome, key: bytes) -> bool:
        return bool(await self.ask("claim_key", key, outcome.task and outcome.task.id)[1])

    def release_key(self, outcome: Outcome, key: bytes) -> None:
        self.channel.send("release_key", key, outcome.task and outcome.task.id)

    def review(self) -> None:
        engine = self.crawler.engine
        if engine.is_logging_in:  # the login needs a permit
            self._permits.return_advances()
        if (is_full := engine.scraper.needs_backout() or engine.is_logging_in) != self._is_full:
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
        if self._timer.running:
            self._timer.stop()

    # From the parent

    def on_task(self, flat: Flat, record: Flat, pace: Pace | None) -> None:
        self._permits.begin(Task(*flat), Record(*record), pace)

    def on_spare(self, flat: Flat, record: Flat) -> None:
        self._permits.spares.add(Task(*flat), Record(*record))

    def on_begin(self, flat: Flat, pace: Pace | None) -> None:
        self._permits.begin_spare(Task(*flat), pace)

    def on_answer(self, number: int, answer: Any) -> None:
        self._questions.pop(number).resolve(answer)

    def on_back_off(self, host: str, seconds: float) -> None:
        self.crawler.engine.downloader.slot(host).back_off_here(seconds)

    def on_update(self, data: bytes) -> None:
        self.replica.receive(Update(*self.codec.loads(data)), self)

    def on_totals(self, data: bytes) -> None:
        self._stats.take_totals(self.codec.loads(data))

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
