"""A crawl's past, in memory that does not grow with its length."""

from __future__ import annotations

import json
from collections import defaultdict, deque

from crawlframe.monitor.series import Readings

MOST_POINTS = 300
MOST_LABELS = 24  # of one series. Those that come later share one
OTHER = "(other)"
SPANS = ("minutes", "hour", "all")

_HOUR_STRIDE = 12


class History:
    """Takes a point a second. Counts are running totals, so the rate between any two points that are kept is exact.

    A point is kept as JSON, since it is sent far more often than it is made.
    """

    def __init__(self) -> None:
        self._count = 0
        self._minutes = deque[str](maxlen=MOST_POINTS + 1)
        self._hour = deque[str](maxlen=MOST_POINTS + 1)
        self._all: list[str] = []
        self._stride = 1  # of `_all`, which drops every other point when it is full
        self._labels: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, time: float, readings: Readings) -> None:
        limited = {name: self._limited(name, values) for name, values in readings.items()}
        point = json.dumps({"time": round(time, 3), **limited}, separators=(",", ":"))
        self._minutes.append(point)
        if self._count % _HOUR_STRIDE == 0:
            self._hour.append(point)
        if self._count % self._stride == 0:
            self._all.append(point)
        if len(self._all) > MOST_POINTS:
            self._all, self._stride = self._all[::2], 2 * self._stride
        self._count += 1

    def as_json(self, span: str) -> str:
        """Give the points of one of SPANS. The latest is always among them."""
        hour = self._all if self._stride < _HOUR_STRIDE else self._hour  # a short run is kept more finely
        points = list({"minutes": self._minutes, "hour": hour, "all": self._all}[span])
        if points and points[-1] is not self._minutes[-1]:
            points.append(self._minutes[-1])
        return f"[{','.join(points)}]"

    def _limited(self, name: str, values: dict[str, float]) -> dict[str, float]:
        known = self._labels[name]
        limited: dict[str, float] = {}
        for label, value in values.items():
            if len(known) < MOST_LABELS:
                known.add(label)
            place = label if label in known else OTHER
            limited[place] = limited.get(place, 0) + value
        return limited
