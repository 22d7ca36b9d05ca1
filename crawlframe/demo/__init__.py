"""A made-up news site on loopback, for the template `news` to crawl. `python -m crawlframe.demo` serves it."""

from crawlframe.demo.content import Article, Comment, articles
from crawlframe.demo.extension import DemoSite
from crawlframe.demo.server import NewsServer

__all__ = ["Article", "Comment", "DemoSite", "NewsServer", "articles"]
