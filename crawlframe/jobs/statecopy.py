"""Finding what has changed in `spider.state`, and taking changes back.

The state is the user's own plain objects, which report nothing. So changes are found by comparing it with a copy.
"""

from __future__ import annotations

import copy
from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any, NamedTuple

from crawlframe.frontier.codec import Codec, Unserializable

_ABSENT: Any = object()
_ATOMS = frozenset({str, bytes, int, float, bool, type(None)})
_DEEPEST = 8  # what lies below is one value, so a cycle ends
_GLIMPSED = 16


class Change(NamedTuple):
    """A value that was replaced, or with `position`, the number of times that a set or list had a member."""

    path: tuple[Hashable, ...]  # the keys that lead to the value, or to the collection and then the member
    old: Any
    new: Any
    position: int | None = None  # where a list had the member


class _Pickled:
    """The copy of an object that is not looked into. It is equal to whatever has the same pickle."""

    def __init__(self, value: Any, codec: Codec) -> None:
        self.codec = codec
        try:
            self.data = codec.dumps(value)
        except Unserializable:  # the next checkpoint reports it
            self.data = b""

    def __eq__(self, other: object) -> bool:
        return self.data == (other if isinstance(other, _Pickled) else _Pickled(other, self.codec)).data

    def __hash__(self) -> int:
        return hash(self.data)


class _Dict(dict[Any, Any]):
    source: Any  # what it is a copy of, whose class may be a Counter or a defaultdict


class _Set(set[Any]):
    source: Any


class _List(list[Any]):
    source: Any


class StateCopy:
    """A copy of a dict as it was when it was last compared."""

    def __init__(self, state: dict[Any, Any], codec: Codec) -> None:
        self._codec = codec
        self.content = _Dict()
        self.changes_in(state)

    def changes_in(self, state: dict[Any, Any]) -> list[Change]:
        """Return what has changed since the last call."""
        return [] if self.content == state else list(self._update_dict((), self.content, state))

    def _update_dict(self, path: tuple[Hashable, ...], kept: _Dict, now: dict[Any, Any]) -> Iterator[Change]:
        for key in kept.keys() - now.keys():
            yield Change((*path, key), kept.pop(key), _ABSENT)
        for key, value in list(now.items()):
            old = kept.get(key, _ABSENT)
            if old is value or (old is not _ABSENT and old == value):
                continue
            place, kind = (*path, key), _kind_of(value) if len(path) < _DEEPEST else None
            if kind is None:
                kept[key] = self._single(value)
                yield Change(place, old, kept[key])
                continue
            if type(old) is not kind:  # it is made empty and then filled, since other units may add to it
                kept[key] = kind()
                yield Change(place, old, kind())
            kept[key].source = value
            if kind is _Dict:
                yield from self._update_dict(place, kept[key], value)
            else:
                yield from (self._update_set if kind is _Set else self._update_list)(place, kept[key], value)

    def _update_set(self, path: tuple[Hashable, ...], kept: _Set, now: set[Any]) -> Iterator[Change]:
        added = now - kept
        kept |= added
        removed = kept - now if len(kept) != len(now) else set()
        kept -= removed
        yield from (Change((*path, member), 0, 1, 0) for member in added)
        yield from (Change((*path, member), 1, 0, 0) for member in removed)

    def _update_list(self, path: tuple[Hashable, ...], kept: _List, now: Sequence[Any]) -> Iterator[Change]:
        members = list(now)
        same = len(kept) if kept == members[: len(kept)] else 0
        old, new = kept[same:], [self._single(each) for each in members[same:]]
        kept[same:] = new
        before, after = Counter(old), Counter(new)
        indexes = {member: index for index, member in reversed(list(enumerate(old)))}
        for member in reversed(before | after):
            if before[member] != after[member]:
                yield Change((*path, member), before[member], after[member], indexes.get(member, 0))

    def _single(self, value: Any) -> Any:
        is_atom = type(value) in _ATOMS or (type(value) is tuple and _ATOMS.issuperset(map(type, value)))
        return value if is_atom else _Pickled(value, self._codec)


def glimpse(value: Any, depth: int = 3) -> Any:
    """Return a summary that takes the same time for a state of any size. It misses a change that keeps every length."""
    if isinstance(value, dict) and len(value) <= _GLIMPSED and depth:
        return [glimpse(each, depth - 1) for each in value.values()]
    return len(value) if _kind_of(value) else value if type(value) in _ATOMS else id(value)


def shows_in_glimpse(changes: Sequence[Change]) -> bool:
    """Return whether every one of these changes replaced a value of the state itself, or added to one."""
    added = set()
    for path, old, new, position in changes:
        if len(path) == 2 and (old is _ABSENT or (position is not None and new > old)):
            added.add(path)
        elif len(path) > 1 and path[:2] not in added:
            return False
    return True


def without(state: dict[Any, Any], changes: Sequence[Change], *, in_place: bool = False) -> dict[Any, Any]:
    """Return the state with these changes taken back, and with all others that were made to it meanwhile.

    A number that has changed again is taken for a counter. Any other value that has been replaced again stays.
    """
    root = state if in_place else copy.copy(state)
    own = {id(root): root}
    for change in reversed(changes):
        holder: Any = root
        for key in change.path[:-1]:
            if not isinstance(holder, dict) or key not in holder:
                break
            if not in_place and id(holder[key]) not in own:
                holder[key] = copy.copy(holder[key])
                own[id(holder[key])] = holder[key]
            holder = holder[key]
        else:
            if change.position is not None:
                _undo_member(holder, change, change.position)
            elif isinstance(holder, dict):
                _undo_value(holder, change)
    return root


def _undo_value(holder: dict[Any, Any], change: Change) -> None:
    key, old, new = change.path[-1], change.old, change.new
    now = holder.get(key, _ABSENT)
    if new is now or new == now or (type(new) is _List and now == deque()):
        if old is _ABSENT:
            holder.pop(key, None)
        else:
            holder[key] = _original(old)
        return
    amounts = [0 if old is _ABSENT else _original(old), _original(new) if _kind_of(new) is None else None, now]
    if all(isinstance(each, Number) and not isinstance(each, bool) for each in amounts):
        with suppress(TypeError):  # a Decimal and a float
            holder[key] = now - (amounts[1] - amounts[0])


def _undo_member(holder: Any, change: Change, index: int) -> None:
    member, added = change.path[-1], change.new - change.old
    if isinstance(holder, set):
        (holder.discard if added > 0 else holder.add)(member)
    elif _kind_of(holder) is _List:
        for _ in range(-added):
            if len(holder) != getattr(holder, "maxlen", None):
                holder.insert(index, _original(member))
        for _ in range(added):
            if (last := next((n for n in reversed(range(len(holder))) if member == holder[n]), None)) is not None:
                del holder[last]


def _kind_of(value: Any) -> Any:
    """Return the class of a collection's copy, or None for a single value."""
    if isinstance(value, dict):
        return _Dict
    return _Set if isinstance(value, set) else _List if isinstance(value, list | deque) else None


def _original(kept: Any) -> Any:
    """Return a new object like the one that this is a copy of."""
    if isinstance(kept, _Pickled):
        return kept.codec.loads(kept.data) if kept.data else None
    if not isinstance(kept, _Dict | _Set | _List):
        return kept
    collection = copy.copy(kept.source)
    collection.clear()
    if isinstance(kept, _Dict):
        for key, each in kept.items():
            collection[key] = _original(each)
    elif isinstance(kept, _Set):
        collection.update(kept)
    else:
        collection.extend(map(_original, kept))
    return collection
