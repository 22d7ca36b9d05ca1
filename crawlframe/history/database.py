"""The SQLite file of a history, which all processes of a run write to."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

FORMAT = 1

_BUSY_SECONDS = 60


class HistoryError(ValueError):
    """A history cannot be read or written."""


class Database:
    """The first write begins a transaction, and `commit` ends it. After a failed write, no other is taken."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fault: str | None = None
        try:
            self._connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
        except sqlite3.Error as error:
            raise self._error(error) from None
        self.format: int = self.value("PRAGMA user_version")
        self.value("PRAGMA synchronous=NORMAL")

    def _error(self, cause: object) -> HistoryError:
        return HistoryError(f"Cannot use {self._path}: {cause}")

    def create(self, spider: str) -> None:
        """Make the tables of a new history, all or none."""
        self.value("PRAGMA journal_mode=WAL")
        try:
            self._connection.executescript("BEGIN;" + Path(__file__).with_name("schema.sql").read_text("utf-8"))
        except sqlite3.Error as error:
            raise self._error(error) from None
        self.write("INSERT INTO history VALUES (?)", spider)
        self.write(f"PRAGMA user_version={FORMAT}")
        self.commit()
        self.format = FORMAT

    def rows(self, statement: str, *values: Any) -> Iterator[Any]:
        """Yield the rows of a query, a few at a time."""
        try:
            cursor = self._connection.execute(statement, values)
            while rows := cursor.fetchmany(200):
                yield from rows
        except sqlite3.Error as error:
            raise self._error(error) from None

    def row(self, statement: str, *values: Any) -> Any:
        """Return the first row of a query, or None."""
        try:
            return self._connection.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise self._error(error) from None

    def value(self, statement: str, *values: Any) -> Any:
        """Return the first value of a query, or None."""
        return (self.row(statement, *values) or (None,))[0]

    def write(self, statement: str, *values: Any) -> int:
        """Return the number of rows that the statement changed."""
        return self._write(statement, values).rowcount

    def insert(self, statement: str, *values: Any) -> int:
        """Return the id of the new row."""
        return self._write(statement, values).lastrowid or 0

    def _write(self, statement: str, values: Sequence[Any]) -> sqlite3.Cursor:
        if self._fault is not None:
            raise self._error(self._fault)
        try:
            if not self._connection.in_transaction:
                self._connection.execute("BEGIN IMMEDIATE")
            return self._connection.execute(statement, values)
        except sqlite3.Error as error:
            self.give_up(error)
            raise self._error(error) from None

    def commit(self) -> None:
        if self._fault is not None or self._connection.in_transaction:
            self._write("COMMIT", ())

    def give_up(self, cause: object) -> None:
        """Drop what is not committed, and take no more writes."""
        self._fault = self._fault or str(cause)
        with suppress(sqlite3.Error):
            self._connection.rollback()

    def close(self) -> None:
        """Drop what is not committed."""
        with suppress(sqlite3.Error):
            self._connection.close()
