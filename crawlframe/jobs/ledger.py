"""A job's frontier. It follows each unit of work, and enters all that the unit did when the last of it ends."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.exceptions import JobError
from crawlframe.frontier import Lease, Ordering
from crawlframe.frontier.codec import Record, Unstorable
from crawlframe.frontier.seen import SeenTable
from crawlframe.frontier.sqlite import Row, SqliteFrontier
from crawlframe.http import Request
from crawlframe.jobs.claims import claiming
from crawlframe.jobs.held import HeldItems
from crawlframe.jobs.outputs import ITEM_KEY_SIZE, START, Outputs, item_key
from crawlframe.jobs.units import Step, Unit, current_step, fresh_attempts, within

if TYPE_CHECKING:
    from crawlframe.jobs.job import Job

logger = logging.getLogger(__name__)


class Ledger:
    """An `IFrontier`, except that `add` tells whether the request is new."""

    def __init__(self, job: Job, ordering: Ordering) -> None:
        self._job = job
        self._crawler = job.crawler
        self._frontier = SqliteFrontier(job.database, job.codec, ordering)
        self._frontier.on_unreadable = self._report_unreadable
        self._outputs = Outputs(job.database)
        self._done: Counter[str] = Counter()
        self._warned: set[str] = set()
        self.seen = SeenTable(job.database)
        self.held_items = 0

    # The queue

    def __len__(self) -> int:
        return len(self._frontier)

    def add(self, request: Request, host: str) -> bool:
        step, fingerprints = current_step(), self.seen.take_fresh()
        if step is not None:
            step.children += 1
        try:
            record = self._job.codec.encode(request)
        except Unstorable as error:
            self._hold(request, host, step.unit if step else Unit(), fingerprints, str(error))
            return True
        unit, origin = step.unit if step else None, None
        is_own = step is not None and step.lease is step.unit.lease  # not the step of a request in memory
        if step and unit and is_own and step.successor is request and unit.open_steps == 1:
            unit.handed_on, origin = True, unit.origin  # the unit ends before any checkpoint can come
        elif fingerprints:
            pass  # the seen set will know it if it comes again
        elif unit and not (is_own and unit.lease):
            # Requests in memory run in another order each time, so their children could not be told apart.
            unit.children.append((request, host, record))
            return True
        elif not self._is_new(request, unit):
            return False
        self.seen.save(fingerprints)
        self._store(request, host, record, origin)
        return True

    def _store(self, request: Request, host: str, record: Record, origin: int | None = None) -> None:
        self._frontier.store(request, host, record, origin)
        self._crawler.stats.inc_value("scheduler/enqueued/disk")

    def _is_new(self, request: Request, unit: Unit | None) -> bool:
        """Recognise a request that the seen set does not cover. One from `spider_opened` counts as a start request."""
        origin = unit.origin if unit else None if self._job.has_begun else START
        if origin is None:
            return True
        if unit is not None:
            unit.has_records = True
        output = self._outputs.meet(origin, self._crawler.request_fingerprinter.fingerprint(request))
        if output is not None:
            self._outputs.record(output)
        return output is not None

    def _hold(self, request: Request, host: str, unit: Unit, fingerprints: list[bytes], cause: str) -> None:
        unit.open_steps += 1
        unit.fingerprints += fingerprints
        self.seen.unsaved.update(fingerprints)
        self._frontier.hold(request, host, unit)
        self._crawler.stats.inc_value("scheduler/unserializable")
        self._crawler.stats.inc_value("scheduler/enqueued/memory")
        if self._is_news("unstorable"):
            logger.warning(
                "Unable to serialize request %s: %s. Such requests wait in memory, and after a stop the page that "
                "made them is fetched again. The stat scheduler/unserializable counts them",
                *(request, cause),
                extra={"spider": self._crawler.spider},
            )

    def _report_unreadable(self, reason: str) -> None:
        self._crawler.failed = True
        if self._is_news(reason):
            logger.error("%s. It is set aside as failed", reason, extra={"spider": self._crawler.spider})

    def _is_news(self, topic: str) -> bool:
        is_news = topic not in self._warned
        self._warned.add(topic)
        return is_news

    def lease(self, is_ready: Callable[[str], bool]) -> Lease | None:
        lease = self._frontier.lease(is_ready)
        if lease is None:
            return None
        unit = row = lease.ticket
        if isinstance(row, Row):
            unit = Unit(row.origin)
            unit.lease, unit.open_steps = lease, 1
            unit.has_history = unit.has_records = self._outputs.has_any(row.origin)
            if row.failed_before:
                fresh_attempts(lease.request)
        self._crawler.stats.inc_value("scheduler/dequeued/memory" if unit is row else "scheduler/dequeued/disk")
        step = Step(unit)
        step.lease = lease
        return Lease(lease.request, lease.host, step)

    def admit_due(self, now: float) -> float | None:
        return self._frontier.admit_due(now)

    def wake(self, host: str) -> None:
        self._frontier.wake(host)

    def ack(self, lease: Lease) -> None:
        self.end(lease.ticket)

    # Start requests and items

    def begin_start(self, output: Any) -> Step | None:
        """Give the step of an output of `start()`, or None if an earlier run took it."""
        is_request = isinstance(output, Request)
        key = self._crawler.request_fingerprinter.fingerprint(output) if is_request else item_key(output)
        start = self._outputs.meet(START, key)
        if start is None:
            return None
        unit = Unit()
        unit.start, unit.open_steps = start, 1
        step = Step(unit)
        step.successor = output if is_request else None
        return step

    async def process_item(self, step: Step | None, item: Any, work: Coroutine[Any, Any, bool]) -> None:
        if step is None or step.unit.origin is None:
            await within(step, claiming(work))
            return
        unit, key = step.unit, item_key(item)
        if unit.has_history and (self._job.is_broken or self._outputs.meet(step.unit.origin, key) is None):
            work.close()
        elif not await within(step, claiming(work)):
            return
        unit.item_keys += key

    def hold_item(self, item: Any) -> None:
        """An item that no request is known to have given is a unit by itself."""
        step = current_step()
        unit = step.unit if step else Unit()
        unit.items = unit.items or HeldItems(self._job.codec, self._job.store.directory)
        self.held_items += 1
        try:
            unit.items.add(item)
        except OSError as error:
            self._job.abandon(error)
        if step is None:
            self._job.checkpoints.step_ended(Step(unit))

    # Work that another process does

    def known_items(self) -> tuple[bytes, ...]:
        step = current_step()
        return self._outputs.keys_of(step.unit.origin) if step and step.unit.origin and step.unit.has_history else ()

    def take_over(self, reason: str | None, item_keys: list[bytes], failures: list[tuple[str, str, str]]) -> None:
        self.seen.save(self.seen.take_fresh())  # of the requests that ran only there
        if step := current_step():
            step.reason = reason or step.reason
            step.unit.item_keys += b"".join(item_keys)
            step.unit.failures += failures

    # The end of work

    def end(self, step: Step) -> None:
        step.close()
        unit, lease = step.unit, step.lease
        if lease is not None:
            if lease is unit.lease:
                unit.reason = step.reason
            else:
                self._frontier.ack(lease)
                if step.reason is not None:
                    unit.failures.append((lease.host, lease.request.url, step.reason))
            if step.reason is None and not (step.successor and step.children):
                unit.done_hosts.append(lease.host)
        elif step.reason is not None:  # of an output of `start()`, which only the next run can bring back
            unit.start = None
        self._job.checkpoints.step_ended(step)

    def settle(self, unit: Unit) -> None:
        """Enter a unit that has ended. Nothing in here waits, so a checkpoint has all of it or none."""
        if self._job.is_broken:
            return
        with suppress(JobError):
            try:
                for item in unit.items.release() if unit.items else ():
                    self.held_items -= 1
                    self._crawler.signals.send_catch_log(signals.item_settled, item=item, spider=self._crawler.spider)
            except Exception as error:
                self._job.abandon(error)
            self.seen.save(unit.fingerprints)
            for child in unit.children:
                self._store(*child)
            for host in unit.done_hosts:
                self._done[host] += 1
            for failure in unit.failures:
                self._frontier.note_failure(*failure)
            if unit.start is not None:
                self._outputs.record(unit.start)
            if unit.origin is not None:
                self._close_records(unit, unit.origin)
            if unit.lease is not None and unit.reason is not None:
                self._frontier.fail(unit.lease, unit.reason)
            elif unit.lease is not None:
                self._frontier.ack(unit.lease)

    def _close_records(self, unit: Unit, origin: int) -> None:
        """Keep the record of a unit's outputs for as long as its request may run again."""
        if unit.reason is not None:
            keys = bytes(unit.item_keys)
            self._outputs.record_all(
                origin, (keys[at : at + ITEM_KEY_SIZE] for at in range(0, len(keys), ITEM_KEY_SIZE))
            )
        if unit.has_records:
            self._outputs.rewind(origin)
            if unit.reason is None and not unit.handed_on:
                self._outputs.forget(origin)

    def write_counts(self) -> None:
        self.seen.save(self.seen.take_fresh())  # a filter may have been told of requests that never came here
        self._job.database.run_many(
            "INSERT INTO done VALUES (?, ?) ON CONFLICT (host) DO UPDATE SET count = count + excluded.count",
            self._done.items(),
        )
        self._done.clear()
