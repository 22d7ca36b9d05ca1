"""A request's own delay. It is carried as a Unix time, so that it holds in another process and after a resume."""

from __future__ import annotations

from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

# Meta keys. The engine turns the first, in seconds from now, into the second.
WAIT = "download_wait"
NOT_BEFORE = "download_not_before"

# How many requests a frontier admits in one go, so that a million that fall due together do not stall the reactor.
BATCH = 1000

_T = TypeVar("_T")


class DueHeap(Generic[_T]):
    """What waits in memory for its time."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, _T]] = []
        self._numbers = count()

    def add(self, due: float, entry: _T) -> None:
        heappush(self._heap, (due, next(self._numbers), entry))

    def take_due(self, now: float) -> list[_T]:
        heap = self._heap
        taken: list[_T] = []
        while heap and heap[0][0] <= now and len(taken) < BATCH:
            taken.append(heappop(heap)[2])
        return taken

    def next_due(self) -> float | None:
        return self._heap[0][0] if self._heap else None
