"""Importing and building objects by name."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pkgutil import iter_modules
from types import GeneratorType, ModuleType
from typing import TYPE_CHECKING, Any

from crawlframe.item import Item

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


def arg_to_iter(arg: Any) -> Iterable[Any]:
    """Return nothing for None, an iterable as it is, and anything else, text and items too, as a list of one."""
    if arg is None:
        return ()
    if type(arg) is GeneratorType:  # what most callbacks give
        return arg
    if isinstance(arg, (dict, str, bytes)) or not hasattr(arg, "__iter__") or isinstance(arg, Item):
        return [arg]
    # A pydantic model iterates over its fields.
    return [arg] if hasattr(type(arg), "__pydantic_fields__") or hasattr(type(arg), "__fields__") else arg


def load_object(path: Any) -> Any:
    """Return the object at a dotted path. A class or function stands for itself."""
    if not isinstance(path, str):
        if not callable(path):
            raise TypeError(f"Expected a dotted path, a class or a function, not {path!r}")
        return path
    module_name, _, name = path.rpartition(".")
    if not module_name:
        raise ValueError(f"{path!r} is not a full dotted path, such as 'myproject.pipelines.{path}'")
    module = import_module(module_name)
    if not hasattr(module, name):
        from crawlframe.settings.spelling import did_you_mean  # the settings import this module

        hint = did_you_mean(name, [each for each in dir(module) if not each.startswith("_")], 0.85)
        raise NameError(f"The module {module_name} has nothing named {name!r}{'.' * bool(hint)}{hint}")
    return getattr(module, name)


def walk_modules_iter(path: str) -> Iterator[ModuleType]:
    """Import a module and, if it is a package, every module below it."""
    module = import_module(path)
    yield module
    for found in iter_modules(getattr(module, "__path__", [])):
        yield from walk_modules_iter(f"{path}.{found.name}")


def walk_modules(path: str) -> list[ModuleType]:
    return list(walk_modules_iter(path))


def build_from_crawler(objcls: Any, crawler: Crawler, /, *args: Any, **kwargs: Any) -> Any:
    """Build a component through its `from_crawler`, or else by calling the class."""
    if not hasattr(objcls, "from_crawler"):
        return objcls(*args, **kwargs)
    component = objcls.from_crawler(crawler, *args, **kwargs)
    if component is None:
        raise TypeError(f"{objcls.__qualname__}.from_crawler returned None. Is a `return` missing?")
    return component


@contextmanager
def set_environ(**variables: str) -> Iterator[None]:
    """Set environment variables for the length of a `with` block."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def rel_has_nofollow(rel: str | None) -> bool:
    """Return whether a link's `rel` attribute asks crawlers not to follow it."""
    return rel is not None and "nofollow" in rel.lower().replace(",", " ").split()
