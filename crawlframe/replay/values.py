"""Python values as JSON that a person can read in a diff, and back.

What JSON lacks is an object with a key that starts with $. Reading imports nothing and unpickles nothing. A value with
no form here is stored as its type's name, and comes back as a `Missing`.
"""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

import parsel

from crawlframe._internal.tracebacks import is_users_file
from crawlframe._internal.valuetypes import TYPES, bytes_to_text, class_path, forms_of, imported_class, text_to_bytes
from crawlframe.crawler.inspection import rules_of
from crawlframe.http import Headers, Request
from crawlframe.http.response.captured import CapturedResponse
from crawlframe.link import Link
from crawlframe.selector import Selector
from crawlframe.settings.spelling import did_you_mean
from crawlframe.spiders import Spider

_PARSERS = {forms.readable.tag: forms.readable.parse for forms in TYPES.values() if forms.readable}
_COLLECTIONS = {"$tuple": tuple, "$set": set, "$frozenset": frozenset}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_DEEPEST = 40
# The members of a stored request, where they do not go without saying.
_REQUEST_DEFAULTS = {"method": "GET", "encoding": "utf-8", "priority": 0, "dont_filter": False, "sid": None}


class ReplayError(ValueError):
    """A recording cannot be used."""


class Names:
    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._names: dict[int, str] = {}
        for cls in reversed(type(spider).__mro__):
            for name, member in vars(cls).items():
                function = (
                    getattr(member, "__func__", member) if isinstance(member, classmethod | staticmethod) else member
                )
                if callable(function) and (
                    id(function) not in self._names or name == getattr(function, "__name__", "")
                ):
                    self._names[id(function)] = name

    def method_name(self, method: Any) -> str | None:
        name = self._names.get(id(getattr(method, "__func__", method)))
        return name if name and getattr(self._spider, name, None) == method else None

    def callback_name(self, callback: Any) -> str | None:
        """Return a method's name, or for any other function a description in angle brackets."""
        if callback is None:
            return None
        function = getattr(callback, "func", callback)  # of a partial
        return self.method_name(callback) or f"<{getattr(function, '__name__', type(function).__name__).strip('<>')}>"

    def rule_name(self, request: Request) -> str | None:
        """Name a CrawlSpider's rule by its callback, since its number changes when another is added."""
        rules = rules_of(self._spider)
        number = request.meta.get("rule", -1)
        if self.callback_name(request.callback) != "_callback" or number not in range(len(rules)):
            return None
        return self.callback_name(rules[number].callback) or "<follow>"

    def method(self, name: str | None) -> Any:
        if name is None:
            return None
        if name.startswith("<"):
            raise ReplayError(f"its callback {name} is no method of the spider, and no recorded page asks for it now")
        if not callable(method := getattr(self._spider, name, None)):
            hint = did_you_mean(name, self._names.values())
            raise ReplayError(f"the spider has no method {name}.{hint} If it was renamed, add --rename {name}=NEW")
        return method

    def class_at(self, path: str) -> Any:
        """Find a class among those that are imported. One that has moved is found in the spider's module."""
        moved = f"{type(self._spider).__module__}:{path.partition(':')[2]}"
        if found := imported_class(path) or imported_class(moved):
            return found
        raise ReplayError(f"it needs the class {path}, which the spider no longer imports. Record the page again")


class Missing:
    """Stands for a value that could not be recorded, such as a browser's page."""

    def __init__(self, stored: dict[str, Any]) -> None:
        self._stored = stored

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise AttributeError(f"A {self._stored['$missing']} cannot be recorded, so the replay has no .{name}")


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)


def stored_headers(headers: Headers) -> dict[str, Any]:
    lists = {bytes_to_text(name): [bytes_to_text(each) for each in values] for name, values in headers.items()}
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()}


def restored_headers(stored: dict[str, Any]) -> dict[bytes, list[bytes]]:
    lists = {name: [values] if isinstance(values, str) else values for name, values in stored.items()}
    return {text_to_bytes(name): [text_to_bytes(each) for each in values] for name, values in lists.items()}


class Values(Names):
    """Stores and restores the values of one spider, whose methods go by their names."""

    # Storing

    def store(self, value: Any, within: tuple[int, ...] = ()) -> Any:
        if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
            return value
        if id(value) in within or len(within) > _DEEPEST:
            return {"$missing": type(value).__name__}
        if isinstance(value, Enum):
            return {"$class": class_path(type(value)), "$enum": value.name}
        for plain in (str, int, float):
            if isinstance(value, plain) and type(value) is not plain:
                return self.store(plain(value))
        if readable := forms_of(value).readable:
            return {readable.tag: readable.write(value)}
        try:
            return self._store_parts(value, lambda part: self.store(part, (*within, id(value))))
        except Exception:  # from the value's own code, and no reason to stop a crawl
            return {"$missing": type(value).__name__}

    def _store_parts(self, value: Any, store: Callable[[Any], Any]) -> Any:
        cls = type(value)
        if cls is Missing:
            return value._stored
        if isinstance(value, list):
            return [store(each) for each in value]
        if isinstance(value, tuple):
            named = {"$class": class_path(cls)} if hasattr(cls, "_make") else {}
            return named | {"$tuple": [store(each) for each in value]}
        if isinstance(value, set | frozenset):
            return {"$set" if isinstance(value, set) else "$frozenset": sorted(map(store, value), key=json.dumps)}
        if isinstance(value, Headers):
            return {"$headers": stored_headers(value)}
        if isinstance(value, CapturedResponse):
            return {"$captured": store(value.parts())}
        if isinstance(value, Request):
            return {"$request": self.store_request(value, store)}
        if isinstance(value, dict):
            return _stored_mapping(value, store)
        # These are slow to import, and most crawls never come here.
        from itemadapter import ItemAdapter
        from itemloaders import ItemLoader

        if not isinstance(value, type) and ItemAdapter.is_item(value):
            return {"$class": class_path(cls), "$fields": store(dict(ItemAdapter(value)))}
        if isinstance(value, Mapping):
            return _stored_mapping(value, store)
        if isinstance(value, Link):
            return {"$link": [value.url, value.text, value.fragment, value.nofollow]}
        if isinstance(value, parsel.Selector) and value.type in ("html", "xml"):
            return {"$selector": value.type, "$text": value.get()}
        if isinstance(value, ItemLoader):
            collected = {name: each for name, each in value._values.items() if each}
            return {"$class": class_path(cls), "$loader": store(value.item), "$values": store(collected)}
        if callable(value) and (name := self.method_name(value)):
            return {"$method": name}
        if _is_users_own(cls) and hasattr(value, "__dict__") and not isinstance(value, Spider | BaseException):
            return {"$class": class_path(cls), "$attributes": store(vars(value))}
        return {"$missing": cls.__name__} | ({} if _ADDRESS.search(text := repr(value)) else {"$text": text})

    def store_request(self, request: Request, store: Callable[[Any], Any] | None = None) -> dict[str, Any]:
        store = store or self.store
        usual = _REQUEST_DEFAULTS.items()
        stored = {
            "url": request.url,
            **{name: getattr(request, name) for name, default in usual if getattr(request, name) != default},
            "callback": self.callback_name(request.callback),
            "errback": self.callback_name(request.errback),
            "rule": self.rule_name(request),
            "headers": stored_headers(request.headers),
            "body": bytes_to_text(request.body),
            **{name: store(getattr(request, name)) for name in ("cookies", "meta", "cb_kwargs", "flags")},
        }
        return {name: value for name, value in stored.items() if value}

    # Restoring

    def restore(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self.restore(each) for each in stored]
        if not isinstance(stored, dict):
            return stored
        if not any(key.startswith("$") for key in stored):
            return {key: self.restore(each) for key, each in stored.items()}
        if "$class" in stored:
            return self._restore_instance(self.class_at(stored["$class"]), stored)
        return self._restore_tagged(stored)

    def _restore_tagged(self, stored: dict[str, Any]) -> Any:
        for tag, parse in _PARSERS.items():
            if tag in stored:
                return parse(stored[tag])
        for tag, collection in _COLLECTIONS.items():
            if tag in stored:
                return collection(self.restore(stored[tag]))
        match stored:
            case {"$pairs": pairs}:
                return dict(self.restore(pairs))
            case {"$headers": headers}:
                return Headers(restored_headers(headers))
            case {"$request": request}:
                return self.restore_request(request)
            case {"$captured": parts}:
                return CapturedResponse.from_parts(*self.restore(parts))
            case {"$link": parts}:
                return Link(*parts)
            case {"$selector": kind, "$text": text}:
                return Selector(text=text, type=kind)
            case {"$method": name}:
                return self.method(name)
            case {"$missing": _}:
                return Missing(stored)
        raise ReplayError(f"it has a value of the unknown kind {next(iter(stored))}")

    def _restore_instance(self, cls: Any, stored: dict[str, Any]) -> Any:
        """Return an instance, if the class is of the kind that the form is for: a recording can name any class."""
        from itemadapter import ItemAdapter
        from itemloaders import ItemLoader

        match stored:
            case {"$enum": name} if issubclass(cls, Enum):
                return cls[name]
            case {"$tuple": parts} if issubclass(cls, tuple):
                return tuple.__new__(cls, self.restore(parts))
            case {"$loader": item, "$values": values} if issubclass(cls, ItemLoader):
                loader = cls(item=self.restore(item))
                loader._values.update(self.restore(values))
                return loader
            case {"$fields": fields} if ItemAdapter.is_item_class(cls):
                return _item_of(cls, self.restore(fields))
            case {"$attributes": attributes} if _is_users_own(cls):
                instance = object.__new__(cls)
                vars(instance).update(self.restore(attributes))
                return instance
        raise ReplayError(f"{stored['$class']} is not the kind of class that was recorded. Record the page again")

    def restore_request(self, stored: dict[str, Any]) -> Request:
        return Request(
            stored["url"],
            callback=self.method(stored.get("callback")),
            errback=getattr(self._spider, stored.get("errback", ""), None),
            headers=restored_headers(stored.get("headers", {})),
            body=text_to_bytes(stored.get("body", "")),
            **{name: stored.get(name, default) for name, default in _REQUEST_DEFAULTS.items()},
            **{name: self.restore(stored.get(name)) for name in ("cookies", "meta", "cb_kwargs", "flags")},
        )


def _is_users_own(cls: type) -> bool:
    """Whether its attributes are all there is to an instance, and are not the insides of a library."""
    if cls.__module__.startswith("crawlframe.") or any(base.__module__ == "builtins" for base in cls.__mro__[:-1]):
        return False
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return file is not None and is_users_file(file) and "<locals>" not in cls.__qualname__


def _stored_mapping(value: Mapping[Any, Any], store: Callable[[Any], Any]) -> dict[str, Any]:
    if all(isinstance(key, str) and not key.startswith("$") for key in value):
        return {str(key): store(each) for key, each in value.items()}
    return {"$pairs": [[store(key), store(each)] for key, each in value.items()]}


def _item_of(cls: Any, fields: dict[str, Any]) -> Any:
    """Return an item with these fields. No constructor runs, as it has done its work on them once."""
    if issubclass(cls, Mapping):
        return cls(fields)
    if hasattr(cls, "model_construct"):  # pydantic
        return cls.model_construct(**fields)
    item = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(item, name, value)
    return item
