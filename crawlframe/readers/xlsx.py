"""Excel workbooks: the cells of a sheet, and the records of a table in it."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from functools import cached_property
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import Any, NamedTuple
from zipfile import ZipFile

from crawlframe._internal.extras import require
from crawlframe._internal.tracebacks import describe
from crawlframe.readers.csv import SAMPLED_ROWS, Header, Row, find_header
from crawlframe.readers.source import BrokenFile, Record, Source
from crawlframe.settings.spelling import did_you_mean

logger = logging.getLogger(__name__)

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_CONTINUATION = re.compile(r"(.*) \((\d+)\)", re.DOTALL)
# A cell that goes on in the next is full, but escapes take up to seven of its 32,767 places each.
_SHORTEST_FULL_CELL = 4000


class Cell(NamedTuple):
    """A cell of a sheet. The value of a formula is its saved result, or the formula itself if there is none."""

    value: Any
    link: str = ""  # the target of a linked cell, or the formula, which may be a HYPERLINK

    @property
    def text(self) -> str:
        return "" if self.value is None else str(self.value)


class Workbook:
    """The sheets of a source. With `links`, cells have their targets, and a workbook with any is held in memory."""

    def __init__(self, source: Source, *, links: bool = False) -> None:
        self._openpyxl = require("openpyxl", "xlsx")
        self._stack = source.stack
        self._file = source.stack.enter_context(TemporaryFile())  # noqa: SIM115
        self._file.writelines(source.blocks())  # a zip archive is read from its end
        with _naming_faults():
            self._is_in_memory = links and self._has_links()
        self._sheets = {sheet.title: sheet for sheet in self._load(data_only=False).worksheets}
        self.titles = list(self._sheets)
        self.visible = [title for title, sheet in self._sheets.items() if sheet.sheet_state == "visible"]

    def _has_links(self) -> bool:
        with ZipFile(self._file) as archive:
            parts = [name for name in archive.namelist() if name.startswith("xl/worksheets/_rels/")]
            return any(b"/hyperlink" in archive.read(name) for name in parts)

    def _load(self, *, data_only: bool) -> Any:
        with _naming_faults():
            book = self._openpyxl.load_workbook(self._file, read_only=not self._is_in_memory, data_only=data_only)
        return self._stack.enter_context(closing(book))

    @cached_property
    def _results(self) -> Any:
        """The workbook once more, since openpyxl reads either formulas or their results."""
        return self._load(data_only=True)

    def rows(self, title: str) -> Iterator[tuple[int, list[Cell]]]:
        """Yield the number and the cells of each row of a sheet that is not blank."""
        if title not in self._sheets:
            hint = did_you_mean(title, self.titles) or f" It has: {', '.join(self.titles)}"
            raise BrokenFile(f"it has no sheet {title!r}.{hint}")
        results = None
        for number, row in _numbered_rows(self._sheets[title]):
            computed = row
            if any(cell.data_type == "f" for cell in row):
                results = results or _numbered_rows(self._results[title])
                computed = next(each for line, each in results if line == number)
            cells = list(map(_cell, row, computed))
            if any(cell.link or cell.text.strip() for cell in cells):
                yield number, cells


@contextmanager
def _naming_faults() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and other parts that hold no data
            yield
    except Exception as error:  # openpyxl lets through whatever its zip and XML libraries raise
        raise BrokenFile(
            f"it is not a whole .xlsx workbook ({describe(error):.200}). Save it as .xlsx or CSV"
        ) from None


def _numbered_rows(sheet: Any) -> Iterator[tuple[int, Any]]:
    if hasattr(sheet, "reset_dimensions"):
        sheet.reset_dimensions()  # some programs state a size that leaves rows out
    rows = enumerate(sheet.iter_rows(), 1)
    while True:
        with _naming_faults():
            batch = list(islice(rows, SAMPLED_ROWS))
        if not batch:
            return
        yield from batch


def _cell(written: Any, computed: Any) -> Cell:
    value, link = computed.value, ""
    if written.data_type == "f":
        link = str(getattr(written.value, "text", written.value))  # an array formula is an object
        if value is None and computed.data_type != "str":
            value = link
    if (target := getattr(written, "hyperlink", None)) and target.target:
        link = f"{target.target}#{target.location}" if target.location else target.target
    if isinstance(value, str):
        value = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
    elif isinstance(value, datetime) and value.time() == time() and "h" not in computed.number_format.lower():
        value = value.date()
    return Cell(value, link)


def read_xlsx(source: Source, sheet: str | None) -> Iterator[Record]:
    """Yield the records of a sheet, by default the first. A feed too long for "Items" goes on in "Items 2"."""
    book = Workbook(source)
    first = sheet or (book.visible or book.titles)[0]
    titles = [first, *filter(re.compile(rf"{re.escape(first[:27])} \d+").fullmatch, book.titles)]
    titles = list(dict.fromkeys(titles))
    if sheet is None and len(titles) < len(book.titles):
        message = "Of the sheets of %s (%s), %s is read. --sheet names another"
        logger.warning(message, source.name, ", ".join(book.titles), first)
    for title in titles:
        yield from _records(book.rows(title), f" of the sheet {title}" if len(titles) > 1 else "", source.name)


def _records(rows: Iterator[tuple[int, list[Cell]]], of_sheet: str, name: str) -> Iterator[Record]:
    if not (top := list(islice(rows, SAMPLED_ROWS))):
        return
    width = max(len(cells) for _, cells in top)
    texts = [Row(number, [cell.text for cell in cells] + [""] * (width - len(cells))) for number, cells in top]
    at = find_header(texts, name)
    header = Header([title.strip() for title in texts[at].cells], name)
    parts = [(key, found[1]) for key in header.keys if (found := _CONTINUATION.fullmatch(key))]
    for number, cells in chain(top[at + 1 :], rows):
        record = header.record(
            f"row {number}{of_sheet}", [cell.value for cell in cells] + [None] * (width - len(cells))
        )
        if fields := record.fields:
            for part, whole in parts:
                if isinstance(fields.get(whole), str) and len(fields[whole]) >= _SHORTEST_FULL_CELL:
                    fields[whole] += str(fields.pop(part) or "")
                elif whole in fields and fields[part] is None:
                    del fields[part]
        yield record
