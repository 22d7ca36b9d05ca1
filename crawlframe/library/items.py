"""`ItemList`: the items of a crawl, and their way into a file."""

from __future__ import annotations

import os
from io import BytesIO
from pathlib import Path
from typing import Any

from crawlframe import exporters
from crawlframe.exporters import CsvItemExporter, JsonItemExporter, JsonLinesItemExporter, XmlItemExporter
from crawlframe.exporters.base import BaseItemExporter, field_names
from crawlframe.files import replace_file
from crawlframe.tracebacks import describe

Target = str | os.PathLike[str]


class ItemList(list[Any]):
    """Each `to_` method replaces a file, whole or not at all, and makes its folder.

    `fields` chooses and orders the fields, or as a dict renames them too. Other options go to the format's exporter.
    """

    def to_json(self, path: Target, *, fields: Any = None, indent: int | bool | None = 0, **options: Any) -> None:
        """`indent` is the spaces for each level. 0: one item a line. True: 2."""
        self._write(path, JsonItemExporter, fields, indent=_spaces(indent), **options)

    def to_jsonl(self, path: Target, *, fields: Any = None, **options: Any) -> None:
        self._write(path, JsonLinesItemExporter, fields, **options)

    def to_csv(self, path: Target, *, fields: Any = None, **options: Any) -> None:
        """Without `fields`, there is a column for each field that any item has."""
        columns = fields or list(dict.fromkeys(name for item in self for name in field_names(item)))
        self._write(path, CsvItemExporter, columns, **options)

    def to_xml(self, path: Target, *, fields: Any = None, indent: int | bool | None = 0, **options: Any) -> None:
        self._write(path, XmlItemExporter, fields, indent=_spaces(indent), **options)

    def to_xlsx(self, path: Target, *, fields: Any = None, **options: Any) -> None:
        self._write(path, exporters.XlsxItemExporter, fields, **options)

    def _write(self, path: Target, exporter_cls: Any, fields: Any, **options: Any) -> None:
        if isinstance(fields, str):
            raise TypeError(f"fields must be a list of names, not one string. Write {fields.split(',')}")
        content = BytesIO()
        exporter: BaseItemExporter = exporter_cls(
            content, **{"fields_to_export": fields, "encoding": "utf-8"} | options
        )
        exporter.start_exporting()
        for position, item in enumerate(self):
            try:
                exporter.export_item(item)
            except (TypeError, ValueError) as error:
                raise ValueError(f"Cannot write item {position} to {path}: {describe(error)}") from error
        exporter.finish_exporting()
        target = Path(path)
        if target.exists() and not target.is_file():  # a pipe or a device
            target.write_bytes(content.getvalue())
        else:
            replace_file(target.resolve(), content.getvalue())


def _spaces(indent: int | bool | None) -> int | None:
    return 2 if indent is True else indent
