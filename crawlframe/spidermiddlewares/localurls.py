"""Drops the requests by which a web page would have the crawl read a local file, or a bucket with the user's keys."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from crawlframe.exceptions import NotConfigured
from crawlframe.http import Request, Response
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)


class LocalUrlsMiddleware(BaseSpiderMiddleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._schemes = crawler.settings.getlist("LOCAL_URL_SCHEMES")
        if not self._schemes:
            raise NotConfigured

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        if request.url.startswith("http") or response is None:
            return request
        from crawlframe.http.localurls import page_behind, refusal_for

        if page_behind(request.url, [response], self._schemes) is None:
            return request
        extra = {"spider": self.crawler.spider}
        logger.warning("Ignoring %s: %s", request, refusal_for(request.url, response), extra=extra)
        self.crawler.stats.inc_value("localurls/request_ignored_count")
        return None
