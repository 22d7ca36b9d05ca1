"""The content that a feed's destination has already: continuing it, and telling whether it has items."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

from crawlframe.extras import require
from crawlframe.feeds.postprocessing import can_read_back, read_back

if TYPE_CHECKING:
    from crawlframe.feeds.feed import Feed

_LONGEST_EMPTY = 65536  # bytes


def can_continue(feed: Feed, storage: Any) -> bool:
    """If not, the new bytes just follow the old."""
    has_parts = hasattr(storage, "existing") and hasattr(feed.exporter_cls, "continue_exporting")
    return has_parts and can_read_back(feed.plugins)


def take_up(feed: Feed, exporter: Any, existing: IO[bytes], *, copy_to: IO[bytes] | None = None) -> int:
    """Have the exporter continue the content, in its own file or in a copy. Give the bytes of the file that stay."""
    with existing, _refusing(feed):
        content = read_back(feed.plugins, existing, feed.options)
        keep, size = int(exporter.continue_exporting(content)), content.seek(0, 2)
        if copy_to is not None:
            _copy_start(content, copy_to, keep)
        elif getattr(exporter, "rewrites_file", False) or (feed.plugins and keep != size):
            # Compressed streams can follow one another, but the end of one cannot be cut off.
            raise ValueError(
                f"this {feed.options['format']} file would have to be written anew, which its parts cannot"
            )
        return existing.seek(0, 2) if feed.plugins else keep


@contextmanager
def _refusing(feed: Feed) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each library of compression has its own
        is_from_system = isinstance(error, OSError) and error.errno
        if not isinstance(error, ValueError) and (is_from_system or not feed.plugins):
            raise
        cause = error if isinstance(error, ValueError) else f"it cannot be decompressed ({error})"
        raise ValueError(f"cannot add to it, since {cause}. Mend the file, or use another name") from None


def _copy_start(source: IO[bytes], target: IO[bytes], length: int) -> None:
    source.seek(0)
    while length and (chunk := source.read(min(length, 1 << 20))):
        target.write(chunk)
        length -= len(chunk)


class Nowhere:
    """Takes the copy in a trial."""

    def write(self, data: bytes) -> int:
        return len(data)


def holds_items(feed: Feed, file: IO[bytes]) -> bool:
    """Tell whether a file has more than its format's empty document. One that cannot be understood counts as full."""
    if not file.read(1):
        return False
    file.seek(0)
    try:
        content = read_back(feed.plugins, file, feed.options)
        if getattr(feed.exporter_cls, "rewrites_file", False):
            return _has_rows(content)
        data = content.read(_LONGEST_EMPTY)
        text = data.decode(feed.options["encoding"] or "utf-8").lstrip("\ufeff").strip()
        return len(data) == _LONGEST_EMPTY or not _is_empty(feed, text)
    except Exception:
        return True


def _is_empty(feed: Feed, text: str) -> bool:
    from crawlframe.exporters import CsvItemExporter

    if isinstance(feed.exporter_cls, type) and issubclass(feed.exporter_cls, CsvItemExporter):
        has_header = feed.options["item_export_kwargs"].get("include_headers_line", True)
        return len(text.splitlines()) <= has_header and not text.startswith(("{", "[{", "<"))
    return bool(re.fullmatch(r"|\[\s*]|(<\?xml[^>]*>)?\s*<([^\s/>]+)\s*(/>|>\s*</\2\s*>)", text))


def _has_rows(workbook: IO[bytes]) -> bool:
    sheets = require("openpyxl", "xlsx").load_workbook(workbook, read_only=True).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs state them wrongly
    rows = (row for sheet in sheets for row in sheet.iter_rows(min_row=2, values_only=True))
    return any(value is not None for row in rows for value in row)
