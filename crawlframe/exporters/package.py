"""Adding rows to a workbook that another program saved, by editing its XML (ECMA-376).

openpyxl would write back only what it knows of a workbook. Here a part or an element that is not edited is copied.
"""

from __future__ import annotations

import datetime
import posixpath
import shutil
from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import count
from typing import IO, Any
from urllib.parse import unquote
from zipfile import ZIP_DEFLATED, ZipFile

from lxml import etree
from openpyxl.cell.cell import get_time_format
from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, to_excel
from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS, STYLES_TYPE, WORKSHEET_TYPE, XML_NS

_Element = etree._Element

_MAIN = f"{{{SHEET_MAIN_NS}}}"
_FIRST_OWN_FORMAT = 164  # those below are built in
_NEW_SHEET = (
    '<sheetViews><sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" '
    'state="frozen"/></sheetView></sheetViews><sheetData/>'
)
_NEW_STYLES = (
    '<fonts><font/></fonts><fills><fill><patternFill/></fill><fill><patternFill patternType="gray125"/></fill></fills>'
    "<borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf/></cellXfs>"
)


def could_be_formula(value: Any) -> bool:
    """Return whether a spreadsheet would take text for a formula or an error, were it typed in."""
    return isinstance(value, str) and value.lstrip().startswith(tuple("=+-@#"))


class Package:
    """The zip archive of a workbook. A part that is opened is held in memory, and written anew by `save`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._archive = ZipFile(file)
        self._opened: dict[str, _Element] = {}
        self._book_path = next(iter(self._targets("", "officeDocument").values()))
        self._book = self._part(self._book_path)
        self._sheets = _child(self._book, "sheets")
        in_1904 = any(each.get("date1904") in ("1", "true") for each in self._book.iterfind("{*}workbookPr"))
        self.epoch = MAC_EPOCH if in_1904 else WINDOWS_EPOCH
        if not self._targets(self._book_path, "styles"):
            self._add_part("styles", STYLES_TYPE, "styleSheet", _NEW_STYLES)
        self.styles = _Styles(self._part(next(iter(self._targets(self._book_path, "styles").values()))))

    @property
    def sheetnames(self) -> list[str]:
        return [each.attrib["name"] for each in self._sheets.iterfind("{*}sheet")]

    def sheet(self, name: str) -> Sheet:
        identifier = self._sheets.findall("{*}sheet")[self.sheetnames.index(name)].attrib[f"{{{REL_NS}}}id"]
        return Sheet(self, self._part(self._targets(self._book_path, "worksheet")[identifier]))

    def add_sheet(self, name: str) -> Sheet:
        number = 1 + max(int(each.attrib["sheetId"]) for each in self._sheets.iterfind("{*}sheet"))
        body = _NEW_SHEET if self._book.find("{*}bookViews") is not None else "<sheetData/>"
        identifier = self._add_part("worksheet", WORKSHEET_TYPE, "worksheet", body)
        attributes = {"name": name, "sheetId": str(number), f"{{{REL_NS}}}id": identifier}
        etree.SubElement(self._sheets, f"{_MAIN}sheet", attributes)
        return self.sheet(name)

    def save(self, file: IO[bytes]) -> None:
        self._forget_results()
        with ZipFile(file, "w", ZIP_DEFLATED) as new:
            for path in dict.fromkeys([*self._archive.namelist(), *self._opened]):
                if path in self._opened:
                    new.writestr(path, etree.tostring(self._opened[path], encoding="UTF-8", standalone=True))
                else:
                    with self._archive.open(path) as source, new.open(path, "w") as target:
                        shutil.copyfileobj(source, target)

    def _forget_results(self) -> None:
        """Remove the results of formulas, which new rows may change. Most programs compute only missing ones."""
        for path in self._targets(self._book_path, "worksheet").values():
            for formula in self._part(path).findall("{*}sheetData/{*}row/{*}c/{*}f"):
                cell = formula.getparent()
                if cell is not None and "vm" not in cell.attrib:  # that marks a picture or the like
                    cell[:] = [formula]
                    cell.attrib.pop("t", "")
        for options in self._book.iterfind("{*}calcPr"):
            options.set("fullCalcOnLoad", "1")

    def _part(self, path: str) -> _Element:
        if path not in self._opened:
            with self._archive.open(path) as part:
                parser = etree.XMLParser(resolve_entities=False, huge_tree=True)
                self._opened[path] = etree.parse(part, parser).getroot()
        return self._opened[path]

    def _relations(self, path: str) -> _Element:
        folder, name = posixpath.split(path)
        return self._part(posixpath.join(folder, "_rels", f"{name}.rels"))

    def _targets(self, path: str, kind: str) -> dict[str, str]:
        """Return the paths of the parts of one kind that a part refers to, by the id of the reference."""
        folder = posixpath.dirname(f"/{path}")
        return {
            each.attrib["Id"]: posixpath.normpath(posixpath.join(folder, unquote(each.attrib["Target"])))[1:]
            for each in self._relations(path).iterfind(f"{{*}}Relationship[@Type='{REL_NS}/{kind}']")
        }

    def _add_part(self, kind: str, content_type: str, tag: str, body: str) -> str:
        """Add a part to the workbook, and return the id of the reference to it."""
        relations, types = self._relations(self._book_path), self._part("[Content_Types].xml")
        paths = (f"xl/{kind}s/sheet{n}.xml" if kind == "worksheet" else f"xl/{kind}{n - 1 or ''}.xml" for n in count(1))
        path = unused(paths, [*self._archive.namelist(), *self._opened])
        identifier = unused((f"rId{n}" for n in count(1)), (each.get("Id", "") for each in relations))
        self._opened[path] = etree.fromstring(f'<{tag} xmlns="{SHEET_MAIN_NS}">{body}</{tag}>')
        _append(relations, "Relationship", Id=identifier, Type=f"{REL_NS}/{kind}", Target=f"/{path}")
        _append(types, "Override", PartName=f"/{path}", ContentType=content_type)
        return identifier


class Sheet:
    """A worksheet. `used` is its last row that has content: empty ones below may have a format, which is kept."""

    def __init__(self, package: Package, root: _Element) -> None:
        self._package, self._data = package, _child(root, "sheetData")
        self._extent = root.find("{*}dimension")
        self._rows: dict[int, _Element] = {}
        self.used = self._height = self._width = number = 0
        for row in self._data.iterfind("{*}row"):
            number = int(row.get("r") or number + 1)
            row.set("r", str(number))
            self._rows[number], self._height = row, max(self._height, number)
            self._width = max([self._width, *_cells_of(row)])
            if any(each.text or each.tag == f"{_MAIN}f" for each in row.iter("{*}v", "{*}t", "{*}f")):
                self.used = number
        for merged in root.iterfind("{*}mergeCells/{*}mergeCell"):  # it would hide what is written there
            self.used = max(self.used, range_boundaries(merged.attrib["ref"])[3] or 0)

    def put(self, number: int, values: list[Any]) -> None:
        row = self._rows.get(number)
        if row is None:
            row = self._rows[number] = etree.Element(f"{_MAIN}row", r=str(number))
            _insert(self._data, row, self._rows, number)
        row.attrib.pop("spans", "")  # a hint of the columns in use
        cells = _cells_of(row)
        for column, value in enumerate(values, 1):
            if value is None or value == "":
                continue
            if column not in cells:
                cells[column] = etree.Element(f"{_MAIN}c", r=f"{get_column_letter(column)}{number}")
                _insert(row, cells[column], cells, column)
            self._fill(cells[column], value)
        self._height, self._width = max(self._height, number), max(self._width, len(values), 1)
        if self._extent is not None:
            self._extent.set("ref", f"A1:{get_column_letter(self._width)}{self._height}")

    def _fill(self, cell: _Element, value: Any) -> None:
        styles, epoch, style = self._package.styles, self._package.epoch, int(cell.get("s") or 0)
        if isinstance(value, datetime.date) and value.toordinal() <= epoch.toordinal():
            value = value.isoformat()
        elif isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            style, value = styles.for_time(style, get_time_format(type(value))), to_excel(value, epoch)
        elif could_be_formula(value):
            style = styles.varied(style, quotePrefix="1")  # it stays text when the cell is edited
        cell[:] = []
        if style:
            cell.set("s", str(style))
        if isinstance(value, str):
            cell.set("t", "inlineStr")
            _append(_append(cell, "is"), "t", **{f"{{{XML_NS}}}space": "preserve"}).text = value
        else:
            cell.set("t", "b" if isinstance(value, bool) else "n")
            _append(cell, "v").text = repr(int(value) if isinstance(value, bool) else value)


class _Styles:
    """A workbook's cell formats. A cell names one by its place, so new ones go to the end."""

    def __init__(self, root: _Element) -> None:
        self._root = root
        self._varied: dict[object, int] = {}
        own = root.iterfind("{*}numFmts/{*}numFmt")
        self._formats = BUILTIN_FORMATS | {int(each.attrib["numFmtId"]): each.get("formatCode") for each in own}

    def varied(self, style: int, **attributes: str) -> int:
        """Return a style that is like another one but for these attributes."""
        if (key := (style, *attributes.items())) not in self._varied:
            styles = _child(self._root, "cellXfs")
            new = deepcopy(styles[style])
            new.attrib.update(attributes)
            if (same := next((each for each in styles if etree.tostring(each) == etree.tostring(new)), None)) is None:
                styles.append(same := new)
            styles.set("count", str(len(styles)))
            self._varied[key] = styles.index(same)
        return self._varied[key]

    def for_time(self, style: int, code: str) -> int:
        """Return the style if it shows a date or a time, or else one like it with that number format."""
        if is_date_format(self._formats.get(int(_child(self._root, "cellXfs")[style].get("numFmtId") or 0))):
            return style
        number = next((number for number, each in self._formats.items() if each == code), None)
        if number is None:
            if self._root.find("{*}numFmts") is None:
                self._root.insert(0, etree.Element(f"{_MAIN}numFmts"))
            taken = (int(each.attrib["numFmtId"]) + 1 for each in self._root.iter("{*}numFmt"))
            formats, number = _child(self._root, "numFmts"), max([_FIRST_OWN_FORMAT, *taken])
            _append(formats, "numFmt", numFmtId=str(number), formatCode=code)
            formats.set("count", str(len(formats)))
            self._formats[number] = code
        return self.varied(style, numFmtId=str(number), applyNumberFormat="1")


def unused(candidates: Iterator[str], taken: Iterable[str]) -> str:
    """Return the first name that is free. Excel ignores case in the names of sheets and parts."""
    folded = set(map(str.lower, taken))
    return next(name for name in candidates if name.lower() not in folded)


def _child(parent: _Element, name: str) -> _Element:
    child = parent.find(f"{{*}}{name}")
    if child is None:
        raise ValueError(f"the workbook has no element {name}")
    return child


def _append(parent: _Element, name: str, **attributes: str) -> _Element:
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name), attributes)


def _cells_of(row: _Element) -> dict[int, _Element]:
    """Return a row's cells by column. One with no address follows the one before it, and is given its address."""
    cells, column = {}, 0
    for cell in row.iterfind("{*}c"):
        column = coordinate_to_tuple(cell.attrib["r"])[1] if "r" in cell.attrib else column + 1
        cell.set("r", f"{get_column_letter(column)}{row.get('r')}")
        cells[column] = cell
    return cells


def _insert(parent: _Element, new: _Element, siblings: dict[int, _Element], number: int) -> None:
    """Put a row among rows, or a cell among cells, in the order of their numbers."""
    if before := next((each for each in range(number - 1, 0, -1) if each in siblings), None):
        siblings[before].addnext(new)
    else:
        parent.insert(0, new)
