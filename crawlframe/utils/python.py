"""Small helpers for text, collections and functions."""

from __future__ import annotations

import gc
import inspect
import re
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial, wraps
from typing import Any
from weakref import WeakKeyDictionary


def to_unicode(text: str | bytes, encoding: str | None = None, errors: str = "strict") -> str:
    if isinstance(text, bytes):
        return text.decode(encoding or "utf-8", errors)
    return _require_str(text)


def to_bytes(text: str | bytes, encoding: str | None = None, errors: str = "strict") -> bytes:
    return text if isinstance(text, bytes) else _require_str(text).encode(encoding or "utf-8", errors)


def _require_str(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"Expected str or bytes, not {type(text).__name__}")
    return text


def global_object_name(obj: Any) -> str:
    """Return the dotted path of a class or function."""
    return f"{obj.__module__}.{obj.__qualname__}"


def unique(list_: Iterable[Any], key: Callable[[Any], Hashable] = lambda each: each) -> list[Any]:
    """Keep, in order, the first value with each key."""
    firsts: dict[Hashable, Any] = {}
    for each in list_:
        firsts.setdefault(key(each), each)
    return list(firsts.values())


def garbage_collect() -> None:
    gc.collect()


def is_listlike(x: object) -> bool:
    return isinstance(x, Iterable) and not isinstance(x, str | bytes)


def without_none_values(iterable: Any) -> Any:
    if isinstance(iterable, Mapping):
        return {key: value for key, value in iterable.items() if value is not None}
    return type(iterable)(each for each in iterable if each is not None)


def binary_is_text(data: bytes) -> bool:
    """Return whether the bytes have no control character that text lacks."""
    if not isinstance(data, bytes):
        raise TypeError(f"Expected bytes, not {type(data).__name__}")
    return re.search(rb"[\x01-\x08\x0b\x0c\x0e-\x1f]", data) is None


def re_rsearch(pattern: str | re.Pattern[str], text: str, chunk_size: int = 1024) -> tuple[int, int] | None:
    """Return the span of the last match, or None."""
    last = deque(re.finditer(pattern, text), maxlen=1)
    return last[0].span() if last else None


def memoizemethod_noargs(method: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Decorate a method so that it runs once for each instance."""
    results: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    @wraps(method)
    def once(self: Any) -> Any:
        if self not in results:
            results[self] = method(self)
        return results[self]

    return once


def get_func_args_dict(func: Callable[..., Any], stripself: bool = False) -> dict[str, inspect.Parameter]:
    """Return the parameters by name, without those that a `partial` has filled in."""
    if not callable(func):
        raise TypeError(f"Expected a callable, not {type(func).__name__}")
    try:
        parameters = inspect.signature(func).parameters
    except ValueError:
        return {}
    filled = {*(func.keywords if isinstance(func, partial) else ()), *["self"] * stripself}
    return {name: parameter for name, parameter in parameters.items() if name not in filled}


def get_func_args(func: Callable[..., Any], stripself: bool = False) -> list[str]:
    return list(get_func_args_dict(func, stripself))


def get_spec(func: Callable[..., Any]) -> tuple[list[str], dict[str, Any]]:
    """Return the names of the required parameters, and the defaults of the others."""
    named = [each for each in get_func_args_dict(func).values() if each.kind is each.POSITIONAL_OR_KEYWORD]
    defaults = {each.name: each.default for each in named if each.default is not each.empty}
    return [each.name for each in named if each.name not in defaults], defaults
