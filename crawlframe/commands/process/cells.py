"""From the text of a cell or an element back to its value."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

_NUMBER = re.compile(r"[-+]?(?:\d+(?P<fraction>\.\d*)?|(?P<only_fraction>\.\d+))(?P<exponent>[eE][-+]?\d{1,3})?")
_NO_VALUE = ("", "None")  # what CSV and XML have for None


def nested(cell: str) -> Any:
    """Give the list or object that a feed would write as exactly this cell, or else the text."""
    if cell[:1] not in ("[", "{") or cell[-1] not in "]}":
        return cell
    for read, write in ((json.loads, _as_json), (_from_python, repr)):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = read(cell)
            if isinstance(value, dict | list) and write(value) == cell and not _would_be_joined(value):
                return value
    return cell


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _from_python(cell: str) -> Any:
    """This is how Scrapy writes a nested value, and crawlframe without FEED_EXPORT_STRICT_VALUES."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        value = ast.literal_eval(cell)
    _as_json(value)  # only plain data
    return value


def _would_be_joined(value: Any) -> bool:
    is_texts = isinstance(value, list) and all(isinstance(each, str) for each in value)
    return is_texts and (len(value) < 2 or not any("," in each for each in value))


def _number(text: str) -> Any:
    if not (found := _NUMBER.fullmatch(text.strip())):
        raise ValueError("a number such as 1234.5")
    if not any(found.groups()):
        return int(text)
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def _boolean(text: str) -> bool:
    if (word := text.strip().lower()) not in ("true", "false", "1", "0"):
        raise ValueError("true or false")
    return word in ("true", "1")


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("JSON") from None


def _list(text: str) -> list[Any]:
    return value if isinstance(value := nested(text), list) else text.split(",") if text else []


def _optional(read: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: None if text.strip() in _NO_VALUE else read(text)


# For --type. Each raises a ValueError that says what it needs.
TYPES: dict[str, Callable[[str], Any]] = {
    "boolean": _optional(_boolean),
    "json": _optional(_json),
    "list": _list,
    "number": _optional(_number),
    "text": str,
}
