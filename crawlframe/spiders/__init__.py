"""The classes that users subclass to describe a crawl."""

from crawlframe.spiders.base import Spider
from crawlframe.spiders.crawl import CrawlSpider, Rule

__all__ = ["CrawlSpider", "Rule", "Spider"]
