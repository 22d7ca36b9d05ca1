"""Looking for uses of a name in the user's source files. It is slow, but rare, and decides only about warnings."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from crawlframe.components import is_built_in
from crawlframe.crawler.inspection import held_by_rules
from crawlframe.crawler.typos.readers import component_packages, is_read_in_project, nodes_in, reads_setting
from crawlframe.tracebacks import is_users_file
from crawlframe.utils.misc import load_object

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_TABLES = ("DOWNLOADER_MIDDLEWARES", "EXTENSIONS", "ITEM_PIPELINES", "SPIDER_MIDDLEWARES")


def is_mentioned(name: str, crawler: Crawler) -> bool:
    """Tell whether a feed's URI, a rule, a signal, the spider's class body or any module of the user's has the name."""
    spider, settings = crawler.spider, crawler.settings
    if any(f"%({name})" in str(settings[each]) for each in settings if settings.getpriority(each)):
        return True
    held = [*crawler.signals.receivers(), *held_by_rules(spider)]
    if any(getattr(each, "__name__", None) == name for each in held):
        return True
    classes = _own_classes(crawler)
    heirs = [heir for cls in classes if name in vars(cls) for heir in _heirs(cls)]
    names = {cls.__name__ for cls in (*classes, *heirs)}
    return any(_is_use(node, name, names) for node in _nodes_near(name, crawler))


def is_setting_read(name: str, crawler: Crawler) -> bool:
    """Tell whether a module of the user's, or of a component's package, gets the setting, or imports it."""
    nodes = _nodes_near(name, crawler, component_packages(crawler.settings))
    return any(reads_setting(node, name) for node in nodes) or is_read_in_project(name, crawler.settings)


def is_looped_over(name: str, crawler: Crawler) -> bool:
    """Tell whether the spider's code has a `for` over that attribute."""
    names = {cls.__name__ for cls in _own_classes(crawler)}
    classes = (node for node in _nodes_near(name, crawler) if isinstance(node, ast.ClassDef) and node.name in names)
    loops = (node for cls in classes for node in ast.walk(cls) if isinstance(node, ast.For | ast.comprehension))
    return any(isinstance(loop.iter, ast.Attribute) and loop.iter.attr == name for loop in loops)


def _own_classes(crawler: Crawler) -> list[type]:
    return [base for base in type(crawler.spider).__mro__[:-1] if not is_built_in(base)]


def _heirs(cls: type) -> Iterator[type]:
    heirs: list[type] = cls.__subclasses__()
    for heir in heirs:
        yield heir
        yield from _heirs(heir)


def _nodes_near(name: str, crawler: Crawler, also: Iterable[str] = ()) -> Iterator[ast.AST]:
    """Walk the user's modules that have the name. The spider's package counts even if it is among the libraries."""
    _import_components(crawler)
    packages = {*also, *(cls.__module__.partition(".")[0] for cls in _own_classes(crawler))}
    for module_name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and (module_name.partition(".")[0] in packages or is_users_file(file)):
            yield from nodes_in([Path(file)], name)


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
