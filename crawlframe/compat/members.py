"""Methods and attributes that Scrapy's classes once had. `compat.patches` copies them onto ours."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from crawlframe.http import Request


class OldSpider:
    def make_requests_from_url(self, url: str) -> Request:
        return Request(url, dont_filter=True)


class OldTextResponse:
    def body_as_unicode(self: Any) -> Any:
        return self.text


class OldExecutionEngine:
    @property
    def slot(self: Any) -> Any:
        """What projects reach the scheduler through."""
        if self.spider is None:
            return None
        return SimpleNamespace(scheduler=self.scheduler, inprogress=self.downloader.active)

    _slot = slot
