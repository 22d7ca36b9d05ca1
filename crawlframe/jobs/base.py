"""What the engine expects of `crawler.job`, and the part of it that does not depend on where the crawl is kept."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from crawlframe.components import name_of
from crawlframe.exceptions import IgnoreRequest, is_failure
from crawlframe.frontier import Lease, Ordering
from crawlframe.http import Request
from crawlframe.interfaces import ICheckpointed
from crawlframe.jobs.units import current_step, within
from crawlframe.redaction import redact
from crawlframe.tracebacks import describe

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.frontier.codec import Codec
    from crawlframe.jobs.claims import BaseClaims
    from crawlframe.jobs.store import JobStore
    from crawlframe.spiders.urllist.store import UrlList

logger = logging.getLogger("crawlframe.jobs")

_LONGEST_REASON = 500


class BaseJob(ABC):
    """The methods stand in the order in which they are called. Nothing is read or written before `open`."""

    store: JobStore
    codec: Codec
    engine_class: Any = None  # in place of the ordinary engine
    writes_feeds = True  # false: another process does
    crawl_stats: dict[str, Any] | None = None  # while closing: the whole crawl's, if the crawler's are only its own
    start_list: UrlList | None = None  # of --urls
    has_requeued_failures = False  # since its last run, every request that had failed was queued again
    is_saving = False  # the engine sends nothing meanwhile

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.resuming = False  # an earlier run left it unfinished
        self.finished_before = False
        self.has_begun = False
        self.has_run_dry = False  # it is closing because nothing is left to do
        self.is_broken = False  # nothing more will be saved
        self.is_delivered = True  # a component sets this to false while it still owes something, such as a feed
        self._joined: list[Any] = []

    def join(self, component: Any) -> None:
        """Put an `ICheckpointed` object in the checkpoints that is not itself a component of the crawl."""
        self._joined.append(component)

    @abstractmethod
    def open(self) -> Any:
        """Take up the job, or raise to refuse it. May wait."""

    @abstractmethod
    def open_frontier(self, ordering: Ordering, dupefilter: Any) -> Any:
        """Give an `IFrontier` whose `add` tells whether the request is new, and whose tickets are `Step`s."""

    @abstractmethod
    def make_claims(self) -> BaseClaims:
        """Give claims that hold for all processes and runs of the crawl."""

    @abstractmethod
    def restore(self) -> None:
        """Give the components their snapshots. They are built, and not yet open."""

    @abstractmethod
    async def begin(self) -> None:
        """The spider is open, and the first request is about to be sent."""

    def work_on(self, lease: Lease | None, work: Coroutine[Any, Any, None]) -> Coroutine[Any, Any, None]:
        return within(lease.ticket if lease else None, work)

    def hand_over(self, successor: Request) -> None:
        """The request at hand ends as this retry or redirect."""
        if step := current_step():
            step.successor, step.children = successor, 0

    @abstractmethod
    async def admit(self) -> None:
        """Wait until the spider's code may run."""

    @abstractmethod
    async def work_on_item(self, item: Any, work: Coroutine[Any, Any, bool]) -> None:
        """Run the pipelines' `work` on an item, unless an earlier attempt at its request gave the item too."""

    @abstractmethod
    async def work_on_start(self, output: Any, work: Coroutine[Any, Any, Any]) -> None:
        """Do the work for an output of `start()`, unless an earlier run has."""

    def note_failure(self, error: BaseException, *, may_recover: bool = False) -> None:
        """Mark the request at hand as failed, or with `may_recover`, unless its errback makes another instead."""
        if is_failure(error) and (step := current_step()) and (step.reason is None or step.may_recover):
            step.may_recover = may_recover
            status = getattr(getattr(error, "response", None), "status", None)
            is_status = status and not 200 <= status < 300 and isinstance(error, IgnoreRequest)
            step.reason = f"HTTP status {status}" if is_status else redact(describe(error))[:_LONGEST_REASON]

    @abstractmethod
    def abandon(self, error: Exception) -> None:
        """Give up on this run. What is saved stands, and what was done since will be done again."""

    @abstractmethod
    async def save_before_closing(self, *, ran_dry: bool) -> None:
        """No work is under way, and the components are still open."""

    @abstractmethod
    def close(self, reason: str) -> Any:
        """Save what changed while the components closed. May wait."""

    @abstractmethod
    def release(self) -> None:
        """Save nothing more, and let go of what is held. It is always called, and must not wait."""

    def components(self) -> list[Any]:
        """Give all that may keep the contract `ICheckpointed`."""
        crawler, engine = self.crawler, self.crawler.engine
        downloader_chain = getattr(engine.downloader, "middleware", None)
        managers = (crawler.extensions, downloader_chain, engine.scraper.spidermw, engine.scraper.itemproc)
        return [
            *(each for manager in managers for each in getattr(manager, "middlewares", ())),
            *(engine.scheduler, engine.scheduler.df, *self._joined),
            *filter(ICheckpointed.providedBy, [crawler.spider]),  # its callbacks can have any name
        ]

    def warn_of_filter(self, dupefilter: Any, consequence: str) -> None:
        if not getattr(dupefilter.request_seen, "is_stock", False):
            self.log(logging.WARNING, "The job cannot save what %s has seen, so %s", name_of(dupefilter), consequence)

    def log(self, level: int, message: str, *args: object) -> None:
        logger.log(level, message, *args, extra={"spider": self.crawler.spider})
