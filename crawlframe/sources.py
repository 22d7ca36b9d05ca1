"""What a Python file takes from other modules, found without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path


def imports_package(path: Path, package: str) -> bool:
    """Tell whether a script imports a package, itself or through the modules that lie beside it."""
    seen, waiting = {path}, [path]
    while waiting:
        names = {name.partition(".")[0] for name in _imported_modules(waiting.pop())}
        if package in names:
            return True
        neighbours = {file for name in names if (file := path.with_name(f"{name}.py")).is_file()}
        waiting += neighbours - seen
        seen |= neighbours
    return False


def _imported_modules(path: Path) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError):  # importing the file will say what is wrong with it
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
