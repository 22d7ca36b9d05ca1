"""Spares: tasks that a worker is sent ahead of their permits, while their host is quick.

When a download ends, the worker passes its permit to the next spare, and need not wait for the parent. So it can
report many pages at once and leave no permit idle. Waking the parent costs more than its work on a page does.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from crawlframe.core.downloader import Slot
from crawlframe.http import Request
from crawlframe.jobs.outcome import Task

_T = TypeVar("_T")

MOST_SPARES = 12  # of one worker and host. They go ahead of whatever is queued later
# A host is quick while it has given so many pages in so many seconds.
QUICK_PAGES = 50
QUICK_SECONDS = 0.5


class Spares(Generic[_T]):
    """The spares of one worker, by host. The worker keeps their records in one, and the parent their runs."""

    def __init__(self) -> None:
        self.total = 0
        self.hosts: dict[str, dict[Task, _T]] = {}

    def of(self, host: str) -> Mapping[Task, _T]:
        """Return those of a host, the oldest first."""
        return self.hosts.get(host, {})

    def add(self, task: Task, entry: _T) -> None:
        self.hosts.setdefault(task.host, {})[task] = entry
        self.total += 1

    def pop(self, task: Task) -> _T | None:
        """Remove a task and return its entry, or None if it is no spare any more."""
        spares = self.hosts.get(task.host, {})
        if task not in spares:
            return None
        if len(spares) == 1:
            del self.hosts[task.host]
        self.total -= 1
        return spares.pop(task)


class ParentSlot(Slot):
    """A host's slot in the parent. With all its permits out, it is still ready for a request that can be a spare."""

    def __init__(self, taker_of_spare: Callable[[Slot], object], *args: Any) -> None:
        super().__init__(*args)
        self._taker_of_spare = taker_of_spare
        self._ends: deque[float] = deque(maxlen=QUICK_PAGES)  # when the latest downloads ended

    @property
    def has_free_permit(self) -> bool:
        return super().is_ready()

    @property
    def takes_spares(self) -> bool:
        """Whether the host is quick, and lacks only permits. A host with one permit keeps the queue's exact order."""
        if self.concurrency == 1 or self.delay or self.least_delay or self.queue or self.has_free_permit:
            return False
        is_quick = len(self._ends) == QUICK_PAGES and self._clock.seconds() - self._ends[0] < QUICK_SECONDS
        return is_quick and not self.backoff_left()

    def is_ready(self) -> bool:
        return self.has_free_permit or self._taker_of_spare(self) is not None

    def release(self, request: Request) -> None:
        self._ends.append(self._clock.seconds())
        super().release(request)

    def pass_on(self) -> None:
        """Count a download whose permit has gone to a spare."""
        self._ends.append(self._clock.seconds())
        self.review()
