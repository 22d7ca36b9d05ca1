"""The import path that Scrapy's users know for `XmlResponse`."""

from crawlframe.http.response.text import XmlResponse

__all__ = ["XmlResponse"]
