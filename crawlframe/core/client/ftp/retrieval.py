"""Fetching one file over FTP: log in, open a data connection, and read it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from crawlframe._internal.waiting import begin, taskless
from crawlframe.core.client.dial import Dial, Peer
from crawlframe.core.client.ftp.channels import ControlChannel, DataChannel, DataListener
from crawlframe.core.client.ftp.dialogue import Reply, passive_port, port_command
from crawlframe.core.client.route import Route
from crawlframe.core.client.tls import TlsPolicy
from crawlframe.exceptions import DownloadCancelledError, DownloadFailedError

# How long a finished download waits for the reply to QUIT.
SECONDS_TO_QUIT = 1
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
        self._dial: Dial | None = None
        self._listener: Any = None
        self._closed = False

    async def begin(self) -> None:
        """Return when the server is about to send the file, or raise Refused."""
        self.peer = await self._connect(self._route, self._control)
        try:
            await self._log_in()
            _expect(await self._control.ask(b"TYPE I"))
            await (self._connect_for_data() if self._order.passive else self._listen_for_data())
            if (reply := await self._control.ask(self._order.retrieve)).code >= 200:
                raise Refused(reply)
        except Refused:
            await self._log_out()
            raise

    async def receive(self, sink: Callable[[bytes], None]) -> bool:
        """Pass the file to `sink` piece by piece, and return whether it was all of it."""
        confirmation = begin(self._is_confirmed())
        ended_cleanly = await self._data.receive(sink)
        is_whole = await confirmation and ended_cleanly
        await self._log_out()
        return is_whole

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
        if self._closed:
            return
        self._closed = True
        if self._dial is not None:
            self._dial.cancel()
        if self._listener is not None:
            self._listener.stopListening()
        self._data.close()
        self._control.close()

    async def _connect(self, route: Route, channel: Any) -> Peer:
        if self._closed:
            raise DownloadCancelledError
        self._dial = Dial(self._reactor, route, self._tls)
        try:
            return await self._dial.connect(channel)
        finally:
            self._dial = None
            if self._closed:  # it connected just as it was cancelled
                channel.close()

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

    async def _log_out(self) -> None:
        """Wait for the server's goodbye, so that this session no longer counts against its limit on sessions."""
        timer = self._reactor.callLater(SECONDS_TO_QUIT, self.close)
        with suppress(DownloadFailedError):
            await self._control.ask(b"QUIT")
        if timer.active():
            timer.cancel()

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
        self._listener = self._reactor.listenTCP(0, DataListener(self._data, transport.getPeer().host), interface=host)
        _expect(await self._control.ask(port_command(host, self._listener.getHost().port)))


def _expect(reply: Reply) -> Reply:
    if reply.code >= 300:
        raise Refused(reply)
    return reply
