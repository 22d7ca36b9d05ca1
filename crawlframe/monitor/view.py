"""Reading and steering a whole crawl, in one process or under `--workers`. `redis.RedisView` is the third kind."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from twisted.internet.task import LoopingCall

from crawlframe import signals
from crawlframe._internal.statkeys import all_stats
from crawlframe._internal.waiting import as_deferred, spawn, wait_for
from crawlframe.monitor.series import Readings, read_series, read_worker_series
from crawlframe.utils.log import log_level

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.monitor.latest import Entry
    from crawlframe.summary import Ending
    from crawlframe.workers.messages import StatsChange

logger = logging.getLogger("crawlframe.monitor")


class OutOfReach(Exception):
    """The server that has the crawl does not answer."""


class Life(NamedTuple):
    """How a worker's process is doing."""

    pulse: float | None = None  # it changes each second while the process is responsive. None: no pulse is expected
    is_gone: bool = False
    death: str | None = None  # such as "was killed by SIGKILL, and was replaced"


@dataclass
class Snapshot:
    """One reading of a whole crawl."""

    total: Readings
    workers: dict[str, Readings]
    is_paused: bool
    stats: Mapping[Any, Any] = field(default_factory=dict)  # of the whole crawl
    is_reading_start: bool = False
    unread: int = 0  # the URLs of `--urls` that are not in the queue yet
    lives: dict[str, Life] = field(default_factory=dict)  # one for each of `workers`
    # The latest of the processes that do not pass theirs through this one.
    items: list[Entry] = field(default_factory=list)
    errors: list[Entry] = field(default_factory=list)


def open_view(crawler: Crawler, interval: float) -> View:
    """Return the view for a crawl whose spider has opened. `interval` is the seconds between two readings."""
    if crawler.settings["FRONTIER_URL"]:
        from crawlframe.monitor.redis import RedisView

        return RedisView(crawler, interval)
    return ParentView(crawler) if worker_count(crawler) else View(crawler)


def worker_count(crawler: Crawler) -> int:
    """Return the N of `--workers` in its parent process, and 0 in any other."""
    return getattr(crawler, "worker_count", 0)


def chosen_stats(crawler: Crawler) -> tuple[str, ...]:
    return tuple(map(str, crawler.settings.getlist("MONITOR_STATS")))


def unread_urls(crawler: Crawler) -> int:
    """Return how many URLs of `--urls` the spider's `start()` has yet to come to in this process."""
    lists = (vars(crawler.spider).get(name) for name in ("start_urls", "sitemap_urls"))
    return sum(getattr(urls, "unread", 0) for urls in lists)


class View:
    """A crawl in one process. The coroutines of every view may need a task, and may raise OutOfReach."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._chosen = chosen_stats(crawler)
        self.name = str(getattr(crawler.spider, "name", ""))
        self.own_name: str | None = None  # this process's, if it is a worker

    async def read(self) -> Snapshot:
        engine, stats = self._crawler.engine, all_stats(self._crawler.stats)
        total, unread = read_series(stats, self._chosen, queue=self._queue_size()), unread_urls(self._crawler)
        return Snapshot(total, self.own_workers(), engine.paused, stats, engine.is_reading_start, unread, self._lives())

    def so_far(self, snapshot: Snapshot) -> Ending:
        """Return what the summary would say of the crawl, which has just been read."""
        return self._crawler.verdict.current()

    def _lives(self) -> dict[str, Life]:
        return {}

    def own_workers(self) -> dict[str, Readings]:
        """Return the readings of the workers that no other process reports."""
        return {}

    async def set_paused(self, is_paused: bool) -> None:
        engine = self._crawler.engine
        (engine.pause if is_paused else engine.unpause)()

    async def stop(self) -> None:
        """Have the crawl end as after one Ctrl+C, and do not wait for that."""
        spawn(self._crawler.stop_async())

    async def close(self) -> None:
        """Let go of what the view holds."""

    def _queue_size(self) -> int:
        with suppress(Exception):  # a third-party scheduler need not have a length, or not once it has closed
            return len(self._crawler.engine.scheduler)
        count = self._crawler.stats.get_value
        return max(int(count("scheduler/enqueued", 0) - count("scheduler/dequeued", 0)), 0)


class ParentView(View):
    """A crawl under `--workers`. A worker's share is kept by its number, so its replacement counts on."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._shares: dict[int, dict[Any, Any]] = {number + 1: {} for number in range(worker_count(crawler))}
        self._reports = Counter[int]()
        self._log = _WorkerLogCounter(self._shares, log_level(crawler.settings))
        logging.root.addHandler(self._log)
        crawler.signals.connect(self._stats_merged, signals.stats_merged)

    def _stats_merged(self, worker: int, change: StatsChange) -> None:
        self._reports[worker] += 1
        share = self._shares[worker]
        for key, count in change.added.items():
            share[key] = share.get(key, 0) + count
        for key, value in change.largest.items():
            share[key] = max(share.get(key, value), value)

    def own_workers(self) -> dict[str, Readings]:
        return {str(number): read_worker_series(share, self._chosen) for number, share in self._shares.items()}

    def _lives(self) -> dict[str, Life]:
        engine: Any = self._crawler.engine
        lives = {}
        for number in self._shares:
            deaths = engine.pool.deaths[number]
            times = f" {len(deaths)} times in all" if len(deaths) > 1 else ""
            death = f"{deaths[-1]}, and was replaced{times}" if deaths else None
            lives[str(number)] = Life(self._reports.get(number), death=death)
        return lives

    async def close(self) -> None:
        logging.root.removeHandler(self._log)


class _WorkerLogCounter(logging.Handler):
    """Counts each worker's log records, since the parent is sent those and not their counts."""

    def __init__(self, shares: dict[int, dict[Any, Any]], level: int) -> None:
        super().__init__(level)
        self._shares = shares

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(worker := getattr(record, "worker", None), int) and worker in self._shares:
            share, key = self._shares[worker], f"log_count/{record.levelname}"
            share[key] = share.get(key, 0) + 1


class Timer:
    """Reads a crawl at its start, at an interval and at its end. Readings never overlap, and go on after an error."""

    def __init__(self, seconds: float, read: Callable[[], Awaitable[None]]) -> None:
        self._seconds = seconds
        self._read = read
        self._loop = LoopingCall(lambda: as_deferred(self._attempt()))
        self._has_failed = False

    async def start(self) -> None:
        """Take the first reading, and start the interval. Under Redis it tells the workers that they are watched."""
        await self._attempt()
        self._ended = self._loop.start(self._seconds, now=False)

    async def finish(self) -> None:
        if self._loop.running:
            self._loop.stop()
            await wait_for(self._ended)
        await self._attempt()

    def cancel(self) -> None:
        if self._loop.running:
            self._loop.stop()

    async def _attempt(self) -> None:
        try:
            await self._read()
        except Exception:
            if not self._has_failed:
                self._has_failed = True
                logger.exception("Cannot read the crawl's series. This is logged only once")
