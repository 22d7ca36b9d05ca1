"""Keeps responses with an error status from the callback. The errback gets them instead."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from crawlframe._internal.capabilities import ignores_repeats
from crawlframe.exceptions import IgnoreRequest
from crawlframe.http import Response
from crawlframe.middleware import tracer_of
from crawlframe.settings import BaseSettings

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


class HttpError(IgnoreRequest):
    """The response has a status that the spider did not ask for."""

    is_failure = True

    def __init__(self, response: Response, *args: Any) -> None:
        super().__init__(*args)
        self.response = response


@ignores_repeats()
class HttpErrorMiddleware:
    crawler: Crawler

    def __init__(self, settings: BaseSettings) -> None:
        self.handle_httpstatus_all = settings.getbool("HTTPERROR_ALLOW_ALL")
        self.handle_httpstatus_list = settings.getintlist("HTTPERROR_ALLOWED_CODES")

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> HttpErrorMiddleware:
        middleware = cls(crawler.settings)
        middleware.crawler = crawler
        return middleware

    def process_spider_input(self, response: Response, spider: Spider | None = None) -> None:
        if not (200 <= response.status < 300 or self._is_wanted(response)):
            if (tracer := tracer_of(self)) and response.request is not None:
                lists = "the spider's handle_httpstatus_list or in HTTPERROR_ALLOWED_CODES"
                tracer.stops(response.request, f"the status {response.status} is not in {lists}")
            raise HttpError(response, f"Ignoring the status {response.status}")

    def _is_wanted(self, response: Response) -> bool:
        """The request's word counts first, then HTTPERROR_ALLOW_ALL, the spider's list, and the setting's list."""
        meta = response.meta
        if meta.get("handle_httpstatus_all"):
            return True
        if "handle_httpstatus_list" in meta:
            return response.status in meta["handle_httpstatus_list"]
        listed = getattr(self.crawler.spider, "handle_httpstatus_list", self.handle_httpstatus_list)
        return self.handle_httpstatus_all or response.status in listed

    def process_spider_exception(
        self, response: Response, exception: Exception, spider: Spider | None = None
    ) -> tuple[()] | None:
        if not isinstance(exception, HttpError):
            return None
        self.crawler.stats.inc_value("httperror/response_ignored_count")
        self.crawler.stats.inc_value(f"httperror/response_ignored_status_count/{response.status}")
        message = "Ignoring response %r: its status is not in handle_httpstatus_list or HTTPERROR_ALLOWED_CODES"
        logger.info(message, response, extra={"spider": self.crawler.spider})
        return ()
