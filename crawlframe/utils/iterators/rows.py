"""The rows of a CSV feed, as dicts."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from crawlframe.reading import table
from crawlframe.reading.source import Source, name_of, text_of

logger = logging.getLogger(__name__)

_NAMED_FAULTS = 10
_OTHER_FORMATS = {
    "an HTML page": re.compile(r"\s*<(?:!doctype html|html)", re.IGNORECASE),
    "XML": re.compile(r"\s*<\?xml\s"),
    "JSON": re.compile(r"""\s*(?:\[\s*)?\{\s*"[^"]*"\s*:"""),
    "a zip file or a workbook": re.compile("PK\x03\x04"),
}


def csviter(
    obj: Source,
    delimiter: str | None = None,
    headers: Sequence[str] | None = None,
    encoding: str | None = None,
    quotechar: str | None = None,
    *,
    trim_spaces: bool = False,
) -> Iterator[dict[str, str]]:
    """Give each row as a dict of text. Without `headers`, the file's own header names the columns.

    Without `delimiter`, it is the comma, semicolon, tab or bar that fits. Blank rows are passed over, and so is a row
    of the wrong length, with a warning. `trim_spaces` is CSVFEED_TRIM_SPACES.
    """
    name, quotechar = name_of(obj), quotechar or '"'
    for role, character in (("delimiter", delimiter or ","), ("quotechar", quotechar)):
        if len(character) != 1:
            raise ValueError(f"A CSV {role} is one character, not {character!r}")
    if isinstance(headers, str):
        raise TypeError(f"The headers of a CSV feed are a list of names, not the string {headers!r}")
    declared, text = table.split_separator_line(text_of(obj, encoding).replace("\0", ""))
    for other_format, start in _OTHER_FORMATS.items():
        if start.match(text):
            raise ValueError(f"Cannot read {name} as CSV: it is {other_format}")
    delimiter = delimiter or declared or _find_delimiter(text, quotechar, name)

    first_rows = table.sample(text, delimiter, quotechar)
    if not first_rows:
        logger.warning("There are no rows in %s", name)
        return
    titles = 0 if headers else table.count_titles(first_rows)
    top = first_rows[titles]
    if titles:
        logger.warning("The header of %s is taken to be line %d, and the lines above it a title", name, top.line)
    records = islice(table.records(text, delimiter, quotechar, skip_spaces=trim_spaces and top.is_spaced), titles, None)
    if not headers:
        cells = _cells(next(records, top), name)
        headers = [cell.strip() for cell in cells] if trim_spaces else cells
        _warn_of_unnamed_columns(top, first_rows[titles + 1 :], name)
    yield from _rows(records, headers, name)


def _find_delimiter(text: str, quotechar: str, name: str) -> str:
    first, *others = table.likely_delimiters(text, quotechar)
    if others:
        logger.warning(
            "Both %r and %r fit %s as its delimiter. The first is used: set `delimiter`", first, others[0], name
        )
    return first


def _warn_of_unnamed_columns(header: table.Record, below: list[table.Record], name: str) -> None:
    """Merged cells leave such gaps in the upper row of a two-row header. An unnamed first column is a usual index."""
    for number, (title, value) in enumerate(zip(header.cells, below[0].cells if below else (), strict=False), 1):
        if number > 1 and value.strip() and not title.strip():
            message = "Column %d of %s has no name in line %d. If the header has two rows, set `headers`"
            logger.warning(message, number, name, header.line)
            return


def _cells(record: table.Record, name: str) -> list[str]:
    if record.unclosed:
        raise ValueError(f"Cannot read {name} as CSV from line {record.line} on: a quote opens there and never closes")
    return record.cells


def _rows(records: Iterator[table.Record], headers: Sequence[str], name: str) -> Iterator[dict[str, str]]:
    keys = _distinct(headers, name)
    unnamed = [key for key, header in zip(keys, headers, strict=True) if not header]
    # Spreadsheets leave empty columns to the right of a table, in some rows or in all.
    named_width = max((number for number, header in enumerate(headers, 1) if header), default=0)
    skipped, record = 0, None
    for record in records:
        cells = _cells(record, name)
        if len(cells) >= named_width and not any(map(str.strip, cells[len(keys) :])):
            row = dict(zip(keys, cells, strict=False))
            yield {key: cell for key, cell in row.items() if cell or key not in unnamed} if unnamed else row
            continue
        skipped += 1
        if skipped <= _NAMED_FAULTS:
            logger.warning(
                "Line %d of %s is left out: it has %d columns, not %d: %.200r",
                *(record.line, name, len(cells), named_width, cells),
            )
    if record is None:
        logger.warning("There are no rows in %s, only the header %.200r", name, headers)
    elif skipped > _NAMED_FAULTS:
        logger.warning("%d rows of %s were left out for their number of columns", skipped, name)


def _distinct(headers: Sequence[str], name: str) -> list[str]:
    """Of the columns that share a name the last keeps it, and the others get their number added."""
    remaining = Counter(headers)
    keys = []
    for number, header in enumerate(headers, 1):
        remaining[header] -= 1
        keys.append(f"{header} (column {number})".lstrip() if remaining[header] else header)
        if header and remaining[header]:
            logger.warning("Several columns of %s are called %r, so one becomes %r", name, header, keys[-1])
    return keys
