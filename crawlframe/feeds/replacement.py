"""A feed's new file, which takes the place of an earlier one only if the crawl passes."""

from __future__ import annotations

import errno
import os
import re
import shutil
from abc import ABC, abstractmethod
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from crawlframe._internal.capabilities import predictable
from crawlframe._internal.files import adopt_permissions, sync, sync_name
from crawlframe._internal.files.locks import WriterLock
from crawlframe._internal.waiting import wait_for
from crawlframe.feeds.appending import holds_items
from crawlframe.feeds.journal import partial_of
from crawlframe.feeds.storages import temporary_folder

if TYPE_CHECKING:
    from crawlframe.feeds.slot import FeedSlot


class Replacement(ABC):
    """A new file, written at `source`. Then come `apply` and `confirm`, or at any point `spare`."""

    source: Path
    _kept: Path

    def __init__(self, slot: FeedSlot) -> None:
        self._slot = slot
        self.is_applied = False
        self.kept_at: str | None = None

    @abstractmethod
    def create(self) -> None:
        """Make `source` an empty file."""

    @abstractmethod
    async def has_earlier(self) -> bool:
        """Return whether the destination has a file, or may have one."""

    @abstractmethod
    async def has_earlier_items(self) -> bool:
        """Return whether the destination has any item, or may have one."""

    @abstractmethod
    async def apply(self) -> None:
        """Put the new file in its place."""

    def confirm(self) -> None:
        """Remove what was kept in case the crawl failed after all."""
        _remove(self.source)
        self.kept_at = None

    def spare(self, *, has_items: bool) -> None:
        """Leave the destination as it was, as far as that can be done. Keep the new file if it has items."""
        if not has_items:
            _remove(self.source)
            return
        with suppress(OSError):  # it then stays under the name that it has
            self.source = self.source.replace(self._kept)
        self.kept_at = str(self.source)

    async def _pour(self) -> None:
        """Hand the new file to a storage that has its own way to open one."""
        storage = self._slot.storage
        file = storage.open(self._slot.spider)
        with self.source.open("rb") as source:
            shutil.copyfileobj(source, file)
        await wait_for(storage.store(file))


class LocalReplacement(Replacement):
    """Replaces a local file. With `is_visible`, the new one is NAME.partial from the start, for a job's next run."""

    def __init__(self, slot: FeedSlot, *, is_visible: bool) -> None:
        super().__init__(slot)
        self._target = target = Path(slot.storage.path).resolve()
        self._kept = partial_of(slot.storage.path)
        self._old, self._next, new = (target.with_name(f".{target.name}.{end}") for end in ("old", "next", "new"))
        self.source = self._kept if is_visible else new

    def create(self) -> None:
        for path in (self._old, self._next, self.source):  # a kill can leave each as a second name of the target
            path.unlink(missing_ok=True)
        self.source.touch(0o600, exist_ok=False)
        adopt_permissions(self.source, self._target)

    async def has_earlier(self) -> bool:
        return True

    async def has_earlier_items(self) -> bool:
        try:
            with self._target.open("rb") as file:
                return holds_items(self._slot.feed, file)
        except OSError as error:
            return not isinstance(error, FileNotFoundError)

    async def apply(self) -> None:
        slot, target = self._slot, self._target
        sync(self.source)
        if not slot.opens_file:
            self._keep_old(shutil.copy2)
            await self._pour()
            return
        lock = WriterLock(target, alone=True) if target.exists() else None
        try:
            self._keep_old(_link)
            _link(self.source, self._next)
            self._move(self._next)
        finally:
            _remove(self._next)
            if lock is not None:
                lock.release()
        await wait_for(slot.store_local_file())

    def _keep_old(self, keep: Any) -> None:
        _remove(self._old)
        with suppress(FileNotFoundError):
            keep(self._target, self._old)
        self.is_applied = True

    def _move(self, path: Path) -> None:
        try:
            path.replace(self._target)
        except OSError as error:
            if error.errno != errno.EBUSY:  # a file that is mounted by itself, as into a container, can only be written
                raise
            shutil.copyfile(path, self._target)
            sync(self._target)
        sync_name(self._target)

    def confirm(self) -> None:
        super().confirm()
        _remove(self._old)

    def spare(self, *, has_items: bool) -> None:
        if self.is_applied and self._old.exists():
            with suppress(OSError):
                self._move(self._old)
                self.is_applied = False
        if not self.is_applied:
            _remove(self._old)
        super().spare(has_items=has_items)


class RemoteReplacement(Replacement):
    """Replaces a file on a server or in a user's storage, for good. A failed crawl's items stay in FEED_TEMPDIR."""

    def __init__(self, slot: FeedSlot) -> None:
        from tempfile import gettempdir

        super().__init__(slot)
        self._folder = temporary_folder(slot.feed.crawler.settings) or gettempdir()
        digest = blake2b(slot.identity.encode(errors="replace"), digest_size=6).hexdigest()
        extension = re.sub(r"\W", "", str(slot.feed.options["format"]))
        self._kept = Path(self._folder, f"feed-{digest}.{extension}.partial")

    def create(self) -> None:
        from tempfile import mkstemp

        descriptor, name = mkstemp(prefix="feed-", dir=self._folder)
        os.close(descriptor)
        self.source = Path(name)

    async def has_earlier(self) -> bool:
        return await self._ask(lambda storage: storage.earlier_version() is not None)

    async def has_earlier_items(self) -> bool:
        def look(storage: Any) -> bool:
            file: IO[bytes] | None = storage.fetch()
            if file is None:
                return False
            with file:
                return holds_items(self._slot.feed, file)

        return await self._ask(look)

    async def _ask(self, question: Any) -> bool:
        from twisted.internet.threads import deferToThread

        if getattr(storage := self._slot.storage, "can_be_fetched", False):
            with suppress(Exception):  # a login may be allowed to write and not to read
                return bool(await wait_for(deferToThread(question, storage)))
        return True

    async def apply(self) -> None:
        storage = self._slot.storage
        stores_any_file = getattr(storage, "stores_any_file", False)
        try:
            if stores_any_file and predictable.holds_for(storage, "open"):
                await wait_for(storage.store(self.source.open("r+b")))
            else:
                await self._pour()
        finally:
            if stores_any_file and storage.kept_at:  # `spare` keeps one file for all nights
                _remove(Path(storage.kept_at))
                storage.kept_at = None
        self.is_applied = True

    def confirm(self) -> None:
        super().confirm()
        _remove(self._kept)

    def spare(self, *, has_items: bool) -> None:
        super().spare(has_items=has_items and not self.is_applied)


def _link(path: Path, name: Path) -> None:
    """Link a file under a second name, or copy it where the file system cannot."""
    try:
        os.link(path, name)
    except OSError:
        shutil.copy2(path, name)
        sync(name)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
