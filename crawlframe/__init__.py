"""crawlframe: a fast web crawling framework on Twisted, with Scrapy's API."""

from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.http import FormRequest, Request
from crawlframe.item import Field, Item
from crawlframe.spiders import Spider
from crawlframe.version import __version__, version_info

if TYPE_CHECKING:
    from crawlframe.selector import Selector

__all__ = ["Field", "FormRequest", "Item", "Request", "Selector", "Spider", "__version__", "signals", "version_info"]


def __getattr__(name: str) -> Any:
    # A crawl that parses no markup need not load lxml.
    if name == "Selector":
        from crawlframe.selector import Selector

        return Selector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
