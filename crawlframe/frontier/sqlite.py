"""The frontier in a job's database. Memory holds only the hosts at work, and requests that cannot be stored."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any, NamedTuple

from zope.interface import implementer

from crawlframe._internal.tracebacks import describe
from crawlframe.exceptions import JobError
from crawlframe.frontier import Lease, Ordering, Rank
from crawlframe.frontier.codec import Codec, Record, Unserializable
from crawlframe.frontier.database import Database, as_text
from crawlframe.frontier.delays import BATCH, NOT_BEFORE, DueHeap
from crawlframe.frontier.hosts import Host, ReadyHosts, Ticket
from crawlframe.http import Request
from crawlframe.interfaces import IFrontier

# Beyond this many hosts, those with no open lease are parked in the database.
HOSTS_IN_MEMORY = 10_000
# Requests in memory go before all stored ones, since each keeps the request that made it from being done.
_MEMORY_FIRST = 2**64
_LARGEST = 2**63 - 1

_HEAD = "SELECT priority, lane, number FROM requests WHERE host = ? AND state = 'queued' ORDER BY 1, 2, 3 LIMIT 1"
_DUE = "SELECT id, host, priority, lane, number FROM requests WHERE state = 'delayed' AND due <= ? ORDER BY due LIMIT ?"


class Row(NamedTuple):
    """The ticket of a stored request's lease."""

    id: int
    origin: int  # the id of the request that it is a retry or redirect of, or else its own
    failed_before: bool


@implementer(IFrontier)
class SqliteFrontier:
    """Leases that an earlier run left open are queued again."""

    def __init__(self, database: Database, codec: Codec, ordering: Ordering) -> None:
        self._database = database
        self._codec = codec
        self._ordering = ordering
        self._ready_hosts = ReadyHosts()
        self._park_at = HOSTS_IN_MEMORY
        self._first_parked: Ticket | None = None
        self._delayed: DueHeap[tuple[Rank, Lease]] = DueHeap()  # of the requests in memory
        self.on_unreadable: Callable[[str], None] = lambda reason: None
        database.run("UPDATE requests SET state = 'queued' WHERE state = 'leased'")
        ((self._length,),) = database.rows("SELECT count(*) FROM requests WHERE state IN ('queued', 'delayed')")
        # Outputs are recorded under ids, so one that is still on record is not given out again.
        ((self._last_id,),) = database.rows(
            "SELECT max(0, ifnull((SELECT max(id) FROM requests), 0), ifnull((SELECT max(origin) FROM outputs), 0))"
        )
        database.run("DELETE FROM parked")
        database.run(
            "INSERT INTO parked SELECT r.host, r.priority, r.lane, r.number"
            " FROM (SELECT DISTINCT host FROM requests WHERE state = 'queued') AS h JOIN requests AS r ON r.id = ("
            "  SELECT id FROM requests WHERE host = h.host AND state = 'queued'"
            "  ORDER BY priority, lane, number LIMIT 1)"
        )
        self._find_first_parked()

    def __len__(self) -> int:
        return int(self._length)

    def add(self, request: Request, host: str) -> None:
        is_start, due = request.meta.get("is_start_request"), request.meta.get(NOT_BEFORE)
        try:
            self.store(host, self._codec.encode(request), request.priority, is_start, due)
        except Unserializable:
            self.hold(request, host)

    def store(
        self, host: str, record: Record, priority: int, is_start: Any, due: float | None, origin: int | None = None
    ) -> None:
        """Queue a serialized request, to be sent no earlier than the Unix time `due`."""
        name = as_text(host)
        state = self._host(name) if due is None else None
        priority, lane, number = self._next_rank(priority, is_start)
        rank = max(-_LARGEST, min(priority, _LARGEST)), lane, number
        self._database.run(
            "INSERT INTO requests (id, host, state, due, priority, lane, number, origin, callback, errback, data)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (self._last_id, name, "queued" if due is None else "delayed", due, *rank, origin, *record),
        )
        self._length += 1
        if state is not None:
            self._entered(name, state, rank)

    def hold(self, request: Request, host: str, ticket: Any = None) -> None:
        """Queue a request in memory. Its lease will have this ticket."""
        priority, lane, number = self._next_rank(request.priority, request.meta.get("is_start_request"))
        rank = min(priority, _LARGEST) - _MEMORY_FIRST, lane, number
        lease, due = Lease(request, as_text(host), ticket), request.meta.get(NOT_BEFORE)
        self._length += 1
        if due is None:
            self._queue_in_memory(rank, lease)
        else:
            self._delayed.add(due, (rank, lease))

    def _queue_in_memory(self, rank: Rank, lease: Lease) -> None:
        state = self._host(lease.host)
        heappush(state.queue, (rank, lease))
        self._entered(lease.host, state, rank)

    def admit_due(self, now: float) -> float | None:
        for rank, lease in self._delayed.take_due(now):
            self._queue_in_memory(rank, lease)
        for id, name, priority, lane, number in self._database.rows(_DUE, (now, BATCH)):
            state = self._host(name)
            self._database.run("UPDATE requests SET state = 'queued' WHERE id = ?", (id,))
            self._entered(name, state, (priority, lane, number))
        ((stored,),) = self._database.rows("SELECT min(due) FROM requests WHERE state = 'delayed'")
        return min((due for due in (stored, self._delayed.next_due()) if due is not None), default=None)

    def _next_rank(self, priority: int, is_start: Any) -> Rank:
        self._last_id += 1
        return self._ordering.rank(priority, is_start, self._last_id)

    def _entered(self, name: str, state: Host, rank: Rank) -> None:
        if state.head is None or rank < state.head:
            self._ready_hosts.set_head(name, state, rank)

    def lease(self, is_ready: Callable[[str], bool]) -> Lease | None:
        while ticket := self._first_ticket():
            if state := self._ready_hosts.serve_first(is_ready):
                name = ticket[-1]
                self._length -= 1
                lease = heappop(state.queue)[1] if state.queue else self._read(name, abs(ticket[3]))
                self._ready_hosts.set_head(name, state, state.queue[0][0] if state.queue else self._stored_head(name))
                if lease is not None:
                    return lease
                self._ready_hosts.end_lease(name)
        return None

    def _read(self, host: str, id: int) -> Lease | None:
        database = self._database
        rows = database.rows("SELECT origin, reason, callback, errback, data FROM requests WHERE id = ?", (id,))
        if not rows:
            database.give_up(JobError("its database is damaged (a queued request is missing). Restore a copy"))
        origin, reason, *record = rows[0]
        try:
            request = self._codec.decode(Record(*record))
        except Exception as error:
            reason = f"The stored request cannot be read: {describe(error)}"
            database.run("UPDATE requests SET state = 'failed', reason = ? WHERE id = ?", (as_text(reason), id))
            self.on_unreadable(reason)
            return None
        database.run("UPDATE requests SET state = 'leased' WHERE id = ?", (id,))
        return Lease(request, host, Row(id, origin or id, reason is not None))

    def wake(self, host: str) -> None:
        self._ready_hosts.wake(as_text(host))

    def ack(self, lease: Lease) -> None:
        if isinstance(lease.ticket, Row):
            self._database.run("DELETE FROM requests WHERE id = ?", (lease.ticket.id,))
        self._ready_hosts.end_lease(lease.host)

    def fail(self, lease: Lease, reason: str) -> None:
        """End the lease of a stored request, and set the request aside."""
        values = as_text(lease.request.url), as_text(reason), lease.ticket.id
        self._database.run("UPDATE requests SET state = 'failed', url = ?, reason = ? WHERE id = ?", values)
        self._ready_hosts.end_lease(lease.host)

    def note_failure(self, host: str, url: str, reason: str) -> None:
        """Keep the failure of a request that could not be stored."""
        self._last_id += 1
        self._database.run(
            "INSERT INTO requests (id, host, state, url, reason) VALUES (?, ?, 'failed', ?, ?)",
            (self._last_id, host, as_text(url), as_text(reason)),
        )

    # Each host with stored requests is either in the ready_hosts or parked.

    def _first_ticket(self) -> Ticket | None:
        ticket, parked = self._ready_hosts.first(), self._first_parked
        if parked is not None and (ticket is None or parked < ticket):
            self._host(parked[-1])
            return self._ready_hosts.first()
        return ticket

    def _host(self, name: str) -> Host:
        state = self._ready_hosts.hosts.get(name)
        if state is None:
            if len(self._ready_hosts.hosts) >= self._park_at:
                self._park()
            state = self._ready_hosts.hosts[name] = Host()
            if self._first_parked and self._database.run("DELETE FROM parked WHERE host = ?", (name,)):
                self._ready_hosts.set_head(name, state, self._stored_head(name))
                self._find_first_parked()
        return state

    def _park(self) -> None:
        hosts = self._ready_hosts.hosts
        idle = [name for name, host in hosts.items() if not (host.leased or host.resting or host.queue)]
        heads = ((name, *head) for name in idle if (head := hosts.pop(name).head))
        self._database.run_many("INSERT INTO parked VALUES (?, ?, ?, ?)", heads)
        self._park_at = max(HOSTS_IN_MEMORY, 2 * len(hosts))
        self._find_first_parked()

    def _find_first_parked(self) -> None:
        rows = self._database.rows("SELECT priority, 0, lane, number, host FROM parked ORDER BY 1, 3, 4 LIMIT 1")
        self._first_parked = rows[0] if rows else None

    def _stored_head(self, name: str) -> Rank | None:
        rows = self._database.rows(_HEAD, (name,))
        return rows[0] if rows else None
