"""Timers and threads that work under any reactor."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from twisted.internet.task import LoopingCall
from twisted.internet.threads import deferToThread

from crawlframe._internal.tracebacks import user_exc_info
from crawlframe._internal.waiting import delay, get_reactor, reactor_loop, wait_for
from crawlframe.utils.defer import deferred_from_coro

logger = logging.getLogger(__name__)


def is_asyncio_available() -> bool:
    """Return whether hooks can await asyncio libraries."""
    return reactor_loop() is not None


def create_looping_call(func: Callable[..., Any], *args: Any, **kwargs: Any) -> LoopingCall:
    """Return a timer with `start(interval, now=True)`, `stop()` and `running`. It waits for a `func` that waits."""
    return LoopingCall(lambda: deferred_from_coro(func(*args, **kwargs)))


class AsyncioLoopingCall:
    """Calls a plain function at an interval, on asyncio's loop. If the function raises, that is logged and it stops."""

    def __init__(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        self.interval: float | None = None
        self._call = partial(func, *args, **kwargs)
        self._timer: asyncio.TimerHandle | None = None

    @property
    def running(self) -> bool:
        return self._timer is not None

    def start(self, interval: float, now: bool = True) -> None:
        if self.running:
            raise RuntimeError("This looping call is running already")
        if interval <= 0:
            raise ValueError(f"The interval must be above 0, not {interval}")
        self.interval = interval
        loop = reactor_loop() or asyncio.get_running_loop()
        began = loop.time()

        def plan(beat: int) -> None:
            self._timer = loop.call_at(began + beat * interval, tick, beat)

        def tick(beat: int) -> None:
            plan(max(beat, int((loop.time() - began) / interval)) + 1)  # beats that were missed are not made up
            self._run()

        plan(1)
        if now:
            self._run()

    def stop(self) -> None:
        timer, self._timer = self._timer, None
        if timer is not None:
            timer.cancel()

    def _run(self) -> None:
        try:
            result = self._call()
        except Exception as error:
            self.stop()
            logger.error("Error in the looping call of %r", self._call.func, exc_info=user_exc_info(error))
            return
        if isinstance(result, Awaitable):
            self.stop()
            if isinstance(result, Coroutine):
                result.close()
            raise TypeError(f"AsyncioLoopingCall cannot wait for {self._call.func!r}. Use create_looping_call()")


def call_later(delay: float, func: Callable[..., Any], *args: Any) -> Any:
    """Call `func` after so many seconds. The result has a `cancel` method."""
    return get_reactor().callLater(delay, func, *args)


async def sleep(seconds: float) -> None:
    await delay(get_reactor(), seconds)


async def run_in_thread(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Run blocking code in the reactor's thread pool."""
    return await wait_for(deferToThread(func, *args, **kwargs))
