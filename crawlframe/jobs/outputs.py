"""Recognising what a request, or `start()`, has yielded before, when it runs again.

An output is known by its origin, its key, and how many outputs of that key the origin has yielded before it.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

from crawlframe.frontier.database import Database

START = 0
ITEM_KEY_SIZE = 16

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")


class Output(NamedTuple):
    origin: int
    key: bytes
    occurrence: int


class Outputs:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.run("DELETE FROM met")

    def meet(self, origin: int, key: bytes) -> Output | None:
        """Count an output. Give it if it is new, and None if it is on record."""
        database, where = self._database, (origin, key)
        if database.run("INSERT OR IGNORE INTO met VALUES (?, ?, 1)", where):
            output = Output(origin, key, 1)
        else:
            database.run("UPDATE met SET count = count + 1 WHERE origin = ? AND key = ?", where)
            ((count,),) = database.rows("SELECT count FROM met WHERE origin = ? AND key = ?", where)
            output = Output(origin, key, count)
        is_known = database.rows("SELECT 1 FROM outputs WHERE origin = ? AND key = ? AND occurrence = ?", output)
        return None if is_known else output

    def record(self, output: Output) -> None:
        self._database.run("INSERT OR IGNORE INTO outputs VALUES (?, ?, ?)", output)

    def record_all(self, origin: int, keys: Iterable[bytes]) -> None:
        for key, count in Counter(keys).items():
            for occurrence in range(1, count + 1):
                self.record(Output(origin, key, occurrence))

    def keys_of(self, origin: int) -> tuple[bytes, ...]:
        """Return each key once for each occurrence."""
        return tuple(key for (key,) in self._database.rows("SELECT key FROM outputs WHERE origin = ?", (origin,)))

    def rewind(self, origin: int) -> None:
        """Count the origin's outputs from the beginning when it next runs."""
        self._database.run("DELETE FROM met WHERE origin = ?", (origin,))

    def forget(self, origin: int) -> None:
        self._database.run("DELETE FROM outputs WHERE origin = ?", (origin,))


def item_key(item: Any) -> bytes:
    """Hash an item's content, the same in every process."""
    try:
        text = _canonical(item)
    except Exception:  # keys of mixed types, a cycle, a field that raises
        text = _repr(item)
    return blake2b(text.encode(errors="backslashreplace"), digest_size=ITEM_KEY_SIZE).digest()


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(map(_repr, value))
    if not hasattr(value, "isoformat") and not isinstance(value, bytes):
        from itemadapter import ItemAdapter

        if ItemAdapter.is_item(value):
            return dict(ItemAdapter(value))
    return _repr(value)


def _repr(value: Any) -> str:
    """Many a repr holds an address, which differs from run to run."""
    try:
        return _ADDRESS.sub("", repr(value))
    except Exception:
        return type(value).__qualname__


_canonical = json.JSONEncoder(sort_keys=True, default=_plain).encode
