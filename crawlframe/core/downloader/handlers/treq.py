"""The second handler for http and https: treq, over Twisted's own HTTP client. Chosen by `HTTP_CLIENT = "treq"`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from treq.client import HTTPClient
from twisted.internet.defer import Deferred
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure
from twisted.web import client, http, http_headers

from crawlframe.core.client.dial import Dial, Peer
from crawlframe.core.client.reader import MAX_HEAD_BYTES
from crawlframe.core.client.route import Route
from crawlframe.core.client.transfer import Transfer
from crawlframe.core.client.wire import Fields, check_method, clean_field, head_fields, respelt
from crawlframe.core.downloader.handlers.base import BaseHttpDownloadHandler
from crawlframe.exceptions import DownloadError, DownloadFailedError
from crawlframe.http import Headers
from crawlframe.tracebacks import describe
from crawlframe.utils.url import strip_url
from crawlframe.waiting import as_deferred, spawn, taskless, wait_for

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


class TreqDownloadHandler(BaseHttpDownloadHandler):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._pool: Any = client.HTTPConnectionPool(self._reactor)  # type: ignore[no-untyped-call]
        self._pool.maxPersistentPerHost = crawler.settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN")
        self._pool.retryAutomatically = False  # its wrapper would hide which connection carries a request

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
        transfer.got_head(response.code, agent.headers, version, agent.peer)
        response.original.deliverBody(_BodyReceiver(transfer))

    @taskless
    async def close(self) -> None:
        await wait_for(self._pool.closeCachedConnections())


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

    def __init__(self, reactor: Any, pool: Any, dial: Dial, transfer: Transfer, fields: Fields) -> None:
        self._reactor, self._pool, self._dial, self._transfer = reactor, pool, dial, transfer
        self._fields = fields
        self.persistent = True
        self.reused = True
        self.peer = Peer(None, None)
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

    def getConnection(self, key: object, endpoint: object) -> Any:
        return self._pool.getConnection(self._dial.route, self).addCallback(self._use)

    def _use(self, protocol: Any) -> Any:
        self.peer, protocol.transfer = protocol.peer, self._transfer
        self._transfer.abort = protocol.transport.abortConnection
        return protocol

    def connect(self, factory: Any) -> Deferred[Any]:
        self.reused = False
        self._transfer.abort = self._dial.cancel
        return as_deferred(self._connect(factory.buildProtocol(None)))

    @taskless
    async def _connect(self, protocol: Any) -> Any:
        protocol.transfer, protocol.dataReceived = None, partial(_watch, protocol)
        protocol.peer = await self._dial.connect(protocol)
        return protocol


def _watch(protocol: Any, data: bytes) -> None:
    """Pass bytes on to Twisted's client, which has no limit on headers or interim replies, and count them."""
    transfer = protocol.transfer
    before = transfer and transfer.size
    if parser := getattr(protocol, "_parser", None):
        parser.MAX_LENGTH = MAX_HEAD_BYTES  # past this it hangs up, and gives no reason
    type(protocol).dataReceived(protocol, data)
    if transfer is None or transfer is not protocol.transfer:
        return
    if transfer.outcome.done:
        protocol.transfer = None  # an idle connection is not to keep the response in memory
    elif transfer.size == before:
        transfer.got_framing(len(data))


class _BodyReceiver(Protocol):
    def __init__(self, transfer: Transfer) -> None:
        self._transfer = transfer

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
            self._transfer.connection_closed(truncated=not isinstance(reason.value, http.PotentialDataLoss))


def _cause(error: BaseException) -> str:
    reasons = getattr(error, "reasons", None)
    return describe(reasons[0].value if reasons else error)
