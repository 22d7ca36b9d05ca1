"""Writing to a socket at once.

A transport's `write` waits for the reactor to report a writable socket: two system calls and a turn of the loop.
That costs about 65,000 instructions a request, by callgrind.
"""

from __future__ import annotations

from typing import Any

from twisted.internet.abstract import FileDescriptor


def write_at_once(transport: Any) -> None:
    """Have a new socket's transport send what it is given now, unless it holds bytes that must go out first.

    A transport of another kind, such as one of Windows' IOCP reactor, is left as it is.
    """
    if isinstance(transport, FileDescriptor):
        _DirectWriter(transport)


class _DirectWriter:
    """A transport holds bytes from its `startWriting` to its `stopWriting`, so this listens in on those."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self._is_behind = False
        self._queue, transport.write = transport.write, self._write
        self._start_writing, transport.startWriting = transport.startWriting, self._fall_behind
        self._stop_writing, transport.stopWriting = transport.stopWriting, self._catch_up
        self._abort_connection, transport.abortConnection = transport.abortConnection, self._abort

    def _write(self, data: bytes) -> None:
        transport = self._transport
        # A producer is asked for more only when the queue runs empty.
        if not self._is_behind and transport.connected and transport.producer is None:
            sent = transport.writeSomeData(data)
            data = data[sent:] if isinstance(sent, int) else data  # the queue meets the error again, and reports it
        if data:
            self._queue(data)

    def _fall_behind(self) -> None:
        self._is_behind = True
        self._start_writing()

    def _catch_up(self) -> None:
        self._is_behind = False
        self._stop_writing()

    def _abort(self) -> None:
        """The queue is given up, and nothing may overtake what was in it."""
        self._abort_connection()
        self._is_behind = True
