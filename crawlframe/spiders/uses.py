"""Finding the spider attributes that a user's code has a use of its own for.

Spiders had `on_error`, `crawldir` or `pause` before these names meant anything here. Such a spider gives itself away
by what its code does with them: it passes `self.on_error` as an errback, or asks `getattr(self, "pause", 1)`.
"""

from __future__ import annotations

import dis
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe.components import is_built_in
from crawlframe.utils.misc import load_object

if TYPE_CHECKING:
    from crawlframe.settings import BaseSettings

_TABLES = ("DOWNLOADER_MIDDLEWARES", "EXTENSIONS", "ITEM_PIPELINES", "SPIDER_MIDDLEWARES")
# What code outside a spider calls it.
_SPIDER = frozenset({"spider", "_spider", "spidercls"})
# These can stand between the load of an object and the load of its attribute.
_FILLERS = ("COPY", "DUP_TOP", "EXTENDED_ARG", "NOP")


class Uses(NamedTuple):
    read: frozenset[str] = frozenset()  # in any way
    probed: frozenset[str] = frozenset()  # by `getattr` or `hasattr`, whose answer a new attribute would change


def combined(uses: Iterable[Uses]) -> Uses:
    return Uses(*(frozenset().union(*names) for names in zip(*uses, strict=True)))


@lru_cache(maxsize=256)
def uses_in_spider(cls: type) -> Uses:
    owners = _SPIDER | {"self", "cls", "__class__", *(base.__name__ for base in cls.__mro__)}
    return _uses_in(_members(cls), owners)


def uses_in_components(settings: BaseSettings) -> Uses:
    members: list[Any] = []
    for path in (path for table in _TABLES for path, order in settings.getdict(table).items() if order is not None):
        with suppress(Exception):  # it is reported when the component is built
            members += _members(load_object(path))
    return uses_outside(members)


def uses_outside(functions: Iterable[Any]) -> Uses:
    return _uses_in(functions, _SPIDER)


def _members(cls: type) -> list[Any]:
    return [member for base in cls.__mro__ if not is_built_in(base) for member in vars(base).values()]


def _uses_in(members: Iterable[Any], owners: frozenset[str]) -> Uses:
    seen: set[int] = set()
    return combined(_uses_in_code(code, owners) for member in members for code in _code_of(member, seen))


def _code_of(member: Any, seen: set[int]) -> Iterator[CodeType]:
    """Give a function's code, with that of the functions that it holds or wraps."""
    if id(member) in seen:
        return
    inner: list[Any] = []
    if isinstance(member, CodeType):
        yield member
        inner += member.co_consts
    elif isinstance(member, FunctionType):
        inner.append(member.__code__)
        for cell in member.__closure__ or ():
            with suppress(ValueError):  # an empty one
                inner.append(cell.cell_contents)
    elif isinstance(member, MethodType | classmethod | staticmethod):
        inner.append(member.__func__)
    elif isinstance(member, partial | cached_property):
        inner.append(member.func)
    elif isinstance(member, property):
        inner.append(member.fget)
    seen.add(id(member))
    for each in inner:
        yield from _code_of(each, seen)


def _uses_in_code(code: CodeType, owners: frozenset[str]) -> Uses:
    read, probed = set(), set()
    can_probe = "getattr" in code.co_names or "hasattr" in code.co_names
    for before, step in pairwise(each for each in dis.get_instructions(code) if each.opname not in _FILLERS):
        if "LOAD" not in before.opname or before.opname == "LOAD_CONST":
            continue
        # From Python 3.13 on, one instruction can load two variables.
        if (before.argval[-1] if isinstance(before.argval, tuple) else before.argval) not in owners:
            continue
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            read.add(step.argval)
        elif can_probe and step.opname == "LOAD_CONST" and isinstance(step.argval, str):
            probed.add(step.argval)
    return Uses(frozenset(read | probed), frozenset(probed))
