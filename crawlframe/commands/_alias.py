"""The `scrapy` alias for a spider in a file of its own, where no `scrapy.cfg` says what it was written for.

The alias is installed when anything imports `scrapy`. Scrapy's defaults come with it only if the user's own code does,
since a spider for crawlframe may use one of Scrapy's plugins.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import Any

from crawlframe._internal.tracebacks import is_users_file
from crawlframe.settings import Settings
from crawlframe.utils.project import get_project_settings, inside_project

_listeners: list[Callable[[], None]] = []


def alias_on_demand() -> None:
    """Install the alias at the first import of `scrapy` from now on."""
    sys.meta_path.insert(0, _FirstImport())


class _FirstImport:
    """An import hook that installs the alias when `scrapy` is first imported, and then removes itself."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname != "scrapy":
            return None
        if _package_of(_importer()) == "itemadapter":  # it imports Scrapy whenever it can, and needs none
            raise ModuleNotFoundError("No module named 'scrapy'", name="scrapy")
        from crawlframe import compat

        sys.meta_path.remove(self)
        compat.install(scrapy_defaults=False)
        for listener in _listeners:
            listener()
        return find_spec(fullname)


@contextmanager
def defaults_for(script: Path, settings: Settings) -> Iterator[None]:
    """Give the settings Scrapy's defaults if the user's code imports `scrapy` in the block, outside any project."""
    plain_import, is_undecided = builtins.__import__, not inside_project()

    def take_defaults() -> None:
        nonlocal is_undecided
        if is_undecided and ((file := _importer().f_code.co_filename) == str(script) or is_users_file(file)):
            from crawlframe import compat

            is_undecided = False
            compat.install(scrapy_defaults=False)
            compat.use_scrapy_defaults()
            import_module("scrapy")  # so that a `.scrapy.cfg` in the home folder counts
            settings.update(get_project_settings())

    # No finder hears of a module that a library has imported before.
    def watched_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if name.partition(".")[0] == "scrapy" and not level:
            take_defaults()
        return plain_import(name, globals, locals, fromlist, level)

    _listeners.append(take_defaults)
    builtins.__import__ = watched_import
    try:
        yield
    finally:
        _listeners.remove(take_defaults)
        if builtins.__import__ is watched_import:  # or the script has put its own around it
            builtins.__import__ = plain_import


def _importer() -> FrameType:
    """Return the frame of the code that asked for the import that is under way."""
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    return next(frame for frame in frames if frame.f_globals is not globals() and _package_of(frame) != "importlib")


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
