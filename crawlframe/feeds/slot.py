"""One file of a feed, from its first item to its delivery."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

from crawlframe._internal.capabilities import predictable
from crawlframe._internal.components import build_component
from crawlframe._internal.files import Draft, is_stream
from crawlframe._internal.files.locks import Locked
from crawlframe._internal.waiting import wait_for
from crawlframe.feeds.appending import Mark, Nowhere, can_continue, take_up
from crawlframe.feeds.journal import Journal, repair_file
from crawlframe.feeds.postprocessing import PostProcessingManager, can_read_back, convert_processed
from crawlframe.feeds.storages import check_folder
from crawlframe.feeds.uris import PARAMETER, identity, shown

if TYPE_CHECKING:
    from crawlframe.exporters.widening import Widening
    from crawlframe.feeds.feed import Feed
    from crawlframe.feeds.replacement import Replacement
    from crawlframe.spiders import Spider

State = Literal["stored", "failed", "spared", "waiting"]


@dataclass
class FeedReport:
    """What became of a file. It is `spared` if a failed crawl left it as it was, and `waiting` while a job keeps it."""

    uri: str
    format: str
    state: State
    items: int  # over all runs of a job
    unwritten: dict[str, int] = field(default_factory=dict)  # how many items were left out, for each cause
    left_out: list[str] = field(default_factory=list)  # the fields that a CSV file has no column for
    kept_at: str | None = None  # the local file that has the items, if they did not reach the destination


class FeedSlot:
    """One file of a feed, with its storage and exporter. It is not touched before there is something to write."""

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
        self.file: IO[bytes] | None = None  # the storage's, the journal's or the draft's
        self._output: Any = None  # what the exporter writes to: the file, or the plugins in front of it
        self._draft: Draft | None = None
        self._journal: Journal | None = None
        self.replacement: Replacement | None = None
        self._content_start = 0
        self.exporter: Any = None
        self.itemcount = 0
        self.earlier_count = 0  # from the earlier runs of a job
        self.unwritten: Counter[str] = Counter()  # by cause
        self.error: Exception | None = None  # set when the file itself has failed
        self.is_whole = self.stored = False
        self.is_own = False  # an earlier run of the job has written the file that is to be replaced
        self.is_marked = False  # a job cuts the file back, to its own marks
        self.earlier_columns: list[str] | None = None  # of a CSV file with no header, which cannot be read back
        self.may_widen: Callable[[], bool] = lambda: True  # a job allows it once it has saved all that is written
        path: Any = getattr(storage, "path", None)
        is_file = getattr(storage, "is_local_file", False) and isinstance(path, str | os.PathLike)
        self.is_stream = is_stream(path) if is_file else getattr(storage, "is_stream", False)
        self._file_path: str | None = path if is_file and not self.is_stream else None
        # Unless the storage has its own way, the slot opens the file, and a job may work on `path` directly.
        self.opens_file = bool(self._file_path) and predictable.holds_for(storage, "open")
        self.path = self._file_path if self.opens_file and predictable.holds_for(storage, "store") else None

    # Before the first item

    def check(self) -> None:
        """Raise if the destination cannot be written, or holds something that this format cannot continue."""
        if hasattr(self.storage, "check"):
            self.storage.check()
        if (path := self._file_path) and os.path.isfile(path):
            if self.feed_options.get("overwrite"):
                check_folder(Path(path).resolve().parent)
            is_shared = self.opens_file and not repair_file(path, self.feed)
            if is_shared and self.feed.can_try_exporter and self.feed.crawler.job is None:
                self._require_sharing(self._new_exporter(BytesIO()).closing_bytes())
        if self.feed.can_try_plugins:
            PostProcessingManager(self.feed.plugins, BytesIO(), self.feed_options).close()
        if self.feed.can_try_exporter:
            self._take_up(self._new_exporter(BytesIO()), Nowhere())

    def _require_sharing(self, ending: bytes | None) -> None:
        """Raise unless two crawls can add to the file at once, which needs a plain row of items."""
        if ending != b"" or self.feed.plugins or self.overwrites:
            raise Locked(Locked.WRITER)

    def mark(self) -> Mark | None:
        """Return the place from which a local file will be written, or None if it is replaced."""
        if (path := self.written_path) is None or self.path is None or self.overwrites:
            return None
        size = self._size()
        is_cut = size and not (self.feed.plugins or self._uses_draft) and can_continue(self.feed, self.storage)
        keep = self._take_up(self._new_exporter(BytesIO()), Nowhere()) if is_cut else None
        return Mark.at(path, size if keep is None else keep)

    def ending(self) -> bytes:
        """Return what the exporter writes after the last item."""
        file = BytesIO()
        exporter = self._new_exporter(file)
        exporter.start_exporting()
        start = file.tell()
        exporter.finish_exporting()
        return file.getvalue()[start:]

    @property
    def written_path(self) -> str | None:
        """The local file that the items go to, if the feed opens that itself."""
        if self.replacement is not None:
            return str(self.replacement.source)
        return self._file_path if self.opens_file else None

    def _size(self) -> int:
        path = self.written_path
        return os.path.getsize(path) if path and os.path.exists(path) else 0

    @property
    def overwrites(self) -> bool | None:
        """Whether the destination's content is replaced, or None if a user's storage does not say."""
        if self._file_path and hasattr(self.storage, "write_mode"):
            return bool(self.storage.write_mode == "wb")
        answer = getattr(self.storage, "overwrite", self.feed_options.get("overwrite"))
        return None if answer is None else bool(answer)

    def _plan_replacement(self, *, has_item: bool) -> None:
        """Have the items written elsewhere if they may take the place of earlier ones."""
        if self.replacement is not None or not self.overwrites or self.is_stream or self.is_own:
            return
        if self._file_path:
            if os.path.isfile(self._file_path):
                self.write_beside(is_visible=has_item and self.feed.crawler.job is not None)
        elif not {"time", "batch_time"}.intersection(PARAMETER.findall(self.uri_template)):
            from crawlframe.feeds.replacement import RemoteReplacement

            self.replacement = RemoteReplacement(self)

    def write_beside(self, *, is_visible: bool) -> None:
        from crawlframe.feeds.replacement import LocalReplacement

        self.replacement = LocalReplacement(self, is_visible=is_visible)

    @cached_property
    def _uses_draft(self) -> bool:
        """Return whether a local file is written anew beside the old one, since it cannot just grow."""
        feed, adds = self.feed, not self.overwrites and self._size()
        if self.replacement or not self.opens_file or (adds and not can_continue(feed, self.storage)):
            return False
        if feed.rewrites_file:
            return True
        return bool(adds and feed.plugins and feed.can_try_exporter and self.ending())

    @property
    def may_rewrite(self) -> bool:
        """Return whether adding to the file may change the bytes that it has."""
        return self._uses_draft or hasattr(self.feed.exporter_cls, "widening")

    @property
    def can_be_cut(self) -> bool:
        """Whether the file is whole when it is cut after any item and given its end.

        An exporter that only inherits `continue_exporting` may frame or buffer its items in a way of its own.
        """
        feed = self.feed
        is_plain = not (feed.plugins or feed.options["batch_item_count"] or feed.rewrites_file)
        return bool(self.path and is_plain and "continue_exporting" in vars(feed.exporter_cls))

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
        return bool(self._journal or self._draft or self.file is None or can_rewrite(self.file))

    def _take_up(self, exporter: Any, output: Any) -> int | None:
        """Have the exporter continue the file. Return how many bytes stay, or None if it starts a document."""
        # A subclass that gave its base another file, one that compresses for instance, wrote what the base cannot read.
        is_wrapped = output is self._output and getattr(exporter, "file", output) is not output
        existing = self._existing() if can_continue(self.feed, self.storage) and not is_wrapped else None
        if existing is None:
            return None
        is_copied = self._uses_draft or hasattr(self.storage, "supersede")
        return take_up(self.feed, exporter, existing, copy_to=output if is_copied else None)

    def _existing(self) -> IO[bytes] | None:
        if self.replacement is None:
            existing: IO[bytes] | None = self.storage.existing()
            return existing
        return self.replacement.source.open("rb") if not self.overwrites and self._size() else None

    # Writing

    def _start(self, *, has_item: bool) -> None:
        self._open(has_item=has_item)
        self.exporter = self._new_exporter(self._output)
        ending, journal = self._closing_bytes(), self._journal
        if journal is not None and journal.rival:
            self._require_sharing(ending)
        keep = self._take_up(self.exporter, self._output)
        if keep is not None:
            self._content_start = 0
            if hasattr(self.storage, "supersede"):
                self.storage.supersede()
            elif journal is not None and not self.feed.plugins:
                journal.cut_end(keep)
            elif self.file is not None and not (self._draft or self.feed.plugins):
                self.file.truncate(keep)
        if journal is not None and ending is not None:
            journal.record.ending = ending.hex()
        if keep is None:
            self.exporter.start_exporting()

    def _closing_bytes(self) -> bytes | None:
        """Return what makes the file whole after any item, or None if that is not known."""
        exporter = self.exporter
        is_known = predictable.holds_for(exporter, "finish_exporting") and not self.feed.rewrites_file
        is_direct = getattr(exporter, "file", self._output) is self._output and can_read_back(self.feed.plugins)
        return exporter.closing_bytes() if is_known and is_direct else None

    def _open(self, *, has_item: bool) -> None:
        # The journal comes first, since a file that another crawl is still making is no earlier file.
        journal = self._journal = Journal(self._file_path, self.feed)
        if journal.rival and self.overwrites:
            raise journal.rival
        self._plan_replacement(has_item=has_item)
        if self.replacement is not None and self.overwrites:
            self.replacement.create()
        if (path := self.written_path) and not self._uses_draft:
            is_durable = self.replacement is None and self.feed.crawler.job is None  # a job has its own record
            file = journal.open(Path(path), "w" if self.overwrites else "a", durably=is_durable)
            if self.feed.can_try_plugins:
                file.raw.name = self._file_path or path  # type: ignore[attr-defined]  # for the header of gzip
        else:
            journal.close()
            self._journal = None
            self._draft = Draft(Path(path).resolve()) if path else None
            file = self._draft.file if self._draft else self.storage.open(self.spider)
        self.file = self._output = file
        with suppress(AttributeError, OSError):
            self._content_start = file.tell()
        if self.feed.plugins:
            self._output = PostProcessingManager(self.feed.plugins, file, self.feed_options)

    def export(self, item: Any) -> None:
        if self.exporter is None:
            try:
                self._start(has_item=True)
            except Exception as error:
                self.error = error
                raise
        try:
            self.exporter.export_item(item)
            if self._journal is not None and self._journal.is_due:
                self._journal.note_boundary(self._output, self.widening)
        except OSError as error:
            self.error = error
            raise
        self.itemcount += 1

    @property
    def total(self) -> int:
        """The number of items, over all runs of a job."""
        return self.earlier_count + self.itemcount

    @property
    def left_out(self) -> list[str]:
        """The fields that a CSV file has no column for."""
        return getattr(self.exporter, "left_out", []) if hasattr(self.exporter, "widening") else []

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
        return bool(self.exporter or self.error or wants_empty or (self.replacement and self.earlier_count))

    async def would_empty(self) -> bool:
        """Return whether the feed has no item, and is to replace a file that has some."""
        if self.total or self.batch_id > 1 or self.error is not None:
            return False
        if self.exporter is None:
            try:
                self._plan_replacement(has_item=False)
            except OSError as error:
                self.error = error
        return self.replacement is not None and await self.replacement.has_earlier_items()

    def finish(self) -> None:
        """Write the end of the file. After a failure, a local one is cut back to its last whole item."""
        try:
            if self.error is not None:
                raise self.error
            if self.exporter is None:
                self._start(has_item=False)
            self.exporter.finish_exporting()
            if self._output is not self.file:
                self._output.close()
            widening = self.widening if self.may_widen() else None
            if self._journal is not None:
                self._journal.finish(widening)
            elif widening:
                self._widen(widening)
            if self._draft is not None:
                self._draft.commit()
        except Exception as error:
            self._give_up(is_torn=isinstance(error, OSError))
            raise
        finally:
            if self._journal is not None:
                self._journal.close()
        self.is_whole = True

    def _give_up(self, *, is_torn: bool) -> None:
        journal, is_repaired = self._journal if self.file else None, False
        if journal is not None and is_torn:
            journal.drop_buffer()
        for file in filter(None, (self._output, self.file)):
            with suppress(Exception):
                file.close()
        if self._draft is not None:
            self._draft.discard()
        if journal is None or self.is_marked:
            return
        with suppress(OSError):  # the record then stays, for the next run
            is_repaired = journal.repair()
        if self.replacement is not None:
            self.replacement.spare(has_items=bool((is_repaired or not is_torn) and self.itemcount and self._size()))

    def _widen(self, widening: Widening) -> None:
        from crawlframe.exporters.widening import rewrite

        assert self.file is not None
        with widening.blame():
            convert = partial(convert_processed, self.feed.plugins, self.feed_options, widening.apply)
            rewrite(self.file, self._content_start, convert)

    async def store(self) -> None:
        """Hand the finished file to the storage."""
        if self.replacement is not None:
            await self.replacement.apply()
        else:
            await wait_for(self.store_local_file() if self.opens_file else self.storage.store(self.file))
        self.stored = True

    def store_local_file(self) -> Any:
        """Hand the storage its own file, which the feed has written, open as `store` expects it."""
        self.file = open(self.storage.path, "ab")  # noqa: SIM115
        return self.storage.store(self.file)

    @property
    def kept_at(self) -> str | None:
        return getattr(self.replacement or self.storage, "kept_at", None)

    def report(self, state: State) -> FeedReport:
        return FeedReport(
            self.safe_uri, self.format, state, self.total, dict(self.unwritten), self.left_out, self.kept_at
        )
