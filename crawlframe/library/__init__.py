"""A spider as a library: what stands behind `Spider.run` and `Spider.stream`."""

from crawlframe.library.crawl import run
from crawlframe.library.result import CrawlResult, ItemList
from crawlframe.library.stats import CrawlStats, Traffic
from crawlframe.library.stream import ItemStream

__all__ = ["CrawlResult", "CrawlStats", "ItemList", "ItemStream", "Traffic", "run"]
