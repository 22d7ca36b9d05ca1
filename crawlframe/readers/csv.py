"""CSV as people and spreadsheets save it: its delimiter, its header and its rows. Workbooks share the header."""

from __future__ import annotations

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from crawlframe.readers.source import BrokenFile, Record

logger = logging.getLogger(__name__)

DELIMITERS = (",", ";", "\t", "|")
SAMPLED_ROWS = 50
LONGEST_CELL = 2**31 - 1

_SAMPLED_CHARACTERS = 1 << 18
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\1*(?=[\r\n])', re.IGNORECASE)  # Excel's way to name the delimiter
_OTHER_FORMATS = {
    "HTML or XML": re.compile(r"\s*<(?:[?!]|html)|\s*<(\w+)[\s>].*</\1>", re.IGNORECASE | re.DOTALL),
    "JSON": re.compile(r"""\s*(?:\[\s*)*\{\s*"[^"]*"\s*:|\s*(?:\[\s*)+"[^"]*"\s*[,\]]"""),
    "RTF": re.compile(r"\{\\rtf"),
    "a Python list": re.compile(r"""\s*[\[({]\s*'[^']*'\s*[,:\])}]"""),
}


class Row(NamedTuple):
    """A row of a table, as text."""

    line: int  # where it starts
    cells: list[str]
    unclosed: bool = False  # the file ended inside its quotes

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def is_spaced(self) -> bool:
        """Whether a space follows each delimiter."""
        return len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:])


class Table:
    """The lines of a CSV file, of which the first are read ahead to show its layout. Other formats are refused."""

    def __init__(self, lines: Iterator[str], name: str, quotechar: str = '"') -> None:
        self.name = name
        self._quotechar = quotechar
        self._rest = lines
        self._fault: BrokenFile | None = None
        head = io.StringIO(newline="")
        try:
            while head.tell() < _SAMPLED_CHARACTERS and (line := next(lines, "")):
                head.write(line)
        except BrokenFile as fault:
            if not head.tell():
                raise
            self._fault = fault  # it waits until the rows before it are read
        self.head = head.getvalue()
        for other_format, start in _OTHER_FORMATS.items():
            if start.match(self.head):
                raise BrokenFile(f"it is {other_format}, not CSV or plain lines")
        self.declared_delimiter: str | None = None
        if found := _SEPARATOR_LINE.match(self.head):
            self.declared_delimiter, self.head = found[1], self.head[found.end() :]

    def lines(self) -> Iterator[str]:
        """Yield every line. That can be done once."""
        yield from chain(io.StringIO(self.head, newline=""), self._rest)
        if self._fault:
            raise self._fault

    def sample(self, delimiter: str) -> list[Row]:
        """Return the first rows under a delimiter."""
        rows = _rows(io.StringIO(self.head, newline=""), delimiter, self._quotechar, skip_spaces=False)
        return list(islice(rows, SAMPLED_ROWS))

    def likely_delimiters(self) -> list[str]:
        """Return the delimiter under which most rows have the same number of columns, or several that fit alike."""
        fits = {delimiter: _fit(self.sample(delimiter)) for delimiter in DELIMITERS if delimiter != self._quotechar}
        best = max(fits.values())
        return [delimiter for delimiter, fit in fits.items() if fit == best][: None if any(best) else 1]

    def rows(self, delimiter: str, *, skip_spaces: bool) -> Iterator[Row]:
        """Yield the rows that are not blank."""
        return _rows(self.lines(), delimiter, self._quotechar, skip_spaces=skip_spaces)

    def records(self, delimiter: str, names: Sequence[str] | None = None, *, trim: bool = True) -> Iterator[Record]:
        """Yield a record for each row below the header, or for every row if `names` are given.

        `trim` drops the spaces around the header's names, and those that follow each delimiter.
        """
        top = self.sample(delimiter)
        at = 0 if names else find_header(top, self.name)
        header, count = Header(names, self.name) if names else None, 0
        for row in islice(self.rows(delimiter, skip_spaces=trim and bool(top) and top[at].is_spaced), at, None):
            if row.unclosed:
                raise BrokenFile(f"a quote opens in line {row.line} and never closes")
            if header is None:
                header = Header([cell.strip() for cell in row.cells] if trim else row.cells, self.name)
            else:
                count += 1
                yield header.record(f"line {row.line}", row.cells)
        if not count:
            only = f", only the header {header.keys!r:.200}" if header and not names else ""
            logger.warning("There are no rows in %s%s", self.name, only)


class Header:
    """The names of a table's columns. Of those with one name the last keeps it, and the others get their number."""

    def __init__(self, names: Sequence[str], file_name: str) -> None:
        self._file_name = file_name
        self.keys: list[str] = []
        remaining = Counter(names)
        for number, name in enumerate(names, 1):
            remaining[name] -= 1
            self.keys.append(f"{name} (column {number})".lstrip() if remaining[name] else name)
            if name and remaining[name]:
                logger.warning("Several columns of %s are called %r, so one becomes %r", file_name, name, self.keys[-1])
        # Spreadsheets leave empty columns to the right of a table, in some rows or in all.
        self._width = max((number for number, name in enumerate(names, 1) if name), default=0)
        self._unnamed = {self.keys[number - 1]: number for number, name in enumerate(names, 1) if not name}
        self._reported = {1}  # an unnamed first column is a usual index

    def record(self, place: str, cells: Sequence[Any]) -> Record:
        """Return the record of a row. A column with no name is a field only where it has a value."""
        if len(cells) < self._width or any(cell is not None and str(cell).strip() for cell in cells[len(self.keys) :]):
            return Record(place, None, f"it has {len(cells)} columns, not {self._width}")
        fields = dict(zip(self.keys, cells, strict=False))
        for key, number in self._unnamed.items():
            if fields.get(key) in ("", None):
                fields.pop(key, None)
            elif number not in self._reported:
                self._reported.add(number)
                message = "Column %d of %s has values and no name, so it is %r. A header must be one row"
                logger.warning(message, number, self._file_name, key)
        return Record(place, fields)


def find_header(top: list[Row], file_name: str) -> int:
    """Return the index of the header among the first rows, with a warning if a title is above it."""
    if titles := _count_titles(top):
        message = "The header of %s is taken to be line %d, and the lines above it a title"
        logger.warning(message, file_name, top[titles].line)
    return titles


def _rows(lines: Iterable[str], delimiter: str, quotechar: str, *, skip_spaces: bool) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))  # there is one limit for the whole process
    exhausted = False
    of_row: list[str] = []

    def watched() -> Iterator[str]:
        nonlocal exhausted
        for each in lines:
            of_row.append(each)
            yield each
        exhausted = True

    dialect: dict[str, Any] = {"delimiter": delimiter, "quotechar": quotechar, "skipinitialspace": skip_spaces}
    reader = csv.reader(watched(), **dialect)
    line = 1
    for cells in reader:
        if any(map(str.strip, cells)):
            if quotechar in of_row[0] and not exhausted and not _is_well_formed(of_row, dialect):
                cells = _with_inner_quotes(cells, "".join(of_row), delimiter, quotechar, skip_spaces)
            yield Row(line, cells, exhausted)
        line = reader.line_num + 1
        of_row.clear()


def _is_well_formed(lines: list[str], dialect: dict[str, Any]) -> bool:
    try:
        next(csv.reader(lines, strict=True, **dialect))
    except csv.Error:
        return False
    return True


def _with_inner_quotes(cells: list[str], row: str, delimiter: str, quotechar: str, skip_spaces: bool) -> list[str]:
    """Return the cells, with those as they are written that go on after their closing quote, as `"Best" tea` does."""
    end, quote = re.escape(delimiter), re.escape(quotechar)
    quoted = f"{quote}[^{quote}]*(?:{quote}{quote}[^{quote}]*)*{quote}"
    written = re.findall(rf"{' *' * skip_spaces}({quoted})?([^{end}\r\n]*){end}?", row)
    return [
        start + rest if start and rest.strip() else cell for cell, (start, rest) in zip(cells, written, strict=False)
    ]


def _fit(rows: list[Row]) -> tuple[float, bool, int]:
    """Return the share of rows with the usual width, whether the first row is split at all, and that width."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if not widths:
        return 0, False, 0
    ((width, count),) = widths.most_common(1)
    in_first_row = len(rows[0].cells) > 1
    if (not in_first_row and count * 2 < len(rows)) or _is_one_column(rows):
        return 0, False, 0
    return count / len(rows), in_first_row, width


def _is_one_column(rows: list[Row]) -> bool:
    """Return whether a lone cell over pairs is a header over values that hold the delimiter.

    It is a title only if it is a comment, or if a blank line follows it.
    """
    for above, row in pairwise(rows):
        if len(above.cells) > 1:
            break
        if len(row.cells) > 1:
            return len(row.cells) == 2 and row.line == above.line + 1 and not above.cells[0].startswith("#")
    return False


def _count_titles(rows: list[Row]) -> int:
    """Count the rows above the header: those that start at the margin and fill one cell, or under half the columns."""
    if _is_one_column(rows):
        return 0
    fullest = max((row.filled for row in rows), default=0)
    for index, row in enumerate(rows):
        is_sparse = (row.filled == 1 < fullest and bool(row.cells[0].strip())) or row.filled * 2 < fullest
        if not is_sparse:
            # A header is as wide as most rows below it. If this row is not, it is a stray row of data.
            below = [len(each.cells) for each in rows[index + 1 :]]
            is_header = below.count(len(row.cells)) * 2 >= len(below) > 0
            return index if is_header else 0
    return 0
