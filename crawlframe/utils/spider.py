"""Finding spider classes, and going through what their callbacks give."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from inspect import isawaitable
from types import ModuleType
from typing import Any

from crawlframe._internal.waiting import as_deferred
from crawlframe.http import Request
from crawlframe.spiders import Spider
from crawlframe.utils.misc import arg_to_iter

logger = logging.getLogger(__name__)


def iter_spider_classes(module: ModuleType) -> Iterator[type[Spider]]:
    """Yield the named spiders that a module defines, without those that it only imports."""
    for value in list(vars(module).values()):
        is_spider = isinstance(value, type) and issubclass(value, Spider)
        if is_spider and value.__module__ == module.__name__ and getattr(value, "name", None):
            yield value


def spidercls_for_request(
    spider_loader: Any,
    request: Request,
    default_spidercls: type[Spider] | None = None,
    log_none: bool = False,
    log_multiple: bool = False,
) -> type[Spider] | None:
    """Return the one spider that handles a request, or the default if none or several do."""
    names = spider_loader.find_by_request(request)
    if len(names) == 1:
        found: type[Spider] = spider_loader.load(names[0])
        return found
    if names and log_multiple:
        logger.error("Several spiders handle %s: %s", request, ", ".join(names))
    elif not names and log_none:
        logger.error("No spider handles %s", request)
    return default_spidercls


def iterate_spider_output(result: Any) -> Any:
    """Return what a callback returned as an iterable or an async iterable, or for a coroutine as a Deferred of one."""
    if isawaitable(result):
        return as_deferred(result).addCallback(iterate_spider_output)
    return result if hasattr(result, "__aiter__") else arg_to_iter(result)


class DefaultSpider(Spider):
    """A spider that does nothing, for code that needs one."""

    name = "default"
