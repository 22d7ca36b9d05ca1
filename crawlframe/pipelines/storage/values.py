"""An item as plain data, and as JSON. The result for the same content is the same in every process."""

from __future__ import annotations

import base64
import datetime
import enum
import json
import math
import sys
from collections import deque
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from crawlframe._internal.valuetypes import forms_of

MAX_DEPTH = 100  # MongoDB's limit. It also ends a cycle

_NATIVE = (Decimal, datetime.date)  # MongoDB has types for these, so only `as_json` makes them plain
_UNCHANGED = frozenset({int, bool, type(None), bytes, Decimal, datetime.datetime})


class Unstorable(ValueError):
    """An item, or a value in it, that a store has no form for."""


def plain_fields(item: Any) -> dict[str, Any]:
    """Copy an item into dicts with text keys, lists and single values. Those of unknown types stay as they are."""
    fields = _plain(item, 0)
    if type(fields) is not dict:
        raise Unstorable(f"a {type(item).__name__} is not an item")
    return fields


def _plain(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind is str:
        return value if value.isascii() else _well_formed(value)
    if kind in _UNCHANGED or kind is float:
        return value
    if depth >= MAX_DEPTH:
        raise Unstorable(f"it is nested over {MAX_DEPTH} levels deep, or contains itself")
    depth += 1
    if kind is dict or isinstance(value, Mapping):
        fields = {as_text(_plain(name, depth)): _plain(each, depth) for name, each in value.items()}
        if len(fields) < len(value):
            raise Unstorable('two of its fields have the same name as text, as 1 and "1" do')
        return fields
    if isinstance(value, list | tuple | deque):
        return [_plain(each, depth) for each in value]
    if isinstance(value, set | frozenset):
        return sorted((_plain(each, depth) for each in value), key=_set_order)
    if (plain := forms_of(value).plain) and (isinstance(value, enum.Enum) or not isinstance(value, _NATIVE)):
        return _plain(plain(value), depth)
    if isinstance(value, str):
        return _well_formed(str(value))
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    from itemadapter import ItemAdapter  # slow to import

    return _plain(dict(ItemAdapter(value)), depth - 1) if ItemAdapter.is_item(value) else value


def _well_formed(text: str) -> str:
    """Replace half a surrogate pair, as in an emoji that a site's JSON has cut in two. UTF-8 has no form for it."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _set_order(value: Any) -> tuple[int, Any]:
    is_number = isinstance(value, int | float | Decimal) and value == value
    return (0, value) if is_number else (1, as_text(value)) if isinstance(value, str) else (2, as_json(value))


def _json_value(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, _NATIVE) and (plain := forms_of(value).plain):
        return str(plain(value))
    bson = sys.modules.get("bson")
    if bson and isinstance(value, bson.ObjectId | bson.Decimal128):
        return str(value)
    raise Unstorable(f"it holds a value of the type {type(value).__name__}")


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


_ENCODERS = {
    sort: json.JSONEncoder(
        ensure_ascii=False, allow_nan=False, sort_keys=sort, separators=(",", ":"), default=_json_value
    ).encode
    for sort in (False, True)
}


def as_json(value: Any, *, sort: bool = True) -> str:
    """Write plain data as strict JSON, in which NaN and the infinities are null."""
    try:
        return _ENCODERS[sort](value)
    except ValueError:
        return _ENCODERS[sort](_finite(value))


def as_text(value: Any) -> str:
    """Return plain data as a name or key: what is text in JSON without its quotes, and anything else as JSON."""
    if type(value) is str:
        return value
    text = as_json(value)
    return text[1:-1] if text.startswith('"') else text
