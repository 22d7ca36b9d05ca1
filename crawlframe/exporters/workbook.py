"""Writing an Excel file through openpyxl, with the content that it had before.

One that a feed wrote has only rows, and is copied one row at a time. One that another program saved may have
formulas, formats and more sheets, so it is loaded whole.
"""

from __future__ import annotations

import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.writer.excel import ExcelWriter

from crawlframe.exporters.table import TOP_ROWS, first_filled, header_among

logger = logging.getLogger(__name__)

_DEFAULT_SHEET = "Items"
# The comment of the zip archive, with the version of its layout. Whatever saves the workbook again drops it.
_OWN_MARK = b"crawlframe feed 1"
_NOT_KEPT = re.compile(r"xl/(drawings/drawing|vbaProject|slicer|embeddings|activeX|ctrlProps|connections|richData)")
_SHEET_NAME = re.compile(r"(?!')[^\\/?*:\[\]\x00-\x1f]{1,27}(?<!')")


class Workbook:
    def __init__(self, sheet_name: str | None) -> None:
        if sheet_name is not None and not _SHEET_NAME.fullmatch(sheet_name):
            raise ValueError(f"sheet_name must have 1 to 27 characters, and none of \\ / ? * : [ ], not {sheet_name!r}")
        self._chosen_name = sheet_name
        self._name = sheet_name or _DEFAULT_SHEET
        self._old: IO[bytes] | None = None
        self._is_own = True
        self._tops: dict[str, list[list[str]]] = {}  # the first rows of each sheet
        self._top_rows: list[list[str]] = []
        self._header_place: int | None = None

    def take_up(self, existing: IO[bytes]) -> None:
        """Keep a copy of a workbook, to add rows to it."""
        old = self._old = TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(existing, old)
        try:
            with ZipFile(old) as archive:
                self._is_own, parts, damaged = archive.comment == _OWN_MARK, archive.namelist(), archive.testzip()
            self._read_top(openpyxl.load_workbook(old, read_only=True))
        except Exception as error:  # openpyxl has no class of its own
            raise ValueError(f"it is not an Excel workbook ({error})") from None
        if damaged:
            raise ValueError(f"its part {damaged} is damaged")
        if any(map(_NOT_KEPT.match, parts)):
            raise ValueError("it has charts, pictures, macros or controls, which would be lost")

    def _read_top(self, book: Any) -> None:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = islice(sheet.iter_rows(values_only=True), TOP_ROWS)
            self._tops[sheet.title] = [["" if value is None else str(value) for value in row] for row in rows]

    def _choose_sheet(self, titles: list[str]) -> None:
        """Unless it is named, it is the first that has such columns. One that is named may be new."""
        if self._chosen_name is None and self._tops and self._name not in self._tops:
            fitting = (name for name, rows in self._tops.items() if header_among(rows, titles) is not None)
            self._name = next(chain(fitting, self._tops))
        self._is_own = self._is_own and self._name == next(iter(self._tops), self._name)
        self._top_rows = self._tops.get(self._name, [])

    def header_for(self, titles: list[str]) -> list[str]:
        """Give the header that the sheet has, as wide as the rows at its top."""
        self._choose_sheet(titles)
        place = 0 if self._is_own and self._top_rows else header_among(self._top_rows, titles)
        place = self._header_place = first_filled(self._top_rows) if place is None else place
        if place is None:
            return []
        width = max((number for row in self._top_rows[place:] for number, text in enumerate(row, 1) if text), default=0)
        return (self._top_rows[place] + [""] * width)[:width]

    def write(self, file: IO[bytes], titles: list[str] | None, rows: Iterable[list[Any]], max_rows: int) -> None:
        """With no `titles`, there is nothing new."""
        with self._old or TemporaryFile() as old, TemporaryFile() as new:
            if titles is None and self._old:
                old.seek(0)
                shutil.copyfileobj(old, file)
                return
            titles = titles or []
            if self._is_own:
                book = openpyxl.Workbook(write_only=True)
                sheet, used = self._new_sheet(book, titles), 1
                rows = chain(_own_rows(old), rows) if self._old else rows
            else:
                book = openpyxl.load_workbook(old, rich_text=True)
                sheet, used = self._sheet_to_continue(book, titles)
            for row in rows:
                if used >= max_rows:
                    sheet, used = self._new_sheet(book, titles), 1
                    logger.warning(
                        "An Excel sheet holds %d rows. The items go on in the sheet %r", max_rows, sheet.title
                    )
                used += 1
                _put(sheet, used, row)
            archive = ZipFile(new, "w", ZIP_DEFLATED)  # it must be able to seek, which `file` may not
            archive.comment = _OWN_MARK if self._is_own else b""
            ExcelWriter(book, archive).save()
            new.seek(0)
            shutil.copyfileobj(new, file)

    def _new_sheet(self, book: Any, titles: list[str]) -> Any:
        names = chain([self._name], (f"{self._name[:27]} {number}" for number in count(2)))
        sheet = book.create_sheet(next(name for name in names if name not in book.sheetnames))
        if titles:
            sheet.freeze_panes = "A2"
            _put(sheet, 1, titles)
        return sheet

    def _sheet_to_continue(self, book: Any, titles: list[str]) -> tuple[Any, int]:
        if self._name not in book.sheetnames:
            return self._new_sheet(book, titles), 1
        sheet = book[self._name]
        header = (self._header_place or 0) + 1
        had = self._top_rows[header - 1] if self._header_place is not None else []
        _put(sheet, header, [None if place < len(had) and had[place] else each for place, each in enumerate(titles)])
        # Empty rows at the end may have a format, which `max_row` counts.
        filled = (number for number in range(sheet.max_row, 0, -1) if any(c.value is not None for c in sheet[number]))
        return sheet, next(filled, header)


def _own_rows(file: IO[bytes]) -> Iterator[list[Any]]:
    for sheet in openpyxl.load_workbook(file, read_only=True).worksheets:
        for row in sheet.iter_rows(min_row=2):
            # A date comes back with a time.
            yield [cell.value.date() if cell.number_format == "yyyy-mm-dd" else cell.value for cell in row]


def _put(sheet: Any, number: int, values: list[Any]) -> None:
    if sheet.parent.write_only:
        sheet.append([_fill(WriteOnlyCell(sheet), value) if _needs_care(value) else value for value in values])
        return
    for column, value in enumerate(values, 1):
        if value is not None and value != "":
            _fill(sheet.cell(number, column), value)


def _needs_care(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, str) and value.lstrip().startswith(tuple("=+-@#")))


def _fill(cell: Any, value: Any) -> Any:
    """Left to itself, openpyxl takes some text for a formula or an error, and rounds a float."""
    cell.value = repr(value) if isinstance(value, float) else value
    if _needs_care(value):
        cell.data_type = "n" if isinstance(value, float) else "s"
        if isinstance(value, str):
            cell.quotePrefix = True  # it stays text when the cell is edited
    return cell
