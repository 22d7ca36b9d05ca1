"""The input of a reader: a file or a response, decompressed and decoded."""

from __future__ import annotations

import codecs
import io
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from w3lib.encoding import read_bom

from crawlframe.http import Response, TextResponse
from crawlframe.http.encoding import declared_encoding, decode, detect_encoding, guess_encoding

logger = logging.getLogger(__name__)

STANDARD_INPUT = "-"
BLOCK = 1 << 16

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_DECOMPRESSORS = {"gzip": "gzip", "x-bzip2": "bz2", "x-xz": "lzma", "zstd": _ZSTD}
_OUTER_SUFFIXES = re.compile(r"(?:\.(?:gz|gzip|bz2|xz|lzma|zst|partial))+\Z")
_MOST_COMPRESSIONS = 4
_MAGIC_BYTES = 16
_MOST_NULS = 0.1  # as a share of the characters
# On tables of names in nine legacy encodings, chardet's wrong guesses had a confidence of 0.03 at most.
_LEAST_CONFIDENCE = 0.05
_UNDECODED = re.compile("[\udc80-\udcff]")

Feed = Response | str | bytes


class Record(NamedTuple):
    """The fields of one item in a file, or the reason why they cannot be read."""

    place: str  # such as "line 7"
    fields: dict[str, Any] | None
    fault: str = ""


class BrokenFile(ValueError):
    """The input cannot be read from here on. The message goes after "Cannot read NAME: "."""


def feed_text(feed: Feed, encoding: str | None = None) -> str:
    """Return the text of a feed in memory. Without `encoding`, it is decoded as a page is."""
    if isinstance(feed, str):
        return feed.removeprefix("\ufeff")
    if not isinstance(feed, Response | bytes):
        raise TypeError(f"A feed is read from a Response, str or bytes, not from {type(feed).__name__}")
    if encoding is None and isinstance(feed, TextResponse):
        encoding = feed.encoding
    body = feed if isinstance(feed, bytes) else feed.body
    return decode(body, encoding or detect_encoding(body, None))


def feed_name(feed: Feed) -> str:
    """Return what a message calls a feed in memory."""
    return feed.url if isinstance(feed, Response) else "the feed"


def file_name(path: str) -> str:
    """Return what a message calls a file."""
    return "standard input" if path == STANDARD_INPUT else path


def _file_type(start: bytes) -> str:
    """Return the media subtype, such as "gzip", that chardet sees in the first bytes of a file."""
    import chardet

    # With UTF-16 among the encodings, the zeros in a gzip header would pass for that.
    found = chardet.detect(start[:_MAGIC_BYTES], include_encodings=["utf-8"], no_match_encoding="utf-8")
    return (found["mime_type"] or "").rpartition("/")[2]


def check_is_text(start: bytes, text: str) -> None:
    """Raise BrokenFile if the first bytes of a file, decoded as `text`, are those of a binary format."""
    kind = _file_type(start)
    if kind == "zip":
        raise BrokenFile("it is a zip file or a workbook")
    if kind == "pdf":
        raise BrokenFile("it is a PDF document. Save it as plain text")
    if text.count("\0") > len(text) * _MOST_NULS:
        raise BrokenFile(
            "it is not text, or it is UTF-16 with no byte order mark. Save it as UTF-8, or as .xlsx with no password"
        )


def split_lines(pieces: Iterable[str]) -> Iterator[str]:
    """Yield the lines of a text that comes in pieces, each with its CR, LF or CRLF."""
    pending: list[str] = []
    for piece in pieces:
        pending.append(piece)
        if "\n" in piece or "\r" in piece:
            lines = io.StringIO("".join(pending), newline="").readlines()
            pending = [] if piece.endswith("\n") else [lines.pop()]
            yield from lines
    yield from io.StringIO("".join(pending), newline="")


class Source:
    """A file or standard input, decompressed and read once from start to end. It stays open as long as `stack`.

    Its encoding is found as a page's is: from a byte order mark, then `encoding`, then the markup, then by chardet.
    """

    def __init__(self, path: str, stack: ExitStack, encoding: str | None = None) -> None:
        if path == STANDARD_INPUT and (sys.stdin is None or sys.stdin.isatty()):
            raise BrokenFile("nothing is piped in")
        self.name = file_name(path)
        self.suffix = PurePath(_OUTER_SUFFIXES.sub("", path.lower())).suffix[1:]
        self.stack = stack
        self._fault: BrokenFile | None = None
        self._file: Any = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
        try:
            for _ in range(_MOST_COMPRESSIONS):
                if module := _DECOMPRESSORS.get(_file_type(self._peek())):
                    self._file = stack.enter_context(import_module(module).open(self._file, "rb"))
        except Exception as error:  # each decompressor has classes of its own
            raise BrokenFile(f"it is damaged: {error}") from None
        self._start = self._read(BLOCK)
        self.is_workbook = _file_type(self._start) == "zip"
        declared = declared_encoding(self._start) if self._start.lstrip().startswith(b"<") else None
        self.encoding = read_bom(self._start)[0] or encoding or declared  # None until there is more than ASCII

    @property
    def first_text(self) -> str:
        """The start of the text without leading white space, decoded well enough to show its format."""
        return self._start.decode(self.encoding or "utf-8", "replace").lstrip("\ufeff \t\r\n")

    def _peek(self) -> bytes:
        return bytes(self._file.peek(_MAGIC_BYTES))

    def _read(self, at_least: int) -> bytes:
        """Return the next bytes. A fault is kept for `blocks` to raise, so that what precedes it is not lost."""
        data = b""
        try:
            while len(data) < at_least and not self._fault and (more := self._file.read1(BLOCK)):
                data += more
        except Exception as error:
            self._fault = BrokenFile(f"it is damaged: {error}")
        return data

    def blocks(self) -> Iterator[bytes]:
        """Yield the decompressed bytes."""
        yield self._start
        yield from iter(lambda: self._read(1), b"")
        if self._fault:
            raise self._fault

    def pieces(self, *, lenient: bool = False) -> Iterator[str]:
        """Yield the text in pieces, none empty.

        Invalid bytes and a doubtful encoding raise BrokenFile. If `lenient`, the text is decoded as well as can be.
        """
        check_is_text(self._start, self.first_text)
        line, is_first = 1, True
        try:
            for piece in filter(None, self._decoded(lenient=lenient)):
                invalid = None if piece.isascii() else _UNDECODED.search(piece)
                valid = piece[int(is_first and piece[0] == "\ufeff") : invalid.start() if invalid else None]
                line, is_first = line + (valid.count("\n") or valid.count("\r")), False
                if valid:
                    yield valid
                if invalid:
                    advice = "Name the file's encoding with --encoding, unless it is damaged there"
                    raise BrokenFile(f"line {line} is not {self.encoding}. {advice}")
        except UnicodeError:
            raise BrokenFile(f"from about line {line} on, it is not {self.encoding}") from None

    def lines(self, *, lenient: bool = False) -> Iterator[str]:
        """Yield the lines with their endings."""
        return split_lines(self.pieces(lenient=lenient))

    def _decoded(self, *, lenient: bool) -> Iterator[str]:
        decoder, errors = None, "replace" if lenient else "surrogateescape"
        for block in self.blocks():
            if self.encoding is None and block.isascii():
                yield block.decode()
                continue
            if self.encoding is None:
                block += self._read(BLOCK)
                self.encoding = self._guess(block, lenient=lenient)
            decoder = decoder or codecs.getincrementaldecoder(self.encoding)(errors)
            yield decoder.decode(block)
        if decoder:
            yield decoder.decode(b"", True)

    def _guess(self, block: bytes, *, lenient: bool) -> str:
        encoding, confidence = ("utf-8", 1.0) if _is_mostly_utf8(block) else guess_encoding(block)
        if confidence < _LEAST_CONFIDENCE and not lenient:
            raise BrokenFile(
                f"it is not UTF-8, and its text does not show its encoding. It may be {encoding}, and Western text "
                "from Windows is cp1252. Name it with --encoding"
            )
        if encoding != "utf-8":
            logger.warning("%s is not UTF-8 and names no encoding. It is read as %s", self.name, encoding)
        return encoding


def _is_mostly_utf8(block: bytes) -> bool:
    """Return whether valid UTF-8 outweighs what is not. For one damaged byte, chardet would garble all the rest."""
    valid = block.decode("utf-8", "ignore")
    beyond_ascii = len(valid) - len(valid.encode("ascii", "ignore"))
    return beyond_ascii > len(block) - len(valid.encode())
