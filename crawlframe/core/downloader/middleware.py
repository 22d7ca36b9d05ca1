"""The downloader middleware chain."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred

from crawlframe._internal.waiting import as_deferred, taskless, wait_for
from crawlframe.http import Request, Response
from crawlframe.interfaces import IDownloaderMiddleware
from crawlframe.middleware import MiddlewareManager

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


class DownloaderMiddlewareManager(MiddlewareManager):
    component_name = "downloader middleware"
    setting = "DOWNLOADER_MIDDLEWARES"
    contract = IDownloaderMiddleware

    def __init__(self, *middlewares: Any, crawler: Crawler | None = None) -> None:
        super().__init__(*middlewares, crawler=crawler)
        self._request_hooks = self.hooks("process_request", 1)
        self._response_hooks = self.hooks("process_response", 2)[::-1]
        self._exception_hooks = self.hooks("process_exception", 2)[::-1]
        if self.tracer is not None:
            for hooks in (self._response_hooks, self._exception_hooks):
                hooks.insert(0, (self.tracer.downloaded, "The tracer"))

    @taskless
    async def download_async(self, download_func: Callable[[Request], Any], request: Request) -> Response | Request:
        result: Any = None
        try:
            for hook, label in self._request_hooks:
                if (result := hook(request)) is not None and (result := await _settle(result, label)) is not None:
                    break
            else:
                result = await wait_for(download_func(request))
        except Exception as error:
            for hook, label in self._exception_hooks:
                if (result := hook(request, error)) is not None and (
                    result := await _settle(result, label)
                ) is not None:
                    break
            else:
                raise
        if isinstance(result, Request):
            return result
        response: Response = result
        for hook, label in self._response_hooks:
            if (result := hook(request, response)) is response:
                continue
            if (result := await _settle(result, label)) is None:
                raise TypeError(f"{label} must return a Response or a Request, but returned None")
            if isinstance(result, Request):
                return result
            response = result
        return response

    def download(self, download_func: Callable[..., Any], request: Request, spider: Any = None) -> Deferred[Any]:
        """Like `download_async`, in the older form whose `download_func` takes the spider too."""
        spider = spider or (self.crawler and self.crawler.spider)
        return as_deferred(self.download_async(lambda request: download_func(request, spider), request))


async def _settle(result: Any, label: str) -> Response | Request | None:
    if not isinstance(result, (Response, Request)):
        result = await wait_for(result)
    if result is None or isinstance(result, (Response, Request)):
        return result
    raise TypeError(f"{label} must return a Response or a Request, but returned a {type(result).__name__}")
