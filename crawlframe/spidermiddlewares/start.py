"""Marks the requests that come from `start()`, so that the scheduler can keep them in order.

Their sites are the spider's own.
"""

from __future__ import annotations

from crawlframe._internal.capabilities import ignores_repeats
from crawlframe.http import Request, Response
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware


@ignores_repeats("get_processed_request", "process_spider_output")
class StartSpiderMiddleware(BaseSpiderMiddleware):
    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        if response is None:
            request.meta.setdefault("is_start_request", True)
            self.crawler.provenance.note_own(request)  # a job does not schedule one that it has had before
        return request
