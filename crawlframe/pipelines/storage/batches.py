"""The base of the pipelines that store items by key, in batches."""

from __future__ import annotations

import logging
import reprlib
from abc import ABC, abstractmethod
from collections import deque
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from zope.interface import implementer

from crawlframe import signals
from crawlframe._internal.statkeys import keep_example
from crawlframe._internal.waiting import Latch, get_reactor, spawn, taskless, wait_for
from crawlframe.exceptions import NotConfigured
from crawlframe.interfaces import ICheckpointed
from crawlframe.pipelines.storage.keys import Keys
from crawlframe.pipelines.storage.server import SLOW_LINK_BYTES, Server, StorageError
from crawlframe.pipelines.storage.values import plain_fields

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

_P = TypeVar("_P", bound="StoragePipeline[Any]")
_S = TypeVar("_S", bound=Server)

# Large items make a batch full before ITEMSTORE_BATCH_SIZE does.
BATCH_BYTES = 4 * 1024 * 1024
# With this many batches unwritten, items wait in the pipeline, which soon holds up the downloads. One write takes
# up to as many, so that a distant server costs a fast crawl fewer round trips.
BACKLOG_BATCHES = 8

_brief = reprlib.Repr()
_brief.maxstring, _brief.maxother, _brief.maxdict, _brief.maxlevel = 120, 120, 12, 2


class Record(NamedTuple):
    collection: str
    key: Any
    data: bytes


class _WriteSize:
    """How many bytes the next write may take. As in TCP's slow start, that grows for as long as writes are quick."""

    def __init__(self, reply_seconds: float) -> None:
        self._reply_seconds = reply_seconds
        self.limit = min(SLOW_LINK_BYTES * reply_seconds / 2, BACKLOG_BATCHES * BATCH_BYTES)

    def note_success(self, size: int, seconds: float) -> None:
        if seconds < self._reply_seconds / 4:
            self.limit = min(max(self.limit, 2 * size), BACKLOG_BATCHES * BATCH_BYTES)
        elif seconds > self._reply_seconds / 2:
            self.limit = min(self.limit, size / 2)

    def note_failure(self, size: int) -> None:
        self.limit = min(self.limit, size / 4)


@implementer(ICheckpointed)
class StoragePipeline(ABC, Generic[_S]):  # type: ignore[misc]  # the other methods of that contract are optional
    """The base of the item stores. It passes an item on at once, and has one write under way, to keep the order."""

    url_setting: ClassVar[str]

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        if not settings[self.url_setting]:
            raise NotConfigured(f"{self.url_setting} is not set")
        self.crawler = crawler
        self._batch_size = settings.getint("ITEMSTORE_BATCH_SIZE")
        self._batch_seconds = settings.getfloat("ITEMSTORE_BATCH_SECONDS")
        if self._batch_size < 1 or self._batch_seconds < 0:
            raise ValueError("ITEMSTORE_BATCH_SIZE must be 1 or more, and ITEMSTORE_BATCH_SECONDS 0 or more")
        self.server = self._make_server(str(settings[self.url_setting]))
        self._stat_prefix = f"itemstore/{self.server.title.lower()}"
        self.keys = Keys(crawler, self._stat_prefix)
        self._waiting: deque[Record] = deque()
        self._waiting_bytes = 0
        self._write_size = _WriteSize(self.server.reply_seconds)
        # Counts of records since the start: all of them, those that are not to wait for more, and those dealt with.
        self._taken = self._due = self._done = 0
        self._is_writing = False
        self._progress = Latch()  # set, and replaced, after each write
        self._timer: Any = None
        crawler.signals.connect(self._report_unstored, signals.engine_aborted)

    @classmethod
    def from_crawler(cls: type[_P], crawler: Crawler) -> _P:
        return cls(crawler)

    @abstractmethod
    def _make_server(self, url: str) -> _S: ...

    @abstractmethod
    async def _check(self, collection: str) -> None:
        """Connect, and raise unless the server would take a write. Store nothing."""

    @abstractmethod
    def _encode(self, collection: str, key: str, fields: dict[str, Any]) -> Record:
        """Raise if the item has no form that the server takes."""

    @abstractmethod
    async def _write(self, records: list[Record]) -> list[tuple[Record, str]]:
        """Store records whose keys differ. Return those that the server refused, each with its reason."""

    def _record(self, kind: type, fields: dict[str, Any]) -> Record:
        collection, key = self.keys.route(kind).collection, self.keys.key(kind, fields)
        record = self._encode(collection, key, fields)
        if self.keys.mixes_classes:
            self.keys.claim(kind, collection, key)
        return record

    async def open_spider(self, spider: Spider | None = None) -> None:
        await self.server.open(self.crawler, partial(self._check, self.keys.collection_for(dict)))

    @taskless
    async def process_item(self, item: Any, spider: Spider | None = None) -> Any:
        try:
            record = self._record(type(item), plain_fields(item))
        except Exception as error:
            self._refuse(_brief.repr(item), str(error))
            return item
        self._taken += 1
        if self.server.failure is None:
            self._queue(record)
        while self._holds(BACKLOG_BATCHES):
            await self._progress.wait()
        return item

    @taskless
    async def flush(self) -> None:
        """Return when each item that came before is stored or refused. Raise if the server was given up."""
        await self._drain()
        if self.server.failure is not None:
            raise StorageError(*self.server.failure.args)

    @taskless
    async def close_spider(self, spider: Spider | None = None) -> None:
        await self._drain()
        self._report_unstored()
        await wait_for(self.server.close())

    def _queue(self, record: Record) -> None:
        self._waiting.append(record)
        self._waiting_bytes += len(record.data)
        if self._holds(1):
            self._send_all()
        elif self._timer is None:
            self._timer = get_reactor().callLater(self._batch_seconds, self._send_all)

    def _holds(self, batches: int) -> bool:
        return len(self._waiting) >= batches * self._batch_size or self._waiting_bytes >= batches * BATCH_BYTES

    async def _drain(self) -> None:
        self._send_all()
        target = self._taken
        while self._done < target and self.server.failure is None:
            await self._progress.wait()

    def _send_all(self) -> None:
        if self._timer is not None and self._timer.active():
            self._timer.cancel()
        self._timer, self._due = None, self._taken
        if self._waiting and not self._is_writing:
            self._is_writing = True
            spawn(self._write_due())

    async def _write_due(self) -> None:
        while self._waiting and self._done < self._due:
            try:
                await wait_for(self.server.patiently(self._write_next, len(self._waiting[0].data)))
            except StorageError:
                self._waiting.clear()
                self._waiting_bytes = 0
            progress, self._progress = self._progress, Latch()
            progress.set()
        self._is_writing = False

    async def _write_next(self) -> None:
        """Store the oldest records. If that fails they wait again, and the next write takes fewer."""
        records, size = self._take_next()
        latest = {(record.collection, record.key): record for record in records}
        began = get_reactor().seconds()
        try:
            refused = await self._write(list(latest.values()))
        except BaseException:  # a write that runs out of time is cancelled
            self._write_size.note_failure(size)
            self._waiting.extendleft(reversed(records))
            self._waiting_bytes += size
            raise
        self._write_size.note_success(size, get_reactor().seconds() - began)
        for record, reason in refused:
            self._refuse(f"{_brief.repr(record.key)} of {record.collection}", reason)
        self._done += len(records)
        self.crawler.stats.inc_value(f"{self._stat_prefix}/stored", len(records) - len(refused))
        self.crawler.stats.inc_value(f"{self._stat_prefix}/writes")

    def _take_next(self) -> tuple[list[Record], int]:
        """Return the records of one write, which are at least one, and their size."""
        records = [self._waiting.popleft()]
        size, most = len(records[0].data), BACKLOG_BATCHES * self._batch_size
        while self._waiting and len(records) < most and size + len(self._waiting[0].data) <= self._write_size.limit:
            records.append(self._waiting.popleft())
            size += len(records[-1].data)
        self._waiting_bytes -= size
        return records, size

    def _refuse(self, item: str, reason: str) -> None:
        self._report_loss("refused", 1, f"The item {item} is not stored in {self.server.title}: {reason[:500]}")

    def _report_unstored(self) -> None:
        if count := self._taken - self._done:
            self._done = self._taken
            after = ". The job's next run scrapes them again" * bool(self.crawler.settings["JOBDIR"])
            self._report_loss("unstored", count, f"{count} items may not have reached {self.server.name}{after}")

    def _report_loss(self, stat: str, count: int, message: str) -> None:
        self.crawler.verdict.fail()
        self.crawler.stats.inc_value(f"{self._stat_prefix}/{stat}", count)
        keep_example(self.crawler.stats, f"{self._stat_prefix}/{stat}", message)
        logger.error("%s", message, extra={"spider": self.crawler.spider})
