"""Typed columns for items that have no schema: finding the one Arrow type that holds all values of a field."""

from __future__ import annotations

import datetime
import json
from base64 import b64encode
from collections.abc import Callable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from crawlframe._internal.valuetypes import forms_of
from crawlframe.exporters.base import is_listlike, nested_fields
from crawlframe.exporters.json import with_nulls
from crawlframe.exporters.values import require_data, slip_behind

# A dict with more names than this, over all items, is no record but a lookup table.
MAX_MEMBERS = 256
# Readers of Parquet limit how deep a schema is.
MAX_DEPTH = 16
MAX_DIGITS = 76  # of Arrow's widest decimal

_KEPT = frozenset({type(None), bool, int, float, bytes, datetime.date})
_LONGEST_SPAN = datetime.timedelta(microseconds=2**63 - 1)
_WHOLE = frozenset({"int", "long"})  # an int is one that a float holds exactly

Convert = Callable[[Any], Any] | None  # None: Arrow takes the value as it is


def plain(value: Any) -> Any:
    """Return a copy of a value in the types that `Shape` knows. Raise if it is not data."""
    kind = type(value)
    if kind in _KEPT:
        return value
    if kind is str:  # UTF-8 has no form for half a surrogate pair
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if kind is list:
        return [plain(each) for each in value]
    if (fields := nested_fields(value)) is not None:
        return plain_fields(list(fields))
    if isinstance(value, datetime.datetime):
        return value if value.utcoffset() is None else value.astimezone(datetime.UTC)
    if isinstance(value, Decimal):
        return value if value.is_finite() else float(value)
    if kind is datetime.time and value.tzinfo is None:
        return value
    if kind is datetime.timedelta and abs(value) < _LONGEST_SPAN:
        return value
    return plain(_simpler(value))


def plain_fields(fields: list[tuple[Any, Any]]) -> dict[str, Any]:
    copy = {as_text(plain(name)): plain(value) for name, value in fields}
    if len(copy) < len(fields):
        raise ValueError('two of its fields have the same name as text, as 1 and "1" do')
    return copy


def _simpler(value: Any) -> Any:
    if form := forms_of(value).plain:
        return form(value)
    if isinstance(value, str):
        return "".join([value, ""])
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if is_listlike(value) and not slip_behind(type(value)):  # type: ignore[arg-type]
        return list(value)
    require_data(value)
    return "".join([str(value), ""])


def _scalar_text(value: Any) -> str:
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, default=_scalar_text)


def as_text(value: Any) -> str:
    """Return a plain value as it stands in a column of text."""
    if type(value) is str:
        return value
    return with_nulls(_ENCODER, value) if isinstance(value, dict | list | bool) else _scalar_text(value)


class Shape:
    """What the values of one field have been so far."""

    def __init__(self, depth: int = 0) -> None:
        self._depth = depth
        self._kinds: set[Any] = set()
        self._digits = self._scale = 0  # before and after the point
        self._element: Shape | None = None
        self._members: dict[str, Shape] = {}

    def note(self, value: Any) -> None:
        """Take a plain value into account."""
        kind: Any = type(value)
        if value is None or str in self._kinds:
            return
        if kind is int:
            kind = "int" if abs(value) <= 2**53 else "long" if -(2**63) <= value < 2**63 else Decimal
        if kind is Decimal:
            number = Decimal(value)
            self._digits = max(self._digits, number.adjusted() + 1)
            self._scale = max(self._scale, -int(number.as_tuple().exponent))
        elif isinstance(value, datetime.datetime):
            kind = "naive" if value.utcoffset() is None else "aware"
        elif kind is list or kind is dict:
            kind = kind if self._depth < MAX_DEPTH and self._note_parts(value) else str
        self._kinds.add(kind)

    def _note_parts(self, value: list[Any] | dict[str, Any]) -> bool:
        if isinstance(value, list):
            self._element = self._element or Shape(self._depth + 1)
            for each in value:
                self._element.note(each)
            return True
        for name, each in value.items():
            if name not in self._members:
                if len(self._members) >= MAX_MEMBERS:
                    return False
                self._members[name] = Shape(self._depth + 1)
            self._members[name].note(each)
        return True

    def width(self) -> int:
        """Return about how many columns of Parquet it takes."""
        return sum(part.width() for part in (self._element, *self._members.values()) if part) or 1

    def arrow(self, pa: Any) -> tuple[Any, Convert]:
        """Return its type, and how a value that is not None is made to fit. With no common type, that is text."""
        kinds = self._kinds
        if kinds == {list} and self._element is not None:
            element, convert = self._element.arrow(pa)
            return pa.list_(element), convert and (lambda values: [_fit(each, convert) for each in values])
        if kinds == {dict} and self._members:
            fields, convert = record(self._members, pa)
            return pa.struct(fields), convert
        if (scalar := self._scalar_type(pa)) is not None:
            return scalar, None
        return pa.string(), as_text

    def _scalar_type(self, pa: Any) -> Any:
        kinds = self._kinds
        if not kinds:
            return pa.null()
        if kinds <= _WHOLE:
            return pa.int64()
        if kinds <= {"int", float}:
            return pa.float64()
        if kinds <= _WHOLE | {Decimal}:
            digits = max(self._digits, 19) + self._scale  # 19 for any integer
            return (
                None if digits > MAX_DIGITS else (pa.decimal256 if digits > 38 else pa.decimal128)(digits, self._scale)
            )
        types = {
            bool: pa.bool_(),
            bytes: pa.binary(),
            datetime.date: pa.date32(),
            datetime.time: pa.time64("us"),
            datetime.timedelta: pa.duration("us"),
            "naive": pa.timestamp("us"),
            "aware": pa.timestamp("us", "UTC"),
        }
        return types.get(next(iter(kinds))) if len(kinds) == 1 else None


def _fit(value: Any, convert: Convert) -> Any:
    return value if value is None or convert is None else convert(value)


def record(members: dict[str, Shape], pa: Any) -> tuple[list[tuple[str, Any]], Convert]:
    """Return the names and types of a dict's members, and how such a dict is made to fit them."""
    found = {name: shape.arrow(pa) for name, shape in members.items()}
    converts = {name: convert for name, (_, convert) in found.items() if convert}

    def fit(values: dict[str, Any]) -> dict[str, Any]:
        return {name: _fit(each, converts.get(name)) for name, each in values.items()}

    return [(name, kind) for name, (kind, _) in found.items()], fit if converts else None
