"""Coroutines that cost nothing until they really wait.

The framework's own coroutines run through `spawn`, which steps them at once, on the caller's stack, with no task and
no trip through the event loop. They wait only on a `Waiter`. What a user's hook returns goes through `wait_for`, which
gives a coroutine the real asyncio task that asyncio libraries expect.
"""

from __future__ import annotations

import asyncio
import logging
import sys
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextvars import Context, ContextVar, copy_context
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from twisted.internet.defer import Deferred

logger = logging.getLogger("crawlframe.waiting")

_T = TypeVar("_T")
_V = TypeVar("_V")
_F = TypeVar("_F", bound=Callable[..., Coroutine[Any, Any, Any]])

# What a hook may return for the crawl to wait on.
AWAITABLE = (types.CoroutineType, Deferred, asyncio.Future)

# How long a loop that always has work may keep the reactor from its sockets and timers.
TURN_SECONDS = 0.02
# The first turn of a loop over a spider's output. It is longer, so that a slow import or a busy machine does not let
# some requests go before the rest are queued, which would change the order of the crawl.
FIRST_TURN_SECONDS = 0.5

_taskless_code: set[int] = set()

# Each is called when a coroutine stops running or wakes another, in that coroutine's context.
switch_observers: list[Callable[[], None]] = []


def _note_switch() -> None:
    for observe in switch_observers:
        observe()


def get_reactor() -> Any:
    """Return the reactor. It is imported late, because importing it installs one."""
    from twisted.internet import reactor

    return reactor


def reactor_loop() -> asyncio.AbstractEventLoop | None:
    """Return the asyncio loop under the installed reactor, if it has one."""
    return getattr(sys.modules.get("twisted.internet.reactor"), "_asyncioEventloop", None)


def call_soon(function: Callable[[], None]) -> None:
    loop = reactor_loop()
    if loop is None:
        get_reactor().callLater(0, function)
    else:
        loop.call_soon(function)


def soon_on(clock: Any) -> Callable[[Callable[[], None]], object]:
    """Return a clock's `call_soon`. On the asyncio reactor, `callLater(0)` takes many times as long."""
    loop = getattr(clock, "_asyncioEventloop", None)
    return partial(clock.callLater, 0) if loop is None else loop.call_soon


class _Woken:
    """What an asyncio task is woken with. The outcome itself is read from the waiter."""

    @staticmethod
    def result() -> None:
        return None


class Waiter(Deferred[None]):
    """One outcome that one coroutine waits for, whoever drives that coroutine: `spawn`, Twisted or asyncio.

    As a Deferred it only signals; the outcome comes out of `await`. The first outcome counts, later ones are ignored.
    """

    done = False
    detached = False  # if true, the coroutine resumes from the event loop, not on the stack of whoever resolves it
    on_cancel: Callable[[], object] | None = None
    _resume: Callable[[], None] | None = None
    _value: Any = None
    _error: BaseException | None = None

    def resolve(self, value: Any = None) -> None:
        if self.done:
            return
        self.done = True
        self._value = value
        self.on_cancel = None
        if switch_observers:
            _note_switch()
        resume, self._resume = self._resume, None
        if resume is None:
            self.callback(None)
        elif self.detached:
            call_soon(resume)
        else:
            resume()

    def fail(self, error: BaseException) -> None:
        if not self.done:
            self._error = error
            self.resolve()

    def __await__(self) -> Generator[Any, None, Any]:
        if not self.done:
            self._asyncio_future_blocking = True
            yield self
        if self._error is not None:
            try:
                raise self._error
            finally:
                self._error = None  # the traceback leads back here
        return self._value

    # With `_asyncio_future_blocking`, these three are what an asyncio task asks of a future.

    def get_loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def add_done_callback(self, wake: Callable[[Any], object], *, context: Context | None = None) -> None:
        loop = asyncio.get_running_loop()

        def wake_soon() -> None:
            loop.call_soon(wake, _Woken, context=context)

        self._resume = wake_soon

    def cancel(self, msg: object = None) -> bool:  # type: ignore[override]
        if self.done:
            return False
        abandon = self.on_cancel
        self.fail(asyncio.CancelledError())
        if abandon is not None:
            abandon()
        return True


class Latch:
    """A one-time event that any number of coroutines can wait for."""

    def __init__(self) -> None:
        self.is_set = False
        self._waiters: list[Waiter] = []

    def set(self) -> None:
        self.is_set = True
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            waiter.resolve()

    async def wait(self) -> None:
        if not self.is_set:
            waiter = Waiter()
            self._waiters.append(waiter)
            await waiter


class _Driver:
    """Steps a coroutine. As in a task, it runs in a copy of its starter's context, whoever resumes it."""

    __slots__ = ("context", "coroutine", "outcome")

    def __init__(self, coroutine: Coroutine[Any, Any, Any], outcome: Waiter | None) -> None:
        self.coroutine = coroutine
        self.outcome = outcome
        self.context = copy_context()

    def step(self) -> None:
        try:
            awaited = self.context.run(self.coroutine.send, None)
            while not isinstance(awaited, Waiter):  # nothing would ever resume it
                refusal = TypeError(f"{self.coroutine!r} has no task, so it can await {awaited!r} only with wait_for")
                awaited = self.context.run(self.coroutine.throw, refusal)
            awaited._resume = self.step
            if switch_observers:
                self.context.run(_note_switch)
            return
        except StopIteration as stop:
            value, error = stop.value, None
        except KeyboardInterrupt:
            raise
        except BaseException as raised:
            value, error = None, raised
        if switch_observers:
            self.context.run(_note_switch)
        if self.outcome is None:
            if error is not None and not isinstance(error, asyncio.CancelledError):
                logger.error("Unhandled error in %r", self.coroutine, exc_info=error)
        elif error is None:
            self.outcome.resolve(value)
        else:
            self.outcome.fail(error)


def spawn(coroutine: Coroutine[Any, Any, Any]) -> None:
    """Run a coroutine that needs no task: now, and again each time its waiter fires."""
    _Driver(coroutine, None).step()


def taskless(function: _F) -> _F:
    """Mark a coroutine function that awaits only waiters, `wait_for` and others so marked. It is given no task."""
    _taskless_code.add(id(function.__code__))
    return function


@taskless
async def with_value(variable: ContextVar[_V], value: _V, work: Coroutine[Any, Any, _T]) -> _T:
    """Await a coroutine that needs no task, with a context variable set."""
    token = variable.set(value)
    try:
        return await work
    finally:
        try:  # noqa: SIM105 - `suppress` costs ten times as much, several times a request
            variable.reset(token)
        except ValueError:  # the garbage collector closes it from another context
            pass


def wait_for(value: Any) -> Awaitable[Any]:
    """Make a hook's result awaitable, whether it is a coroutine, a Deferred, a future or a plain value."""
    if type(value) is types.CoroutineType and id(value.cr_code) in _taskless_code:
        return value
    return begin(value)


def begin(value: Any) -> Waiter:
    """Like `wait_for`, but set the work going now."""
    if isinstance(value, Waiter):
        return value
    waiter = Waiter()
    if isinstance(value, Deferred):
        waiter.on_cancel = value.cancel
        value.addCallbacks(waiter.resolve, lambda failure: waiter.fail(failure.value))
    elif type(value) is types.CoroutineType and id(value.cr_code) in _taskless_code:
        _Driver(value, waiter).step()
    elif not isinstance(value, Awaitable):
        waiter.resolve(value)
    elif isinstance(value, asyncio.Future):
        _follow(value, waiter)
    elif (loop := reactor_loop()) is not None:
        _follow(loop.create_task(_hook_task(value)), waiter)
    else:
        return begin(Deferred.fromCoroutine(in_task(value)))
    return waiter


class _Exit(Exception):
    """Carries a SystemExit out of a task, where it would make asyncio leave its loop."""


async def _hook_task(value: Awaitable[Any]) -> Any:
    try:
        return await _relay(value.__await__())
    except SystemExit as exit:
        raise _Exit(exit) from None


def _follow(future: asyncio.Future[Any], waiter: Waiter) -> None:
    def finished(_: object) -> None:
        if future.cancelled():
            # To the code that waits, this is a hook that failed; it was not cancelled itself.
            waiter.fail(RuntimeError("The awaited task was cancelled"))
        elif (error := future.exception()) is not None:
            waiter.fail(error.args[0] if isinstance(error, _Exit) else error)
        else:
            waiter.resolve(future.result())

    waiter.on_cancel = future.cancel
    future.add_done_callback(finished)


async def in_task(value: Awaitable[_T]) -> _T:
    """The body of an asyncio task in which Deferreds can be awaited too."""
    result: _T = await _relay(value.__await__())
    return result


@types.coroutine
def _relay(steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    error: BaseException | None = None
    while True:
        try:
            awaited = steps.send(None) if error is None else steps.throw(error)
        except StopIteration as stop:
            return stop.value
        finally:
            if switch_observers:
                _note_switch()
        error = None
        try:
            if isinstance(awaited, Deferred) and not isinstance(awaited, Waiter):
                yield from _fired(awaited).__await__()
            else:
                yield awaited
        except GeneratorExit:
            steps.close()
            raise
        except BaseException as thrown:
            error = thrown


def _fired(deferred: Deferred[Any]) -> Waiter:
    """Wait for a Deferred and leave its result in place, where its own `__await__` reads it."""
    waiter = Waiter()

    def keep(result: Any) -> Any:
        waiter.resolve()
        return result

    deferred.addBoth(keep)
    return waiter


def as_deferred(value: Any) -> Deferred[Any]:
    """Set a hook's result going, and return its outcome as an ordinary Deferred."""
    waiter = begin(value)

    def cancel(_: object) -> None:
        waiter.cancel()

    deferred: Deferred[Any] = Deferred(cancel)

    async def forward() -> None:
        try:
            result = await waiter
        except asyncio.CancelledError:
            return  # `Deferred.cancel` supplies the failure
        except GeneratorExit:
            raise
        except BaseException as error:
            deferred.errback(error)
        else:
            deferred.callback(result)

    spawn(forward())
    return deferred


def delay(clock: Any, seconds: float) -> Waiter:
    """Wait on a clock."""
    waiter = Waiter()
    waiter.on_cancel = clock.callLater(seconds, waiter.resolve).cancel
    return waiter


class Turn:
    """The time budget of a loop that may never have to wait."""

    __slots__ = ("_ends",)

    def __init__(self, first_seconds: float = TURN_SECONDS) -> None:
        self._ends = monotonic() + first_seconds

    def is_over(self) -> bool:
        return monotonic() > self._ends

    async def give_way(self, clock: Any) -> None:
        await delay(clock, 0)
        self._ends = monotonic() + TURN_SECONDS
