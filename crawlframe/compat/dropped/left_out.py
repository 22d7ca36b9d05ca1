"""What the settings of a project get when they name a part of Scrapy that crawlframe leaves out."""

from __future__ import annotations

import logging
from typing import Any

from crawlframe.core.downloader.handlers.http11 import HTTP11DownloadHandler
from crawlframe.exceptions import NotConfigured

logger = logging.getLogger(__name__)

update_telnet_vars = object()  # a signal that is never sent


class _AbsentComponent:
    feature: str
    switch: str  # the setting that turns it on

    def __init__(self, crawler: Any) -> None:
        if not crawler.settings.getbool(self.switch):
            raise NotConfigured
        raise NotConfigured(f"crawlframe has no {self.feature}")

    @classmethod
    def from_crawler(cls, crawler: Any) -> Any:
        return cls(crawler)


class TelnetConsole(_AbsentComponent):
    feature = "telnet console"
    switch = "TELNETCONSOLE_ENABLED"


class RemoteControl(_AbsentComponent):
    feature = "remote control"
    switch = "REMOTE_CONTROL_ENABLED"


class AjaxCrawlMiddleware(_AbsentComponent):
    feature = "support for the `#!` crawling scheme, which search engines have given up"
    switch = "AJAXCRAWL_ENABLED"


class _AbsentHandler(HTTP11DownloadHandler):
    library: str

    def __init__(self, crawler: Any) -> None:
        super().__init__(crawler)
        logger.info("crawlframe has no %s download handler, so it uses its own HTTP client", self.library)


class AiohttpDownloadHandler(_AbsentHandler):
    library = "aiohttp"


class HttpxDownloadHandler(_AbsentHandler):
    library = "httpx"
