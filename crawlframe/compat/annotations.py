"""The names that Scrapy has only for type annotations. Our own contracts are in `interfaces`."""

from __future__ import annotations

from typing import Any, Protocol, TypedDict


class Component(Protocol):
    """Stands for each of Scrapy's protocols, so that it can be named in an annotation or as a base class."""


class VerboseCookie(TypedDict, total=False):
    name: str | bytes
    value: Any
    domain: str | bytes
    path: str | bytes
    secure: bool


class StatInfo(TypedDict, total=False):
    checksum: str
    last_modified: float
