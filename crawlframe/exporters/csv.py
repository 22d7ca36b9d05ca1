"""CSV. Options that the exporter does not know go to `csv.writer`."""

from __future__ import annotations

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from io import StringIO
from itertools import chain, islice
from numbers import Number
from typing import IO, TYPE_CHECKING, Any

from crawlframe._internal.capabilities import predictable, self_contained
from crawlframe.exporters.base import MAX_CHECKED_BYTES, TextWriter, field_names
from crawlframe.exporters.table import TOP_ROWS, Columns, TableExporter, first_filled, header_among
from crawlframe.exporters.values import name_the_field
from crawlframe.exporters.widening import Widening, can_rewrite, lines_of, options_of, read_rows, rewrite
from crawlframe.settings import default_settings

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

# What a spreadsheet would run, also in the wide forms of East Asian keyboards. A signed number is only a number.
# Apostrophes before it count, so that a reader can undo the escape.
FORMULA = re.compile(r"'*[\s\0\ufeff]*(?:[=@＝＠]|[-+－＋](?![\d.,]*(?:[eE][-+]?\d+)?%?\s*\Z))")
_AS_THEY_ARE = frozenset({int, float, bool, type(None)})
_OTHER_FORMAT = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:|<\?xml\s')
_END = "end"
_UNTITLED = (
    "The CSV file that is added to has %d titles, but values in %d columns. Those stay untitled and get no new values"
)


@self_contained()
@predictable("finish_exporting", "closing_bytes")
class CsvItemExporter(TableExporter):
    """CSV, whose columns are `fields_to_export`, or else all fields in the order in which they are met.

    A file that is continued keeps its own columns first. Those that come after the header are given their titles in
    `finish_exporting`, or by the feed, which then sets `can_be_widened` and applies `widening`.
    """

    escape_formulas = True
    can_be_widened: bool | None = None
    _headers_not_written = True
    _layout: Columns | None = None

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
        self.left_out: list[str] = []  # the fields that could not be given a column
        self._start = file.tell() if can_rewrite(file) else 0
        self._top_rows: list[list[str]] = []  # of the file that is continued
        self._widest_row = self._last_filled_column = 0
        self._header: list[str] | None = None  # as it stands in the file
        self._layout = None
        self._takes_all_fields = True

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> CsvItemExporter:
        build = getattr(super(), "from_crawler", None)  # that of a mixin
        exporter: CsvItemExporter = build(crawler, *args, **kwargs) if build else cls(*args, **kwargs)
        exporter.escape_formulas = crawler.settings.getbool("FEED_EXPORT_ESCAPE_FORMULAS")
        exporter.adopt_settings(crawler.settings)
        return exporter

    # Continuing a file

    def continue_exporting(self, existing: IO[bytes]) -> int:
        head, tail, size = self.stream.take_up(existing)
        if not head.strip():
            return size - len(self.stream.encode(tail))
        if _OTHER_FORMAT.match(head):
            raise ValueError("it is JSON or XML, not CSV")
        self._start = 0
        self.stream.lead = "" if tail.endswith(("\n", "\r")) else self.csv_writer.dialect.lineterminator
        if self.include_headers_line:
            self._adopt_delimiter(head.lstrip("\r\n"))
        if size <= MAX_CHECKED_BYTES:
            self._read_through(existing)
        if self.include_headers_line:
            self._read_top(existing)
        return size

    def _adopt_delimiter(self, head: str) -> None:
        """Use the file's own delimiter, since a spreadsheet may have saved it with semicolons or tabs."""
        options = options_of(self.csv_writer.dialect)

        def widths(delimiter: str) -> list[int]:
            rows = read_rows(StringIO(head, newline=""), options | {"delimiter": delimiter})
            return [len(row) for row in islice(filter(None, rows), 2)] or [1]

        own = options["delimiter"]
        others = (each for each in ",;\t|" if min(widths(each)) > 1) if widths(own)[0] == 1 else iter(())
        if other := next(others, None):
            if self._kwargs.keys() & {"delimiter", "dialect"} or own != ",":
                raise ValueError(f"its columns are separated by {other!r}, not by {own!r}")
            self.csv_writer = csv.writer(self.stream, self.csv_writer.dialect, delimiter=other)

    def _read_through(self, existing: IO[bytes]) -> None:
        existing.seek(0)
        row: list[str] = []
        try:
            with lines_of(existing, self.encoding) as lines:
                for row in read_rows(chain(lines, ["\n", _END]), options_of(self.csv_writer.dialect)):
                    if len(row) > self._last_filled_column:
                        self._widest_row = max(self._widest_row, len(row))
                        filled = (number for number, cell in enumerate(row, 1) if cell)
                        self._last_filled_column = max([self._last_filled_column, *filled])
        except UnicodeError:
            raise self.stream.wrong_encoding() from None
        if row != [_END]:
            raise ValueError("it ends inside a quoted cell")

    def _read_top(self, existing: IO[bytes]) -> None:
        options = options_of(self.csv_writer.dialect)
        existing.seek(0)
        with lines_of(existing, self.encoding, "replace") as lines:
            rows = read_rows((line.lstrip("\ufeff") for line in lines), options)
            self._top_rows = list(islice(rows, TOP_ROWS))
        if self.fields_to_export:
            titles = self._chosen_titles()
            absent = Columns(self._header_for(titles)).claim(titles)
            if absent and (len(absent) == len(titles) or self._obstacle()):
                raise ValueError(f"it has no column {', '.join(titles[name] for name in absent)}")

    def _header_for(self, titles: dict[Any, str]) -> list[str]:
        place = header_among(self._top_rows, titles.values())
        place = first_filled(self._top_rows) if place is None else place
        return [] if place is None else self._top_rows[place]

    # Items

    def export_item(self, item: Any) -> None:
        if self._has_own_steps:
            self._export_by_steps(item)
            return
        is_plain = type(item) is dict and self._has_no_hooks
        layout = self._layout or self._lay_out(field_names(item))
        if layout is None:
            return
        # A field that is placed can take the column of one whose title was only alike, which then needs its own.
        while self._takes_all_fields and not layout.met.issuperset(names := item if is_plain else field_names(item)):
            self._place(layout, {name: str(name) for name in names if name not in layout.met})
        if is_plain:
            values = [item.get(name, "") for name in self.fields_to_export]
        else:
            values = [value for _, value in self.get_serialized_fields(item, default_value="", include_empty=True)]
        try:
            cells = list(map(self._field_cell if is_plain else self._cell, values))
            if self._header is None and self.include_headers_line:
                header = [self._title_cell(str(title)) for _, title in self._columns(item)]
                self.csv_writer.writerow(header)
                self._header = header
            self.csv_writer.writerow(cells)
        except (TypeError, ValueError, RecursionError) as error:
            fields = zip(self.fields_to_export, values, strict=False)
            raise name_the_field(error, fields, lambda value: self.stream.encode(str(self._cell(value)))) from None

    def _field_cell(self, value: Any) -> Any:
        """Return the cell for a value that `serialize_field` has not seen. Text comes first, as most values are."""
        if type(value) is str:
            return "'" + value if self.escape_formulas and FORMULA.match(value) else value
        if type(value) in _AS_THEY_ARE:
            return value
        return self._cell(self._join_if_needed(value))

    def _cell(self, value: Any) -> Any:
        if value is None or isinstance(value, Number):
            return value  # a number, which QUOTE_NONNUMERIC must see as one
        return self._field_cell(self._text_of(value))

    def _title_cell(self, title: str) -> str:
        """Return a title as it will be read back."""
        try:
            return self.stream.round_trip(self._cell(title))
        except UnicodeError as error:
            raise name_the_field(error, [(f"the field name {title!a}", title)], self.stream.encode) from None

    # The steps of a row that Scrapy's subclasses override

    @cached_property
    def _has_own_steps(self) -> bool:
        """Whether a subclass has a hand in these steps, or has set itself up without our `__init__`."""
        steps = ("_build_row", "_write_headers_and_set_fields_to_export")
        overrides = any(getattr(type(self), step) is not getattr(CsvItemExporter, step) for step in steps)
        return overrides or "_layout" not in vars(self) or "_headers_not_written" in vars(self)

    def _export_by_steps(self, item: Any) -> None:
        if self._headers_not_written:
            self._headers_not_written = False
            self._write_headers_and_set_fields_to_export(item)
        values = (value for _, value in self.get_serialized_fields(item, default_value="", include_empty=True))
        self.csv_writer.writerow(map(self._cell, self._build_row(values)))

    def _build_row(self, values: Iterable[Any]) -> Iterator[Any]:
        return (self._text_of(value) if isinstance(value, bytes) else value for value in values)

    def _write_headers_and_set_fields_to_export(self, item: Any) -> None:
        if self.include_headers_line:
            self.fields_to_export = self.fields_to_export or field_names(item)
            self.csv_writer.writerow(map(self._cell, self._build_row([title for _, title in self._columns(item)])))

    # Columns

    def _lay_out(self, names: list[Any]) -> Columns | None:
        """Choose the columns. This waits for the first item, since `fields_to_export` can be set until then."""
        self._takes_all_fields = not self.fields_to_export
        titles = {name: str(name) for name in names} if self._takes_all_fields else self._chosen_titles()
        if not titles:
            return None
        header = self._header_for(titles)
        layout = Columns(header)
        if header:
            self._header = header
            if self._last_filled_column > len(header):
                logger.warning(_UNTITLED, len(header), self._last_filled_column)
            if header_among([header], titles.values()) is None:
                self._note_other_columns(header)
        if header or self._takes_all_fields:
            self._place(layout, titles)
            self.fields_to_export = layout.fields
        self._layout = layout
        return layout

    def _note_other_columns(self, header: list[str]) -> None:
        problem = f"none of its fields is among the file's columns ({', '.join(header)})"
        if self._obstacle():
            raise ValueError(problem)
        logger.warning("An item is added to a CSV file, though %s. They get columns of their own", problem)

    def _place(self, layout: Columns, titles: dict[Any, str]) -> None:
        new = layout.claim(titles)
        if new and layout.fields and (obstacle := self._obstacle()):
            layout.met.update(new)
            self.left_out += map(str, new)
            message = (
                "The CSV feed has no column for %s, so these values are left out: %s. Name all in FEED_EXPORT_FIELDS"
            )
            logger.error(message, ", ".join(map(repr, new)), obstacle)
            return
        cells = {name: self._title_cell(titles[name]) for name in new}
        while cells and len(layout.titles) < self._widest_row and self._header is not None:
            layout.add(f"\0{len(layout.titles)}", "")  # older rows have cells there, which a new title must not claim
        for name, cell in cells.items():
            layout.add(name, cell)
            if self._header is not None:
                logger.info("Column %d of the CSV feed is %r. It gets its title at the end", len(layout.titles), cell)

    def _obstacle(self) -> str | None:
        """Return why no column can be added any more."""
        if not self.include_headers_line:
            return "it has no header to name them in"
        if not (can_rewrite(self.file) if self.can_be_widened is None else self.can_be_widened):
            return "its header has gone to a destination that cannot be read back, such as standard output"
        return None

    @property
    def widening(self) -> Widening | None:
        """What the file still needs, if the rows have outgrown the header."""
        if self._layout is None or self._header is None or not (added := self._layout.titles[len(self._header) :]):
            return None
        return Widening(self._header, added, self.encoding, options_of(self.csv_writer.dialect))

    def finish_exporting(self) -> None:
        if self.can_be_widened is None and (widening := self.widening):
            rewrite(self.file, self._start, widening.apply)
            self._header = widening.header + widening.added
