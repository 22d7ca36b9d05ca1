"""The import hook: `scrapy.x` is the very module `crawlframe.x`, so that their classes are the same objects."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import crawlframe
from crawlframe.compat.names import NAMES, WITH_LOGGER
from crawlframe.compat.patches import PATCHES

SCRAPY_VERSION = "2.19.0"

_PARENTS = {f"crawlframe.{name.rpartition('.')[0]}" for name in NAMES if "." in name}
_EXTENDED = {*(f"crawlframe.{name}" for name in (*NAMES, *WITH_LOGGER)), *_PARENTS}
_CHANGED = {*_EXTENDED, *PATCHES}


class AliasFinder(MetaPathFinder):
    """Finds `scrapy.*`, and the modules that have more in them, or only exist, under the alias."""

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        for name in _CHANGED & sys.modules.keys():
            _change(sys.modules[name])

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname.partition(".")[0] == "scrapy":
            if (ours := find_spec(fullname.replace("scrapy", "crawlframe", 1))) is None:
                raise ModuleNotFoundError(f"crawlframe has no counterpart of {fullname}", name=fullname)
            is_package = ours.submodule_search_locations is not None
            return ModuleSpec(fullname, _AliasLoader(), origin=ours.origin, is_package=is_package)
        if fullname not in _CHANGED:
            return None
        spec = PathFinder.find_spec(fullname, path) or ModuleSpec(fullname, None)
        spec.loader = _ChangingLoader(spec.loader)
        return spec


class _AliasLoader(Loader):
    def get_code(self, fullname: str) -> Any:
        """Return our module's code, for `python -m scrapy.cmdline` and the like."""
        ours: Any = find_spec(fullname.replace("scrapy", "crawlframe", 1))
        return ours.loader.get_code(ours.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ != "scrapy":
            sys.modules[module.__name__] = import_module(module.__name__.replace("scrapy", "crawlframe", 1))
            return
        # Only the top is a module of its own: plugins choose their code by its version.
        vars(module).update(
            {name: vars(crawlframe)[name] for name in crawlframe.__all__ if name in vars(crawlframe)},
            __version__=SCRAPY_VERSION,
            version_info=tuple(map(int, SCRAPY_VERSION.split("."))),
            __getattr__=partial(_attribute, crawlframe, partial(getattr, crawlframe)),
        )


class _ChangingLoader(Loader):
    """Runs a module's source, if it has any, and then adds to it."""

    def __init__(self, source: Loader | None) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        """`python -m` and debuggers ask a loader for the module's code, without importing it."""
        return getattr(vars(self).get("_source"), name)

    def exec_module(self, module: ModuleType) -> None:
        if self._source is None:
            vars(module)["__all__"] = list(NAMES.get(_inner_name(module), ()))
        else:
            assert module.__spec__ is not None
            module.__loader__ = module.__spec__.loader = self._source
            self._source.exec_module(module)
        _change(module)


def _inner_name(module: ModuleType) -> str:
    return module.__name__.partition(".")[2]


def _change(module: ModuleType) -> None:
    name, members = module.__name__, vars(module)
    if name in _EXTENDED:
        members["__getattr__"] = partial(_attribute, module, members.get("__getattr__"))
    if name in _PARENTS:
        members.setdefault("__path__", [])  # Python looks for submodules only in a package
    if name in PATCHES:
        PATCHES[name](module)


def _attribute(module: ModuleType, own_lookup: Callable[[str], Any] | None, name: str) -> Any:
    """Return a name that a module has only under the alias. It is imported when it is first asked for."""
    if own_lookup is not None:
        try:
            return own_lookup(name)
        except AttributeError:
            pass
    inner = _inner_name(module)
    if path := NAMES.get(inner, {}).get(name):
        return resolve_name(path)
    if name == "logger" and inner in WITH_LOGGER:
        return logging.getLogger(module.__name__)
    # Code such as `scrapy.exceptions.DropItem` counts on Scrapy having imported the submodule.
    submodule = f"{module.__name__}.{name}"
    if "__path__" in vars(module) and name.isidentifier() and not name.startswith("_") and find_spec(submodule):
        return import_module(submodule)
    raise AttributeError(f"crawlframe has no counterpart of {'.'.join(filter(None, ('scrapy', inner, name)))}")
