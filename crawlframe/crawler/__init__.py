"""Building a crawl from settings, and running one or several."""

from crawlframe.crawler.crawler import Crawler
from crawlframe.crawler.process import AsyncCrawlerProcess, CrawlerProcess, CrawlerProcessBase
from crawlframe.crawler.runner import AsyncCrawlerRunner, CrawlerRunner, CrawlerRunnerBase

__all__ = [
    "AsyncCrawlerProcess",
    "AsyncCrawlerRunner",
    "Crawler",
    "CrawlerProcess",
    "CrawlerProcessBase",
    "CrawlerRunner",
    "CrawlerRunnerBase",
]
