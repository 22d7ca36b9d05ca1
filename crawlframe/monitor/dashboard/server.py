"""The dashboard's web server: when it listens, whom it admits, and what each address answers.

Any page in the user's browser can send requests to loopback, and any user of the machine can. The token keeps both
out. The checks of Host and Origin stop a page even if it has the token, or has pointed a name of its own here.
"""

from __future__ import annotations

import hmac
import logging
import os
import re
import secrets
import socket
import sys
from asyncio import CancelledError
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, quote

from twisted.internet.defer import Deferred
from twisted.internet.protocol import ServerFactory
from twisted.web import http

from crawlframe import signals
from crawlframe._internal.extras import require
from crawlframe._internal.waiting import delay, get_reactor, wait_for
from crawlframe.monitor.dashboard.board import Board
from crawlframe.monitor.view import OutOfReach

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.summary import Ending

logger = logging.getLogger("crawlframe.monitor.dashboard")

LOOPBACK = "127.0.0.1"

_PAGE = Path(__file__).with_name("page")
_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript"}
_COMMANDS = ("/pause", "/resume", "/stop")
# Any port will do, since a tunnel may give the dashboard another.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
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
# A browser sends along the cookies of everything else on localhost.
_LONGEST_REQUEST = 2**17
_CONNECTION_SECONDS = 60
_GOODBYE_TURNS, _TURN_SECONDS = 25, 0.01


class _Reply(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    allow: str = ""


def _refusal(status: int, why: str, allow: str = "") -> _Reply:
    return _Reply(status, f"{why}\n".encode(errors="backslashreplace"), allow=allow)


class Server(ServerFactory):
    """Serves a crawl's dashboard from `spider_opened` to `crawl_ended`. Wrong settings raise when it is built."""

    noisy = False

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._crawler = crawler
        self._port = settings.getint("MONITOR_DASHBOARD_PORT")
        self._token = str(settings["MONITOR_DASHBOARD_TOKEN"] or secrets.token_urlsafe(18))
        if not re.fullmatch("[!-~]+", self._token):
            raise ValueError("MONITOR_DASHBOARD_TOKEN must be ASCII with no spaces, since it is sent in a header")
        _try_port(self._port)
        if self._port and settings["MONITOR_DASHBOARD_TOKEN"]:  # the address that Prometheus needs for /metrics
            require("prometheus_client", "prometheus")
        self.url: str | None = None
        self.channels: set[_Channel] = set()
        crawler.signals.connect(self._open, signals.spider_opened)

    def buildProtocol(self, addr: object) -> Any:
        return _Channel(self)

    async def _open(self) -> None:
        self._board = Board(self._crawler)
        self.routes = _Routes(self._board, self._token)
        self._listener = get_reactor().listenTCP(self._port, self, interface=LOOPBACK)
        self._crawler.signals.connect(self._close, signals.crawl_ended)
        self._crawler.signals.connect(self._expect_no_wait, signals.engine_aborted)
        self.url = f"http://{LOOPBACK}:{self._listener.getHost().port}/?token={quote(self._token, safe='')}"
        await self._board.open()
        # Not logged: the address is needed whatever the log's level, and the token has no place in a log file.
        print(f"Dashboard: {self.url}", file=sys.stderr, flush=True)

    async def _close(self, ending: Ending) -> None:
        await self._board.close(ending)
        await wait_for(self._listener.stopListening())
        for _ in range(_GOODBYE_TURNS):  # the last replies get a moment to leave
            if any(channel.has_request for channel in self.channels):
                await delay(get_reactor(), _TURN_SECONDS)
        for channel in list(self.channels):
            channel.transport.abortConnection()

    def _expect_no_wait(self) -> None:
        """Stop listening at a forced stop. Only the pages that are waiting at that moment get the verdict."""
        self._listener.stopListening()
        self._crawler.signals.disconnect(self._close, signals.crawl_ended)
        self._crawler.signals.connect(self._board.end, signals.crawl_ended)


def _try_port(port: int) -> None:
    """Refuse a port before the crawl has opened anything, such as a feed that it would overwrite."""
    if not 0 <= port < 2**16:
        raise ValueError(f"MONITOR_DASHBOARD_PORT must be from 0 to 65535, not {port}")
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise ValueError(
            f"The dashboard cannot listen on {LOOPBACK}:{port}: {os.strerror(error.errno or 0)}. "
            "Set MONITOR_DASHBOARD_PORT to another port, or to 0 for any that is free"
        ) from None


class _Request(http.Request):
    channel: Any
    transport: Any

    def handleContentChunk(self, data: bytes) -> None:
        """Drop the body, which no route reads."""

    def process(self) -> None:
        self.channel.has_request, self.channel.persistent = True, False
        lost = self.notifyFinish()
        # With no task, so that a waiting page is answered the moment that there is a new state.
        work = Deferred.fromCoroutine(self._answer(lost))
        lost.addErrback(lambda _: work.cancel() if self.method == b"GET" else None)

    async def _answer(self, lost: Deferred[None]) -> None:
        headers = {
            name.decode("latin-1").lower(): b", ".join(values).decode("latin-1")
            for name, values in self.requestHeaders.getAllRawHeaders()
        }
        try:
            reply = await self.channel.server.routes.answer(self.method.decode(), self.uri.decode("latin-1"), headers)
        except CancelledError:  # the client has hung up
            return
        except Exception:
            logger.exception("Error in the dashboard")
            reply = _refusal(500, "The dashboard failed. The crawl's log says why")
        if not lost.called:
            self._send(reply)

    def _send(self, reply: _Reply) -> None:
        own = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body)), "Allow": reply.allow}
        self.setResponseCode(reply.status)
        for name, value in (_HEADERS | own).items():
            if value:
                self.setHeader(name, value)  # type: ignore[no-untyped-call]
        self.write(reply.body)  # type: ignore[no-untyped-call]
        self.transport.doWrite()  # after a forced stop, the reactor has no next turn
        self.finish()  # type: ignore[no-untyped-call]


class _Channel(http.HTTPChannel):
    """A connection, which serves one request."""

    transport: Any
    factory = None  # so there is no access log, which would show the token
    requestFactory = _Request
    totalHeadersSize = MAX_LENGTH = _LONGEST_REQUEST
    timeOut = _CONNECTION_SECONDS
    has_request = False

    def __init__(self, server: Server) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.server = server
        server.channels.add(self)

    def connectionLost(self, reason: Any = None) -> None:
        self.server.channels.discard(self)
        super().connectionLost(reason)  # type: ignore[no-untyped-call]


class _Routes:
    """The answers to requests. They run in no task, so they pass what needs one to `wait_for`."""

    def __init__(self, board: Board, token: str) -> None:
        self._board = board
        self._token = token.encode()
        # The page's scripts and styles. They are the same for every crawl, so they need no token.
        self._assets = {f"/{file.name}": file for file in _PAGE.iterdir() if file.suffix in (".css", ".js")}

    async def answer(self, method: str, target: str, headers: dict[str, str]) -> _Reply:
        path, _, query_text = target.partition("?")
        query = dict(parse_qsl(query_text))
        if why := self._objection(path, query, headers):
            return _refusal(403, why)
        if path not in ("/", "/state", "/metrics", *_COMMANDS, *self._assets):
            return _refusal(404, "The dashboard has no such page")
        allowed = ("POST",) if path in _COMMANDS else ("GET", "HEAD")
        if method not in allowed:
            return _refusal(405, f"{path} takes {' or '.join(allowed)}", ", ".join(allowed))
        try:
            return await self._serve(path, query)
        except OutOfReach as error:
            return _refusal(503, str(error))

    def _objection(self, path: str, query: dict[str, str], headers: dict[str, str]) -> str | None:
        host = headers.get("host", "")
        if not _LOCAL_HOST.fullmatch(host):
            return f"The dashboard answers only to the names {LOOPBACK} and localhost"
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "The dashboard does not answer the pages of other sites"
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        given = credentials if scheme.lower() == "bearer" else query.get("token", "")
        if path not in self._assets and not hmac.compare_digest(given.encode(), self._token):
            return "The token is missing or wrong. Use the whole address that the crawl printed"
        return None

    async def _serve(self, path: str, query: dict[str, str]) -> _Reply:
        if path in _COMMANDS:
            await wait_for(self._board.command(path[1:]))
            return _Reply(200, b"Done\n")
        if path == "/metrics":
            try:
                require("prometheus_client", "prometheus")
            except ModuleNotFoundError as missing:
                return _refusal(501, str(missing))
            from crawlframe.monitor import prometheus

            view = self._board.view
            return _Reply(200, prometheus.exposition(view.name, await wait_for(view.read())), prometheus.CONTENT_TYPE)
        if path == "/state":
            if not re.fullmatch(r"\d+(\.\d+)?", since := query.get("since", "0")):
                return _refusal(400, "since must be a number of seconds")
            state = await self._board.state(query.get("page", ""), query.get("after", ""), float(since))
            return _Reply(200, state.encode(), "application/json")
        file = self._assets.get(path, _PAGE / "index.html")
        return _Reply(200, file.read_bytes(), f"{_TYPES[file.suffix]}; charset=utf-8")
