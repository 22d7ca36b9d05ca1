"""FTP's two connections: one for commands and replies, and one for the file."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from twisted.internet.error import ConnectionDone
from twisted.internet.protocol import Factory, Protocol, connectionDone
from twisted.python.failure import Failure

from crawlframe._internal.waiting import Waiter
from crawlframe.core.client.ftp.dialogue import Reply, ReplyReader
from crawlframe.exceptions import DownloadFailedError


class ControlChannel(Protocol):
    transport: Any = None

    def __init__(self) -> None:
        self._reader = ReplyReader()
        self._replies: deque[Reply] = deque()
        self._error: DownloadFailedError | None = None
        self._news = Waiter()

    async def ask(self, command: bytes) -> Reply:
        self.transport.write(command + b"\r\n")
        return await self.reply()

    async def reply(self) -> Reply:
        while not self._replies:
            if self._error is not None:
                raise self._error
            self._news = Waiter()
            self.transport.resumeProducing()
            await self._news
        return self._replies.popleft()

    def dataReceived(self, data: bytes) -> None:
        try:
            self._replies += self._reader.feed(data)
        except DownloadFailedError as error:
            self._error = error
        if self._replies or self._error:
            self.transport.pauseProducing()  # so that replies that nobody asked for cannot pile up
            self._news.resolve()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._error = self._error or DownloadFailedError(f"The FTP server closed the connection: {reason.value}")
        self._news.resolve()

    def close(self) -> None:
        if self.transport is not None:
            self.transport.loseConnection()


class DataChannel(Protocol):
    """The connection that carries the file.

    It reads nothing before `receive`, since the file may overtake the reply that announces it.
    """

    transport: Any = None

    def __init__(self) -> None:
        self._sink: Callable[[bytes], None] | None = None
        self._ended = Waiter()
        self._ended.detached = True  # whoever calls `close` gets to report the cause first

    async def receive(self, sink: Callable[[bytes], None]) -> bool:
        """Pass all that arrives to `sink`, and return whether the server then closed the connection in good order."""
        self._sink = sink
        if self.transport is not None:
            self.transport.resumeProducing()
        return bool(await self._ended)

    def connectionMade(self) -> None:
        if self._sink is None:
            self.transport.pauseProducing()

    def dataReceived(self, data: bytes) -> None:
        if self._sink is not None:
            self._sink(data)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._ended.resolve(isinstance(reason.value, ConnectionDone))

    def close(self) -> None:
        if self.transport is not None:
            self.transport.loseConnection()
        self._ended.resolve(False)


class DataListener(Factory):
    """The listener of active mode. It takes the first connection from the server's address, and no other."""

    noisy = False

    def __init__(self, channel: DataChannel, server: str) -> None:
        self._channel = channel
        self._server = server

    def buildProtocol(self, addr: Any) -> DataChannel | None:
        return self._channel if addr.host == self._server and self._channel.transport is None else None
