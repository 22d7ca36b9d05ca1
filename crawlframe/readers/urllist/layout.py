"""Where the URLs are in the first rows of a list: its delimiter, its column and its header."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from crawlframe.readers.csv import DELIMITERS, Row, Table
from crawlframe.readers.urllist.cells import cleaned, is_address, is_url
from crawlframe.settings.spelling import did_you_mean

WHOLE_LINES = "0"

# A column with exactly this name wins over others that hold URLs too, such as image_url.
_PLAIN_NAME = re.compile(r"(?:start[ _-]?)?(?:urls?|links?)", re.IGNORECASE)
_NAME = re.compile(
    r"(?:.{0,30}[ _.-])?(?:ur[li]|(?:hyper)?link|href|loc|address|(?:web|home)? ?(?:site|page)|domain)s?"
    r"(?:[ _]?\d+)?:?",
    re.IGNORECASE,
)
_STRAY_SHARE = 0.1  # a column with fewer URLs than this, against the fullest, only mentions some


class Splitting(NamedTuple):
    """How the lines of a list are split into cells."""

    delimiter: str | None  # None: each line is one URL
    doubt: str | None = None  # why it might be otherwise


class Layout(NamedTuple):
    """The column of URLs, and the rows above the first URL."""

    column: int
    header: Row | None
    titles: list[Row]  # the rows above the list, but for the header

    @property
    def first_line(self) -> int:
        return max((row.line for row in (*self.titles, self.header) if row), default=0) + 1

    @property
    def column_name(self) -> str:
        return (self.header and cell_of(self.header, self.column)) or str(self.column + 1)


def cell_of(row: Row, column: int) -> str:
    return cleaned(row.cells[column]) if column < len(row.cells) else ""


def is_comment(row: Row) -> bool:
    """Return whether a row is a comment. In a table, "#7" may be a row's number."""
    start = row.cells[0].lstrip()
    return start.startswith(("# ", "#http", "```")) or (start.startswith("#") and row.filled == 1)


class _Split:
    """How the top of a file looks under one delimiter."""

    def __init__(self, table: Table, delimiter: str) -> None:
        self.delimiter = delimiter
        rows = table.sample(delimiter)
        self.listed = [row for row in rows if any(map(is_address, row.cells))]
        self.split = [row for row in self.listed if len(row.cells) > 1]
        widths = {len(row.cells) for row in self.listed}
        self.is_even = len(widths) == 1 and bool(self.split)
        above = [row for row in rows if not self.listed or row.line < self.listed[0].line]
        named = [row for row in above if any(_PLAIN_NAME.fullmatch(cell.strip()) for cell in row.cells)]
        self.has_lone_header = any(len(row.cells) == 1 for row in named)
        self.has_named_header = any(len(row.cells) > 1 for row in named)
        self.has_header = self.has_named_header or any(
            len(row.cells) in widths - {1} and not is_comment(row) for row in above[-1:]
        )

    @property
    def fit(self) -> tuple[bool, bool, bool, int, bool]:
        """A rank among delimiters. No URL holds a tab, so that wins over one which splits as many lines."""
        is_tabbed = self.delimiter == "\t" and len(self.split) * 2 > len(self.listed)
        return self.has_named_header, self.has_header, is_tabbed, len(self.split), self.is_even

    @property
    def is_evident(self) -> bool:
        """Whether most lines are split, and some of them could not be one URL."""
        return len(self.split) * 2 >= len(self.listed) and any(
            not is_address(first) or '"' in first or not rest[-1] or any(" " in cell or is_url(cell) for cell in rest)
            for first, *rest in (row.cells for row in self.split)
        )


def find_splitting(table: Table, suffix: str, column: str | None) -> Splitting:
    """Return how the lines are split. A URL may hold a delimiter, so the file's suffix settles some cases."""
    if column == WHOLE_LINES:
        return Splitting(None)
    best, second, *_ = sorted((_Split(table, each) for each in DELIMITERS), key=lambda s: s.fit, reverse=True)
    delimiter = best.delimiter
    if not best.has_header and (not best.split or (best.has_lone_header and delimiter != "\t")):
        return Splitting(None)
    is_table = best.has_header or delimiter == "\t" or column is not None or best.is_evident
    is_tied = best.fit == second.fit
    if is_tied and suffix != "csv" and column is None and not (best.has_header or best.is_even):
        is_table = best.is_evident and second.is_evident  # each splits only some of the lines
    if is_tied and (is_table or suffix == "csv"):
        message = f"both {delimiter!r} and {second.delimiter!r} fit as its delimiter"
        raise ValueError(f"{message}. Name the right one in a first line, such as sep={second.delimiter}")
    row = best.split[0] if best.split else None
    if is_table or row is None or '"' + row.cells[0] + '"' in table.head:
        return Splitting(delimiter)
    doubt = (
        f"the {delimiter!r} in line {row.line} ({delimiter.join(row.cells):.100}) may end the URL or be part of it. "
        f"Add --urls-column 1 for the first column, or --urls-column {WHOLE_LINES} for whole lines"
    )
    if suffix != "csv" and not best.is_even:
        return Splitting(None)
    if suffix in ("csv", "txt") and best.is_even:
        return Splitting(delimiter if suffix == "csv" else None, doubt)
    raise ValueError(doubt)


def find_layout(rows: Sequence[Row], wanted: str | None) -> Layout:
    """Return the layout that the first rows show. `wanted` is a column's name, number or letter."""
    header = None
    if wanted is None or wanted == WHOLE_LINES:
        column = _column_of_urls(rows)
    else:
        column, header = _named_column(rows, wanted)
    above = _rows_above(rows, column)
    if header is None:
        header = next((row for row in reversed(above) if _is_header(row, column, rows)), None)
    if header is not None:
        above = [row for row in rows if row.line < header.line and not is_url(cell_of(row, column))]
        if any(is_url(cell_of(row, column)) for row in rows if row.line < header.line):
            return Layout(column, None, [])
    elif len(above) == len(rows):  # there is no URL, so each line is reported
        above = []
    return Layout(column, header, above)


def _rows_above(rows: Sequence[Row], column: int) -> list[Row]:
    first = next((index for index, row in enumerate(rows) if is_address(cell_of(row, column))), len(rows))
    return list(rows[:first])


def _is_header(row: Row, column: int, rows: Sequence[Row]) -> bool:
    name = cell_of(row, column)
    is_title = row.filled == 1 < max(each.filled for each in rows)
    return bool(_PLAIN_NAME.fullmatch(name) or (_NAME.fullmatch(name) and not is_title and not name.startswith("#")))


def _column_of_urls(rows: Sequence[Row]) -> int:
    filled = {column for row in rows for column, cell in enumerate(row.cells) if cell.strip()}
    if len(filled) <= 1:
        return max(filled, default=0)
    counts = _count(rows, is_url) or _count(rows, is_address)
    plainly_named = [
        column
        for column in sorted(filled)
        if any(_PLAIN_NAME.fullmatch(cell_of(row, column)) for row in _rows_above(rows, column)[:10])
    ]
    columns = [column for column in sorted(counts) if counts[column] >= _STRAY_SHARE * max(counts.values())]
    if len(plainly_named) == 1:
        return plainly_named[0]
    if len(columns) == 1:
        return columns[0]
    if not columns:
        raise ValueError(f"no column of its first {len(rows)} rows holds URLs. Name one with --urls-column")
    names = [f"{column + 1} ({_label(rows, column)!r:.60})" for column in columns]
    raise ValueError(f"several columns hold URLs: {', '.join(names[:5])}. Choose one with --urls-column")


def _count(rows: Sequence[Row], test: Callable[[str], bool]) -> Counter[int]:
    return Counter(column for row in rows for column, cell in enumerate(row.cells) if test(cell))


def _label(rows: Sequence[Row], column: int) -> str:
    """Return a column's name, or else its first URL."""
    above = _rows_above(rows, column)
    return next(filter(None, (cell_of(row, column) for row in [*reversed(above), *rows])))


def _named_column(rows: Sequence[Row], wanted: str) -> tuple[int, Row | None]:
    top = next((index for index, row in enumerate(rows) if any(map(is_url, row.cells))), len(rows))
    names = [(cell_of(row, column), column, row) for row in rows[: top + 5] for column in range(len(row.cells))]
    names = [each for each in names if not any(map(is_url, each[2].cells))]
    matches = [(column, row) for name, column, row in names if name.casefold() == wanted.strip().casefold()]
    width = max((len(row.cells) for row in rows), default=0)
    if matches and not wanted.isdecimal():
        column, header = matches[0]
        if (count := sum(row is header for _, row in matches)) > 1:
            raise ValueError(f"{count} of its columns are called {wanted!r}. Give --urls-column a number")
        return column, header
    if 0 < (number := _number_of(wanted)) <= width:
        return number - 1, None
    known = [name for name, _, _ in names if name]
    hint = did_you_mean(wanted, known) or (f" It has {width}: {', '.join(known):.200}" if known else f" It has {width}")
    raise ValueError(f"it has no column {wanted!r}.{hint}")


def _number_of(name: str) -> int:
    """Return the number of a column that is called "2" or "B", or else 0."""
    if re.fullmatch("[A-Za-z]{1,2}", name):
        return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(name.upper())))
    return int(name) if name.isdecimal() else 0
