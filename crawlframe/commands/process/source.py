"""An input file: unpacked, and decoded a piece at a time."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import PurePath
from typing import IO, Any, NamedTuple

from w3lib.encoding import read_bom

from crawlframe.http.encoding import declared_encoding, detect_encoding

STANDARD_INPUT = "-"
PIECE = 1 << 16

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_PACKERS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9][1\x17]": "bz2",
    rb"\xfd7zXZ\0|\x5d\0\0": "lzma",
    rb"\x28\xb5\x2f\xfd": _ZSTD,
}
_PACKED_SUFFIX = re.compile(r"(?:\.(?:gz|gzip|bz2|xz|lzma|zst|partial))+\Z")
_MOST_PACKINGS = 4
_UNDECODED = re.compile("[\udc80-\udcff]")
_START_BYTES = 4096


class Record(NamedTuple):
    """The fields of an item, or else why they cannot be read."""

    place: str  # such as "line 7"
    fields: dict[str, Any] | None
    fault: str = ""


class BrokenFile(ValueError):
    """Nothing can be read from here on."""


def name_of(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


class Source:
    """Its files stay open as long as `stack`. `start` has the first bytes, unpacked."""

    def __init__(self, path: str, encoding: str | None, stack: ExitStack) -> None:
        self.name = name_of(path)
        self.suffix = PurePath(_PACKED_SUFFIX.sub("", path.lower())).suffix[1:]
        self.stack = stack
        self._encoding = encoding
        file = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(open(path, "rb"))  # noqa: SIM115
        self._begin(file)
        for _ in range(_MOST_PACKINGS):
            if module := next((name for magic, name in _PACKERS.items() if re.match(magic, self.start)), None):
                self._begin(stack.enter_context(import_module(module).open(self.file, "rb")))

    def _begin(self, file: IO[bytes]) -> None:
        raw = _Replayed(file)
        self.start, self.file = raw.start, io.BufferedReader(raw, PIECE)

    @property
    def encoding(self) -> str:
        """A byte order mark is believed first, then the user, then the markup. There is no guess."""
        is_markup = self.start.lstrip().startswith(b"<")
        declared = declared_encoding(self.start) if is_markup else None
        return read_bom(self.start)[0] or self._encoding or declared or "utf-8"

    @property
    def first_text(self) -> str:
        return self.start.decode(self.encoding, "ignore").lstrip("\ufeff \t\r\n")

    def lines(self, longest: int = -1) -> Iterator[str]:
        """Give the lines with their endings. One of more than `longest` characters comes in pieces."""
        if "\0" in self.first_text[:4]:
            raise BrokenFile(
                "it is not text, or it is UTF-16 with no byte order mark. For that, add --encoding utf-16le"
            )
        text, number = io.TextIOWrapper(self.file, self.encoding, "surrogateescape", newline=""), 1
        try:
            line = text.readline(longest).removeprefix("\ufeff")
            while line:
                if not line.isascii() and _UNDECODED.search(line):
                    raise BrokenFile(f"line {number} is not {self.encoding}. {self._advice(line, text)}")
                yield line
                number += line.endswith("\n") or (line.endswith("\r") and len(line) != longest)
                line = text.readline(longest)
        except UnicodeError:
            raise BrokenFile(f"from about line {number} on, it is not {self.encoding}") from None

    def _advice(self, line: str, text: IO[str]) -> str:
        guess = detect_encoding((line + text.read(PIECE)).encode(self.encoding, "surrogateescape"), None)
        likely = "" if guess == self.encoding else f" It may be {guess}."
        return f"Name the file's encoding with --encoding, unless it is damaged there.{likely}".removesuffix(".")


class _Replayed(io.RawIOBase):
    """A stream whose start has been looked at. What it gives before a fault in its packing is not held back."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._fault: BrokenFile | None = None
        self.start = b""
        with suppress(BrokenFile):  # it is raised again when reading gets there
            while len(self.start) < _START_BYTES and (more := self._read(_START_BYTES)):
                self.start += more
        self._pending = self.start

    def _read(self, size: int) -> bytes:
        if self._fault is None:
            try:
                return bytes(self._file.read1(size))
            except Exception as error:  # each packer has classes of its own
                self._fault = error if isinstance(error, BrokenFile) else BrokenFile(f"it is damaged: {error}")
        raise self._fault

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._pending = self._pending[: len(buffer)], self._pending[len(buffer) :]
        data = data or self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
