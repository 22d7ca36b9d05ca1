"""The layout of a CSV file as people and spreadsheets save it: its delimiter, and where its header is."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

DELIMITERS = (",", ";", "\t", "|")
SAMPLED_ROWS = 50
LONGEST_CELL = 2**31 - 1

_SAMPLED_CHARACTERS = 1 << 20
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\1*(?=[\r\n])', re.IGNORECASE)  # Excel's way to name the delimiter


class Record(NamedTuple):
    line: int  # where it starts
    cells: list[str]
    unclosed: bool  # the file ended inside its quotes

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def is_spaced(self) -> bool:
        """Tell whether a space follows each delimiter."""
        return len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:])


def split_separator_line(text: str) -> tuple[str | None, str]:
    """Give the delimiter that a first line such as `sep=;` names, and the text with that line empty."""
    found = _SEPARATOR_LINE.match(text)
    return (found[1], text[found.end() :]) if found else (None, text)


def records(text: str, delimiter: str, quotechar: str, *, skip_spaces: bool = False) -> Iterator[Record]:
    return records_of_lines((found[0] for found in _LINE.finditer(text)), delimiter, quotechar, skip_spaces=skip_spaces)


def records_of_lines(lines: Iterable[str], delimiter: str, quotechar: str, *, skip_spaces: bool) -> Iterator[Record]:
    """Give the rows that are not blank."""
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
            yield Record(line, cells, exhausted)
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


def sample(text: str, delimiter: str, quotechar: str) -> list[Record]:
    return list(islice(records(text[:_SAMPLED_CHARACTERS], delimiter, quotechar), SAMPLED_ROWS))


def likely_delimiters(text: str, quotechar: str) -> list[str]:
    """Give the delimiter under which most rows have the same number of columns, or several if they fit alike."""
    fits = {delimiter: _fit(sample(text, delimiter, quotechar)) for delimiter in DELIMITERS if delimiter != quotechar}
    best = max(fits.values())
    return [delimiter for delimiter, fit in fits.items() if fit == best][: None if any(best) else 1]


def _fit(rows: list[Record]) -> tuple[float, bool, int]:
    """Give the share of rows with the usual width, whether the first row has the delimiter at all, and that width."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if not widths:
        return 0, False, 0
    ((width, count),) = widths.most_common(1)
    in_first_row = len(rows[0].cells) > 1
    if (not in_first_row and count * 2 < len(rows)) or _is_one_column(rows):
        return 0, False, 0
    return count / len(rows), in_first_row, width


def _is_one_column(rows: list[Record]) -> bool:
    """Tell whether a lone cell over pairs is a header over values that hold the delimiter.

    It is a title only if it is a comment, or if a blank line follows it.
    """
    for above, row in pairwise(rows):
        if len(above.cells) > 1:
            break
        if len(row.cells) > 1:
            return len(row.cells) == 2 and row.line == above.line + 1 and not above.cells[0].startswith("#")
    return False


def count_titles(rows: list[Record]) -> int:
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
