"""Finding a project's spiders by name."""

from __future__ import annotations

import builtins
import warnings
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Protocol

from crawlframe.components import check_contract, name_of
from crawlframe.http import Request
from crawlframe.interfaces import ISpiderLoader
from crawlframe.settings import BaseSettings
from crawlframe.settings.spelling import did_you_mean
from crawlframe.spiders import Spider
from crawlframe.tracebacks import blame, explain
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


class SpiderLoader:
    """Imports every module in and below SPIDER_MODULES."""

    def __init__(self, settings: BaseSettings) -> None:
        self.spider_modules = settings.getlist("SPIDER_MODULES")
        self.warn_only = settings.getbool("SPIDER_LOADER_WARN_ONLY")
        self._spiders: dict[str, type[Spider]] = {}
        self._namesakes: dict[str, list[str]] = {}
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
            if self._spiders.get(spider.name) is not spider:
                self._namesakes.setdefault(spider.name, []).append(f"{spider.__name__} in {name}")
            self._spiders[spider.name] = spider
        for found in iter_modules(getattr(module, "__path__", [])):
            self._load_module(f"{name}.{found.name}")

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
