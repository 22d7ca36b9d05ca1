"""Writing to a socket at once.

A transport's `write` waits for the reactor to report a writable socket: two system calls and a turn of the loop.
"""

from __future__ import annotations

from typing import Any


def write_at_once(transport: Any) -> None:
    """Have a socket's transport send what it is given now, unless it holds bytes that must go out first."""
    queue = transport.write

    def write(data: bytes) -> None:
        if transport.connected and not (transport.disconnecting or transport.dataBuffer or transport._tempDataLen):
            sent = transport.writeSomeData(data)
            data = data[sent:] if isinstance(sent, int) else data
        if data:
            queue(data)

    transport.write = write
