"""Counts the requests, responses and exceptions that pass, and their bytes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crawlframe.exceptions import NotConfigured
from crawlframe.http import Headers, Request, Response
from crawlframe.utils.python import global_object_name
from crawlframe.utils.response import reason_phrase

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

# What a request or a response has on the wire besides its values: separators, "HTTP/1.1", "Host: ", the status code.
_REQUEST_FRAMING = len("  HTTP/1.1\r\nHost: \r\n\r\n")
_RESPONSE_FRAMING = len("HTTP/1.1 200 \r\n\r\n")


class DownloaderStats:
    def __init__(self, stats: Any) -> None:
        self.stats = stats

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> DownloaderStats:
        if not crawler.settings.getbool("DOWNLOADER_STATS"):
            raise NotConfigured
        return cls(crawler.stats)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        count, url = self.stats.inc_value, request.url.partition("#")[0]
        host_and_path = len(url.partition("://")[2])
        size = _REQUEST_FRAMING + len(request.method) + host_and_path + _size(request.headers) + len(request.body)
        count("downloader/request_count")
        count("downloader/request_method_count/" + request.method)
        count("downloader/request_bytes", size)

    def process_response(self, request: Request, response: Response, spider: Spider | None = None) -> Response:
        count, status = self.stats.inc_value, response.status
        size = _RESPONSE_FRAMING + len(reason_phrase(status)) + _size(response.headers) + len(response.body)
        count("downloader/response_count")
        count(f"downloader/response_status_count/{status}")
        count("downloader/response_bytes", size)
        return response

    def process_exception(self, request: Request, exception: Exception, spider: Spider | None = None) -> None:
        self.stats.inc_value("downloader/exception_count")
        self.stats.inc_value("downloader/exception_type_count/" + global_object_name(type(exception)))


def _size(headers: Headers) -> int:
    size = 0
    for name, values in headers.items():
        for value in values:
            size += len(name) + len(value) + 4
    return size
