"""The items of a history, by key. One that stays the same from run to run is one row."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from crawlframe.history.database import Database

_COLUMNS = "key, fields, url, collection"


class StoredItem(NamedTuple):
    """An item as JSON has it. `url` is that of the page that gave it, or empty for an item of `start()`."""

    key: str
    fields: dict[str, Any]
    url: str
    collection: str = ""  # if ITEMSTORE_COLLECTION keeps classes apart


class ItemRow(NamedTuple):
    """An item to store. `fields` is JSON, and `step` the number of the request that gave it."""

    key: str
    collection: str
    step: int
    url: str
    fields: str


def _stored(row: tuple[Any, ...]) -> StoredItem:
    return StoredItem(row[0], json.loads(row[1]), *row[2:4])


class Items:
    """The items of one run."""

    def __init__(self, database: Database, run: int) -> None:
        self._database = database
        self._run = run

    def __iter__(self) -> Iterator[StoredItem]:
        query = f"SELECT {_COLUMNS} FROM items WHERE ? BETWEEN first AND last ORDER BY id"
        return map(_stored, self._database.rows(query, self._run))

    def __len__(self) -> int:
        return int(self._database.value("SELECT count(*) FROM items WHERE ? BETWEEN first AND last", self._run))

    def get(self, key: str, collection: str = "") -> StoredItem | None:
        query = f"SELECT {_COLUMNS} FROM items WHERE key = ? AND collection = ? AND last >= ?3 AND first <= ?3"
        row = self._database.row(query, key, collection, self._run)
        return _stored(row) if row else None

    def having(self, key: str) -> list[StoredItem]:
        """Return the items with that key, of any collection."""
        query = f"SELECT {_COLUMNS} FROM items WHERE key = ? AND ? BETWEEN first AND last ORDER BY collection"
        return list(map(_stored, self._database.rows(query, key, self._run)))

    # For the latest run only

    def add(self, row: ItemRow, serial: int) -> bool:
        """Store the run's item number `serial`, which counts from 1. False: the run has that key already."""
        run, write = self._run, self._database.write
        extend = (
            "UPDATE OR IGNORE items SET last = ?1, serial = ?2 "
            "WHERE last = ?1 - 1 AND key = ?3 AND collection = ?4 AND step = ?5 AND url = ?6 AND fields = ?7"
        )
        insert = "INSERT OR IGNORE INTO items VALUES (NULL, ?3, ?4, ?1, ?1, ?2, ?5, ?6, ?7)"
        return bool((run > 1 and write(extend, run, serial, *row)) or write(insert, run, serial, *row))

    def go_back_to(self, serial: int) -> None:
        """Forget the items that came after that one."""
        self._database.write("DELETE FROM items WHERE first = ? AND serial > ?", self._run, serial)
        self._database.write(
            "UPDATE items SET last = last - 1, serial = 0 WHERE last = ? AND serial > ?", self._run, serial
        )
