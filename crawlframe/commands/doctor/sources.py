"""What a Python file takes from other modules, found without running it."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from typing import NamedTuple

_CAUGHT = {"AttributeError", "ImportError", "ModuleNotFoundError"}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Reference(NamedTuple):
    line: int
    dotted: str
    is_import: bool
    is_optional: bool  # only a type checker reads it, or the code catches its absence


def references(tree: ast.Module, packages: Collection[str]) -> list[Reference]:
    """Give each name that is imported from the packages, and each attribute that is read from such a name."""
    return sorted(set(_in_scope(tree, {}, packages)))


def _in_scope(scope: ast.AST, outer: dict[str, str], packages: Collection[str]) -> Iterator[Reference]:
    nodes = list(_nodes(scope, is_optional=False))
    # `outer` and `bound` map a name in the code to the dotted path that it stands for.
    bound, rebound = dict(outer), set()
    for node, is_optional in nodes:
        for name, meaning, dotted, line in _imports(node):
            if dotted.partition(".")[0] in packages:
                bound[name] = meaning
                yield Reference(line, dotted, True, is_optional)
            else:
                rebound.add(name)
        if isinstance(node, ast.arg):
            rebound.add(node.arg)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            rebound.add(node.id)
    bound = {name: meaning for name, meaning in bound.items() if name not in rebound}
    inner = {id(node.value) for node, _ in nodes if _is_read_attribute(node)}  # type: ignore[attr-defined]
    for node, is_optional in nodes:
        if isinstance(node, _SCOPES):
            yield from _in_scope(node, bound, packages)
        elif isinstance(node, ast.Attribute) and _is_read_attribute(node) and id(node) not in inner:
            first, _, rest = ast.unparse(node).partition(".")
            if first in bound and all(map(str.isidentifier, rest.split("."))):
                yield Reference(node.lineno, f"{bound[first]}.{rest}", False, is_optional)


def _is_read_attribute(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)


def _nodes(parent: ast.AST, is_optional: bool) -> Iterator[tuple[ast.AST, bool]]:
    """Give the nodes of one scope. The functions in it are given, but not entered."""
    excused = _excused(parent)
    for node in ast.iter_child_nodes(parent):
        optional = is_optional or node in excused
        yield node, optional
        if not isinstance(node, _SCOPES):
            yield from _nodes(node, optional)


def _excused(node: ast.AST) -> list[ast.AST]:
    """Give the children that may name something missing. Of a `try`, these are its fallbacks too."""
    if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test):
        return [*node.body]
    if isinstance(node, ast.Try) and any(_names_an_absence(handler.type) for handler in node.handlers):
        return [*node.body, *node.handlers]
    if isinstance(node, ast.With) and any(_names_an_absence(item.context_expr) for item in node.items):
        return [*node.body]
    return []


def _names_an_absence(node: ast.AST | None) -> bool:
    return node is not None and any(getattr(each, "id", None) in _CAUGHT for each in ast.walk(node))


def _imports(node: ast.AST) -> Iterator[tuple[str, str, str, int]]:
    """Give the name that an import binds, the path that the name stands for, the path imported, and the line."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, alias.name, node.lineno
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            dotted = f"{'.' * node.level}{node.module or ''}.{alias.name}".removesuffix(".*")
            yield alias.asname or alias.name, dotted, dotted, node.lineno


def read_names(tree: ast.Module) -> Iterator[str]:
    """Give each name and string in a file that could be the reading of a setting, and not its definition."""
    keys = {id(key) for node in ast.walk(tree) if isinstance(node, ast.Dict) for key in node.keys}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in keys:
            yield node.value
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.alias):
            yield node.name
