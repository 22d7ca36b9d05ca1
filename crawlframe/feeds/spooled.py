"""A job's feed that cannot be cut: its items wait in the job directory, and each file is written from there whole."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from uuid import uuid4

from crawlframe.exceptions import JobError
from crawlframe.exporters.values import pack_item
from crawlframe.feeds.journal import drop_second_name, partial_of
from crawlframe.feeds.marks import Mark
from crawlframe.feeds.slot import FeedSlot
from crawlframe.feeds.uris import shown
from crawlframe.files import replacing, sync_name
from crawlframe.frontier.codec import Codec

if TYPE_CHECKING:
    from crawlframe.feeds.feed import Feed
    from crawlframe.spiders import Spider


@dataclass
class Batch:
    """The items of one file of the feed. Its spool has each one's size in eight bytes, and then its bytes."""

    number: int
    uri: str
    spool: str
    path: str | None  # of the destination, if that is a local file
    base: tuple[Any, ...] | None  # the mark of what that file held before, unless it is to be replaced
    count: int = 0
    length: int = 0
    written: tuple[Any, ...] | None = None  # the mark of that file's end, while it is as it was delivered
    delivered: int = 0  # how many of the items the destination has
    known_by: tuple[Any, ...] | None = None  # the last `written`, by which the file is known if it is moved

    def records(self, folder: Path, start: int = 0) -> Iterator[bytes]:
        if self.count:
            with (folder / self.spool).open("rb") as file:
                records = (file.read(int.from_bytes(file.read(8), "big")) for _ in range(self.count))
                yield from islice(records, start, None)


def original_of(spool: str) -> str:
    """Name the copy of what a batch's file held before the job, which is kept if adding to the file rewrites it."""
    return f"original-{spool}"


def repair(saved: dict[str, Any], folder: Path, *, needed: bool) -> None:
    """Cut the spools back, and see that writing the files again will destroy nothing."""
    for batch in saved["batches"]:
        spool, path = folder / batch["spool"], batch["path"]
        if batch["length"] > (spool.stat().st_size if spool.exists() else 0):
            raise JobError(f"{spool} is damaged: it lacks items for {shown(batch['uri'])}")
        base = None if (folder / original_of(batch["spool"])).exists() else batch["base"]
        if path and not drop_second_name(path) and _was_put_back(path, batch["written"]):
            batch.update(written=None, known_by=None, delivered=0)
        if path and not os.path.exists(path):
            batch.update(base=None, delivered=0)
        elif path and needed and not _is_as_left(path, batch["written"], base):
            raise JobError(f"{os.path.abspath(path)} was changed, and the job has to write it again. Move it away")
        if needed:
            batch["written"] = None
        if spool.exists():
            os.truncate(spool, batch["length"])


def _was_put_back(path: str, written: tuple[Any, ...] | None) -> bool:
    """Tell whether the earlier file is there again, since the run that replaced it failed after all."""
    return (
        written is not None and not Mark(*written).is_all_of(path) and Mark(*written).is_all_of(str(partial_of(path)))
    )


def _is_as_left(path: str, written: tuple[Any, ...] | None, base: tuple[Any, ...] | None) -> bool:
    if written is not None:
        return Mark(*written).is_all_of(path)
    return base is None or Mark(*base).fits(path)


def _copy(source: Path, target: Path) -> None:
    with replacing(target.resolve()) as copy, source.open("rb") as file:
        shutil.copyfileobj(file, copy)


class SpooledFeed:
    """`guard` is shown the slot of each new batch, before anything is written there."""

    def __init__(
        self,
        feed: Feed,
        spider: Spider,
        saved: dict[str, Any] | None,
        folder: Path,
        codec: Codec,
        guard: Callable[[FeedSlot], None] | None = None,
    ) -> None:
        self._guard = guard
        self.feed = feed
        self.safe_uri = shown(feed.uri_template)
        self._spider = spider
        self._folder = folder
        self._codec = codec
        self._size = feed.options["batch_item_count"]
        self.batches = [Batch(**batch) for batch in saved["batches"]] if saved else []
        self._last_number = saved["last_number"] if saved else 0
        self._open = next((batch for batch in self.batches[-1:] if not 0 < self._size <= batch.count), None)
        self._file: IO[bytes] | None = None
        self._unsynced: set[str] = set()
        self.error: Exception | None = None
        self.unwritten: Counter[str] = Counter()  # by cause
        if not saved:
            self._open = self._new_batch()

    def _new_batch(self) -> Batch:
        self._last_number += 1
        slot = self.feed.new_slot(self._spider, self._last_number)
        slot.check()
        if self._guard is not None:
            self._guard(slot)
        mark = slot.mark()
        self.batches.append(Batch(slot.batch_id, slot.identity, f"{uuid4().hex}.spool", slot.path, mark and (*mark,)))
        return self.batches[-1]

    def export(self, item: Any) -> None:
        data = pack_item(item, self._codec.dumps_item)
        try:
            self._write(data)
        except Exception as error:
            self.error = error

    def _write(self, data: bytes) -> None:
        batch = self._open = self._open or self._new_batch()
        path = self._folder / batch.spool
        if self._file is None:
            self._folder.mkdir(exist_ok=True)
            self._file = path.open("ab")
            sync_name(path)
        batch.length += self._file.write(len(data).to_bytes(8, "big") + data)
        batch.count += 1
        self._unsynced.add(str(path))
        if 0 < self._size <= batch.count:
            self._open = None
            self.close()

    def flush(self) -> list[str]:
        """Give the files that have yet to reach the disk."""
        if self.error is not None:
            raise self.error
        if self._file is not None:
            self._file.flush()
        paths, self._unsynced = list(self._unsynced), set()
        return paths

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def snapshot(self) -> dict[str, Any]:
        return {"kind": "spooled", "batches": [asdict(each) for each in self.batches], "last_number": self._last_number}

    def full_batches(self) -> list[Batch]:
        return [batch for batch in self.batches if batch is not self._open]

    def is_due(self, batch: Batch, slot: FeedSlot, *, job_is_done: bool) -> bool:
        """A stop ends a batch. A feed with no batches is written at a stop only if a later run can replace it."""
        return bool(job_is_done or self._size or batch.path or slot.overwrites)

    def slot_for(self, batch: Batch) -> FeedSlot:
        """A file that has some of the batch's items is the job's own, and is written again with all of them."""
        options = {"overwrite": batch.base is None} if batch.path or batch.delivered else {}
        slot = self.feed.new_slot(self._spider, batch.number, batch.uri, **options)
        slot.is_own = bool(batch.delivered)
        return slot

    def items_of(self, batch: Batch, slot: FeedSlot) -> Iterator[Any]:
        """Make room for the batch in its file, and give its items."""
        if batch.path and batch.base:
            self._restore(batch.path, Mark(*batch.base), self._folder / original_of(batch.spool), slot)
        return map(self._codec.loads, batch.records(self._folder))

    def _restore(self, path: str, base: Mark, original: Path, slot: FeedSlot) -> None:
        if original.exists():
            _copy(original, Path(path))
            return
        base.cut_back(path)
        if base.length and os.path.exists(path) and slot.may_rewrite:
            _copy(Path(path), original)

    def note_delivery(self, batch: Batch, slot: FeedSlot) -> None:
        """Keep the items only if the file may be written again, with more."""
        batch.delivered = batch.count
        if self._size or (not batch.path and slot.overwrites is False):
            self.batches.remove(batch)
        elif batch.path and os.path.exists(batch.path):
            batch.written = batch.known_by = (*Mark.at(batch.path, os.path.getsize(batch.path)),)
