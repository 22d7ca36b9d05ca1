"""The handler for `data:` URLs (RFC 2397)."""

from __future__ import annotations

from w3lib.url import parse_data_uri

from crawlframe._internal.waiting import taskless
from crawlframe.core.downloader.handlers.base import BaseDownloadHandler
from crawlframe.http import Request, Response, TextResponse
from crawlframe.responsetypes import responsetypes


class DataURIDownloadHandler(BaseDownloadHandler):
    @taskless
    async def download_request(self, request: Request) -> Response:
        uri = parse_data_uri(request.url)
        cls = responsetypes.from_mimetype(uri.media_type)
        if issubclass(cls, TextResponse):
            return cls(request.url, body=uri.data, encoding=uri.media_type_parameters.get("charset"))
        return cls(request.url, body=uri.data)
