"""`SqliteCoordinator`: a crawl with a JOBDIR, from taking the directory to the last checkpoint."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from crawlframe._internal.tracebacks import blame, explain
from crawlframe._internal.waiting import get_reactor, spawn, switch_observers, taskless
from crawlframe.exceptions import JobError
from crawlframe.frontier import Lease, Ordering
from crawlframe.frontier.database import as_text
from crawlframe.frontier.seen import SeenTable
from crawlframe.frontier.sqlite import Row, SqliteFrontier
from crawlframe.http import Request
from crawlframe.jobs.arguments import argument_conflict, record_arguments
from crawlframe.jobs.backoffs import KeptBackOffs
from crawlframe.jobs.checkpoints import Checkpoints
from crawlframe.jobs.coordinator import Coordinator
from crawlframe.jobs.journal import StateJournal
from crawlframe.jobs.logins import Logins
from crawlframe.jobs.outcome import Child, Outcome, Task
from crawlframe.jobs.outputs import START, Outputs
from crawlframe.jobs.participants import Constant, Participants, is_checkpointed
from crawlframe.jobs.report import REQUEUED
from crawlframe.jobs.startlist import check_start_list
from crawlframe.jobs.stats import KeptStats
from crawlframe.jobs.store import JobStore
from crawlframe.jobs.units import Step, current_step

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_ARGUMENTS = "spider arguments"
_ANY_FAILED = "SELECT 1 FROM requests WHERE state = 'failed' LIMIT 1"


class SqliteCoordinator(Coordinator):
    """Every change goes into one open transaction, which a checkpoint commits. A task's id is its frontier's lease."""

    queue: SqliteFrontier
    seen: SeenTable
    logins: Logins
    can_postpone = True

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.name = str(crawler.settings["JOBDIR"])
        self.store = JobStore(self.name)
        self.checkpoints = Checkpoints(self, get_reactor())
        self.spill_folder = self.store.directory
        self._done: Counter[str] = Counter()  # by host, since the last checkpoint
        self._with_records: set[int] = set()  # the origins of open units that have children on record
        self._unreadable: set[str] = set()
        self._has_saved = False
        self._has_undone = False  # some units are left to the next run
        self.journal = StateJournal(None, self.codec, self._enter)
        self._clears = crawler.settings.getbool("JOBDIR_CLEAR_ON_FINISH")

    # Opening

    def open(self) -> None:
        self.database, status = self.store.open(self.crawler.spider)
        self.participants = Participants(self.database, self.codec)
        self.resuming = status.state in ("running", "stopped")
        self.logins = Logins(self)
        self.finished_before = status.state == "finished"
        self.has_requeued_failures = status.reason == REQUEUED and not self.database.rows(_ANY_FAILED)
        if conflict := argument_conflict(self.crawler, self.recorded(_ARGUMENTS), afresh="name another folder"):
            raise self.store.refusal(conflict)
        self.join(Constant(_ARGUMENTS, record_arguments(self.crawler)))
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

    def recorded(self, name: str, *, even_if_finished: bool = False) -> Any:
        """Return the snapshot of that name that an unfinished job holds, or None."""
        is_wanted = self.resuming or even_if_finished
        rows = self.database.rows("SELECT data FROM snapshots WHERE name = ?", (name,)) if is_wanted else []
        with blame(f"Cannot restore the {name} from the job directory"):
            return self.codec.loads(rows[0][0]) if rows else None

    def _warn_of_absent_workers(self) -> None:
        had, has = len(self.store.worker_directories()), getattr(self.crawler, "worker_count", 0)
        if has < had:
            message = (
                "The job has had %d workers, and this run has %d. It gets all the requests and feeds, but not the "
                "spider.state or the pipelines' snapshots of the workers that it lacks"
            )
            self.log(logging.WARNING, message, had, has)

    def open_queue(self, ordering: Ordering, dupefilter: Any) -> None:
        self.queue, self.seen = SqliteFrontier(self.database, self.codec, ordering), SeenTable(self.database)
        self.queue.on_unreadable = self._report_unreadable
        self._outputs = Outputs(self.database)
        if not (hasattr(dupefilter, "keep_in") or is_checkpointed(dupefilter)):
            advice = "Derive it from RFPDupeFilter, or give it snapshot() and restore()"
            self.warn_of_filter(dupefilter, f"after a stop pages may be lost or scraped twice. {advice}")

    def _report_unreadable(self, reason: str) -> None:
        self.crawler.verdict.fail()
        if reason not in self._unreadable:
            self._unreadable.add(reason)
            self.log(logging.ERROR, "%s. It is set aside as failed", reason)

    def restore(self) -> None:
        own = KeptStats(self.crawler.stats, self.codec), KeptBackOffs(self), self.logins
        self.participants.enrol([*own, *self.components()], resuming=self.resuming)

    @taskless
    async def begin(self) -> None:
        """Save once before the first request, so that each feed's start is on record before it is written to."""
        self.database.on_error = self.abandon
        self.journal = StateJournal(self.crawler.spider, self.codec, self._enter)
        switch_observers.append(self._note_switch)
        await self.checkpoints.save()
        self.has_begun = not self.is_broken
        if self.has_begun:
            self.checkpoints.repeat()

    # Units of work

    def lease(self, is_ready: Callable[[str], bool]) -> Lease | None:
        if self.logins.holds_queue or (lease := self.queue.lease(is_ready)) is None:
            return None
        self.logins.leased(lease.request)
        row = lease.ticket
        self.crawler.stats.inc_value(f"scheduler/dequeued/{'disk' if isinstance(row, Row) else 'memory'}")
        if not isinstance(row, Row):
            return lease
        task = Task(lease, lease.host, self._outputs.keys_of(row.origin), row.failed_before)
        return Lease(lease.request, lease.host, task)

    async def lease_start(self, outcome: Outcome, key: bytes, output: Any) -> bool:
        with suppress(JobError):  # reported, and the crawl is closing
            outcome.start_key = self._outputs.meet(START, key)
        return outcome.start_key is not None

    def enqueue(self, step: Step, child: Child, request: Request) -> bool:
        """A child is queued at once if it will be recognised when its unit runs again, or else when that ends."""
        self.logins.note_child(step, request)
        outcome = step.unit.outcome
        origin = _origin_of(outcome) if step.is_first else None
        if outcome.handed_on:  # the unit ends before any checkpoint can come
            self._store(child, origin)
        elif child.fingerprints:  # the seen set knows it
            self._store(child)
        elif origin is not None or not self.has_begun:  # one from `spider_opened` counts as a start request
            if (output := self._outputs.meet(origin or START, self._fingerprint(request))) is not None:
                self._outputs.record(output)
                self._store(child)
            if origin is not None:
                self._with_records.add(origin)
            return output is not None
        else:  # requests in memory run in another order each time, so their children could not be told apart
            outcome.children.append(child)
        return True

    def _fingerprint(self, request: Request) -> bytes:
        fingerprint: bytes = self.crawler.request_fingerprinter.fingerprint(request)
        return fingerprint

    def _store(self, child: Child, origin: int | None = None) -> None:
        self.seen.save(child.fingerprints)
        self.queue.store(child.host, child.record, child.priority, child.is_start, child.not_before, origin)
        self.crawler.stats.inc_value("scheduler/enqueued/disk")

    async def claim_request(self, outcome: Outcome, lease: Lease, fingerprints: tuple[bytes, ...]) -> bool:
        """The dupe filter has just asked the seen set, and no other process has a say."""
        if step := current_step():
            self.logins.note_child(step, lease.request)
        self.seen.unsaved.update(fingerprints)
        outcome.claimed += fingerprints
        self.crawler.stats.inc_value("scheduler/enqueued/memory")
        return True

    async def claim_key(self, outcome: Outcome, key: bytes) -> bool:
        if is_free := key not in self.seen:
            self.seen.unsaved.add(key)
        return is_free

    def release_key(self, outcome: Outcome, key: bytes) -> None:
        self.seen.unsaved.discard(key)

    @taskless
    async def admit(self, step: Step | None) -> None:
        if step is not None and step.lease is None:  # `start()` has just yielded its item
            self.journal.note(step.unit.outcome)
        await self.checkpoints.admit(step)
        if step is not None:
            self.journal.note(step.unit.outcome, is_about_to_run=True)

    def _note_switch(self) -> None:
        if self.journal.is_used:
            step = current_step()
            self.journal.note(step.unit.outcome if step and step.unit in self.recorder.open_units else None)

    def step_ended(self, step: Step) -> None:
        self.logins.step_ended(step)
        if step.unit.open_steps:
            self.journal.note(step.unit.outcome)
        elif self.journal.is_holding and not len(self.queue) and not self.recorder.open_units:
            self.checkpoints.release_held()  # the crawl is about to be idle, and they may have children
        self.checkpoints.step_ended(step)

    def committed_state(self, state: Any) -> Any:
        return self.journal.committed_state(state)

    def commit(self, outcome: Outcome) -> None:
        if self.is_broken:
            return
        self._has_undone |= not outcome.is_complete
        if not outcome.is_complete or self.checkpoints.puts_off(outcome):  # it counts as open in the checkpoint
            self.journal.note(outcome)
        elif not self.journal.holds(outcome):
            self._enter(outcome)

    def _enter(self, outcome: Outcome) -> None:
        """Nothing in here waits, so a checkpoint has all of the outcome or none."""
        if self.is_broken:
            return
        with suppress(JobError):  # reported, and the crawl is closing
            try:
                self.deliver(outcome)
            except Exception as error:
                self.abandon(error)
            self.seen.save((*outcome.claimed, *outcome.keys))
            for child in outcome.children:
                self._store(child)
            self._done.update(outcome.done_hosts)
            for failure in outcome.failures:
                self.queue.note_failure(*failure)
            if outcome.task is not None:
                self._end_task(outcome, outcome.task)
            elif outcome.start_key is not None and outcome.reason is None:
                self._outputs.record(outcome.start_key)  # or else only the next run can bring it back

    def _end_task(self, outcome: Outcome, task: Task) -> None:
        """End the lease. The record of a unit's outputs is kept for as long as its request may run again."""
        origin = task.id.ticket.origin
        if outcome.reason is not None:
            self._outputs.record_all(origin, outcome.item_keys)
        if task.known_items or origin in self._with_records:
            self._with_records.discard(origin)
            self._outputs.rewind(origin)
            if outcome.reason is None and not outcome.handed_on:
                self._outputs.forget(origin)
        if outcome.reason is None:
            self.queue.ack(task.id)
        else:
            self.queue.fail(task.id, outcome.reason)

    # Saving

    def save(self, state: str, reason: str | None = None) -> None:
        if not self.store.path.exists():  # SQLite would go on writing to a file that nobody can find
            raise JobError(f"{self.store.path.name} was moved or removed")
        self.seen.save(self.seen.take_fresh())  # a filter may have been told of requests that never came here
        self.database.run_many(
            "INSERT INTO done VALUES (?, ?) ON CONFLICT (host) DO UPDATE SET count = count + excluded.count",
            self._done.items(),
        )
        self._done.clear()
        self.database.run("UPDATE job SET state = ?, reason = ?, saved_at = ?", (state, reason, time.time()))
        self.database.commit()
        self._has_saved = True

    def abandon(self, error: Exception) -> None:
        if self.is_broken:
            return
        self.stop_saving()
        self.crawler.verdict.fail()
        message = "Cannot save the job in %s: %s\nIts last checkpoint stands. Mend that, and run the same command again"
        self.log(logging.ERROR, message, self.name, explain(error))
        spawn(self.crawler.engine.stop_async("job_error"))

    @taskless
    async def save_before_closing(self, *, ran_dry: bool) -> None:
        self.has_run_dry = ran_dry and not (len(self.queue) or self._has_undone or self.recorder.open_units)
        self.checkpoints.stop()
        if self.has_begun and not self.is_broken:
            await self.checkpoints.save()

    def close(self, reason: str) -> None:
        """Save what changed while the components closed, and say where the job stands."""
        if not self.has_begun or self.is_broken:
            return
        is_finished = self.has_run_dry and self.is_delivered and not len(self.queue)
        try:
            ((stored, failed),) = self.database.rows("SELECT count(*), total(state = 'failed') FROM requests")
            self.participants.snapshot(closed=True)
            self.save("finished" if is_finished else "stopped", as_text(reason))
            self.participants.committed()
            if is_finished and self._clears:
                self.store.clear()
                return
        except Exception as error:
            self.abandon(error)
            return
        if held := sum(unit.outcome.items.count for unit in self.recorder.open_units if unit.outcome.items):
            message = "%d items are not written yet: they follow from requests that cannot be stored, which run again"
            self.log(logging.WARNING, message, held)
        if failed:
            self.log(logging.WARNING, "%d of the job's requests failed. See: crawlframe job %s", failed, self.name)
        if not is_finished:
            message = "The job is saved in %s with %d requests queued. Run the same command to resume it"
            self.log(logging.WARNING, message, self.name, stored - failed)

    def release(self) -> None:
        self.stop_saving()
        if self.crawler.failed and not self._has_saved:
            self.store.take_back()
        self.store.close()

    def stop_saving(self) -> None:
        self.is_broken = True
        self.checkpoints.stop()
        with suppress(ValueError):
            switch_observers.remove(self._note_switch)
        self.store.roll_back()


def _origin_of(outcome: Outcome) -> int | None:
    """Return what a task's outputs are recorded under: the id of the request that it is a retry or redirect of."""
    return None if outcome.task is None else outcome.task.id.ticket.origin
