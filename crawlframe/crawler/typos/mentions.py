"""Looking for a use of a spider's attribute beyond its own methods and the components. It is slow, but rare."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from crawlframe.components import is_built_in
from crawlframe.spiders.uses import uses_in_spider
from crawlframe.tracebacks import is_users_file

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


def is_mentioned(name: str, crawler: Crawler) -> bool:
    """Tell whether a feed's URI, a rule, a signal, the spider's class body or any module of the user's has the name."""
    spider, settings = crawler.spider, crawler.settings
    if any(f"%({name})" in str(settings[each]) for each in settings if settings.getpriority(each)):
        return True
    held = [*crawler.signals.receivers(), *(callback for _, callback in getattr(spider, "_cbs", ()))]
    held += (value for rule in getattr(spider, "_rules", ()) for value in getattr(rule, "__dict__", {}).values())
    if any(getattr(each, "__name__", None) == name for each in held):
        return True
    classes = [base for base in type(spider).__mro__ if not is_built_in(base)]
    if any(name in uses_in_spider(heir).read for cls in classes if name in vars(cls) for heir in _heirs(cls)):
        return True
    names = {cls.__name__ for cls in classes}
    trees = _modules_with(name, {cls.__module__.partition(".")[0] for cls in classes})
    return any(_is_use(node, name, names) for tree in trees for node in ast.walk(tree))


def _heirs(cls: type) -> Iterator[type]:
    heirs: list[type] = cls.__subclasses__()
    for heir in heirs:
        yield heir
        yield from _heirs(heir)


def _modules_with(name: str, packages: set[str]) -> Iterator[ast.Module]:
    """The packages are the user's even if they are installed among the libraries."""
    for module_name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and (module_name.partition(".")[0] in packages or is_users_file(file)):
            try:
                if name.encode() in (source := Path(file).read_bytes()):
                    yield ast.parse(source)
            except (OSError, SyntaxError, ValueError):  # it is compiled, or has changed
                continue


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
        case ast.Name(id=found, ctx=ast.Load()) | ast.Constant(value=found):
            return found == name
    return False
