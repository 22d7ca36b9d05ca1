"""Where an item is stored: its collection and its key. A change to a key's form would double what users have stored."""

from __future__ import annotations

import json
import logging
from array import array
from collections.abc import Mapping
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from crawlframe.pipelines.media import FileInfo
from crawlframe.pipelines.storage.values import Unstorable, as_json, as_text
from crawlframe.settings.spelling import did_you_mean

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_T = TypeVar("_T")

FORMAT = "v1"

_FILE_FIELDS = FileInfo.__annotations__.keys()


class Route(NamedTuple):
    """What holds for all items of one class."""

    collection: str
    key_fields: tuple[str, ...]


class Keys:
    def __init__(self, crawler: Crawler, stat_prefix: str) -> None:
        self._crawler = crawler
        self._keyless_stat = f"{stat_prefix}/without_key"
        self._template = crawler.settings["ITEMSTORE_COLLECTION"]
        self.key_fields = _read_key(crawler.settings["ITEMSTORE_KEY"])
        self._routes: dict[type, Route] = {}
        self._warned_of: set[type] = set()
        # The hashes of the keys that each class has used: compact while there is one class, and sets from then on.
        self._used: dict[type, array[int] | set[int]] = {}
        self.collection_for(dict)
        self.mixes_classes = "%(item)s" not in str(self._template)

    def collection_for(self, kind: type) -> str:
        names = {"name": getattr(self._crawler.spider, "name", ""), "item": "items" if kind is dict else kind.__name__}
        template = self._template
        for placeholder in names:
            template = str(template or "").replace(f"%({placeholder})s", "")
        if not self._template or "%" in template:
            raise ValueError(
                f"ITEMSTORE_COLLECTION must be a name, which may hold %(name)s and %(item)s, not {self._template!r}"
            )
        return str(self._template) % names

    def fields_of(self, kind: type) -> tuple[str, ...]:
        route = self._routes.get(kind)
        return route.key_fields if route else for_class(self.key_fields, kind) or ()

    def route(self, kind: type) -> Route:
        if kind not in self._routes:
            self._routes[kind] = Route(self.collection_for(kind), self.fields_of(kind))
        return self._routes[kind]

    def claim(self, kind: type, collection: str, key: str) -> None:
        """Raise if an item would replace one of an unrelated class, as author 7 would book 7."""
        if key.startswith(f"{FORMAT}-"):  # it would be replaced by the same content
            return
        if kind not in self._used:
            self._used = {other: set(hashes) for other, hashes in self._used.items()}
            self._used[kind] = set() if self._used else array("q")
        own, mark = self._used[kind], hash((collection, key))
        if isinstance(own, array):
            own.append(mark)
            return
        for other, hashes in self._used.items():
            if mark in hashes and not (issubclass(kind, other) or issubclass(other, kind)):
                raise Unstorable(
                    f"it would replace the {other.__name__} item that has the same key in {collection}. To keep "
                    "classes apart, put %(item)s in ITEMSTORE_COLLECTION, or give each its own JSONFILES_PATH"
                )
        own.add(mark)

    def key(self, kind: type, fields: dict[str, Any]) -> str:
        named = self.fields_of(kind)
        for name in named:
            if is_empty(fields.get(name)):
                self._note_keyless(kind, name, fields)
                break
        return key_of(fields, named)

    def _note_keyless(self, kind: type, name: str, fields: dict[str, Any]) -> None:
        self._crawler.stats.inc_value(self._keyless_stat)
        if kind not in self._warned_of:
            self._warned_of.add(kind)
            hint = "" if name in fields else did_you_mean(name, list(fields))
            message = (
                "A %s item has no value for %r (from ITEMSTORE_KEY).%s Such items are stored under a hash of their "
                "content, and counted in %s"
            )
            extra = {"spider": self._crawler.spider}
            logger.warning(message, kind.__name__, name, hint, self._keyless_stat, extra=extra)


def key_of(fields: dict[str, Any], key_fields: tuple[str, ...]) -> str:
    """Return the value of the key's field, or those of its fields as JSON, or failing that a hash of the content."""
    values = [fields.get(name) for name in key_fields or ("_id",)]
    if any(map(is_empty, values)):
        return content_key(fields)
    return as_text(values[0] if len(values) == 1 else values)


def by_class_name(setting: Any) -> dict[str, Any]:
    """Read a setting that is one value, or a dict of values by item class. The value under "" holds for any class."""
    value = json.loads(setting) if isinstance(setting, str) and setting.startswith(("{", "[")) else setting
    by_class = value if isinstance(value, Mapping) else {"": value}
    return {getattr(kind, "__name__", kind): each for kind, each in by_class.items()}


def for_class(values: dict[str, _T], kind: type) -> _T | None:
    """Return what `by_class_name` has for a class, or else for its nearest base."""
    names = [*(each.__name__ for each in kind.__mro__), ""]
    return next((values[name] for name in names if name in values), None)


def is_empty(value: Any) -> bool:
    return value is None or value in ("", b"", [], {}) or value != value


def content_key(fields: dict[str, Any]) -> str:
    steady = {name: _without_statuses(value) if type(value) is list else value for name, value in fields.items()}
    return f"{FORMAT}-{blake2b(as_json(steady).encode(), digest_size=16).hexdigest()}"


def _without_statuses(values: list[Any]) -> list[Any]:
    """Return a value without the statuses of its files, which become "uptodate" when its request runs again."""
    return [each | {"status": None} if type(each) is dict and each.keys() == _FILE_FIELDS else each for each in values]


def _read_key(setting: Any) -> dict[str, tuple[str, ...]]:
    try:
        return {kind: _field_names(names) for kind, names in by_class_name(setting).items()}
    except ValueError:
        raise ValueError(
            f"ITEMSTORE_KEY must be a field's name, a list of names, or a dict of those by item class, not {setting!r}"
        ) from None


def _field_names(names: Any) -> tuple[str, ...]:
    if names is None or names == "":
        return ()
    listed = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    if not isinstance(listed, list | tuple) or not all(name and isinstance(name, str) for name in listed):
        raise ValueError
    return tuple(listed)
