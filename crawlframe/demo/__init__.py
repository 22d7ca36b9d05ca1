"""Made-up sites on loopback: `bookshop` for the manual, and a news site for the template `news`.

`python -m crawlframe.demo` serves the news site.
"""

from crawlframe.demo.content import Article, Comment, articles
from crawlframe.demo.extension import DemoSite
from crawlframe.demo.server import NewsServer

__all__ = ["Article", "Comment", "DemoSite", "NewsServer", "articles"]
