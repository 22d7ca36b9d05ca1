"""Adding up the stats of several processes."""

from __future__ import annotations

from typing import Any

from crawlframe.jobs.stats import OF_ONE_RUN
from crawlframe.workers.messages import StatsChange

_OF_ONE_PROCESS = (*OF_ONE_RUN, "elapsed_time_seconds")


class StatsWatch:
    """Finds what has changed in a collector of any class. A number is a count, unless its name says it is a maximum."""

    def __init__(self, stats: Any, left_out: tuple[str, ...] = ()) -> None:
        self._stats = stats
        self._left_out = _OF_ONE_PROCESS + left_out
        self._reported: dict[str, Any] = {}

    def changes(self) -> StatsChange | None:
        added, largest, replaced = change = StatsChange({}, {}, {})
        reported = self._reported
        for key, value in self._stats.get_stats().items():
            if reported.get(key, self) is value or str(key).startswith(self._left_out):
                continue
            if type(value) not in (int, float):
                replaced[key] = value
            elif str(key).endswith(("_max", "/max")):
                largest[key] = value
            else:
                before = reported.get(key)
                added[key] = value - before if type(before) in (int, float) else value
            reported[key] = value
        return change if any(change) else None


def merge_stats(stats: Any, change: StatsChange) -> None:
    for key, count in change.added.items():
        stats.inc_value(key, count)
    for key, value in change.largest.items():
        stats.max_value(key, value)
    for key, value in change.replaced.items():
        stats.set_value(key, value)
