"""The live dashboard. Every crawl imports this module, so the rest of the package waits until it is switched on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawlframe.exceptions import NotConfigured

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_HOSTS_COUNTED = 200  # under the alias, whose default is none


class Dashboard:
    """Serves the dashboard and `/metrics` from `spider_opened` to `crawl_ended`, if MONITOR_DASHBOARD is set."""

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        if not settings.getbool("MONITOR_DASHBOARD"):
            raise NotConfigured
        if not (settings.frozen or settings["STATS_BREAKDOWN_LIMIT"]):
            settings.set("STATS_BREAKDOWN_LIMIT", _HOSTS_COUNTED, "default")
        if crawler.worker is not None:  # under `--workers` the parent has the whole crawl
            raise NotConfigured
        from crawlframe.monitor.dashboard.server import Server

        self._server = Server(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Dashboard:
        return cls(crawler)

    @property
    def url(self) -> str | None:
        """The page's address with its token, once it is served."""
        return self._server.url
