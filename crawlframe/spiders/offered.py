"""Members of `Spider` that stand back where a program has a use of its own for their name."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

_M = TypeVar("_M")

_is_building = ContextVar("is_building", default=False)


@contextmanager
def building() -> Iterator[None]:
    """A crawler builds its spider, whose constructor is to find only the arguments that it was given."""
    token = _is_building.set(True)
    try:
        yield
    finally:
        _is_building.reset(token)


def offered(is_due: Callable[[Any, str], bool]) -> Callable[[_M], _M]:
    """Decorate a method or property that a spider has only while `is_due(spider, name)`."""

    def decorate(member: _M) -> _M:
        return cast(_M, _Offered(member, is_due))

    return decorate


class _Offered:
    """It gives way to an attribute of the instance, to any other base class, and to code that asks if it exists."""

    def __init__(self, member: Any, is_due: Callable[[Any, str], bool]) -> None:
        self._member = member
        self._is_due = is_due

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, spider: Any, cls: type) -> Any:
        name, later_bases = self._name, cls.__mro__[cls.__mro__.index(self._owner) + 1 :]
        if any(name in vars(base) for base in later_bases):
            return getattr(super(self._owner, cls if spider is None else spider), name)
        if spider is not None and (_is_building.get() or not self._is_due(spider, name)):
            raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r} at this point")
        from crawlframe.spiders.uses import uses_in_spider

        if name in uses_in_spider(cls).probed:
            raise AttributeError(
                f"{cls.__name__!r} object has no attribute {name!r}. Its code asks for that name with getattr or "
                f"hasattr, so it does not inherit Spider.{name}"
            )
        return self._member.__get__(spider, cls)
