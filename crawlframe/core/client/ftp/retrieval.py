"""Fetching one file over FTP: log in, open a data connection, and read it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from crawlframe.core.client.dial import Dial, Peer
from crawlframe.core.client.ftp.channels import ControlChannel, DataChannel, DataListener
from crawlframe.core.client.ftp.dialogue import Reply, passive_port, port_command
from crawlframe.core.client.route import Route
from crawlframe.core.client.tls import TlsPolicy
from crawlframe.exceptions import DownloadCancelledError, DownloadFailedError
from crawlframe.waiting import begin, taskless

_NEEDS_PASSWORD = 331


class Order(NamedTuple):
    """What to fetch, as the commands that ask for it."""

    user: bytes
    password: bytes
    retrieve: bytes
    passive: bool


class Refused(Exception):
    """The server answered a command with an error."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self.reply = reply


class Retrieval:
    """Call `begin`, then `receive`, and `close` in any case. `close` also cuts the others short."""

    peer: Peer

    def __init__(self, reactor: Any, route: Route, tls: TlsPolicy, order: Order) -> None:
        self._reactor = reactor
        self._route = route
        self._tls = tls
        self._order = order
        self._control = ControlChannel()
        self._data = DataChannel()
        self._held = ExitStack()
        self._closed = False

    async def begin(self) -> None:
        """Return when the server is about to send the file, or raise Refused."""
        self.peer = await self._connect(self._route, self._control)
        await self._log_in()
        _expect(await self._control.ask(b"TYPE I"))
        self._held.callback(self._data.close)
        await (self._connect_for_data() if self._order.passive else self._listen_for_data())
        reply = await self._control.ask(self._order.retrieve)
        if reply.code >= 200:
            raise Refused(reply)

    async def receive(self, sink: Callable[[bytes], None]) -> bool:
        """Pass the file to `sink` piece by piece, and tell whether it was all of it."""
        confirmation = begin(self._is_confirmed())
        ended_cleanly = await self._data.receive(sink)
        return await confirmation and ended_cleanly

    @taskless
    async def _is_confirmed(self) -> bool:
        try:
            confirmed = (await self._final_reply()).code < 300
        except DownloadFailedError:
            confirmed = False
        if not confirmed and self._data.transport is None:  # the server could not connect, and never will
            self._data.close()
        return confirmed

    def close(self) -> None:
        self._closed = True
        self._control.close()
        self._held.close()

    async def _connect(self, route: Route, channel: Any) -> Peer:
        if self._closed:
            raise DownloadCancelledError
        dial = Dial(self._reactor, route, self._tls)
        self._held.callback(dial.cancel)
        return await dial.connect(channel)

    async def _final_reply(self) -> Reply:
        while (reply := await self._control.reply()).code < 200:
            pass
        return reply

    async def _log_in(self) -> None:
        _expect(await self._final_reply())
        reply = await self._control.ask(self._order.user)
        if reply.code == _NEEDS_PASSWORD:
            reply = await self._control.ask(self._order.password)
        if reply.code >= 300 and reply.code // 100 != 4:  # 4xx means "not now"
            from crawlframe.core.client.ftp.login import LoginRefusedError

            raise LoginRefusedError(f"The FTP server {self._route.first_hop.authority} refused the login: {reply}")
        _expect(reply)

    async def _connect_for_data(self) -> None:
        host = self._control.transport.getPeer().host
        reply = await self._control.ask(b"EPSV" if ":" in host else b"PASV")
        if reply.code >= 500 and ":" not in host:
            reply = await self._control.ask(b"EPSV")
        server = self._route.first_hop._replace(host=host, port=passive_port(_expect(reply)))
        bind = self._route.bind_address
        await self._connect(Route(server, bind and (bind[0], 0)), self._data)

    async def _listen_for_data(self) -> None:
        if self._closed:
            raise DownloadCancelledError
        transport = self._control.transport
        host = transport.getHost().host
        port = self._reactor.listenTCP(0, DataListener(self._data, transport.getPeer().host), interface=host)
        self._held.callback(port.stopListening)
        _expect(await self._control.ask(port_command(host, port.getHost().port)))


def _expect(reply: Reply) -> Reply:
    if reply.code >= 300:
        raise Refused(reply)
    return reply
