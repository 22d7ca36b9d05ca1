"""Choosing the HTTP/2 connection for a request: one for each route."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from crawlframe._internal.waiting import spawn
from crawlframe.core.client.dial import Dial
from crawlframe.core.client.http2.connection import Http2Connection
from crawlframe.core.client.http2.stream import Stream
from crawlframe.core.client.pool import IdlePool
from crawlframe.core.client.route import Route
from crawlframe.core.client.tls import TlsPolicy
from crawlframe.core.client.transfer import Transfer
from crawlframe.exceptions import DownloadFailedError

# How often a request that a server turned away unread is sent again before that is a failure.
MAX_REFUSALS = 3
_MAX_REMEMBERED_ROUTES = 10_000


class Http2Pool(IdlePool[Http2Connection]):
    """The HTTP/2 connections, one for each route.

    `fall_back` is given the requests for servers that turn out not to speak HTTP/2.
    """

    def __init__(
        self, reactor: Any, tls: TlsPolicy, max_frame_size: int, fall_back: Callable[[Route, Transfer], None]
    ) -> None:
        super().__init__(reactor)
        self._tls = tls
        self._max_frame_size = max_frame_size
        self._fall_back = fall_back
        self._busy: dict[Route, Http2Connection] = {}
        self._without_http2: dict[Route, None] = {}

    def send(self, route: Route, stream: Stream) -> None:
        if route in self._without_http2:
            self._fall_back(route, stream.transfer)
        elif connection := self._busy.get(route) or self.take(route):
            self._busy[route] = connection
            connection.send(stream)
        else:
            dial = Dial(self._clock, route, self._tls, [b"h2", b"http/1.1"])
            connection = self._busy[route] = Http2Connection(self, dial, self._max_frame_size)
            self.connections.add(connection)
            connection.send(stream)
            spawn(connection.connect())

    def resend(self, route: Route, stream: Stream, refusal: str | None) -> None:
        """Find another place for a stream. `refusal` says why, if the move is to count against it."""
        stream.transfer.abort = None
        stream.refusals += refusal is not None
        if stream.refusals > MAX_REFUSALS:
            stream.transfer.fail(DownloadFailedError(refusal))
        else:
            self.send(route, stream)

    def give_up_on(self, route: Route) -> None:
        """Use HTTP/1.1 for this route from now on."""
        self._without_http2[route] = None
        if len(self._without_http2) > _MAX_REMEMBERED_ROUTES:
            del self._without_http2[next(iter(self._without_http2))]

    def release(self, connection: Http2Connection) -> None:
        """Count a connection as idle, unless it is already."""
        if self._busy.get(connection.route) is connection:
            self.put(self._busy.pop(connection.route))

    def withdraw(self, connection: Http2Connection) -> None:
        """Give a connection no more requests."""
        if self._busy.get(connection.route) is connection:
            del self._busy[connection.route]
        self.forget(connection)
