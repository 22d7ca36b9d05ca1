"""One file of a feed, from its first item to its delivery."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from crawlframe.components import build_component, is_built_in
from crawlframe.feeds.existing import HeldOutput, Nowhere, can_continue, take_up
from crawlframe.feeds.marks import Mark
from crawlframe.feeds.postprocessing import PostProcessingManager, can_read_back, convert_processed
from crawlframe.feeds.report import FeedReport, State
from crawlframe.feeds.storages import FileFeedStorage, StdoutFeedStorage
from crawlframe.feeds.uris import identity, shown
from crawlframe.files import Draft, replacing
from crawlframe.files.locks import WriterLock

if TYPE_CHECKING:
    from crawlframe.exporters.widening import Widening
    from crawlframe.feeds.feed import Feed
    from crawlframe.spiders import Spider


class FeedSlot:
    """The file is not touched before there is something to write to it."""

    def __init__(self, feed: Feed, storage: Any, uri: str, batch_id: int, spider: Spider) -> None:
        self.feed = feed
        self.storage = storage
        self.uri = uri
        self.safe_uri = shown(uri)
        self.identity = identity(uri)
        self.uri_template = feed.uri_template
        self.feed_options = feed.options
        self.format = feed.options["format"]
        self.batch_id = batch_id
        self.spider = spider
        self.file: IO[bytes] | None = None  # the storage's, or the draft's
        self._output: Any = None  # what the exporter writes to: the file, or the plugins in front of it
        self._draft: Draft | None = None
        self._lock: WriterLock | None = None  # of a file that this feed or another may widen
        self._held: HeldOutput | None = None
        self._content_start = 0
        self.exporter: Any = None
        self.itemcount = 0
        self.earlier_count = 0  # from the earlier runs of a job
        self.unwritten: Counter[str] = Counter()  # by cause
        self.error: Exception | None = None  # set when the file itself has failed
        self.stored = self._is_spared = False
        self.earlier_columns: list[str] | None = None  # of a CSV file with no header, which cannot be read back
        self.may_widen: Callable[[], bool] = lambda: True  # a job allows it once it has saved all that is written
        is_local = all(getattr(type(storage), name, None) is vars(FileFeedStorage)[name] for name in ("open", "store"))
        is_special = is_local and os.path.exists(storage.path) and not os.path.isfile(storage.path)
        self.is_stream = is_special or isinstance(storage, StdoutFeedStorage)
        self.path: str | None = storage.path if is_local and not is_special else None

    # Before the first item

    def check(self) -> None:
        """Raise if the destination cannot be written, or holds something that this format cannot continue."""
        if hasattr(self.storage, "check"):
            self.storage.check()
        # Only our own parts are tried out on a scratch file: a user's may do more than write.
        if (plugins := self.feed.plugins) and all(map(is_built_in, plugins)):
            PostProcessingManager(plugins, BytesIO(), self.feed_options).close()
        if is_built_in(self.feed.exporter_cls):
            self._take_up(self._new_exporter(BytesIO()), Nowhere())

    def mark(self) -> Mark | None:
        """Before the first item: give the place from which a local file will be written, or None if it is replaced."""
        if self.path is None or self.storage.write_mode == "wb":
            return None
        size = self._size()
        is_cut = size and not (self.feed.plugins or self._uses_draft) and can_continue(self.feed, self.storage)
        keep = self._take_up(self._new_exporter(BytesIO()), Nowhere()) if is_cut else None
        return Mark.at(self.path, size if keep is None else keep)

    def ending(self) -> bytes:
        """Give what the exporter writes after the last item."""
        file = BytesIO()
        exporter = self._new_exporter(file)
        exporter.start_exporting()
        start = file.tell()
        exporter.finish_exporting()
        return file.getvalue()[start:]

    def _size(self) -> int:
        return os.path.getsize(self.path) if self.path and os.path.exists(self.path) else 0

    @property
    def overwrites(self) -> bool | None:
        """None: a user's storage does not say."""
        if self.path:
            return bool(self.storage.write_mode == "wb")
        answer = getattr(self.storage, "overwrite", self.feed_options.get("overwrite"))
        return None if answer is None else bool(answer)

    @cached_property
    def _uses_draft(self) -> bool:
        """Tell whether a local file is written anew beside the old one, since it cannot just grow."""
        feed, adds = self.feed, not self.overwrites and self._size()
        if self.path is None or (adds and not can_continue(feed, self.storage)):
            return False
        if getattr(feed.exporter_cls, "rewrites_file", False):
            return True
        return bool(adds and feed.plugins and is_built_in(feed.exporter_cls) and self.ending())

    @property
    def may_rewrite(self) -> bool:
        """Tell whether adding to the file may change the bytes that it has."""
        return self._uses_draft or hasattr(self.feed.exporter_cls, "widening")

    def _new_exporter(self, file: Any) -> Any:
        options, settings = self.feed.options, self.feed.crawler.settings
        arguments = {
            "fields_to_export": options["fields"] or self.earlier_columns,
            "encoding": options["encoding"],
            "indent": options["indent"],
        }
        arguments |= options["item_export_kwargs"]
        exporter = build_component(self.feed.exporter_cls, self.feed.crawler, settings, file, **arguments)
        if hasattr(exporter, "adopt_settings"):
            exporter.adopt_settings(settings)
        if hasattr(exporter, "can_be_widened"):
            exporter.can_be_widened = getattr(exporter, "file", file) is file and self._can_be_read_back()
        return exporter

    def _can_be_read_back(self) -> bool:
        from crawlframe.exporters.widening import can_rewrite

        if self.is_stream or not can_read_back(self.feed.plugins):
            return False
        return bool(self.path or self.file is None or can_rewrite(self.file))

    def _take_up(self, exporter: Any, output: Any) -> int | None:
        """Give the number of the file's bytes that stay. None: it has none, or the exporter only appends."""
        # A subclass that gave its base another file, one that compresses for instance, wrote what the base cannot read.
        is_wrapped = output is self._output and getattr(exporter, "file", output) is not output
        existing = self.storage.existing() if can_continue(self.feed, self.storage) and not is_wrapped else None
        if existing is None:
            return None
        is_copied = self._uses_draft or hasattr(self.storage, "supersede")
        return take_up(self.feed, exporter, existing, copy_to=output if is_copied else None)

    # Writing

    def _start(self) -> None:
        if self.overwrites and self._size() and is_built_in(self.feed.exporter_cls) and not self._uses_draft:
            self._held = self._output = HeldOutput()  # the first item may turn out to be unwritable
        else:
            self._open()
        self.exporter = self._new_exporter(self._output)
        if (keep := self._take_up(self.exporter, self._output)) is None:
            self.exporter.start_exporting()
            return
        self._content_start = 0
        if hasattr(self.storage, "supersede"):
            self.storage.supersede()
        elif self.file is not None and not (self._draft or self.feed.plugins):
            self.file.truncate(keep)

    def _open(self) -> None:
        if self.path and self._uses_draft:
            self._draft = Draft(Path(self.path).resolve())
        elif self.path and self.may_rewrite:
            Path(self.path).parent.mkdir(parents=True, exist_ok=True)
            self._lock = WriterLock(self.path)
        self.file = self._output = file = self._draft.file if self._draft else self.storage.open(self.spider)
        with suppress(AttributeError, OSError):
            self._content_start = 0 if self.path else file.tell()
        if self.feed.plugins:
            self._output = PostProcessingManager(self.feed.plugins, file, self.feed_options)

    def _release(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            self._open()
            held.release(self._output)

    def _or_fail(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            self.error = error
            raise

    def export(self, item: Any) -> None:
        if self.exporter is None:
            self._or_fail(self._start)
        try:
            self.exporter.export_item(item)
        except OSError as error:
            self.error = error
            raise
        if self._held is not None:
            self._or_fail(self._release)
        self.itemcount += 1

    @property
    def columns(self) -> list[str] | None:
        is_headless = not getattr(self.exporter, "include_headers_line", True)
        return self.earlier_columns or (self.exporter.fields_to_export if is_headless else None)

    @property
    def widening(self) -> Widening | None:
        return self.exporter.widening if getattr(self.exporter, "can_be_widened", False) else None

    def is_full(self) -> bool:
        return bool(0 < self.feed.options["batch_item_count"] <= self.itemcount)

    # Closing

    def has_anything_to_store(self) -> bool:
        wants_empty = self.feed.options["store_empty"] and self.batch_id == 1
        return bool(self.exporter or self.error or wants_empty) and not self._is_spared

    def would_empty_old_file(self) -> bool:
        """A server is not asked whether it has one."""
        is_untouched = self._size() and (self.file is None or self._draft) if self.path else not self.is_stream
        return bool(self.overwrites and is_untouched and not self.itemcount and self.error is None)

    def spare(self) -> None:
        """Leave the destination as it is."""
        self._is_spared = True
        self._drop_files()

    def _drop_files(self) -> None:
        for file in filter(None, (self._output, self.file)):
            with suppress(Exception):
                file.close()
        if self._draft is not None:
            self._draft.discard()
        self._unlock()

    def _unlock(self) -> None:
        if self._lock is not None:
            self._lock.release()

    def finish(self) -> Any:
        """Write the end and hand the file to the storage, which may give something to wait for."""
        try:
            if self.error is not None:
                raise self.error
            if self.exporter is None:
                self._start()
            self._release()
            self.exporter.finish_exporting()
            if self._output is not self.file:
                self._output.close()
            if self._draft is not None:
                self._draft.commit()
            if (widening := self.widening) and self.may_widen():
                self._widen(widening)
        except Exception:
            self._drop_files()
            raise
        try:
            return self.storage.store(self.file)
        finally:
            self._unlock()

    def _widen(self, widening: Widening) -> None:
        from crawlframe.exporters.widening import rewrite

        assert self.file is not None
        convert = partial(convert_processed, self.feed.plugins, self.feed_options, widening.apply)
        try:
            if self.path is None:
                rewrite(self.file, self._content_start, convert)
                return
            self.file.close()
            if self._lock is not None:
                self._lock.be_alone()  # another writer would go on adding to the file that was replaced
            with replacing(Path(self.path).resolve()) as target, open(self.path, "rb") as source:
                convert(source, target)
        except (OSError, ValueError) as error:
            raise OSError(f"its header lacks the last columns, {', '.join(widening.added)}: {error}") from error

    def report(self, state: State) -> FeedReport:
        left_out, kept_at = getattr(self.exporter, "left_out", []), getattr(self.storage, "kept_at", None)
        count = self.earlier_count + self.itemcount
        return FeedReport(self.safe_uri, self.format, state, count, dict(self.unwritten), left_out, kept_at)
