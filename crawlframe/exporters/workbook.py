"""Writing an Excel file, with the content that it had before.

One that a feed wrote has only rows, and openpyxl copies it one row at a time. One that another program saved may have
anything else too, so it is edited as a `Package`.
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

from crawlframe.exporters.package import Package, could_be_formula, unused
from crawlframe.exporters.table import TOP_ROWS, first_filled, header_among

logger = logging.getLogger(__name__)

_DEFAULT_SHEET = "Items"
# The comment of the zip archive, with the version of its layout. Whatever saves the workbook again drops it.
_OWN_MARK = b"crawlframe feed 1"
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
                self._is_own, damaged = archive.comment == _OWN_MARK, archive.testzip()
            self._read_top(openpyxl.load_workbook(old, read_only=True))
            Package(old)
        except Exception as error:  # openpyxl has no class of its own
            raise ValueError(f"it is not an Excel workbook ({error})") from None
        if damaged:
            raise ValueError(f"its part {damaged} is damaged")

    def _read_top(self, book: Any) -> None:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = islice(sheet.iter_rows(values_only=True), TOP_ROWS)
            self._tops[sheet.title] = [["" if value is None else str(value) for value in row] for row in rows]

    def _choose_sheet(self, titles: list[str]) -> None:
        """Choose the sheet that is named, which may be new, or else the first that has such columns."""
        if self._chosen_name is None and self._tops and self._name not in self._tops:
            fitting = (name for name, rows in self._tops.items() if header_among(rows, titles) is not None)
            self._name = next(chain(fitting, self._tops))
        self._is_own = self._is_own and self._name == next(iter(self._tops), self._name)
        self._top_rows = self._tops.get(self._name, [])

    def header_for(self, titles: list[str]) -> list[str]:
        """Return the header that the sheet has, as wide as the rows at its top."""
        self._choose_sheet(titles)
        place = 0 if self._is_own and self._top_rows else header_among(self._top_rows, titles)
        place = self._header_place = first_filled(self._top_rows) if place is None else place
        if place is None:
            return []
        width = max((number for row in self._top_rows[place:] for number, text in enumerate(row, 1) if text), default=0)
        return (self._top_rows[place] + [""] * width)[:width]

    def write(self, file: IO[bytes], titles: list[str] | None, rows: Iterable[list[Any]], max_rows: int) -> None:
        """Write the workbook with the new rows. With no `titles`, there are none."""
        with self._old or TemporaryFile() as old, TemporaryFile() as new:
            if titles is None and self._old:
                old.seek(0)
                shutil.copyfileobj(old, file)
                return
            if self._is_own:
                self._write_own(new, titles or [], chain(_own_rows(old), rows) if self._old else rows, max_rows)
            else:
                self._add_to(Package(old), new, titles or [], rows, max_rows)
            new.seek(0)  # a zip archive is written with seeks, which `file` may not allow
            shutil.copyfileobj(new, file)

    def _write_own(self, file: IO[bytes], titles: list[str], rows: Iterable[list[Any]], max_rows: int) -> None:
        book = openpyxl.Workbook(write_only=True)
        sheet, used = _new_sheet(book, self._name, titles), 1
        for row in rows:
            if used >= max_rows:
                sheet, used = _new_sheet(book, self._next_name(book.sheetnames, max_rows), titles), 1
            used += 1
            _append(sheet, row)
        archive = ZipFile(file, "w", ZIP_DEFLATED)
        archive.comment = _OWN_MARK
        ExcelWriter(book, archive).save()

    def _add_to(
        self, package: Package, file: IO[bytes], titles: list[str], rows: Iterable[list[Any]], max_rows: int
    ) -> None:
        is_there = self._name in self._tops
        sheet = package.sheet(self._name) if is_there else package.add_sheet(unused(self._names(), package.sheetnames))
        header = (self._header_place or 0) + 1
        had = self._top_rows[header - 1] if self._header_place is not None else []
        sheet.put(header, [None if place < len(had) and had[place] else each for place, each in enumerate(titles)])
        used = max(sheet.used, header)
        for row in rows:
            if used >= max_rows:
                sheet, used = package.add_sheet(self._next_name(package.sheetnames, max_rows)), 1
                sheet.put(1, titles)
            used += 1
            sheet.put(used, row)
        package.save(file)

    def _names(self) -> Iterator[str]:
        return chain([self._name], (f"{self._name[:27]} {number}" for number in count(2)))

    def _next_name(self, taken: list[str], max_rows: int) -> str:
        name = unused(self._names(), taken)
        logger.warning("An Excel sheet holds %d rows. The items go on in the sheet %r", max_rows, name)
        return name


def _new_sheet(book: Any, name: str, titles: list[str]) -> Any:
    sheet = book.create_sheet(name)
    if titles:
        sheet.freeze_panes = "A2"
        _append(sheet, titles)
    return sheet


def _own_rows(file: IO[bytes]) -> Iterator[list[Any]]:
    for sheet in openpyxl.load_workbook(file, read_only=True).worksheets:
        for row in sheet.iter_rows(min_row=2):
            # A date comes back with a time.
            yield [cell.value.date() if cell.number_format == "yyyy-mm-dd" else cell.value for cell in row]


def _append(sheet: Any, values: list[Any]) -> None:
    sheet.append([_cell(sheet, each) if isinstance(each, float) or could_be_formula(each) else each for each in values])


def _cell(sheet: Any, value: float | str) -> Any:
    """Return a cell of a stated type. openpyxl would take some text for a formula or an error, and round a float."""
    cell = WriteOnlyCell(sheet, repr(value) if isinstance(value, float) else value)
    cell.data_type = "n" if isinstance(value, float) else "s"
    if isinstance(value, str):
        cell.quotePrefix = True  # it stays text when the cell is edited
    return cell
