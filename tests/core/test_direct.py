"""Bytes that are written to a socket at once arrive as they would through the transport's queue."""

import random
import socket
from io import BytesIO

import pytest
from twisted.internet.protocol import Factory, Protocol
from twisted.internet.testing import StringTransport
from twisted.protocols.basic import FileSender

from crawlframe._internal.waiting import get_reactor
from crawlframe.core.client.direct import write_at_once
from tests.support.library import elsewhere


@pytest.fixture
def ends():
    """A transport that writes at once, and the socket at its other end."""
    near, far = socket.socketpair()
    protocol = Protocol()
    with near, far:
        near.setblocking(False)
        near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8192)
        far.settimeout(30)
        get_reactor().adoptStreamConnection(near.fileno(), near.family, Factory.forProtocol(lambda: protocol))
        near.close()
        write_at_once(protocol.transport)
        yield protocol.transport, far
        protocol.transport.abortConnection()


def read(end, size):
    received = b""
    while len(received) < size and (piece := end.recv(size - len(received))):
        received += piece
    return received


async def test_bytes_leave_before_the_reactor_turns_and_do_so_again_once_a_queue_has_emptied(ends):
    transport, far = ends
    for _ in range(2):
        transport.write(b"tea")
        assert far.recv(10) == b"tea"  # this blocks the reactor
        transport.write(bytes(100_000))
        assert await elsewhere(read, far, 100_000) == bytes(100_000)


async def test_no_bytes_overtake_those_in_the_queue(ends):
    transport, far = ends
    dice = random.Random(1)
    for _ in range(30):
        pieces = [dice.randbytes(dice.choice([1, 500, 40_000])) for _ in range(4)]
        transport.write(pieces[0])
        received = far.recv(8192)  # this makes room in the socket
        for piece in pieces[1:]:
            transport.write(piece) if dice.random() < 0.7 else transport.writeSequence([piece])
        sent = b"".join(pieces)
        assert received + await elsewhere(read, far, len(sent) - len(received)) == sent


async def test_nothing_is_sent_after_an_abort(ends):
    transport, far = ends
    transport.write(b"sent")
    transport.abortConnection()
    transport.write(b"late")
    assert await elsewhere(read, far, 100) == b"sent"


async def test_a_producer_is_asked_for_all_that_it_has(ends):
    transport, far = ends
    sender = FileSender()
    sender.CHUNK_SIZE = 10
    sender.beginFileTransfer(BytesIO(b"tea" * 20), transport)
    assert await elsewhere(read, far, 60) == b"tea" * 20


def test_a_transport_of_another_kind_works_as_before():
    transport = StringTransport()
    write_at_once(transport)
    transport.write(b"tea")
    assert transport.value() == b"tea"
