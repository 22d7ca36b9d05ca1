"""The pipe between a worker and its parent. A message is a method's name and its arguments."""

from __future__ import annotations

import pickle
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from twisted.internet.protocol import Factory
from twisted.protocols.basic import Int32StringReceiver

from crawlframe._internal.waiting import call_soon, get_reactor
from crawlframe.core.client.direct import write_at_once


class Channel(Int32StringReceiver):
    """Calls `on_NAME` of the receiver for each message. Those of one turn of the reactor travel together."""

    MAX_LENGTH = 2**32 - 1

    def __init__(self, end: socket.socket, receiver: Any, on_lost: Callable[[], None]) -> None:
        self._receiver = receiver
        self._on_lost = on_lost
        self._outbox: list[tuple[Any, ...]] = []
        self._is_due = False
        self.before_flush: Callable[[], None] = lambda: None
        self.is_open = True
        with end:
            end.setblocking(False)
            get_reactor().adoptStreamConnection(end.fileno(), end.family, Factory.forProtocol(lambda: self))

    def connectionMade(self) -> None:
        write_at_once(self.transport)  # in a busy worker, the reactor's next turn comes after the next callback

    def send(self, *message: Any) -> None:
        if not self._is_due:
            self._is_due = True
            call_soon(self.flush)
        self._outbox.append(message)

    def send_later(self, *message: Any) -> None:
        """Have a message wait for the next one that is sent, or for `flush`."""
        self._outbox.append(message)

    def flush(self) -> None:
        try:
            if self._outbox and self.is_open:
                self.before_flush()
                data = pickle.dumps(self._outbox, pickle.HIGHEST_PROTOCOL)
                self.sendString(data)  # type: ignore[no-untyped-call]
        except Exception:
            # The other end would wait for these messages for ever. A worker's log goes this way too, so it is no use.
            traceback.print_exc()
            self.abort()
        self._outbox, self._is_due = [], False

    def stringReceived(self, string: bytes) -> None:
        for name, *arguments in pickle.loads(string):
            getattr(self._receiver, f"on_{name}")(*arguments)

    def close(self) -> None:
        """Send what is left, and then hang up."""
        self.flush()
        if self.transport is not None:
            self.transport.loseConnection()

    def abort(self) -> None:
        """Hang up at once, even if the reactor never turns again."""
        with suppress(OSError, AttributeError):
            self.transport.getHandle().shutdown(socket.SHUT_RDWR)  # type: ignore[union-attr]

    def connectionLost(self, reason: Any = None) -> None:
        self.is_open = False
        self._on_lost()
