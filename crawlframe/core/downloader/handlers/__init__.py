"""The table of download handlers, one for each URL scheme."""

from __future__ import annotations

import logging
from collections.abc import Container, Coroutine
from typing import TYPE_CHECKING, Any, Protocol

from twisted.internet.defer import Deferred

from crawlframe._internal.components import bind_hook, load_component, name_of
from crawlframe._internal.tracebacks import blame, user_exc_info
from crawlframe._internal.waiting import as_deferred, taskless, wait_for
from crawlframe.exceptions import NotConfigured, NotSupported
from crawlframe.http import Request, Response
from crawlframe.http.request import DEFAULT_SID
from crawlframe.http.urls import origin_of
from crawlframe.interfaces import IDownloadHandler
from crawlframe.utils.misc import load_object

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

HTTP_CLIENTS = {
    "httptools": "crawlframe.core.downloader.handlers.http11.HTTP11DownloadHandler",
    "treq": "crawlframe.core.downloader.handlers.treq.TreqDownloadHandler",
}
# Most crawls need none of these built-in modules, so they are not even imported before their first request.
_SELDOM_USED = tuple(f"{__name__}.{module}." for module in ("datauri", "file", "ftp", "s3"))


class DownloadHandlerProtocol(Protocol):
    """The type of a download handler. `interfaces.IDownloadHandler` is what one is checked against."""

    lazy: bool

    async def download_request(self, request: Request) -> Response:
        """Return the response to a request."""

    async def close(self) -> None:
        """Release what the handler holds."""


class DownloadHandlers:
    """Holds a handler for each scheme in the settings, or only for the given `schemes`."""

    def __init__(self, crawler: Crawler, schemes: Container[str] | None = None) -> None:
        self._crawler = crawler
        self._handlers: dict[str, Any] = {}
        self._downloads: dict[str, Any] = {}
        self._refusals: dict[str, str] = {}
        self._paths = {
            scheme: path
            for scheme, path in _table(crawler).items()
            if path is not None and (schemes is None or scheme in schemes)
        }
        for scheme, path in self._paths.items():
            if isinstance(path, str) and path.startswith(_SELDOM_USED):
                continue
            with blame(f"Cannot load {name_of(path)} (from DOWNLOAD_HANDLERS)"):
                lazy = getattr(load_object(path), "lazy", False)
            if not lazy:
                self._load(scheme)

    def _load(self, scheme: str) -> None:
        try:
            handler = load_component(self._crawler, "DOWNLOAD_HANDLERS", IDownloadHandler, self._paths[scheme])
        except NotConfigured as reason:
            self._refusals[scheme] = str(reason) or "its handler is switched off"
        else:
            self._handlers[scheme] = handler
            self._downloads[scheme] = bind_hook(self._crawler, handler, "download_request", 1)

    def download_request_async(self, request: Request) -> Coroutine[Any, Any, Response]:
        """Fetch with the request's session, or else with the handler of its scheme."""
        in_session = self._crawler.has_sessions or (request.sid and request.sid != DEFAULT_SID)
        if in_session and origin_of(request.url).scheme in ("http", "https"):
            return self._crawler.sessions.fetch(request)
        return self.download_by_scheme(request)

    @taskless
    async def download_by_scheme(self, request: Request) -> Response:
        scheme = origin_of(request.url).scheme
        if scheme not in self._downloads:
            if scheme in self._paths and scheme not in self._refusals:
                self._load(scheme)
            if scheme not in self._downloads:
                reason = self._refusals.get(scheme, "DOWNLOAD_HANDLERS has no handler for it")
                raise NotSupported(f"Unsupported URL scheme {scheme!r}: {reason}")
        response = await wait_for(self._downloads[scheme](request))
        if not isinstance(response, Response):
            raise TypeError(f"The handler for {scheme!r} must give a Response, not a {type(response).__name__}")
        return response

    def download_request(self, request: Request, spider: Spider | None = None) -> Deferred[Response]:
        return as_deferred(self.download_request_async(request))

    @taskless
    async def close(self) -> None:
        if self._crawler.has_sessions:
            await self._crawler.sessions.close()
        await self.close_handlers()

    @taskless
    async def close_handlers(self) -> None:
        for handler in self._handlers.values():
            try:
                await wait_for(handler.close() if hasattr(handler, "close") else None)
            except Exception as error:
                logger.error("Error while closing %s", name_of(handler), exc_info=user_exc_info(error))


def _table(crawler: Crawler) -> dict[str, Any]:
    settings = crawler.settings
    client = settings["HTTP_CLIENT"]
    if client not in HTTP_CLIENTS:
        raise ValueError(f"HTTP_CLIENT must be {' or '.join(map(repr, HTTP_CLIENTS))}, not {client!r}")
    base = settings.getdict("DOWNLOAD_HANDLERS_BASE")
    chosen = {scheme: HTTP_CLIENTS[client] for scheme, path in base.items() if path == HTTP_CLIENTS["httptools"]}
    return base | chosen | settings.getdict("DOWNLOAD_HANDLERS")
