"""The life of a dashboard: its settings, its port, and when it opens and closes."""

from __future__ import annotations

import os
import re
import secrets
import socket
import sys
from typing import TYPE_CHECKING
from urllib.parse import quote

from crawlframe import signals
from crawlframe.monitor.dashboard.board import Board
from crawlframe.monitor.dashboard.routes import Routes
from crawlframe.monitor.dashboard.server import LOOPBACK, Server

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.summary import Ending


class Service:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._port = crawler.settings.getint("MONITOR_DASHBOARD_PORT")
        self._token = str(crawler.settings["MONITOR_DASHBOARD_TOKEN"] or secrets.token_urlsafe(18))
        if not re.fullmatch("[!-~]+", self._token):
            raise ValueError("MONITOR_DASHBOARD_TOKEN must be ASCII with no spaces, since it is sent in a header")
        _try_port(self._port)
        self.url: str | None = None
        crawler.signals.connect(self._open, signals.spider_opened)

    async def _open(self) -> None:
        self._board = Board(self._crawler)
        self._server = Server(self._port, Routes(self._board, self._token).answer)
        self._crawler.signals.connect(self._close, signals.crawl_ended)
        self._crawler.signals.connect(self._expect_no_wait, signals.engine_aborted)
        self.url = f"http://{LOOPBACK}:{self._server.port}/?token={quote(self._token, safe='')}"
        await self._board.open()
        # Not logged: the address is needed whatever the log's level, and the token has no place in a log file.
        print(f"Dashboard: {self.url}", file=sys.stderr, flush=True)

    async def _close(self, ending: Ending) -> None:
        await self._board.close(ending)
        await self._server.close()

    def _expect_no_wait(self) -> None:
        """After a forced stop, only the pages that are waiting at that moment get the verdict."""
        self._server.stop_listening()
        self._crawler.signals.disconnect(self._close, signals.crawl_ended)
        self._crawler.signals.connect(self._board.end, signals.crawl_ended)


def _try_port(port: int) -> None:
    """Refuse a port before the crawl has opened anything, such as a feed that it would overwrite."""
    if not 0 <= port < 2**16:
        raise ValueError(f"MONITOR_DASHBOARD_PORT must be from 0 to 65535, not {port}")
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise ValueError(
            f"The dashboard cannot listen on {LOOPBACK}:{port}: {os.strerror(error.errno or 0)}. "
            "Set MONITOR_DASHBOARD_PORT to another port, or to 0 for any that is free"
        ) from None
