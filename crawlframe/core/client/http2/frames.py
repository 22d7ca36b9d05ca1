"""Cutting a connection's bytes into frames, so that h2 is given one at a time. No I/O happens here.

h2 drops the events of a whole read when one frame in it is bad. It also refuses every frame after a GOAWAY, though
the replies under way are still to come (RFC 9113 6.8), so that frame is kept from it.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from h2.errors import ErrorCodes

from crawlframe.exceptions import DownloadFailedError

_HEAD_BYTES = 9
_GOAWAY_TYPE = 7
_GOAWAY_FIELDS = struct.Struct(">II")
_STREAM_ID_BITS = 0x7FFFFFFF


class GoAway(NamedTuple):
    last_stream_id: int
    error_code: int


class FrameSplitter:
    def __init__(self, max_frame_size: int) -> None:
        self._max_frame_size = max_frame_size
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[bytes | GoAway]:
        """Give each frame that is now whole."""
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
