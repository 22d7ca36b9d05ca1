"""The process's file descriptors, which all connection pools share with feeds, jobs, the cache and the user's code."""

from __future__ import annotations

import errno
import os
import sys
from typing import Any, Protocol
from weakref import WeakSet

from crawlframe._internal.waiting import delay

# Idle connections are closed while less than one in this many descriptors is free.
FREE_SHARE = 3
# No connection takes the last of them: this many, or an eighth of a low limit.
SPARE_DESCRIPTORS = 16
# Descriptors that stay in use for longer are not a download's, so waiting for them is given up.
MAX_WAIT_SECONDS = 10

_POLL_SECONDS = 0.01
_REVIEW_SECONDS = 0.25
_MOST_SOCKETS_BETWEEN_REVIEWS = 256


class Holder(Protocol):
    def give_way(self) -> None:
        """Close some or all of the idle connections."""


class Descriptors:
    """Counts the free descriptors now and then, and allows only so many new sockets until the next count."""

    def __init__(self) -> None:
        self.next_review = 0.0
        self._holders: WeakSet[Holder] = WeakSet()
        self._allowance = 0
        self._reviews = 0

    def add_holder(self, holder: Holder) -> None:
        self._holders.add(holder)

    def remove_holder(self, holder: Holder) -> None:
        self._holders.discard(holder)

    async def wait_for_room(self, clock: Any) -> None:
        """Return when a socket may be opened."""
        pause, deadline = 0.0, clock.seconds() + MAX_WAIT_SECONDS
        while self._allowance <= 0 and clock.seconds() < deadline:
            seen = self._reviews
            await delay(clock, pause)  # sockets that were allowed open meanwhile, and those that gave way close
            if seen == self._reviews:
                self.review(clock.seconds())
            pause = _POLL_SECONDS
        self._allowance -= 1

    def note_shortage(self) -> None:
        """Record that the system has refused a socket. The next one waits for a new count."""
        self._allowance = 0
        self._free_idle_connections()

    def review(self, now: float) -> None:
        """Count the free descriptors, and have idle connections give way if they are few."""
        self._reviews += 1
        self.next_review = now + _REVIEW_SECONDS
        limit, free = _limit_and_free()
        reserve = limit // FREE_SHARE
        if free > reserve:
            self._allowance = min(free - reserve, _MOST_SOCKETS_BETWEEN_REVIEWS)
        else:
            self._allowance = min(free - min(SPARE_DESCRIPTORS, limit // 8), reserve // 4)
            self._free_idle_connections()

    def _free_idle_connections(self) -> None:
        for holder in list(self._holders):
            holder.give_way()


def _limit_and_free() -> tuple[int, int]:
    """Return RLIMIT_NOFILE and how much of it is unused. Where that cannot be told, there is plenty."""
    limit = sys.maxsize
    try:
        import resource

        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0] % (sys.maxsize + 1)  # -1 is no limit
        return limit, limit - len(os.listdir("/dev/fd"))
    except (ImportError, OSError) as error:
        return limit, 0 if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE) else limit


descriptors = Descriptors()
