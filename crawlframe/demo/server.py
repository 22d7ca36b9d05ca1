"""The news site's HTTP server, and its rate limit."""

from __future__ import annotations

import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from time import monotonic
from typing import Any, NamedTuple

from crawlframe.demo.content import HOME
from crawlframe.demo.loopback import LoopbackServer
from crawlframe.demo.pages import Page, all_pages

DEFAULT_PORT = 8766
PAGES_AT_A_STRETCH = 25
PAUSE_SECONDS = 1


class Hit(NamedTuple):
    path: str
    user_agent: str
    status: int


class NewsServer(LoopbackServer):
    """After every `PAGES_AT_A_STRETCH` pages it answers 429 for a while. `log` has each request."""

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
        """The crawl has a log of its own."""
