"""One file of a feed, from its first item to its delivery."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from io import BytesIO
from typing import IO, TYPE_CHECKING, Any

from crawlframe.components import build_component, is_built_in
from crawlframe.feeds.marks import Mark
from crawlframe.feeds.postprocessing import PostProcessingManager, read_back
from crawlframe.feeds.storages import FileFeedStorage, StdoutFeedStorage

if TYPE_CHECKING:
    from crawlframe.feeds.feed import Feed
    from crawlframe.spiders import Spider


_LOGIN = re.compile(r"(?<=://)([^/:@]*):[^/]*@")


def hide_password(uri: str) -> str:
    return _LOGIN.sub(r"\1:***@", uri)


def with_password_of(uri: str, safe_uri: str) -> str:
    login = _LOGIN.search(uri)
    return _LOGIN.sub(lambda _: login[0], safe_uri) if login else safe_uri


class FeedSlot:
    """The file is not touched before there is something to write to it."""

    def __init__(self, feed: Feed, storage: Any, uri: str, batch_id: int, spider: Spider) -> None:
        self.feed = feed
        self.storage = storage
        self.uri = uri
        self.safe_uri = hide_password(uri)
        self.uri_template = feed.uri_template
        self.feed_options = feed.options
        self.format = feed.options["format"]
        self.batch_id = batch_id
        self.spider = spider
        self.file: IO[bytes] | None = None  # the storage's
        self._output: Any = None  # what the exporter writes to: the file, or the plugins in front of it
        self.exporter: Any = None
        self.itemcount = 0
        self.error: Exception | None = None  # set when the file itself has failed
        self.stored = False
        self.columns: list[str] | None = None  # of a CSV file with no header, which a later run could not read back
        is_local = all(getattr(type(storage), name, None) is vars(FileFeedStorage)[name] for name in ("open", "store"))
        is_special = is_local and os.path.exists(storage.path) and not os.path.isfile(storage.path)
        self.is_stream = is_special or isinstance(storage, StdoutFeedStorage)
        self.path: str | None = storage.path if is_local and not is_special else None

    def check(self) -> None:
        """Raise if the destination cannot be written, or holds something that this format cannot continue."""
        if hasattr(self.storage, "check"):
            self.storage.check()
        # Only our own parts are tried out on a scratch file: a user's may do more than write.
        if (plugins := self.feed.plugins) and all(map(is_built_in, plugins)):
            PostProcessingManager(plugins, BytesIO(), self.feed_options).close()
        if is_built_in(self.feed.exporter_cls):
            self._bytes_to_keep(self._new_exporter(BytesIO()))

    def mark(self) -> Mark | None:
        """Before the first item: give the place from which a local file will be written, or None if it is replaced."""
        if self.path is None or self.storage.write_mode == "wb":
            return None
        size = os.path.getsize(self.path) if os.path.exists(self.path) else 0
        continues = size and hasattr(self.feed.exporter_cls, "continue_exporting") and not self.feed.plugins
        keep = self._bytes_to_keep(self._new_exporter(BytesIO())) if continues else None
        return Mark.at(self.path, size if keep is None else keep)

    def ending(self) -> bytes:
        """Give what the exporter writes after the last item."""
        file = BytesIO()
        exporter = self._new_exporter(file)
        exporter.start_exporting()
        start = file.tell()
        exporter.finish_exporting()
        return file.getvalue()[start:]

    def _new_exporter(self, file: IO[bytes]) -> Any:
        options = self.feed.options
        arguments = {
            "fields_to_export": options["fields"] or self.columns,
            "encoding": options["encoding"],
            "indent": options["indent"],
        }
        arguments |= options["item_export_kwargs"]
        return build_component(self.feed.exporter_cls, self.feed.crawler, self.feed.crawler.settings, file, **arguments)

    def _bytes_to_keep(self, exporter: Any) -> int | None:
        """Let the exporter take up the existing content. None: there is none, or the exporter only appends."""
        can_continue = hasattr(self.storage, "existing") and hasattr(exporter, "continue_exporting")
        # A subclass that gave its base another file, one that compresses for instance, wrote what the base cannot read.
        is_wrapped = self._output is not None and getattr(exporter, "file", self._output) is not self._output
        existing = self.storage.existing() if can_continue and not is_wrapped else None
        if existing is None:
            return None
        with existing:
            try:
                if self.feed.plugins:
                    return self._processed_bytes_to_keep(exporter, existing)
                return int(exporter.continue_exporting(existing))
            except ValueError as error:
                raise ValueError(f"cannot add to it, since {error}. Use -O to replace it, or another name") from None

    def _processed_bytes_to_keep(self, exporter: Any, existing: IO[bytes]) -> int | None:
        """Compressed streams can follow one another, but the end of one cannot be cut off."""
        content = read_back(self.feed.plugins, existing, self.feed_options)
        if content is None:
            return None
        try:
            keep, size = exporter.continue_exporting(content), content.seek(0, 2)
        except ValueError:
            raise
        except Exception as error:  # each library has its own
            raise ValueError(f"it cannot be decompressed ({error})") from None
        if keep != size:
            raise ValueError(f"the end of a compressed {self.format} file cannot be rewritten")
        return existing.seek(0, 2)

    def _start(self) -> None:
        try:
            self.file = self._output = file = self.storage.open(self.spider)
            if self.feed.plugins:
                self._output = PostProcessingManager(self.feed.plugins, file, self.feed_options)
            self.exporter = self._new_exporter(self._output)
            keep = self._bytes_to_keep(self.exporter)
            if keep is None:
                self.exporter.start_exporting()
            elif not self.feed.plugins:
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
        if self.columns is None and not getattr(self.exporter, "include_headers_line", True):
            self.columns = self.exporter.fields_to_export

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
            if self._output is not self.file:
                self._output.close()
        except Exception:
            for file in filter(None, (self._output, self.file)):
                with suppress(Exception):
                    file.close()
            raise
        return self.storage.store(self.file)
