"""`Job`: the life of a crawl with a JOBDIR, from taking the directory to the last checkpoint."""

from __future__ import annotations

import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.exceptions import JobError
from crawlframe.frontier import Ordering
from crawlframe.frontier.codec import Codec
from crawlframe.frontier.database import as_text
from crawlframe.jobs.base import BaseJob
from crawlframe.jobs.checkpoints import Checkpoints
from crawlframe.jobs.claims import Claims
from crawlframe.jobs.ledger import Ledger
from crawlframe.jobs.outputs import START
from crawlframe.jobs.participants import Participants, is_checkpointed
from crawlframe.jobs.report import REQUEUED
from crawlframe.jobs.startlist import check_start_list
from crawlframe.jobs.stats import KeptStats
from crawlframe.jobs.store import JobStore
from crawlframe.jobs.units import current_step, within
from crawlframe.tracebacks import explain
from crawlframe.waiting import get_reactor, spawn, taskless

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_ANY_FAILED = "SELECT 1 FROM requests WHERE state = 'failed' LIMIT 1"


class Job(BaseJob):
    ledger: Ledger

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.name = str(crawler.settings["JOBDIR"])
        self.store = JobStore(self.name)
        self.checkpoints = Checkpoints(self, get_reactor())
        self._has_saved = False
        self._clears = crawler.settings.getbool("JOBDIR_CLEAR_ON_FINISH")

    # Opening

    def open(self) -> None:
        self.codec = Codec(self.crawler.spider)
        self.database, status = self.store.open(self.crawler.spider)
        self.participants = Participants(self.database, self.codec)
        self.resuming = status.state in ("running", "stopped")
        self.finished_before = status.state == "finished"
        self.has_requeued_failures = status.reason == REQUEUED and not self.database.rows(_ANY_FAILED)
        check_start_list(self, self.start_list)
        if self.resuming:
            how = "was cut off" if status.state == "running" else f"stopped ({status.reason})"
            self.log(logging.INFO, "Resuming the job in %s, which %s at %s", self.name, how, status.saved)
            self._warn_of_absent_workers()
        elif self.finished_before:
            message = (
                "The job in %s finished at %s. Its start requests run again, but what it has seen stays seen. "
                "To start afresh, remove that folder, or set JOBDIR_CLEAR_ON_FINISH to have it removed each time"
            )
            self.log(logging.WARNING, message, self.name, status.saved)
            self.database.run("DELETE FROM outputs WHERE origin = ?", (START,))

    def _warn_of_absent_workers(self) -> None:
        had, has = len(self.store.worker_directories()), getattr(self.crawler, "worker_count", 0)
        if has < had:
            message = (
                "The job has had %d workers, and this run has %d. It gets all the requests and feeds, but not the "
                "spider.state or the pipelines' snapshots of the workers that it lacks"
            )
            self.log(logging.WARNING, message, had, has)

    def open_frontier(self, ordering: Ordering, dupefilter: Any) -> Ledger:
        self.ledger = Ledger(self, ordering)
        if hasattr(dupefilter, "keep_in"):
            dupefilter.keep_in(self.ledger.seen)
        elif not is_checkpointed(dupefilter):
            advice = "Derive it from RFPDupeFilter, or give it snapshot() and restore()"
            self.warn_of_filter(dupefilter, f"after a stop pages may be lost or scraped twice. {advice}")
        self.crawler.signals.connect(self.ledger.hold_item, signals.item_scraped)
        return self.ledger

    def make_claims(self) -> Claims:
        return Claims(self.ledger.seen)

    def restore(self) -> None:
        self.participants.enrol([KeptStats(self.crawler.stats, self.codec), *self.components()], resuming=self.resuming)

    @taskless
    async def begin(self) -> None:
        """Save once before the first request, so that each feed's start is on record before it is written to."""
        self.database.on_error = self.abandon
        await self.checkpoints.save()
        self.has_begun = not self.is_broken
        if self.has_begun:
            self.checkpoints.repeat()

    # What the engine tells it of the work under way

    @taskless
    async def admit(self) -> None:
        await self.checkpoints.admit(current_step())

    @taskless
    async def work_on_item(self, item: Any, work: Coroutine[Any, Any, bool]) -> None:
        await self.ledger.process_item(current_step(), item, work)

    @taskless
    async def work_on_start(self, output: Any, work: Coroutine[Any, Any, Any]) -> None:
        step = None
        with suppress(JobError):
            step = self.ledger.begin_start(output)
        if step is None:
            work.close()
            return
        try:
            if step.successor is None:  # a request is queued at once, along with what `start()` did to the state
                await self.checkpoints.admit(step)
            await within(step, work)
        finally:
            self.ledger.end(step)

    # Saving

    def commit(self, state: str, reason: str | None = None) -> None:
        if not self.store.path.exists():  # SQLite would go on writing to a file that nobody can find
            raise JobError(f"{self.store.path.name} was moved or removed")
        self.ledger.write_counts()
        self.database.run("UPDATE job SET state = ?, reason = ?, saved_at = ?", (state, reason, time.time()))
        self.database.commit()
        self._has_saved = True

    def abandon(self, error: Exception) -> None:
        if self.is_broken:
            return
        self._stop_saving()
        self.crawler.failed = True
        message = "Cannot save the job in %s: %s\nIts last checkpoint stands. Mend that, and run the same command again"
        self.log(logging.ERROR, message, self.name, explain(error))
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
            ((stored, failed),) = self.database.rows("SELECT count(*), total(state = 'failed') FROM requests")
            self.participants.snapshot(closed=True)
            self.commit("finished" if is_finished else "stopped", as_text(reason))
            self.participants.committed()
            if is_finished and self._clears:
                self.store.clear()
                return
        except Exception as error:
            self.abandon(error)
            return
        if self.ledger.held_items:
            message = "%d items are not written yet: they follow from requests that cannot be stored, which run again"
            self.log(logging.WARNING, message, self.ledger.held_items)
        if failed:
            self.log(logging.WARNING, "%d of the job's requests failed. See: crawlframe job %s", failed, self.name)
        if not is_finished:
            message = "The job is saved in %s with %d requests queued. Run the same command to resume it"
            self.log(logging.WARNING, message, self.name, stored - failed)

    def release(self) -> None:
        self._stop_saving()
        if self.crawler.failed and not self._has_saved:
            self.store.take_back()
        self.store.close()

    def _stop_saving(self) -> None:
        self.is_broken = True
        self.checkpoints.stop()
        self.store.roll_back()
