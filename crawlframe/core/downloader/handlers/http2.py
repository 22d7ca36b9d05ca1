"""The handler for https over HTTP/2. It needs the extra `http2`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawlframe._internal.waiting import taskless
from crawlframe.core.client.http2.pool import Http2Pool
from crawlframe.core.client.http2.stream import Stream
from crawlframe.core.client.route import Route
from crawlframe.core.client.transfer import Transfer
from crawlframe.core.downloader.handlers.http11 import HTTP11DownloadHandler
from crawlframe.exceptions import UnsupportedURLSchemeError
from crawlframe.http.urls import origin_of

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_FRAME_SIZES = range(2**14, 2**24)  # RFC 9113 4.2


class H2DownloadHandler(HTTP11DownloadHandler):
    """Sends all requests for a server over one connection, or over HTTP/1.1 if that is all the server speaks."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        size = crawler.settings.getint("HTTP2_MAX_FRAME_SIZE")
        if size not in _FRAME_SIZES:
            raise ValueError(f"HTTP2_MAX_FRAME_SIZE must be from {_FRAME_SIZES[0]} to {_FRAME_SIZES[-1]}, not {size}")
        self._http2_pool = Http2Pool(self._reactor, self._tls, size, fall_back=super()._send)

    def _send(self, route: Route, transfer: Transfer) -> None:
        if origin_of(transfer.request.url).scheme != "https":
            raise UnsupportedURLSchemeError("HTTP/2 needs TLS. In DOWNLOAD_HANDLERS, name its handler for https only")
        self._http2_pool.send(route, Stream(route, transfer))

    @taskless
    async def close(self) -> None:
        await self._http2_pool.close()
        await super().close()
