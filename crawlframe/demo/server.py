"""The news site's HTTP server with its rate limit, and the extension with which a crawl serves it to itself."""

from __future__ import annotations

import errno
import logging
import threading
from contextlib import ExitStack
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from crawlframe import signals
from crawlframe.demo.content import HOME
from crawlframe.demo.loopback import HOST, LoopbackServer
from crawlframe.demo.pages import Page, all_pages
from crawlframe.exceptions import NotConfigured

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

DEFAULT_PORT = 8766
PAGES_AT_A_STRETCH = 25
PAUSE_SECONDS = 1


class Hit(NamedTuple):
    path: str
    user_agent: str
    status: int


class NewsServer(LoopbackServer):
    """Serves the news site, with a while of 429 after every `PAGES_AT_A_STRETCH` pages. `log` has each request."""

    def __init__(self, port: int = DEFAULT_PORT) -> None:
        super().__init__(port, _Handler, HOME)
        self.pages = all_pages()
        self.log: list[Hit] = []
        self._lock = threading.Lock()
        self._served = 0
        self._paused_until = 0.0

    def answer(self, path: str, user_agent: str) -> tuple[HTTPStatus, Page]:
        page = self.pages.get(path)
        with self._lock:
            if page is None:
                status = HTTPStatus.NOT_FOUND
            else:
                status = HTTPStatus.TOO_MANY_REQUESTS if page.is_limited and not self._admits() else HTTPStatus.OK
            self.log.append(Hit(path, user_agent, status.value))
        return status, page if page and status is HTTPStatus.OK else Page("text/plain", status.phrase.encode())

    def _admits(self) -> bool:
        if self._served == PAGES_AT_A_STRETCH:
            self._served, self._paused_until = 0, monotonic() + PAUSE_SECONDS
            return False
        if monotonic() < self._paused_until:
            return False
        self._served += 1
        return True


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: NewsServer

    def do_GET(self) -> None:
        status, page = self.server.answer(self.path, self.headers.get("User-Agent", ""))
        self.send_response(status)
        self.send_header("Content-Type", page.content_type)
        self.send_header("Content-Length", str(len(page.body)))
        if status is HTTPStatus.TOO_MANY_REQUESTS:
            self.send_header("Retry-After", str(PAUSE_SECONDS))
        self.end_headers()
        self.wfile.write(page.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: the crawl has a log of its own."""


class DemoSite:
    """An extension that serves the site for a start URL below `http://127.0.0.1:PORT/demo/`, if the port is free."""

    def __init__(self, crawler: Crawler) -> None:
        urls = map(urlsplit, getattr(crawler.spider, "start_urls", ()))
        ports = [url.port for url in urls if url.hostname == HOST and url.path.startswith(HOME) and url.port]
        if not ports:
            raise NotConfigured
        self._running = ExitStack()
        try:
            server = self._running.enter_context(NewsServer(ports[0]))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            logger.info("Port %d is in use, so the demo site is taken to be served there already", ports[0])
        else:
            logger.info("Serving the demo site at %s", server.url)
            crawler.signals.connect(self._stop, signals.engine_stopped)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> DemoSite:
        return cls(crawler)

    def _stop(self) -> None:
        self._running.close()
