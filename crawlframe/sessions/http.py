"""`HttpSession`: plain HTTP."""

from __future__ import annotations

from crawlframe._internal.waiting import taskless
from crawlframe.core.downloader.handlers import DownloadHandlers
from crawlframe.http import Request, Response
from crawlframe.sessions.base import Session


class HttpSession(Session):
    """Fetches with the crawl's download handlers, but shares no connection with another session."""

    _handlers: DownloadHandlers
    _has_own_handlers = False

    @taskless
    async def open(self) -> None:
        if self.crawler.sessions.is_default(self.name):
            self._handlers = self.crawler.engine.downloader.handlers
        else:
            self._handlers = DownloadHandlers(self.crawler, ("http", "https"))
            self._has_own_handlers = True

    @taskless
    async def fetch(self, request: Request) -> Response:
        return await self._handlers.download_by_scheme(request)

    @taskless
    async def close(self) -> None:
        if self._has_own_handlers:
            await self._handlers.close_handlers()
