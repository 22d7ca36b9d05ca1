"""The console in which a response can be examined: by the command `shell`, or from within a callback."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib import import_module
from typing import TYPE_CHECKING, Any

from twisted.internet.threads import blockingCallFromThread
from twisted.python.threadable import isInIOThread

from crawlframe._internal.tracebacks import describe
from crawlframe._internal.waiting import as_deferred, get_reactor, taskless
from crawlframe.http import Request, Response
from crawlframe.utils.conf import get_config, project_kind
from crawlframe.utils.console import start_python_console
from crawlframe.utils.misc import load_object
from crawlframe.utils.response import open_in_browser

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

_SHORTCUTS = {
    "fetch": ("fetch(url, redirect=True)", "download a URL or a Request, and update request and response"),
    "view": ("view(response)", "open a response in your browser"),
    "shelp": ("shelp()", "show this list"),
}


class Shell:
    """`vars` is the console's namespace. With `code`, that expression is printed and no console opens."""

    def __init__(
        self, crawler: Crawler, update_vars: Callable[[dict[str, Any]], None] | None = None, code: str | None = None
    ) -> None:
        self.crawler = crawler
        self.update_vars = update_vars
        self.code = code
        self.vars: dict[str, Any] = {}
        self._objects: list[str] = []
        self._downloads = 0

    @property
    def is_downloading(self) -> bool:
        return self._downloads > 0

    def start(
        self,
        url: str | None = None,
        request: Request | None = None,
        response: Response | None = None,
        spider: Spider | None = None,
        redirect: bool = True,
    ) -> None:
        if target := url or request:
            self.fetch(target, spider, redirect)
        else:
            self.populate_vars(response, response.request if response else None, spider)
        if self.code is not None:
            print(eval(self.code, self.vars))
        else:
            start_python_console(self.vars, self.get_help(), _wanted_consoles())

    def fetch(
        self, request_or_url: Request | str, spider: Spider | None = None, redirect: bool = True, **kwargs: Any
    ) -> None:
        """Download through the downloader middlewares. With a URL, the further arguments are those of `Request`."""
        if not self._can_fetch():
            raise RuntimeError("Cannot fetch: the crawl has ended, or is waiting for this shell")
        if isinstance(request_or_url, Request):
            request = request_or_url
        else:
            request = Request(request_or_url, **{"dont_filter": True, **kwargs})
        if not redirect:
            request = request.replace(meta={**request.meta, "dont_redirect": True})
        try:
            response: Response = blockingCallFromThread(get_reactor(), self._download, request)
        except Exception as error:
            raise RuntimeError(f"Cannot download {request.url}: {describe(error)}") from None
        self.populate_vars(response, request, spider)

    def _can_fetch(self) -> bool:
        return self.crawler.crawling and not isInIOThread()  # type: ignore[no-untyped-call]

    def _download(self, request: Request) -> Any:
        @taskless
        async def counted() -> Response:
            self._downloads += 1
            try:
                return await self.crawler.engine.download_async(request)
            finally:
                self._downloads -= 1

        return as_deferred(counted())

    def populate_vars(
        self, response: Response | None = None, request: Request | None = None, spider: Spider | None = None
    ) -> None:
        crawler, package = self.crawler, project_kind().package
        objects = {
            package: import_module(package),
            "crawler": crawler,
            "settings": crawler.settings,
            "spider": spider or crawler.spider,
            "item": load_object(crawler.settings["DEFAULT_ITEM_CLASS"])(),
            "request": request,
            "response": response,
        }
        self._objects = list(objects)
        self.vars.update(objects, view=open_in_browser, shelp=self.print_help)
        if self._can_fetch():
            self.vars["fetch"] = self.fetch
        if self.update_vars is not None:
            self.update_vars(self.vars)

    def get_help(self) -> str:
        objects = [f"  {name:<12}{self.vars[name]!r}" for name in self._objects if self.vars.get(name) is not None]
        shortcuts = [f"  {call:<28}{does}" for name, (call, does) in _SHORTCUTS.items() if name in self.vars]
        return "\n".join(f"[s] {line}" for line in ["Objects:", *objects, "Shortcuts:", *shortcuts])

    def print_help(self) -> None:
        print(self.get_help())


def inspect_response(response: Response, spider: Spider) -> None:
    """From a callback, open a console on its response. The crawl stands still until the console is left."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    # In the console, Ctrl+C ends a line and not the crawl.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler) if on_main_thread else None
    try:
        with redirect_stdout(sys.__stdout__ if spider.settings.getbool("LOG_STDOUT") else sys.stdout):
            Shell(spider.crawler).start(response=response, spider=spider)
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)


def _wanted_consoles() -> list[str] | None:
    named = project_kind().getenv("PYTHON_SHELL") or get_config().get("settings", "shell", fallback="")
    return [*(name.strip().lower() for name in named.split(",")), "python"] if named else None
