"""Excel workbooks. The rows wait in a temporary file, since the header comes first and is known last."""

from __future__ import annotations

import datetime
import logging
import math
import pickle
import re
import sys
from collections.abc import Iterator
from decimal import Decimal
from numbers import Integral
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from crawlframe._internal.capabilities import self_contained
from crawlframe._internal.extras import require
from crawlframe.exporters.base import field_names
from crawlframe.exporters.table import Columns, TableExporter
from crawlframe.exporters.values import UnwritableValue, name_the_field

logger = logging.getLogger(__name__)

# Excel's limits. A cell's length is in UTF-16 units.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767
_MAX_DIGITS = 15
_FIRST_DAY = datetime.date(1900, 3, 1)  # before it, Excel's calendar has a day that never was
_LAST_TIME = datetime.time(23, 59, 59, 999_000)  # a later one is rounded to the next day, which for some never comes
_ALL_DAYS = (datetime.date.max - _FIRST_DAY).days

# ECMA-376, ST_Xstring: _xHHHH_ stands for a character that XML forbids, and for the _ of text that looks like that.
_TO_ESCAPE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@self_contained()
class XlsxItemExporter(TableExporter):
    """Excel. Numbers, booleans, dates and times get typed cells if Excel holds them exactly. All else is text.

    Text that is too long for a cell goes on in further columns, and rows that are too many on further sheets.
    """

    rewrites_file = True

    def __init__(
        self, file: IO[bytes], *, sheet_name: str | None = None, join_multivalued: str = ",", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require("openpyxl", "xlsx")
        from crawlframe.exporters.workbook import Workbook

        self.file = file
        self._join_multivalued = join_multivalued
        self._workbook = Workbook(sheet_name)
        self._layout: Columns | None = None
        self._chosen: dict[Any, str] = {}
        self._rows: IO[bytes] | None = None
        self._row_count = 0

    @staticmethod
    def has_rows(workbook: IO[bytes]) -> bool:
        sheets = require("openpyxl", "xlsx").load_workbook(workbook, read_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs state them wrongly
        rows = (row for sheet in sheets for row in sheet.iter_rows(min_row=2, values_only=True))
        return any(value is not None for row in rows for value in row)

    def continue_exporting(self, existing: IO[bytes]) -> int:
        self._workbook.take_up(existing)
        return 0

    def export_item(self, item: Any) -> None:
        if self._layout is None:
            self._lay_out(field_names(item))
        names = list(self._chosen or field_names(item))
        values = [value for _, value in self.get_serialized_fields(item, include_empty=True)]
        cells: dict[Any, Any] = {}
        try:
            for name, value in zip(names, values, strict=True):
                first, *rest = self._cells(value)
                cells[name] = first
                cells |= {_Continuation(name, number): piece for number, piece in enumerate(rest, 2)}
        except (TypeError, ValueError, RecursionError) as error:
            raise name_the_field(error, zip(names, values, strict=False), self._cells) from None
        if cells:
            layout = self._place(list(cells))
            self._rows = self._rows or TemporaryFile()  # noqa: SIM115
            self._rows.write(pickle.dumps([cells.get(name) for name in layout.fields]))
            self._row_count += 1

    def _lay_out(self, names: list[Any]) -> None:
        self._chosen = self._chosen_titles() if self.fields_to_export else {}
        if titles := list(map(self._title_of, self._chosen or names)):
            self._layout = Columns(self._workbook.header_for(titles))

    def _title_of(self, name: Any) -> str:
        if isinstance(name, _Continuation):
            return f"{self._title_of(name.field)} ({name.number})"
        return _escaped(self._chosen.get(name, str(name)))

    def _place(self, names: list[Any]) -> Columns:
        layout = self._layout
        assert layout is not None
        titles = {name: self._title_of(name) for name in names if name not in layout.met}
        new = layout.claim(titles)
        # A field can take the column of one whose title was only alike, which then needs its own.
        titles |= (
            ousted := {name: self._title_of(name) for name in names if name not in layout.met and name not in new}
        )
        new += ousted
        if len(layout.fields) + len(new) > MAX_COLUMNS:
            raise UnwritableValue(f"{titles[new[-1]]} has no room: Excel allows {MAX_COLUMNS:,} columns")
        if too_long := [titles[name] for name in new if _length(titles[name]) > MAX_CELL_LENGTH]:
            raise UnwritableValue(f"the field name {too_long[0][:40]}... is longer than a cell can be")
        for name in new:
            layout.add(name, titles[name])
            if isinstance(name, _Continuation) and name.number == 2:
                message = "%s is longer than the %d characters of an Excel cell. It goes on in the column %r"
                logger.warning(message, name.field, MAX_CELL_LENGTH, titles[name])
        return layout

    def _cells(self, value: Any) -> list[Any]:
        if value is None or isinstance(value, bool):
            return [value]
        if not isinstance(value, str) and (typed := _typed(value)) is not None:
            return [typed]
        text = value.isoformat() if isinstance(value, datetime.date | datetime.time) else self._text_of(value)
        return list(_pieces(text)) or [None]

    def finish_exporting(self) -> None:
        if self._layout is None and self.fields_to_export:
            self._lay_out([])
            self._place(list(self._chosen))
        with self._rows or TemporaryFile() as rows:
            rows.seek(0)
            titles = self._layout.titles if self._layout else None
            self._workbook.write(self.file, titles, (pickle.load(rows) for _ in range(self._row_count)), MAX_ROWS)


class _Continuation(NamedTuple):
    """The name of a column that holds a further piece of a field's text."""

    field: Any
    number: int


def _typed(value: Any) -> Any:
    """Return a number, a date or a time as Excel can hold it, or None if it cannot."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) and not 0 < abs(value) < sys.float_info.min else None
    if isinstance(value, Integral):
        return int(value) if abs(int(value)) < 10**_MAX_DIGITS else None
    if isinstance(value, Decimal):
        return float(value) if value.is_finite() and Decimal(f"{float(value):.{_MAX_DIGITS}g}") == value else None
    if isinstance(value, datetime.timedelta):
        return value if 0 <= value.days < _ALL_DAYS else None
    if isinstance(value, datetime.date | datetime.time) and getattr(value, "tzinfo", None) is None:
        time = value.time() if isinstance(value, datetime.datetime) else value
        is_too_early = isinstance(value, datetime.date) and value.toordinal() < _FIRST_DAY.toordinal()
        return None if is_too_early or (isinstance(time, datetime.time) and time > _LAST_TIME) else value
    return None


def _escaped(text: str) -> str:
    return _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


def _pieces(text: str) -> Iterator[str]:
    """Cut text into what fits in a cell, with its escapes."""
    start = 0
    while start < len(text):
        size = min(len(text) - start, MAX_CELL_LENGTH)
        while (length := _length(piece := _escaped(text[start : start + size]))) > MAX_CELL_LENGTH:
            size = size * MAX_CELL_LENGTH // length
        yield piece
        start += size
