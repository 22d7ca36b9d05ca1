"""A worker's part of the frontier: the tasks that it was given, and its recent fingerprints."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable

from crawlframe.frontier import Lease, Ordering
from crawlframe.frontier.memory import MemoryFrontier
from crawlframe.frontier.seen import RECENT
from crawlframe.http import Request
from crawlframe.jobs.outcome import Outcome
from crawlframe.jobs.units import Unit, current_step


class TaskQueue:
    """The leases that a worker has yet to begin, and the unserializable requests that can run nowhere else."""

    def __init__(self, ordering: Ordering) -> None:
        self.tasks: deque[Lease] = deque()
        self._own = MemoryFrontier(ordering)
        self._units: dict[int, list[Unit]] = {}  # by the id of a request in `_own`

    def __len__(self) -> int:
        return len(self.tasks) + len(self._own)

    def hold(self, request: Request, host: str, unit: Unit) -> None:
        self._units.setdefault(id(request), []).append(unit)
        self._own.add(request, host)

    def lease(self, is_ready: Callable[[str], bool]) -> Lease | None:
        if self.tasks:  # the master has seen to it that the host is ready
            return self.tasks.popleft()
        if (lease := self._own.lease(is_ready)) is None:
            return None
        units = self._units[id(lease.request)]
        unit = units.pop()
        if not units:
            del self._units[id(lease.request)]
        return Lease(lease.request, lease.host, unit)

    def ack(self, lease: Lease) -> None:
        self._own.ack(lease)

    def wake(self, host: str) -> None:
        self._own.wake(host)

    def admit_due(self, now: float) -> float | None:
        return self._own.admit_due(now)

    def wake_all(self) -> None:
        """Have every request ready to be leased, whatever it waits for."""
        self._own.admit_due(math.inf)
        for host in self._own.hosts():
            self._own.wake(host)


class SentFingerprints:
    """The dupe filter's set in a worker, which spares the master the fingerprints that it has been sent.

    A fingerprint counts for other units only once its own unit's outcome is on its way to the master.
    """

    def __init__(self) -> None:
        self._sent: set[bytes] = set()
        self._fresh: list[bytes] = []
        self._of_unit: defaultdict[Outcome, set[bytes]] = defaultdict(set)

    def __contains__(self, fingerprint: bytes) -> bool:
        if fingerprint in self._sent:
            return True
        step = current_step()
        return step is not None and fingerprint in self._of_unit.get(step.unit.outcome, ())

    def add(self, fingerprint: bytes) -> None:
        self._fresh.append(fingerprint)

    def take_fresh(self) -> list[bytes]:
        fresh, self._fresh = self._fresh, []
        return fresh

    def reserve(self, fingerprints: Iterable[bytes]) -> None:
        if step := current_step():
            self._of_unit[step.unit.outcome].update(fingerprints)

    def save(self, fingerprints: Iterable[bytes]) -> None:
        self._sent.update(fingerprints)

    def of_unit(self, outcome: Outcome) -> set[bytes]:
        """Return the set of those that an open unit has offered."""
        return self._of_unit[outcome]

    def unit_ended(self, outcome: Outcome) -> None:
        fingerprints = self._of_unit.pop(outcome, ())
        if len(self._sent) > RECENT:
            self.clear()
        if outcome.is_complete:
            self.save(fingerprints)

    def clear(self) -> None:
        """Forget what was sent, as when the master may have lost some of it."""
        self._sent.clear()
