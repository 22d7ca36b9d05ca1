"""Item buffers, where a crawl's items wait for the program: all of them for `run`, a few at a time for `stream`."""

from __future__ import annotations

import copy
import logging
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from zope.interface import implementer

from crawlframe import signals
from crawlframe._internal.tracebacks import blame
from crawlframe._internal.waiting import Latch, get_reactor, taskless
from crawlframe.exceptions import JobError
from crawlframe.frontier.codec import Unserializable
from crawlframe.interfaces import ICheckpointed
from crawlframe.item import Item

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.jobs.coordinator import Coordinator
    from crawlframe.jobs.sqlite import SqliteCoordinator

logger = logging.getLogger(__name__)


def _kept_in(job: Coordinator) -> KeptItems | None:
    """Return the items that a job keeps, or None for a job that is shared with other processes."""
    from crawlframe.jobs.sqlite import SqliteCoordinator

    return KeptItems(job) if isinstance(job, SqliteCoordinator) else None


class KeptItems:
    """The numbered items that a job saves with their requests, for the program. The table is part of its format."""

    def __init__(self, job: SqliteCoordinator) -> None:
        self._job = job
        self._has_warned = False
        job.database.run("CREATE TABLE IF NOT EXISTS results (number INTEGER PRIMARY KEY, data BLOB NOT NULL)")
        if not job.resuming:
            job.database.run("DELETE FROM results")

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        for number, data in self._job.database.rows("SELECT number, data FROM results ORDER BY number"):
            with blame(f"Cannot read an item that an earlier run left in {self._job.name}"):
                item = self._job.codec.loads(data)
            yield number, item

    def add(self, number: int, item: Any) -> None:
        try:
            self._job.database.run("INSERT INTO results VALUES (?, ?)", (number, self._job.codec.dumps(item)))
        except Unserializable as error:
            if not self._has_warned:
                self._has_warned = True
                message = "The job cannot keep an item for a later run, since it cannot be pickled: %s"
                logger.warning(message, error, extra={"spider": self._job.crawler.spider})

    def forget_up_to(self, number: int) -> None:
        self._job.database.run("DELETE FROM results WHERE number <= ?", (number,))


class ItemBuffer:
    """Collects numbered items. In a job, it begins with those that earlier runs kept."""

    _crawler: Crawler

    def __init__(self) -> None:
        self.entries: deque[tuple[int, Any]] = deque()
        self._last_number = 0
        self._kept: KeptItems | None = None

    def open(self, crawler: Crawler) -> None:
        self._crawler = crawler
        if crawler.job is not None:
            self._kept = _kept_in(crawler.job)
        if crawler.job is None or self._kept is None:
            crawler.signals.connect(lambda item: self._add(_detached(item)), signals.item_scraped)
            return
        for entry in self._kept:
            self._last_number = entry[0]
            self._put(entry)
        crawler.job.item_writers.append(self._add)

    def _add(self, item: Any) -> None:
        if item is None:  # a pipeline forgot to return it, and was warned about
            return
        self._last_number += 1
        if self._kept is not None:
            with suppress(JobError):  # reported, and the crawl is closing
                self._kept.add(self._last_number, item)
        self._put((self._last_number, item))

    def _put(self, entry: tuple[int, Any]) -> None:
        self.entries.append(entry)

    def abandon(self) -> None:
        """Note that the program will take no more. Called on the reactor's thread."""

    def end(self) -> None:
        """Note that the crawl will bring no more."""


@implementer(ICheckpointed)
class BoundedBuffer(ItemBuffer):  # type: ignore[misc]
    """Holds the crawl back while it is full. The reader, on any thread, uses `arrival`, `take` and `confirm`."""

    checkpoint_name = "stream"
    snapshots_when_closed = True

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size
        self._lock = threading.Lock()
        self._arrival: Future[None] | None = None
        self._taken = self._confirmed = 0  # the numbers of the last such items
        self._is_abandoned = False
        self._has_begun = self._has_ended = False
        self._room: Latch | None = None  # while the crawl waits for the reader
        self._paused_engine = False

    # The reader's side

    def arrival(self) -> Future[None] | None:
        """Return what to wait for, unless there is an item or there will be none."""
        with self._lock:
            if self.has_item() or self._has_ended:
                return None
            self._arrival = Future()
            self._arrival.set_running_or_notify_cancel()  # a reader that is cancelled leaves it as it is
            return self._arrival

    def has_item(self) -> bool:
        """Return whether an item can be taken. A job that has not begun would not record that."""
        return bool(self.entries) and (self._has_begun or self._kept is None)

    def take(self) -> Any:
        with self._lock:
            self._taken, item = self.entries.popleft()
            if self._room is not None and len(self.entries) in (0, self._size // 2):
                get_reactor().callFromThread(self._make_room)
        return item

    def confirm(self) -> None:
        """Note that the reader is done with what it took, so a job need not keep that."""
        self._confirmed = self._taken

    # The crawl's side

    def open(self, crawler: Crawler) -> None:
        super().open(crawler)
        crawler.signals.connect(self._hold_back, signals.item_scraped)
        crawler.signals.connect(self._begin, signals.engine_started)
        if crawler.job is not None and self._kept is not None:
            crawler.job.join(self)
            crawler.signals.connect(self._outlast_reader, signals.spider_closed)

    def _put(self, entry: tuple[int, Any]) -> None:
        if self._kept is not None or not self._is_abandoned:
            self.entries.append(entry)
            self._wake_reader()

    def _begin(self) -> None:
        self._has_begun = True
        self._wake_reader()

    def end(self) -> None:
        self._has_ended = True
        self._wake_reader()

    def _wake_reader(self) -> None:
        with self._lock:
            arrival, self._arrival = self._arrival, None
        if arrival is not None:
            arrival.set_result(None)

    def _hold_back(self, response: Any) -> Any:
        """Send no more requests, and stall the callback. A job holds a callback's items to its end in any case."""
        room = self._room_if_holding(self._size)
        if room is None:
            return None
        if not self._crawler.engine.paused:
            self._paused_engine = True
            self._crawler.engine.pause()
        return room.wait() if self._kept is None or response is None else None

    def _room_if_holding(self, count: int) -> Latch | None:
        with self._lock:
            if self._is_abandoned or not self.has_item() or len(self.entries) < count:
                return None
            self._room = self._room or Latch()
            return self._room

    def _make_room(self) -> None:
        room, self._room = self._room, None
        if self._paused_engine:
            self._paused_engine = False
            self._crawler.engine.unpause()
        if room is not None:
            room.set()

    def abandon(self) -> None:
        self._is_abandoned = True
        self._make_room()

    @taskless
    async def _outlast_reader(self) -> None:
        """Wait until the reader has taken the last item, before the job is finished and so cleared."""
        while (room := self._room_if_holding(1)) is not None:
            await room.wait()
        self.confirm()
        if self.entries and self._crawler.job is not None:
            self._crawler.job.is_delivered = False

    def snapshot(self) -> None:
        if self._kept is not None:
            self._kept.forget_up_to(self._confirmed)


def _detached(item: Any) -> Any:
    """Copy an item with its lists and dicts, since a spider may go on to change one that it has yielded."""
    if type(item) is dict:
        return {name: _detached(value) if type(value) in (dict, list) else value for name, value in item.items()}
    if type(item) is list:
        return [_detached(value) if type(value) in (dict, list) else value for value in item]
    try:
        return item.copy() if isinstance(item, Item) else copy.copy(item)
    except Exception:
        return item
