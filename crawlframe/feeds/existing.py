"""The content that a feed's destination has already: whether the format can continue it, and from where."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

from crawlframe.feeds.drafts import copy_start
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
            copy_start(content, copy_to, keep)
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


class Nowhere:
    """Takes the copy in a trial."""

    def write(self, data: bytes) -> int:
        return len(data)
