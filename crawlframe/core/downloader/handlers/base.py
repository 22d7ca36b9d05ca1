"""Starting points for download handlers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, TypeVar

from crawlframe._internal.waiting import get_reactor, taskless
from crawlframe.core.client.deadlines import Deadlines
from crawlframe.core.client.route import Route, route_of
from crawlframe.core.client.tls import TlsPolicy
from crawlframe.core.client.transfer import Transfer, TransferRules
from crawlframe.http import Request, Response

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

_H = TypeVar("_H", bound="BaseDownloadHandler")


class BaseDownloadHandler(ABC):
    lazy = False

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = self._crawler = crawler

    @classmethod
    def from_crawler(cls: type[_H], crawler: Crawler) -> _H:
        return cls(crawler)

    @abstractmethod
    async def download_request(self, request: Request) -> Response:
        """Return the response to a request."""

    @taskless
    async def close(self) -> None:
        """Release what the handler holds."""
        return


class BaseHttpDownloadHandler(BaseDownloadHandler):
    """What the HTTP clients share: routes, TLS, the timeout, size limits and signals."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._reactor = get_reactor()
        self._deadlines = Deadlines(self._reactor)
        self._rules = TransferRules(crawler)
        self._tls = TlsPolicy(crawler.settings)
        self._timeout = crawler.settings.getfloat("DOWNLOAD_TIMEOUT")
        self._bind_address = crawler.settings["DOWNLOAD_BIND_ADDRESS"]

    @taskless
    async def download_request(self, request: Request, spider: Spider | None = None) -> Response:
        route = route_of(request, self._bind_address)
        transfer = Transfer(request, self._rules)
        timeout = float(request.meta.get("download_timeout") or self._timeout)
        if timeout:
            self._deadlines.add(transfer, timeout)
        try:
            self._send(route, transfer)
            response: Response = await transfer.outcome
            return response
        finally:
            self._deadlines.remove(transfer)

    @abstractmethod
    def _send(self, route: Route, transfer: Transfer) -> None:
        """Set the request going, and feed the transfer with what comes back."""
