"""The default handler for http and https: our own HTTP/1.1 client."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawlframe._internal.waiting import spawn, taskless
from crawlframe.core.client.connection import Connection, Pool
from crawlframe.core.client.dial import Dial
from crawlframe.core.client.route import Route
from crawlframe.core.client.transfer import Transfer
from crawlframe.core.client.wire import encode_request
from crawlframe.core.downloader.handlers.base import BaseHttpDownloadHandler
from crawlframe.exceptions import TunnelError

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

__all__ = ["HTTP11DownloadHandler", "TunnelError"]


class HTTP11DownloadHandler(BaseHttpDownloadHandler):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._pool = Pool(self._reactor, self._send_on_new_connection)

    def _send(self, route: Route, transfer: Transfer) -> None:
        message = encode_request(transfer.request, route, self._rules.keeps_header_case)
        connection = self._pool.take(route)
        if connection is None:
            self._send_on_new_connection(route, transfer, message)
        else:
            connection.send(transfer, message)

    def _send_on_new_connection(self, route: Route, transfer: Transfer, message: bytes) -> None:
        spawn(self._dial_and_send(route, transfer, message))

    async def _dial_and_send(self, route: Route, transfer: Transfer, message: bytes) -> None:
        dial = Dial(self._reactor, route, self._tls)
        connection = Connection(self._pool, route)
        transfer.abort = dial.cancel
        try:
            connection.peer = await dial.connect(connection)
        except Exception as error:
            transfer.fail(error)
        else:
            connection.send(transfer, message)

    @taskless
    async def close(self) -> None:
        await self._pool.close()
