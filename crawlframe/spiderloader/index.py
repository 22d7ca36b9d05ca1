"""The outlines of a large project's modules. They are cached beside its bytecode, and remade as files change."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from crawlframe._internal.files import replace_file
from crawlframe.spiderloader.outline import Outline, outline_of
from crawlframe.spiders import Spider
from crawlframe.version import __version__

LARGE_PROJECT = 100  # modules in SPIDER_MODULES. Fewer take no time worth saving
_FORMAT = f"1 {__version__}"


class SpiderIndex:
    """Knows the spiders of those modules whose import can be put off, because nothing could tell."""

    def __init__(self, spider_modules: list[str]) -> None:
        self._outlines: dict[str, Any] = {}
        self._imports = cache(_imports)
        self._resolve = cache(resolve_name)
        prefixes = tuple(f"{name}." for name in spider_modules)
        with suppress(OSError, ImportError, ValueError):  # every module is then imported, which reports any fault
            files = {folder: dict(_modules_in(folder, name)) for name, folder in _top_packages(spider_modules)}
            if sum(name.startswith(prefixes) for modules in files.values() for name in modules) >= LARGE_PROJECT:
                entries = {name: entry for each in files.items() for name, entry in _entries(*each).items()}
                if not any(counts_classes for _, counts_classes, _ in entries.values()):
                    self._outlines = {name: outline for name, (_, _, outline) in entries.items()}

    def spiders_in(self, module: str) -> list[tuple[str, str]] | None:
        """Import what a module would, and return each of its spiders' class and name. None: it has to be imported."""
        if (outline := self._outlines.get(module)) is None:
            return None
        imports, spiders = outline
        try:
            if all(self._imports(*each) for each in imports) and all(self._is_plain(each[2:]) for each in spiders):
                return [(each[0], each[1]) for each in spiders]
        except Exception:  # importing the module reports it
            return None
        return None

    def _is_plain(self, paths: list[str]) -> bool:
        """Return whether a class with these bases is a spider, and none of them hears of its creation."""
        bases = [self._resolve(path) for path in paths]
        return all(map(_is_deaf, bases)) and any(issubclass(base, Spider) for base in bases)


def _imports(module: str, *names: str) -> bool:
    """Do what `from module import names` does, and return whether it would succeed."""
    imported = __import__(module, fromlist=names)
    return all(hasattr(imported, name) for name in names)


def _is_deaf(base: Any) -> bool:
    hooks = [vars(cls)["__init_subclass__"] for cls in base.__mro__[:-1] if "__init_subclass__" in vars(cls)]
    return type(base) is type and all(hook.__module__.startswith("crawlframe.") for hook in hooks)


def _top_packages(modules: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and folder of each top-level package that the modules are in."""
    for name in dict.fromkeys(module.partition(".")[0] for module in modules):
        folders = list(getattr(find_spec(name), "submodule_search_locations", None) or ())
        if len(folders) == 1:
            yield name, folders[0]


def _modules_in(folder: str, package: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                yield f"{package}.{entry.name[:-3]}", entry
            elif entry.name.isidentifier() and Path(entry, "__init__.py").exists():
                yield from _modules_in(entry.path, f"{package}.{entry.name}")


def _entries(folder: str, modules: dict[str, os.DirEntry[str]]) -> dict[str, Any]:
    """Return for each module its file's stamp, whether it asks a class for its subclasses, and its outline."""
    path = Path(cache_from_source(f"{folder}/crawlframe-spiders.py")).with_suffix(".json")
    stored: dict[str, Any] = {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(path.read_bytes())[_FORMAT]
    if not stored:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()  # reading every module pays only if the result can be kept
    entries = {}
    for name, file in modules.items():
        status = file.stat()
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        entries[name] = stored[name] if name in stored and stored[name][0] == stamp else [stamp, *_read(name, file)]
    if entries != stored:
        with suppress(OSError):
            replace_file(path, json.dumps({_FORMAT: entries}).encode(), is_shared=True)
    return entries


def _read(module: str, file: os.DirEntry[str]) -> tuple[bool, Outline | None]:
    source = Path(file).read_bytes()
    return b"__subclasses__" in source, outline_of(source, module.rpartition(".")[0])
