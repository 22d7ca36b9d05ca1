"""`crawlframe runspider`: run the spider in a Python file, with no need of a project."""

import ast
import sys
from argparse import Namespace
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from crawlframe._internal.tracebacks import blame
from crawlframe.commands import CrawlCommand
from crawlframe.exceptions import UsageError
from crawlframe.spiders import Spider
from crawlframe.utils.spider import iter_spider_classes


class Command(CrawlCommand):
    default_settings = {"SPIDER_LOADER_CLASS": "crawlframe.spiderloader.DummySpiderLoader"}

    def syntax(self) -> str:
        return "[options] <spider_file.py>"

    def short_desc(self) -> str:
        return "Run the spider in a Python file, with no need of a project"

    def run(self, args: list[str], opts: Namespace) -> None:
        if len(args) != 1:
            raise UsageError("name one Python file")
        self.run_spider(spider_in(args[0]), opts)


def spider_in(file: str) -> type[Spider]:
    """Import a Python file, and return the last spider that it defines."""
    path = Path(file)
    if not path.is_file():
        raise UsageError(f"File not found: {path}", print_help=False)
    if path.suffix not in (".py", ".pyw"):
        raise UsageError(f"Not a Python file: {path}", print_help=False)
    with blame(f"Cannot import {path}"):
        spiders = list(iter_spider_classes(_import_file(path.resolve())))
    if not spiders:
        raise UsageError(f"No spider found in file: {path}. It needs a Spider subclass with a name", print_help=False)
    return spiders[-1]


def _import_file(path: Path) -> ModuleType:
    """Import by path, so that a file named like a module that is already loaded still works."""
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_spider"
    loader = SourceFileLoader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    folder = str(path.parent)
    sys.path.insert(0, folder)
    try:
        loader.exec_module(module)
    finally:
        # Its neighbours stay importable, but no longer hide the standard library from later imports.
        sys.path.remove(folder)
        sys.path.append(folder)
    return module


def imports_scrapy(path: Path) -> bool:
    """Return whether a script imports Scrapy, itself or through the modules and packages beside it.

    Nothing is run, since the alias has to be there before any library finds the real Scrapy.
    """
    seen, waiting = {path}, [path]
    while waiting:
        file = waiting.pop()
        for level, name in _imports_in(file):
            place, parts = file.absolute().parents[level - 1] if level else path.parent, name.split(".")
            if parts[0] == "scrapy" and not level:
                return True
            for part in filter(None, parts):
                place /= part
                found = {place.with_suffix(".py"), place / "__init__.py"} - seen
                waiting += found
                seen |= found
    return False


def _imports_in(file: Path) -> Iterator[tuple[int, str]]:
    """Yield the level (its leading dots) and the name of each import that a file may make when it runs."""
    try:
        nodes: list[ast.AST] = [ast.parse(file.read_bytes())]
    except (OSError, SyntaxError, ValueError):  # if it is imported, that will say what is wrong
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            if node.level <= len(file.absolute().parents):
                yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)
        elif isinstance(node, ast.If) and ast.unparse(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING"):
            nodes += node.orelse
        else:
            nodes += ast.iter_child_nodes(node)
