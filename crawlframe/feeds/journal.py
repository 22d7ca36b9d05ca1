"""Writing a local file so that it can be made whole again after a kill or a full disk, whatever its format.

Before any bytes go to the file, a record beside it says what they are, and at which lengths the content ends with a
whole item. The file is cut back to one of those only if it holds just the bytes that the record describes.
"""

from __future__ import annotations

import json
import logging
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from io import BufferedWriter, FileIO
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from crawlframe._internal.files import adopt_permissions, replacing
from crawlframe._internal.files.locks import Locked, WriterLock
from crawlframe.feeds.appending import Mark, chunks
from crawlframe.feeds.postprocessing import PostProcessingManager, convert_processed, read_back

if TYPE_CHECKING:
    from crawlframe.exporters.widening import Widening
    from crawlframe.feeds.feed import Feed

logger = logging.getLogger(__name__)

_VERSION = 1
_BUFFER = 8192
_HEAD = 16  # how many bytes identify a write that was cut short
_BOUNDARIES = 16  # a compressor holds data back, so the last ones may lie beyond what can be read


def partial_of(path: str | Path) -> Path:
    """Return the name beside a feed's file for the items that did not get into it."""
    return Path(f"{os.path.realpath(path) if os.path.islink(path) else path}.partial")


def drop_second_name(path: str) -> bool:
    """Remove the partial file if it is the feed's file itself, as a kill just after a replacement leaves it."""
    partial = partial_of(path)
    if is_same := partial.exists() and os.path.exists(path) and partial.samefile(path):
        partial.unlink()
    return is_same


def _journal_of(path: str | Path) -> Path:
    real = Path(path).resolve()
    return real.with_name(f".{real.name}.journal")


def repair_file(path: str, feed: Feed) -> bool:
    """Make a file whole that a crawl has left unfinished. Return False if that crawl is still writing it."""
    if not _journal_of(path).exists():
        return True
    with closing(Journal(path, feed)) as journal:
        return journal.rival is None


class _Record:
    """What has been written after `base`, the part of the file that is to stay."""

    def __init__(self, base: Mark, plugins: list[str]) -> None:
        self.version = _VERSION
        self.base = [base.length, base.ending.hex(), base.checksum]
        self.plugins = plugins
        self.written = self.checksum = 0
        self.coming, self.head = 0, ""  # the length and the start of the write that is under way
        self.ending: str | None = None  # what has to follow the last item. None: that is not known
        self.boundaries: list[int] = []  # where items end, in the data before any plugin
        self.widening: Any = None

    @property
    def mark(self) -> Mark:
        length, ending, checksum = self.base
        return Mark(length, bytes.fromhex(ending), checksum)  # type: ignore[arg-type]

    def describes(self, path: Path) -> bool:
        mark = self.mark
        if not path.is_file() or not mark.fits(str(path)):
            return False
        size, checksum = path.stat().st_size - mark.length, 0
        with path.open("rb") as file:
            file.seek(mark.length)
            if size <= len(mark.ending) and mark.ending.startswith(file.read()):
                return True
            file.seek(mark.length)
            for chunk in chunks(file, self.written):
                checksum = zlib.crc32(chunk, checksum)
            is_ours = checksum == self.checksum and self.head.startswith(file.read(_HEAD).hex())
        return is_ours and self.written <= size <= self.written + self.coming


class _File(FileIO):
    journal: Journal | None = None  # None: what is still buffered is dropped

    def write(self, data: Any) -> int:
        if (journal := self.journal) is None:
            return len(data)
        record = journal.record
        record.coming, record.head = len(data), data[:_HEAD].hex()
        journal.save()
        count = super().write(data)
        record.written, record.checksum = record.written + count, zlib.crc32(data[:count], record.checksum)
        record.coming, record.head = 0, ""
        journal.is_due = record.ending is not None
        return count


class Journal:
    """The right to write to `target`, which it first repairs. If another crawl has that right, `rival` is the error.

    With a rival, or with no `target`, the record is only in memory: it then serves for a full disk but not for a kill.
    """

    record: _Record
    file: IO[bytes]

    def __init__(self, target: str | None, feed: Feed) -> None:
        self._feed = feed
        self._plugins = [getattr(plugin, "__name__", "") for plugin in feed.plugins]
        self.rival: Locked | None = None
        self.is_due = False  # the file has grown, so the next boundary should be noted
        self._raw: _File | None = None
        self._saved: FileIO | None = None
        self._claim: WriterLock | None = None
        self._share: WriterLock | None = None
        self._is_pending = self._is_durable = False
        if target is not None:
            self._target, self._name = Path(target).resolve(), _journal_of(target)
            self._target.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._claim = WriterLock(self._name, alone=True)
                self._saved = FileIO(self._name, "r+")
            except Locked as error:
                self.rival = error
            except OSError:  # the file may be writable though its folder is not
                return
            else:
                self._repair_earlier(self._saved)

    def _repair_earlier(self, saved: FileIO) -> None:
        try:
            fields = json.loads(saved.readall().partition(b"\n")[0])
        except ValueError:
            return
        self._is_pending = self._is_durable = True
        try:
            if fields["version"] == _VERSION and fields["plugins"] == self._plugins:
                self._path, self.record = self._target, _Record(Mark(), [])
                vars(self.record).update(fields)
                if self.repair():
                    logger.warning("A crawl has left %s unfinished. It now ends with a whole item", self._target)
            elif self._target.exists() and not self._feed.options.get("overwrite"):
                raise ValueError("a crawl with other plugins, or of a newer version, has left it unfinished")
        except Exception:
            self.close()
            raise
        self._is_pending = self._is_durable = False
        saved.truncate(0)

    # Writing

    def open(self, path: Path, mode: str, *, durably: bool) -> IO[bytes]:
        """Return the file to write to: the target, or one that is to replace it. `durably` is for the target only."""
        self._path = path.resolve()
        self._share = WriterLock(self._path)
        self._is_durable = durably and self._saved is not None
        if self._is_durable:
            adopt_permissions(self._name, self._path)
        self._raw = raw = _File(os.fspath(path), mode)
        self.record = _Record(Mark.at(str(path), os.fstat(raw.fileno()).st_size, b""), self._plugins)
        raw.journal = self
        self.file = BufferedWriter(raw, _BUFFER)
        return self.file

    def save(self) -> None:
        if self._is_durable and self._saved is not None:
            self._is_pending = True
            line = json.dumps(vars(self.record)).encode() + b"\n"
            self._saved.seek(0)
            while line:
                line = line[self._saved.write(line) :]

    def cut_end(self, length: int) -> None:
        """Take the end off the document, so that items can follow its first `length` bytes."""
        self.record = _Record(Mark.at(str(self._path), length), self._plugins)
        self.save()
        self.file.truncate(length)

    def note_boundary(self, output: Any, widening: Widening | None) -> None:
        """Record that all that `output` has been given ends with a whole item."""
        self.file.flush()
        record = self.record
        record.boundaries = [*record.boundaries[1 - _BOUNDARIES :], output.length if self._plugins else record.written]
        record.widening = widening
        self.save()
        self.is_due = False

    def finish(self, widening: Widening | None) -> None:
        """Close the file, which has its end. A CSV file then gets the titles that it lacks."""
        self.file.close()
        self._start_over(widening)

    def _start_over(self, widening: Any) -> None:
        self.record = _Record(Mark.at_end(str(self._path)), self._plugins)
        self.record.widening = widening
        if widening:
            with suppress(OSError):
                self.save()
            self._widen(widening)
        self._is_pending = False

    def _widen(self, fields: Any) -> None:
        from crawlframe.exporters.widening import Widening

        widening, feed = Widening(*fields), self._feed
        self._unshare()
        with (
            widening.blame(),
            closing(WriterLock(self._path, alone=True)),  # another writer would go on with the file that was replaced
            replacing(self._path) as target,
            self._path.open("rb") as source,
        ):
            convert_processed(feed.plugins, feed.options, widening.apply, source, target)

    def drop_buffer(self) -> None:
        """Close the file, and write nothing more to it."""
        if self._raw is not None:
            self._raw.journal = None
            with suppress(OSError):
                self.file.close()

    def _unshare(self) -> None:
        share, self._share = self._share, None
        if share is not None:
            share.release()

    def close(self) -> None:
        """Release the file. The record stays if the file still needs it."""
        self.drop_buffer()
        self._unshare()
        saved, self._saved = self._saved, None
        if saved is not None:
            saved.close()
            if not self._is_pending:
                self._name.unlink(missing_ok=True)
        if self._claim is not None:
            self._claim.release()

    # Repair

    def repair(self) -> bool:
        """Cut the file back to its last whole item and give it its end. Return False if it is left as it is."""
        self.drop_buffer()
        record, path = self.record, self._path
        if record.ending is None and self._raw is not None and not record.mark.length:
            return False  # it has no earlier items, and its own may be of use as they are
        if not record.describes(path):
            self._is_pending = False
            return False
        mark = record.mark
        if record.ending is None or self._plugins:
            is_restored = self._write_again()
        elif is_restored := bool(record.boundaries):
            mark._replace(length=mark.length + record.boundaries[-1], ending=self._ending).cut_back(str(path))
        else:
            mark.cut_back(str(path))
        self._start_over(record.widening if is_restored or not (record.written or record.coming) else None)
        return True

    @property
    def _ending(self) -> bytes:
        return bytes.fromhex(self.record.ending or "")

    def _write_again(self) -> bool:
        """Repair a file that cannot just be cut. Return whether any of its new items are still in it."""
        from tempfile import TemporaryFile

        record, mark, path = self.record, self.record.mark, str(self._path)
        try:
            if record.ending is None:
                self._set_aside()
            elif length := self._readable_length():
                with TemporaryFile() as copy:
                    with PostProcessingManager(self._feed.plugins, copy, self._feed.options) as output:
                        for chunk in self._new_data(length):
                            output.write(chunk)
                        output.write(self._ending)
                    self._append(copy)
                return True
        except OSError:
            if not mark.length and self._is_durable and record is self.record:
                raise  # there are no earlier items to think of, so these can wait until the disk has room
        mark.cut_back(path)
        return False

    def _append(self, copy: IO[bytes]) -> None:
        """Put the copy in the place of what follows the base, and keep the record true meanwhile."""
        mark, widening = self.record.mark, self.record.widening
        os.truncate(self._path, mark.length)
        self.record = _Record(mark, self._plugins)
        self.record.widening = widening
        copy.seek(0)
        with _File(self._path, "a") as raw:
            raw.journal = self
            with BufferedWriter(raw) as file:
                shutil.copyfileobj(copy, file)

    def _set_aside(self) -> None:
        """Keep the new bytes of a format that is not known."""
        start = self.record.mark.length + len(self.record.mark.ending)
        if self._is_durable and self._path.stat().st_size > start:
            with replacing(kept := partial_of(self._path)) as target, self._path.open("rb") as source:
                source.seek(self.record.mark.length)
                shutil.copyfileobj(source, target)
            adopt_permissions(kept, self._path)
            logger.warning("What the unfinished crawl had added to %s is moved to %s", self._path, kept)

    def _new_data(self, length: int) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            file.seek(self.record.mark.length)
            yield from chunks(read_back(self._feed.plugins, file, self._feed.options), length)

    def _readable_length(self) -> int:
        length, boundaries = 0, self.record.boundaries
        if boundaries:
            with suppress(Exception):  # each library has its own error for a stream that is cut short
                for chunk in self._new_data(boundaries[-1]):
                    length += len(chunk)
        return max((each for each in boundaries if each <= length), default=0)
