"""`Recorder`: follows each unit of work, and gives its coordinator the outcome when the last of it ends."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from crawlframe._internal.tracebacks import describe
from crawlframe._internal.waiting import begin, spawn, wait_for
from crawlframe.exceptions import IgnoreRequest, JobError, is_failure
from crawlframe.frontier import Lease
from crawlframe.frontier.codec import Unserializable
from crawlframe.frontier.delays import NOT_BEFORE
from crawlframe.http import Request
from crawlframe.jobs.base import BaseRecorder
from crawlframe.jobs.claims import claiming
from crawlframe.jobs.held import HeldItems
from crawlframe.jobs.outcome import Child, Outcome
from crawlframe.jobs.outputs import item_key
from crawlframe.jobs.sharing import Siblings, has_objects
from crawlframe.jobs.units import Step, Unit, current_step, within
from crawlframe.redaction import redact

if TYPE_CHECKING:
    from crawlframe.jobs.coordinator import Coordinator

_LONGEST_REASON = 500
_SIBLING_SECONDS = 0.5  # how long a callback that goes on can hold its children back
# In meta: what a request has used up of its retries and redirects.
_ATTEMPTS = ("retry_times", "blocked_times", "_proxy_moves", "redirect_times", "redirect_ttl")


class Recorder(BaseRecorder):
    """It is the scheduler's `IFrontier` too. Its `add` tells whether a request is new, and its tickets are steps."""

    def __init__(self, job: Coordinator) -> None:
        self._job = job
        self._crawler = job.crawler
        self._announced: Any = None
        self._has_warned = False
        self._of_start = Siblings()  # and of all else that no request has led to
        self.open_units: set[Unit] = set()

    # Units and steps

    def begin(self, outcome: Outcome) -> Step:
        """Open a unit, and return its first step. The caller owes an `end`."""
        unit = Unit(outcome)
        self.open_units.add(unit)
        return Step(unit)

    def step_at_hand(self) -> AbstractContextManager[Step]:
        """Return a context that gives the current step. What no request is known to have done is a unit by itself."""
        return nullcontext(step) if (step := current_step()) else self._lone_step()

    @contextmanager
    def _lone_step(self) -> Iterator[Step]:
        step = self.begin(Outcome())
        try:
            yield step
        finally:
            self.end(step)

    def end(self, step: Step) -> None:
        if step.siblings is not None:
            self._enqueue_waiting(step)
            if problem := step.siblings.check():
                self._job.refuse(problem)
        step.close()
        unit, lease = step.unit, step.lease
        outcome = unit.outcome
        if step.is_first:
            outcome.reason = step.reason
        elif lease is not None:
            self._job.queue.ack(lease)
            if step.reason is not None:
                outcome.failures.append((lease.host, lease.request.url, step.reason))
        if lease is not None and step.reason is None and not (step.successor and step.children):
            outcome.done_hosts.append(lease.host)
        self._commit_if_done(unit)
        self._job.step_ended(step)

    def _commit_if_done(self, unit: Unit) -> None:
        if not unit.open_steps:
            self.open_units.remove(unit)
            self._job.commit(unit.outcome)

    # The frontier

    def __len__(self) -> int:
        return len(self._job.queue)

    def wake(self, host: str) -> None:
        self._job.queue.wake(host)

    def admit_due(self, now: float) -> float | None:
        due: float | None = self._job.queue.admit_due(now)
        return due

    def lease(self, is_ready: Callable[[str], bool]) -> Lease | None:
        if (lease := self._job.lease(is_ready)) is None:
            return None
        if isinstance(lease.ticket, Unit):
            return Lease(lease.request, lease.host, Step(lease.ticket, lease))
        for key in _ATTEMPTS if lease.ticket.has_failed else ():
            lease.request.meta.pop(key, None)
        step = self.begin(Outcome(lease.ticket, lease.request.url))
        step.lease = step.unit.lease = lease
        step.siblings = Siblings.of(lease.request)
        return Lease(lease.request, lease.host, step)

    def ack(self, lease: Lease) -> None:
        self.end(lease.ticket)

    def add(self, request: Request, host: str) -> bool:
        with self.step_at_hand() as step:
            return self._add(step, request, host)

    def _add(self, step: Step, request: Request, host: str) -> bool:
        job, unit, meta = self._job, step.unit, request.meta
        fingerprints = tuple(job.seen.take_fresh())
        step.children += 1
        may_share = has_objects(request)
        problem = self._mark_shared(step, request) if may_share else None
        try:
            record = job.request_codec.encode(request)
        except Unserializable as error:
            self._warn(request, error)
            unit.open_steps += 1
            spawn(self._hold(Lease(request, host, unit), fingerprints))
            return True
        if problem:
            job.refuse(problem)
            return False
        unit.outcome.handed_on = step.successor is request and step.is_first and unit.open_steps == 1
        is_start = bool(meta.get("is_start_request"))
        child = Child(fingerprints, host, request.priority, is_start, record, meta.get(NOT_BEFORE))
        if not (step.waiting or (may_share and step.lease and not unit.outcome.handed_on)):
            return job.enqueue(step, child, request)
        # A later child may share its objects, and then it needs a mark too. So it waits for its callback's end.
        if not step.waiting:
            step.timer = self._crawler.engine.clock.callLater(_SIBLING_SECONDS, self._enqueue_waiting, step)
        step.waiting.append((child, request))
        job.seen.reserve(fingerprints)
        return True

    def _mark_shared(self, step: Step, request: Request) -> str | None:
        """Return what forbids storing the request, if anything does."""
        if step.siblings is None:
            step.siblings = Siblings() if step.lease else self._of_start
        marked, problem = step.siblings.mark(request, self._crawler.spider)
        for at, (child, earlier) in enumerate(step.waiting) if marked else ():
            if earlier in marked:
                with suppress(Unserializable):
                    step.waiting[at] = child._replace(record=self._job.request_codec.encode(earlier)), earlier
        return problem

    def _enqueue_waiting(self, step: Step) -> None:
        waiting, step.waiting = step.waiting, []
        if waiting and step.timer.active():
            step.timer.cancel()
        if waiting and not self._job.is_broken:
            with suppress(JobError):  # reported, and the crawl is closing
                for child, request in waiting:
                    self._job.enqueue(step, child, request)
            self._crawler.engine.wake()

    async def _hold(self, lease: Lease, fingerprints: tuple[bytes, ...]) -> None:
        """Queue an unserializable request in memory, as a part of the unit that made it."""
        request, host, unit = lease
        try:
            is_new = await self._job.claim_request(unit.outcome, lease, fingerprints)
        except Exception:  # the coordinator is out of reach, and the crawl is closing
            is_new = unit.outcome.is_complete = False
        if not is_new:
            self._crawler.stats.inc_value("dupefilter/filtered")
            unit.open_steps -= 1
            self._commit_if_done(unit)
            return
        self._job.queue.hold(request, host, unit)
        if (due := request.meta.get(NOT_BEFORE)) is not None:  # the scheduler may have set its alarm before this
            self._crawler.engine.scheduler.expect(due)
        self._crawler.engine.wake()

    def _warn(self, request: Request, error: Unserializable) -> None:
        self._crawler.stats.inc_value("scheduler/unserializable")
        if not self._has_warned:
            self._has_warned = True
            message = (
                "Unable to serialize request %s: %s. Such requests wait in the memory of the process that made them, "
                "and if that stops, the page that made them is fetched again. The stat scheduler/unserializable "
                "counts them"
            )
            self._job.log(logging.WARNING, message, request, error)

    # What the engine tells it

    def work_on(self, lease: Lease | None, work: Coroutine[Any, Any, None]) -> Coroutine[Any, Any, None]:
        return within(lease.ticket if lease else None, work)

    async def work_on_start(self, output: Any, work: Coroutine[Any, Any, Any]) -> None:
        is_request = isinstance(output, Request)
        step = self.begin(outcome := Outcome())
        step.successor = output if is_request else None
        try:
            key = self._crawler.request_fingerprinter.fingerprint(output) if is_request else item_key(output)
            if await self._job.lease_start(outcome, key, output):
                # A request is queued at once, along with what `start()` did to the state.
                await wait_for(None if is_request else self._job.admit(step))
                await within(step, work)
        except BaseException:
            outcome.is_complete = False
            raise
        finally:
            work.close()
            self.end(step)

    async def work_on_item(self, item: Any, work: Coroutine[Any, Any, bool], key: bytes | None = None) -> None:
        step = current_step()
        if step is None or step.unit.outcome.task is None or not self._job.keeps_failures:
            await claiming(work)
            return
        unit, key = step.unit, key or item_key(item)
        if unit.known_items and unit.known_items[key]:
            unit.known_items[key] -= 1
            work.close()
        elif not await claiming(work):
            return
        unit.outcome.item_keys.append(key)

    def keep_item(self, item: Any, announcing: Coroutine[Any, Any, Any]) -> Awaitable[Any]:
        """It is copied once the receivers have been called, as a feed has it then, and before any of them waits."""
        self._announced = item
        announced = begin(announcing)
        self._announced = None
        self.hold_item(item)
        return announced

    def keep_foreign_item(self, item: Any) -> None:
        """Take an item for which a component sends `item_scraped` by itself, to have it written."""
        if item is not self._announced:
            self.hold_item(item)

    def hold_item(self, item: Any) -> None:
        """Add a copy of an item to the outcome of the unit at hand."""
        with self.step_at_hand() as step:
            step.unit.outcome.items = self._with_copy(step.unit.outcome.items, item)

    def hold_note(self, note: Any) -> None:
        """Keep a component's value until the unit at hand is done, and then give it to the job's `note_readers`."""
        with self.step_at_hand() as step:
            step.unit.outcome.notes = self._with_copy(step.unit.outcome.notes, note)

    def _with_copy(self, held: HeldItems | None, value: Any) -> HeldItems:
        held = held or HeldItems(self._job.codec, self._job.spill_folder)
        try:
            held.add(value)
        except OSError as error:
            self._job.abandon(error)
        return held

    def downloaded(self, successor: Request | None) -> None:
        if step := current_step():
            if successor is not None:
                step.successor, step.children = successor, 0
            if step.is_first and (task := step.unit.outcome.task) is not None:
                self._job.downloaded(task)

    def admit(self) -> Awaitable[None] | None:
        if (step := current_step()) and step.siblings is not None:
            step.siblings.begin()
        return self._job.admit(step)

    def note_failure(self, error: BaseException, *, may_recover: bool = False) -> None:
        if is_failure(error) and (step := current_step()) and (step.reason is None or step.may_recover):
            step.may_recover = may_recover
            status = getattr(getattr(error, "response", None), "status", None)
            is_status = status and not 200 <= status < 300 and isinstance(error, IgnoreRequest)
            step.reason = f"HTTP status {status}" if is_status else redact(describe(error))[:_LONGEST_REASON]

    def postpone(self) -> None:
        if step := current_step():
            step.unit.outcome.is_complete = False

    async def claim(self, key: bytes) -> bool:
        with self.step_at_hand() as step:
            outcome, is_free = step.unit.outcome, False
            if key in outcome.keys:  # Redis would grant it again, as it does to a unit that runs again
                return False
            outcome.keys.add(key)
            try:
                is_free = await self._job.claim_key(outcome, key)
            finally:
                if not is_free:
                    outcome.keys.discard(key)
            return is_free

    def unclaim(self, key: bytes) -> None:
        with self.step_at_hand() as step:
            step.unit.outcome.keys.discard(key)
            self._job.release_key(step.unit.outcome, key)
