"""Searches the user's source files for uses of a name. This is slow, but rare, and decides only about warnings."""

from __future__ import annotations

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from crawlframe._internal.components import is_built_in, name_of
from crawlframe._internal.tracebacks import is_users_file
from crawlframe.crawler.inspection import held_by_rules
from crawlframe.settings import BaseSettings
from crawlframe.utils.conf import project_config_file, settings_module
from crawlframe.utils.misc import load_object
from crawlframe.utils.project import inside_project

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_TABLES = ("ADDONS", "DOWNLOADER_MIDDLEWARES", "EXTENSIONS", "ITEM_PIPELINES", "SPIDER_MIDDLEWARES")
_CLASSES_BY_KEY = ("DOWNLOAD_HANDLERS", "FEED_EXPORTERS", "FEED_STORAGES")
_CLASSES = ("DUPEFILTER_CLASS", "HTTPCACHE_POLICY", "HTTPCACHE_STORAGE", "SCHEDULER", "STATS_CLASS")
_NOT_SOURCE = {"__pycache__", "build", "dist", "node_modules", "site-packages"}


class Sources:
    """Some Python files, to be searched by name. A file is read once, parsed only if it has the name, and never run."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.files = sorted(set(files))
        self._bytes = cache(Path.read_bytes)
        self.tree = cache(self._parse)

    @classmethod
    def under(cls, roots: Iterable[Path] = (), packages: Iterable[str] = ()) -> Sources:
        """Return the files of those folders and packages."""
        roots = [*roots, *(place for package in packages for place in _places_of(package))]
        return cls(file for root in roots for file in _python_files(root))

    def having(self, name: str) -> Iterator[Path]:
        """Yield the files that have the name as a word."""
        word = re.compile(rb"(?<!\w)%b(?!\w)" % re.escape(name.encode()))
        for file in self.files:
            with suppress(OSError):
                if name.encode() in (source := self._bytes(file)) and word.search(source):
                    yield file

    def nodes_near(self, name: str) -> Iterator[ast.AST]:
        """Yield every node of the files that have the name."""
        for file in self.having(name):
            with suppress(SyntaxError, ValueError, RecursionError):  # it is compiled, or broken
                yield from ast.walk(self.tree(file))

    def read_setting(self, name: str) -> bool:
        """Return whether some code gets the setting, or imports it."""
        return any(_reads_setting(node, name) for node in self.nodes_near(name))

    def may_read_setting(self, name: str) -> bool:
        """Like `read_setting`, but any string counts that is not the key of a dict, which would define the setting."""
        nodes = list(self.nodes_near(name))
        keys = {key for node in nodes if isinstance(node, ast.Dict) for key in node.keys}
        strings = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in keys)
        return name in strings or self.read_setting(name)

    def _parse(self, file: Path) -> ast.Module:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(self._bytes(file), str(file))


def project_sources(settings: BaseSettings) -> Sources:
    """Return the files of the project, if there is one, and of its components' packages."""
    return Sources.under([project_root()] if inside_project() else [], _component_packages(settings))


def _component_packages(settings: BaseSettings) -> set[str]:
    paths = [path for table in _TABLES for path in settings.getdict(table)]
    paths += (path for table in _CLASSES_BY_KEY for path in settings.getdict(table).values())
    paths += map(settings.get, _CLASSES)
    return {name_of(path).partition(".")[0] for path in paths if path} - {"crawlframe", "scrapy"}


def project_root() -> Path:
    """Return the folder of the config file, or without one, that of the package with the settings."""
    if config_file := project_config_file():
        return Path(config_file).parent
    return next(filter(Path.is_dir, _places_of(settings_module().partition(".")[0])), Path()).resolve()


def _places_of(package: str) -> list[Path]:
    with suppress(ImportError, ValueError):
        if spec := find_spec(package):
            return [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""] if place]
    return []


def _python_files(root: Path) -> Iterator[Path]:
    """Yield the Python files, but not hidden ones, those of virtual environments, or what a build leaves."""
    if root.is_file():
        yield root
    for folder, subfolders, names in os.walk(root):
        if "pyvenv.cfg" in names or "conda-meta" in subfolders:
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name not in _NOT_SOURCE]
        files = (Path(folder, name) for name in names if name.endswith(".py") and not name.startswith("."))
        yield from (file.resolve() for file in files if file.is_file())


def _reads_setting(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=owner, attr=method), args=[ast.Constant(value=found), *_]):
            return found == name and method.startswith("get") and not _is_environment(owner)
        case ast.Subscript(value=owner, slice=ast.Constant(value=found), ctx=ast.Load()):
            return found == name and not _is_environment(owner)
        case ast.Name(id=found, ctx=ast.Load()) | ast.Attribute(attr=found, ctx=ast.Load()) | ast.alias(name=found):
            return found == name
        case ast.Dict(values=values):  # a table from options to the settings that give them
            return any(isinstance(value, ast.Constant) and value.value == name for value in values)
    return False


def _is_environment(node: ast.expr) -> bool:
    return ast.unparse(node) in ("os", "environ", "os.environ")


def is_mentioned(name: str, crawler: Crawler) -> bool:
    """Return whether a feed's URI, a rule, a signal, the spider's class or a module of the user's has the name."""
    spider, settings = crawler.spider, crawler.settings
    if any(f"%({name})" in str(settings[each]) for each in settings if settings.getpriority(each)):
        return True
    held = [*crawler.signals.receivers(), *held_by_rules(spider)]
    if any(getattr(each, "__name__", None) == name for each in held):
        return True
    classes = _own_classes(crawler)
    subclasses = [subclass for cls in classes if name in vars(cls) for subclass in _subclasses(cls)]
    names = {cls.__name__ for cls in (*classes, *subclasses)}
    return any(_is_use(node, name, names) for node in _loaded_sources(crawler).nodes_near(name))


def is_setting_read(name: str, crawler: Crawler) -> bool:
    """Return whether a module of the user's, or of a component's package, gets the setting, or imports it."""
    loaded = _loaded_sources(crawler, _component_packages(crawler.settings))
    return loaded.read_setting(name) or project_sources(crawler.settings).read_setting(name)


def is_looped_over(name: str, crawler: Crawler) -> bool:
    """Return whether the spider's code has a `for` over that attribute."""
    names = {cls.__name__ for cls in _own_classes(crawler)}
    classes = (
        node
        for node in _loaded_sources(crawler).nodes_near(name)
        if isinstance(node, ast.ClassDef) and node.name in names
    )
    loops = (node for cls in classes for node in ast.walk(cls) if isinstance(node, ast.For | ast.comprehension))
    return any(isinstance(loop.iter, ast.Attribute) and loop.iter.attr == name for loop in loops)


def _own_classes(crawler: Crawler) -> list[type]:
    return [base for base in type(crawler.spider).__mro__[:-1] if not is_built_in(base)]


def _subclasses(cls: type) -> Iterator[type]:
    subclasses: list[type] = cls.__subclasses__()
    for subclass in subclasses:
        yield subclass
        yield from _subclasses(subclass)


def _loaded_sources(crawler: Crawler, also: Iterable[str] = ()) -> Sources:
    """Return the user's imported modules. The spider's package counts even if it is among the libraries."""
    _import_components(crawler)
    packages = {*also, *(cls.__module__.partition(".")[0] for cls in _own_classes(crawler))}
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return Sources(
        Path(file)
        for name, file in files.items()
        if isinstance(file, str) and (name.partition(".")[0] in packages or is_users_file(file))
    )


def _import_components(crawler: Crawler) -> None:
    for table in map(crawler.settings.getdict, _TABLES):
        for path in (path for path, order in table.items() if order is not None):
            with suppress(Exception):  # it is reported when the component is built
                load_object(path)


def _is_use(node: ast.AST, name: str, classes: set[str]) -> bool:
    """`self.name` does not count: in any class but the spider's own, it is another object's."""
    match node:
        case ast.Attribute(value=ast.Name(id="self")) | ast.Call(args=[ast.Name(id="self"), *_]):
            return False
        case ast.Attribute(attr=attribute, ctx=ast.Load()):
            return attribute == name
        case ast.Call(func=ast.Name(id="getattr" | "hasattr"), args=[_, ast.Constant(value=asked), *_]):
            return asked == name
        case ast.ClassDef(name=class_name, body=body) if class_name in classes:
            return any(_is_use_in_class(inner, name) for statement in body for inner in ast.walk(statement))
    return False


def _is_use_in_class(node: ast.AST, name: str) -> bool:
    """A text may be on its way to `getattr`."""
    match node:
        case ast.Name(id=found, ctx=ast.Load()) | ast.Attribute(attr=found, ctx=ast.Load()) | ast.Constant(value=found):
            return found == name
    return False
