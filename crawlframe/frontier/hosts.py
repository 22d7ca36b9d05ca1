"""Which host is served next. Every frontier of one process shares this; they differ in where the requests lie."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import Any

from crawlframe.frontier import Rank

# A host's place among the ready ones: its head's priority, its open leases, its head's lane and number, its name.
Ticket = tuple[int, int, bool, int, str]


class Host:
    __slots__ = ("head", "leased", "queue", "resting", "ticket")

    def __init__(self) -> None:
        self.head: Rank | None = None  # of its best request
        self.queue: list[tuple[Rank, Any]] = []  # a heap of what it has in memory
        self.leased = 0
        self.resting = False
        self.ticket: Ticket | None = None


class ReadyHosts:
    """A heap of the ready hosts, so that a lease is O(log hosts).

    At equal priority the host with the fewest open leases goes first. Slow hosts would otherwise come to hold every
    connection that CONCURRENT_REQUESTS allows.
    """

    def __init__(self) -> None:
        self.hosts: dict[str, Host] = {}
        self._ready: list[Ticket] = []  # may hold outdated tickets, which are passed over

    def first(self) -> Ticket | None:
        while self._ready:
            ticket = self._ready[0]
            host = self.hosts.get(ticket[-1])
            if host is not None and host.ticket is ticket:
                return ticket
            heappop(self._ready)
        return None

    def serve_first(self, is_ready: Callable[[str], bool]) -> Host | None:
        """Count a lease for the host that `first` gave, or set it aside. The caller then sets its head."""
        name = heappop(self._ready)[-1]
        host = self.hosts[name]
        host.ticket = None
        if not is_ready(name):
            host.resting = True
            return None
        host.leased += 1
        return host

    def wake(self, name: str) -> None:
        host = self.hosts.get(name)
        if host is not None and host.resting:
            host.resting = False
            self.set_head(name, host, host.head)

    def end_lease(self, name: str) -> None:
        host = self.hosts[name]
        host.leased -= 1
        if host.head is not None:
            self.set_head(name, host, host.head)
        elif not host.leased:
            del self.hosts[name]

    def set_head(self, name: str, host: Host, head: Rank | None) -> None:
        """Give the host a ticket that reflects its present state, if it is ready and has work."""
        host.head = head
        if host.resting or head is None:
            return
        host.ticket = head[0], host.leased, head[1], head[2], name
        heappush(self._ready, host.ticket)
        if len(self._ready) > 2 * len(self.hosts) + 32:
            self._ready = [each.ticket for each in self.hosts.values() if each.ticket is not None]
            heapify(self._ready)
