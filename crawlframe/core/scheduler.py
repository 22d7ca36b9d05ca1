"""The default scheduler: a dupe filter in front of the frontier, which hands out only what can be sent now."""

from __future__ import annotations

import time
from abc import ABCMeta
from typing import TYPE_CHECKING, Any

from crawlframe._internal.capabilities import ignores_repeats
from crawlframe._internal.components import load_component, name_of, required_methods
from crawlframe._internal.tracebacks import blame
from crawlframe.frontier import Lease, Ordering
from crawlframe.frontier.delays import NOT_BEFORE
from crawlframe.frontier.memory import MemoryFrontier
from crawlframe.http import Request
from crawlframe.http.urls import origin_of
from crawlframe.interfaces import IDupeFilter, IScheduler
from crawlframe.settings import BaseSettings, Settings
from crawlframe.utils.misc import load_object

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider


class BaseSchedulerMeta(ABCMeta):
    """Makes `isinstance(x, BaseScheduler)` true of whatever has a scheduler's methods."""

    def __subclasscheck__(cls, subclass: type) -> bool:
        if cls is not BaseScheduler:
            return super().__subclasscheck__(subclass)
        return all(hasattr(subclass, name) for name in required_methods(IScheduler))

    def __instancecheck__(cls, instance: object) -> bool:
        return issubclass(type(instance), cls)


class BaseScheduler(metaclass=BaseSchedulerMeta):
    """A starting point for a scheduler. See `interfaces.IScheduler`."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Any:
        return cls()

    def open(self, spider: Spider) -> Any:
        return None

    def close(self, reason: str) -> Any:
        return None

    def has_pending_requests(self) -> bool:
        raise NotImplementedError

    def enqueue_request(self, request: Request) -> bool:
        raise NotImplementedError

    def next_request(self) -> Request | None:
        raise NotImplementedError


@ignores_repeats("enqueue_request")
class Scheduler(BaseScheduler):
    """The default scheduler: a dupe filter before a frontier.

    In a job, the queue and the seen set are the job's.

    The queue classes name an order, as in `squeues`. `jobdir`, `logunser` and `pqclass` are accepted from subclasses,
    and not needed.
    """

    def __init__(
        self,
        dupefilter: Any,
        jobdir: str | None = None,
        dqclass: Any = None,
        mqclass: Any = None,
        logunser: bool = False,
        stats: Any = None,
        pqclass: Any = None,
        crawler: Crawler | None = None,
        start_dqclass: Any = None,
        start_mqclass: Any = None,
    ) -> None:
        self.df = dupefilter
        self.stats = stats
        self.crawler = crawler
        self._job = crawler.job if crawler else None
        classes = (dqclass, start_dqclass) if self._job else (mqclass, start_mqclass)
        self._ordering = _ordering(crawler.settings if crawler else Settings(), *classes, on_disk=bool(self._job))
        self.frontier: Any = MemoryFrontier(self._ordering)
        self._downloader: Any = None
        self._offered: Lease | None = None
        self._engine: Any = None
        self._next_due: float | None = None  # of the first delayed request
        self._alarm: Any = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Scheduler:
        dupefilter = load_component(crawler, "DUPEFILTER_CLASS", IDupeFilter)
        return cls(dupefilter=dupefilter, stats=crawler.stats, crawler=crawler)

    def open(self, spider: Spider) -> Any:
        self.spider = spider
        # Without an engine, or with a downloader that has no slots, every host is always ready.
        engine = self._engine = vars(self.crawler).get("engine") if self.crawler else None
        if engine is not None and hasattr(type(engine.downloader), "admits"):
            self._downloader = engine.downloader
        if self._job is not None:
            self.frontier = self._job.open_frontier(self._ordering, self.df)
            self._next_due = 0.0  # an earlier run may have left some
        # Monitoring extensions take the length of the queue in memory, and of that on disk if there is one.
        self.mqs: Any = () if self._job else self.frontier
        self.dqs: Any = self.frontier if self._job else None
        return self.df.open() if hasattr(self.df, "open") else None

    def close(self, reason: str) -> Any:
        self._set_alarm(None)
        return self.df.close(reason) if hasattr(self.df, "close") else None

    def __len__(self) -> int:
        return len(self.frontier)

    def has_pending_requests(self) -> bool:
        return len(self) > 0

    def enqueue_request(self, request: Request) -> bool:
        if not request.dont_filter and self.df.request_seen(request):
            if hasattr(self.df, "log"):
                self.df.log(request, self.spider)
            return False
        host = self._downloader.get_slot_key(request) if self._downloader else origin_of(request.url).host
        if self.frontier.add(request, host) is False:  # a job knows it from an earlier run
            return False
        if (due := request.meta.get(NOT_BEFORE)) is not None:
            self.expect(due)
        self._count("scheduler/enqueued", "scheduler/enqueued/memory")
        return True

    def next_request(self) -> Request | None:
        if self._offered is not None:  # a subclass passed it over
            self.frontier.ack(self.take_lease())
        if self._next_due is not None and self._next_due <= (now := self._now()):
            self._set_alarm(self.frontier.admit_due(now))
        self._offered = self.frontier.lease(self._is_ready)
        if self._offered is None:
            return None
        self._count("scheduler/dequeued", "scheduler/dequeued/memory")
        return self._offered.request

    def _now(self) -> float:
        return float(self._engine.clock.seconds()) if self._engine else time.time()

    def expect(self, due: float) -> None:
        """Record that the frontier has a request that is delayed until then."""
        if self._next_due is None or due < self._next_due:
            self._set_alarm(due)

    def _set_alarm(self, due: float | None) -> None:
        """Have the engine woken when the first delayed request falls due."""
        if self._alarm is not None and self._alarm.active():
            self._alarm.cancel()
        self._next_due = due
        if due is not None and self._engine is not None:
            self._alarm = self._engine.clock.callLater(max(due - self._now(), 0), self._engine.wake)

    def _count(self, total: str, in_memory: str) -> None:
        if self.stats is not None:
            self.stats.inc_value(total)
            if self._job is None:  # a job counts by where each request lies
                self.stats.inc_value(in_memory)

    def take_lease(self) -> Lease | None:
        """Return the lease of the request that `next_request` just gave. The caller owes an `ack`."""
        lease, self._offered = self._offered, None
        return lease

    def ack(self, lease: Lease) -> None:
        self.frontier.ack(lease)

    def _is_ready(self, host: str) -> bool:
        return self._downloader is None or bool(self._downloader.admits(host, self._wake))

    def _wake(self, host: str) -> None:
        assert self.crawler is not None
        self.frontier.wake(host)
        self.crawler.engine.wake()


def _ordering(settings: BaseSettings, queue: Any, start_queue: Any, *, on_disk: bool) -> Ordering:
    return Ordering(
        _newest_first(settings, "SCHEDULER_{}_QUEUE", queue, on_disk) is not False,
        _newest_first(settings, "SCHEDULER_START_{}_QUEUE", start_queue, on_disk),
    )


def _newest_first(settings: BaseSettings, pattern: str, given: Any, on_disk: bool) -> bool | None:
    """A job follows the memory queue's setting unless the disk queue's is set."""
    name = pattern.format("DISK" if on_disk and settings.getpriority(pattern.format("DISK")) else "MEMORY")
    if not (queue := given or settings[name]):
        return None
    with blame(f"Cannot use {name_of(queue)} (from {name})"):
        order = getattr(load_object(queue), "newest_first", None)
        if order is None:
            raise ValueError("name a queue of crawlframe.squeues, such as FifoMemoryQueue or LifoMemoryQueue")
    return bool(order)
