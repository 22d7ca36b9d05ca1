"""The frontier in memory."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

from zope.interface import implementer

from crawlframe.frontier import Lease, Ordering
from crawlframe.frontier.delays import NOT_BEFORE, DueHeap
from crawlframe.frontier.hosts import Host, ReadyHosts
from crawlframe.http import Request
from crawlframe.interfaces import IFrontier


@implementer(IFrontier)
class MemoryFrontier:
    def __init__(self, ordering: Ordering) -> None:
        self._ordering = ordering
        self._ready_hosts = ReadyHosts()
        self._numbers = count(1)
        self._length = 0
        self._delayed: DueHeap[tuple[Request, str]] = DueHeap()

    def __len__(self) -> int:
        return self._length

    def hosts(self) -> list[str]:
        return list(self._ready_hosts.hosts)

    def add(self, request: Request, host: str) -> None:
        self._length += 1
        due = request.meta.get(NOT_BEFORE)
        if due is None:
            self._queue(request, host)
        else:
            self._delayed.add(due, (request, host))

    def admit_due(self, now: float) -> float | None:
        for request, host in self._delayed.take_due(now):
            self._queue(request, host)
        return self._delayed.next_due()

    def _queue(self, request: Request, host: str) -> None:
        state = self._ready_hosts.hosts.get(host)
        if state is None:
            state = self._ready_hosts.hosts[host] = Host()
        rank = self._ordering.rank(request.priority, request.meta.get("is_start_request"), next(self._numbers))
        heappush(state.queue, (rank, request))
        if state.queue[0][0] is rank:
            self._ready_hosts.set_head(host, state, rank)

    def lease(self, is_ready: Callable[[str], bool]) -> Lease | None:
        ready_hosts = self._ready_hosts
        while ticket := ready_hosts.first():
            if state := ready_hosts.serve_first(is_ready):
                _, request = heappop(state.queue)
                self._length -= 1
                ready_hosts.set_head(ticket[-1], state, state.queue[0][0] if state.queue else None)
                return Lease(request, ticket[-1])
        return None

    def wake(self, host: str) -> None:
        self._ready_hosts.wake(host)

    def ack(self, lease: Lease) -> None:
        self._ready_hosts.end_lease(lease.host)
