"""The import path that Scrapy's users know for `JsonResponse`."""

from crawlframe.http.response.text import JsonResponse

__all__ = ["JsonResponse"]
