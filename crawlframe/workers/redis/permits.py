"""What a worker holds of each host, and waits for. Redis is told the whole of it whenever it changes."""

from __future__ import annotations

import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from crawlframe.waiting import Waiter
from crawlframe.workers.messages import Pace

# A permit that came with a lease is given back after this long: the request is held up, perhaps by another download.
_SPARE_SECONDS = 0.25


@dataclass(slots=True)
class _Hold:
    promised: set[str] = field(default_factory=set)  # the ids of leases that have not asked for a permit
    waiters: deque[Waiter] = field(default_factory=deque)
    spare: int = 0  # permits that came with those leases, for whichever download asks first
    spare_limit: int = 0  # the host's concurrency that they were given under
    held: int = 0
    unused: int = 0
    pace: Pace | None = None
    waits: dict[str, int] = field(default_factory=dict)  # milliseconds of "pause" and "rest" that Redis has yet to have

    def wait(self, kind: str, seconds: float) -> None:
        self.waits = self.waits | {kind: max(self.waits.get(kind, 0), milliseconds(seconds))}


@dataclass(slots=True)
class Grant:
    host: str
    is_unused: bool  # only of a host with a delay


class Permits:
    """Those of one shard. Hosts are words."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._holds: dict[str, _Hold] = {}
        self._stated: dict[str, dict[str, Any]] = {}  # the last statement
        self._waiting: set[str] = set()
        self._spare_until: dict[str, float] = {}
        self.changed: set[str] = set()

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def _changing(self, host: str) -> _Hold:
        self.changed.add(host)
        self._on_change()
        return self._hold(host)

    def _hold(self, host: str) -> _Hold:
        return self._holds.get(host) or self._holds.setdefault(host, _Hold())

    def promise(self, host: str, id: str, spare_limit: int | None) -> None:
        """Redis has counted this itself, with the lease. With a limit, the lease came with a permit."""
        hold = self._hold(host)
        hold.promised.add(id)
        if spare_limit is not None:
            hold.spare, hold.spare_limit = hold.spare + 1, spare_limit
            self._spare_until.setdefault(host, monotonic() + _SPARE_SECONDS)

    def end_promise(self, host: str, id: str) -> None:
        if host in self._holds and id in self._holds[host].promised:
            hold = self._changing(host)
            hold.promised.remove(id)
            self._keep_spares(host, min(hold.spare, len(hold.promised)))

    def _keep_spares(self, host: str, count: int) -> None:
        self._holds[host].spare = count
        if not count:
            self._spare_until.pop(host, None)

    def drop_old_spares(self, now: float) -> None:
        for host in [host for host, until in self._spare_until.items() if until < now]:
            self._keep_spares(host, 0)
            self.changed.add(host)

    def take_spare(self, host: str, pace: Pace, id: str | None) -> Grant | None:
        """If the lease `id` takes the permit that came with it, Redis need not be told."""
        if host not in self._spare_until:
            return None
        hold = self._holds[host]
        is_fresh = monotonic() < self._spare_until[host]
        if pace.delay > 0 or pace.concurrency < hold.spare_limit or hold.waiters or not is_fresh:
            self._keep_spares(host, 0)
            return None
        self._keep_spares(host, hold.spare - 1)
        hold.held, hold.pace = hold.held + 1, pace
        if id in hold.promised:
            hold.promised.remove(id)
        else:
            self._changing(host)
        return Grant(host, is_unused=False)

    def ask(self, host: str, pace: Pace) -> Waiter:
        """The waiter gives a permit, or the seconds for which the host rests."""
        hold, waiter = self._changing(host), Waiter()
        hold.pace = pace
        hold.waiters.append(waiter)
        self._waiting.add(host)
        return waiter

    def use(self, permit: Grant) -> None:
        if permit.is_unused:
            permit.is_unused = False
            hold = self._changing(permit.host)
            assert hold.pace is not None
            hold.unused -= 1
            hold.wait("pause", hold.pace.delay * random.uniform(1 - hold.pace.jitter, 1 + hold.pace.jitter))

    def release(self, permit: Grant) -> None:
        hold = self._changing(permit.host)
        hold.held -= 1
        hold.unused -= permit.is_unused

    def rest(self, host: str, seconds: float) -> None:
        self._changing(host).wait("rest", seconds)

    def state_all_again(self) -> None:
        self.changed.update(self._holds)

    def statement(self) -> dict[str, Any]:
        """Describe the holds that have changed, and those that wait. `confirm` takes the answer."""
        self._stated = {}
        for host in self.changed | self._waiting:
            hold = self._hold(host)
            stated = self._stated[host] = {}
            promised, held = len(hold.promised) - hold.spare, hold.held + hold.spare
            stated["hold"] = [promised, len(hold.waiters), held, hold.unused]
            if hold.pace is not None:
                stated.update(limit=hold.pace.concurrency, delay=milliseconds(hold.pace.delay))
            if hold.waits:
                stated["waits"] = hold.waits
        self.changed = set()
        return self._stated

    def confirm(self, granted: dict[str, int], rests: dict[str, int]) -> None:
        for host, stated in self._stated.items():
            hold, has_delay = self._holds[host], bool(stated.get("delay"))
            if hold.waits is stated.get("waits"):
                hold.waits = {}
            for _ in range(min(granted.get(host, 0), len(hold.waiters))):
                hold.held += 1
                hold.unused += has_delay
                hold.waiters.popleft().resolve(Grant(host, has_delay))
            for _ in range(len(hold.waiters) if host in rests else 0):
                hold.waiters.popleft().resolve(rests[host] / 1000)
            if not hold.waiters:
                self._waiting.discard(host)
                if not (hold.promised or hold.held or hold.waits):
                    del self._holds[host]

    def refuse_all(self, error: Exception) -> None:
        for hold in list(self._holds.values()):
            while hold.waiters:
                hold.waiters.popleft().fail(error)
        self._waiting.clear()


def milliseconds(seconds: float) -> int:
    return math.ceil(min(max(seconds, 0), 1e9) * 1000)
