"""The rows of an .xlsx workbook."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import islice
from typing import IO, Any
from zipfile import ZipFile

from crawlframe.extras import require
from crawlframe.reading.table import SAMPLED_ROWS, Record
from crawlframe.settings.spelling import did_you_mean
from crawlframe.spiders.urllist.cells import cleaned, is_address, is_url
from crawlframe.tracebacks import describe


def rows_of_workbook(file: IO[bytes], name: str | None, stack: ExitStack) -> Iterator[Record]:
    """Give the rows of the sheet of that name, or else of the only one that holds URLs."""
    openpyxl = require("openpyxl", "xlsx")

    @cache
    def load(*, data_only: bool) -> Any:
        with _naming_faults():
            # Only a workbook that is read whole shows where its linked cells lead.
            book = openpyxl.load_workbook(file, read_only=not _has_links(file), data_only=data_only)
        return stack.enter_context(closing(book))

    sheets = {sheet.title: sheet for sheet in load(data_only=False).worksheets}

    def rows(title: str) -> Iterator[Record]:
        return _rows(sheets[title], lambda: load(data_only=True)[title])

    if name is not None:
        if name not in sheets:
            hint = did_you_mean(name, sheets) or f" It has: {', '.join(sheets)}"
            raise ValueError(f"it has no sheet {name!r}.{hint}")
        return rows(name)
    shown = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"]
    cells = {title: [cell for row in islice(rows(title), SAMPLED_ROWS) for cell in row.cells] for title in shown}
    for test in (is_url, is_address, str.strip):
        titles = [title for title in shown if any(map(test, cells[title]))]
        if len(titles) > 1:
            raise ValueError(f"the URLs may be in several sheets: {', '.join(titles)}. Choose one with --urls-sheet")
        if titles:
            return rows(titles[0])
    return iter(())


@contextmanager
def _naming_faults() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and other parts that are not needed here
            yield
    except Exception as error:  # openpyxl lets through whatever its zip and XML libraries raise
        message = f"it is a zip file, but not a whole .xlsx workbook ({describe(error):.200}). Save it as .xlsx or CSV"
        raise ValueError(message) from None


def _has_links(file: IO[bytes]) -> bool:
    with ZipFile(file) as archive:
        parts = [name for name in archive.namelist() if name.startswith("xl/worksheets/_rels/")]
        return any(b"/hyperlink" in archive.read(name) for name in parts)


def _cells_by_row(sheet: Any) -> Iterator[tuple[int, Any]]:
    if hasattr(sheet, "reset_dimensions"):
        sheet.reset_dimensions()  # some programs state a size that leaves rows out
    rows = enumerate(sheet.iter_rows(), 1)
    while True:
        with _naming_faults():
            batch = list(islice(rows, SAMPLED_ROWS))
        if not batch:
            return
        yield from batch


def _rows(sheet: Any, load_results: Callable[[], Any]) -> Iterator[Record]:
    """openpyxl gives either formulas or their results, so the sheet is read twice if it has any."""
    results: Iterator[tuple[int, Any]] | None = None
    for number, row in _cells_by_row(sheet):
        cells = [_text(cell) for cell in row]
        formulas = [index for index, cell in enumerate(row) if cell.data_type == "f"]
        if formulas:
            results = results or _cells_by_row(load_results())
            computed = next(each for line, each in results if line == number)
            for index in formulas:
                cells[index] = _result(cells[index], computed[index])
        if any(map(str.strip, cells)):
            yield Record(number, cells, False)


def _text(cell: Any) -> str:
    text = "" if cell.value is None else str(cell.value)
    link = getattr(cell, "hyperlink", None)
    if link is None or is_url(text) or not is_url(link.target or ""):
        return text
    return f"{link.target}#{link.location}" if link.location else str(link.target)


def _result(formula: str, computed: Any) -> str:
    """A formula stays if it is a link to one URL, or if no program has worked it out."""
    is_link = is_url(cleaned(formula))
    has_result = computed.value is not None or computed.data_type == "str"
    return _text(computed) if has_result and not is_link else formula
