"""A crawl's past, in memory that does not grow with its length."""

from __future__ import annotations

import json
from collections import defaultdict, deque

from crawlframe.monitor.series import Readings

MOST_POINTS = 300
MOST_LABELS = 24  # of one series. Those that come later share one
OTHER = "(other)"

_HOUR_STRIDE = 12

# A time, and the readings of that time as JSON.
_Point = tuple[float, str]


class History:
    """Takes a point a second, and keeps the older ones ever more thinly: for five minutes, an hour and the whole run.

    Counts are running totals, so the rate between any two points that are kept is exact.
    """

    def __init__(self) -> None:
        self._count = 0
        self._minutes = deque[_Point](maxlen=MOST_POINTS + 1)
        self._hour = deque[_Point](maxlen=MOST_POINTS + 1)
        self._all: list[_Point] = []
        self._stride = 1  # of `_all`, which drops every other point when it is full
        self._labels: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, time: float, readings: Readings) -> None:
        limited = {name: self._limited(name, values) for name, values in readings.items()}
        point = time, json.dumps({"time": time, **limited}, separators=(",", ":"))
        self._minutes.append(point)
        if self._count % _HOUR_STRIDE == 0:
            self._hour.append(point)
        if self._count % self._stride == 0:
            self._all.append(point)
        if len(self._all) > MOST_POINTS:
            self._all, self._stride = self._all[::2], 2 * self._stride
        self._count += 1

    def as_json(self, since: float = 0) -> str:
        """Return the points that are later than `since`, the oldest first."""
        points = {point for kept in (self._all, self._hour, self._minutes) for point in kept if point[0] > since}
        return f"[{','.join(text for _, text in sorted(points))}]"

    def _limited(self, name: str, values: dict[str, float]) -> dict[str, float]:
        known = self._labels[name]
        limited: dict[str, float] = {}
        for label, value in values.items():
            if len(known) < MOST_LABELS:
                known.add(label)
            place = label if label in known else OTHER
            limited[place] = limited.get(place, 0) + value
        return limited
