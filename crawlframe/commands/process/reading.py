"""From a file of any format to items."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from itemadapter import ItemAdapter

from crawlframe.commands.process.cells import TYPES, nested
from crawlframe.commands.process.csv import read_csv
from crawlframe.commands.process.json import read_json, read_json_lines
from crawlframe.commands.process.source import BrokenFile, Record, Source
from crawlframe.commands.process.xlsx import read_xlsx
from crawlframe.commands.process.xml import read_xml
from crawlframe.pipelines.processing.fields import is_blank
from crawlframe.settings.spelling import did_you_mean
from crawlframe.tracebacks import describe

FORMATS: dict[str, Callable[[Source, Namespace], Iterator[Record]]] = {
    "csv": lambda source, opts: read_csv(source, opts.delimiter),
    "json": lambda source, opts: read_json(source),
    "tsv": lambda source, opts: read_csv(source, opts.delimiter or "\t"),
    "xlsx": lambda source, opts: read_xlsx(source, opts.sheet),
    "xml": lambda source, opts: read_xml(source, opts.node),
    **dict.fromkeys(("jl", "jsonl", "jsonlines", "ndjson"), lambda source, opts: read_json_lines(source)),
}
_TABLES = ("csv", "tsv", "xlsx")
_BY_FIRST_CHARACTER = {"[": "json", "{": "jsonl", "<": "xml", "": "jsonl"}


def _format_of(source: Source, named: str | None) -> str:
    if source.start.startswith(b"PK\x03\x04"):
        return "xlsx"
    if source.start.startswith(b"\xd0\xcf\x11\xe0"):
        raise BrokenFile("it is an old or encrypted workbook. Save it as .xlsx or CSV, with no password")
    if named or source.suffix in FORMATS:
        return named or source.suffix
    if source.suffix in ("pickle", "marshal"):
        raise BrokenFile(f"reading {source.suffix} can run code, so it is not done. Write the feed as JSON Lines")
    if (found := _BY_FIRST_CHARACTER.get(source.first_text[:1])) is None:
        raise BrokenFile("its name shows no format. Add one, as in --input-format csv")
    return found


def records_of(source: Source, opts: Namespace) -> Iterator[Record]:
    """`opts.types` maps fields to the names of TYPES."""
    chosen = _format_of(source, opts.input_format)
    untyped = nested if chosen in _TABLES else str
    unchecked = set(opts.types) if chosen in ("csv", "tsv") else set()
    for record in FORMATS[chosen](source, opts):
        if record.fields is not None and (absent := unchecked - record.fields.keys()):
            name = min(absent)
            raise BrokenFile(f"it has no column {name!r} (from --type).{did_you_mean(name, record.fields)}")
        yield _typed(record, opts.types, untyped) if opts.types or chosen in _TABLES else record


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
    """Make the first class that has all the filled fields, or raise ValueError. A table gives every row all columns."""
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
