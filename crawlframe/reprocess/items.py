"""From a file of any format to items."""

from __future__ import annotations

import ast
import json
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from itemadapter import ItemAdapter

from crawlframe._internal.tracebacks import describe
from crawlframe.exporters.csv import FORMULA
from crawlframe.pipelines.processing.fields import is_blank
from crawlframe.readers.csv import DELIMITERS, Table
from crawlframe.readers.json import read_json, read_json_lines
from crawlframe.readers.source import BrokenFile, Record, Source
from crawlframe.readers.xlsx import read_xlsx
from crawlframe.readers.xml import read_xml
from crawlframe.settings.spelling import did_you_mean

logger = logging.getLogger(__name__)

_TABLES = ("csv", "tsv", "xlsx")
_BY_FIRST_CHARACTER = {"[": "json", "{": "jsonl", "<": "xml", "": "jsonl"}
_NUMBER = re.compile(r"[-+]?(?:\d+(?P<fraction>\.\d*)?|(?P<only_fraction>\.\d+))(?P<exponent>[eE][-+]?\d{1,3})?")
_NO_VALUE = ("", "None")  # what CSV and XML have for None


@dataclass
class ReadOptions:
    """How to read the input files. Each field is a flag of `process`, and a wrong value raises ValueError."""

    input_format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    node: str | None = None
    types: dict[str, str] = field(default_factory=dict)  # for each field, a key of TYPES

    def __post_init__(self) -> None:
        if self.input_format not in (None, *_FORMATS):
            raise ValueError(f"--input-format must be one of {', '.join(sorted(_FORMATS))}, not {self.input_format!r}")
        if not all(name and kind in TYPES for name, kind in self.types.items()):
            raise ValueError(f"write --type FIELD=TYPE, where TYPE is one of {', '.join(TYPES)}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"--delimiter must be one character or the word tab, not {self.delimiter!r}")


_FORMATS: dict[str, Callable[[Source, ReadOptions], Iterator[Record]]] = {
    "csv": lambda source, options: _read_csv(source, options.delimiter),
    "json": lambda source, options: read_json(source),
    "tsv": lambda source, options: _read_csv(source, options.delimiter or "\t"),
    "xlsx": lambda source, options: read_xlsx(source, options.sheet),
    "xml": lambda source, options: read_xml(source, options.node),
    **dict.fromkeys(("jl", "jsonl", "jsonlines", "ndjson"), lambda source, options: read_json_lines(source)),
}


def read_records(path: str, options: ReadOptions) -> Iterator[Record]:
    """Yield the records of a file, with the values that the feed was written from. Raise BrokenFile at a fault."""
    with ExitStack() as stack:
        source = Source(path, stack, options.encoding)
        chosen = _format_of(source, options.input_format)
        untyped = _nested if chosen in _TABLES else str
        expected = set(options.types) if chosen in ("csv", "tsv") else set()
        for record in _FORMATS[chosen](source, options):
            if record.fields is not None and (absent := expected - record.fields.keys()):
                name = min(absent)
                raise BrokenFile(f"it has no column {name!r} (from --type).{did_you_mean(name, record.fields)}")
            yield _typed(record, options.types, untyped) if options.types or chosen in _TABLES else record


def _format_of(source: Source, named: str | None) -> str:
    if source.is_workbook:
        return "xlsx"
    if named or source.suffix in _FORMATS:
        return named or source.suffix
    if source.suffix in ("pickle", "marshal"):
        raise BrokenFile(f"reading {source.suffix} can run code, so it is not done. Write the feed as JSON Lines")
    if (found := _BY_FIRST_CHARACTER.get(source.first_text[:1])) is None:
        next(source.pieces())  # this refuses a binary file, and says what it is
        raise BrokenFile("its name shows no format. Add one, as in --input-format csv")
    return found


def _read_csv(source: Source, delimiter: str | None) -> Iterator[Record]:
    table = Table(source.lines(), source.name)
    for place, fields, fault in table.records(delimiter or table.declared_delimiter or _find_delimiter(table)):
        yield Record(place, fields and {_unguarded(name): _unguarded(cell) for name, cell in fields.items()}, fault)


def _unguarded(cell: str) -> str:
    """Return a cell without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell[:1] == "'" and FORMULA.match(cell, 1) else cell


def _find_delimiter(table: Table) -> str:
    """Return the delimiter. It is a comma if the file reads as a feed of ours, whose cells may be full of others."""
    likely, rows = table.likely_delimiters(), table.sample(",")
    is_even = len({len(row.cells) for row in rows}) == 1 and not set(DELIMITERS[1:]) & set("".join(rows[0].cells))
    has_title = len(rows) > 1 and (rows[1].line > rows[0].line + 1 or rows[0].cells[0].startswith("#"))
    if is_even and not (has_title and "," not in likely):
        if "," not in likely:
            logger.warning("%s is read with commas. If its delimiter is %r, add --delimiter", table.name, likely[0])
        return ","
    if len(likely) > 1:
        raise BrokenFile(f"both {likely[0]!r} and {likely[1]!r} fit as its delimiter. Name one with --delimiter")
    return likely[0]


def _typed(record: Record, types: dict[str, str], untyped: Callable[[str], Any]) -> Record:
    fields = record.fields or {}
    for name, value in fields.items():
        if isinstance(value, str):
            try:
                fields[name] = TYPES[types[name]](value) if name in types else untyped(value)
            except ValueError as needed:
                return Record(record.place, None, f"its {name} is not {needed}: {value!r:.60}")
    return record


def item_from(fields: dict[str, Any], classes: Sequence[type]) -> Any:
    """Return an item of the first class that has all the filled fields, or raise ValueError."""
    if not classes:
        return fields
    faults = []
    for cls in classes:
        names = ItemAdapter.get_field_names_from_class(cls)
        kept = {name: value for name, value in fields.items() if names is None or name in names}
        if extra := [name for name in fields if name not in kept and not is_blank(fields[name])]:
            faults.append(f"{cls.__name__} has no field {extra[0]!r}")
            continue
        try:
            return cls(**kept)
        except Exception as error:
            faults.append(f"it makes no {cls.__name__}: {' '.join(describe(error).split())}")
    raise ValueError(", and ".join(faults))


def _nested(cell: str) -> Any:
    """Return the list or object that a feed would write as exactly this cell, or else the text."""
    if cell[:1] not in ("[", "{") or cell[-1] not in "]}":
        return cell
    for read, write in ((json.loads, _as_json), (_from_python, repr)):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = read(cell)
            if isinstance(value, dict | list) and write(value) == cell and not _would_be_joined(value):
                return value
    return cell


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _from_python(cell: str) -> Any:
    """Return the value of a `repr`, which Scrapy writes, as does crawlframe without FEED_EXPORT_STRICT_VALUES."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        value = ast.literal_eval(cell)
    _as_json(value)  # only plain data
    return value


def _would_be_joined(value: Any) -> bool:
    is_texts = isinstance(value, list) and all(isinstance(each, str) for each in value)
    return is_texts and (len(value) < 2 or not any("," in each for each in value))


def _number(text: str) -> Any:
    if not (found := _NUMBER.fullmatch(text.strip())):
        raise ValueError("a number such as 1234.5")
    if not any(found.groups()):
        return int(text)
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def _boolean(text: str) -> bool:
    if (word := text.strip().lower()) not in ("true", "false", "1", "0"):
        raise ValueError("true or false")
    return word in ("true", "1")


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("JSON") from None


def _list(text: str) -> list[Any]:
    return value if isinstance(value := _nested(text), list) else text.split(",") if text else []


def _optional(read: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: None if text.strip() in _NO_VALUE else read(text)


# For --type. Each raises a ValueError that says what it needs.
TYPES: dict[str, Callable[[str], Any]] = {
    "boolean": _optional(_boolean),
    "json": _optional(_json),
    "list": _list,
    "number": _optional(_number),
    "text": str,
}
