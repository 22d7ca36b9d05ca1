"""Objects that several requests share in `meta` or `cb_kwargs`.

A stored request has copies of them, which is harmless until one is changed. So a request is marked with the places of
its shared objects, and a callback that changes one stops the crawl.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from crawlframe.http import Request
from crawlframe.jobs.digest import Digest, can_change, digest_of

# Of one request's lists, dicts and other objects, so many are looked at, the outermost first.
MOST_OBJECTS = 200
# So many objects of the latest requests from one callback are remembered.
MOST_REMEMBERED = 1000
_MARK = "_shared"  # an attribute of a request, and so stored with it: the numbers of its shared objects
_PLAIN = frozenset({str, int, float, bool, type(None), bytes})

# An object, and the way to it: the place of its holder, and its key there.
_Place = tuple[Any, Any, Any]


def has_objects(request: Request) -> bool:
    """Return whether a request may hold anything that can be changed in place. It is quick."""
    arguments = request._cb_kwargs
    return not _PLAIN.issuperset(map(type, request.meta.values())) or bool(
        arguments and not _PLAIN.issuperset(map(type, arguments.values()))
    )


def _places_in(request: Request) -> list[_Place]:
    """Return a request's changeable objects, in an order that is the same for its stored copy."""
    places: list[_Place] = [(request.meta, None, "meta"), (request._cb_kwargs or {}, None, "cb_kwargs")]
    met: set[int] = set()
    for holder in places:
        for key, value in islice(_members(holder[0]), MOST_OBJECTS):
            if can_change(value) and id(value) not in met and len(met) < MOST_OBJECTS:
                met.add(id(value))
                places.append((value, holder, key))
    return [place for place in places[2:] if not isinstance(place[0], tuple)]


def _members(holder: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(holder, list | tuple):
        return enumerate(holder)
    return iter((holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})).items())


def _name_of(place: _Place) -> str:
    _, holder, key = place
    if holder is None:
        return str(key)
    return _name_of(holder) + (f"[{key!r}]" if isinstance(holder[0], Mapping | list | tuple) else f".{key}")


def _refusal(place: _Place, what: str, way_out: str) -> str:
    return (
        f"{_name_of(place)} {what}. With JOBDIR, --workers or FRONTIER_URL each request has its own copy, "
        f"so the result would differ from that of a plain crawl. {way_out}"
    )


class Siblings:
    """The objects in the requests of one callback, or of `start()`."""

    def __init__(self) -> None:
        # By the object's id: the object, the last request that had it, its number there, and its digest then.
        self._met: dict[int, tuple[Any, Request, int, Digest]] = {}
        self._inherited: list[_Place] = []  # the shared objects of the callback's own request
        self._before: list[Digest] = []

    @classmethod
    def of(cls, request: Request) -> Siblings | None:
        """Return those for the callback of a request that has just been read, if that has shared objects."""
        if not (numbers := getattr(request, _MARK, None)):
            return None
        siblings = cls()
        siblings._inherited = [place for number, place in enumerate(_places_in(request)) if number in numbers]
        return siblings

    def begin(self) -> None:
        """The callback is about to run."""
        self._before = [digest_of(place[0]) for place in self._inherited]

    def check(self) -> str | None:
        """The callback has ended. Return the problem, if it has changed a shared object."""
        for place, before in zip(self._inherited, self._before, strict=False):
            if digest_of(place[0]) != before:
                way_out = (
                    "If each page is to have its own, have the callback change a copy.deepcopy() of it. "
                    "If they are to fill one together, have each page request the next"
                )
                return _refusal(place, "is shared with other requests, and a callback has changed it", way_out)
        return None

    def mark(self, request: Request, spider: Any) -> tuple[list[Request], str | None]:
        """Mark a request that is about to be stored. Return the earlier ones that this marks too, and any problem."""
        shared = {id(place[0]) for place in self._inherited}.union(map(id, vars(spider).values()))
        earlier, problem = [], None
        for number, place in enumerate(_places_in(request)):
            value, digest = place[0], digest_of(place[0])
            if (met := self._met.pop(id(value), None)) and met[1] is not request:
                if met[3] != digest and problem is None:
                    way_out = "Give each request a copy.deepcopy() of it"
                    problem = _refusal(place, "was changed between two requests that share it", way_out)
                if _add_mark(met[1], met[2]):
                    earlier.append(met[1])
                _add_mark(request, number)
            elif id(value) in shared:
                _add_mark(request, number)
            self._met[id(value)] = value, request, number, digest
        for key in list(islice(self._met, max(len(self._met) - MOST_REMEMBERED, 0))):
            del self._met[key]
        return earlier, problem


def _add_mark(request: Request, number: int) -> bool:
    numbers = vars(request).setdefault(_MARK, [])
    if is_new := number not in numbers:
        numbers.append(number)
    return is_new
