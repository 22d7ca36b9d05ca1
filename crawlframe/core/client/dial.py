"""Opening a connection along a route: DNS, TCP, a proxy's tunnel, TLS."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any, NamedTuple

from twisted.internet import error as twisted_errors
from twisted.internet.interfaces import IHandshakeListener
from twisted.internet.protocol import ClientFactory, Factory, Protocol, connectionDone
from twisted.protocols.tls import TLSMemoryBIOFactory, TLSMemoryBIOProtocol
from twisted.python.failure import Failure
from zope.interface import implementer

from crawlframe._internal.waiting import Waiter
from crawlframe.core.client.descriptors import descriptors
from crawlframe.core.client.direct import write_at_once
from crawlframe.core.client.reader import ResponseReader
from crawlframe.core.client.route import SOCKS_SCHEMES, Route
from crawlframe.core.client.socks import Handshake
from crawlframe.core.client.tls import TlsHandshake, TlsPolicy, is_ip_address
from crawlframe.core.client.trust import Problem, certificate_error
from crawlframe.core.client.wire import encode_connect
from crawlframe.exceptions import (
    CannotResolveHostError,
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadError,
    DownloadFailedError,
    DownloadTimeoutError,
    TunnelError,
)
from crawlframe.http.urls import Origin
from crawlframe.utils.response import response_status_message

# How long one address is given when the host has further ones. The last has until the download's own timeout.
SECONDS_PER_ADDRESS = 10


class Peer(NamedTuple):
    ip_address: IPv4Address | IPv6Address | None
    certificate: Any


class Dial:
    """One attempt to connect. `protocols` are offered to the server, though not to a proxy, in the TLS handshake."""

    def __init__(self, reactor: Any, route: Route, tls: TlsPolicy, protocols: Sequence[bytes] = ()) -> None:
        self.route = route
        self._reactor = reactor
        self._tls = tls
        self._protocols = protocols
        self._connector: Any = None
        self._cancelled = False

    async def connect(self, protocol: Any) -> Peer:
        """Connect `protocol` to the far end of the route."""
        route, certificate = self.route, None
        layer = await self._open_tcp(route.first_hop)
        address = ip_address(layer.transport.getPeer().host.partition("%")[0])
        try:
            if route.first_hop.scheme == "https":
                offered = self._protocols if route.tunnel_to is None else ()
                layer, certificate = await self._start_tls(layer, route.first_hop.host, offered, route.has_proxy)
            if route.tunnel_to is not None:
                await self._open_tunnel(layer, route.tunnel_to)
                if route.tunnel_to.scheme == "https":
                    layer, certificate = await self._start_tls(layer, route.tunnel_to.host, self._protocols)
        except Exception:
            self.cancel()
            raise
        layer.hand_over(protocol)
        return Peer(address, None if route.forwards else certificate)

    def cancel(self) -> None:
        self._cancelled = True
        state = getattr(self._connector, "state", None)
        if state == "connected":
            self._connector.transport.abortConnection()
        elif state == "connecting":
            self._reactor.callLater(0, self._connector.disconnect)  # it reports at once, ahead of the real cause

    async def _open_tcp(self, origin: Origin) -> _Layer:
        addresses = [origin.host] if is_ip_address(origin.host) else await resolve(self._reactor, origin.host)
        failure: DownloadError = CannotResolveHostError(f"DNS has no address for {origin.host}")
        for address in addresses:
            timeout = None if address == addresses[-1] else SECONDS_PER_ADDRESS
            for _ in range(2):
                await descriptors.wait_for_room(self._reactor)
                if self._cancelled:
                    raise DownloadCancelledError
                factory, bind = _LayerFactory(), self.route.bind_address
                self._connector = self._reactor.connectTCP(address, origin.port, factory, timeout, bind)
                try:
                    await factory.layer.step
                    return factory.layer
                except Exception as error:
                    failure = _connect_error(error, origin)
                    if not _is_out_of_descriptors(error):
                        break
                    descriptors.note_shortage()
        raise failure

    async def _start_tls(
        self, below: _Layer, host: str, protocols: Sequence[bytes], is_proxy: bool = False
    ) -> tuple[_Layer, Any]:
        handshake = self._tls.handshake_with(host, protocols)
        above = _TlsLayer(handshake)
        factory = TLSMemoryBIOFactory(handshake, True, Factory())
        below.hand_over(TLSMemoryBIOProtocol(factory, above), above)  # type: ignore[no-untyped-call]
        try:
            await above.step
        except Exception as error:
            if problem := handshake.chain_problem():
                raise certificate_error(host, problem, of_proxy=is_proxy) from None
            raise DownloadFailedError(f"The TLS handshake with {host} failed: {error}") from None
        if not handshake.is_with_the_host():
            raise certificate_error(host, Problem.OTHER_HOST, of_proxy=is_proxy)
        return above, handshake.finish()

    async def _open_tunnel(self, layer: _Layer, server: Origin) -> None:
        proxy = self.route.first_hop
        ask = _ask_by_socks if proxy.scheme in SOCKS_SCHEMES else _ask_by_connect
        try:
            await ask(layer, server, self.route.tunnel_credentials)
        except Exception as error:
            refusal = TunnelError(f"The proxy {proxy.authority} gave no tunnel to {server.authority}: {error}")
            refusal.login_failed = isinstance(error, TunnelError) and error.login_failed
            raise refusal from None


async def _ask_by_connect(layer: _Layer, server: Origin, credentials: bytes | None) -> None:
    reader = ResponseReader(expects_body=False)
    layer.transport.write(encode_connect(server, credentials))
    while reader.headers is None:
        reader.feed(await layer.read())
    if not 200 <= reader.status < 300:
        refusal = TunnelError(response_status_message(reader.status))
        refusal.login_failed = reader.status in (401, 407)  # tinyproxy answers a wrong password with 401
        raise refusal


async def _ask_by_socks(layer: _Layer, server: Origin, credentials: bytes | None) -> None:
    assert server.port is not None
    handshake = Handshake(server.host, server.port, credentials)
    layer.transport.write(handshake.begin())
    while not handshake.is_done:
        layer.transport.write(handshake.feed(await layer.read()))


async def resolve(reactor: Any, host: str) -> list[str]:
    """Return a host's addresses, by the crawl's resolver."""
    lookup = _Lookup()
    reactor.nameResolver.resolveHostName(lookup, host)
    await lookup.done
    return lookup.addresses


def _is_out_of_descriptors(error: Exception) -> bool:
    return getattr(error, "osError", None) in (errno.EMFILE, errno.ENFILE)


def _connect_error(error: Exception, origin: Origin) -> DownloadError:
    message = f"Cannot connect to {origin.host}:{origin.port}: {error}"
    if _is_out_of_descriptors(error):
        return DownloadFailedError(f"{message} Raise the limit on open files (ulimit -n)")
    if isinstance(error, twisted_errors.ConnectionRefusedError):
        return DownloadConnectionRefusedError(message)
    if isinstance(error, twisted_errors.TimeoutError | twisted_errors.TCPTimedOutError):
        return DownloadTimeoutError(message)
    return DownloadFailedError(message)


class _Layer(Protocol):
    """Holds a transport during set-up, when `step` fires on its next event, and then passes it to the next protocol."""

    transport: Any
    _next: Any = None
    _above: _TlsLayer | None = None

    def __init__(self) -> None:
        self.step = Waiter()

    def read(self) -> Waiter:
        self.step = Waiter()
        return self.step

    def hand_over(self, protocol: Any, above: _TlsLayer | None = None) -> None:
        """Pass the connection on to a protocol. `above` is the layer on top of `protocol`, if that is TLS."""
        self._next, self._above = protocol, above
        vars(self)["dataReceived"] = protocol.dataReceived  # so that this layer adds no call to the path of the data
        protocol.makeConnection(self.transport)

    def connectionMade(self) -> None:
        self.transport.setTcpNoDelay(True)
        write_at_once(self.transport)
        self.step.resolve()

    def dataReceived(self, data: bytes) -> None:
        self.step.resolve(data)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        if self._above is not None:
            self._above.reason_below = reason
        if self._next is None:
            self.step.fail(reason.value or ConnectionError())
        else:
            self._next.connectionLost(reason)


@implementer(IHandshakeListener)
class _TlsLayer(_Layer):
    """TLS over a connection.

    It reports `ConnectionDone` for an orderly end, and anything else for one that may have cut a reply.

    Many servers close with no TLS alert, which browsers accept, so an orderly close of the socket is enough.
    After the alert, a reset cuts nothing (RFC 9112 9.8).
    """

    reason_below: Failure

    def __init__(self, handshake: TlsHandshake) -> None:
        super().__init__()
        self._handshake = handshake

    def connectionMade(self) -> None:
        """`step` waits for the handshake."""

    def handshakeCompleted(self) -> None:
        self.step.resolve()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        if isinstance(reason.value, twisted_errors.ConnectionLost):
            reason = connectionDone if self._handshake.was_closed_by_peer() else self.reason_below
        super().connectionLost(reason)


class _LayerFactory(ClientFactory):
    noisy = False

    def __init__(self) -> None:
        self.layer = _Layer()

    def buildProtocol(self, addr: Any) -> _Layer:
        return self.layer

    def clientConnectionFailed(self, connector: Any, reason: Failure) -> None:
        self.layer.connectionLost(reason)


class _Lookup:
    """Receives the answer of the reactor's name resolver."""

    def __init__(self) -> None:
        self.addresses: list[str] = []
        self.done = Waiter()

    def resolutionBegan(self, resolution: object) -> None:
        """Nothing to prepare."""

    def addressResolved(self, address: Any) -> None:
        self.addresses.append(address.host)

    def resolutionComplete(self) -> None:
        self.done.resolve()
