"""The handler for `file:` URLs."""

from __future__ import annotations

from pathlib import Path

from twisted.internet.threads import deferToThread
from w3lib.url import file_uri_to_path

from crawlframe._internal.waiting import taskless, wait_for
from crawlframe.core.downloader.handlers.base import BaseDownloadHandler
from crawlframe.http import Request, Response
from crawlframe.responsetypes import responsetypes


class FileDownloadHandler(BaseDownloadHandler):
    @taskless
    async def download_request(self, request: Request) -> Response:
        path = file_uri_to_path(request.url)
        body = await wait_for(deferToThread(Path(path).read_bytes))
        return responsetypes.from_args(filename=path, body=body)(request.url, body=body)
