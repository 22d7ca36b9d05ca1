"""The connection to a job's SQLite file: always inside a transaction, which a checkpoint commits."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from crawlframe.exceptions import JobError


class Database:
    """After its first error it refuses everything, since a transaction with a gap must never be committed."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._cursor = connection.cursor()
        self.on_error: Callable[[Exception], None] | None = None
        self.run("BEGIN IMMEDIATE")

    def run(self, statement: str, values: Sequence[Any] = ()) -> int:
        """Return the number of rows that the statement changed."""
        try:
            return self._cursor.execute(statement, values).rowcount
        except sqlite3.Error as error:
            self.give_up(error)

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        try:
            self._cursor.executemany(statement, rows)
        except sqlite3.Error as error:
            self.give_up(error)

    def rows(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            return self._cursor.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            self.give_up(error)

    def commit(self) -> None:
        self.run("COMMIT")
        self.run("BEGIN IMMEDIATE")

    def close(self) -> None:
        """Drop what is not committed."""
        self.on_error = None
        with suppress(sqlite3.Error):
            self._connection.close()

    def give_up(self, error: Exception) -> NoReturn:
        on_error = self.on_error
        self.close()
        if on_error is not None:
            on_error(error)
        raise JobError(str(error)) from None


def as_text(value: object) -> str:
    """Return text that SQLite takes: it refuses lone surrogates."""
    text = str(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
