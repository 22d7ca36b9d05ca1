"""What `Spider.run` returns: the `CrawlResult`, and its `ItemList`, which can write itself to a file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

from crawlframe import exporters
from crawlframe._internal.files import replace_file
from crawlframe._internal.tracebacks import describe
from crawlframe.exporters import CsvItemExporter, JsonItemExporter, JsonLinesItemExporter, XmlItemExporter
from crawlframe.exporters.base import BaseItemExporter, field_names
from crawlframe.library.stats import CrawlStats
from crawlframe.summary import Ending

Target = str | os.PathLike[str]


class ItemList(list[Any]):
    """A list of items. Each `to_` method replaces a file, whole or not at all, and makes its folder.

    `fields` chooses and orders the fields, or as a dict renames them too. Other options go to the format's exporter.
    """

    def to_json(self, path: Target, *, fields: Any = None, indent: int | bool | None = 0, **options: Any) -> None:
        """Write a JSON array. `indent` is the spaces for each level. 0: one item a line. True: 2."""
        self._write(path, JsonItemExporter, fields, indent=_spaces(indent), **options)

    def to_jsonl(self, path: Target, *, fields: Any = None, **options: Any) -> None:
        self._write(path, JsonLinesItemExporter, fields, **options)

    def to_csv(self, path: Target, *, fields: Any = None, **options: Any) -> None:
        """Write CSV. Without `fields`, there is a column for each field that any item has."""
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


@dataclass(frozen=True, repr=False)
class CrawlResult:
    """The outcome of `run()`. A crawl that failed or met a limit is neither `completed` nor `paused`: see `ending`."""

    items: ItemList
    stats: CrawlStats
    reason: str  # as the log's "Closing spider" shows it
    completed: bool  # it ran out of requests, and its verdict is good
    ending: Ending | None = None  # None: it was left before it began

    @property
    def paused(self) -> bool:
        return self.reason == "paused"

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __repr__(self) -> str:
        state = self.ending.outcome.value if self.ending and self.ending.outcome.is_bad else self.reason
        return f"<CrawlResult {state}: {len(self.items)} items, {self.stats.requests_count} requests>"
