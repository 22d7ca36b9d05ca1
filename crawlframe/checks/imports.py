"""Checks that crawlframe provides the names that a file takes from it or from Scrapy. No file is run."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import Any, NamedTuple

from crawlframe.checks.findings import Place, Report
from crawlframe.settings.spelling import did_you_mean

_NO_ALIAS = (
    "In a crawlframe project, `scrapy` is not crawlframe. "
    "Import from crawlframe, or call crawlframe.compat.install(scrapy_defaults=False) at the top of the settings."
)
# By a part of their dotted path: the features that crawlframe leaves out on purpose.
_LEFT_OUT = {
    "telnet": "the telnet console",
    "remote_control": "remote control",
    "_aiohttp": "the aiohttp handler",
    "_httpx": "the httpx handler",
}


def left_out(dotted: str) -> str:
    """Return a sentence if the path leads to a feature that is left out on purpose, or else ""."""
    package, *parts = dotted.split(".")
    feature = next((_LEFT_OUT[part] for part in parts if part in _LEFT_OUT), None)
    return f"crawlframe leaves out {feature} on purpose" if feature and package in ("scrapy", "crawlframe") else ""


def check_imports(
    trees: dict[Path, ast.Module], report: Report, install_alias: Callable[[], Any], lacks_alias: bool
) -> None:
    """Report the names that the files take from `scrapy` or `crawlframe` in vain."""
    for file, tree in trees.items():
        with report.guard(Place(file), "Cannot check the imports"):
            found = _references(tree, ("scrapy", "crawlframe"))
            if first := next((each for each in found if each.dotted.startswith("scrapy")), None):
                install_alias()
                if lacks_alias and not any(each.dotted.startswith("crawlframe.compat") for each in found):
                    report.add(Place(file, first.line), _NO_ALIAS, is_error=not first.is_optional)
            _check_references(Place(file), found, report)


def _check_references(place: Place, references: Iterable[Reference], report: Report) -> None:
    reported: set[str] = set()
    for reference in references:
        here = place._replace(line=reference.line)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            missing, why = _first_missing(reference.dotted)
        if not missing and reference.is_import and (reason := left_out(reference.dotted)):
            report.add(here, f"{reference.dotted} has no effect: {reason}.", is_error=False)
        # Once an import has failed, the uses of its name say nothing new.
        if not missing or (missing in reported and not reference.is_import):
            continue
        if reference.is_import:
            reported.add(missing)
        if reference.is_optional:
            why += " The code seems to do without it."
        message = f"crawlframe does not provide {reference.dotted}.{why}"
        report.add(here, message, is_error=not reference.is_optional)


def _first_missing(dotted: str) -> tuple[str, str]:
    """Return the path up to the first part that is missing, and a hint. Both are empty if all is there."""
    path, *parts = dotted.split(".")
    owner: Any = import_module(path)
    for part in parts:
        if not isinstance(owner, ModuleType | type):
            break  # what an instance has is known only when the code runs
        path += f".{part}"
        try:
            owner = _member(owner, part, path)
        except AttributeError:
            return path, f" {reason}." if (reason := left_out(dotted)) else did_you_mean(part, _members(owner), 0.8)
        except ImportError as error:  # an extra is missing
            return path, f" {error}"
    return "", ""


def _member(owner: Any, name: str, path: str) -> Any:
    if hasattr(owner, name) or not isinstance(owner, ModuleType):
        return getattr(owner, name)
    try:
        return import_module(path)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] in ("scrapy", "crawlframe"):
            raise AttributeError(name) from None
        raise


def _members(owner: Any) -> list[str]:
    if getattr(owner, "__name__", None) == "scrapy":
        owner = import_module("crawlframe")
    return [*dir(owner), *(found.name for found in iter_modules(getattr(owner, "__path__", [])))]


_CAUGHT = {"AttributeError", "ImportError", "ModuleNotFoundError"}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Reference(NamedTuple):
    line: int
    dotted: str
    is_import: bool
    is_optional: bool  # only a type checker reads it, or the code catches its absence


def _references(tree: ast.Module, packages: Collection[str]) -> list[Reference]:
    """Return each name that is imported from the packages, and each attribute that is read from such a name."""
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
    """Yield the nodes of one scope. The functions in it are given, but not entered."""
    excused = _excused(parent)
    for node in ast.iter_child_nodes(parent):
        optional = is_optional or node in excused
        yield node, optional
        if not isinstance(node, _SCOPES):
            yield from _nodes(node, optional)


def _excused(node: ast.AST) -> list[ast.AST]:
    """Return the children that may name something missing. Of a `try`, these are its fallbacks too."""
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
    """Yield the name that an import binds, the path that the name stands for, the path imported, and the line."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, alias.name, node.lineno
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            dotted = f"{'.' * node.level}{node.module or ''}.{alias.name}".removesuffix(".*")
            yield alias.asname or alias.name, dotted, dotted, node.lineno
