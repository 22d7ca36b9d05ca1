"""The way to each item: which request led to which, and which of them failed.

A step is a request with its retries and redirects. Its number comes from its fingerprint, so it is the same each run.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from twisted.python.failure import Failure

from crawlframe import signals
from crawlframe._internal.capabilities import ignores_repeats
from crawlframe.http import Request, Response
from crawlframe.http.request import NO_CALLBACK
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware

if TYPE_CHECKING:
    from collections.abc import Callable

    from crawlframe.crawler import Crawler

# In meta: the request's step once that is known, and its parent.
STEP = "_history_step"
# The parent of a request that neither `start()` nor a callback has yielded. Any failure counts for it.
UNKNOWN = 0
# The page does not exist, so what it once had is gone.
_ABSENT = (404, 410)


@ignores_repeats("get_processed_request")
class StepsMiddleware(BaseSpiderMiddleware):
    """Marks each request with the step that it comes from."""

    def get_processed_request(self, request: Request, response: Response | None) -> Request:
        page = None if response is None else response.request
        request.meta[STEP] = None, page and step_of(page, self.crawler)[0]
        return request


def step_of(request: Request, crawler: Crawler) -> tuple[int, int | None]:
    """Return a request's step and that one's parent. From now on its retries and redirects inherit them."""
    step, parent = request.meta.get(STEP, (None, UNKNOWN))
    if step is None:
        step = int.from_bytes(crawler.request_fingerprinter.fingerprint(request)[:8], signed=True)
        request.meta[STEP] = step, parent
    return step, parent


def request_of(source: Response | Failure | None) -> Request | None:
    return getattr(source, "request", None)


class FailureWatch:
    """Tells `note` of each step that may have given less than it should."""

    def __init__(self, crawler: Crawler, note: Callable[[int], None]) -> None:
        self._crawler = crawler
        self._note = note
        crawler.signals.connect(self._received, signals.response_received)
        crawler.signals.connect(self._failed, signals.request_failed)
        crawler.signals.connect(self._ignored, signals.request_ignored)
        crawler.signals.connect(self._raised, signals.spider_error)
        crawler.signals.connect(self._raised, signals.item_error)

    def _received(self, response: Response, request: Request) -> None:
        """An error counts even if the callback takes it, or has fetched it by itself."""
        if response.status >= 400 and response.status not in _ABSENT and request.callback is not NO_CALLBACK:
            self._fail(self._crawler.provenance.request_at_hand or request)

    def _failed(self, request: Request, error: BaseException) -> None:
        if getattr(getattr(error, "response", None), "status", None) not in _ABSENT:
            self._fail(request)

    def _ignored(self, request: Request) -> None:
        """A page that is left out, as for robots.txt, may well be there still."""
        self._note(step_of(request, self._crawler)[0])

    def _raised(self, failure: Failure, response: Any) -> None:
        if getattr(getattr(failure.value, "response", None), "status", None) not in _ABSENT:
            self._fail(request_of(response))

    def _fail(self, request: Request | None) -> None:
        self._note(UNKNOWN)
        if request is not None:
            self._note(step_of(request, self._crawler)[0])
