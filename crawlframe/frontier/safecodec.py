"""Requests and other values as tagged JSON, which is safe to read from a Redis that others can write to.

What JSON lacks is written as `{"$": [tag, ...]}`. Reading builds the exact forms of `valuetypes`, and the enums,
requests and items whose classes are already imported. It calls no constructor of those, and imports no user's module.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from importlib import import_module
from types import FunctionType, MemberDescriptorType, MethodType
from typing import TYPE_CHECKING, Any

from crawlframe._internal.tracebacks import describe
from crawlframe._internal.valuetypes import TYPES, class_path, imported_class
from crawlframe.frontier.codec import Codec, Record, Unserializable
from crawlframe.http import Request
from crawlframe.item import Item

if TYPE_CHECKING:
    from crawlframe.spiders import Spider

_TAG = "$"
_AS_THEY_ARE = frozenset({type(None), bool, int, float})
# JSON would join two of these into one character.
_SURROGATE = re.compile("[\ud800-\udfff]")
# Requests cache these, and they can be worked out again.
CACHED = ("_fingerprint", "_parsed_url")
_EXACT = {cls: forms.exact for cls, forms in TYPES.items() if forms.exact}
_BUILDERS = {exact.tag: exact.build for exact in _EXACT.values()}
_write = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

# The stored name of each attribute of a request, and the value that goes without saying.
_FIELDS: dict[str, tuple[str, Any]] = {
    "_url": ("url", None),
    "method": ("method", "GET"),
    "_headers": ("headers", None),
    "_body": ("body", b""),
    "_cookies": ("cookies", None),
    "meta": ("meta", None),
    "_encoding": ("encoding", "utf-8"),
    "priority": ("priority", 0),
    "dont_filter": ("dont_filter", False),
    "_flags": ("flags", None),
    "_cb_kwargs": ("cb_kwargs", None),
}
_ATTRIBUTES = {name: attribute for attribute, (name, _) in _FIELDS.items()}
_ALWAYS_SET = {"method": "GET", "_encoding": "utf-8", "priority": 0, "dont_filter": False}
_STORED_APART = frozenset({"callback", "errback", *CACHED})
# What a stored field may be. The engine would stumble on anything else, far from the cause.
_FIELD_TYPES: dict[str, Any] = {
    **dict.fromkeys(("url", "method", "encoding", "class"), str),
    **dict.fromkeys(("meta", "cb_kwargs", "others"), dict),
    **dict.fromkeys(("cookies", "dont_filter", "flags"), object),
    "headers": dict,
    "body": bytes,
    "priority": (int, float),
}


class TaggedJson:
    """Writes and reads values. `name_of` returns the name of a method of the spider, or raises Unserializable."""

    def __init__(self, spider: object, name_of: Callable[[Any], str | None]) -> None:
        self._spider = spider
        self._name_of = name_of
        self._read = json.JSONDecoder(object_hook=self._build).decode

    def loads(self, data: bytes) -> Any:
        """Return a value. Raise Unserializable for a class or method that is missing here, else ValueError."""
        try:
            return self._read(data.decode())
        except Unserializable:
            raise
        except Exception as error:  # each type's constructor has its own way to refuse its parts
            raise ValueError(f"its stored text is damaged ({describe(error):.200})") from None

    def dumps(self, value: Any) -> str:
        """Return a value as ASCII text, or raise Unserializable."""
        try:
            return _write(self._plain(value))
        except RecursionError:
            raise Unserializable("it holds itself, or is nested too deeply") from None
        except ValueError as error:  # also an integer too long to print
            raise Unserializable(str(error)) from None

    def _plain(self, value: Any) -> Any:
        cls = type(value)
        if cls in _AS_THEY_ARE or (cls is str and (value.isascii() or not _SURROGATE.search(value))):
            return value
        if cls is list:
            return [self._plain(each) for each in value]
        if cls is dict and _TAG not in value and all(type(key) is str and key.isascii() for key in value):
            return {key: self._plain(each) for key, each in value.items()}
        if cls in _EXACT:
            tag, take_apart, _ = _EXACT[cls]
            return {_TAG: [tag, *map(self._plain, take_apart(value))]}
        if cls is MethodType:
            return {_TAG: ["method", self._name_of(value)]}
        if isinstance(value, Enum) and value.name in cls.__members__:  # a union of flags has no name of its own
            return {_TAG: ["enum", path_of(cls, _is_enum), value.name]}
        if _is_request_or_item(cls):
            return {_TAG: ["object", path_of(cls), self._plain(state_of(value))]}
        raise Unserializable(f"a {cls.__qualname__} cannot be stored in Redis")

    def _build(self, members: dict[str, Any]) -> Any:
        if _TAG not in members:
            return members
        tag, *parts = members[_TAG]
        if tag == "method":
            return self.method(*parts)
        if tag == "enum":
            enum: Any = class_at(parts[0], _is_enum)
            return enum.__members__[parts[1]]
        if tag == "object":
            return instance_of(class_at(parts[0]), parts[1])
        if tag not in _BUILDERS:
            raise ValueError(f"it has the unknown tag {tag!r}")
        return _BUILDERS[tag](*parts)

    def method(self, name: str) -> Any:
        """Return a method that the spider's classes define. A property, say, is not even read."""
        member = next((vars(cls)[name] for cls in type(self._spider).__mro__ if name in vars(cls)), None)
        if name.startswith("__") or not isinstance(member, FunctionType | staticmethod | classmethod):
            raise Unserializable(f"{name} is not a method of the spider")
        return getattr(self._spider, name)


def _is_request_or_item(cls: type) -> bool:
    is_record = any(hasattr(cls, mark) for mark in ("__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__"))
    # With a built-in base, such as dict, an instance is more than its attributes.
    has_only_attributes = all(base is object or base.__module__ != "builtins" for base in cls.__mro__)
    return (is_record or issubclass(cls, Request | Item)) and has_only_attributes


def path_of(cls: type, kind: Callable[[type], bool] = _is_request_or_item) -> str:
    path = class_path(cls)
    if class_at(path, kind) is not cls:
        raise Unserializable(f"{path} names another class")
    return path


def class_at(path: str, kind: Callable[[type], bool] = _is_request_or_item) -> type:
    """Return a class that is imported and of the right kind, or raise Unserializable."""
    if path.startswith("crawlframe.http."):
        with suppress(ImportError, ValueError):
            import_module(path.partition(":")[0])
    if (found := imported_class(path)) is None:
        raise Unserializable(f"the class {path} is not at the top of a module that the spider has imported")
    if not kind(found):
        raise Unserializable(f"{path} is {'no enum' if kind is _is_enum else 'neither a request nor an item class'}")
    return found


def _is_enum(cls: type) -> bool:
    return issubclass(cls, Enum)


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


class SafeCodec(Codec):
    """The codec for Redis. A value's bytes are ASCII JSON, and one with no tagged form is Unserializable."""

    def __init__(self, spider: Spider | None) -> None:
        super().__init__(spider)
        self._json = TaggedJson(spider, self._name_of)
        self._callable: set[str] = set()

    def dumps(self, value: Any) -> bytes:
        return self._json.dumps(value).encode()

    def loads(self, data: bytes) -> Any:
        return self._json.loads(data)

    def encode(self, request: Request) -> Record:
        cls = type(request)
        fields: dict[str, Any] = {} if cls is Request else {"class": path_of(cls)}
        for attribute, value in (vars(request) if cls is Request else state_of(request)).items():
            if attribute in _FIELDS:
                name, usual = _FIELDS[attribute]
                if value != usual and (value or usual is not None):
                    fields[name] = value
            elif attribute not in _STORED_APART:
                fields.setdefault("others", {})[attribute] = value
        return Record(self._name_of(request.callback), self._name_of(request.errback), self.dumps(fields))

    def decode(self, record: Record) -> Request:
        fields = self.loads(record.data)
        if not isinstance(fields, dict) or "url" not in fields:
            raise ValueError("it is not a request")
        for name, value in fields.items():
            if not isinstance(value, _FIELD_TYPES.get(name, ())):
                raise ValueError(f"its stored text is damaged (the field {name!r:.50} is {value!r:.50})")
        cls = class_at(fields.pop("class")) if "class" in fields else Request
        if not issubclass(cls, Request):
            raise ValueError("it is not a request")
        others = fields.pop("others", {})
        if not all(isinstance(name, str) and name not in _FIELDS for name in others):
            raise ValueError(f"its stored text is damaged (it has the attributes {list(others)!r:.100})")
        state = {"meta": {}, **_ALWAYS_SET, **others}
        for name, value in fields.items():
            state[_ATTRIBUTES[name]] = value
        state["callback"], state["errback"] = (name and self._json.method(name) for name in record[:2])
        if cls is not Request:
            request: Request = instance_of(cls, state)
            return request
        request = Request.__new__(Request)
        vars(request).update(state)
        return request

    def _name_of(self, callback: Any) -> str | None:
        name = super()._name_of(callback)
        if name is not None and name not in self._callable:
            self._json.method(name)  # what could not be read back is not written
            self._callable.add(name)
        return name


def url_in(record: Record) -> str:
    """Return a stored request's URL, or "" if it has none. This needs no spider."""
    try:
        return str(json.loads(record.data)["url"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
