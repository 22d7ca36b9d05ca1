"""The contract between a recorder and the place where a crawl is kept: SQLite, a parent process or Redis."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.capabilities import stateless
from crawlframe._internal.components import name_of
from crawlframe._internal.waiting import spawn
from crawlframe.frontier import Lease, Ordering
from crawlframe.frontier.codec import Codec
from crawlframe.http import Request
from crawlframe.interfaces import ICheckpointed
from crawlframe.jobs.base import Job
from crawlframe.jobs.outcome import Child, Outcome, Task
from crawlframe.jobs.recorder import Recorder
from crawlframe.jobs.units import Step

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.jobs.store import JobStore
    from crawlframe.readers.urllist.store import UrlList

logger = logging.getLogger("crawlframe.jobs")


class Coordinator(Job, ABC):
    """A job that leases requests to the recorder, and takes the outcome of each unit of work whole or not at all."""

    recorder: Recorder
    store: JobStore
    database: Any = None  # that of `store`, if this process keeps anything there
    # From `open_queue` on. Requests are leased from `queue`, an `IFrontier` whose `hold` takes an unserializable one
    # with its unit. Every other lease has a `Task` as its ticket. `seen` is the dupe filter's set.
    queue: Any
    seen: Any
    writes_feeds = True  # false: another process does
    keeps_failures = True  # a failed request may run again, so outcomes need `item_keys`
    can_postpone = False  # an incomplete unit waits for the next run, and is not tried again in this one
    spill_folder: Path | None = None  # where the many items of one request wait. None: the system's temporary folder
    crawl_stats: dict[str, Any] | None = None  # while closing: the whole crawl's, if the crawler's are only its own
    start_list: UrlList | None = None  # of --urls
    has_requeued_failures = False  # since its last run, every request that had failed was queued again

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.codec = Codec(crawler.spider)
        self.request_codec: Any = self.codec  # has `encode` and `decode`
        self.recorder = Recorder(self)
        self.resuming = False  # an earlier run left it unfinished
        self.finished_before = False
        self.has_begun = False
        self.has_run_dry = False  # it is closing because nothing is left to do
        self.is_broken = False  # nothing more will be saved
        self.is_delivered = True  # a component sets this to false while it still owes something, such as a feed
        self.item_writers: list[Callable[[Any], None]] = []  # each is called with the items of committed units
        self.note_readers: list[Callable[[Any], None]] = []  # and each of these with their notes
        self._joined: list[Any] = []

    # The contract

    @abstractmethod
    def open(self) -> Awaitable[None] | None:
        """Take up the job, or raise to refuse it. Nothing is read or written before this."""

    @abstractmethod
    def open_queue(self, ordering: Ordering, dupefilter: Any) -> None:
        """Set `queue` and `seen`."""

    def lease(self, is_ready: Callable[[str], bool]) -> Lease | None:
        """Return the next request whose host is ready, if there is one."""
        lease: Lease | None = self.queue.lease(is_ready)
        return lease

    @abstractmethod
    async def lease_start(self, outcome: Outcome, key: bytes, output: Any) -> bool:
        """Return whether an output of `start()` with that key is still to do, and set the outcome's `start_key`."""

    @abstractmethod
    def enqueue(self, step: Step, child: Child, request: Request) -> bool:
        """Queue a child now, or add it to the outcome of the step's unit. False: an earlier attempt has queued it."""

    @abstractmethod
    async def claim_request(self, outcome: Outcome, lease: Lease, fingerprints: tuple[bytes, ...]) -> bool:
        """Return whether an unserializable request is new, and if so keep it from all other units."""

    @abstractmethod
    async def claim_key(self, outcome: Outcome, key: bytes) -> bool:
        """Return whether a key of `engine.claims` is free, and if so keep it from all other units."""

    @abstractmethod
    def release_key(self, outcome: Outcome, key: bytes) -> None:
        """Undo `claim_key`."""

    @abstractmethod
    def commit(self, outcome: Outcome) -> None:
        """Take all that a unit did and end its lease, now or soon. `deliver` its items once it cannot run again."""

    @abstractmethod
    def stop_saving(self) -> None:
        """Set `is_broken`. What is saved stands, and what was done since will be done again."""

    @abstractmethod
    def abandon(self, error: Exception) -> None:
        """Give up on this run, since it cannot be saved."""

    # The course of a step, for a coordinator that has a use for it

    def downloaded(self, task: Task) -> None:
        """The task has left the downloader."""

    def admit(self, step: Step | None) -> Awaitable[None] | None:
        """Return what to wait for before the step may run the spider's code, if anything."""
        return None

    def step_ended(self, step: Step) -> None:
        """It runs no more code. If it was its unit's last, the outcome has been committed."""

    def committed_state(self, state: Any) -> Any:
        """Return `spider.state` as a checkpoint is to have it: without the changes of the units that will run again."""
        return state

    # What all coordinators share

    def refuse(self, problem: str) -> None:
        """Give up on this run, since its result would not be that of a plain crawl."""
        if not self.is_broken:
            self.stop_saving()
            refuse(self.crawler, problem)

    def open_frontier(self, ordering: Ordering, dupefilter: Any) -> Recorder:
        """Return the frontier for the scheduler to use."""
        self.open_queue(ordering, dupefilter)
        if hasattr(dupefilter, "keep_in"):
            dupefilter.keep_in(self.seen)
        self.crawler.signals.connect(self.recorder.keep_foreign_item, signals.item_scraped)
        return self.recorder

    def deliver(self, outcome: Outcome) -> None:
        """Hand the items of a unit that is done to the feeds, and to the receivers of `item_settled`."""
        for item in outcome.items.release() if outcome.items else ():
            for write in self.item_writers:
                write(item)
            self.crawler.signals.send_catch_log(signals.item_settled, item=item, spider=self.crawler.spider)
        for note in outcome.notes.release() if outcome.notes else ():
            for read in self.note_readers:
                read(note)

    def join(self, component: Any) -> None:
        """Put an `ICheckpointed` object in the checkpoints that is not itself a component of the crawl."""
        self._joined.append(component)

    def components(self) -> list[Any]:
        """Return all that may keep the contract `ICheckpointed`."""
        crawler, engine = self.crawler, self.crawler.engine
        downloader_chain = getattr(engine.downloader, "middleware", None)
        managers = (crawler.extensions, downloader_chain, engine.scraper.spidermw, engine.scraper.itemproc)
        return [
            *(each for manager in managers for each in getattr(manager, "middlewares", ())),
            *(engine.scheduler, engine.scheduler.df, *self._joined),
            *filter(ICheckpointed.providedBy, [crawler.spider]),  # its callbacks can have any name
        ]

    def warn_of_filter(self, dupefilter: Any, consequence: str) -> None:
        if not stateless.holds_for(dupefilter):
            self.log(logging.WARNING, "The job cannot save what %s has seen, so %s", name_of(dupefilter), consequence)

    def log(self, level: int, message: str, *args: object) -> None:
        logger.log(level, message, *args, extra={"spider": self.crawler.spider})


def refuse(crawler: Crawler, problem: str) -> None:
    """Close a crawl with status 1. Only the first problem is shown, since the others tend to follow from it."""
    if crawler.verdict.problem is None:
        logger.error("%s", problem, extra={"spider": crawler.spider})
    crawler.verdict.fail(problem)
    spawn(crawler.engine.stop_async("job_error"))
