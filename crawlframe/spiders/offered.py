"""Members of `Spider` that stand back where a program has a use of its own for their name."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

_M = TypeVar("_M")

_this_thread = threading.local()


@contextmanager
def building() -> Iterator[None]:
    """Mark the time in which a crawler builds its spider, whose constructor is to find only its arguments."""
    before, _this_thread.is_building = is_building(), True
    try:
        yield
    finally:
        _this_thread.is_building = before


def is_building() -> bool:
    return getattr(_this_thread, "is_building", False)


def is_withheld(spider: Any, name: str) -> bool:
    """Return whether the name is that of an offered member which this spider does not have."""
    return isinstance(inspect.getattr_static(spider, name, None), _Offered) and not hasattr(spider, name)


def offered(is_due: Callable[[Any], bool]) -> Callable[[_M], _M]:
    """Decorate a method or property that a spider has only while `is_due(spider)`."""

    def decorate(member: _M) -> _M:
        return cast(_M, _Offered(member, is_due))

    return decorate


class _Offered:
    """A descriptor that gives way to an attribute of the instance, and to any other base class."""

    def __init__(self, member: Any, is_due: Callable[[Any], bool]) -> None:
        self._member = member
        self._is_due = is_due

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, spider: Any, cls: type) -> Any:
        name, later_bases = self._name, cls.__mro__[cls.__mro__.index(self._owner) + 1 :]
        if any(name in vars(base) for base in later_bases):
            return getattr(super(self._owner, cls if spider is None else spider), name)
        if spider is not None and not self._is_due(spider):
            raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r} at this point")
        return self._member.__get__(spider, cls)
