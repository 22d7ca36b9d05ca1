"""Values that a format cannot hold: knowing them, and naming the field that has one."""

from __future__ import annotations

import re
import types
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from crawlframe.exporters.base import nested_fields

# How far into nested values the culprit is looked for. A value may contain itself.
_DEEPEST = 10


class UnwritableValue(TypeError, ValueError):
    """An item has a value that the format cannot hold. The message names its field."""


class UnwritableText(UnicodeEncodeError):
    """An item has text that the encoding cannot hold. The message names its field."""

    def __str__(self) -> str:
        return self.reason


@lru_cache(maxsize=256)
def slip_behind(kind: type) -> str | None:
    """Return what was probably forgotten, for a class whose objects are not data."""
    from lxml.etree import _Element
    from parsel import Selector, SelectorList

    slips: list[tuple[Any, str]] = [
        (SelectorList, "missing .get() or .getall()?"),
        (Selector, "missing .get()?"),
        (_Element, "missing .text?"),
        (re.Match, "missing .group()?"),
        (Awaitable, "missing await?"),
        (Iterator, "missing list()?"),
        ((types.MethodType, types.FunctionType, types.BuiltinFunctionType), "missing ()?"),
    ]
    return next((slip for kinds, slip in slips if issubclass(kind, kinds)), None)


def require_data(value: Any) -> None:
    """Raise for an object whose text would only be its class and its address."""
    kind: Any = type(value)
    if slip_behind(kind) or (kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__):
        raise TypeError("it has no text form")


def name_the_field(error: Exception, fields: Iterable[tuple[Any, Any]], attempt: Callable[[Any], object]) -> Exception:
    """Return what to raise for an item that could not be written. `attempt` tries one value by itself."""
    found = _find(((str(name), value) for name, value in fields), attempt, _DEEPEST)
    if found is None:
        return error
    path, value, cause = found
    if isinstance(cause, UnicodeEncodeError):
        advice = "half of a surrogate pair" if cause.encoding.startswith("utf") else "see FEED_EXPORT_ENCODING"
        reason = f"{path} has a character that the feed's encoding lacks ({advice})"
        return UnwritableText(cause.encoding, cause.object, cause.start, cause.end, reason)
    if isinstance(value, bytes):
        return UnwritableValue(f"{path} is bytes: missing .decode()?")
    kind = type(value).__name__
    article = "an" if kind.lstrip("_")[:1].lower() in "aeio" else "a"
    reason = "it is nested too deeply, or contains itself" if isinstance(cause, RecursionError) else str(cause)
    return UnwritableValue(f"{path} is {article} {kind}: {slip_behind(type(value)) or reason}")  # type: ignore[arg-type]


def _find(
    fields: Iterable[tuple[str, Any]], attempt: Callable[[Any], object], depth: int
) -> tuple[str, Any, Exception] | None:
    for path, value in fields:
        try:
            attempt(value)
        except Exception as error:
            is_bottomless = not depth or isinstance(error, RecursionError) or "Circular" in str(error)
            inner = None if is_bottomless else _find(_parts(path, value), attempt, depth - 1)
            return inner or (path, value, error)
    return None


def _parts(path: str, value: Any) -> Iterable[tuple[str, Any]]:
    if type(value) in (list, tuple, set, frozenset):
        return ((f"{path}[]", each) for each in value)
    return ((f"{path}.{name}", each) for name, each in nested_fields(value) or ())


def cause_of(error: Exception) -> str:
    """Say in one line why an item was not written."""
    if isinstance(error, UnwritableValue | UnwritableText):
        return str(error)
    return ": ".join(filter(None, [*getattr(error, "__notes__", ())[:1], type(error).__name__, str(error)]))


def pack_item(item: Any, pack: Callable[[Any], bytes]) -> bytes:
    """Turn an item into bytes on its way to a feed. `pack` takes any dict too."""
    try:
        return pack(item)
    except Exception as error:
        raise name_the_field(error, nested_fields(item) or (), lambda value: pack({"": value})) from None
