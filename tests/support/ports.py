"""Loopback ports for a server that must be told its port, and for an address that must refuse connections.

A port that the system picks would not do. Once it is let go, the system may give it to the next socket that asks.
"""

import itertools
import socket
from contextlib import suppress

BLOCK = 400
BLOCKS = range(12_000, 32_000, BLOCK)  # The system picks from 32768 up, and browsers refuse some ports up to 10080.


def unused_port():
    """Return a port that nothing listens on, and that no other test or test process gets in the meantime."""
    for port in itertools.islice(_ports, BLOCK):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("All ports of this process's block are taken.")


def _own_ports():
    """Go round the ports of one block. A process holds its block by holding the first port for UDP."""
    with socket.socket(type=socket.SOCK_DGRAM) as claim:
        for first in BLOCKS:
            with suppress(OSError):
                claim.bind(("127.0.0.1", first))
                yield from itertools.cycle(range(first, first + BLOCK))
    raise OSError("Other processes hold all blocks of ports.")


_ports = _own_ports()
