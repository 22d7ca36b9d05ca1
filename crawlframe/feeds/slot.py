"""One file of a feed, from its first item to its delivery."""

from __future__ import annotations

import re
from contextlib import suppress
from io import BytesIO
from typing import IO, TYPE_CHECKING, Any

from crawlframe.utils.misc import build_from_crawler

if TYPE_CHECKING:
    from crawlframe.feeds.feed import Feed
    from crawlframe.spiders import Spider


def hide_password(uri: str) -> str:
    return re.sub(r"(?<=://)([^/:@]*):[^/]*@", r"\1:***@", uri)


class FeedSlot:
    """The file is not touched before there is something to write to it."""

    def __init__(self, feed: Feed, storage: Any, uri: str, batch_id: int, spider: Spider) -> None:
        self.feed = feed
        self.storage = storage
        self.uri = uri
        self.safe_uri = hide_password(uri)
        self.format = feed.options["format"]
        self.batch_id = batch_id
        self.spider = spider
        self.file: IO[bytes] | None = None
        self.exporter: Any = None
        self.itemcount = 0
        self.error: Exception | None = None  # set when the file itself has failed
        self.stored = False

    def check(self) -> None:
        """Raise if the destination cannot be written, or holds something that this format cannot continue."""
        if hasattr(self.storage, "check"):
            self.storage.check()
        if (self.feed.exporter_cls.__module__ or "").startswith("crawlframe."):  # another may do more than write
            self._bytes_to_keep(self._new_exporter(BytesIO()))

    def _new_exporter(self, file: IO[bytes]) -> Any:
        options = self.feed.options
        arguments = {
            "fields_to_export": options["fields"],
            "encoding": options["encoding"],
            "indent": options["indent"],
        }
        arguments |= options["item_export_kwargs"]
        return build_from_crawler(self.feed.exporter_cls, self.feed.crawler, file, **arguments)

    def _bytes_to_keep(self, exporter: Any) -> int | None:
        """Let the exporter take up the existing content. None: there is none, or the exporter only appends."""
        can_continue = hasattr(self.storage, "existing") and hasattr(exporter, "continue_exporting")
        existing = self.storage.existing() if can_continue else None
        if existing is None:
            return None
        with existing:
            try:
                return int(exporter.continue_exporting(existing))
            except ValueError as error:
                raise ValueError(f"cannot add to it, since {error}. Use -O to replace it, or another name") from None

    def _start(self) -> None:
        try:
            self.file = file = self.storage.open(self.spider)
            self.exporter = self._new_exporter(file)
            keep = self._bytes_to_keep(self.exporter)
            if keep is None:
                self.exporter.start_exporting()
            else:
                file.truncate(keep)
        except Exception as error:
            self.error = error
            raise

    def export(self, item: Any) -> None:
        if self.exporter is None:
            self._start()
        try:
            self.exporter.export_item(item)
        except OSError as error:
            self.error = error
            raise
        self.itemcount += 1

    def is_full(self) -> bool:
        return bool(0 < self.feed.options["batch_item_count"] <= self.itemcount)

    def has_anything_to_store(self) -> bool:
        return bool(self.exporter or self.error or (self.feed.options["store_empty"] and self.batch_id == 1))

    def finish(self) -> Any:
        """Write the end and hand the file to the storage, which may give something to wait for."""
        try:
            if self.error is not None:
                raise self.error
            if self.exporter is None:
                self._start()
            self.exporter.finish_exporting()
        except Exception:
            if self.file is not None:
                with suppress(OSError):
                    self.file.close()
            raise
        return self.storage.store(self.file)
