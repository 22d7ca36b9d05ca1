"""The bytes of a history's WARC 1.1 records. Each is a gzip member of its own, so it can be read or copied alone."""

from __future__ import annotations

from base64 import b32encode
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from hashlib import sha1
from http.client import responses
from itertools import chain
from typing import IO, NamedTuple
from uuid import uuid4

from isal import isal_zlib as zlib  # even the fastest level of the standard zlib takes five times as long

from crawlframe.http import Headers
from crawlframe.http.spool import PIECE_BYTES, Spool, gather, pieces_of

REVISIT_PROFILE = "http://netpreserve.org/warc/1.1/revisit/identical-payload-digest"

_GZIP = zlib.MAX_WBITS + 16


class Message(NamedTuple):
    """An HTTP response to write, with the size and the digest of its body."""

    status: int
    headers: dict[bytes, list[bytes]]
    body: bytes | Spool
    size: int
    digest: bytes

    @classmethod
    def of(cls, status: int, headers: dict[bytes, list[bytes]], body: bytes | Spool) -> Message:
        return cls(status, headers, body, body.size if isinstance(body, Spool) else len(body), digest_of(pieces(body)))


class Record(NamedTuple):
    """A response or revisit record, as it is read back."""

    fields: dict[str, str]
    status: int
    headers: Headers
    body: bytes | Spool


def pieces(body: bytes | Spool) -> Iterable[bytes]:
    return pieces_of(body.open()) if isinstance(body, Spool) else [body]


def digest_of(content: Iterable[bytes]) -> bytes:
    digest = sha1(usedforsecurity=False)
    for piece in content:
        digest.update(piece)
    return digest.digest()


def labelled(digest: bytes) -> str:
    """Return a digest as a field of a record has it."""
    return f"sha1:{b32encode(digest).decode()}"


def new_id() -> str:
    return f"<urn:uuid:{uuid4()}>"


def http_head(first_line: str, headers: dict[bytes, list[bytes]]) -> bytes:
    lines = [b"%s: %s" % (name, value) for name, values in headers.items() for value in values]
    return b"\r\n".join([first_line.encode(), *(b" ".join(line.splitlines()) for line in lines), b"", b""])


def status_line(status: int) -> str:
    return f"HTTP/1.1 {status} {responses.get(status, '')}"


def write_record(file: IO[bytes], fields: dict[str, str], length: int, block: Iterable[bytes]) -> None:
    """Add a record whose block has that length. It gets a date, and an id if `fields` has none."""
    date = datetime.now(timezone.utc).isoformat(timespec="microseconds").replace("+00:00", "Z")
    fields = fields | {"WARC-Date": date, "Content-Length": str(length)}
    if "WARC-Record-ID" not in fields:
        fields["WARC-Record-ID"] = new_id()
    if not "".join(fields.values()).isprintable():
        fields = {name: " ".join(value.splitlines()) for name, value in fields.items()}
    lines = "\r\n".join(map(": ".join, fields.items()))
    packer = zlib.compressobj(wbits=_GZIP)
    for piece in chain([f"WARC/1.1\r\n{lines}\r\n\r\n".encode(errors="backslashreplace")], block, [b"\r\n\r\n"]):
        file.write(packer.compress(piece))
    file.write(packer.flush())


def read_record(file: IO[bytes], length: int) -> Record:
    """Return the record at the file's position, of at most `length` bytes. Raise ValueError if it is damaged."""
    rest, start = _unpacked(file, length), b""
    while len(parts := start.split(b"\r\n\r\n", 2)) < 3:
        if (piece := next(rest, None)) is None:
            raise ValueError("it holds no response")
        start += piece
    fields = dict(line.split(": ", 1) for line in parts[0].decode().split("\r\n")[1:])
    first_line, *lines = parts[1].split(b"\r\n")
    headers = Headers([line.partition(b": ")[::2] for line in lines])
    size = int(fields["Content-Length"]) - len(parts[1]) - 4
    return Record(fields, int(first_line.split()[1]), headers, gather(_cut(chain(parts[2:], rest), size), None, None))


def _unpacked(file: IO[bytes], length: int) -> Iterator[bytes]:
    """Yield the content of one gzip member. Its checksum is tested at its end."""
    unpacker = zlib.decompressobj(_GZIP)
    while not unpacker.eof:
        if not (packed := unpacker.unconsumed_tail):
            packed = file.read(min(length, PIECE_BYTES))
            length -= len(packed)
        try:
            piece = unpacker.decompress(packed, PIECE_BYTES)
        except zlib.error as error:  # type: ignore[misc]
            raise ValueError(str(error)) from None
        if not (packed or piece):
            raise ValueError("it is cut short")
        yield piece


def _cut(content: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Yield the first `size` bytes, but read all."""
    for piece in content:
        yield piece[: max(size, 0)]
        size -= len(piece)
