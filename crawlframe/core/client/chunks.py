"""The chunked transfer coding (RFC 9112 7.1), read as browsers read it. No I/O happens here.

llhttp stalls on lines that end in a bare line feed, and keeps a trailer of any length in memory.
"""

from __future__ import annotations

import re

from crawlframe.exceptions import DownloadFailedError

MAX_CHUNK_LINE_BYTES = 16 * 1024  # as in Chromium

_PLAIN_LINE_BYTES = 32
_SIZE_LINE = re.compile(rb"([0-9A-Fa-f]+)[ \t]*(?:;.*)?\r?\n")


class ChunkedBody:
    """Feed it the bytes after the head. Extensions and trailers are passed over, up to `max_extra_bytes` of each."""

    complete = False
    has_surplus = False  # whether bytes came after the end

    def __init__(self, max_extra_bytes: int) -> None:
        self._max_extra_bytes = max_extra_bytes
        self._line = b""  # the start of a line whose end is still to come
        self._data_left = 0
        self._after_data = False
        self._excess = 0  # by how much the size lines so far outweigh their chunks
        self._trailer_bytes: int | None = None  # None until the last chunk

    def feed(self, data: bytes) -> bytes:
        """Give the part of the body that these bytes hold."""
        data, self._line = self._line + data, b""
        pieces, at, length = [], 0, len(data)
        while at < length and not self.complete:
            if self._data_left:
                pieces.append(piece := data[at : at + self._data_left])
                self._data_left -= len(piece)
                at += len(piece)
            elif end := data.find(b"\n", at) + 1:
                self._read_line(data[at:end])
                at = end
            else:
                self._line = data[at:]
                self._check_length(self._line)
                break
        self.has_surplus = self.complete and at < length
        return b"".join(pieces)

    def _read_line(self, line: bytes) -> None:
        self._check_length(line)
        is_blank = line in (b"\r\n", b"\n")
        if self._trailer_bytes is not None:
            self._trailer_bytes += len(line)
            self.complete = is_blank
        elif self._after_data:
            if not is_blank:
                raise DownloadFailedError("The reply's body is malformed: a chunk is longer than it says")
            self._after_data = False
        elif size := _SIZE_LINE.fullmatch(line):
            self._data_left, self._after_data = int(size[1], 16), True
            self._excess = max(self._excess + len(line) - _PLAIN_LINE_BYTES - self._data_left, 0)
            if self._excess > self._max_extra_bytes:
                raise DownloadFailedError(
                    f"The reply's chunk extensions exceed the limit of {self._max_extra_bytes} bytes"
                )
            if not self._data_left:
                self._trailer_bytes = 0
        else:
            raise DownloadFailedError(f"The reply's body is malformed: {line[:20]!r} is not the size of a chunk")

    def _check_length(self, line: bytes) -> None:
        if self._trailer_bytes is None:
            if len(line) > MAX_CHUNK_LINE_BYTES:
                raise DownloadFailedError(f"A chunk's size line exceeds the limit of {MAX_CHUNK_LINE_BYTES} bytes")
        elif self._trailer_bytes + len(line) > self._max_extra_bytes:
            raise DownloadFailedError(f"The reply's trailers exceed the limit of {self._max_extra_bytes} bytes")
