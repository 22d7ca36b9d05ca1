"""Calls that block, such as Selenium's, each in a thread."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

_T = TypeVar("_T")

THREAD_NAME = "crawlframe-browser"


def begin_in_thread(function: Callable[..., _T], *arguments: Any) -> Future[_T]:
    """Unlike a pool's thread, this one holds up neither name lookups nor the end of the program."""
    outcome: Future[_T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=THREAD_NAME, daemon=True).start()
    return outcome


async def in_thread(function: Callable[..., _T], *arguments: Any) -> _T:
    return await asyncio.wrap_future(begin_in_thread(function, *arguments))
