"""A worker's frontier: the tasks that it was given, and the requests that can run nowhere else."""

from __future__ import annotations

import logging
import math
from collections import Counter, deque
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from crawlframe.frontier import Lease, Ordering
from crawlframe.frontier.codec import Unstorable
from crawlframe.frontier.due import NOT_BEFORE
from crawlframe.frontier.memory import MemoryFrontier
from crawlframe.frontier.seen import RECENT
from crawlframe.http import Request
from crawlframe.jobs.claims import claiming
from crawlframe.jobs.outputs import item_key
from crawlframe.jobs.units import Step, Unit, current_step, fresh_attempts, within
from crawlframe.tracebacks import describe
from crawlframe.waiting import spawn
from crawlframe.workers.messages import Child, Outcome, Task

if TYPE_CHECKING:
    from crawlframe.workers.remote import RemoteJob


class _Unit(Unit):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__()
        self.outcome = outcome
        self.open_steps = 1
        self.known_items = Counter(outcome.task.known_items) if outcome.task and outcome.task.known_items else None
        self.offered: set[bytes] = set()


class Desk:
    """It is also the dupe filter's set, which spares the master the fingerprints that this worker has sent it."""

    def __init__(self, job: RemoteJob, ordering: Ordering) -> None:
        self._job = job
        self._tasks: deque[Lease] = deque()
        self._own = MemoryFrontier(ordering)
        self._own_units: dict[int, list[_Unit]] = {}  # by the id of a request in `_own`
        self._has_warned = False
        self._is_closing = False
        self.seen = _Offered()
        self.open_units = 0

    def __len__(self) -> int:
        return len(self._tasks) + len(self._own)

    @property
    def at_hand(self) -> int:
        """Count the tasks that the engine has yet to begin."""
        return len(self._tasks)

    def take(self, task: Task, *, failed_before: bool = False) -> None:
        """Run a task. Its outcome goes to `RemoteJob.finish`."""
        step = self.begin(Outcome(task))
        unit = _unit_of(step)
        try:
            request = self._job.request_codec.decode(task.record)
        except Exception as error:
            unit.outcome.reason = f"The stored request cannot be read: {describe(error)}"
            self._job.log(logging.ERROR, "%s. It is set aside as failed", unit.outcome.reason)
            self._job.crawler.failed = True
            self.end(step)
            return
        if failed_before:
            fresh_attempts(request)
        unit.outcome.url = request.url
        step.lease = unit.lease = Lease(request, task.host, step)
        self._tasks.append(step.lease)
        if self._is_closing:
            self.give_up()
        self._job.crawler.engine.wake()

    def begin(self, outcome: Outcome) -> Step:
        self.open_units += 1
        return Step(_Unit(outcome))

    def task_of(self, request: Request) -> Task | None:
        """Give the task whose own request this is."""
        step = current_step()
        is_own = step is not None and step.unit.lease is not None and step.unit.lease.request is request
        return _unit_of(step).outcome.task if step and is_own else None

    def lease(self, is_ready: Callable[[str], bool]) -> Lease | None:
        if self._tasks:  # the master has seen to it that the host is ready
            return self._tasks.popleft()
        if (lease := self._own.lease(is_ready)) is None:
            return None
        units = self._own_units[id(lease.request)]
        step = Step(units.pop())
        if not units:
            del self._own_units[id(lease.request)]
        step.lease = lease
        return Lease(lease.request, lease.host, step)

    def wake(self, host: str) -> None:
        self._own.wake(host)

    def admit_due(self, now: float) -> float | None:
        return self._own.admit_due(now)

    def add(self, request: Request, host: str) -> bool:
        fingerprints, current = self.seen.take_fresh(), current_step()
        step = current or self.begin(Outcome())
        unit = _unit_of(step)
        step.children += 1
        unit.offered.update(fingerprints)
        try:
            record = self._job.request_codec.encode(request)
        except Unstorable as error:
            self._warn(request, error)
            unit.open_steps += 1
            spawn(self._keep(request, host, unit, fingerprints or self._job.claim_keys(request)))
        else:
            is_start, due = bool(request.meta.get("is_start_request")), request.meta.get(NOT_BEFORE)
            unit.outcome.children.append(Child(fingerprints, host, request.priority, is_start, record, due))
            unit.outcome.handed_on = step.successor is request and step.lease is unit.lease
        if current is None:
            self.end(step)
        return True

    def _warn(self, request: Request, error: Unstorable) -> None:
        self._job.crawler.stats.inc_value("scheduler/unserializable")
        if not self._has_warned:
            self._has_warned = True
            message = (
                "Unable to serialize request %s: %s. Such requests run in the process that made them, and if that "
                "stops, the page that made them is fetched again. The stat scheduler/unserializable counts them"
            )
            self._job.log(logging.WARNING, message, request, error)

    async def _keep(self, request: Request, host: str, unit: _Unit, fingerprints: tuple[bytes, ...]) -> None:
        try:
            is_new = not fingerprints or await self._job.claim(unit.outcome, host, fingerprints)
        except Exception:  # the master is gone, and the crawl is closing
            is_new = unit.outcome.is_complete = False
        if not is_new:
            unit.offered.difference_update(fingerprints)  # whoever holds them may yet die
            self._job.crawler.stats.inc_value("dupefilter/filtered")
            self.end(Step(unit))
            return
        unit.outcome.claimed += fingerprints
        self._own_units.setdefault(id(request), []).append(unit)
        self._own.add(request, host)
        if (due := request.meta.get(NOT_BEFORE)) is not None:  # the scheduler's alarm was set before it was here
            self._job.crawler.engine.scheduler.expect(due)
        if self._is_closing:
            self.give_up()
        self._job.crawler.engine.wake()

    async def process_item(self, step: Step | None, item: Any, work: Coroutine[Any, Any, bool]) -> None:
        if step is None or not self._job.keeps_failures:
            await within(step, claiming(work))
            return
        unit, key = _unit_of(step), item_key(item)
        if unit.known_items and unit.known_items[key]:
            unit.known_items[key] -= 1
            work.close()
        elif not await within(step, claiming(work)):
            return
        unit.outcome.item_keys.append(key)

    def hold_item(self, item: Any) -> None:
        current = current_step()
        step = current or self.begin(Outcome())
        self._job.hold_item(outcome_of(step), item)
        if current is None:
            self.end(step)

    def ack(self, lease: Lease) -> None:
        self.end(lease.ticket)

    def end(self, step: Step) -> None:
        step.close()
        unit, lease = _unit_of(step), step.lease
        if lease is not None and lease is unit.lease:
            unit.outcome.reason = step.reason
        elif lease is not None:
            self._own.ack(lease)
            if step.reason is not None:
                unit.outcome.failures.append((lease.host, lease.request.url, step.reason))
        if not unit.open_steps:
            self.open_units -= 1
            if unit.outcome.is_complete:
                self.seen.remember(unit.offered)
            self._job.finish(unit.outcome)

    def give_up(self) -> None:
        """The worker is closing: end the units of all that waits, as incomplete."""
        self._is_closing = True
        while lease := self.lease(lambda host: True) or self._wake_all():
            _unit_of(lease.ticket).outcome.is_complete = False
            self.ack(lease)

    def _wake_all(self) -> Lease | None:
        self._own.admit_due(math.inf)
        for host in self._own.hosts():
            self._own.wake(host)
        return self.lease(lambda host: True)


def _unit_of(step: Step) -> _Unit:
    assert isinstance(step.unit, _Unit)
    return step.unit


def outcome_of(step: Step) -> Outcome:
    return _unit_of(step).outcome


class _Offered:
    """A fingerprint counts for other units only once its own unit's outcome is on its way to the master."""

    def __init__(self) -> None:
        self._sent: set[bytes] = set()
        self._fresh: list[bytes] = []

    def __contains__(self, fingerprint: bytes) -> bool:
        if fingerprint in self._sent:
            return True
        step = current_step()
        return step is not None and fingerprint in _unit_of(step).offered

    def add(self, fingerprint: bytes) -> None:
        self._fresh.append(fingerprint)

    def take_fresh(self) -> tuple[bytes, ...]:
        fresh, self._fresh = self._fresh, []
        return tuple(fresh)

    def save(self, fingerprints: list[bytes]) -> None:
        self._sent.update(fingerprints)

    def clear(self) -> None:
        """The master may have lost some of what it was sent."""
        self._sent.clear()

    def remember(self, fingerprints: set[bytes]) -> None:
        if len(self._sent) > RECENT:
            self._sent.clear()
        self._sent |= fingerprints
