"""crawlframe: a fast web crawling framework on Twisted, with Scrapy's API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crawlframe._internal.garbage import lasting_objects

with lasting_objects():
    from crawlframe import signals
    from crawlframe.http import FormRequest, Request
    from crawlframe.item import Field, Item
    from crawlframe.spiders import Spider
    from crawlframe.version import __version__, version_info

if TYPE_CHECKING:
    from crawlframe.library import CrawlResult as CrawlResult
    from crawlframe.library import CrawlStats as CrawlStats
    from crawlframe.library import ItemList as ItemList
    from crawlframe.selector import Selector

__all__ = ["Field", "FormRequest", "Item", "Request", "Selector", "Spider", "__version__", "signals", "version_info"]

# Loaded on first use: a crawl that parses no markup need not load lxml, nor a command the library.
_LAZY = {"CrawlResult": "library", "CrawlStats": "library", "ItemList": "library", "Selector": "selector"}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"crawlframe.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
