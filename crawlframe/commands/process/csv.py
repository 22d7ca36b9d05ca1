"""The records of CSV, and the header that CSV and Excel share."""

from __future__ import annotations

import io
import logging
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from crawlframe.commands.process.source import BrokenFile, Record, Source
from crawlframe.exporters.csv import FORMULA
from crawlframe.reading import table

logger = logging.getLogger("crawlframe.commands.process")

_SAMPLED_CHARACTERS = 1 << 17


def read_csv(source: Source, delimiter: str | None) -> Iterator[Record]:
    if source.first_text[:14].lower().startswith(("<!doctype html", "<html", "<?xml")):
        raise BrokenFile("it is HTML or XML, not CSV")
    head, lines = _split_head(source.lines())
    declared, head = table.split_separator_line(head)
    delimiter = delimiter or declared or _find_delimiter(head, source.name)
    top = table.sample(head, delimiter, '"')
    titles = count_titles(top, source.name)
    is_spaced = bool(top) and top[titles].is_spaced
    rows = table.records_of_lines(chain(io.StringIO(head, newline=""), lines), delimiter, '"', skip_spaces=is_spaced)
    header = None
    for row in islice(rows, titles, None):
        if row.unclosed:
            raise BrokenFile(f"a quote opens in line {row.line} and never closes")
        cells = [cell[1:] if cell[:1] == "'" and FORMULA.match(cell, 1) else cell for cell in row.cells]
        if header is None:
            header = Header(cells, source.name)
        elif len(cells) < header.width or any(map(str.strip, cells[len(header.names) :])):
            yield Record(f"line {row.line}", None, f"it has {len(cells)} columns, and the header has {header.width}")
        else:
            yield Record(f"line {row.line}", header.fields_of(cells))


def _split_head(lines: Iterator[str]) -> tuple[str, Iterator[str]]:
    """Give the first lines, and the rest. A fault among the first waits until the rows before it are read."""
    head = io.StringIO(newline="")
    try:
        while head.tell() < _SAMPLED_CHARACTERS and (line := next(lines, "")):
            head.write(line)
    except BrokenFile as fault:
        lines = _raising(fault)
    return head.getvalue(), lines


def _raising(fault: BrokenFile) -> Iterator[str]:
    yield from ()
    raise fault


def _find_delimiter(head: str, name: str) -> str:
    """What reads as a feed of ours is taken for one, though its cells may be full of semicolons."""
    likely = table.likely_delimiters(head, '"')
    rows = table.sample(head, ",", '"')
    if len({len(row.cells) for row in rows}) == 1 and not set(table.DELIMITERS[1:]) & set("".join(rows[0].cells)):
        if "," not in likely:
            logger.warning("%s is read with commas. If its delimiter is %r, add --delimiter", name, likely[0])
        return ","
    if len(likely) > 1:
        raise BrokenFile(f"both {likely[0]!r} and {likely[1]!r} fit as its delimiter. Name one with --delimiter")
    return likely[0]


def count_titles(top: list[table.Record], name: str) -> int:
    if titles := table.count_titles(top):
        logger.warning("The header of %s is taken to be line %d, and what is above it a title", name, top[titles].line)
    return titles


class Header:
    """A column with no name, or with that of another, is named after its number."""

    def __init__(self, titles: Sequence[str], name: str) -> None:
        self.width = max((number for number, title in enumerate(titles, 1) if title.strip()), default=0)
        self.names: list[str] = []
        self._unnamed: set[str] = set()
        self._source_name = name
        for number, title in enumerate(map(str.strip, titles), 1):
            self.names.append(f"{title} (column {number})".lstrip() if not title or title in self.names else title)
            if not title:
                self._unnamed.add(self.names[-1])
            if self.names[-1] != title and number <= self.width:
                logger.warning("Column %d of %s has no name of its own, so it is %r", number, name, self.names[-1])
        self._unmentioned = list(range(self.width, len(self.names)))  # spreadsheets leave such columns, empty

    def fields_of(self, cells: Sequence[Any]) -> dict[str, Any]:
        for place in [each for each in self._unmentioned if each < len(cells) and cells[each] not in ("", None)]:
            self._unmentioned.remove(place)
            message = "Column %d of %s has values and no name, so it is %r. A header must be one row"
            logger.warning(message, place + 1, self._source_name, self.names[place])
        pairs = zip(self.names, cells, strict=False)
        return {name: cell for name, cell in pairs if name not in self._unnamed or cell not in ("", None)}
