"""Watching one request on its way through the downloader middlewares and back.

The chain is built again from stand-ins, each of which calls its middleware. A normal crawl has nothing of this.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.commands.explain import reasons
from crawlframe.commands.explain.steps import Narrator, Step, label
from crawlframe.components import bind_hook
from crawlframe.core.downloader.middleware import DownloaderMiddlewareManager
from crawlframe.http import Request, Response
from crawlframe.tracebacks import describe
from crawlframe.waiting import taskless, wait_for

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_HOOKS = {"process_request": 1, "process_response": 2, "process_exception": 2}


@dataclass
class Download:
    """One attempt. It ends with a response, an error, or a new request such as a retry."""

    request: Request
    outward: list[Step] = field(default_factory=list)
    transfer: str = ""
    inward: list[Step] = field(default_factory=list)
    result: Response | Request | Exception | None = None


class DownloadWatch:
    def __init__(self, crawler: Crawler, narrator: Narrator) -> None:
        self._crawler = crawler
        self._narrator = narrator
        self._download: Download | None = None
        downloader = crawler.engine.downloader
        if not hasattr(downloader, "middleware"):
            raise ValueError("explain needs a DOWNLOADER that is derived from crawlframe's")
        middlewares = downloader.middleware.middlewares
        chain = DownloaderMiddlewareManager(*map(self._stand_in, middlewares), _Last(self), crawler=crawler)
        chain.middlewares = middlewares  # where other components look for them
        downloader.middleware = chain
        crawler.signals.connect(self._received, signals.response_received)
        crawler.signals.connect(self._transferred, signals.response_downloaded)

    def watch(self, request: Request) -> Download:
        self._download = Download(request)
        return self._download

    def of(self, request: Request) -> Download | None:
        """Others are under way too, such as the request for robots.txt."""
        return self._download if self._download is not None and self._download.request is request else None

    def _transferred(self, request: Request, response: Response) -> None:
        if download := self.of(request):
            kind = (response.headers.get(b"Content-Type") or b"no Content-Type").decode("latin-1")
            download.transfer = f"status {response.status}, {kind}, {len(response.body)} bytes"

    def _received(self, response: Response) -> None:
        if self._download is not None and response is self._download.result:
            self._download = None  # the callback may send the same request again

    def _stand_in(self, middleware: Any) -> Any:
        """It has the middleware's name, for the chain's messages."""
        cls = type(middleware)
        stand_in = type(cls.__name__, (), {"__module__": cls.__module__})()
        for name, arguments in _HOOKS.items():
            if hook := bind_hook(self._crawler, middleware, name, arguments):
                setattr(stand_in, name, self._watched(middleware, hook))
        return stand_in

    def _watched(self, middleware: Any, hook: Callable[..., Any]) -> Callable[..., Any]:
        @taskless
        async def watched(request: Request, *given: Any) -> Any:
            if (download := self.of(request)) is None:
                return await wait_for(hook(request, *given))
            response = given[0] if given and isinstance(given[0], Response) else None
            step = Step(label(middleware), self._narrator.snapshot(request, response))
            (download.inward if given else download.outward).append(step)
            try:
                result = await wait_for(hook(request, *given))
            except Exception as error:
                step.stop, step.error = reasons.why_raised(middleware, error, request, self._crawler), error
                download.result = error
                raise
            self._note(step, middleware, download, given[0] if given else None, result)
            return result

        return watched

    def _note(self, step: Step, middleware: Any, download: Download, given: Any, result: Any) -> None:
        request, response = download.request, given if isinstance(given, Response) else None
        step.after = self._narrator.snapshot(request, result if isinstance(result, Response) else None)
        if isinstance(result, Request):
            step.note = reasons.why_replaced(request, result, response)
        elif isinstance(result, Response) and response is None:
            source = "from the HTTP cache" if "cached" in result.flags else "by itself"
            step.note = f"answers {source}, with the status {result.status}"
        elif not isinstance(result, Response) and (result is not None or response is not None):
            step.stop = f"it must return a Response or a Request, but returned {type(result).__name__}"
            result = TypeError(step.stop)
        elif given is not None:
            step.note = reasons.why_not_retried(middleware, request, given)
        if result is not None:
            download.result = result


class _Last:
    """The middleware next to the network, and so the first to see what came of a download."""

    def __init__(self, watch: DownloadWatch) -> None:
        self._watch = watch

    def process_response(self, request: Request, response: Response) -> Response:
        if download := self._watch.of(request):
            download.result = response
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if (download := self._watch.of(request)) and download.result is None:
            download.result, download.transfer = exception, f"failed with {describe(exception)}"
