"""Unpacking content codings piece by piece, so that a size limit holds before the memory is spent."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from io import BytesIO

from crawlframe.http.spool import pieces_of

MAX_CODINGS = 5  # as in curl
# Each member of a gzip or zstd stream costs time, however empty it is.
MAX_EMPTY_MEMBERS = 1000

_PIECE = 1 << 18
_MAX_GZIP_HEADER_BYTES = 1 << 17
_GZIP_MAGIC = b"\x1f\x8b"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZSTD_SKIPPABLE_MAGIC = b"\x2a\x4d\x18"  # after a byte that varies


class TooLarge(Exception):
    """The unpacked data would exceed the limit."""


def decompress(data: bytes, coding: bytes, limit: int = 0) -> bytes:
    """Unpack `data`, or raise ValueError. As in a browser, a stream that is cut short gives what it has."""
    return b"".join(unpack(pieces_of(BytesIO(data)), [coding], limit))


def unpack(pieces: Iterator[bytes], codings: Sequence[bytes], limit: int = 0) -> Iterator[bytes]:
    """Undo `codings`, which are in the order that they were applied in. The limit holds for each layer."""
    if len(codings) > MAX_CODINGS:
        raise ValueError(f"{len(codings)} codings exceed the limit of {MAX_CODINGS}")
    for coding in reversed(codings):
        pieces = _within(limit, DECODERS[coding](_Source(pieces)))
    return pieces


def _within(limit: int, pieces: Iterator[bytes]) -> Iterator[bytes]:
    size = 0
    for piece in filter(None, pieces):
        size += len(piece)
        if limit and size > limit:
            raise TooLarge
        yield piece


class _Source:
    """Packed bytes, a piece at a time. What a decoder has not used, it puts back in `ahead`."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self.ahead = b""

    def take(self) -> bytes:
        piece, self.ahead = self.ahead or next(self._pieces, b""), b""
        return piece

    def peek(self, size: int) -> bytes:
        while len(self.ahead) < size and (piece := next(self._pieces, b"")):
            self.ahead += piece
        return self.ahead[:size]

    def skip(self, size: int) -> None:
        self.peek(size)
        self.ahead = self.ahead[size:]


def _inflate(source: _Source) -> Iterator[bytes]:
    """Unpack one raw deflate stream."""
    from isal import isal_zlib as zlib  # on a large page, about twice as fast as the standard zlib

    stream = zlib.decompressobj(-15)
    try:
        while not stream.eof:
            data = source.take()
            piece = stream.decompress(data, _PIECE)
            source.ahead = stream.unused_data if stream.eof else stream.unconsumed_tail
            if not data and not piece:
                return
            yield piece
    except zlib.error as error:  # type: ignore[misc]  # its stub makes the class an instance
        raise ValueError(error) from None


def _members(
    source: _Source, begins: Callable[[bytes], bool], member: Callable[[_Source], Iterator[bytes]]
) -> Iterator[bytes]:
    """Read each member, and ignore junk after the last."""
    if source.peek(4) and not begins(source.peek(4)):
        raise ValueError(f"it starts with {source.peek(20)!r}")
    empty = 0
    while begins(source.peek(4)):
        is_empty = True
        for piece in filter(None, member(source)):
            is_empty = False
            yield piece
        empty += is_empty
        if empty > MAX_EMPTY_MEMBERS:
            raise ValueError(f"it exceeds the limit of {MAX_EMPTY_MEMBERS} empty members")


def _gzip(source: _Source) -> Iterator[bytes]:
    return _members(source, lambda start: start.startswith(_GZIP_MAGIC), _gzip_member)


def _gzip_member(source: _Source) -> Iterator[bytes]:
    """Browsers do not verify the checksum, and sites get it wrong."""
    has_options = source.peek(4)[3:] != b"\0"
    source.skip(_gzip_header_length(source.peek(_MAX_GZIP_HEADER_BYTES)) if has_options else 10)
    yield from _inflate(source)
    source.skip(8)


def _gzip_header_length(data: bytes) -> int:
    """RFC 1952 2.3: ten bytes, then the extra field, name, comment and checksum that the flags announce."""
    flags, length = data[3] if len(data) > 3 else 0, 10
    if flags & 4:
        length += 2 + int.from_bytes(data[10:12], "little")
    for text_flag in (8, 16):
        if flags & text_flag and not (length := data.find(0, length) + 1):
            raise ValueError("its header does not end")
    return length + (flags & 2)


def _deflate(source: _Source) -> Iterator[bytes]:
    # Some servers leave out the zlib wrapper that RFC 9110 asks for.
    start = source.peek(2)
    if start and start[0] & 0x0F == 8 and int.from_bytes(start, "big") % 31 == 0:
        source.skip(2)
    yield from _inflate(source)


def _brotli(source: _Source) -> Iterator[bytes]:
    import brotli

    stream = brotli.Decompressor()
    try:
        while not stream.is_finished() and (data := source.take()):
            yield stream.process(data, output_buffer_limit=_PIECE)
            while not stream.is_finished() and (piece := stream.process(b"", output_buffer_limit=_PIECE)):
                yield piece
    except brotli.error as error:
        raise ValueError(error) from None


def _zstd(source: _Source) -> Iterator[bytes]:
    return _members(source, lambda start: start == _ZSTD_MAGIC or start[1:] == _ZSTD_SKIPPABLE_MAGIC, _zstd_frame)


def _zstd_frame(source: _Source) -> Iterator[bytes]:
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    stream = zstd.ZstdDecompressor()
    try:
        while not stream.eof and (data := source.take()):
            yield stream.decompress(data, _PIECE)
            while not (stream.eof or stream.needs_input):
                yield stream.decompress(b"", _PIECE)
    except zstd.ZstdError as error:
        raise ValueError(error) from None
    source.ahead = stream.unused_data


DECODERS: dict[bytes, Callable[[_Source], Iterator[bytes]]] = {
    b"gzip": _gzip,
    b"x-gzip": _gzip,
    b"deflate": _deflate,
    b"br": _brotli,
    b"zstd": _zstd,
}
