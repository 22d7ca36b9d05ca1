"""What subclasses of the exporters call and override."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from crawlframe.compat.subclasses import Method, overrides, wrap_inherited


class OldBaseItemExporter:
    def _get_serialized_fields(self: Any, item: Any, default_value: Any = None, include_empty: Any = None) -> Any:
        from crawlframe.exporters.base import BaseItemExporter

        return BaseItemExporter.get_serialized_fields(self, item, default_value, include_empty)

    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        if "_get_serialized_fields" in vars(cls) and "get_serialized_fields" not in vars(cls):
            cls.get_serialized_fields = cls._get_serialized_fields


class OldJsonItemExporter:
    def _add_comma_after_first(self: Any) -> None:
        if not self.first_item:
            self._text.write("," + self._newline)
        self.first_item = False


class OldCsvItemExporter:
    """A subclass that has a hand in these steps, or sets itself up without our `__init__`, has its rows go by them."""

    _headers_not_written = True
    _layout = None

    def _join_if_needed(self: Any, value: Any) -> Any:
        from crawlframe.exporters.table import TableExporter

        return TableExporter._joined(self, value) if isinstance(value, list | tuple) else value

    def _build_row(self: Any, values: Iterable[Any]) -> Iterator[Any]:
        return (value.decode(self.encoding or "utf-8") if isinstance(value, bytes) else value for value in values)

    def _write_headers_and_set_fields_to_export(self: Any, item: Any) -> None:
        from crawlframe.exporters.base import field_names

        if self.include_headers_line:
            self.fields_to_export = self.fields_to_export or field_names(item)
            self.csv_writer.writerow(list(self._build_row([title for _, title in self._columns(item)])))

    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        wrap_inherited(cls, "export_item", _by_older_steps)
        if overrides(cls, "_join_if_needed") and not overrides(cls, "serialize_field"):
            cls.serialize_field = _serialize_or_join


def _serialize_or_join(self: Any, field: Any, name: str, value: Any) -> Any:
    return field.get("serializer", self._join_if_needed)(value)


def _by_older_steps(export_item: Method) -> Method:
    def call(self: Any, item: Any) -> None:
        if not _takes_older_steps(self):
            export_item(self, item)
            return
        if self._headers_not_written:
            self._headers_not_written = False
            self._write_headers_and_set_fields_to_export(item)
        values = (value for _, value in self.get_serialized_fields(item, default_value="", include_empty=True))
        self.csv_writer.writerow(list(self._build_row(values)))

    return call


def _takes_older_steps(exporter: Any) -> bool:
    own = vars(exporter)
    steps = ("_build_row", "_write_headers_and_set_fields_to_export")
    return "_layout" not in own or "_headers_not_written" in own or any(overrides(type(exporter), s) for s in steps)
