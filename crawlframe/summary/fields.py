"""Counting how often each field of the items is filled, and reading the counts back.

The counts are stats, so a job saves them and Redis adds them up. For each item class and field they are:

    ending/items/CLASS                 the items of the class
    ending/filled/CLASS/FIELD          those in which the field has a value
    ending/changes/CLASS/FIELD         those whose value differs from the one before, if values are compared
    ending/lowest/..., highest/...     a hash of each process's first value, which shows whether they all agree
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any
from zlib import crc32

from crawlframe import signals
from crawlframe._internal.statkeys import EXAMPLE, PREFIX, all_stats, keep_example, whole
from crawlframe._internal.wording import one_line
from crawlframe.item import Item
from crawlframe.redaction import redact
from crawlframe.summary.record import FieldFill

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

MOST_FIELDS = 500

_ITEMS, _FILLED, _CHANGES, _LOWEST, _HIGHEST = (
    f"{PREFIX}{name}/" for name in ("items", "filled", "changes", "lowest", "highest")
)
_SHOWN_LENGTH = 60
_SCALARS = frozenset({str, int, float, bool})
_NO_VALUE = object()


class _Field:
    __slots__ = ("changes", "filled", "last", "path")

    def __init__(self, path: str) -> None:
        self.path, self.filled, self.changes = path, _FILLED + path, _CHANGES + path
        self.last: Any = _NO_VALUE


class _ItemClass:
    __slots__ = ("counter", "fields", "name", "never_empty", "read")

    def __init__(self, name: str, read: Callable[[Any], Mapping[Any, Any]]) -> None:
        self.name, self.counter, self.read = name, _ITEMS + name, read
        self.fields: dict[Any, _Field] = {}
        self.never_empty: set[Any] = set()  # the fields that have no example yet


class FieldCounter:
    """Counts the filled fields of each item that has passed the pipelines."""

    def __init__(self, crawler: Crawler) -> None:
        self._stats = crawler.stats
        self._classes: dict[type, _ItemClass | None] = {}
        self._count = 0
        self._watched: set[str] = set()
        self.compares_values = False  # this costs time, and serves only a comparison between runs
        crawler.signals.connect(self._item_scraped, signals.item_scraped)

    def watch(self, names: Collection[str]) -> None:
        """Have these fields counted even past MOST_FIELDS, since the verdict depends on them."""
        self._watched.update(names)

    def _item_scraped(self, item: Any = None, response: Any = None) -> None:
        try:
            kind = self._classes[type(item)]
        except KeyError:
            if len(self._classes) >= MOST_FIELDS:  # a spider may make a class for each item
                return
            kind = self._classes[type(item)] = self._add_class(item, response)
        if kind is None:
            return
        values = item if type(item) is dict else kind.read(item)
        count, fields, compares = self._stats.inc_value, kind.fields, self.compares_values
        for name, value in values.items():
            if (field := fields.get(name) or self._add_field(kind, name)) is None:
                continue
            if (value and not value.isspace()) if type(value) is str else is_filled(value):
                count(field.filled)
                if compares:
                    self._compare(field, value)
            elif name in kind.never_empty:
                self._note_empty(kind, name, response)
        if len(values) < len(fields) and not values.keys() >= kind.never_empty:
            for name in kind.never_empty - values.keys():
                self._note_empty(kind, name, response)
        count(kind.counter)

    def _add_class(self, item: Any, response: Any) -> _ItemClass | None:
        """Return None for what is no item, such as the None of a pipeline."""
        if (reading := _reading(item)) is None:
            return None
        read, declared = reading
        kind = _ItemClass(type(item).__name__, read)
        if url := getattr(response, "url", None):
            keep_example(self._stats, kind.counter, url)
        prefix = f"{_FILLED}{kind.name}/"  # a job's earlier runs have counted these
        earlier = [key.removeprefix(prefix) for key in all_stats(self._stats) if str(key).startswith(prefix)]
        for name in dict.fromkeys([*declared, *earlier]):
            self._add_field(kind, name)
        return kind

    def _add_field(self, kind: _ItemClass, name: Any) -> _Field | None:
        if self._count >= MOST_FIELDS and name not in self._watched:
            return None
        self._count += 1
        field = kind.fields[name] = _Field(f"{kind.name}/{name}")
        # Otherwise earlier items lacked it, and it has an example: its own, or the class's first page.
        if whole(self._stats.get_value(field.filled)) >= whole(self._stats.get_value(kind.counter)):
            kind.never_empty.add(name)
        self._stats.inc_value(field.filled, 0)
        return field

    def _note_empty(self, kind: _ItemClass, name: Any, response: Any) -> None:
        if url := getattr(response, "url", None):
            kind.never_empty.remove(name)
            keep_example(self._stats, kind.fields[name].filled, url)

    def _compare(self, field: _Field, value: Any) -> None:
        mark = value if type(value) in _SCALARS else repr(value)
        if field.last is _NO_VALUE:
            digest = crc32(str(mark).encode(errors="replace"))
            self._stats.min_value(_LOWEST + field.path, digest)
            self._stats.max_value(_HIGHEST + field.path, digest)
            keep_example(self._stats, field.changes, one_line(str(mark), _SHOWN_LENGTH))
        elif mark != field.last:
            self._stats.inc_value(field.changes)
        field.last = mark


def is_filled(value: Any) -> bool:
    """Return whether a value says anything. 0 and False do. None, NaN, blank text and an empty list or dict do not."""
    kind = type(value)
    if kind is int or kind is bool:
        return True
    if kind is list or value is None:
        return bool(value)
    if isinstance(value, float):
        return bool(value == value)
    if isinstance(value, str | bytes):
        return bool(value.strip())
    return not isinstance(value, list | tuple | dict | set | frozenset | Item) or len(value) > 0


def _reading(item: Any) -> tuple[Callable[[Any], Mapping[Any, Any]], Collection[str]] | None:
    """Return how to get the fields of such an item, and the names that its class declares."""
    if isinstance(item, dict):
        return (lambda item: item), ()
    if isinstance(item, Item):
        return (lambda item: item._values), item.fields
    if dataclasses.is_dataclass(item):
        names = [field.name for field in dataclasses.fields(item)]
        return (lambda item: {name: getattr(item, name, None) for name in names}), names
    from itemadapter import ItemAdapter  # slow to import, and slow to use

    if not ItemAdapter.is_item(item):
        return None
    return (lambda item: dict(ItemAdapter(item))), ItemAdapter.get_field_names_from_class(type(item)) or ()


def fields_in(stats: Mapping[Any, Any]) -> list[FieldFill]:
    """Return the fields that the stats have counted, sorted by class and name."""
    fields = []
    for counter in sorted(key for key in stats if isinstance(key, str) and key.startswith(_FILLED)):
        path = counter.removeprefix(_FILLED)
        item_class, _, name = path.partition("/")
        filled, changes = whole(stats[counter]), whole(stats.get(_CHANGES + path))
        items = max(whole(stats.get(_ITEMS + item_class)), filled, 1)
        example = stats.get(EXAMPLE + counter) if filled < items else None
        example = example or stats.get(EXAMPLE + _ITEMS + item_class)
        is_compared = _LOWEST + path in stats
        is_constant = is_compared and not changes and stats[_LOWEST + path] == stats.get(_HIGHEST + path)
        constant = str(stats.get(EXAMPLE + _CHANGES + path)) if is_constant else None
        variety = changes if is_compared else None
        fields.append(FieldFill(item_class, redact(name), filled, items, filled / items, example, variety, constant))
    return fields
