"""Stores each item as a row in SQLite or PostgreSQL, with a column for each field. Needs the extra `sql`."""

from __future__ import annotations

import marshal
from collections import defaultdict
from typing import Any

from crawlframe.pipelines.sql.server import SqlServer
from crawlframe.pipelines.sql.tables import Row, sqlalchemy
from crawlframe.pipelines.storage.batches import Record, StoragePipeline


class SqlPipeline(StoragePipeline[SqlServer]):
    """Stores items in the tables of ITEMSTORE_SQL_URL. A record's collection is its table."""

    url_setting = "ITEMSTORE_SQL_URL"

    def _make_server(self, url: str) -> SqlServer:
        return SqlServer(url, self.url_setting)

    async def _check(self, collection: str) -> None:
        await self.server.in_thread(self.server.check_writable, collection)

    def _encode(self, collection: str, key: str, fields: dict[str, Any]) -> Record:
        return Record(collection, key, marshal.dumps(tuple(self.server.tables.row(key, fields))))

    async def _write(self, records: list[Record]) -> list[tuple[Record, str]]:
        tables: defaultdict[str, list[Record]] = defaultdict(list)
        for record in records:
            tables[record.collection].append(record)
        refused = []
        for name, members in tables.items():
            refused += await self.server.in_thread(self._write_to, name, members)
        return refused

    def _write_to(self, table: str, records: list[Record]) -> list[tuple[Record, str]]:
        """Store records in one transaction. One that fails for a row's sake is halved until that row is found."""
        try:
            self.server.write(table, [Row(*marshal.loads(each.data)) for each in records])
        except sqlalchemy.exc.DBAPIError as error:
            if not self.server.tables.is_about_a_row(error.orig):
                raise
            if len(records) == 1:
                return [(records[0], self.server.cause_of(error))]
            half = len(records) // 2
            return self._write_to(table, records[:half]) + self._write_to(table, records[half:])
        return []
