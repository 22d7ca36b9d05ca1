"""Finding a project's spiders by name."""

from __future__ import annotations

import builtins
import sys
import warnings
from collections import UserDict
from collections.abc import MutableMapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Protocol

from crawlframe._internal.components import check_contract, name_of
from crawlframe._internal.tracebacks import blame, explain
from crawlframe.http import Request
from crawlframe.interfaces import ISpiderLoader
from crawlframe.settings import BaseSettings
from crawlframe.settings.spelling import did_you_mean
from crawlframe.spiderloader.index import SpiderIndex
from crawlframe.spiders import Spider
from crawlframe.utils.misc import load_object
from crawlframe.utils.spider import iter_spider_classes


class SpiderLoaderProtocol(Protocol):
    """`ISpiderLoader`, for type annotations."""

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> SpiderLoaderProtocol: ...

    def load(self, spider_name: str) -> type[Spider]: ...

    def find_by_request(self, request: Request) -> builtins.list[str]: ...

    def list(self) -> builtins.list[str]: ...


def get_spider_loader(settings: BaseSettings) -> Any:
    path = settings["SPIDER_LOADER_CLASS"]
    with blame(f"Cannot load {name_of(path)} (from SPIDER_LOADER_CLASS)"):
        cls = load_object(path)
        check_contract(cls, ISpiderLoader, strict=settings.getbool("STRICT_COMPONENTS"))
        build = cls.from_settings
    return build(settings.frozencopy())


class _Spiders(UserDict[str, Any]):
    """Spider classes by name. A pair of a module's and a class's name stands for one until it is asked for."""

    def __getitem__(self, name: str) -> Any:
        if isinstance(place := self.data[name], tuple):
            with blame(f"Cannot import the spider module {place[0]}"):
                self.data[name] = getattr(import_module(place[0]), place[1])
        return self.data[name]


class SpiderLoader:
    """Finds the spiders in and below SPIDER_MODULES.

    In a large project, a module that only defines spiders is imported when one of them is asked for.
    """

    def __init__(self, settings: BaseSettings) -> None:
        self.spider_modules = settings.getlist("SPIDER_MODULES")
        self.warn_only = settings.getbool("SPIDER_LOADER_WARN_ONLY")
        self._spiders: MutableMapping[str, type[Spider]] = _Spiders()
        self._namesakes: dict[str, list[str]] = {}
        self._index = SpiderIndex(self.spider_modules)
        for name in self.spider_modules:
            self._load_module(name)
        if clashes := [f"{name!r}: {', '.join(places)}" for name, places in self._namesakes.items() if len(places) > 1]:
            warnings.warn(
                "Several spiders have the same name, and the last is used. " + "; ".join(clashes), stacklevel=2
            )

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> SpiderLoader:
        return cls(settings)

    def _load_module(self, name: str) -> None:
        try:
            with blame(f"Cannot import the spider module {name}"):
                module = import_module(name)
        except (ImportError, SyntaxError) as error:
            if not self.warn_only:
                raise
            warnings.warn(explain(error), RuntimeWarning, stacklevel=2)
            return
        for spider in iter_spider_classes(module):
            self._add(spider.name, spider, f"{spider.__name__} in {name}")
        for found in iter_modules(getattr(module, "__path__", [])):
            child = f"{name}.{found.name}"
            if found.ispkg or child in sys.modules or (spiders := self._index.spiders_in(child)) is None:
                self._load_module(child)
            else:
                for class_name, spider_name in spiders:
                    self._add(spider_name, (child, class_name), f"{class_name} in {child}")

    def _add(self, name: str, spider: Any, place: str) -> None:
        if place not in (places := self._namesakes.setdefault(name, [])):
            places.append(place)
        self._spiders[name] = spider

    def load(self, spider_name: str) -> type[Spider]:
        if spider_name in self._spiders:
            return self._spiders[spider_name]
        known = f" The spiders are: {', '.join(sorted(self._spiders))}." if self._spiders else " There are no spiders."
        raise KeyError(f"Spider not found: {spider_name}.{did_you_mean(spider_name, self._spiders) or known}")

    def find_by_request(self, request: Request) -> builtins.list[str]:
        return [name for name, spider in self._spiders.items() if spider.handles_request(request)]

    def list(self) -> builtins.list[str]:
        return [*self._spiders]


class DummySpiderLoader(SpiderLoader):
    """Knows no spiders, and imports none."""

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> SpiderLoader:
        return cls(BaseSettings())
