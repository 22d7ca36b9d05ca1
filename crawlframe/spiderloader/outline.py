"""Telling from a module's source that importing it would do nothing but define spiders.

Whatever is not known to be harmless gives no outline, and such a module is imported as usual.
"""

from __future__ import annotations

import ast
import warnings
from importlib.util import resolve_name
from typing import NamedTuple

# What may be called, or used as a decorator: it builds a value, and changes nothing else.
_BUILDERS = frozenset(
    """
    builtins.classmethod builtins.dict builtins.frozenset builtins.list builtins.property builtins.range builtins.set
    builtins.staticmethod builtins.str builtins.tuple datetime.date datetime.datetime datetime.timedelta
    logging.getLogger re.compile
    """.split()  # noqa: SIM905
) | {
    f"{package}.{name}"
    for package in ("crawlframe", "scrapy")
    for name in ("spiders.Rule", "spiders.crawl.Rule", "linkextractors.LinkExtractor")
}


class Outline(NamedTuple):
    """All that a module would do if it were imported."""

    imports: list[list[str]]  # a module, and then the names that are taken from it
    spiders: list[list[str]]  # a class's name, its `name`, and then its bases as dotted paths


class _DoesMore(Exception):
    """The module may do more than an outline can say."""


def outline_of(source: bytes, package: str) -> Outline | None:
    """Return the outline of a module of a package, or None if it has to be imported to know what it does."""
    reader = _Reader(package)
    try:
        with warnings.catch_warnings(action="ignore"):  # they are given if it is imported
            tree = ast.parse(source)
        for statement in tree.body:
            reader.read(statement)
    except (_DoesMore, SyntaxError, ValueError, ImportError, RecursionError):
        return None
    return reader.outline


class _Reader:
    def __init__(self, package: str) -> None:
        self.outline = Outline([], [])
        self._package = package
        self._paths: dict[str, str | None] = {}  # of each global name: None for the module's own

    def read(self, statement: ast.stmt) -> None:
        """Add a statement of the module to the outline."""
        match statement:
            case ast.Import(names):
                for alias in names:
                    self.outline.imports.append([alias.name])
                    path = alias.name if alias.asname else alias.name.partition(".")[0]
                    self._bind(alias.asname or path, path)
            case ast.ImportFrom(module, names, level) if names[0].name != "*":
                module = resolve_name("." * level + (module or ""), self._package)
                self.outline.imports.append([module, *(alias.name for alias in names)])
                for alias in names:
                    self._bind(alias.asname or alias.name, f"{module}.{alias.name}")
            case ast.ClassDef(name, bases, keywords=[], decorator_list=[]):
                self.outline.spiders.append([name, self._spider_name(statement), *map(self._path, bases)])
                self._bind(name, None)
            case _:
                for name in self._defined_by(statement):
                    self._bind(name, None)

    def _bind(self, name: str, path: str | None) -> None:
        if name in self._paths and (path is None or self._paths[name] != path):
            raise _DoesMore
        self._paths[name] = path

    def _spider_name(self, cls: ast.ClassDef) -> str:
        own = [each for each in cls.body if "name" in self._defined_by(each)]
        match own:
            case [ast.Assign(value=ast.Constant(str(name))) | ast.AnnAssign(value=ast.Constant(str(name)))] if name:
                return name
        raise _DoesMore

    def _defined_by(self, statement: ast.stmt) -> list[str]:
        """Return the names that a statement binds, if that is all that it does."""
        match statement:
            case ast.Pass() | ast.Expr(ast.Constant()):
                return []
            case ast.Assign([ast.Name(name)], value):
                self._check(value)
            case ast.AnnAssign(ast.Name(name), annotation, value):
                self._check(annotation, value)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                name = statement.name
                self._check(statement.args, statement.returns)
                if not _BUILDERS.issuperset(map(self._path, statement.decorator_list)):
                    raise _DoesMore
            case _:
                raise _DoesMore
        if name in ("__module__", "__name__", "__path__") or f"builtins.{name}" in _BUILDERS:
            raise _DoesMore
        return [name]

    def _check(self, *expressions: ast.AST | None) -> None:
        for node in (node for each in expressions if each for node in ast.walk(each)):
            match node:
                case ast.Call(ast.Attribute(ast.Constant(str()))):  # such as "a b".split()
                    pass
                case ast.Call(function) if self._path(function) not in _BUILDERS:
                    raise _DoesMore
                case ast.NamedExpr():
                    raise _DoesMore

    def _path(self, expression: ast.expr) -> str:
        """Return the dotted path of a built-in, or of something that is imported."""
        match expression:
            case ast.Attribute(value, attribute):
                return f"{self._path(value)}.{attribute}"
            case ast.Name(name) if path := self._paths.get(name, f"builtins.{name}"):
                return path
        raise _DoesMore
