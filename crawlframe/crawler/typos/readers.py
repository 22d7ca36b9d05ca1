"""Telling a project's own setting from a misspelt one: some code reads it. This parses files, and runs none."""

from __future__ import annotations

import ast
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from crawlframe.components import name_of
from crawlframe.settings import BaseSettings
from crawlframe.utils.conf import project_config_file, settings_module
from crawlframe.utils.project import inside_project

_TABLES = ("ADDONS", "DOWNLOADER_MIDDLEWARES", "EXTENSIONS", "ITEM_PIPELINES", "SPIDER_MIDDLEWARES")
_CLASSES_BY_KEY = ("DOWNLOAD_HANDLERS", "FEED_EXPORTERS", "FEED_STORAGES")
_CLASSES = ("DUPEFILTER_CLASS", "HTTPCACHE_POLICY", "HTTPCACHE_STORAGE", "SCHEDULER", "STATS_CLASS")
_NOT_SOURCE = {"__pycache__", "build", "dist", "node_modules", "site-packages"}


def is_read_in_project(name: str, settings: BaseSettings) -> bool:
    """Tell whether a file of the project, or of a component's package, gets the setting or imports it."""
    roots = [project_root()] if inside_project() else []
    roots += (place for package in component_packages(settings) for place in _places_of(package))
    files = (file for root in roots for file in python_files(root))
    return any(reads_setting(node, name) for node in nodes_in(files, name))


def component_packages(settings: BaseSettings) -> set[str]:
    paths = [path for table in _TABLES for path in settings.getdict(table)]
    paths += (path for table in _CLASSES_BY_KEY for path in settings.getdict(table).values())
    paths += map(settings.get, _CLASSES)
    return {name_of(path).partition(".")[0] for path in paths if path} - {"crawlframe", "scrapy"}


def project_root() -> Path:
    """Give the folder of the config file, or without one, that of the package with the settings."""
    if config_file := project_config_file():
        return Path(config_file).parent
    return next(filter(Path.is_dir, _places_of(settings_module().partition(".")[0])), Path()).resolve()


def _places_of(package: str) -> list[Path]:
    with suppress(ImportError, ValueError):
        if spec := find_spec(package):
            return [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""] if place]
    return []


def python_files(root: Path) -> Iterator[Path]:
    """Pass over what is hidden, such as an editor's lock, and over virtual environments and what a build leaves."""
    if root.is_file():
        yield root
    for folder, subfolders, names in os.walk(root):
        if "pyvenv.cfg" in names or "conda-meta" in subfolders:
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name not in _NOT_SOURCE]
        files = (Path(folder, name) for name in names if name.endswith(".py") and not name.startswith("."))
        yield from (file.resolve() for file in files if file.is_file())


def nodes_in(files: Iterable[Path], name: str) -> Iterator[ast.AST]:
    """Walk those of the files that have the name."""
    for file in files:
        with suppress(OSError, SyntaxError, ValueError, RecursionError):  # it is compiled, or broken
            if name.encode() in (source := file.read_bytes()):
                yield from ast.walk(parse_quietly(source, file))


def parse_quietly(source: bytes, file: Path) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source, str(file))


def reads_setting(node: ast.AST, name: str) -> bool:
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
