"""The dashboard's HTTP server: one request for each connection.

It stands on httptools, which the crawl has loaded anyway. Importing twisted.web would cost more than all the rest of
the dashboard does in a crawl of some seconds.
"""

from __future__ import annotations

import logging
from asyncio import CancelledError
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any, NamedTuple

import httptools
from twisted.internet.defer import Deferred
from twisted.internet.protocol import Protocol, ServerFactory

from crawlframe.core.client.direct import write_at_once
from crawlframe.waiting import delay, get_reactor, wait_for

logger = logging.getLogger("crawlframe.monitor.dashboard")

LOOPBACK = "127.0.0.1"

_HEADERS = {
    "Cache-Control": "no-store",
    "Connection": "close",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# A browser sends along the cookies of everything else on localhost. No route reads a body.
_LONGEST_REQUEST = 2**17
_CONNECTION_SECONDS = 60
_GOODBYE_TURNS, _TURN_SECONDS = 25, 0.01


class Reply(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    allow: str = ""


def refusal(status: int, why: str, allow: str = "") -> Reply:
    return Reply(status, f"{why}\n".encode(errors="backslashreplace"), allow=allow)


class Server(ServerFactory):
    """`answer` is given a request's method, its target, and its headers under their names in lower case.

    It runs in no task, so it passes what needs one to `wait_for`.
    """

    noisy = False

    def __init__(self, port: int, answer: Callable[[str, str, dict[str, str]], Awaitable[Reply]]) -> None:
        self.answer = answer
        self.connections: set[_Connection] = set()
        self._listener = get_reactor().listenTCP(port, self, interface=LOOPBACK)
        self.port: int = self._listener.getHost().port

    def buildProtocol(self, addr: object) -> _Connection:
        return _Connection(self)

    async def close(self) -> None:
        """The last replies get a moment to leave."""
        await wait_for(self._listener.stopListening())
        for _ in range(_GOODBYE_TURNS):
            if any(connection.has_request for connection in self.connections):
                await delay(get_reactor(), _TURN_SECONDS)
        for connection in list(self.connections):
            connection.transport.abortConnection()

    def stop_listening(self) -> None:
        self._listener.stopListening()


class _Connection(Protocol):
    """The methods `on_*` are the parser's callbacks."""

    transport: Any

    def __init__(self, server: Server) -> None:
        self._server = server
        self._parser = httptools.HttpRequestParser(self)
        self._size = 0
        self._target = b""
        self._headers: dict[str, str] = {}
        self._reading: Deferred[None] | None = None  # the work on a reply that nobody needs if the client hangs up
        self.has_request = False

    def connectionMade(self) -> None:
        write_at_once(self.transport)  # after a forced stop, the reactor has no next turn
        self._server.connections.add(self)
        self._timer = get_reactor().callLater(_CONNECTION_SECONDS, self.transport.abortConnection)

    def connectionLost(self, reason: object = None) -> None:
        self._server.connections.discard(self)
        if self._timer.active():
            self._timer.cancel()
        if self._reading is not None:
            self._reading.cancel()

    def dataReceived(self, data: bytes) -> None:
        if self.has_request:
            return
        self._size += len(data)
        if self._size > _LONGEST_REQUEST:
            self._refuse(413, "The request is too long")
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._refuse(400, "The dashboard speaks plain HTTP/1.1")

    def _refuse(self, status: int, why: str) -> None:
        if not self.has_request:
            self.has_request = True
            self._send(refusal(status, why))

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        key, text = name.decode("latin-1").lower(), value.decode("latin-1").strip()
        self._headers[key] = f"{self._headers[key]}, {text}" if key in self._headers else text

    def on_message_complete(self) -> None:
        if not self.has_request:
            self.has_request = True
            method = self._parser.get_method().decode()
            # With no task, so that a waiting page is answered the moment that there is a new state.
            work = Deferred.fromCoroutine(self._answer(method, self._target.decode("latin-1"), dict(self._headers)))
            self._reading = work if method == "GET" else None

    async def _answer(self, method: str, target: str, headers: dict[str, str]) -> None:
        try:
            reply = await self._server.answer(method, target, headers)
        except CancelledError:  # the client has hung up
            return
        except Exception:
            logger.exception("Error in the dashboard")
            reply = refusal(500, "The dashboard failed. The crawl's log says why")
        self._send(reply, with_body=method != "HEAD")

    def _send(self, reply: Reply, *, with_body: bool = True) -> None:
        own = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body)), "Allow": reply.allow}
        fields = "".join(f"{name}: {value}\r\n" for name, value in (_HEADERS | own).items() if value)
        head = f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}\r\n{fields}\r\n"
        self.transport.write(head.encode() + (reply.body if with_body else b""))
        self.transport.loseConnection()
