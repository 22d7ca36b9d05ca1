"""Feed writers: the three ways in which the items of a feed reach its files.

`FeedWriter` writes them as they come. A job must write each item once over any number of kills, so it uses a
`FileWriter` for a file that can be cut back, and a `SpoolWriter` for all else but streams.
"""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, ClassVar

from crawlframe._internal.files import copy_file, sync, sync_name
from crawlframe._internal.waiting import Turn, Waiter, begin, taskless
from crawlframe.exporters.values import pack_item
from crawlframe.feeds.appending import Mark
from crawlframe.feeds.slot import FeedReport, FeedSlot
from crawlframe.feeds.snapshots import Batch, FileSnapshot, Snapshot, SpoolSnapshot
from crawlframe.feeds.uris import shown

if TYPE_CHECKING:
    from crawlframe.feeds.delivery import Delivery
    from crawlframe.feeds.feed import Feed
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


class FeedWriter:
    """Writes the items of one feed straight to the file of the current batch.

    The extension calls `open`, `write` for each item, and `stop`. A job also calls `flush`, `snapshot` and `committed`
    at each checkpoint, `close` once the stopped files are closed, and `settle` once the verdict is acted on.
    """

    snapshot_cls: ClassVar[type[Snapshot]] = Snapshot

    def __init__(self, feed: Feed, spider: Spider, delivery: Delivery) -> None:
        self.feed = feed
        self.slot: FeedSlot | None = None  # the file that takes items now
        self._spider = spider
        self._delivery = delivery

    @staticmethod
    def for_job(trial: FeedSlot) -> type[FeedWriter]:
        """Return the class of writer that a job needs for the feed of this slot."""
        return FeedWriter if trial.is_stream else FileWriter if trial.can_be_cut else SpoolWriter

    def open(self, saved: Any = None, guard: Callable[[FeedSlot], None] | None = None) -> None:
        """Check the destination, and go on from a `saved` snapshot. `guard` is shown each new file before its use."""
        self.slot = self.feed.checked_slot(self._spider)

    def write(self, item: Any) -> None:
        """Write an item if the feed's filter accepts it. A failure is reported, not raised."""
        if (slot := self.slot) is not None:
            self._delivery.export(slot, item)
            if slot.is_full():
                self.stop()
                self._next_batch(slot.batch_id + 1)

    def _next_batch(self, number: int) -> None:
        try:
            with self.feed.blame():
                self.slot = self.feed.new_slot(self._spider, number)
        except Exception as error:
            self._delivery.report_failure(error)
            self.feed.crawler.engine.close_spider(reason="feed_error")

    def stop(self) -> None:
        """Begin to close the file that takes items."""
        slot, self.slot = self.slot, None
        if slot is not None:
            self._delivery.begin_closing(slot)

    def flush(self) -> list[str]:
        """Empty the buffers, or raise if the feed has failed. Return the files that have yet to reach the disk."""
        if (slot := self.slot) is not None:
            if slot.error is not None:
                raise slot.error
            if slot.file is not None:
                slot.file.flush()
        return []

    def snapshot(self) -> Snapshot:
        """Return the state as of the last `flush` or `close`."""
        return Snapshot()

    def committed(self) -> None:
        """Note that the last snapshot is on record."""

    def deliver_batches(self) -> None:
        """Begin to deliver the full batches, all of whose items must be on record."""

    async def close(self) -> None:
        """Finish the feed for this run of the job."""

    def settle(self) -> bool:
        """Note what has become of the files that waited for the verdict. Return False if the job still owes any."""
        return True


class FileWriter(FeedWriter):
    """Writes a job's local file in place. After a kill, the file is cut back to the last checkpoint."""

    snapshot_cls = FileSnapshot

    def open(self, saved: FileSnapshot | None = None, guard: Callable[[FeedSlot], None] | None = None) -> None:
        options = {"overwrite": False} if saved and saved.mark else {}
        self.slot = self._file = slot = self.feed.new_slot(self._spider, 1, saved.uri if saved else None, **options)
        if guard is not None:
            guard(slot)
        slot.is_marked = True
        if saved is not None:
            slot.earlier_columns, slot.earlier_count = saved.columns, saved.count
            if saved.staged:
                slot.write_beside(is_visible=True)
        slot.check()
        self._mark = slot.mark()
        self._ending = slot.ending()
        self._marked_count, self._widening = 0, slot.widening
        self._is_closed = False
        self._committed_mark, self._committed = self._mark, (0, self._widening)
        slot.may_widen = lambda: self._committed == (slot.itemcount, slot.widening)

    def flush(self) -> list[str]:
        slot = self._file
        if slot.error is not None:
            raise slot.error
        is_marked = (slot.itemcount, slot.widening) == (self._marked_count, self._widening)
        if is_marked or slot.file is None or (path := slot.written_path) is None:
            return []
        if not self._marked_count:
            sync_name(path)
        slot.file.flush()
        self._mark = Mark.at(path, os.fstat(slot.file.fileno()).st_size, self._ending)
        self._marked_count, self._widening = slot.itemcount, slot.widening
        return [path]

    def snapshot(self) -> Snapshot:
        slot = self._file
        assert slot.path is not None
        count = slot.earlier_count + self._marked_count
        staged = not slot.replacement.is_applied if slot.replacement and self._mark else None
        return FileSnapshot(
            slot.identity, slot.path, self._mark, count, slot.columns, self._widening, self._is_closed, staged
        )

    def committed(self) -> None:
        self._committed_mark = self._mark
        self._committed = self._marked_count, self._widening

    async def close(self) -> None:
        slot = self._file
        if slot.is_whole and (path := slot.written_path):
            sync(path)
            if slot.widening and not slot.may_widen():
                return
            if slot.widening:
                self._mark, self._widening = Mark.at_end(path), None
        elif slot.file is not None and (path := slot.written_path):
            mark = self._committed_mark or Mark()
            with suppress(OSError):  # the disk may be full, and the next run does it too
                if mark.fits(path):
                    mark.cut_back(path)
        self._is_closed = slot.is_whole or not slot.has_anything_to_store()

    def settle(self) -> bool:
        slot = self._file
        is_lost = slot.replacement and slot.total and not (slot.stored or self._delivery.holds_back(slot))
        return self._is_closed and not is_lost


class SpoolWriter(FeedWriter):
    """Keeps a job's items in spools in its directory, one for each batch, and writes each file whole from there."""

    snapshot_cls = SpoolSnapshot

    def open(self, saved: SpoolSnapshot | None = None, guard: Callable[[FeedSlot], None] | None = None) -> None:
        assert self.feed.crawler.job is not None
        self._job = self.feed.crawler.job
        self._folder: Path = self._job.store.feeds_folder
        self._guard = guard
        self._size = self.feed.options["batch_item_count"]
        self._state = SpoolSnapshot(saved.batches, saved.last_number) if saved else SpoolSnapshot()
        self._spool: IO[bytes] | None = None
        self._unsynced: set[str] = set()
        self._error: Exception | None = None
        self._unwritten: Counter[str] = Counter()  # by cause
        self._deliveries: dict[str, Waiter] = {}  # by spool, for this run
        self._held: list[tuple[Batch, FeedSlot]] = []  # written, and waiting for the verdict
        self._is_delivered = True
        unfilled = (batch for batch in self._state.batches[-1:] if not 0 < self._size <= batch.count)
        self._batch = next(unfilled, None) if saved else self._new_batch()

    def _new_batch(self) -> Batch:
        self._state.last_number += 1
        slot = self.feed.new_slot(self._spider, self._state.last_number)
        slot.check()
        if self._guard is not None:
            self._guard(slot)
        batch = Batch(slot.batch_id, slot.identity, f"{os.urandom(16).hex()}.spool", slot.path, slot.mark())
        self._state.batches.append(batch)
        return batch

    def write(self, item: Any) -> None:
        try:
            if self._error is not None or not self.feed.filter.accepts(item):
                return
            data = pack_item(item, self._job.codec.dumps_item)
        except Exception as error:
            self._unwritten[self._delivery.reject(self.feed, shown(self.feed.uri_template), item, error)] += 1
            return
        try:
            self._append(data)
        except Exception as error:  # the next checkpoint raises it
            self._error = error

    def _append(self, data: bytes) -> None:
        batch = self._batch = self._batch or self._new_batch()
        path = self._folder / batch.spool
        if self._spool is None:
            self._folder.mkdir(exist_ok=True)
            self._spool = path.open("ab")
            sync_name(path)
        batch.length += self._spool.write(len(data).to_bytes(8, "big") + data)
        batch.count += 1
        self._unsynced.add(str(path))
        if 0 < self._size <= batch.count:
            self._batch = None
            self._close_spool()

    def _close_spool(self) -> None:
        spool, self._spool = self._spool, None
        if spool is not None:
            spool.close()

    def flush(self) -> list[str]:
        if self._error is not None:
            raise self._error
        if self._spool is not None:
            self._spool.flush()
        paths, self._unsynced = list(self._unsynced), set()
        return paths

    def snapshot(self) -> Snapshot:
        return self._state

    def deliver_batches(self) -> None:
        for batch in list(self._state.batches):
            if batch is not self._batch and batch.spool not in self._deliveries:
                self._deliveries[batch.spool] = begin(self._deliver(batch))

    async def close(self) -> None:
        for delivery in self._deliveries.values():
            await delivery
        with suppress(OSError):  # all that counts was flushed by the last checkpoint
            self._close_spool()
        for batch in list(self._state.batches) if self._job.has_begun and not self._job.is_broken else ():
            if batch.spool not in self._deliveries:
                self._deliveries[batch.spool] = begin(self._deliver(batch, job_is_done=self._job.has_run_dry))
                await self._deliveries[batch.spool]

    def settle(self) -> bool:
        for batch, slot in self._held:
            if slot.stored:
                self._note_delivered(batch, slot)
            elif not self._delivery.holds_back(slot):
                self._note_undelivered(batch)
        return self._is_delivered

    @taskless
    async def _deliver(self, batch: Batch, *, job_is_done: bool = False) -> None:
        delivery = self._delivery
        try:
            # A file that has some of the batch's items is the job's own, and is written again with all of them.
            options = {"overwrite": batch.base is None} if batch.path or batch.delivered else {}
            slot = self.feed.new_slot(self._spider, batch.number, batch.uri, **options)
            slot.is_own = bool(batch.delivered)
            slot.unwritten, self._unwritten = self._unwritten, Counter()
            # A stop ends a batch. A feed with no batches is written at a stop only if a later run can replace it.
            if not (job_is_done or self._size or batch.path or slot.overwrites):
                logger.warning("%s will be written when the job finishes. Its items are kept till then", slot.safe_uri)
                report = FeedReport(slot.safe_uri, slot.format, "waiting", batch.count, dict(slot.unwritten))
                delivery.reports.append(report)
                return
            await self._export(batch, slot)
            await delivery.close_slot(slot)
            if delivery.holds_back(slot):
                self._held.append((batch, slot))
                return
            if slot.stored and slot.path:
                sync(slot.path)
            if slot.stored or not slot.has_anything_to_store():
                self._note_delivered(batch, slot)
                return
        except Exception as error:
            delivery.report_failure(error)
        self._note_undelivered(batch)

    async def _export(self, batch: Batch, slot: FeedSlot) -> None:
        """Bring the batch's file back to what it held before the job, and write all of the batch's items."""
        if batch.path and batch.base:
            path, original = Path(batch.path), self._folder / batch.original
            if original.exists():
                copy_file(original, path)
            else:
                batch.base.cut_back(batch.path)
                if batch.base.length and path.exists() and slot.may_rewrite:
                    copy_file(path, original)
        turn = Turn()
        for data in batch.records(self._folder):
            self._delivery.export(slot, self._job.codec.loads(data), filtered=True)
            if turn.is_over():
                await turn.give_way(self.feed.crawler.engine.clock)

    def _note_delivered(self, batch: Batch, slot: FeedSlot) -> None:
        """Keep the batch's items only if its file may be written again, with more."""
        batch.delivered = batch.count
        if self._size or (not batch.path and slot.overwrites is False):
            self._state.batches.remove(batch)
        elif batch.path and os.path.exists(batch.path):
            batch.written = batch.known_by = Mark.at_end(batch.path)

    def _note_undelivered(self, batch: Batch) -> None:
        self._is_delivered = False
        message = "The items for %s are kept in the job directory. Run the job again to deliver them"
        logger.error(message, shown(batch.uri))
