"""The records of an Excel workbook."""

from __future__ import annotations

import logging
import re
import shutil
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import Any

from crawlframe.commands.process.csv import Header, count_titles
from crawlframe.commands.process.source import BrokenFile, Record, Source
from crawlframe.extras import require
from crawlframe.reading import table

logger = logging.getLogger("crawlframe.commands.process")

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_CONTINUATION = re.compile(r"(.*) \((\d+)\)", re.DOTALL)
# A cell that goes on in the next is full, but escapes take up to seven of its 32,767 places each.
_SHORTEST_FULL_CELL = 4000


def read_xlsx(source: Source, sheet_name: str | None) -> Iterator[Record]:
    openpyxl = require("openpyxl", "xlsx")
    file = source.stack.enter_context(TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(source.file, file)  # a zip archive is read from its end
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and other parts that hold no data
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = _chosen(book.worksheets, sheet_name, source.name)
        for sheet in sheets:
            yield from _records(sheet, f" of the sheet {sheet.title}" if len(sheets) > 1 else "", source.name)
    except BrokenFile:
        raise
    except Exception as error:  # openpyxl has no class of its own
        raise BrokenFile(f"it is not an Excel workbook (.xlsx), or it is damaged: {error}") from None


def _chosen(sheets: list[Any], name: str | None, file_name: str) -> list[Any]:
    """A feed with too many rows for the sheet "Items" goes on in "Items 2"."""
    titles = [sheet.title for sheet in sheets]
    if name is not None and name not in titles:
        raise BrokenFile(f"it has no sheet {name!r}, but {', '.join(titles)}")
    first = name or next((sheet.title for sheet in sheets if sheet.sheet_state == "visible"), titles[0])
    chosen = [
        each for each in sheets if each.title == first or re.fullmatch(rf"{re.escape(first[:27])} \d+", each.title)
    ]
    if name is None and len(chosen) < len(sheets):
        logger.warning(
            "Of the sheets of %s (%s), %s is read. --sheet names another", file_name, ", ".join(titles), first
        )
    return chosen


def _records(sheet: Any, suffix: str, name: str) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs state them wrongly
    numbered = ((number, list(map(_value, cells))) for number, cells in enumerate(sheet.iter_rows(), 1))
    rows = (row for row in numbered if any(value is not None for value in row[1]))
    top = list(islice(rows, table.SAMPLED_ROWS))
    width = max((len(values) for _, values in top), default=0)
    texts = [table.Record(number, _texts(values, width), False) for number, values in top]
    if not top:
        return
    titles = count_titles(texts, name)
    header = Header(texts[titles].cells, name)
    parts = [(each, found[1]) for each in header.names if (found := _CONTINUATION.fullmatch(each))]
    for number, values in chain(top[titles + 1 :], rows):
        if any(value is not None for value in values[width:]):
            yield Record(f"row {number}{suffix}", None, "it has a cell to the right of the last column")
            continue
        fields = header.fields_of(values + [None] * width)
        for part, whole in parts:
            if isinstance(fields.get(whole), str) and len(fields[whole]) >= _SHORTEST_FULL_CELL:
                fields[whole] += str(fields.pop(part) or "")
            elif whole in fields and fields[part] is None:
                del fields[part]
        yield Record(f"row {number}{suffix}", fields)


def _texts(values: list[Any], width: int) -> list[str]:
    return ["" if value is None else str(value) for value in values] + [""] * (width - len(values))


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
    is_day = isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower()
    return value.date() if is_day else value
