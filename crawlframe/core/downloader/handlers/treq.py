"""The second handler for http and https: treq, over Twisted's own HTTP client. Chosen by `HTTP_CLIENT = "treq"`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from treq.client import HTTPClient
from twisted.internet.defer import Deferred, succeed
from twisted.internet.error import ConnectionDone
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure
from twisted.web import client, http, http_headers

from crawlframe._internal.tracebacks import describe
from crawlframe._internal.waiting import Latch, as_deferred, spawn, taskless, wait_for
from crawlframe.core.client.dial import Dial, Peer
from crawlframe.core.client.pool import IdlePool
from crawlframe.core.client.reader import MAX_HEAD_BYTES
from crawlframe.core.client.route import Route
from crawlframe.core.client.transfer import Transfer
from crawlframe.core.client.wire import Fields, check_method, clean_field, head_fields, respelt
from crawlframe.core.downloader.handlers.base import BaseHttpDownloadHandler
from crawlframe.exceptions import DownloadCancelledError, DownloadError, DownloadFailedError
from crawlframe.http import Headers
from crawlframe.utils.url import strip_url

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


class TreqDownloadHandler(BaseHttpDownloadHandler):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._pool: IdlePool[_Connection] = IdlePool(self._reactor)

    def _send(self, route: Route, transfer: Transfer) -> None:
        check_method(transfer.request.method)
        spawn(self._exchange(route, transfer))

    async def _exchange(self, route: Route, transfer: Transfer) -> None:
        request = transfer.request
        fields = [clean_field(*field) for field in head_fields(request, route)]
        fields = respelt(fields, request.headers) if self._rules.keeps_header_case else fields
        agent = _Agent(self._reactor, self._pool, Dial(self._reactor, route, self._tls), transfer, fields)
        try:
            response = await wait_for(
                HTTPClient(agent).request(  # type: ignore[arg-type]
                    request.method,
                    strip_url(request.url, strip_default_port=False),
                    data=request.body or None,
                    allow_redirects=False,
                    unbuffered=True,
                )
            )
        except Exception as error:
            unanswered = isinstance(error, client.ResponseNeverReceived | client.RequestTransmissionFailed)
            if unanswered and agent.reused and transfer.can_be_sent_again():
                await self._exchange(route, transfer)
            else:
                transfer.fail(error if isinstance(error, DownloadError) else DownloadFailedError(_cause(error)))
            return
        if isinstance(response.length, int) and request.method != "HEAD":
            agent.headers.setdefault(b"Content-Length", response.length)  # Twisted takes it out of the headers
        version = f"{response.version[1]}.{response.version[2]}"
        transfer.got_head(response.code, agent.headers, version, agent.connection.peer)
        response.original.deliverBody(_BodyReceiver(transfer, agent.connection))

    @taskless
    async def close(self) -> None:
        await self._pool.close()


class _HeadersAsGiven(http_headers.Headers):
    """Twisted's own would change the case of the names."""

    def __init__(self, fields: Fields) -> None:
        super().__init__()
        self._fields = fields
        for name, value in fields:
            self.addRawHeader(name, value)

    def getAllRawHeaders(self) -> Iterator[tuple[bytes, Sequence[bytes]]]:
        return ((name, [value]) for name, value in self._fields)


class _Agent:
    """The agent, pool and endpoint of one request, as treq and Twisted see them.

    treq always asks for gzip and unpacks it, with no size limit. That is the compression middleware's job, so this
    agent sends the request's own headers in place of treq's, and keeps the reply's coding from it.
    """

    connection: _Connection

    def __init__(
        self, reactor: Any, pool: IdlePool[_Connection], dial: Dial, transfer: Transfer, fields: Fields
    ) -> None:
        self._reactor, self._pool, self._dial, self._transfer = reactor, pool, dial, transfer
        self._fields = fields
        self.persistent = True
        self.reused = True
        self.headers = Headers()

    def request(self, method: bytes, uri: bytes, headers: http_headers.Headers, body: Any = None) -> Deferred[Any]:
        twisted: Any = client
        if self._dial.route.forwards:
            agent = twisted.ProxyAgent(self, self._reactor, self)
        else:
            agent = twisted.Agent.usingEndpointFactory(self._reactor, self, self)
        answer: Deferred[Any] = agent.request(method, uri, _HeadersAsGiven(self._fields), body)
        return answer.addCallback(self._keep_headers)

    def _keep_headers(self, response: Any) -> Any:
        self.headers = Headers(response.headers.getAllRawHeaders())
        response.headers.removeHeader(b"Content-Encoding")
        response.headers.removeHeader(b"Set-Cookie")
        return response

    def endpointForURI(self, uri: object) -> _Agent:
        return self

    def getConnection(self, key: object, endpoint: object) -> Deferred[Any]:
        kept = self._pool.take(self._dial.route)
        return as_deferred(self._connect()) if kept is None else succeed(self._use(kept))

    @taskless
    async def _connect(self) -> _Connection:
        self.reused = False
        self._transfer.abort = self._dial.cancel
        connection = _Connection(self._pool, self._dial.route)
        connection.peer = await self._dial.connect(connection)
        return self._use(connection)

    def _use(self, connection: _Connection) -> _Connection:
        self.connection, connection.transfer = connection, self._transfer
        self._transfer.abort = connection.drop
        return connection


class _Connection(client.HTTP11ClientProtocol):  # type: ignore[name-defined,misc]
    """Twisted's client, kept in our pool. It has no limit on headers or interim replies, so they are counted here."""

    peer: Peer
    transfer: Transfer | None = None
    has_ended_cleanly = False

    def __init__(self, pool: IdlePool[_Connection], route: Route) -> None:
        super().__init__(pool.put)
        self.route = route
        self.closed = Latch()
        self._pool = pool

    def connectionMade(self) -> None:
        self._pool.connections.add(self)

    def dataReceived(self, data: bytes) -> None:
        transfer = self.transfer
        if transfer is None:  # nothing was asked
            self.drop()
            return
        before = transfer.size
        if parser := getattr(self, "_parser", None):
            parser.MAX_LENGTH = MAX_HEAD_BYTES  # past this it hangs up, and gives no reason
        super().dataReceived(data)
        if transfer is not self.transfer:
            return
        if transfer.outcome.done:
            self.transfer = None  # an idle connection is not to keep the response in memory
        elif transfer.size == before:
            transfer.got_framing(len(data))

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.has_ended_cleanly = isinstance(reason.value, ConnectionDone)
        self._pool.forget(self)
        self._pool.connections.discard(self)
        super().connectionLost(reason)
        self.closed.set()

    def drop(self) -> None:
        self._pool.forget(self)
        self.transport.abortConnection()

    def shut_down(self) -> None:
        if self.transfer is not None:
            self.transfer.fail(DownloadCancelledError("The download handler was closed"))
        self.drop()


class _BodyReceiver(Protocol):
    def __init__(self, transfer: Transfer, connection: _Connection) -> None:
        self._transfer = transfer
        self._connection = connection

    def dataReceived(self, data: bytes) -> None:
        self._transfer.got_body(data)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        if isinstance(reason.value, client.ResponseDone):
            self._transfer.finish()
        elif (cause := _cause(reason.value or ConnectionError())).startswith("_MalformedChunkedDataError"):
            problem = cause.partition(": ")[2]
            self._transfer.fail(
                DownloadFailedError(f"The reply's body is malformed or past Twisted's limits: {problem}")
            )
        else:
            is_whole = isinstance(reason.value, http.PotentialDataLoss) and self._connection.has_ended_cleanly
            self._transfer.connection_closed(truncated=not is_whole)


def _cause(error: BaseException) -> str:
    reasons = getattr(error, "reasons", None)
    return describe(reasons[0].value if reasons else error)
