"""Going between Deferreds, coroutines and asyncio futures."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater

from crawlframe.waiting import as_deferred, get_reactor, reactor_loop, wait_for


def deferred_from_coro(o: Any) -> Any:
    """Give a Deferred for anything awaitable, and any other value as it is."""
    return as_deferred(o) if isinstance(o, Awaitable) and not isinstance(o, Deferred) else o


def deferred_f_from_coro_f(coro_f: Callable[..., Awaitable[Any]]) -> Callable[..., Deferred[Any]]:
    """Make a coroutine function return a Deferred."""

    @wraps(coro_f)
    def returning_deferred(*args: Any, **kwargs: Any) -> Deferred[Any]:
        return as_deferred(coro_f(*args, **kwargs))

    return returning_deferred


def deferred_to_future(d: Deferred[Any]) -> asyncio.Future[Any]:
    loop = reactor_loop()
    if loop is None:
        raise RuntimeError("A Deferred can become a future only under the asyncio reactor")
    return d.asFuture(loop)


def maybe_deferred_to_future(d: Deferred[Any]) -> Deferred[Any] | asyncio.Future[Any]:
    """Give what a coroutine can await under the installed reactor."""
    return d if reactor_loop() is None else deferred_to_future(d)


def ensure_awaitable(o: Any) -> Awaitable[Any]:
    return o if isinstance(o, Awaitable) and not isinstance(o, Deferred) else wait_for(o)


def defer_result(result: Any) -> Deferred[Any]:
    """Give a Deferred as it is, and a value or a Failure as one that fires on a later turn of the reactor."""
    return result if isinstance(result, Deferred) else deferLater(get_reactor(), 0, lambda: result)
