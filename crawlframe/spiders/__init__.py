"""The classes that users subclass to describe a crawl."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crawlframe.http import Request as Request
from crawlframe.spiders.base import Spider
from crawlframe.spiders.crawl import CrawlSpider, Rule

if TYPE_CHECKING:
    from crawlframe.spiders.feed import CSVFeedSpider, XMLFeedSpider
    from crawlframe.spiders.sitemap import SitemapSpider

__all__ = ["CSVFeedSpider", "CrawlSpider", "Rule", "SitemapSpider", "Spider", "XMLFeedSpider"]

# These load parsers that other crawls do not need.
_LAZY_MODULES = {"CSVFeedSpider": "feed", "SitemapSpider": "sitemap", "XMLFeedSpider": "feed"}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
