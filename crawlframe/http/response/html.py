"""The import path that Scrapy's users know for `HtmlResponse`."""

from crawlframe.http.response.text import HtmlResponse

__all__ = ["HtmlResponse"]
