"""An SQL database, through a SQLAlchemy engine that is used from one thread at a time."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from typing import Any, TypeVar

from crawlframe.pipelines.sql.postgresql import PostgresTables
from crawlframe.pipelines.sql.sqlite import SqliteTables
from crawlframe.pipelines.sql.tables import Row, Tables, sqlalchemy
from crawlframe.pipelines.storage.server import Server

_T = TypeVar("_T")


class SqlServer(Server):
    title = "SQL"
    schemes = ("sqlite", "postgresql", "postgres", "postgresql+psycopg")
    reply_seconds = math.inf  # a thread cannot be cancelled. See `in_thread`
    tables: Tables

    def _check_url(self, url: str) -> None:
        if not url.startswith("sqlite://"):
            super()._check_url(url)
            if url.partition("?")[0].count("@") > 1:  # SQLAlchemy would take the rest of the password for the host
                raise ValueError("write an @ in its user or password as %40")

    def _prepare(self, url: str) -> None:
        self.tables = (SqliteTables if url.startswith("sqlite") else PostgresTables)(sqlalchemy.make_url(url))

    async def in_thread(self, work: Callable[..., _T], *arguments: Any) -> _T:
        """Call a function that uses the database. It may take as long as an outage: widening a column can be slow."""
        running = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
        while not (await asyncio.wait([running], timeout=self._timeout or None))[0]:
            self.tables.cut_off()
        return running.result()

    def check_writable(self, table: str) -> None:
        """Write a row and take it back. A constraint that refuses it shows that the table can be written to."""
        with self.tables.engine.connect() as connection:
            try:
                self.tables.write(connection, table, [Row("", {})])
            except sqlalchemy.exc.DBAPIError as error:
                if not self.tables.is_about_a_row(error.orig):
                    raise

    def write(self, table: str, rows: list[Row]) -> None:
        try:
            with self.tables.engine.begin() as connection:
                self.tables.write(connection, table, rows)
        except Exception as error:
            if self._will_pass(error):  # after a failover, only a new connection reaches the new primary
                self.tables.engine.dispose()
            raise

    def cause_of(self, error: Exception) -> str:
        """Return the first line of the driver's message. SQLAlchemy adds the statement, and PostgreSQL the row."""
        return super()._cause(getattr(error, "orig", None) or error).splitlines()[0]

    _cause = cause_of

    def _will_pass(self, error: Exception) -> bool:
        return isinstance(error, sqlalchemy.exc.DBAPIError) and self.tables.will_pass(error.orig)

    async def _disconnect(self) -> None:
        self.tables.engine.dispose()
