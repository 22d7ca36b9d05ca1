"""CSV. Options that the exporter does not know go to `csv.writer`."""

from __future__ import annotations

import csv
import logging
import re
from collections.abc import Mapping
from io import StringIO
from typing import IO, TYPE_CHECKING, Any

from crawlframe.exporters.base import BaseItemExporter, TextWriter, as_text, field_names

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

# What a spreadsheet would run. A signed number is only a number.
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?%?\s*\Z))")


class CsvItemExporter(BaseItemExporter):
    """The columns are `fields_to_export`, else those of the file that is continued, else those of the first item."""

    escape_formulas = True

    def __init__(
        self,
        file: IO[bytes],
        include_headers_line: bool = True,
        join_multivalued: str = ",",
        errors: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(dont_fail=True, **kwargs)
        self.encoding: str = self.encoding or "utf-8"
        self.include_headers_line = include_headers_line
        self._join_multivalued = join_multivalued
        self._text = TextWriter(file, self.encoding, errors or "strict")
        self._rows = StringIO()
        self.csv_writer = csv.writer(self._rows, **self._kwargs)
        self._needs_header = include_headers_line
        self._lead = ""
        # The fields that are exported or were warned about. None: the user chose the columns.
        self._accounted_for: set[str] | None = None if self.fields_to_export else set()

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> CsvItemExporter:
        exporter = cls(*args, **kwargs)
        exporter.escape_formulas = crawler.settings.getbool("FEED_EXPORT_ESCAPE_FORMULAS")
        return exporter

    def continue_exporting(self, existing: IO[bytes]) -> int:
        head, tail, size = self._text.take_up(existing)
        if not head.strip():
            return size - len(self._text.encode(tail))
        self._lead = "" if tail.endswith(("\n", "\r")) else self.csv_writer.dialect.lineterminator
        if self._needs_header:
            self._needs_header = False
            self._adopt_columns(head.lstrip("\r\n"))
        return size

    def _adopt_columns(self, head: str) -> None:
        dialect = self.csv_writer.dialect
        try:
            header = next(csv.reader(StringIO(head, newline=""), dialect))
        except csv.Error as error:
            raise ValueError(f"its first line is not CSV ({error})") from None
        if len(header) == 1 and (found := re.search(r"[,;\t|]", header[0])) and found[0] != dialect.delimiter:
            raise ValueError(f"its columns are separated by {found[0]!r}, not by {dialect.delimiter!r}")
        header = [name[1:] if name[:1] == "'" and _FORMULA.match(name[1:]) else name for name in header]
        fields = {title: name for name, title in self._columns({})} if self.fields_to_export else {}
        if absent := [title for title in fields if title not in header]:
            raise ValueError(f"it has no column {', '.join(absent)}")
        self.fields_to_export = [fields.get(title, title) for title in header]

    def serialize_field(self, field: Mapping[str, Any], name: str, value: Any) -> Any:
        if "serializer" in field:
            return field["serializer"](value)
        if isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
            return self._join_multivalued.join(value)
        return value

    def export_item(self, item: Any) -> None:
        if not self.fields_to_export:
            self.fields_to_export = field_names(item) or None
            if self.fields_to_export is None:
                return
        self._warn_of_new_fields(item)
        values = [value for _, value in self.get_serialized_fields(item, default_value="", include_empty=True)]
        rows = [[title for _, title in self._columns(item)], values] if self._needs_header else [values]
        self._rows.seek(0)
        self._rows.truncate()
        self.csv_writer.writerows([map(self._cell, row) for row in rows])
        self._text.write(self._lead + self._rows.getvalue())
        self._needs_header, self._lead = False, ""

    def _cell(self, value: Any) -> Any:
        if not isinstance(value, str | bytes):
            return value
        text = as_text(value, self.encoding)
        return "'" + text if self.escape_formulas and _FORMULA.match(text) else text

    def _warn_of_new_fields(self, item: Any) -> None:
        if self._accounted_for is None:
            return
        self._accounted_for.update(self.fields_to_export)
        if new := [name for name in field_names(item) if name not in self._accounted_for]:
            self._accounted_for.update(new)
            message = "The CSV feed has no column for %s, so these values are left out. Name all in FEED_EXPORT_FIELDS"
            logger.warning(message, ", ".join(map(repr, new)))
