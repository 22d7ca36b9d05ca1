"""Telling whether a value has been changed in place, by a digest of all that it holds."""

from __future__ import annotations

import io
import pickle
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from hashlib import blake2b
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any, NamedTuple
from uuid import UUID

_UNCHANGEABLE = (
    *(NoneType, int, float, complex, str, bytes, frozenset, range, date, time, timedelta, Decimal, UUID, Enum),
    *(PurePath, re.Pattern, type, FunctionType, BuiltinFunctionType, MethodType, ModuleType),
)
# Their objects are machinery, such as a link extractor or a timer. What changes in them is not the spider's data.
_FRAMEWORKS = ("crawlframe", "twisted", "asyncio")
_PROTOCOL = 5


class Digest(NamedTuple):
    value: bytes
    size: int  # of what was hashed


def can_change(value: Any) -> bool:
    """Return whether a value can hold data that is changed in place."""
    cls: Any = type(value)
    return not issubclass(cls, _UNCHANGEABLE) and not _is_machinery(cls)


@cache
def _is_machinery(cls: type) -> bool:
    is_data = issubclass(cls, Mapping) or cls.__module__.startswith("crawlframe.loader")
    return not is_data and any(str(base.__module__).partition(".")[0] in _FRAMEWORKS for base in cls.__mro__)


def digest_of(value: Any) -> Digest:
    """Return a digest that is the same in any process. A part that cannot be pickled counts by its class alone."""
    for ignores_identity in (True, False):  # a value that holds itself needs the second way
        with suppress(Exception):
            hasher = _Hasher()
            pickler = _Pickler(hasher, _PROTOCOL)
            pickler.fast = ignores_identity
            pickler.dump(value)
            return Digest(hasher.hash.digest(), hasher.size)
    return Digest(b"", 0)


class _Hasher:
    def __init__(self) -> None:
        self.hash = blake2b(digest_size=16)
        self.size = 0

    def write(self, data: Any) -> None:
        self.hash.update(data)
        self.size += memoryview(data).nbytes


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if obj is str:
            return NotImplemented
        if isinstance(obj, type | FunctionType | BuiltinFunctionType):
            return str, (obj.__qualname__,)
        cls: Any = type(obj)
        position = None
        with suppress(Exception):
            if isinstance(obj, io.IOBase) and not isinstance(obj, io.BytesIO | io.StringIO):
                position = obj.tell()
            elif not _is_machinery(cls) and isinstance(parts := obj.__reduce_ex__(_PROTOCOL), tuple):
                return parts
        return str, (f"{cls.__qualname__} {position}",)
