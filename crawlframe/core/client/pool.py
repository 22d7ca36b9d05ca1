"""Keeping connections open between requests."""

from __future__ import annotations

from itertools import islice
from typing import Any, Generic, Protocol, TypeVar

from crawlframe._internal.waiting import Latch
from crawlframe.core.client.descriptors import descriptors
from crawlframe.core.client.route import Route

# In each pool. Fewer are kept when file descriptors are short.
MAX_IDLE_CONNECTIONS = 300
# Past this, a NAT or firewall may have forgotten the connection without a word.
MAX_IDLE_SECONDS = 120


class Poolable(Protocol):
    route: Route
    closed: Latch

    def drop(self) -> None:
        """Close an idle connection, and have the pool forget it."""

    def shut_down(self) -> None:
        """Close, and fail the downloads under way."""


_C = TypeVar("_C", bound=Poolable)


class IdlePool(Generic[_C]):
    """Idle connections by route. The one used last is used first; the one idle longest makes way."""

    def __init__(self, clock: Any) -> None:
        self.connections: set[_C] = set()  # all that are open, idle or not
        self._clock = clock
        self._by_route: dict[Route, list[_C]] = {}
        self._idle_since: dict[_C, float] = {}
        descriptors.add_holder(self)

    def take(self, route: Route) -> _C | None:
        while idle := self._by_route.get(route):
            connection = idle[-1]
            if self._clock.seconds() - self._idle_since[connection] < MAX_IDLE_SECONDS:
                self.forget(connection)
                return connection
            connection.drop()
        return None

    def put(self, connection: _C) -> None:
        self._by_route.setdefault(connection.route, []).append(connection)
        now = self._idle_since[connection] = self._clock.seconds()
        if len(self._idle_since) > MAX_IDLE_CONNECTIONS:
            next(iter(self._idle_since)).drop()
        if now >= descriptors.next_review:
            descriptors.review(now)

    def give_way(self) -> None:
        """Close the older half of the idle connections."""
        for connection in list(islice(self._idle_since, (len(self._idle_since) + 1) // 2)):
            connection.drop()

    def forget(self, connection: _C) -> None:
        if self._idle_since.pop(connection, None) is not None:
            idle = self._by_route[connection.route]
            idle.remove(connection)
            if not idle:
                del self._by_route[connection.route]

    async def close(self) -> None:
        connections = list(self.connections)
        for connection in connections:
            connection.shut_down()
        for connection in connections:
            await connection.closed.wait()
