"""Counting a crawl's requests by the shape of their URLs, so that the summary can name those that took most."""

from __future__ import annotations

from collections import Counter
from random import Random
from typing import Any

from crawlframe._internal.statkeys import SHAPE
from crawlframe.http.shapes import shape_of

# So many requests are counted one by one. After that a sample is, since a shape takes microseconds to work out.
EXACT_REQUESTS = 500
_WIDEST_GAP = 63
_MAX_REMEMBERED_SHAPES = 10_000
# A shape becomes a stat once it has had this share of the requests, so a broad crawl gets few stats.
_LEAST_SHARE = 0.01


class ShapeCounter:
    """Counts requests in the stats `ending/shape/*`."""

    def __init__(self, stats: Any) -> None:
        self._stats = stats
        self._random = Random(0)  # a fixed step could fall in with the crawl's own rhythm
        self._total = 0
        self._gap = self._left = 1
        self._minor = Counter[str]()
        self._major: set[str] = set()

    def count(self, url: str) -> None:
        self._left -= 1
        if not self._left:
            self._count_sample(url, self._gap)
            self._gap = self._left = self._random.randint(1, min(_WIDEST_GAP, 1 + 2 * (self._total // EXACT_REQUESTS)))

    def _count_sample(self, url: str, weight: int) -> None:
        self._total += weight
        if not url.startswith(("http://", "https://", "ftp://")):
            return
        if (shape := shape_of(url)) not in self._major:
            if len(self._minor) >= _MAX_REMEMBERED_SHAPES:
                self._minor.clear()
            self._minor[shape] += weight
            if self._minor[shape] < max(_LEAST_SHARE * self._total, weight + 1):
                return
            self._major.add(shape)
            weight = self._minor.pop(shape)
        self._stats.inc_value(SHAPE + shape, weight)
