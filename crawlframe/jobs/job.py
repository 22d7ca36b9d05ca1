"""`Job`: the life of a crawl with a JOBDIR, from taking the directory to the last checkpoint."""

from __future__ import annotations

import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.components import name_of
from crawlframe.exceptions import CloseSpider, IgnoreRequest, JobError
from crawlframe.frontier import Lease, Ordering
from crawlframe.frontier.codec import Codec
from crawlframe.http import Request
from crawlframe.interfaces import ICheckpointed
from crawlframe.jobs.checkpoints import Checkpoints
from crawlframe.jobs.ledger import Ledger
from crawlframe.jobs.outputs import START
from crawlframe.jobs.participants import Participants, is_checkpointed
from crawlframe.jobs.stats import KeptStats
from crawlframe.jobs.store import JobStore
from crawlframe.jobs.units import current_step, within
from crawlframe.tracebacks import describe, explain
from crawlframe.waiting import get_reactor, spawn, taskless

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_LONGEST_REASON = 500


class Job:
    """Nothing is read or written before `open`."""

    ledger: Ledger

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.name = str(crawler.settings["JOBDIR"])
        self.store = JobStore(self.name)
        self.checkpoints = Checkpoints(self, get_reactor())
        self.resuming = False  # an earlier run left it unfinished
        self.finished_before = False
        self.has_begun = False
        self.has_run_dry = False  # it is closing because nothing is left to do
        self.is_broken = False  # nothing more will be saved
        self.is_delivered = True  # a component sets this to false while it still owes something, such as a feed
        self._joined: list[Any] = []
        self._clears = crawler.settings.getbool("JOBDIR_CLEAR_ON_FINISH")

    # Opening

    def join(self, component: Any) -> None:
        """Put an `ICheckpointed` object in the checkpoints that is not itself a component of the crawl."""
        self._joined.append(component)

    def open(self) -> None:
        self.codec = Codec(self.crawler.spider)
        self.database, status = self.store.open(self.crawler.spider)
        self.participants = Participants(self.database, self.codec)
        self.resuming = status.state in ("running", "stopped")
        self.finished_before = status.state == "finished"
        if self.resuming:
            how = "was cut off" if status.state == "running" else f"stopped ({status.reason})"
            self._log(logging.INFO, "Resuming the job in %s, which %s at %s", self.name, how, status.saved)
        elif self.finished_before:
            message = (
                "The job in %s finished at %s. Its start requests run again, but what it has seen stays seen. "
                "To start afresh, remove that folder, or set JOBDIR_CLEAR_ON_FINISH to have it removed each time"
            )
            self._log(logging.WARNING, message, self.name, status.saved)
            self.database.run("DELETE FROM outputs WHERE origin = ?", (START,))

    def open_frontier(self, ordering: Ordering, dupefilter: Any) -> Ledger:
        self.ledger = Ledger(self, ordering)
        if hasattr(dupefilter, "keep_in"):
            dupefilter.keep_in(self.ledger.seen)
        elif not is_checkpointed(dupefilter) and not getattr(dupefilter.request_seen, "is_stock", False):
            message = (
                "The job cannot save what %s has seen, so after a stop pages may be lost or scraped twice. "
                "Derive it from RFPDupeFilter, or give it snapshot() and restore()"
            )
            self._log(logging.WARNING, message, name_of(dupefilter))
        self.crawler.signals.connect(self.ledger.hold_item, signals.item_scraped)
        return self.ledger

    def restore(self) -> None:
        crawler, engine = self.crawler, self.crawler.engine
        downloader_chain = getattr(engine.downloader, "middleware", None)
        managers = (crawler.extensions, downloader_chain, engine.scraper.spidermw, engine.scraper.itemproc)
        components = [
            KeptStats(crawler.stats, self.codec),
            *(each for manager in managers for each in getattr(manager, "middlewares", ())),
            *(engine.scheduler, engine.scheduler.df, *self._joined),
            *filter(ICheckpointed.providedBy, [crawler.spider]),  # its callbacks can have any name
        ]
        self.participants.enrol(components, resuming=self.resuming)

    @taskless
    async def begin(self) -> None:
        """Save once before the first request, so that each feed's start is on record before it is written to."""
        self.database.on_error = self.abandon
        await self.checkpoints.save()
        self.has_begun = not self.is_broken
        if self.has_begun:
            self.checkpoints.repeat()

    # What the engine tells it of the work under way

    def work_on(self, lease: Lease | None, work: Coroutine[Any, Any, None]) -> Coroutine[Any, Any, None]:
        return within(lease.ticket if lease else None, work)

    @property
    def is_saving(self) -> bool:
        return self.checkpoints.gate is not None

    def hand_over(self, successor: Request) -> None:
        """The request at hand ends as this retry or redirect."""
        if step := current_step():
            step.successor, step.children = successor, 0

    @taskless
    async def admit(self) -> None:
        """Wait until the spider's code may run."""
        await self.checkpoints.admit(current_step())

    def work_on_item(self, item: Any, work: Coroutine[Any, Any, bool]) -> Coroutine[Any, Any, None]:
        return self.ledger.process_item(current_step(), item, work)

    @taskless
    async def work_on_start(self, output: Any, work: Coroutine[Any, Any, Any]) -> None:
        """Do the work for an output of `start()`, unless an earlier run has."""
        step = None
        with suppress(JobError):
            step = self.ledger.begin_start(output)
        if step is None:
            work.close()
            return
        try:
            await self.checkpoints.admit(step)
            await within(step, work)
        finally:
            self.ledger.end(step)

    def note_failure(self, error: BaseException, *, may_recover: bool = False) -> None:
        """Mark the request at hand as failed, or with `may_recover`, unless its errback makes another instead."""
        chosen = isinstance(error, CloseSpider) or (isinstance(error, IgnoreRequest) and not error.is_failure)
        if not chosen and (step := current_step()) and (step.reason is None or step.may_recover):
            step.may_recover = may_recover
            status = getattr(getattr(error, "response", None), "status", None)
            is_status = status and isinstance(error, IgnoreRequest)
            step.reason = f"HTTP status {status}" if is_status else describe(error)[:_LONGEST_REASON]

    # Saving

    def commit(self, state: str, reason: str | None = None) -> None:
        self.ledger.write_counts()
        self.database.run("UPDATE job SET state = ?, reason = ?, saved_at = ?", (state, reason, time.time()))
        self.database.commit()

    def abandon(self, error: Exception) -> None:
        """Give up on this run. The last checkpoint stands, and what was done since will be done again."""
        if self.is_broken:
            return
        self.release(keep_lock=True)
        self.crawler.failed = True
        message = "Cannot save the job in %s: %s\nIts last checkpoint stands. Mend that, and run the same command again"
        self._log(logging.ERROR, message, self.name, explain(error))
        spawn(self.crawler.engine.stop_async("job_error"))

    @taskless
    async def save_before_closing(self, *, ran_dry: bool) -> None:
        self.has_run_dry = ran_dry and not len(self.ledger)
        self.checkpoints.stop()
        if self.has_begun and not self.is_broken:
            await self.checkpoints.save()

    def close(self, reason: str) -> None:
        """Save what changed while the components closed, and say where the job stands."""
        if not self.has_begun or self.is_broken:
            return
        is_finished = self.has_run_dry and self.is_delivered and not len(self.ledger)
        try:
            ((failed,),) = self.database.rows("SELECT count(*) FROM requests WHERE state = 'failed'")
            self.participants.snapshot(closed=True)
            self.commit("finished" if is_finished else "stopped", reason)
            self.participants.committed()
            if is_finished and self._clears:
                self.store.clear()
                return
        except Exception as error:
            self.abandon(error)
            return
        if self.ledger.held_items:
            message = "%d items are not written yet: they follow from requests that cannot be stored, which run again"
            self._log(logging.WARNING, message, self.ledger.held_items)
        if failed:
            self._log(logging.WARNING, "%d of the job's requests failed. See: crawlframe job %s", failed, self.name)
        if not is_finished:
            message = "The job is saved in %s with %d requests queued. Run the same command to resume it"
            self._log(logging.WARNING, message, self.name, len(self.ledger))

    def release(self, *, keep_lock: bool = False) -> None:
        """Save nothing more."""
        self.is_broken = True
        self.checkpoints.stop()
        if keep_lock:
            self.database.close()
        else:
            self.store.close()

    def _log(self, level: int, message: str, *args: object) -> None:
        logger.log(level, message, *args, extra={"spider": self.crawler.spider})
