"""The records of JSON and JSON Lines, without the whole file in memory."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from crawlframe.readers.source import BLOCK, BrokenFile, Record, Source

_SPACE = re.compile(r"[ \t\r\n\ufeff\x1a]*")
_LONGEST_TOKEN = 16  # a fault this near the end of the text may only be a word or an escape that goes on
_KINDS = {str: "text", list: "a list", bool: "true or false", type(None): "null"}


def _record(line: int, value: Any) -> Record:
    if isinstance(value, dict):
        return Record(f"line {line}", value)
    return Record(f"line {line}", None, f"it is {_KINDS.get(type(value), 'a number')}, not an object")


def _cause(error: Exception) -> str:
    return error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else str(error)


def read_json_lines(source: Source) -> Iterator[Record]:
    """Yield a record for each line. A file that starts with an array is read as JSON."""
    source.encoding = source.encoding or "utf-8"  # RFC 8259 8.1
    if source.first_text.startswith("["):
        yield from read_json(source)
        return
    for number, line in enumerate(source.lines(), 1):
        if not _SPACE.fullmatch(line):
            try:
                yield _record(number, json.loads(line.lstrip("\ufeff")))
            except (ValueError, RecursionError) as error:
                yield Record(f"line {number}", None, f"it is not JSON: {_cause(error)}")


def read_json(source: Source) -> Iterator[Record]:
    """Yield a record for each object in the file's arrays, or outside any. Scrapy leaves several when it appends."""
    source.encoding = source.encoding or "utf-8"
    text = _Scanner(source.pieces())
    while text.peek():
        if not text.take("["):
            yield text.record()
            continue
        while not text.take("]"):
            yield text.record()
            if not text.take(",") and text.peek() != "]":
                raise text.broken("a comma or ] is missing" if text.peek() else "it ends before its closing ]")


class _Scanner:
    """A position in JSON text that comes in pieces."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._decode = json.JSONDecoder().raw_decode
        self._text = ""
        self._at = 0
        self._line = 1  # of `_at`
        self._fault: BrokenFile | None = None

    def _read_more(self) -> bool:
        """Double what is at hand, so that a long record is not parsed many times. A fault waits for its turn."""
        parts, wanted = [self._text[self._at :]], max(BLOCK, len(self._text) - self._at)
        try:
            while wanted > 0 and (piece := next(self._pieces, "")):
                parts.append(piece)
                wanted -= len(piece)
        except BrokenFile as fault:
            self._fault = fault
        if len(parts) == 1:
            if self._fault:
                raise self._fault
            return False
        self._text, self._at = "".join(parts), 0
        return True

    def _move_to(self, at: int) -> None:
        self._line += self._text.count("\n", self._at, at)
        self._at = at

    def peek(self) -> str:
        """Return the next character that is not a space, or "" at the end."""
        while True:
            self._move_to(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def record(self) -> Record:
        if not self.peek():
            raise self.broken("it ends before its closing ]")
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.pos + _LONGEST_TOKEN > len(self._text) or error.msg.startswith("Unterminated")
                if may_go_on and self._read_more():
                    continue
                self._move_to(error.pos)
                raise self.broken(_cause(error)) from None
            except (ValueError, RecursionError) as error:
                raise self.broken(_cause(error)) from None
            if isinstance(value, dict) or end + _LONGEST_TOKEN <= len(self._text) or not self._read_more():
                record = _record(self._line, value)
                self._move_to(end)
                return record

    def broken(self, cause: str) -> BrokenFile:
        return BrokenFile(f"line {self._line} is not JSON: {cause}")
