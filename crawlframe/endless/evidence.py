"""What a crawl's pages have shown about its shapes of URL and its query parameters. There is no I/O here."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from crawlframe.endless.content import Content, hash_of
from crawlframe.http.shapes import shape_of

MOST_FACTS = 250_000
# A site that makes up ever new shapes gets this many times the limit for all of them together.
HOST_FACTOR = 10

_K = TypeVar("_K")
_V = TypeVar("_V")


class Recent(Generic[_K, _V]):
    """A mapping that forgets what has gone unused for longest, once it holds twice `MOST_FACTS`."""

    def __init__(self) -> None:
        self.young: dict[_K, _V] = {}
        self.old: dict[_K, _V] = {}

    def get(self, key: _K) -> _V | None:
        return self.young.get(key, self.old.get(key))

    def __setitem__(self, key: _K, value: _V) -> None:
        if len(self.young) >= MOST_FACTS:
            self.young, self.old = {}, self.young
        self.young[key] = value


class Shapes:
    """Which shapes of URL are exhausted: those whose last `limit` pages were all stale, with no line that was new."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lines = Recent[int, bool]()
        self._fresh = Recent[int, bool]()  # the URLs of pages that were not stale
        self._runs = Recent[str, int]()  # the stale pages in a row, of each shape and each host
        self._fruitful = Recent[str, bool]()

    def add(self, url: str, content: Content, linked_from: str | None) -> bool:
        """Take in a page, and return whether it is fresh. If so, the shape that led to it has shown its worth too."""
        known, shape, key = self._lines, shape_of(url), hash_of(url)
        # A job fetches a page again if it was killed at that page.
        is_fresh = self._fresh.get(key) or any(not (known.get(a) or known.get(b)) for a, b in content.lines)
        for literal, undated in content.lines:
            known[literal] = known[undated] = True
        for each in (shape, _host_of(shape)):
            self._runs[each] = 0 if is_fresh else (self._runs.get(each) or 0) + 1
        if is_fresh:
            self._fresh[key] = self._fruitful[shape] = True
            if linked_from is not None:
                self._runs[linked_from] = 0
        return is_fresh

    def is_exhausted(self, shape: str) -> bool:
        if (self._runs.get(shape) or 0) >= self._limit:
            return True
        return not self._fruitful.get(shape) and (self._runs.get(_host_of(shape)) or 0) >= HOST_FACTOR * self._limit


def _host_of(shape: str) -> str:
    return shape.partition("/")[0]


class Parameters:
    """Which query parameters are inert: those that `limit` values have shown to change nothing, and none to matter.

    A parameter is named with the shape of its path, as in `club.example/news?sid`.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._firsts = Recent[str, tuple[str, int]]()  # by a URL less one parameter: its first value there, and digest
        self._idle_values = Recent[str, list[str]]()
        self._matters = Recent[str, bool]()

    def add(self, url: str, digest: int) -> list[str]:
        """Take in a page, and return the parameters that it is the first to show to matter."""
        shown = []
        for parameter, rest, value in _variations(url):
            if self._matters.get(parameter):
                continue
            if (first := self._firsts.get(rest)) is None:
                self._firsts[rest] = value, digest
            elif first[0] != value and first[1] != digest:
                self._matters[parameter] = True
                shown.append(parameter)
            elif first[0] != value and len(values := self._idle_values.get(parameter) or []) < self._limit:
                self._idle_values[parameter] = values if value in values else [*values, value]
        return shown

    def repeated_by(self, url: str) -> str | None:
        """Return an inert parameter in which alone the URL differs from that of a page taken in, if there is one."""
        for parameter, rest, value in _variations(url):
            is_inert = len(self._idle_values.get(parameter) or ()) >= self._limit and not self._matters.get(parameter)
            if is_inert and (first := self._firsts.get(rest)) and first[0] != value:
                return parameter
        return None


def _variations(url: str) -> Iterator[tuple[str, str, str]]:
    """Yield each parameter of a URL, with a key for the rest of the URL, and its value."""
    address, _, query = url.partition("#")[0].partition("?")
    if not query:
        return
    values: dict[str, list[str]] = {}
    for pair in query.split("&"):
        name, _, value = pair.partition("=")
        values.setdefault(name, []).append(value)
    shape, ordered = shape_of(address), sorted(values.items())
    for name, given in ordered:
        others = repr([each for each in ordered if each[0] != name])
        yield f"{shape}?{name}", f"{address}?{name} {hash_of(others)}", "&".join(given)


def memories_of(*holders: object) -> dict[str, Recent[Any, Any]]:
    """Return all that the holders remember, by the names of their attributes."""
    return {name: each for holder in holders for name, each in vars(holder).items() if isinstance(each, Recent)}
