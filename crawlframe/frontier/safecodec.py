"""Turning requests into text for Redis, and back exactly, with no pickle."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from crawlframe.frontier.codec import Codec, Record
from crawlframe.frontier.tagged import CACHED, TaggedJson, class_at, instance_of, path_of, state_of
from crawlframe.http import Request

if TYPE_CHECKING:
    from crawlframe.spiders import Spider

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
# What a stored field may be. The engine would stumble on anything else, far from the cause.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("url", "method", "encoding", "class"), str),
    **dict.fromkeys(("meta", "cb_kwargs", "others"), dict),
    **dict.fromkeys(("cookies", "dont_filter", "flags"), object),
    "headers": dict,
    "body": bytes,
    "priority": (int, float),
}
_ALWAYS_SET = {"method": "GET", "_encoding": "utf-8", "priority": 0, "dont_filter": False}
_STORED_APART = frozenset({"callback", "errback", *CACHED})


class SafeCodec(Codec):
    """A value's bytes are ASCII JSON. What `tagged` has no form for is Unstorable."""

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
            if not isinstance(value, _TYPES.get(name, ())):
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
    """Read a stored request's URL without its spider. Give "" if it has none."""
    try:
        return str(json.loads(record.data)["url"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
