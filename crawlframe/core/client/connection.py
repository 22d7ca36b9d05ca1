"""An HTTP/1.1 connection, which carries one request after another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from twisted.internet.error import ConnectionDone
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure

from crawlframe._internal.waiting import Latch
from crawlframe.core.client.dial import Peer
from crawlframe.core.client.pool import IdlePool
from crawlframe.core.client.reader import ResponseReader
from crawlframe.core.client.route import Route
from crawlframe.core.client.transfer import Transfer
from crawlframe.exceptions import DownloadCancelledError, DownloadFailedError


class Connection(Protocol):
    transport: Any
    peer: Peer

    def __init__(self, pool: Pool, route: Route) -> None:
        self.route = route
        self.closed = Latch()
        self._pool = pool
        self._exchange: tuple[Transfer, ResponseReader, bytes] | None = None
        self._reused = False

    def connectionMade(self) -> None:
        self._pool.connections.add(self)

    def send(self, transfer: Transfer, message: bytes) -> None:
        if transfer.outcome.done:
            self.drop()
            return
        self._exchange = transfer, ResponseReader(transfer.request.method != "HEAD"), message
        transfer.abort = self.drop
        self.transport.write(message)

    def drop(self) -> None:
        """Close now, and tell the transfer nothing more."""
        self._end_exchange()
        self._pool.forget(self)
        self.transport.abortConnection()

    def dataReceived(self, data: bytes) -> None:
        if self._exchange is None:  # nothing was asked
            self.drop()
            return
        transfer, reader, _ = self._exchange
        had_head = reader.headers is not None
        try:
            reader.feed(data)
        except DownloadFailedError as error:
            transfer.fail(error)
            return
        if reader.headers is None or (had_head and not reader.body and not reader.complete):
            transfer.got_framing(len(data))
            return
        if not had_head:
            transfer.got_head(reader.status, reader.headers, reader.version, self.peer)
        for chunk in reader.body:
            transfer.got_body(chunk)
        reader.body.clear()
        if reader.complete and not transfer.outcome.done:
            if reader.reusable:
                self._end_exchange()
                self._reused = True
                self._pool.put(self)
            else:
                self.drop()
            transfer.finish()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        exchange = self._end_exchange()
        self._pool.forget(self)
        self._pool.connections.discard(self)
        if exchange is not None:
            transfer, reader, message = exchange
            transfer.abort = None
            if reader.headers is not None:
                # RFC 9112 8: a body with no length is whole only if the connection ended without an error.
                transfer.connection_closed(truncated=reader.is_framed or not isinstance(reason.value, ConnectionDone))
            elif self._reused and not reader.has_data and transfer.can_be_sent_again():
                self._pool.resend(self.route, transfer, message)
            else:
                when = "before the end of the headers" if reader.has_data else "without a reply"
                transfer.fail(DownloadFailedError(f"The server closed the connection {when}: {reason.value}"))
        self.closed.set()

    def shut_down(self) -> None:
        if self._exchange is not None:
            self._exchange[0].fail(DownloadCancelledError("The download handler was closed"))
        self.drop()

    def _end_exchange(self) -> tuple[Transfer, ResponseReader, bytes] | None:
        exchange, self._exchange = self._exchange, None
        if exchange is not None:
            exchange[1].close()
        return exchange


class Pool(IdlePool[Connection]):
    """The idle HTTP/1.1 connections. `resend` is given a request whose kept connection turned out to be closed."""

    def __init__(self, clock: Any, resend: Callable[[Route, Transfer, bytes], None]) -> None:
        super().__init__(clock)
        self.resend = resend
