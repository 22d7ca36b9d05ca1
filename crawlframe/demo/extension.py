"""`DemoSite`: has a crawl serve the demo site to itself."""

from __future__ import annotations

import errno
import logging
from contextlib import ExitStack
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from crawlframe import signals
from crawlframe.demo.content import HOME
from crawlframe.demo.loopback import HOST
from crawlframe.demo.server import NewsServer
from crawlframe.exceptions import NotConfigured

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)


class DemoSite:
    """An extension. It acts only for a start URL below `http://127.0.0.1:PORT/demo/`, and only if that port is free."""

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
