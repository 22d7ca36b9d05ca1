"""Finding memory leaks: which requests, responses, items, selectors and spiders are alive, and since when.

Tracking starts when this module is imported, so other crawls pay nothing for it. Objects that are alive by then are
counted from that moment.
"""

from __future__ import annotations

import gc
from collections.abc import Iterable
from time import monotonic
from types import NoneType
from typing import Any
from weakref import WeakKeyDictionary

from crawlframe.http import Request, Response
from crawlframe.item import Item
from crawlframe.selector import Selector
from crawlframe.spiders import Spider

__all__ = ["NoneType", "format_live_refs", "get_oldest", "iter_all", "live_refs", "object_ref", "print_live_refs"]

# For each class, its live objects with their times of birth, oldest first.
live_refs: WeakKeyDictionary[type, WeakKeyDictionary[Any, float]] = WeakKeyDictionary()


class object_ref:
    """Inherit from this to have the objects of your own class tracked."""

    __slots__ = ()

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Any:
        return _tracked(object.__new__(cls))


def format_live_refs(ignore: Any = NoneType) -> str:
    """Return a line for each class, but for `ignore` and its subclasses."""
    lines = ["Live References", ""]
    for cls, births in sorted(live_refs.items(), key=lambda entry: entry[0].__name__):
        if (times := list(births.values())) and not issubclass(cls, ignore):
            lines.append(f"{cls.__name__:<30} {len(times):6}   oldest: {int(monotonic() - times[0])}s ago")
    return "\n".join(lines) + "\n"


def print_live_refs(ignore: Any = NoneType) -> None:
    print(format_live_refs(ignore))


def iter_all(class_name: str) -> Iterable[Any]:
    """Return the live objects of the classes of that name, oldest first."""
    found = [entry for cls, births in live_refs.items() if cls.__name__ == class_name for entry in births.items()]
    return [each for each, _ in sorted(found, key=lambda entry: entry[1])]


def get_oldest(class_name: str) -> Any:
    return next(iter(iter_all(class_name)), None)


def _tracked(new: Any) -> Any:
    if type(new) not in live_refs:
        live_refs[type(new)] = WeakKeyDictionary()
    if type(new).__hash__ is not None:  # a dataclass may have none
        live_refs[type(new)][new] = monotonic()
    return new


def _track_new_objects(base: Any) -> None:
    def __new__(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _tracked(super(base, cls).__new__(cls))

    __new__.__wrapped__ = base.__init__  # type: ignore[attr-defined]  # so the class keeps its signature
    base.__new__ = staticmethod(__new__)


def _start() -> None:
    bases = (Item, Request, Response, Selector, Spider)
    for base in bases:
        _track_new_objects(base)
    for existing in gc.get_objects():
        if issubclass(type(existing), bases):
            _tracked(existing)


_start()
