"""Running code that was written for Scrapy. Nothing else in the package imports from here."""

from __future__ import annotations

import sys
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from crawlframe.settings import default_settings

SCRAPY_VERSION = "2.19.0"

# Where a working Scrapy project could depend on Scrapy's default, it keeps it.
SCRAPY_DEFAULTS = {
    "BOT_NAME": "scrapybot",
    "FEED_EXPORT_ESCAPE_FORMULAS": False,
    "METAREFRESH_SKIP_RELOADS": False,
    "START_REQUESTS_READ_AHEAD": 0,
    "STRICT_COMPONENTS": False,
    "USER_AGENT": f"Scrapy/{SCRAPY_VERSION} (+https://scrapy.org)",
}


def install() -> None:
    """Make `import scrapy` give crawlframe, with Scrapy's defaults, from now on."""
    if any(isinstance(finder, _Alias) for finder in sys.meta_path):
        return
    if "scrapy" in sys.modules:
        raise RuntimeError("Scrapy is imported already. Call crawlframe.compat.install() before anything imports it")
    sys.meta_path.insert(0, _Alias())
    vars(default_settings).update(SCRAPY_DEFAULTS)


class _Alias(MetaPathFinder, Loader):
    """Gives the very module `crawlframe.x` for `scrapy.x`, so that their classes are the same objects."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname.partition(".")[0] != "scrapy":
            return None
        if find_spec(_own_name(fullname)) is None:
            raise ModuleNotFoundError(f"crawlframe has no counterpart of {fullname}", name=fullname)
        return ModuleSpec(fullname, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        own = import_module(_own_name(module.__name__))
        if module.__name__ != "scrapy":
            sys.modules[module.__name__] = own
            return
        # Only the top is a module of its own: plugins choose their code by its version.
        version_info = tuple(map(int, SCRAPY_VERSION.split(".")))
        vars(module).update(__version__=SCRAPY_VERSION, version_info=version_info, __getattr__=partial(getattr, own))


def _own_name(name: str) -> str:
    return "crawlframe" + name.removeprefix("scrapy")
