"""A host's slot: how many downloads it may have at once, and how long it waits between them."""

from __future__ import annotations

import math
import random
from collections import deque
from collections.abc import Callable
from typing import Any

from crawlframe._internal.waiting import Waiter
from crawlframe.http import Request


class Slot:
    """Hands out permits. `concurrency`, `delay` and `jitter` can be changed while the crawl runs."""

    key = ""

    def __init__(self, concurrency: int, delay: float, jitter: float, clock: Any) -> None:
        self.concurrency = concurrency
        self.delay = delay
        self.jitter = jitter
        self.least_delay = 0.0  # holds whatever `delay` is, and has no jitter
        self.backoff_until = 0.0
        self.lastseen = -math.inf  # when the last permit was given
        self.expected = 0  # requests for this host that are still in the middlewares
        self.queue: deque[tuple[Request, Waiter]] = deque()
        self.transferring: list[Request] = []
        self._clock = clock
        self._stretch = 1.0
        self._timer: Any = None
        self._on_ready: Callable[[], None] | None = None
        self._reviewing = False

    @property
    def active(self) -> list[Request]:
        return [*self.transferring, *(request for request, _ in self.queue)]

    def free_transfer_slots(self) -> int:
        return self.concurrency - len(self.transferring)

    def download_delay(self) -> float:
        """Return the seconds from the last permit to the next."""
        return max(self.delay * self._stretch, self.least_delay)

    def is_unused(self) -> bool:
        return not (self.expected or self.queue or self.transferring or self._on_ready) and self._wait_left() <= 0

    def is_ready(self) -> bool:
        """Return whether one more request could be sent at once."""
        promised = self.expected + len(self.queue)
        if promised + len(self.transferring) >= self.concurrency:
            return False
        if self.backoff_until and self.backoff_left():
            return False
        return not (self.delay or self.least_delay) or (not promised and self._delay_left() <= 0)

    def back_off(self, seconds: float) -> None:
        self.backoff_until = max(self.backoff_until, self._clock.seconds() + seconds)

    def backoff_left(self) -> float:
        """Return the seconds of back-off to come. It withholds no permit: the downloader queues the request again."""
        return max(float(self.backoff_until - self._clock.seconds()), 0.0)

    def set_least_delay(self, seconds: float) -> None:
        self.least_delay = seconds
        self._cancel_timer()
        self.review()

    def when_ready(self, callback: Callable[[], None]) -> None:
        """Call back, once, when a slot that is not ready becomes so."""
        self._on_ready = callback
        self._set_timer()

    def acquire(self, request: Request) -> Waiter | None:
        """Take a permit, or return the waiter that fires when this request has one."""
        if not self.queue and self._has_permit():
            self._grant(request)
            return None
        entry = request, Waiter()
        entry[1].on_cancel = lambda: self.queue.remove(entry)
        self.queue.append(entry)
        self._set_timer()
        return entry[1]

    def release(self, request: Request) -> None:
        """Give the permit back, unless the request was cancelled before it had one."""
        if request in self.transferring:
            self.transferring.remove(request)
        self.review()

    def review(self) -> None:
        """Pass on the permits that are free: first to requests that wait here, then to the scheduler."""
        if self._reviewing:
            return
        self._reviewing = True
        try:
            while self.queue and self._has_permit():
                request, waiter = self.queue.popleft()
                self._grant(request)
                waiter.resolve()
        finally:
            self._reviewing = False
        if self._on_ready is not None and self.is_ready():
            callback, self._on_ready = self._on_ready, None
            callback()
        self._set_timer()

    def restart_delay(self, lead: float = 0) -> None:
        """Have the delay run from now, or from `lead` seconds hence: a permit for another process is used late."""
        self.lastseen = self._clock.seconds() + lead
        self._cancel_timer()
        self.review()

    def close(self) -> None:
        self._cancel_timer()
        self._on_ready = None

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = None

    def _delay_left(self) -> float:
        if not (self.delay or self.least_delay):
            return 0.0
        return float(self.lastseen + self.download_delay() - self._clock.seconds())

    def _wait_left(self) -> float:
        return max(self._delay_left(), self.backoff_left())

    def _has_permit(self) -> bool:
        return len(self.transferring) < self.concurrency and self._delay_left() <= 0

    def _grant(self, request: Request) -> None:
        self.transferring.append(request)
        self.lastseen = self._clock.seconds()
        if self.delay or self.least_delay:
            self._stretch = random.uniform(1 - self.jitter, 1 + self.jitter)
            self._set_timer()

    def _set_timer(self) -> None:
        """Review again when the wait ends. It may have ended since it was checked, so that can be now."""
        has_waits = self.delay or self.least_delay or self.backoff_until
        if has_waits and self._timer is None and (self.queue or self._on_ready):
            left = self._delay_left() if self.queue else self._wait_left()
            if left > 0 or (self._has_permit() if self.queue else self.is_ready()):
                self._timer = self._clock.callLater(max(left, 0), self._timer_fired)

    def _timer_fired(self) -> None:
        self._timer = None
        self.review()
