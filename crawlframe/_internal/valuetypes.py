"""The registry of the types that JSON lacks, with the forms that each takes wherever we write JSON.

There are three forms, for three kinds of reader:

- *exact*, for Redis: parts from which an equal value is built. Only an instance of the very class has this form.
- *readable*, for recordings: a text that a person can read in a diff, and that is parsed back.
- *plain*, for feeds and item stores: ordinary JSON for other programs, which is never read back.

Tags, parts and texts are in users' stores, so they must not change.
"""

from __future__ import annotations

import sys
from base64 import b64decode, b64encode
from collections import OrderedDict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from crawlframe.http import Headers, Request, Response
from crawlframe.http.response.captured import CapturedResponse
from crawlframe.link import Link


class Exact(NamedTuple):
    tag: str
    take_apart: Callable[[Any], Any]  # returns the parts, which may themselves need tags
    build: Callable[..., Any]


class Readable(NamedTuple):
    tag: str
    write: Callable[[Any], str]
    parse: Callable[[str], Any]


class Forms(NamedTuple):
    """How one type is written. A form that it lacks is None."""

    exact: Exact | None = None
    readable: Readable | None = None
    plain: Callable[[Any], Any] | None = None


def bytes_to_text(data: bytes) -> str:
    """Return bytes as text from which `text_to_bytes` gets them back, whether or not they are UTF-8."""
    return data.decode(errors="surrogateescape")


def text_to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def class_path(cls: type) -> str:
    """Return the name under which a class is stored."""
    return f"{cls.__module__}:{cls.__qualname__}"


def imported_class(path: str) -> type | None:
    """Return the class with that `class_path`, if its module is imported. This imports nothing and runs no code."""
    module, _, name = path.partition(":")
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


def _clock(value: datetime | time) -> list[Any]:
    return [value.hour, value.minute, value.second, value.microsecond, value.tzinfo, value.fold]


def _day(value: date) -> list[Any]:
    return [value.year, value.month, value.day]


def _zone_key(zone: ZoneInfo) -> list[str]:
    if zone.key is None:
        raise ValueError("a time zone that was read from a file cannot be stored in Redis")
    return [zone.key]


def _pairs(value: dict[Any, Any]) -> list[Any]:
    return [list(pair) for pair in value.items()]


def _iso(cls: Any) -> Readable:
    return Readable(f"${cls.__name__}", cls.isoformat, cls.fromisoformat)


def _isoformat(value: date | time) -> str:
    return value.isoformat()


def _described(message: Request | Response) -> str:
    return f"<{type(message).__name__} {repr(message)[1:]}"


# The first entry that a class derives from counts, so a class comes before its bases. An enum may derive from any.
# Its tagged forms name its class, which each codec finds in its own way.
TYPES: dict[type, Forms] = {
    Enum: Forms(plain=lambda member: member.value),
    str: Forms(
        Exact("str", lambda text: [text.encode(errors="surrogatepass")], lambda b: b.decode(errors="surrogatepass"))
    ),
    float: Forms(readable=Readable("$float", str, float)),
    bytes: Forms(
        Exact("bytes", lambda data: [b64encode(data).decode()], lambda text: b64decode(text, validate=True)),
        Readable("$bytes", bytes_to_text, text_to_bytes),
    ),
    tuple: Forms(Exact("tuple", list, lambda *parts: parts)),
    set: Forms(Exact("set", list, lambda *parts: set(parts)), plain=list),
    frozenset: Forms(Exact("frozenset", list, lambda *parts: frozenset(parts)), plain=list),
    deque: Forms(plain=list),
    Headers: Forms(
        Exact(
            "headers",
            lambda headers: [headers.encoding, *_pairs(headers.as_given())],
            lambda encoding, *pairs: Headers(pairs, encoding),
        )
    ),
    CapturedResponse: Forms(Exact("captured", CapturedResponse.parts, CapturedResponse.from_parts), plain=_described),
    OrderedDict: Forms(Exact("ordered", _pairs, lambda *pairs: OrderedDict(pairs))),
    dict: Forms(Exact("dict", _pairs, lambda *pairs: dict(pairs))),
    Decimal: Forms(Exact("decimal", lambda number: [str(number)], Decimal), Readable("$decimal", str, Decimal), str),
    UUID: Forms(Exact("uuid", lambda value: [value.hex], UUID), Readable("$uuid", str, UUID), str),
    type(Path()): Forms(Exact("path", lambda path: [str(path)], Path), Readable("$path", str, Path), str),
    PurePath: Forms(None, Readable("$path", str, Path), str),
    datetime: Forms(
        Exact("datetime", lambda at: _day(at) + _clock(at), lambda *parts: datetime(*parts[:-1], fold=parts[-1])),
        _iso(datetime),
        _isoformat,
    ),
    date: Forms(Exact("date", _day, date), _iso(date), _isoformat),
    time: Forms(Exact("time", _clock, lambda *parts: time(*parts[:-1], fold=parts[-1])), _iso(time), _isoformat),
    timedelta: Forms(
        Exact("timedelta", lambda span: [span.days, span.seconds, span.microseconds], timedelta),
        Readable("$seconds", lambda span: str(span.total_seconds()), lambda text: timedelta(seconds=float(text))),
        timedelta.total_seconds,
    ),
    timezone: Forms(Exact("offset", lambda zone: zone.__getinitargs__(), timezone)),
    ZoneInfo: Forms(Exact("zone", _zone_key, ZoneInfo)),
    Link: Forms(Exact("link", lambda link: [link.url, link.text, link.fragment, link.nofollow], Link)),
    Request: Forms(plain=_described),
    Response: Forms(plain=_described),
}


def forms_of(value: Any) -> Forms:
    """Return the forms of a value's class, or of the base that is registered."""
    cls: Any = type(value)
    return _forms_of_class(cls)


@lru_cache(maxsize=256)
def _forms_of_class(cls: type) -> Forms:
    return next((forms for base, forms in TYPES.items() if issubclass(cls, base)), Forms())
