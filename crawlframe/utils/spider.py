"""Finding spider classes."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType

from crawlframe.spiders import Spider


def iter_spider_classes(module: ModuleType) -> Iterator[type[Spider]]:
    """Give the named spiders that a module defines, without those that it only imports."""
    for value in list(vars(module).values()):
        is_spider = isinstance(value, type) and issubclass(value, Spider)
        if is_spider and value.__module__ == module.__name__ and getattr(value, "name", None):
            yield value


class DefaultSpider(Spider):
    """A spider that does nothing, for code that needs one."""

    name = "default"
