"""Made-up sites on loopback: `bookshop` for the manual, and a news site for the template `news`.

`python -m crawlframe.demo` serves the news site.
"""

from crawlframe.demo.content import Article, Comment, articles
from crawlframe.demo.server import DemoSite, NewsServer

__all__ = ["Article", "Comment", "DemoSite", "NewsServer", "articles"]
