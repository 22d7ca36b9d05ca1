"""Unpacking content codings piece by piece, so that a size limit holds before the memory is spent."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Generator, Iterator
from importlib import import_module

_PIECE = 1 << 18
_GZIP_MAGIC = b"\x1f\x8b"


class TooLarge(Exception):
    """The unpacked data would exceed the limit."""


def decompress(data: bytes, coding: bytes, limit: int = 0) -> bytes:
    """Unpack `data`, or raise ValueError. As in a browser, a stream that is cut short gives what it has."""
    pieces, size = [], 0
    for piece in DECODERS[coding](data) if data else ():
        size += len(piece)
        if limit and size > limit:
            raise TooLarge
        pieces.append(piece)
    return b"".join(pieces)


def _inflate(data: bytes) -> Generator[bytes, None, bytes]:
    """Unpack one raw deflate stream, and return what follows it."""
    stream = zlib.decompressobj(-15)
    try:
        while not stream.eof and (piece := stream.decompress(data, _PIECE)):
            yield piece
            data = stream.unconsumed_tail
    except zlib.error as error:
        raise ValueError(error) from None
    return stream.unused_data


def _gzip(data: bytes) -> Iterator[bytes]:
    """Read each member, and ignore junk after the last. Browsers do not verify the checksum, and sites get it wrong."""
    if not data.startswith(_GZIP_MAGIC):
        raise ValueError(f"it starts with {data[:20]!r}")
    while data.startswith(_GZIP_MAGIC):
        rest = yield from _inflate(data[_gzip_header_length(data) :])
        data = rest[8:]


def _gzip_header_length(data: bytes) -> int:
    """RFC 1952 2.3: ten bytes, then the extra field, name, comment and checksum that the flags announce."""
    flags, length = data[3] if len(data) > 3 else 0, 10
    if flags & 4:
        length += 2 + int.from_bytes(data[10:12], "little")
    for text_flag in (8, 16):
        if flags & text_flag:
            length = data.index(0, length) + 1
    return length + (flags & 2)


def _deflate(data: bytes) -> Iterator[bytes]:
    # Some servers leave out the zlib wrapper that RFC 9110 asks for.
    wrapped = data[0] & 0x0F == 8 and int.from_bytes(data[:2], "big") % 31 == 0
    yield from _inflate(data[2:] if wrapped else data)


def _brotli(data: bytes) -> Iterator[bytes]:
    import brotli

    stream = brotli.Decompressor()
    try:
        while piece := stream.process(data, output_buffer_limit=_PIECE):
            yield piece
            if stream.is_finished():
                return
            data = b""
    except brotli.error as error:
        raise ValueError(error) from None


def _zstd(data: bytes) -> Iterator[bytes]:
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    try:
        while data:
            stream = zstd.ZstdDecompressor()
            yield stream.decompress(data, _PIECE)
            while not (stream.eof or stream.needs_input):
                yield stream.decompress(b"", _PIECE)
            data = stream.unused_data
    except zstd.ZstdError as error:
        raise ValueError(error) from None


DECODERS: dict[bytes, Callable[[bytes], Iterator[bytes]]] = {
    b"gzip": _gzip,
    b"x-gzip": _gzip,
    b"deflate": _deflate,
    b"br": _brotli,
    b"zstd": _zstd,
}
