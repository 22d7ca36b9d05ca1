"""What a job keeps of each feed at a checkpoint, and how the feed's files are brought back to that after a kill.

A snapshot is stored as a dict of built-in values, so that no class of this module is named in a job directory.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from crawlframe._internal.files import replacing
from crawlframe.exceptions import JobError
from crawlframe.feeds.appending import Mark
from crawlframe.feeds.journal import drop_second_name, partial_of
from crawlframe.feeds.uris import shown

logger = logging.getLogger(__name__)


class Snapshot:
    """The state of one feed. This base class is that of a stream, which leaves nothing to repair."""

    kind: ClassVar[str] = "stream"
    outlives_feed: ClassVar[bool] = False  # the job keeps it through a run that lacks the feed
    successors: tuple[str, ...] = ()  # the names of the feeds that get its undelivered items

    @staticmethod
    def load(stored: dict[str, Any]) -> Snapshot:
        """Return the snapshot that `dump` made this dict from."""
        cls = {each.kind: each for each in (Snapshot, FileSnapshot, SpoolSnapshot)}[stored["kind"]]
        return cls._from_fields({name: value for name, value in stored.items() if name != "kind"})

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Snapshot:
        return cls(**_with_marks(fields, "mark"))

    def dump(self) -> dict[str, Any]:
        return {"kind": self.kind, **_plain(self)}

    def follow_replacement(self) -> None:
        """Find out whether a staged file took the earlier one's place, which happens apart from the checkpoints."""

    def follow_move(self, path: str, uri: str) -> bool:
        """Return whether the feed's file is the one at `path`, by another spelling or after a move. If so, adopt it."""
        return False

    def repair(self, folder: Path, *, needed: bool) -> None:
        """Bring the files back to this state. If the feed is `needed` by this run and that fails, raise JobError."""

    def release(self) -> None:
        """Leave the feed's file a whole document, for a run that begins anew and may add to it."""

    def spools(self) -> set[str]:
        """Return the names of the files in the job's folder that the feed needs."""
        return set()

    def undelivered(self) -> list[Batch]:
        """Return the batches with items that their destination lacks."""
        return []


@dataclass
class FileSnapshot(Snapshot):
    """The state of a local file that is written in place."""

    kind: ClassVar[str] = "direct"
    outlives_feed: ClassVar[bool] = True

    uri: str
    path: str
    mark: Mark | None  # the end of the items that are done. None: none of the file's content is the job's yet
    count: int
    columns: list[str] | None  # of a CSV file with no header, which cannot be read back
    widening: tuple[Any, ...] | None = None  # the fields of the `Widening` that a CSV file still needs
    closed: bool = False  # the file is whole, so there is nothing to cut
    staged: bool | None = None  # true: the items are beside an earlier file until a run passes. None: there was none

    def _place(self, path: str | None = None) -> str:
        """Return the file that has the job's items."""
        return str(partial_of(path or self.path)) if self.staged else path or self.path

    def follow_replacement(self) -> None:
        if self.staged is None or self.mark is None:
            return
        staged = partial_of(self.path)
        if drop_second_name(self.path):
            self.staged = False
        elif self.staged:
            self.staged = staged.exists() or not (self.closed and self.mark.is_all_of(self.path))
        else:
            self.staged = self.mark.is_all_of(str(staged))

    def follow_move(self, path: str, uri: str) -> bool:
        mark = self.mark if self.count else None
        if is_there := _is_same(self.path, path) or _has_moved(mark, self._place(), self._place(path)):
            self.path, self.uri = path, uri
        return is_there

    def release(self) -> None:
        if self.mark is not None and self.mark.fits(self._place()):
            self.repair(Path(), needed=False)

    def repair(self, folder: Path, *, needed: bool) -> None:
        path, mark = self._place(), self.mark
        if mark is None:
            return
        if self._widen(path, mark):
            self.mark, self.widening, self.closed = Mark.at_end(path), None, True
        elif mark.fits(path):
            if not self.closed:
                mark.cut_back(path)
            self.closed = True
        elif not needed or (self.closed and not os.path.exists(path) and not self.staged):
            message = "%s is no longer as the job left it. Its %d items will not be scraped again"
            logger.warning(message, os.path.abspath(path), self.count)
            if needed:
                self.count, self.mark, self.widening = 0, Mark(), None
        else:
            raise JobError(
                f"{os.path.abspath(path)} {'was changed' if os.path.exists(path) else 'is gone'} since the job wrote "
                f"{self.count} items to it. Put it back, or name another file for the remaining items"
            )

    def _widen(self, path: str, mark: Mark) -> bool:
        """Add the titles that a CSV file lacks, unless that was done before the kill. Return whether it has them now.

        It is only ever widened with just the rows that the job has on record, so the new header shows that it is whole.
        """
        if not self.widening or not os.path.exists(path):
            return False
        from crawlframe.exporters.widening import Widening

        widening = Widening(*self.widening)
        with open(path, "rb") as file:
            if widening.is_done(file):
                return True
        if not mark.fits(path):
            return False
        mark.cut_back(path)
        with replacing(Path(path).resolve()) as target, open(path, "rb") as source:
            widening.apply(source, target)
        return True


@dataclass
class Batch:
    """The items of one file of a spooled feed. Its spool has each one's size in eight bytes, and then its bytes."""

    number: int
    uri: str
    spool: str
    path: str | None  # of the destination, if that is a local file
    base: Mark | None  # what that file held before, unless it is to be replaced
    count: int = 0
    length: int = 0
    written: Mark | None = None  # that file's end, while it is as it was delivered
    delivered: int = 0  # how many of the items the destination has
    known_by: Mark | None = None  # the last `written`, by which the file is known if it is moved

    @property
    def original(self) -> str:
        """The name of the copy of what the file held before the job, which is kept if adding to it rewrites it."""
        return f"original-{self.spool}"

    def records(self, folder: Path, start: int = 0) -> Iterator[bytes]:
        if self.count:
            with (folder / self.spool).open("rb") as file:
                records = (file.read(int.from_bytes(file.read(8), "big")) for _ in range(self.count))
                yield from islice(records, start, None)

    def repair(self, folder: Path, *, needed: bool) -> None:
        """Cut the spool back, and see that writing the file again will destroy nothing."""
        spool, path = folder / self.spool, self.path
        if self.length > (spool.stat().st_size if spool.exists() else 0):
            raise JobError(f"{spool} is damaged: it lacks items for {shown(self.uri)}")
        if path and not drop_second_name(path) and self._was_put_back(path):
            self.written, self.known_by, self.delivered = None, None, 0
        if path and not os.path.exists(path):
            self.base, self.delivered = None, 0
        elif path and needed and not self._is_as_left(path, folder):
            raise JobError(f"{os.path.abspath(path)} was changed, and the job has to write it again. Move it away")
        if needed:
            self.written = None
        if spool.exists():
            os.truncate(spool, self.length)

    def _was_put_back(self, path: str) -> bool:
        """Return whether the earlier file is there again, since the run that replaced it failed after all."""
        written = self.written
        return written is not None and not written.is_all_of(path) and written.is_all_of(str(partial_of(path)))

    def _is_as_left(self, path: str, folder: Path) -> bool:
        if self.written is not None:
            return self.written.is_all_of(path)
        return self.base is None or (folder / self.original).exists() or self.base.fits(path)


@dataclass
class SpoolSnapshot(Snapshot):
    """The state of a feed whose items wait in the job directory."""

    kind: ClassVar[str] = "spooled"
    outlives_feed: ClassVar[bool] = True

    batches: list[Batch] = field(default_factory=list)
    last_number: int = 0
    successors: tuple[str, ...] = ()

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Snapshot:
        batches = [Batch(**_with_marks(each, "base", "written", "known_by")) for each in fields["batches"]]
        return cls(batches, fields["last_number"], tuple(fields.get("heirs", ())))

    def dump(self) -> dict[str, Any]:
        batches = list(map(_plain, self.batches))
        return {"kind": self.kind, "batches": batches, "last_number": self.last_number, "heirs": list(self.successors)}

    def follow_move(self, path: str, uri: str) -> bool:
        if len(self.batches) != 1 or not (old_path := (batch := self.batches[0]).path):
            return False
        mark = batch.known_by if batch.delivered else None
        if is_there := _is_same(old_path, path) or _has_moved(mark, old_path, path):
            batch.path, batch.uri = path, uri
        return is_there

    def repair(self, folder: Path, *, needed: bool) -> None:
        for batch in self.batches:
            batch.repair(folder, needed=needed)

    def spools(self) -> set[str]:
        return {name for batch in self.batches for name in (batch.spool, batch.original)}

    def undelivered(self) -> list[Batch]:
        return [batch for batch in self.batches if batch.count > batch.delivered]


def _is_same(path: str, other: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(other)


def _has_moved(mark: Mark | None, old: str, new: str) -> bool:
    """Return whether a marked file is now at `new`. One with no items has no mark here: any of its format would fit."""
    return mark is not None and mark.fits(new) and not mark.fits(old)


def _plain(record: object) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, tuple) else value for name, value in vars(record).items()}


def _with_marks(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return fields | {name: Mark(*fields[name]) for name in names if fields.get(name)}
