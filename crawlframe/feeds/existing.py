"""The content that a feed's destination has already: continuing it, or leaving it be until there is new."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import IO, TYPE_CHECKING, Any

from crawlframe.feeds.postprocessing import can_read_back, read_back

if TYPE_CHECKING:
    from crawlframe.feeds.feed import Feed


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
        raise ValueError(f"cannot add to it, since {cause}. Use -O to replace it, or another name") from None


def _copy_start(source: IO[bytes], target: IO[bytes], length: int) -> None:
    source.seek(0)
    while length and (chunk := source.read(min(length, 1 << 20))):
        target.write(chunk)
        length -= len(chunk)


class Nowhere:
    """Takes the copy in a trial."""

    def write(self, data: bytes) -> int:
        return len(data)


class HeldOutput:
    """Stands for a file that is not to be emptied yet. Afterwards, `write` is the file's own."""

    def __init__(self) -> None:
        self._held = BytesIO()
        self.write: Any = self._held.write

    def release(self, file: IO[bytes]) -> None:
        file.write(self._held.getvalue())
        self.write = file.write
