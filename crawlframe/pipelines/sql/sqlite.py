"""Tables in SQLite. Their columns have no type, since one of numbers would turn the text "007" into 7."""

from __future__ import annotations

import os
import sqlite3
from typing import Any

from crawlframe.pipelines.sql.tables import Column, Row, Tables, sqlalchemy
from crawlframe.pipelines.storage.values import as_text

_PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL)


class SqliteTables(Tables):
    dialect = "sqlite"

    def __init__(self, url: Any) -> None:
        if url.host or url.database in (None, "", ":memory:"):
            raise ValueError("the URL names no file. Write it as sqlite:///shop.db, or sqlite:////var/data/shop.db")
        self.engine = sqlalchemy.create_engine(url.set(database=os.path.expanduser(url.database)))

    def row(self, key: str, fields: dict[str, Any]) -> Row:
        return Row(key, {name: ("", _stored(value)) for name, value in fields.items()})

    def will_pass(self, error: Any) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _PASSING

    def is_about_a_row(self, error: Any) -> bool:
        return isinstance(error, sqlite3.IntegrityError | sqlite3.DataError) or "too many columns" in str(error)

    def _lock(self, connection: Any, table: str) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _fit(self, connection: Any, table: str, name: str, column: Column | None, kinds: set[str]) -> None:
        if column is None:
            connection.exec_driver_sql(f"ALTER TABLE {self._quoted(table)} ADD COLUMN {self._quoted(name)}")

    def _folded(self, name: str) -> bytes:
        return name.encode().lower()  # SQLite ignores the case of ASCII letters only


def _stored(value: Any) -> Any:
    if isinstance(value, float):
        return float(value)
    if value is None or type(value) in (str, bytes, bool):
        return value
    return int(value) if isinstance(value, int) and -(2**63) <= value < 2**63 else as_text(value)
