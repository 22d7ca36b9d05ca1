"""Item exporters: one for each output format."""

from crawlframe.exporters.base import BaseItemExporter
from crawlframe.exporters.csv import CsvItemExporter
from crawlframe.exporters.json import JsonItemExporter, JsonLinesItemExporter
from crawlframe.exporters.python import MarshalItemExporter, PickleItemExporter, PprintItemExporter, PythonItemExporter
from crawlframe.exporters.xml import XmlItemExporter

__all__ = [
    "BaseItemExporter",
    "CsvItemExporter",
    "JsonItemExporter",
    "JsonLinesItemExporter",
    "MarshalItemExporter",
    "PickleItemExporter",
    "PprintItemExporter",
    "PythonItemExporter",
    "XmlItemExporter",
]
