"""Keeping the spider's attributes alike in several processes, or saying which one cannot be.

Those of its classes count too, as do the plain variables of their modules and the attributes of the user's spider
middlewares. An assignment travels as a `Change`, ahead of the requests that follow from it. Its vector clock tells
whether two processes have assigned at once.
"""

from __future__ import annotations

import inspect
import io
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from operator import is_
from time import monotonic
from typing import Any, NamedTuple
from weakref import WeakSet

from crawlframe._internal.components import is_built_in
from crawlframe.frontier.codec import Codec, Unserializable
from crawlframe.jobs.digest import Digest, can_change, digest_of
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware
from crawlframe.spiders import Spider
from crawlframe.utils.misc import arg_to_iter
from crawlframe.utils.python import global_object_name

# A larger value is not sent again each time that it is changed in place, and is looked at only now and then.
LARGEST_FOLLOWED_BYTES = 64 * 1024
_SHARE_OF_TIME = 0.02  # for looking at those
_UNUSABLE = "has been changed by another process, and is too large to follow or cannot be copied"
_ABSENT: Any = object()
VARIABLE_TYPES = (type(None), int, float, str, bytes, tuple, list, dict, set, deque)

# Whose it is: "" for the spider's own, or the name of a class, a module or a middleware. Then its name.
Key = tuple[str, str]


class Change(NamedTuple):
    key: Key
    clock: dict[str, int]  # how often each process has changed the attribute, as far as this one knew
    data: bytes | None  # a list with the value, or an empty one if it was deleted. None: it cannot be sent
    was_read: bool = False  # the process had read the old value


class _Scope:
    """A component, or one of its classes or modules, with the values that it had when last looked at."""

    def __init__(self, owner: Any, is_data: Callable[[Any], bool], component: Any) -> None:
        self.owner = owner
        self.is_data = is_data
        self.component = component  # the spider or a middleware
        self.local = local_attributes(component)
        self.values: Mapping[str, Any] = vars(owner)
        self.known = dict(self.values)

    def assigned(self) -> list[str]:
        values, known = self.values, self.known
        if len(values) == len(known) and all(map(is_, values.values(), known.values())):
            return []
        self.known = dict(values)
        return [name for name in known | self.known if _differ(known.get(name, _ABSENT), values.get(name, _ABSENT))]

    def put(self, name: str, values: list[Any]) -> None:
        if isinstance(self.owner, type) and values:
            setattr(self.owner, name, values[0])
        elif values:
            vars(self.owner)[name] = values[0]
        elif name in self.values:
            delattr(self.owner, name)
        self.known = dict(self.values)


def _differ(old: Any, new: Any) -> bool:
    return old is not new and not (type(old) is type(new) and type(new) in (str, bytes, int, float) and old == new)


def _is_class_data(value: Any) -> bool:
    return not (isinstance(value, type) or hasattr(type(value), "__get__"))


def own_classes(component: Any) -> list[type]:
    """Return the component's class and its bases, without those of crawlframe and Python."""
    others = "crawlframe", *sys.stdlib_module_names
    return [cls for cls in type(component).__mro__ if cls.__module__.partition(".")[0] not in others]


def _scopes_of(spider: Any, *, with_helpers: bool) -> dict[str, _Scope]:
    scopes = {"": _Scope(spider, lambda value: True, spider)}
    for cls in own_classes(spider):
        scopes[cls.__qualname__] = _Scope(cls, _is_class_data, spider)
        if with_helpers and (module := sys.modules.get(cls.__module__)):
            scopes[f"{cls.__module__} "] = _Scope(module, lambda value: isinstance(value, VARIABLE_TYPES), spider)
    for each in spider.crawler.engine.scraper.spidermw.middlewares if with_helpers else ():
        if (classes := own_classes(each)) and hasattr(each, "__dict__"):
            scopes[f"{global_object_name(classes[0])}()"] = scope = _Scope(each, lambda value: True, each)
            if any(is_built_in(cls) and cls is not BaseSpiderMiddleware for cls in type(each).__mro__):
                scope.local |= {name for name in dir(each) if name.startswith("_")}  # a built-in's caches
            scopes |= {global_object_name(cls): _Scope(cls, _is_class_data, each) for cls in classes}
    return scopes


# For each spider that is watched, by its id: the first value that was read under each name since that last changed.
_reads_of: dict[int, dict[str, Any]] = {}
_watched_classes: WeakSet[type] = WeakSet()


def _watch_reads(spider: Any) -> dict[str, Any]:
    cls: Any = type(spider)
    read = cls.__getattribute__

    def __getattribute__(spider: Any, name: str) -> Any:
        value = _ABSENT
        try:
            value = read(spider, name)
            return value
        finally:
            if (reads := _reads_of.get(id(spider))) is not None:
                reads.setdefault(name, value)

    if _watched_classes.isdisjoint(cls.__mro__):
        _watched_classes.add(cls)
        cls.__getattribute__ = __getattribute__
    return _reads_of.setdefault(id(spider), {})


def local_attributes(component: Any) -> frozenset[str]:
    """Return the names of the attributes that each process has its own of."""
    return frozenset({"crawler", "settings", *arg_to_iter(getattr(component, "local_attributes", None))})


def refusal(component: Any, name: str, fault: str) -> str:
    """Return the message that stops a crawl for an attribute of the spider or of a middleware."""
    whose = "spider" if isinstance(component, Spider) else f"middleware {type(component).__name__}"
    return (
        f"The {whose}'s {name} {fault}, so the result would differ from that of one process. Keep such data in a "
        f"pipeline, the stats or cb_kwargs. If each process may have its own, give the {whose} "
        f"local_attributes = [{name!r}]"
    )


class SharedAttributes:
    """One process's side. `send` tells the others of a change, and `refuse` stops the crawl with a message.

    With `may_change_in_place`, such a change is sent like an assignment. Otherwise it is refused. Without
    `with_helpers`, modules and middlewares are left to each process.
    """

    def __init__(
        self,
        spider: Any,
        codec: Codec,
        send: Callable[[Change], None],
        refuse: Callable[[str], None],
        *,
        may_change_in_place: bool,
        with_helpers: bool = True,
    ) -> None:
        self._spider, self._codec, self._send, self._refuse = spider, codec, send, refuse
        self._may_change_in_place = may_change_in_place
        self._process = os.urandom(6).hex()
        self._reads = _watch_reads(spider)
        self._scopes = _scopes_of(spider, with_helpers=with_helpers)
        self._changes: dict[Key, Change] = {}  # the latest of each
        self._unusable: dict[str, str] = {}  # why this process may not read these
        self._digests = {key: digest_of(value) for key, value in self._all() if can_change(value)}
        self._large_ones_due = 0.0

    def close(self) -> None:
        _reads_of.pop(id(self._spider), None)

    def _all(self) -> Iterator[tuple[Key, Any]]:
        for owner, scope in self._scopes.items():
            for name, value in list(scope.values.items()):
                if self._is_shared(scope, name):
                    yield (owner, name), value

    def _is_shared(self, scope: _Scope, name: str) -> bool:
        value = scope.values.get(name)
        return name not in scope.local and not name.endswith("__") and scope.is_data(value)

    def _value(self, key: Key) -> Any:
        return self._scopes[key[0]].values.get(key[1], _ABSENT)

    def _name_on_spider(self, key: Key) -> str:
        """Return the name by which the spider reads the attribute, or "" if the attribute is a middleware's."""
        return key[1] if self._scopes[key[0]].component is self._spider else ""

    def _stop(self, key: Key, fault: str) -> None:
        self._refuse(refusal(self._scopes[key[0]].component, key[1], fault))

    # Starting

    def refuse_open_files(self) -> None:
        """Call this before another process builds the spider, and so opens its files again."""
        for key, value in self._all():
            is_file = isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO)
            if is_file and not value.closed and value.writable() and value not in (sys.stdout, sys.stderr):
                self._stop(key, "is a file that each process would open and write")

    def forbid_transactions(self) -> None:
        """Call this in a process that will not run `closed()`, where a spider often commits."""
        for key, value in self._all():
            if any(hasattr(type(value), method) for method in ("commit", "executemany")):
                self._forbid(key, "is a connection to a database, with a transaction in each process")

    def _forbid(self, key: Key, fault: str) -> None:
        """Stop the crawl when this process reads an attribute. A middleware's reads are not seen, so it stops now."""
        if name := self._name_on_spider(key):
            self._unusable[name] = fault
        else:
            self._stop(key, fault)

    def summary(self) -> dict[Key, bytes]:
        """Return the digests for another process's `catch_up`."""
        return {key: (self._digests.get(key) or digest_of(value)).value for key, value in self._all()}

    def catch_up(self, theirs: dict[Key, bytes]) -> list[Change]:
        """Return the changes that give a new process the values of this one, such as a time taken in `__init__`."""
        self.collect(thoroughly=True)
        changes = dict(self._changes)
        for key, digest in self.summary().items():
            is_other = key not in changes and theirs.get(key) != digest
            if is_other and ((data := self._pack(key)) is not None or key not in theirs):
                changes[key] = Change(key, {}, data)
        return list(changes.values())

    # This process's changes

    def collect_assignments(self) -> None:
        """Send what has been assigned since the last call. It is quick."""
        for owner, scope in self._scopes.items():
            for name in scope.assigned():
                if self._is_shared(scope, name):
                    self._note_change((owner, name), self._pack((owner, name)))
        for name in self._unusable.keys() & self._reads.keys() if self._unusable else ():
            self._stop(("", name), self._unusable.pop(name))

    def collect(self, *, thoroughly: bool = False) -> None:
        """Like `collect_assignments`, and look for changes in place too. In large values, only now and then."""
        self.collect_assignments()
        began = monotonic()
        is_time = thoroughly or began >= self._large_ones_due
        for key, before in list(self._digests.items()):
            if is_time or before.size <= LARGEST_FOLLOWED_BYTES:
                self._look_inside(key, before)
        if is_time:
            self._large_ones_due = began + (monotonic() - began) / _SHARE_OF_TIME

    def _look_inside(self, key: Key, before: Digest) -> None:
        if (digest := digest_of(self._value(key))) == before:
            return
        if not self._may_change_in_place:
            del self._digests[key]
            self._stop(key, "is changed in place by a worker, which has only a copy")
        else:
            is_followed = max(before.size, digest.size) <= LARGEST_FOLLOWED_BYTES
            self._note_change(key, self._pack(key) if is_followed else None, is_in_place=True)

    def _pack(self, key: Key) -> bytes | None:
        try:
            return self._codec.dumps([] if (value := self._value(key)) is _ABSENT else [value])
        except Unserializable:
            return None

    def _note_change(self, key: Key, data: bytes | None, *, is_in_place: bool = False) -> None:
        last, value, name = self._changes.get(key), self._value(key), self._name_on_spider(key)
        # Only reads of the spider's own attributes are seen, so the others count as read.
        was_read = self._reads.pop(name, value) is not value or is_in_place or bool(key[0])
        if was_read and name in self._unusable:
            self._stop(key, self._unusable[name])
        if last is None or data != last.data:
            clock = dict(last.clock if last else {})
            clock[self._process] = clock.get(self._process, 0) + 1
            self._changes[key] = change = Change(key, clock, data, was_read)
            self._send(change)
        self._take_as_known(key, is_followed=data is not None)

    def _take_as_known(self, key: Key, *, is_followed: bool) -> None:
        self._unusable.pop(self._name_on_spider(key), None)
        self._digests.pop(key, None)
        if is_followed and can_change(value := self._value(key)):
            self._digests[key] = digest_of(value)

    # The other processes' changes

    def merge(self, change: Change) -> None:
        key = change.key
        if key[0] not in self._scopes or not self._may_assign(key):
            return
        self.collect_assignments()
        if key in self._digests:
            self._look_inside(key, self._digests[key])
        if (own := self._changes.get(key)) is None or not _follows(own, change):
            if own is None or _follows(change, own):
                self._apply(change)
            elif self._agree(own, change):
                clock = {each: max(count, own.clock.get(each, 0)) for each, count in change.clock.items()}
                self._changes[key] = own._replace(clock=own.clock | clock)
            else:
                self._stop(key, "is changed by several processes at once")

    def _may_assign(self, key: Key) -> bool:
        """Whoever can write to a Redis must not replace a method."""
        scope, name = self._scopes[key[0]], key[1]
        is_method = not _is_class_data(inspect.getattr_static(type(scope.component), name, None))
        return self._is_shared(scope, name) and (name in vars(scope.component) or not is_method)

    def _agree(self, own: Change, other: Change) -> bool:
        """Two that count from one value also assign the same, so it is harmless only if neither has read that."""
        if own.data is None or other.data is None:
            self._forbid(own.key, _UNUSABLE)
            return True
        if own.was_read or other.was_read:
            return False
        return digest_of(self._codec.loads(own.data)) == digest_of(self._codec.loads(other.data))

    def _apply(self, change: Change) -> None:
        key, name = change.key, change.key[1]
        self._changes[key] = change
        if change.data is None:
            self._forbid(key, _UNUSABLE)
            return
        self._scopes[key[0]].put(name, self._codec.loads(change.data))
        self._reads.pop(self._name_on_spider(key), None)
        self._take_as_known(key, is_followed=True)


def _follows(later: Change, earlier: Change) -> bool:
    """Return whether a change was made with knowledge of another."""
    return all(later.clock.get(process, 0) >= count for process, count in earlier.clock.items())
