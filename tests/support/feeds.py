"""Reading feeds back."""

import bz2
import csv
import gzip
import io
import lzma
import marshal
import pickle
from pathlib import Path

import openpyxl

from crawlframe.extensions.feedexport import FeedExporter
from tests.support.jobs import read_items


def sheets(data):
    """Give the rows of each sheet, all as wide as the widest."""
    book = openpyxl.load_workbook(io.BytesIO(data) if isinstance(data, bytes) else data)
    return {sheet.title: [list(row) for row in sheet.iter_rows(values_only=True)] for sheet in book}


def filled(form, data):
    """Give the items without their empty cells. A table must have one title for each cell of each row."""
    if form not in ("csv", "xlsx"):
        return read_items(f"feed.{form}", data.decode())
    if form == "xlsx":
        ((header, *rows),) = sheets(data).values()
    else:
        header, *rows = csv.reader(io.StringIO(data.decode(), newline=""))
    assert len(set(header)) == len(header)
    return [{title: cell for title, cell in zip(header, row, strict=True) if cell not in ("", None)} for row in rows]


def filled_file(path):
    return filled(Path(path).suffix[1:], Path(path).read_bytes())


PLUGINS = {"gz": ("GzipPlugin", gzip), "bz2": ("Bz2Plugin", bz2), "xz": ("LZMAPlugin", lzma)}
NAMES = [f"items.{form}" for form in ("json", "jsonl", "csv", "xml", "xlsx", "pickle", "marshal")]
NAMES += ["items.jsonl.gz", "items.json.gz", "items.csv.bz2", "items.jsonl.xz", "items.pickle.gz"]


def options_for(name):
    """Return the options of a feed with a name such as items.csv.gz."""
    _, form, *packing = name.split(".")
    plugins = [f"crawlframe.extensions.postprocessing.{PLUGINS[each][0]}" for each in packing]
    return {"format": form, "postprocessing": plugins, "lzma_preset": 0, "bz2_compresslevel": 1}  # the quickest


def items_in(path):
    """Read a file that was written with `options_for` its name. One that is torn anywhere raises."""
    _, form, *packing = Path(path).name.removesuffix(".partial").split(".")
    data = Path(path).read_bytes()
    data = PLUGINS[packing[0]][1].decompress(data) if packing else data
    if form not in ("pickle", "marshal"):
        return filled(form, data)
    file, items = io.BytesIO(data), []
    while file.tell() < len(data):
        items.append((pickle if form == "pickle" else marshal).load(file))
    return items


def reports(result):
    return result.crawler.get_extension(FeedExporter).reports
