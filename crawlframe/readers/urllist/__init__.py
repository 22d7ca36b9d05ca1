"""Lists of URLs: plain lines, a column of CSV or a column of a workbook."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from crawlframe._internal.tracebacks import blame
from crawlframe.http.urls import ascii_domain, origin_of
from crawlframe.readers.csv import SAMPLED_ROWS, Row, Table
from crawlframe.readers.source import Source, file_name
from crawlframe.readers.urllist.cells import UrlChecker, cleaned, is_address, is_url
from crawlframe.readers.urllist.layout import Layout, cell_of, find_layout, find_splitting, is_comment
from crawlframe.utils.misc import arg_to_iter

if TYPE_CHECKING:
    from crawlframe.readers.xlsx import Cell
    from crawlframe.settings import BaseSettings

logger = logging.getLogger(__name__)

NAMED_LINES = 10

_BAD = "Bad lines"
_TITLE = "Lines above the first URL that are taken for a title or a header"
_EMPTY = "Rows with nothing in the column of URLs"
_SPACED = "URLs with a space, which is sent as %20"
_OFFSITE = "URLs outside allowed_domains, to whose hosts no link is followed"


class ListReader:
    """Reads URLLIST_FILE, and notes what was wrong with it or had to be guessed."""

    def __init__(self, settings: BaseSettings, allowed_domains: Any = None, *, is_worker: bool = False) -> None:
        self._path = os.fspath(settings["URLLIST_FILE"])
        self.name = file_name(self._path)
        self._column, self._sheet = (_text_or_none(settings[name]) for name in ("URLLIST_COLUMN", "URLLIST_SHEET"))
        self._skips_bad_lines = settings.getbool("URLLIST_SKIP_BAD_LINES")
        self._is_worker = is_worker
        handlers = {**settings.getdict("DOWNLOAD_HANDLERS_BASE"), **settings.getdict("DOWNLOAD_HANDLERS")}
        schemes = [scheme for scheme, handler in handlers.items() if handler is not None]
        if (scheme := settings["URLLIST_SCHEME"]) and scheme not in schemes:
            raise ValueError(f"URLLIST_SCHEME is a scheme, such as https, not {scheme!r}")
        self._checker = UrlChecker(schemes, scheme, settings.getint("URLLENGTH_LIMIT"))
        self._allowed = tuple(f".{ascii_domain(str(domain))}" for domain in arg_to_iter(allowed_domains) if domain)
        self._listed = 0
        self._where = ""
        self._doubts: list[str] = []
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}

    def read(self) -> Iterator[str]:
        """Yield each URL. At the end, raise ValueError if there were bad lines, or no good ones."""
        with blame(f"Cannot take start URLs from {self.name}"), ExitStack() as stack:
            if self._is_worker and not os.path.isfile(os.path.expanduser(self._path)):
                raise ValueError("under --workers, only start() can read a list that is piped in. Give --urls a file")
            try:
                rows, delimiter = self._rows(Source(os.path.expanduser(self._path), stack))
                top = list(islice(rows, SAMPLED_ROWS))
                if top:
                    yield from self._urls(chain(top, rows), self._layout_of(top), delimiter)
            except OSError as error:
                is_remote = re.search(r"\bhttps?:/", self._path)
                advice = ". It takes a file, not a URL: curl -sSL URL | crawlframe ... --urls -" if is_remote else ""
                raise ValueError(f"{error.strerror or error}{advice}") from None
            if self._counts[_BAD] and not (self._skips_bad_lines and self._listed):
                advice = "\nCorrect them, or leave them out with -s URLLIST_SKIP_BAD_LINES=1" if self._listed else ""
                raise ValueError(f"it has bad lines: {self._shown(_BAD)}{advice}")
            if not self._listed:
                raise ValueError("it holds no URL")

    def _rows(self, source: Source) -> tuple[Iterator[Row], str | None]:
        """Return the rows, and the delimiter if they were split by one."""
        if source.is_workbook:
            return _rows_of_workbook(source, self._sheet), None
        table = Table(source.lines(lenient=True), self.name)
        if self._sheet:
            raise ValueError(f"it is no workbook, so it has no sheet {self._sheet!r}")
        if (delimiter := table.declared_delimiter) is None:
            delimiter, doubt = find_splitting(table, source.suffix, self._column)
            if doubt:
                kind = "a table" if delimiter else "a plain list"
                self._doubts.append(f"It is read as {kind} because of its name, but {doubt}")
        if delimiter is None:
            return (Row(number, [line]) for number, line in enumerate(table.lines(), 1) if not line.isspace()), None
        return table.rows(delimiter, skip_spaces=True), delimiter

    def _layout_of(self, top: list[Row]) -> Layout:
        layout = find_layout(top, self._column)
        if any(row.filled > 1 for row in top):
            self._where = f"column {layout.column_name} of "
        for row in layout.titles:
            if not is_comment(row):
                self._note(_TITLE, row, " ".join(row.cells))
        return layout

    def _urls(self, rows: Iterator[Row], layout: Layout, delimiter: str | None) -> Iterator[str]:
        column, first_line = layout.column, layout.first_line
        header = layout.header and cell_of(layout.header, column)
        for row in rows:
            if row.line < first_line:
                continue
            text = cell_of(row, column)
            if text == header or (is_comment(row) and not is_address(text)):  # joined files repeat their header
                continue
            try:
                if delimiter:
                    _check_shape(row, layout, delimiter)
                url = text and self._checker.url_of(text)
            except ValueError as error:
                self._note(_BAD, row, text, str(error))
                continue
            if not url:
                if any(map(cleaned, row.cells)):
                    self._note(_EMPTY, row, " ".join(row.cells))
                continue
            if " " in text:
                self._note(_SPACED, row, text)
            if self._allowed and not f".{origin_of(url).host}".endswith(self._allowed):
                self._note(_OFFSITE, row, text)
            self._listed += 1
            yield url

    def _note(self, kind: str, row: Row, text: str, cause: str = "") -> None:
        self._counts[kind] += 1
        if self._counts[kind] <= NAMED_LINES:
            example = f"line {row.line}: {text.strip()[:100]!r}"
            self._examples.setdefault(kind, []).append(f"{example}: {cause}" if cause else example)

    def _shown(self, kind: str) -> str:
        count, examples = self._counts[kind], self._examples[kind]
        rest = [f"and {count - len(examples)} more"] if count > len(examples) else []
        return "\n  ".join([str(count), *examples, *rest])

    def report(self, distinct: int) -> None:
        """Log what `read` has found."""
        for doubt in self._doubts:
            logger.warning("In %s: %s", self.name, doubt)
        for kind in self._examples:
            title = "Bad lines that are left out" if kind == _BAD else kind
            logger.warning("In %s: %s: %s", self.name, title, self._shown(kind))
        repeats = f", without {self._listed - distinct} repeats" if self._listed > distinct else ""
        logger.info("Start URLs in %s%s: %d%s", self._where, self.name, distinct, repeats)


def _rows_of_workbook(source: Source, sheet: str | None) -> Iterator[Row]:
    """Return the rows of the sheet of that name, or else of the only one that holds URLs."""
    from crawlframe.readers.xlsx import Workbook

    book = Workbook(source, links=True)

    def rows(title: str) -> Iterator[Row]:
        return (Row(number, list(map(_link_or_text, cells))) for number, cells in book.rows(title))

    if sheet is not None:
        return rows(sheet)
    top = {title: [cell for row in islice(rows(title), SAMPLED_ROWS) for cell in row.cells] for title in book.visible}
    for test in (is_url, is_address, str.strip):
        titles = [title for title, cells in top.items() if any(map(test, cells))]
        if len(titles) > 1:
            raise ValueError(f"the URLs may be in several sheets: {', '.join(titles)}. Choose one with --urls-sheet")
        if titles:
            return rows(titles[0])
    return iter(())


def _link_or_text(cell: Cell) -> str:
    """Return where a cell leads. A URL that is typed over a link wins, since the link may be left from an older one."""
    is_overtyped = is_url(cell.text) and not cell.link.startswith("=")
    return cell.link if is_url(cell.link) and not is_overtyped else cell.text


def _check_shape(row: Row, layout: Layout, delimiter: str) -> None:
    """Raise ValueError for a row that is split wrongly: it would cut its URL, or hide those of other rows."""
    if row.unclosed:
        raise ValueError("a quote opens there and never closes")
    if layout.header and any(map(str.strip, row.cells[len(layout.header.cells) :])):
        raise ValueError(f"it has more columns than the header. Put quotes around a cell that holds {delimiter!r}")
    for cell in row.cells:
        if "\n" in cell or "\r" in cell:
            inner = [line.split(delimiter) for line in cell.splitlines()]
            if any(len(cells) > max(layout.column, 1) and is_url(cells[layout.column]) for cells in inner):
                raise ValueError("a quote opens there, and takes in the next rows")


def _text_or_none(value: object) -> str | None:
    return None if value in (None, "") else str(value)
