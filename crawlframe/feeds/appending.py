"""The content that a feed's file has already: marking a place in it, continuing it, and finding items in it."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from crawlframe._internal.files import sync
from crawlframe.feeds.postprocessing import can_read_back, read_back

if TYPE_CHECKING:
    from crawlframe.feeds.feed import Feed

_SAMPLE_BYTES = 4096
_LONGEST_EMPTY = 65536  # bytes


class Mark(NamedTuple):
    """A place in a file to come back to. The first `length` bytes, with `ending` after them, are a whole document."""

    length: int = 0
    ending: bytes = b""
    checksum: int = 0  # of both ends of those bytes

    @classmethod
    def at(cls, path: str, length: int, ending: bytes | None = None) -> Mark:
        """Return the mark of a file at `length`. The default `ending` is what the file has after `length`."""
        if not length and not os.path.exists(path):
            return cls()
        with open(path, "rb") as file:
            head = file.read(min(length, _SAMPLE_BYTES))
            start = file.seek(max(length - _SAMPLE_BYTES, 0))
            tail = file.read(length - start)
            if start + len(tail) < length:
                raise OSError(f"{path} has become shorter than what was written to it")
            return cls(length, file.read() if ending is None else ending, zlib.crc32(head + tail))

    @classmethod
    def at_end(cls, path: str) -> Mark:
        return cls.at(path, os.path.getsize(path))

    def fits(self, path: str) -> bool:
        """Return whether the file is still the one that was marked."""
        try:
            return Mark.at(path, self.length, self.ending).checksum == self.checksum
        except OSError:
            return False

    def is_all_of(self, path: str) -> bool:
        """Return whether the file is the marked document, and no more."""
        return os.path.exists(path) and os.path.getsize(path) == self.length + len(self.ending) and self.fits(path)

    def cut_back(self, path: str) -> None:
        if os.path.exists(path):
            with open(path, "r+b") as file:
                file.truncate(self.length)
                file.seek(self.length)
                file.write(self.ending)
            sync(path)


def can_continue(feed: Feed, storage: Any) -> bool:
    """Return whether the feed's parts can continue earlier content. If not, the new bytes just follow the old."""
    has_parts = hasattr(storage, "existing") and hasattr(feed.exporter_cls, "continue_exporting")
    return has_parts and can_read_back(feed.plugins)


def take_up(feed: Feed, exporter: Any, existing: IO[bytes], *, copy_to: IO[bytes] | None = None) -> int:
    """Have the exporter continue the content, in its own file or in a copy. Return how many of its bytes stay."""
    with existing, _refusing(feed):
        content = read_back(feed.plugins, existing, feed.options)
        keep, size = int(exporter.continue_exporting(content)), content.seek(0, 2)
        if copy_to is not None:
            content.seek(0)
            for chunk in chunks(content, keep):
                copy_to.write(chunk)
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
        raise ValueError(f"cannot add to it, since {cause}. Repair the file, or use another name") from None


def chunks(file: IO[bytes], length: int) -> Iterator[bytes]:
    """Yield the next `length` bytes of a file. The chunks are small, so that a torn compressed stream loses little."""
    while length and (chunk := file.read(min(length, 8192))):
        length -= len(chunk)
        yield chunk


class Nowhere:
    """A file that discards what is written, for a trial."""

    def write(self, data: bytes) -> int:
        return len(data)


def holds_items(feed: Feed, file: IO[bytes]) -> bool:
    """Return whether a file has more than its format's empty document. One that cannot be understood counts as full."""
    if not file.read(1):
        return False
    file.seek(0)
    try:
        content = read_back(feed.plugins, file, feed.options)
        if feed.rewrites_file:
            return bool(feed.exporter_cls.has_rows(content))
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
