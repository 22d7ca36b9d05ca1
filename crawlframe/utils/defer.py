"""Going between Deferreds, coroutines and asyncio futures."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from functools import wraps
from typing import Any

from twisted.internet.defer import Deferred, DeferredList, gatherResults, succeed
from twisted.internet.task import cooperate, deferLater
from twisted.python.failure import Failure

from crawlframe._internal.waiting import as_deferred, get_reactor, reactor_loop, wait_for


def deferred_from_coro(o: Any) -> Any:
    """Return a Deferred for anything awaitable, and any other value as it is."""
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
    """Return what a coroutine can await under the installed reactor."""
    return d if reactor_loop() is None else deferred_to_future(d)


def ensure_awaitable(o: Any) -> Awaitable[Any]:
    return o if isinstance(o, Awaitable) and not isinstance(o, Deferred) else wait_for(o)


def defer_result(result: Any) -> Deferred[Any]:
    """Return a Deferred as it is, and a value or a Failure as one that fires on a later turn of the reactor."""
    return result if isinstance(result, Deferred) else deferLater(get_reactor(), 0, lambda: result)


def defer_succeed(result: Any) -> Deferred[Any]:
    return defer_result(result)


def defer_fail(_failure: Failure) -> Deferred[Any]:
    return defer_result(_failure)


def mustbe_deferred(f: Callable[..., Any], *args: Any, **kw: Any) -> Deferred[Any]:
    """Call a function, and return whatever it returns, raises or has to be awaited for as a Deferred."""
    return Deferred.fromCoroutine(_call(f, args, kw))


maybeDeferred_coro = mustbe_deferred


async def _call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return await as_deferred(function(*args, **kwargs))


def parallel(iterable: Iterable[Any], count: int, callable: Callable[..., Any], *args: Any, **named: Any) -> Any:
    """Call a function with each value, while no more than `count` of the Deferreds that it gives are pending."""
    calls = (callable(each, *args, **named) for each in iterable)
    return DeferredList([cooperate(calls).whenDone() for _ in range(count)])


def process_chain(callbacks: Iterable[Callable[..., Any]], input_: Any, *a: Any, **kw: Any) -> Deferred[Any]:
    """Return a Deferred for a value that has passed through each of the functions."""
    chain = succeed(input_)
    for callback in callbacks:
        chain.addCallback(callback, *a, **kw)
    return chain


def process_parallel(callbacks: Iterable[Callable[..., Any]], input_: Any, *a: Any, **kw: Any) -> Deferred[Any]:
    """Return a Deferred for what each of the functions makes of a value, or for the first failure."""
    results: Any = gatherResults([process_chain([each], input_, *a, **kw) for each in callbacks], consumeErrors=True)
    return as_deferred(results.addErrback(lambda failure: failure.value.subFailure))


def iter_errback(iterable: Iterable[Any], errback: Callable[..., Any], *a: Any, **kw: Any) -> Iterator[Any]:
    """Yield the values, and pass an exception among them to `errback` as a Failure."""
    try:
        yield from iterable
    except Exception as error:
        errback(Failure(error), *a, **kw)  # type: ignore[no-untyped-call]


async def aiter_errback(
    aiterable: AsyncIterable[Any], errback: Callable[..., Any], *a: Any, **kw: Any
) -> AsyncIterator[Any]:
    """Like `iter_errback`, for an asynchronous iterable."""
    try:
        async for each in aiterable:
            yield each
    except Exception as error:
        errback(Failure(error), *a, **kw)  # type: ignore[no-untyped-call]
