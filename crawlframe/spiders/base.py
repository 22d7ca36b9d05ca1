"""`Spider`: where a crawl starts, and what it does with each response."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any, TypeVar

from crawlframe import signals
from crawlframe.http import Request, Response
from crawlframe.outputs import iterate
from crawlframe.settings.spelling import did_you_mean
from crawlframe.utils.log import SpiderLoggerAdapter
from crawlframe.utils.url import url_is_from_spider

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.settings import BaseSettings

_S = TypeVar("_S", bound="Spider")


class Spider:
    name: str
    start_urls: list[str]
    custom_settings: dict[str, Any] | None = None
    crawler: Crawler
    settings: BaseSettings

    def __init__(self, name: str | None = None, **kwargs: Any) -> None:
        """Keyword arguments, such as those given with `-a`, become attributes."""
        if name is not None:
            self.name = name
        if not getattr(self, "name", None):
            raise ValueError(f"The spider {type(self).__name__} needs a name")
        vars(self).update(kwargs)
        if not hasattr(self, "start_urls"):
            self.start_urls = []

    @classmethod
    def from_crawler(cls: type[_S], crawler: Crawler, *args: Any, **kwargs: Any) -> _S:
        spider = cls(*args, **kwargs)
        spider._set_crawler(crawler)
        return spider

    def _set_crawler(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.settings = crawler.settings
        crawler.signals.connect(self.close, signals.spider_closed)

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        settings.update(cls.custom_settings, "spider")

    @classmethod
    def handles_request(cls, request: Request) -> bool:
        return url_is_from_spider(request.url, cls)

    @property
    def logger(self) -> SpiderLoggerAdapter:
        return SpiderLoggerAdapter(logging.getLogger(self.name), {"spider": self})

    def log(self, message: Any, level: int = logging.DEBUG, **kw: Any) -> None:
        self.logger.log(level, message, **kw)

    async def start(self) -> AsyncIterator[Any]:
        """Yield the first requests, and items too if there are any. It may go on for ever."""
        async for output in iterate(self.start_requests()):
            yield output

    def start_requests(self) -> Any:
        """What `start` yields unless it is overridden: a request for each of `start_urls`."""
        for url in self.start_urls:
            yield Request(url, dont_filter=True)

    def _parse(self, response: Response, **kwargs: Any) -> Any:
        """Where a response goes when its request has no callback."""
        return self.parse(response, **kwargs)

    def parse(self, response: Response, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no parse method, and the request named no other callback")

    @staticmethod
    def close(spider: Spider, reason: str) -> Any:
        """Call the spider's `closed(reason)`, if it has one."""
        closed = getattr(spider, "closed", None)
        return closed(reason) if callable(closed) else None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} at {id(self):#x}>"


def method_named(spider: Spider, name: str, role: str) -> Any:
    """Give the method that a rule names as its callback, or in another role."""
    if not hasattr(spider, name):
        hint = did_you_mean(name, dir(spider))
        raise ValueError(f"A rule has {role}={name!r}, but {type(spider).__name__} has no such method.{hint}")
    return getattr(spider, name)
