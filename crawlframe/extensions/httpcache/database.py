"""The HTTP cache as one DBM database for each spider."""

from __future__ import annotations

import dbm
import glob
import os
import pickle
import struct
from importlib import import_module
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any

from crawlframe._internal.files.private import make_private
from crawlframe._internal.tracebacks import describe
from crawlframe.extensions.httpcache.storage import (
    FORMAT_VERSION,
    BaseCacheStorage,
    UnreadableEntry,
    check_content,
    check_version,
    checksum,
    from_record,
    to_record,
)
from crawlframe.http import Request, Response
from crawlframe.settings import BaseSettings

if TYPE_CHECKING:
    from crawlframe.spiders import Spider

# What follows the pickle in an entry's value, where `pickle.loads` does not look: time, checksum, version, mark.
_STAMP = struct.Struct(">dII10s")
_MARK = b"crawlframe"


class DbmCacheStorage(BaseCacheStorage):
    """Keeps each entry as the one value FINGERPRINT_data. Scrapy keeps its time apart, in FINGERPRINT_time."""

    def __init__(self, settings: BaseSettings) -> None:
        super().__init__(settings)
        self.dbmodule = import_module(settings["HTTPCACHE_DBM_MODULE"])
        self.db: Any = None

    def open_spider(self, spider: Spider) -> None:
        super().open_spider(spider)
        self._path = os.path.join(self.cachedir, f"{spider.name}.db")
        try:
            if self.dbmodule is dbm and _suits_sqlite(self._path):
                self.db = _SqliteDbm(self._path)
            elif self.dbmodule.__name__.partition(".")[0] == "dbm":  # `dbm.dumb` sets the mode again at each write
                self.db = self.dbmodule.open(self._path, "c", 0o600)
            else:
                self.db = self.dbmodule.open(self._path, "c")
        except Exception as error:
            raise OSError(f"{self._path} does not open as a database ({describe(error)})") from error
        make_private(*Path(self.cachedir).glob(f"{glob.escape(spider.name)}.db*"))

    def close_spider(self, spider: Spider) -> None:
        if self.db is not None:
            self.db.close()

    def retrieve_response(self, spider: Spider, request: Request) -> Response | None:
        key = self._key(request)
        if (value := self._get(f"{key}_data")) is None:
            return None
        if stamp := self._stamp_of(key, value):
            timestamp, expected = stamp
            check_content(expected, self._place(key), value[: -_STAMP.size])
        else:
            timestamp = float(self.db[f"{key}_time"])
        if self._has_expired(timestamp):
            return None
        try:
            record = pickle.loads(value)
        except Exception as error:
            raise UnreadableEntry(f"{self._place(key)} is damaged: {error}") from error
        response = from_record(record)
        request.meta["cache_timestamp"] = timestamp
        return response

    def store_response(self, spider: Spider, request: Request, response: Response) -> None:
        key, now = self._key(request), time()
        self._stamp_of(key, self._get(f"{key}_data") or b"")  # an entry of a newer format must stay
        content = pickle.dumps(to_record(response), protocol=4)
        self.db[f"{key}_data"] = content + _STAMP.pack(now, checksum(content), FORMAT_VERSION, _MARK)
        self.db[f"{key}_time"] = str(now)

    def _get(self, name: str) -> bytes | None:
        try:
            return bytes(self.db[name])
        except KeyError:
            return None

    def _place(self, key: str) -> str:
        return f"The entry {key} in {self._path}"

    def _stamp_of(self, key: str, value: bytes) -> tuple[float, int] | None:
        """Return the time and the checksum of a stamped value. One of a newer format is refused."""
        if len(value) < _STAMP.size or not value.endswith(_MARK):
            return None
        timestamp, expected, version, _ = _STAMP.unpack(value[-_STAMP.size :])
        check_version(version, self._place(key))
        return timestamp, expected


def _suits_sqlite(path: str) -> bool:
    """Return whether the database is an SQLite one, or does not exist yet."""
    if not os.path.exists(path):
        return dbm.whichdb(path) is None  # other kinds add a suffix to the name
    with open(path, "rb") as file:
        return file.read(16) in (b"", b"SQLite format 3\0")


class _SqliteDbm:
    """The database that `dbm` makes from Python 3.13 on. Its other kinds can tear a value, or all, on a kill."""

    def __init__(self, path: str) -> None:
        import sqlite3

        self._connection = sqlite3.connect(path, isolation_level=None)
        self._connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS Dict (key BLOB UNIQUE NOT NULL, value BLOB NOT NULL)"
        )

    def __getitem__(self, key: str | bytes) -> bytes:
        for (value,) in self._connection.execute("SELECT value FROM Dict WHERE key = CAST(? AS BLOB)", (key,)):
            return bytes(value)
        raise KeyError(key)

    def __setitem__(self, key: str | bytes, value: str | bytes) -> None:
        self._connection.execute("REPLACE INTO Dict VALUES (CAST(? AS BLOB), CAST(? AS BLOB))", (key, value))

    def __delitem__(self, key: str | bytes) -> None:
        if not self._connection.execute("DELETE FROM Dict WHERE key = CAST(? AS BLOB)", (key,)).rowcount:
            raise KeyError(key)

    def __contains__(self, key: str | bytes) -> bool:
        return bool(self._connection.execute("SELECT 1 FROM Dict WHERE key = CAST(? AS BLOB)", (key,)).fetchall())

    def keys(self) -> list[bytes]:
        return [key for (key,) in self._connection.execute("SELECT key FROM Dict")]

    def close(self) -> None:
        self._connection.close()
