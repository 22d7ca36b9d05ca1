"""The rows of a list's file, whatever kind of file it is."""

from __future__ import annotations

import gzip
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple, cast

from crawlframe.http.encoding import detect_encoding
from crawlframe.reading import table
from crawlframe.reading.table import Record
from crawlframe.spiders.urllist.layout import find_splitting

STANDARD_INPUT = "-"

_BLOCK = 1 << 18
_MOST_NULS = 0.1  # as a share of the characters
_OTHER_FORMATS = {
    "an old or encrypted workbook. Save it as .xlsx or CSV, with no password": rb"\xd0\xcf\x11\xe0",
    "a PDF or RTF document. Save it as plain text": rb"%PDF-|\{\\rtf",
    "HTML or XML. Save it as text or CSV, or read a sitemap with SitemapSpider": rb"\s*<(?:[?!]|\w+[\s>])",
    "JSON. Save it as text or CSV": rb"""\s*(?:\{\s*"|\[\s*["{\[])""",
    "a Python list. Put each URL on a line of its own": rb"\s*[\[({]\s*'",
}


class Rows(NamedTuple):
    records: Iterator[Record]
    delimiter: str | None = None


def open_rows(path: str, column: str | None, sheet: str | None, stack: ExitStack, warn: Callable[[str], None]) -> Rows:
    """The files stay open as long as `stack`."""
    file = _open_seekable(path, stack)
    if _start_of(file).startswith(b"\x1f\x8b"):
        file = cast("IO[bytes]", stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb")))
    start = _start_of(file)
    if start.startswith(b"PK\x03\x04"):
        from crawlframe.spiders.urllist.workbook import rows_of_workbook

        return Rows(rows_of_workbook(file, sheet, stack))
    for other_format, pattern in _OTHER_FORMATS.items():
        if re.match(pattern, start.removeprefix(b"\xef\xbb\xbf")):
            raise ValueError(f"it is {other_format}")
    if sheet:
        raise ValueError(f"it is no workbook, so it has no sheet {sheet!r}")
    text = stack.enter_context(io.TextIOWrapper(file, _encoding_of(file), errors="replace"))
    head = "".join(text.readlines(_BLOCK)).removeprefix("\ufeff")
    if head.count("\0") > len(head) * _MOST_NULS:
        raise ValueError("it is not text, or it is UTF-16 with no byte order mark. Save it as UTF-8")
    delimiter, head = table.split_separator_line(head)
    if delimiter is None:
        delimiter, doubt = find_splitting(head, Path(path.lower().removesuffix(".gz")).suffix, column)
        if doubt:
            warn(f"It is read as {'a table' if delimiter else 'a plain list'} because of its name, but {doubt}")
    lines = chain(io.StringIO(head), text)
    if delimiter is None:
        return Rows(Record(number, [line], False) for number, line in enumerate(lines, 1) if not line.isspace())
    return Rows(table.records_of_lines(lines, delimiter, '"', skip_spaces=True), delimiter)


def _open_seekable(path: str, stack: ExitStack) -> IO[bytes]:
    if path == STANDARD_INPUT and (sys.stdin is None or sys.stdin.isatty()):
        raise ValueError("nothing is piped in")
    file = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(Path(path).expanduser().open("rb"))
    if path != STANDARD_INPUT and file.seekable():
        return file
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


def _start_of(file: IO[bytes]) -> bytes:
    start = file.read(1024)
    file.seek(0)
    return start


def _encoding_of(file: IO[bytes]) -> str:
    """It is found as a page's is, from the first block that is not ASCII."""
    blocks = iter(lambda: b"".join(file.readlines(_BLOCK)), b"")
    block = next((block for block in blocks if not block.isascii()), b"")
    file.seek(0)
    return detect_encoding(block, None)
