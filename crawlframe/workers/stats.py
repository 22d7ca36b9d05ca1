"""Merging the stats of several processes, each by the method that wrote it."""

from __future__ import annotations

from typing import Any

from crawlframe._internal.statkeys import OF_ONE_RUN
from crawlframe.workers.messages import StatsChange

_OF_ONE_PROCESS = (*OF_ONE_RUN, "elapsed_time_seconds")
_NUMBERS = (int, float)


class StatsWatch:
    """Finds what has changed in a collector. A number is a count, unless the collector tells of another method."""

    def __init__(self, stats: Any, left_out: tuple[str, ...] = ()) -> None:
        self._stats = stats
        self._left_out = _OF_ONE_PROCESS + left_out
        self._reported: dict[str, Any] = {}
        self._written = StatsChange({}, {}, {}, {})
        self._count_in_hand: Any = None
        self.read: set[str] = set()  # the keys that this process has asked for
        stats.observer = self._observe

    def _observe(self, method: str, key: str, value: Any) -> None:
        if method == "get":
            self.read.add(key)
            self._count_in_hand = key if type(value) in _NUMBERS else None
            return
        is_count = method == "set" and key == self._count_in_hand  # as in set_value(key, get_value(key, 0) + 1)
        self._count_in_hand = None
        if not is_count and not str(key).startswith(self._left_out):
            written = self._written
            part = written.replaced if method == "set" else written.largest if method == "max" else written.smallest
            part[key] = self._reported[key] = value

    def forget_set_values(self) -> None:
        """Leave out the values that were set so far. One from `spider_opened` would reset the others' count."""
        self._written.replaced.clear()

    def changes(self) -> StatsChange | None:
        change, self._written = self._written, StatsChange({}, {}, {}, {})
        reported = self._reported
        for key, value in self._stats.get_stats().items():
            if reported.get(key, self) is value or str(key).startswith(self._left_out):
                continue
            if type(value) in _NUMBERS:
                before = reported.get(key)
                change.added[key] = value - before if type(before) in _NUMBERS else value
            else:
                change.replaced[key] = value
            reported[key] = value
        return change if any(change) else None

    def take_totals(self, totals: dict[str, Any]) -> None:
        """Have the collector show these values of the whole crawl, with what it has counted since its last report."""
        stats = self._stats.get_stats()
        for key, total in totals.items():
            own, reported = stats.get(key, 0), self._reported.get(key, 0)
            if not any(key in part for part in self._written):
                is_count = all(type(each) in _NUMBERS for each in (total, own, reported)) and own != reported
                stats[key], self._reported[key] = total + own - reported if is_count else total, total


def merge_stats(stats: Any, change: StatsChange) -> None:
    for key, value in change.replaced.items():
        stats.set_value(key, value)
    for key, value in change.largest.items():
        stats.max_value(key, value)
    for key, value in change.smallest.items():
        stats.min_value(key, value)
    for key, count in change.added.items():
        stats.inc_value(key, count)
