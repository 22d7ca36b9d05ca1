"""The engine's part in a request's own delay: reading it, and serving it where no frontier does."""

from __future__ import annotations

import math
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from crawlframe._internal.waiting import Waiter, delay
from crawlframe.frontier.delays import NOT_BEFORE, WAIT
from crawlframe.http import Request

# The longest wait in `engine.download()` once the crawl is closing.
_SECONDS_WHILE_CLOSING = 1.0


class Delays:
    def __init__(self, clock: Any, enqueue: Callable[[Request], object]) -> None:
        self._clock = clock
        self._enqueue = enqueue
        self.held: dict[object, tuple[Request, Any]] = {}  # each with its timer
        self._waiters: set[Waiter] = set()
        self._is_closing = False

    def settle(self, request: Request) -> float:
        """Return the seconds that the request has yet to wait. Its meta keeps a time only if there are any."""
        meta, now = request.meta, self._clock.seconds()
        wait, time = meta.get(WAIT), meta.get(NOT_BEFORE)
        wait = _number(wait.total_seconds() if isinstance(wait, timedelta) else wait, WAIT, "seconds or a timedelta")
        time = _number(time.timestamp() if isinstance(time, datetime) else time, NOT_BEFORE, "a Unix time or datetime")
        due = max(now + wait, time)
        meta.pop(WAIT, None)
        meta.pop(NOT_BEFORE, None)
        if due > now:
            meta[NOT_BEFORE] = due
        return float(due - now)

    def hold(self, request: Request, seconds: float) -> bool:
        """Keep a request from a scheduler that knows no delays, until its time or the close."""
        if self._is_closing:
            return False
        key = object()
        self.held[key] = request, self._clock.callLater(seconds, self._release, key)
        return True

    def _release(self, key: object) -> None:
        self._enqueue(self.held.pop(key)[0])

    async def wait_for(self, request: Request) -> None:
        """Serve the delay of a request that passes the scheduler by."""
        if seconds := self.settle(request):
            waiter = delay(self._clock, min(seconds, _SECONDS_WHILE_CLOSING) if self._is_closing else seconds)
            self._waiters.add(waiter)
            try:
                await waiter
            finally:
                self._waiters.remove(waiter)

    def close(self) -> None:
        """Hand all that is held to the scheduler, which may store it, and cut the waits short."""
        self._is_closing = True
        for key, (_, timer) in list(self.held.items()):
            timer.cancel()
            self._release(key)
        for waiter in list(self._waiters):
            if waiter.on_cancel is not None:
                waiter.on_cancel()
            waiter.resolve()


def _number(value: Any, key: str, expected: str) -> float:
    if value is None:
        return 0.0
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"meta[{key!r}] must be {expected}, not {value!r}")
    return float(value)
