"""Tables that follow their items: a row for each key, and a column for each field that any row has had."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from hashlib import blake2b
from typing import Any, ClassVar, NamedTuple

from crawlframe._internal.extras import require

sqlalchemy = require("sqlalchemy", "sql")

KEY = "_key"
MAX_NAME_BYTES = 63  # PostgreSQL would cut a longer one without a word

# Our own column, and those that PostgreSQL gives every table.
_RESERVED = frozenset({"", KEY, "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})
# A NUL, and what SQLAlchemy would take for one of its placeholders even within quotes.
_UNQUOTABLE = re.compile(r"\0|%(?=\()|(?<=__)\[")

Cell = tuple[str, Any]  # the kind of a value, and what the driver is given for it
Column = dict[str, Any]  # as SQLAlchemy's inspector describes one


class Row(NamedTuple):
    key: str
    cells: dict[str, Cell]


def sql_name(name: str, *, is_taken: bool = False) -> str:
    """Return the name of a table or column: the given one if both databases allow it, or else one with a hash."""
    if not (is_taken or name in _RESERVED or len(name.encode()) > MAX_NAME_BYTES or _UNQUOTABLE.search(name)):
        return name
    ending = f"_{blake2b(name.encode(), digest_size=6).hexdigest()}"
    return _UNQUOTABLE.sub("_", name).encode()[: MAX_NAME_BYTES - len(ending)].decode(errors="ignore") + ending


class Tables(ABC):
    """The tables of one database. A subclass has what differs between databases."""

    dialect: ClassVar[str]
    engine: Any

    @abstractmethod
    def row(self, key: str, fields: dict[str, Any]) -> Row:
        """Return an item as a row. Raise if it holds a value that has no stored form."""

    @abstractmethod
    def will_pass(self, error: Any) -> bool:
        """Return whether an error of the driver is worth waiting out."""

    @abstractmethod
    def is_about_a_row(self, error: Any) -> bool:
        """Return whether an error of the driver is caused by one row, so that the others can be stored."""

    def cut_off(self) -> None:
        """Make a call that waits for a server in another thread fail."""
        return

    @abstractmethod
    def _lock(self, connection: Any, table: str) -> None:
        """Begin the transaction, and keep other crawls from the table until it ends."""

    @abstractmethod
    def _fit(self, connection: Any, table: str, name: str, column: Column | None, kinds: set[str]) -> None:
        """Add the column, or change the one that exists, so that it takes values of these kinds."""

    def _folded(self, name: str) -> str | bytes:
        """Return what the database knows a column by."""
        return name

    def _quoted(self, name: str) -> str:
        return str(self.engine.dialect.identifier_preparer.quote_identifier(name))

    def write(self, connection: Any, collection: str, rows: list[Row]) -> None:
        """Put the rows in place of those with their keys. The caller ends the transaction."""
        table = sql_name(collection)
        self._lock(connection, table)
        columns = self._columns(connection, table)  # each time, since another process may have added one
        kinds: defaultdict[str, set[str]] = defaultdict(set)
        for row in rows:
            for field, (kind, _) in row.cells.items():
                kinds[field].add(kind)
        spellings = {self._folded(name): name for name in columns}
        names = {}
        for field in kinds:
            name = sql_name(field)
            if spellings.setdefault(self._folded(name), name) != name:
                name = sql_name(field, is_taken=True)
            self._fit(connection, table, name, columns.get(name), kinds[field])
            names[field] = name
        # A column that the database fills is the user's own, such as a serial number or the time of the first insert.
        stale = [name for name, each in columns.items() if not any(map(each.get, ("default", "identity", "computed")))]
        parameters = {field: f"c{number}" for number, field in enumerate(names, 1)}
        blank = dict.fromkeys(parameters.values())
        connection.execute(
            self._upsert(table, list(dict.fromkeys([KEY, *names.values(), *stale]))),
            [
                blank | {parameters[field]: cell[1] for field, cell in row.cells.items()} | {"c0": row.key}
                for row in rows
            ],
        )

    def _columns(self, connection: Any, table: str) -> dict[str, Column]:
        inspector = sqlalchemy.inspect(connection)
        if not inspector.has_table(table):
            connection.exec_driver_sql(f"CREATE TABLE {self._quoted(table)} ({KEY} text NOT NULL PRIMARY KEY)")
        columns = {column["name"]: column for column in inspector.get_columns(table)}
        if KEY not in columns:
            raise ValueError(f"the table {table} has no column {KEY}. Name another in ITEMSTORE_COLLECTION")
        return columns

    def _upsert(self, table: str, names: list[str]) -> Any:
        """Return the statement for these columns, whose parameters are c0, c1 and so on. One left out is NULL."""
        columns = [sqlalchemy.Column(name, key=f"c{number}", quote=True) for number, name in enumerate(names)]
        insert = require(f"sqlalchemy.dialects.{self.dialect}", "sql").insert(
            sqlalchemy.Table(table, sqlalchemy.MetaData(), *columns, quote=True)
        )
        changes = {column: insert.excluded[column.key] for column in columns[1:] or columns}
        return insert.on_conflict_do_update(index_elements=columns[:1], set_=changes)
