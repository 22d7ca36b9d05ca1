"""The frontier in memory."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import count

from zope.interface import implementer

from crawlframe.frontier import Lease, Ordering
from crawlframe.http import Request
from crawlframe.interfaces import IFrontier

# A host's place among the ready ones: its head's priority, its open leases, its head's lane and number.
_Ticket = tuple[int, int, bool, int, str]


class _Host:
    __slots__ = ("leased", "queue", "resting", "ticket")

    def __init__(self) -> None:
        self.queue: list[tuple[int, bool, int, Request]] = []
        self.leased = 0
        self.resting = False
        self.ticket: _Ticket | None = None


@implementer(IFrontier)
class MemoryFrontier:
    """A heap of requests for each host, and a heap of the ready hosts, so that a lease is O(log hosts).

    At equal priority the host with the fewest open leases goes first. Slow hosts would otherwise come to hold every
    connection that CONCURRENT_REQUESTS allows.
    """

    def __init__(self, ordering: Ordering) -> None:
        self._ordering = ordering
        self._hosts: dict[str, _Host] = {}
        self._ready: list[_Ticket] = []  # may hold outdated tickets, which are passed over
        self._numbers = count(1)
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, request: Request, host: str) -> None:
        state = self._hosts.get(host)
        if state is None:
            state = self._hosts[host] = _Host()
        entry = (*self._ordering.rank(request, next(self._numbers)), request)
        heappush(state.queue, entry)
        self._length += 1
        if state.queue[0] is entry:
            self._enter(host, state)

    def lease(self, is_ready: Callable[[str], bool]) -> Lease | None:
        while self._ready:
            ticket = heappop(self._ready)
            host = ticket[-1]
            state = self._hosts.get(host)
            if state is None or state.ticket is not ticket:
                continue
            state.ticket = None
            if not is_ready(host):
                state.resting = True
                continue
            request = heappop(state.queue)[-1]
            self._length -= 1
            state.leased += 1
            self._enter(host, state)
            return Lease(request, host)
        return None

    def wake(self, host: str) -> None:
        state = self._hosts.get(host)
        if state is not None and state.resting:
            state.resting = False
            self._enter(host, state)

    def ack(self, lease: Lease) -> None:
        state = self._hosts[lease.host]
        state.leased -= 1
        if state.queue:
            self._enter(lease.host, state)
        elif not state.leased:
            del self._hosts[lease.host]

    def _enter(self, host: str, state: _Host) -> None:
        """Give the host a ticket that reflects its present state, if it is ready and has work."""
        if state.resting or not state.queue:
            return
        priority, lane, number, _ = state.queue[0]
        state.ticket = priority, state.leased, lane, number, host
        heappush(self._ready, state.ticket)
        if len(self._ready) > 2 * len(self._hosts) + 32:
            self._ready = [each.ticket for each in self._hosts.values() if each.ticket is not None]
            heapify(self._ready)
