"""Tables in PostgreSQL. A column has the narrowest type that holds all its values, and is widened for later ones.

Values are sent as text with no type, so the server reads them as the column's, also where the user has chosen that.
"""

from __future__ import annotations

import datetime
import logging
import socket
from contextlib import suppress
from decimal import Decimal
from typing import Any
from weakref import WeakSet
from zlib import crc32

from crawlframe._internal.extras import require
from crawlframe.pipelines.sql.tables import Cell, Column, Row, Tables, sqlalchemy
from crawlframe.pipelines.storage.keys import FORMAT
from crawlframe.pipelines.storage.server import CONNECT_SECONDS, REPLY_SECONDS
from crawlframe.pipelines.storage.values import as_json, as_text

logger = logging.getLogger(__name__)

# The comment on a column that may be widened. The kind of its values follows.
_MARK = f"crawlframe {FORMAT}: "
# Kinds are named as their types, but for these. An integer is one that a float holds exactly.
_TYPES = {"null": "text", "integer": "bigint"}
_WIDER = {
    "integer": ("bigint", "double precision", "numeric"),
    "bigint": ("numeric",),
    "double precision": ("numeric",),
}

# SQLSTATE: the connection, a conflict, resources, a shutdown, a lock, and a primary that has become a standby.
_PASSING = ("08", "40", "53", "57", "55P03", "25006")
# A view that pins a column's type, bad data, a constraint, a limit, and an exception from a trigger.
_OF_A_ROW = ("0A", "22", "23", "54", "P0")

_CONNECTION = {
    "client_encoding": "utf8",
    "connect_timeout": CONNECT_SECONDS,
    "keepalives_idle": CONNECT_SECONDS,
    "keepalives_interval": CONNECT_SECONDS,
    "tcp_user_timeout": REPLY_SECONDS * 1000,
}


class PostgresTables(Tables):
    dialect = "postgresql"

    def __init__(self, url: Any) -> None:
        self._psycopg = require("psycopg", "sql")
        options = {name: value for name, value in _CONNECTION.items() if name not in url.query}
        url = url.set(drivername="postgresql+psycopg")
        # A prepared statement would keep the types of its parameters after their columns are widened.
        self.engine = sqlalchemy.create_engine(
            url, connect_args=options | {"prepare_threshold": None}, pool_pre_ping=True
        )
        self._connections: WeakSet[Any] = WeakSet()
        sqlalchemy.event.listen(self.engine, "connect", lambda made, _: self._connections.add(made), insert=True)

    def cut_off(self) -> None:
        """Shut down each connection's socket. A frozen server's kernel answers keepalives, so libpq would wait on."""
        for connection in self._connections.copy():
            with suppress(OSError, self._psycopg.Error), socket.socket(fileno=socket.dup(connection.fileno())) as end:
                end.shutdown(socket.SHUT_RDWR)

    def row(self, key: str, fields: dict[str, Any]) -> Row:
        return Row(_without_nul(key), {name: _cell(_without_nul(value)) for name, value in fields.items()})

    def will_pass(self, error: Any) -> bool:
        state = error.sqlstate
        return bool(state.startswith(_PASSING)) if state else isinstance(error, self._psycopg.OperationalError)

    def is_about_a_row(self, error: Any) -> bool:
        return (error.sqlstate or "").startswith(_OF_A_ROW)

    def _lock(self, connection: Any, table: str) -> None:
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{CONNECT_SECONDS}s'")
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({crc32(f'crawlframe {table}'.encode())})")

    def _fit(self, connection: Any, table: str, name: str, column: Column | None, kinds: set[str]) -> None:
        held = "null" if column is None else self._kind_of(column)
        if held is None:
            return
        kind, target, field = _common({held, *kinds}), self._quoted(table), self._quoted(name)
        if column is None:
            connection.exec_driver_sql(f"ALTER TABLE {target} ADD COLUMN {field} {_type(kind)}")
        elif _type(kind) != _type(held):
            # By way of text, since a float would be rounded to 15 digits on its way to numeric.
            change = f"TYPE {_type(kind)} USING {field}::text::{_type(kind)}"
            connection.exec_driver_sql(f"ALTER TABLE {target} ALTER COLUMN {field} {change}")
            if kind == "text":
                logger.warning("The column %r of %s becomes text, since not all its values are %s", name, table, held)
        if column is None or kind != held:
            connection.exec_driver_sql(f"COMMENT ON COLUMN {target}.{field} IS '{_MARK}{kind}'")

    def _kind_of(self, column: Column) -> str | None:
        """Return the kind of a column's values, or None if the user has made the column or changed its type."""
        _, is_marked, kind = (column["comment"] or "").partition(_MARK)
        return kind if is_marked and column["type"].compile(self.engine.dialect).lower() == _type(kind) else None


def _type(kind: str) -> str:
    return _TYPES.get(kind, kind)


def _common(kinds: set[str]) -> str:
    """Return the narrowest kind that holds all of these."""
    ways = [(kind, *_WIDER.get(kind, ()), "text") for kind in kinds - {"null"}]
    return next(kind for kind in ways[0] if all(kind in way for way in ways)) if ways else "null"


def _cell(value: Any) -> Cell:
    if value is None:
        return "null", None
    if isinstance(value, bool):
        return "boolean", as_text(value)
    if isinstance(value, int):
        return "integer" if abs(value) <= 2**53 else "bigint" if -(2**63) <= value < 2**63 else "numeric", f"{value:d}"
    if isinstance(value, float):
        return "double precision", repr(float(value))
    if isinstance(value, Decimal):
        return "numeric", str(value)
    if isinstance(value, datetime.datetime):
        return f"timestamp {'without' if value.utcoffset() is None else 'with'} time zone", value.isoformat()
    if isinstance(value, datetime.date):
        return "date", value.isoformat()
    if isinstance(value, bytes):
        return "bytea", rf"\x{value.hex()}"
    return ("jsonb", as_json(value)) if isinstance(value, dict | list) else ("text", as_text(value))


def _without_nul(value: Any) -> Any:
    """Return plain data with U+FFFD for each NUL, which neither text nor jsonb can hold."""
    if isinstance(value, dict):
        return {_without_nul(name): _without_nul(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_nul(each) for each in value]
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value
