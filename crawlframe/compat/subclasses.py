"""Adapting a project's subclass of a built-in component, once, when it is defined.

A built-in method is wrapped only when a project has such a subclass, so other crawls pay nothing for it.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from crawlframe._internal.components import accepts, is_built_in

Method = Callable[..., Any]


class Computed:
    """Like `property`, but a subclass that has its own use for the name can assign to it."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._compute(instance)


def overrides(cls: type, name: str) -> bool:
    """Return whether the method of that name is the project's own."""
    return hasattr(cls, name) and not is_built_in(getattr(cls, name))


def wrap_inherited(cls: type, name: str, wrap: Callable[[Method], Method]) -> None:
    """Wrap the built-in methods of that name which the class inherits, unless that has been done."""
    for base in filter(is_built_in, cls.__mro__):
        method = vars(base).get(name)
        if method is not None and not hasattr(method, "is_adapted"):
            wrapper: Any = wraps(method)(wrap(method))
            wrapper.is_adapted = True
            setattr(base, name, wrapper)


def keep_older_form(cls: type, name: str, parameters: str) -> None:
    """Let the class call and override a method with the parameters that it once had, among them `spider`."""
    older = parameters.split()
    wrap_inherited(cls, name, lambda method: _taking(older, method))
    if overrides(cls, name) and _needs_spider(override := getattr(cls, name), len(older)):
        setattr(cls, name, _given_spider(older, override))


def _taking(older: list[str], method: Method) -> Method:
    current = inspect.signature(method).parameters

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) + len(kwargs) < len(older):
            return method(self, *args, **kwargs)
        given = dict(zip(older, args, strict=False)) | kwargs
        return method(self, **{name: value for name, value in given.items() if name in current})

    return call


def _needs_spider(override: Method, count: int) -> bool:
    signature, arguments = inspect.signature(override), [None] * (1 + count)
    return accepts(signature, *arguments) and (
        "spider" in signature.parameters or not accepts(signature, *arguments[1:])
    )


def _given_spider(older: list[str], override: Method) -> Method:
    place = older.index("spider")

    @wraps(override)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) + len(kwargs) < len(older):
            args = (*args[:place], self.crawler.spider, *args[place:])
        return override(self, *args, **kwargs)

    return call


def keep_crawler(cls: Any) -> None:
    """Built-in methods find the spider through `self.crawler`, which an older `from_crawler` does not set."""
    build = getattr(cls.from_crawler, "__func__", None)
    if build is None or is_built_in(build):
        return

    @wraps(build)
    def from_crawler(cls: Any, crawler: Any, *args: Any, **kwargs: Any) -> Any:
        component = build(cls, crawler, *args, **kwargs)
        if component is not None and getattr(component, "crawler", None) is None:
            component.crawler = crawler
        return component

    cls.from_crawler = classmethod(from_crawler)
