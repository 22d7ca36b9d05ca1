"""Item exporters: one for each output format. Each is imported when it is asked for, since a crawl needs few."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crawlframe.exporters.base import BaseItemExporter

if TYPE_CHECKING:
    from crawlframe.exporters.csv import CsvItemExporter
    from crawlframe.exporters.json import JsonItemExporter, JsonLinesItemExporter
    from crawlframe.exporters.parquet import ParquetItemExporter
    from crawlframe.exporters.python import (
        MarshalItemExporter,
        PickleItemExporter,
        PprintItemExporter,
        PythonItemExporter,
    )
    from crawlframe.exporters.xlsx import XlsxItemExporter
    from crawlframe.exporters.xml import XmlItemExporter

__all__ = [
    "BaseItemExporter",
    "CsvItemExporter",
    "JsonItemExporter",
    "JsonLinesItemExporter",
    "MarshalItemExporter",
    "ParquetItemExporter",
    "PickleItemExporter",
    "PprintItemExporter",
    "PythonItemExporter",
    "XlsxItemExporter",
    "XmlItemExporter",
]

_MODULES = {"Csv": "csv", "Json": "json", "JsonLines": "json", "Parquet": "parquet", "Xlsx": "xlsx", "Xml": "xml"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULES.get(name.removesuffix("ItemExporter"), "python")
    return getattr(import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
