"""Timers and threads that work under any reactor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from twisted.internet.task import LoopingCall
from twisted.internet.threads import deferToThread

from crawlframe.waiting import delay, get_reactor, reactor_loop, wait_for


def is_asyncio_available() -> bool:
    """Tell whether hooks can await asyncio libraries."""
    return reactor_loop() is not None


def create_looping_call(func: Callable[..., Any], *args: Any, **kwargs: Any) -> LoopingCall:
    return LoopingCall(func, *args, **kwargs)


def call_later(delay: float, func: Callable[..., Any], *args: Any) -> Any:
    """Call `func` after so many seconds. The result has a `cancel` method."""
    return get_reactor().callLater(delay, func, *args)


async def sleep(seconds: float) -> None:
    await delay(get_reactor(), seconds)


async def run_in_thread(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Run blocking code in the reactor's thread pool."""
    return await wait_for(deferToThread(func, *args, **kwargs))
