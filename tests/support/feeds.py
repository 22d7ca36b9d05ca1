"""Reading feeds back."""

import csv
import io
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


def reports(result):
    return result.crawler.get_extension(FeedExporter).reports
