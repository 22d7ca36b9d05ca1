"""Reading and changing the fields of any type of item, by paths such as `author.name`.

A path goes through nested objects, and through each element of a list. The item itself is changed in place, unless it
is frozen. What is nested in it is copied first, since items often share such values.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from itemadapter import ItemAdapter

EVERY = "*"
ABSENT: Any = object()

Change = Callable[[Any], Any]

_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})
_LISTS = (list, tuple, set, frozenset)


class Refused(Exception):
    """An item cannot take a value."""


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """Return the fields of an item or a nested object. Other values have none."""
    if type(value) in _SCALARS:
        return None
    if isinstance(value, Mapping):
        return value
    return ItemAdapter(value) if ItemAdapter.is_item(value) else None


def is_blank(value: Any) -> bool:
    """Return whether a value is missing or empty. Zero and False are not."""
    if isinstance(value, str | bytes):
        return not value.strip()
    if isinstance(value, _LISTS):
        return all(map(is_blank, value))
    return value is None or value is ABSENT or (isinstance(value, Mapping) and not value)


def _split(fields: Mapping[Any, Any], path: str) -> tuple[str, str]:
    """Return a path's first name and its rest. A field whose own name has a dot comes first."""
    name, _, rest = (path, "", "") if path in fields else path.partition(".")
    return name, rest


def _get(fields: Mapping[Any, Any], name: Any) -> Any:
    try:
        return fields[name] if name in fields else ABSENT  # noqa: SIM401
    except AttributeError:  # declared, and never set
        return ABSENT


def value_at(value: Any, path: str) -> Any:
    """Return what is at a path, or ABSENT. A path through a list gives a list."""
    if not path or path == EVERY:
        return value
    if isinstance(value, _LISTS):
        return [found for each in value if (found := value_at(each, path)) is not ABSENT] or ABSENT
    if (fields := fields_of(value)) is None:
        return ABSENT
    name, rest = _split(fields, path)
    return value_at(_get(fields, name), rest)


def scalars(value: Any) -> Iterator[Any]:
    """Yield the scalars in a value, however deep."""
    if isinstance(value, _LISTS):
        for each in value:
            yield from scalars(each)
    elif (fields := fields_of(value)) is not None:
        for name in fields:
            yield from scalars(_get(fields, name))
    elif value is not ABSENT:
        yield value


def change_at(value: Any, path: str, change: Change, *, in_place: bool = True) -> Any:
    """Return a value with `change` applied to each scalar at or below a path. The same object is no change."""
    if isinstance(value, _LISTS):
        changed = [change_at(each, path, change, in_place=False) for each in value]
        if all(new is old for new, old in zip(changed, value, strict=True)):
            return value
        return getattr(value, "_make", type(value))(changed)
    if (fields := fields_of(value)) is None:
        return value if path or value is ABSENT else change(value)
    name, rest = _split(fields, path)
    for each in list(fields) if name in ("", EVERY) else [name]:
        old = _get(fields, each)
        if (new := change_at(old, rest, change, in_place=False)) is not old:
            value, in_place = _with(value, each, new, in_place=in_place), True
    return value


def put_at(owner: Any, path: str, value: Any, *, in_place: bool = True) -> Any:
    """Set a value, and make the nested objects that lead to it. ABSENT removes it."""
    if isinstance(owner, list | tuple):
        return [put_at(each, path, value, in_place=False) for each in owner]
    if (fields := fields_of(owner)) is None:
        raise Refused(f"{owner!r:.60} is not an object, so it cannot hold {path!r}")
    name, rest = _split(fields, path)
    inner = _get(fields, name)
    if value is ABSENT and value_at(inner, rest) is ABSENT:
        return owner
    if rest:
        value = put_at({} if inner is ABSENT or inner is None or inner == "" else inner, rest, value, in_place=False)
    return _with(owner, name, value, in_place=in_place)


def _with(owner: Any, name: Any, value: Any, *, in_place: bool) -> Any:
    if not ItemAdapter.is_item(owner):  # a mapping that may be read-only
        owner = dict(owner)
    elif not in_place or _is_frozen(owner):
        owner = owner.copy() if isinstance(owner, Mapping) and hasattr(owner, "copy") else copy.copy(owner)
    adapter, kind = ItemAdapter(owner), type(owner).__name__
    try:
        if value is ABSENT and isinstance(owner, Mapping):
            del adapter[name]
            return owner
        value = None if value is ABSENT else value  # the other types cannot lack a field
        if _is_frozen(owner) and name in adapter.field_names():
            object.__setattr__(owner, name, value)
        else:
            adapter[name] = value
    except KeyError:
        raise Refused(f"{kind} has no field {name!r}. Declare it in that class") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise Refused(f"{kind} does not take {value!r:.60} for {name!r}: {error}") from None
    return owner


def _is_frozen(owner: Any) -> bool:
    kind = type(owner)
    return kind is not dict and bool(
        getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
        or getattr(kind, "model_config", {}).get("frozen")
        or getattr(kind.__setattr__, "__name__", "") == "_frozen_setattrs"  # attrs
    )
