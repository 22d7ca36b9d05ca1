"""Components of older Scrapy releases."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from crawlframe import signals
from crawlframe.downloadermiddlewares import offsite
from crawlframe.exceptions import DropItem, IgnoreRequest
from crawlframe.http import Request, Response
from crawlframe.spiders import Spider
from crawlframe.utils.misc import arg_to_iter


class OffsiteMiddleware(offsite.OffsiteMiddleware):
    """The offsite filter as a spider middleware: it sees only what callbacks yield."""

    @classmethod
    def from_crawler(cls, crawler: Any) -> OffsiteMiddleware:
        middleware = cls(crawler.stats)
        middleware.crawler = crawler
        crawler.signals.connect(middleware.spider_opened, signals.spider_opened)
        return middleware

    def process_spider_output(
        self, response: Response, result: Iterable[Any], spider: Spider | None = None
    ) -> Iterator[Any]:
        return (output for output in result if self._passes(output, spider))

    async def process_spider_output_async(
        self, response: Response, result: AsyncIterator[Any], spider: Spider | None = None
    ) -> AsyncIterator[Any]:
        async for output in result:
            if self._passes(output, spider):
                yield output

    def _passes(self, output: Any, spider: Spider | None) -> bool:
        try:
            if isinstance(output, Request):
                self.process_request(output, spider)
        except IgnoreRequest:
            return False
        return True


class InitSpider(Spider):
    """Holds its start requests back until a callback returns `self.initialized()`, as after a login."""

    def start_requests(self) -> Any:
        self._held_requests = super().start_requests()
        return arg_to_iter(self.init_request())

    def init_request(self) -> Any:
        return self.initialized()

    def initialized(self, response: Response | None = None) -> Any:
        return self._held_requests


class NoimagesDrop(DropItem):
    """For an item that has no images."""


class TestSpider(Spider):
    __test__ = False  # pytest would take it for a class of tests
    name = "test"
