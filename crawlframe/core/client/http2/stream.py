"""HTTP/2 without I/O: a request's stream, its header fields (RFC 9113 8.2, 8.3), and cutting bytes into frames."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from h2.errors import ErrorCodes
from hpack import Decoder

from crawlframe.core.client.dial import Peer
from crawlframe.core.client.reader import MAX_HEAD_BYTES
from crawlframe.core.client.route import Route
from crawlframe.core.client.transfer import Transfer
from crawlframe.core.client.wire import (
    METHODS_WITH_BODY,
    Fields,
    check_method,
    clean_field,
    request_target,
    sent_headers,
)
from crawlframe.exceptions import DownloadFailedError
from crawlframe.http import Headers, Request
from crawlframe.http.urls import origin_of

_STATUSES_WITHOUT_BODY = (204, 304)
_MAX_LENGTH_DIGITS = 19
# A server treats a request with one of these as malformed. Host becomes `:authority`.
_NOT_SENT = frozenset({b"connection", b"host", b"keep-alive", b"proxy-connection", b"upgrade"})
_HEAD_BYTES = 9
_GOAWAY_TYPE = 7


class Stream:
    """Passes the reply on to the transfer, and holds the body to the length that was announced."""

    def __init__(self, route: Route, transfer: Transfer) -> None:
        self.transfer = transfer
        self.fields = request_fields(transfer.request, route)
        self.refusals = 0
        self.has_head = False
        self._expected: int | None = None
        self._received = 0

    def got_head(self, status: int, headers: Headers, peer: Peer) -> None:
        self.has_head = True
        declared = headers.get(b"Content-Length") or b""
        has_body = status not in _STATUSES_WITHOUT_BODY and self.transfer.request.method != "HEAD"
        if has_body and declared.isdigit() and len(declared) <= _MAX_LENGTH_DIGITS:
            self._expected = int(declared)
        self.transfer.got_head(status, headers, "2", peer)

    def got_body(self, data: bytes) -> None:
        self._received += len(data)
        if not self.has_head:
            self.transfer.fail(DownloadFailedError("The reply has a body but no headers"))
        elif self._expected is not None and self._received > self._expected:
            self.transfer.fail(DownloadFailedError(f"The body is longer than the {self._expected} bytes announced"))
        elif data:
            self.transfer.got_body(data)

    def ended(self) -> None:
        """Finish the transfer, since the server says that the reply is whole."""
        if self.has_head and self._expected in (None, self._received):
            self.transfer.finish()
        else:
            self.broke("The server ended the stream without a reply")

    def broke(self, cause: str) -> None:
        """End the transfer, since no more will come. `cause` is the error if nothing has."""
        if not self.has_head:
            self.transfer.fail(DownloadFailedError(cause))
        elif self._expected == self._received:
            self.transfer.finish()
        else:
            self.transfer.connection_closed(truncated=True)


def request_fields(request: Request, route: Route) -> Fields:
    check_method(request.method)
    if request.method == "CONNECT":
        raise ValueError("CONNECT opens a tunnel, which has no response to give")
    authority = request.headers.get(b"Host") or origin_of(request.url).authority.encode()
    fields = [
        (b":method", request.method.encode()),
        (b":authority", clean_field(b"host", authority)[1]),
        (b":scheme", b"https"),
        (b":path", request_target(request.url).encode()),
    ]
    for given, values in sent_headers(request, route):
        for name, value in (clean_field(given.lower(), each) for each in values):
            if name not in _NOT_SENT and (name != b"te" or value == b"trailers"):
                fields.append((name, value))
    if request.body or request.method in METHODS_WITH_BODY or request.headers.get(b"Content-Length"):
        fields.append((b"content-length", b"%d" % len(request.body)))
    return fields


class HeadDecoder(Decoder):
    """Keeps each block of headers for `head`, and hides its Content-Length from h2.

    h2 would end the connection, with every other download on it, over one body of another length.
    """

    def __init__(self) -> None:
        super().__init__(MAX_HEAD_BYTES)
        self._fields: list[Any] = []

    def decode(self, data: bytes, raw: bool = False) -> list[Any]:
        self._fields = list(super().decode(data, raw=True))
        return [field for field in self._fields if field[0] != b"content-length"]

    def head(self) -> tuple[int, Headers]:
        """Return the status and headers of the last block."""
        status = dict(self._fields).get(b":status", b"")
        if len(status) != 3 or not status.isdigit():
            raise DownloadFailedError(f"The reply's status is malformed: {status[:20]!r}")
        return int(status), Headers([clean_field(*field) for field in self._fields if not field[0].startswith(b":")])


_GOAWAY_FIELDS = struct.Struct(">II")
_STREAM_ID_BITS = 0x7FFFFFFF


class GoAway(NamedTuple):
    last_stream_id: int
    error_code: int


class FrameSplitter:
    """Cuts a connection's bytes into frames, so that h2 is given one at a time.

    h2 drops the events of a whole read when one frame in it is bad. It also refuses every frame after a GOAWAY, though
    the replies under way are still to come (RFC 9113 6.8), so that frame is kept from it.
    """

    def __init__(self, max_frame_size: int) -> None:
        self._max_frame_size = max_frame_size
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[bytes | GoAway]:
        """Yield each frame that is now whole."""
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _HEAD_BYTES:
            length = int.from_bytes(buffer[:3], "big")
            if length > self._max_frame_size:
                raise self._too_long(length)
            end = _HEAD_BYTES + length
            if len(buffer) < end:
                return
            frame = bytes(buffer[:end])
            del buffer[:end]
            if frame[3] == _GOAWAY_TYPE and length >= _GOAWAY_FIELDS.size:
                last_stream_id, error_code = _GOAWAY_FIELDS.unpack_from(frame, _HEAD_BYTES)
                yield GoAway(last_stream_id & _STREAM_ID_BITS, error_code)
            else:
                yield frame

    def _too_long(self, length: int) -> DownloadFailedError:
        if self._buffer.startswith(b"HTTP/"):
            line = bytes(self._buffer[:80]).splitlines()[0]
            return DownloadFailedError(f"The server agreed to HTTP/2, but answered {line!r}")
        return DownloadFailedError(
            f"The server sent a frame of {length} bytes, above HTTP2_MAX_FRAME_SIZE ({self._max_frame_size})"
        )


def error_name(code: int) -> str:
    try:
        return ErrorCodes(code).name
    except ValueError:
        return f"error {code}"
