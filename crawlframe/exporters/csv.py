"""CSV. Options that the exporter does not know go to `csv.writer`."""

from __future__ import annotations

import csv
import logging
import re
from collections.abc import Mapping
from io import StringIO
from typing import IO, TYPE_CHECKING, Any

from crawlframe.exporters.base import BaseItemExporter, TextWriter, as_text, field_names
from crawlframe.settings import default_settings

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
        self.escape_formulas = self.escape_formulas and default_settings.FEED_EXPORT_ESCAPE_FORMULAS
        self.file = file
        self.stream = TextWriter(file, self.encoding, errors or "strict")
        self.csv_writer = csv.writer(self.stream, **self._kwargs)
        self._has_header = False
        self._existing_header: list[str] = []
        # The fields that are exported or were warned about. None: the user chose the columns.
        self._accounted_for: set[str] | None = None if self.fields_to_export else set()

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> CsvItemExporter:
        build = getattr(super(), "from_crawler", None)  # that of a mixin
        exporter: CsvItemExporter = build(crawler, *args, **kwargs) if build else cls(*args, **kwargs)
        exporter.escape_formulas = crawler.settings.getbool("FEED_EXPORT_ESCAPE_FORMULAS")
        return exporter

    def continue_exporting(self, existing: IO[bytes]) -> int:
        head, tail, size = self.stream.take_up(existing)
        if not head.strip():
            return size - len(self.stream.encode(tail))
        self.stream.lead = "" if tail.endswith(("\n", "\r")) else self.csv_writer.dialect.lineterminator
        if self.include_headers_line:
            self._has_header = True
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
        self._existing_header = header
        if self.fields_to_export:
            titles = {title: name for name, title in self._columns({})}
            self._fit_to_header(titles)
            if absent := [title for title, name in titles.items() if name not in self.fields_to_export]:
                raise ValueError(f"it has no column {', '.join(absent)}")

    def _fit_to_header(self, fields: dict[str, str]) -> None:
        """Put fields, given by title, in the file's columns. An editor may have changed a title's case or spaces."""
        loosely = {_loose(title): name for title, name in fields.items()}
        self.fields_to_export = [fields.get(each) or loosely.get(_loose(each), each) for each in self._existing_header]

    def serialize_field(self, field: Mapping[str, Any], name: str, value: Any) -> Any:
        if "serializer" in field:
            return field["serializer"](value)
        if isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
            return self._join_multivalued.join(value)
        return value

    def export_item(self, item: Any) -> None:
        if self._accounted_for is not None:
            self._choose_columns(field_names(item))
        if not self.fields_to_export:
            return
        values = [value for _, value in self.get_serialized_fields(item, default_value="", include_empty=True)]
        if self.include_headers_line and not self._has_header:
            self.csv_writer.writerow([self._cell(title) for _, title in self._columns(item)])
            self._has_header = True
        self.csv_writer.writerow(map(self._cell, values))

    def _cell(self, value: Any) -> Any:
        if not isinstance(value, str | bytes):
            return value
        text = as_text(value, self.encoding)
        return "'" + text if self.escape_formulas and _FORMULA.match(text) else text

    def _choose_columns(self, names: list[str]) -> None:
        """The user named no columns: take them from the file or this item, and say what does not fit."""
        assert self._accounted_for is not None
        if self._existing_header:
            self._fit_to_header({name: name for name in names})
            if names and set(names).isdisjoint(self.fields_to_export):
                raise ValueError(f"none of its fields is among the file's columns ({', '.join(self._existing_header)})")
        elif not self.fields_to_export:
            self.fields_to_export = names or None
        self._accounted_for.update(self.fields_to_export or ())
        if new := [name for name in names if name not in self._accounted_for]:
            self._accounted_for.update(new)
            message = "The CSV feed has no column for %s, so these values are left out. Name all in FEED_EXPORT_FIELDS"
            logger.warning(message, ", ".join(map(repr, new)))


def _loose(title: object) -> str:
    return str(title).strip().lstrip("'").casefold()
