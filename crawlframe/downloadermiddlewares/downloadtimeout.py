"""Gives each request the DOWNLOAD_TIMEOUT, unless its meta has a `download_timeout` of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawlframe.http import Request

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider


class DownloadTimeoutMiddleware:
    def __init__(self, timeout: float = 180) -> None:
        self._timeout = timeout

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> DownloadTimeoutMiddleware:
        return cls(crawler.settings.getfloat("DOWNLOAD_TIMEOUT"))

    def spider_opened(self, spider: Spider) -> None:
        """For subclasses that are built without the settings, where the crawler puts the spider's attribute."""
        self._timeout = getattr(spider, "download_timeout", self._timeout)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        if self._timeout:
            request.meta.setdefault("download_timeout", self._timeout)
