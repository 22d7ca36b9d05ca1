"""A list of URLs that lies on disk, so that millions of them cost no memory."""

from __future__ import annotations

import sqlite3
from collections import UserList
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any
from zlib import crc32

_BATCH = 1000


class UrlList(UserList[str]):
    """Holds each URL once, in order. Anything but `for`, `len` and an index makes it a list in memory."""

    was_read = False  # as far as its last URL, or at least in a loop
    was_touched = False  # any URL was taken from it
    loops = 0  # how many have begun
    unread = 0  # how many URLs a loop that is under way has yet to come to
    _source: Callable[[], Iterable[str]]

    @classmethod
    def lazily_from(cls, source: Callable[[], Iterable[str]]) -> UrlList:
        urls = cls.__new__(cls)
        urls._source = source
        return urls

    @cached_property
    def _database(self) -> sqlite3.Connection:
        # With no name, its file is gone when the process is, however that ends.
        database = sqlite3.connect("", check_same_thread=False)
        try:
            database.execute("CREATE TABLE listed (url TEXT)")
            database.executemany("INSERT INTO listed VALUES (?)", zip(self._source()))
            # One sort costs far less than an index that takes the URLs in any order.
            database.execute("CREATE TABLE urls AS SELECT url FROM listed GROUP BY url ORDER BY min(rowid)")
        except BaseException:
            database.close()
            raise
        return database

    @cached_property
    def data(self) -> list[str]:  # type: ignore[override]
        self.was_read = self.was_touched = True
        return list(self._stored())

    @property
    def _is_on_disk(self) -> bool:
        return "data" not in vars(self)

    def _stored(self) -> Iterator[str]:
        for start in range(0, self._count(), _BATCH):
            yield from self._range(start, _BATCH)

    def _range(self, start: int, count: int) -> list[str]:
        rows = self._database.execute("SELECT url FROM urls WHERE rowid > ? ORDER BY rowid LIMIT ?", (start, count))
        return [url for (url,) in rows]

    def _count(self) -> int:
        return int(self._database.execute("SELECT max(rowid) FROM urls").fetchone()[0] or 0)

    def __iter__(self) -> Iterator[str]:
        self.was_read = self.was_touched = True
        self.loops += 1
        return self._counted_down(self._stored() if self._is_on_disk else self.data)

    def _counted_down(self, urls: Iterable[str]) -> Iterator[str]:
        try:
            count = len(self)
            for taken, url in enumerate(urls, 1):
                self.unread = max(count - taken, 0)
                yield url
        finally:
            self.unread = 0

    def __len__(self) -> int:
        return self._count() if self._is_on_disk else len(self.data)

    def __getitem__(self, index: Any) -> Any:
        if not (self._is_on_disk and isinstance(index, int)):
            return self.data[index]
        positions = range(len(self))
        self.was_touched = True
        self.was_read |= positions[index] == positions[-1]
        return self._range(positions[index], 1)[0]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a list, for a request's meta or `spider.state`."""
        return list, (list(self),)

    def __copy__(self) -> list[str]:  # type: ignore[override]
        return list(self)

    def __repr__(self) -> str:
        return "<the URLs of --urls>" if self._is_on_disk else repr(self.data)

    def checksum(self) -> int:
        """Return a checksum of the URLs that ignores their order. Jobs store it, so it must not change."""
        return sum(crc32(url.encode()) for url in self._stored())

    def close(self) -> None:
        if "_database" in vars(self):
            self._database.close()
