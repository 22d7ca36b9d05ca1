"""Warns of a callback that copies a response's whole meta into a new request."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from crawlframe._internal.capabilities import ignores_repeats
from crawlframe.http import Request, Response
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

# What the built-in components note about one request, and would wrongly believe of another.
_BOOKKEEPING = frozenset(
    {
        *("redirect_reasons", "redirect_times", "redirect_ttl", "redirect_urls", "retry_times", "blocked_times"),
        *("cache_timestamp", "download_latency", "_auth_proxy", "_scheme_proxy"),
    }
)


@ignores_repeats("get_processed_request", "process_spider_output")
class MetaCopyDetectionMiddleware(BaseSpiderMiddleware):
    """Warns once for each crawl. META_COPY_WARN_SKIP_KEYS names the keys that are copied on purpose."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._watched = set(_BOOKKEEPING).difference(crawler.settings.getlist("META_COPY_WARN_SKIP_KEYS"))

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        if response is None or self._watched.isdisjoint(request.meta) or _is_retry(request, response):
            return request
        logger.warning(
            "%s, from %s, has meta keys that describe an earlier request: %s. They can cost it retries and redirects. "
            "Pass on only your own keys, or list these in META_COPY_WARN_SKIP_KEYS",
            request,
            response,
            ", ".join(sorted(self._watched.intersection(request.meta))),
            extra={"spider": self.crawler.spider},
        )
        self._watched.clear()
        return request


def _is_retry(request: Request, response: Response) -> bool:
    """What `get_retry_request` gives is the same request again, so the meta is its own."""
    source = response.request
    if source is None or source.url != request.url:
        return False
    return bool(request.meta.get("retry_times", 0) > source.meta.get("retry_times", 0))
