"""The dashboard's HTTP server, and whom it admits.

Any page in the user's browser can send requests to loopback, and any user of the machine can. The token keeps both
out. The checks of Host and Origin stop a page even if it has the token, or has pointed a name of its own here.
"""

from __future__ import annotations

import hmac
import logging
import re
from io import BytesIO
from typing import Any
from urllib.parse import parse_qsl

from twisted.internet.protocol import ServerFactory
from twisted.protocols.policies import WrappingFactory
from twisted.web import http

from crawlframe.monitor.dashboard.routes import Reply, Routes, refusal
from crawlframe.waiting import begin, delay, get_reactor, wait_for

logger = logging.getLogger("crawlframe.monitor.dashboard")

LOOPBACK = "127.0.0.1"

# Any port will do, since a tunnel may give the dashboard another.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_IDLE_SECONDS = 60
_GOODBYE_TURNS, _TURN_SECONDS = 25, 0.01


class Server(ServerFactory):
    noisy = False

    def __init__(self, port: int, token: str, routes: Routes) -> None:
        self._token = token.encode()
        self._routes = routes
        self._connections = WrappingFactory(self)  # type: ignore[no-untyped-call]
        self._connections.noisy = False
        self._listener = get_reactor().listenTCP(port, self._connections, interface=LOOPBACK)
        self.port: int = self._listener.getHost().port

    def buildProtocol(self, addr: object) -> http.HTTPChannel:
        channel: Any = http.HTTPChannel()  # type: ignore[no-untyped-call]
        channel.requestFactory, channel.timeOut, channel.server = _Request, _IDLE_SECONDS, self
        return channel  # type: ignore[no-any-return]

    async def close(self) -> None:
        """The last replies get a moment to leave."""
        await wait_for(self._listener.stopListening())
        for connection in list(self._connections.protocols):
            connection.wrappedProtocol.loseConnection()
        for _ in range(_GOODBYE_TURNS):
            if self._connections.protocols:
                await delay(get_reactor(), _TURN_SECONDS)
        self.abort()

    def abort(self) -> None:
        self._listener.stopListening()
        for connection in list(self._connections.protocols):
            connection.transport.abortConnection()

    async def answer(self, method: str, target: str, headers: dict[str, str]) -> Reply:
        path, _, query_text = target.partition("?")
        query, host = dict(parse_qsl(query_text)), headers.get("host", "")
        if not _LOCAL_HOST.fullmatch(host):
            return refusal(403, f"The dashboard answers only to the names {LOOPBACK} and localhost")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return refusal(403, "The dashboard does not answer the pages of other sites")
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        given = credentials if scheme.lower() == "bearer" else query.get("token", "")
        if path not in self._routes.assets and not hmac.compare_digest(given.encode(), self._token):
            return refusal(403, "The token is missing or wrong. Use the whole address that the crawl printed")
        return await self._routes.answer(method, path, query)


class _Request(http.Request):
    _is_lost = False

    def gotLength(self, length: int | None) -> None:
        self.content = BytesIO()

    def handleContentChunk(self, data: bytes) -> None:
        """No route reads a body, so none is kept."""

    def connectionLost(self, reason: Any) -> None:
        self._is_lost = True
        super().connectionLost(reason)  # type: ignore[no-untyped-call]

    def process(self) -> None:
        begin(self._answer(self.channel.server))  # type: ignore[attr-defined]

    async def _answer(self, server: Server) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.getAllHeaders().items()}  # type: ignore[no-untyped-call]
        try:
            reply = await server.answer(self.method.decode("latin-1"), self.uri.decode("latin-1"), headers)
        except Exception:
            logger.exception("Error in the dashboard")
            reply = refusal(500, "The dashboard failed. The crawl's log says why")
        if not self._is_lost:
            self._send(reply)

    def _send(self: Any, reply: Reply) -> None:
        self.setResponseCode(reply.status)
        own = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body)), "Allow": reply.allow}
        for name, value in (_HEADERS | own).items():
            if value:
                self.setHeader(name, value)
        self.write(reply.body)
        self.finish()
