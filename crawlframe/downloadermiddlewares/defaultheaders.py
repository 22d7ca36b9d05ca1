"""Adds those of the DEFAULT_REQUEST_HEADERS that a request does not set itself."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from crawlframe.http import Headers, Request

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider


class DefaultHeadersMiddleware:
    def __init__(self, headers: Iterable[tuple[Any, Any]]) -> None:
        self._headers = list(Headers(list(headers)).items())

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> DefaultHeadersMiddleware:
        defaults = crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")
        return cls((name, value) for name, value in defaults.items() if value is not None)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        headers = request.headers
        for name, values in self._headers:
            dict.setdefault(headers, name, values.copy())  # both are in stored form already
