"""Small helpers of `scrapy.utils` that were never documented, and that projects import all the same."""

from __future__ import annotations

import gc
import hashlib
from collections import OrderedDict
from collections.abc import AsyncIterable, Callable, Container, Hashable, Iterable, Mapping
from functools import wraps
from typing import IO, Any

from twisted.internet.defer import Deferred, DeferredList
from twisted.internet.task import cooperate
from twisted.internet.threads import deferToThread

from crawlframe.waiting import as_deferred

_CHUNK_BYTES = 1 << 16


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


def md5sum(file: IO[bytes]) -> str:
    """Hash a file from its current position on."""
    digest = hashlib.md5(usedforsecurity=False)
    while chunk := file.read(_CHUNK_BYTES):
        digest.update(chunk)
    return digest.hexdigest()


async def collect_asyncgen(result: AsyncIterable[Any]) -> list[Any]:
    return [each async for each in result]


def mustbe_deferred(f: Callable[..., Any], *args: Any, **kw: Any) -> Deferred[Any]:
    """Call a function, and give whatever it returns, raises or has to be awaited for as a Deferred."""
    return Deferred.fromCoroutine(_call(f, args, kw))


async def _call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return await as_deferred(function(*args, **kwargs))


def parallel(iterable: Iterable[Any], count: int, callable: Callable[..., Any], *args: Any, **named: Any) -> Any:
    """Call a function with each value, while no more than `count` of the Deferreds that it gives are pending."""
    calls = (callable(each, *args, **named) for each in iterable)
    return DeferredList([cooperate(calls).whenDone() for _ in range(count)])


def defers(func: Callable[..., Any]) -> Callable[..., Deferred[Any]]:
    return wraps(func)(lambda *args, **kwargs: mustbe_deferred(func, *args, **kwargs))


def inthread(func: Callable[..., Any]) -> Callable[..., Deferred[Any]]:
    return wraps(func)(lambda *args, **kwargs: deferToThread(func, *args, **kwargs))


class LocalCache(OrderedDict[Any, Any]):
    """A dict that forgets its oldest keys beyond a limit."""

    def __init__(self, limit: int | None = None) -> None:
        super().__init__()
        self.limit = limit

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        if self.limit and len(self) > self.limit:
            self.popitem(last=False)


class SequenceExclude:
    """Contains everything that is not in `seq`."""

    def __init__(self, seq: Container[Any]) -> None:
        self.seq = seq

    def __contains__(self, item: object) -> bool:
        return item not in self.seq
