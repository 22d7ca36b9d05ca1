"""`crawlframe runspider`: run the spider in a Python file, with no need of a project."""

import sys
from argparse import Namespace
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from crawlframe._internal.tracebacks import blame
from crawlframe.commands import CrawlCommand, is_file_name
from crawlframe.commands._alias import defaults_for
from crawlframe.exceptions import UsageError
from crawlframe.settings import Settings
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
        self.run_spider(spider_in(args[0], self.settings), opts)


def spider_in(file: str, settings: Settings) -> type[Spider]:
    """Import a Python file, and return its last spider. One that is written for Scrapy changes the defaults."""
    path = Path(file)
    if not path.is_file():
        raise UsageError(f"File not found: {path}", print_help=False)
    if not is_file_name(file):
        raise UsageError(f"Not a Python file: {path}", print_help=False)
    with blame(f"Cannot import {path}"), defaults_for(path.resolve(), settings):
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
