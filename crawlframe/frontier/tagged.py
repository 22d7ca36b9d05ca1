"""Values as JSON that is safe to read from a store that others can write to.

What JSON lacks is written as `{"$": [tag, ...]}`. Reading builds the types in `_TYPES`, and instances of request and
item classes that are already imported. It calls no constructor of those, and imports no module of the user's.
"""

from __future__ import annotations

import json
import re
import sys
from base64 import b64decode, b64encode
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from importlib import import_module
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from crawlframe.frontier.codec import Unstorable
from crawlframe.http import Headers, Request
from crawlframe.item import Item
from crawlframe.link import Link
from crawlframe.tracebacks import describe

_TAG = "$"
_AS_THEY_ARE = frozenset({type(None), bool, int, float})
# JSON would join two of these into one character.
_SURROGATE = re.compile("[\ud800-\udfff]")
# Requests cache these, and they can be worked out again.
CACHED = ("_fingerprint", "_parsed_url")


def _clock(value: datetime | time) -> list[Any]:
    return [value.hour, value.minute, value.second, value.microsecond, value.tzinfo, value.fold]


def _zone_key(zone: ZoneInfo) -> list[str]:
    if zone.key is None:
        raise Unstorable("a time zone that was read from a file cannot be stored in Redis")
    return [zone.key]


def _pairs(value: dict[Any, Any]) -> list[Any]:
    return [list(pair) for pair in value.items()]


# Each type's tag, how to take a value apart, and how to put it together from those parts.
_TYPES: dict[type, tuple[str, Callable[[Any], Any], Callable[..., Any]]] = {
    str: ("str", lambda text: [text.encode(errors="surrogatepass")], lambda data: data.decode(errors="surrogatepass")),
    bytes: ("bytes", lambda data: [b64encode(data).decode()], lambda text: b64decode(text, validate=True)),
    tuple: ("tuple", list, lambda *parts: parts),
    set: ("set", list, lambda *parts: set(parts)),
    frozenset: ("frozenset", list, lambda *parts: frozenset(parts)),
    dict: ("dict", _pairs, lambda *pairs: dict(pairs)),
    OrderedDict: ("ordered", _pairs, lambda *pairs: OrderedDict(pairs)),
    Decimal: ("decimal", lambda number: [str(number)], Decimal),
    UUID: ("uuid", lambda value: [value.hex], UUID),
    date: ("date", lambda day: [day.year, day.month, day.day], date),
    time: ("time", _clock, lambda *parts: time(*parts[:-1], fold=parts[-1])),
    datetime: (
        "datetime",
        lambda moment: [moment.year, moment.month, moment.day, *_clock(moment)],
        lambda *parts: datetime(*parts[:-1], fold=parts[-1]),
    ),
    timedelta: ("timedelta", lambda span: [span.days, span.seconds, span.microseconds], timedelta),
    timezone: ("offset", lambda zone: zone.__getinitargs__(), timezone),
    ZoneInfo: ("zone", _zone_key, ZoneInfo),
    Link: ("link", lambda link: [link.url, link.text, link.fragment, link.nofollow], Link),
    Headers: (
        "headers",
        lambda headers: [headers.encoding, *_pairs(headers.as_given())],
        lambda encoding, *pairs: Headers(pairs, encoding),
    ),
}
_BUILDERS = {tag: build for tag, _, build in _TYPES.values()}
_write = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class TaggedJson:
    """`name_of` gives the name of a method of the spider, or raises Unstorable."""

    def __init__(self, spider: object, name_of: Callable[[Any], str | None]) -> None:
        self._spider = spider
        self._name_of = name_of
        self._read = json.JSONDecoder(object_hook=self._build).decode

    def loads(self, data: bytes) -> Any:
        """Raise Unstorable for a class or method that is not to be had here, and ValueError for any other fault."""
        try:
            return self._read(data.decode())
        except Unstorable:
            raise
        except Exception as error:  # each type's constructor has its own way to refuse its parts
            raise ValueError(f"its stored text is damaged ({describe(error):.200})") from None

    def dumps(self, value: Any) -> str:
        """The text is ASCII."""
        try:
            return _write(self._plain(value))
        except RecursionError:
            raise Unstorable("it holds itself, or is nested too deeply") from None
        except ValueError as error:  # also an integer too long to print
            raise Unstorable(str(error)) from None

    def _plain(self, value: Any) -> Any:
        cls = type(value)
        if cls in _AS_THEY_ARE or (cls is str and (value.isascii() or not _SURROGATE.search(value))):
            return value
        if cls is list:
            return [self._plain(each) for each in value]
        if cls is dict and _TAG not in value and all(type(key) is str and key.isascii() for key in value):
            return {key: self._plain(each) for key, each in value.items()}
        if cls in _TYPES:
            tag, take_apart, _ = _TYPES[cls]
            return {_TAG: [tag, *map(self._plain, take_apart(value))]}
        if cls is MethodType:
            return {_TAG: ["method", self._name_of(value)]}
        if _is_request_or_item(cls):
            return {_TAG: ["object", path_of(cls), self._plain(state_of(value))]}
        raise Unstorable(f"a {cls.__qualname__} cannot be stored in Redis")

    def _build(self, members: dict[str, Any]) -> Any:
        if _TAG not in members:
            return members
        tag, *parts = members[_TAG]
        if tag == "method":
            return self.method(*parts)
        if tag == "object":
            return instance_of(class_at(parts[0]), parts[1])
        if tag not in _BUILDERS:
            raise ValueError(f"it has the unknown tag {tag!r}")
        return _BUILDERS[tag](*parts)

    def method(self, name: str) -> Any:
        """Give a method that the spider's classes define. A property, say, is not even read."""
        member = next((vars(cls)[name] for cls in type(self._spider).__mro__ if name in vars(cls)), None)
        if name.startswith("__") or not isinstance(member, FunctionType | staticmethod | classmethod):
            raise Unstorable(f"{name} is not a method of the spider")
        return getattr(self._spider, name)


def _is_request_or_item(cls: type) -> bool:
    is_record = any(hasattr(cls, mark) for mark in ("__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__"))
    # With a built-in base, such as dict, an instance is more than its attributes.
    has_only_attributes = all(base is object or base.__module__ != "builtins" for base in cls.__mro__)
    return (is_record or issubclass(cls, Request | Item)) and has_only_attributes


def path_of(cls: type) -> str:
    path = f"{cls.__module__}:{cls.__qualname__}"
    if class_at(path) is not cls:
        raise Unstorable(f"{path} names another class")
    return path


def class_at(path: str) -> type:
    module, _, name = path.partition(":")
    found: Any = sys.modules.get(module)
    if found is None and module.startswith("crawlframe.http."):
        with suppress(ImportError, ValueError):
            found = import_module(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if not isinstance(found, type):
        raise Unstorable(f"the class {path} is not at the top of a module that the spider has imported")
    if not _is_request_or_item(found):
        raise Unstorable(f"{path} is neither a request nor an item class")
    return found


def _slots(cls: type) -> dict[str, Any]:
    members = (pair for base in reversed(cls.__mro__) for pair in vars(base).items())
    return {name: member for name, member in members if type(member) is MemberDescriptorType}


def state_of(instance: Any) -> dict[str, Any]:
    state = {name: value for name, value in getattr(instance, "__dict__", {}).items() if name not in CACHED}
    return state | {name: getattr(instance, name) for name in _slots(type(instance)) if hasattr(instance, name)}


def instance_of(cls: type, state: dict[str, Any]) -> Any:
    instance: Any = object.__new__(cls)
    slots = _slots(cls)
    for name, value in state.items():
        if name in slots:
            slots[name].__set__(instance, value)
        else:
            vars(instance)[name] = value
    return instance
