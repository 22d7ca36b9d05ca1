"""A base for spider middlewares that look at one request or item at a time."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from crawlframe._internal.capabilities import predictable
from crawlframe.http import Request, Response

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

_M = TypeVar("_M", bound="BaseSpiderMiddleware")


@predictable(
    "get_processed_request",
    "get_processed_item",
    "process_start",
    "process_spider_output",
    "process_spider_output_async",
)
class BaseSpiderMiddleware:
    """Override `get_processed_request` or `get_processed_item`. For what `start()` yields, the response is None.

    Unless a subclass overrides the other hooks, the chain skips them, and calls those two from a loop of its own.
    """

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler

    @classmethod
    def from_crawler(cls: type[_M], crawler: Crawler) -> _M:
        return cls(crawler)

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        """Return the request to pass on, or None to drop it."""
        return request

    def get_processed_item(self, item: Any, response: Response | None) -> Any:
        """Return the item to pass on, or None to drop it."""
        return item

    def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        return self._each_async(start, None)

    def process_spider_output(
        self, response: Response | None, result: Iterable[Any], spider: Spider | None = None
    ) -> Iterator[Any]:
        return (kept for output in result if (kept := self._one(output, response)) is not None)

    def process_spider_output_async(
        self, response: Response | None, result: AsyncIterator[Any], spider: Spider | None = None
    ) -> AsyncIterator[Any]:
        return self._each_async(result, response)

    async def _each_async(self, outputs: AsyncIterator[Any], response: Response | None) -> AsyncIterator[Any]:
        async for output in outputs:
            if (kept := self._one(output, response)) is not None:
                yield kept

    def _one(self, output: Any, response: Response | None) -> Any:
        if isinstance(output, Request):
            return self.get_processed_request(output, response)
        return None if output is None else self.get_processed_item(output, response)
