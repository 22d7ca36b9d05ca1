"""`Spider`: where a crawl starts, and what it does with each response."""

from __future__ import annotations

import inspect
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from twisted.python.threadable import isInIOThread

from crawlframe import signals
from crawlframe._internal.capabilities import predictable
from crawlframe._internal.components import accepts
from crawlframe._internal.outputs import iterate
from crawlframe._internal.waiting import get_reactor
from crawlframe.http import Request, Response
from crawlframe.settings.spelling import did_you_mean
from crawlframe.spiders.offered import is_building, is_withheld, offered
from crawlframe.utils.log import SpiderLoggerAdapter
from crawlframe.utils.url import url_is_from_spider

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.library import CrawlResult, CrawlStats, ItemStream
    from crawlframe.settings import BaseSettings

_S = TypeVar("_S", bound="Spider")


def _library() -> Any:
    """Return `crawlframe.library`, which is in a higher layer and of no use to a crawl from the command line."""
    return import_module("crawlframe.library")


def _can_be_run(spider: Spider) -> bool:
    """Return whether a spider has `run` and `stream`. One that a crawler has built for itself has not."""
    crawler = vars(spider).get("crawler")
    return not is_building() if crawler is None else getattr(crawler, "given_spider", None) is not None


def _can_be_paused(spider: Spider) -> bool:
    """Return whether a spider has `pause`. It has before its crawl too, so that a timer can be given it."""
    return _can_be_watched(spider) if "crawler" in vars(spider) else not is_building()


def _can_be_watched(spider: Spider) -> bool:
    if not hasattr(type(vars(spider).get("crawler")), "given_spider"):  # it has none yet, or a test's stand-in
        return False
    crawler = spider.crawler
    return crawler.given_spider is spider or crawler.settings.getbool("SPIDER_SHORT_FORMS")


@predictable("start", "start_requests")
class Spider:
    """The base class of spiders. Hooks and short forms of settings are in docs/howto/run-from-python.md."""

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
        if kwargs and not is_building():  # a crawler knows what it has passed
            self._constructor_keywords = tuple(kwargs)
        if not hasattr(self, "start_urls"):
            self.start_urls = []

    @classmethod
    def from_crawler(cls: type[_S], crawler: Crawler, *args: Any, **kwargs: Any) -> _S:
        given = getattr(crawler, "given_spider", None)
        if isinstance(given, cls) and crawler.spider is not given:
            vars(given).update(kwargs | vars(given))  # those that an override has added
            spider = crawler.spider = given
        else:
            spider = cls(*args, **kwargs)
        spider._set_crawler(crawler)
        return spider

    def _set_crawler(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.settings = crawler.settings
        crawler.signals.connect(self.close, signals.spider_closed)

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        if isinstance(cls.custom_settings, set):
            raise ValueError("custom_settings is a set, not a dict. Put a colon between each name and its value")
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
        """Yield a request for each of `start_urls`. The default `start` yields these."""
        for url in self.start_urls:
            yield Request(url, dont_filter=True)

    def _parse(self, response: Response, **kwargs: Any) -> Any:
        """Handle a response whose request has no callback."""
        return self.parse(response, **kwargs)

    def parse(self, response: Response, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no parse method, and the request named no other callback")

    @staticmethod
    def close(spider: Spider, reason: str) -> Any:
        """Call the spider's `closed(reason)`, if it has one."""
        closed = getattr(spider, "closed", None)
        return closed(reason) if callable(closed) else None

    @offered(_can_be_run)
    def run(self, settings: Mapping[str, Any] | None = None) -> CrawlResult:
        """Crawl with this very spider, and return its items and stats. KeyboardInterrupt pauses the crawl."""
        return _library().run(self, settings)  # type: ignore[no-any-return]

    @offered(_can_be_run)
    def stream(self, settings: Mapping[str, Any] | None = None, *, buffer: int = 100) -> ItemStream:
        """Return the items for `async for`, as they come. The crawl waits while `buffer` of them are unread."""
        return _library().ItemStream(self, settings, buffer)  # type: ignore[no-any-return]

    @offered(_can_be_paused)
    def pause(self) -> None:
        """Have the crawl stop cleanly, with the reason "paused". Any thread may call this."""
        if "crawler" not in vars(self):
            raise RuntimeError(f"Cannot pause {self!r}: it has not begun to crawl")
        if get_reactor().running and not isInIOThread():  # type: ignore[no-untyped-call]
            get_reactor().callFromThread(self.crawler.pause)
        else:
            self.crawler.pause()

    def _live_stats(self) -> CrawlStats:
        return _library().CrawlStats.from_crawler(self.crawler)  # type: ignore[no-any-return]

    stats: Any = offered(_can_be_watched)(property(_live_stats))

    def __dir__(self) -> list[str]:
        """Return only the names that can be read, since some code reads every one."""
        return [name for name in super().__dir__() if name not in vars(Spider) or not is_withheld(self, name)]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} at {id(self):#x}>"


def start_method(spider: Spider) -> Callable[[], Any]:
    """Return the spider's `start()`. One that is older than that method may have an argument or a callback so named."""
    defined = (vars(cls).get("start") for cls in type(spider).__mro__)
    candidates: list[Callable[[], Any]] = [
        spider.start,
        *(each.__get__(spider) for each in defined if inspect.isfunction(each)),
    ]
    return next(each for each in candidates if callable(each) and accepts(inspect.signature(each)))


def method_named(spider: Spider, name: str, role: str) -> Any:
    """Return the method that a rule names as its callback, or in another role."""
    if not hasattr(spider, name):
        hint = did_you_mean(name, [each for each in dir(type(spider)) if not each.startswith("__")], 0.6)
        raise ValueError(f"A rule has {role}={name!r}, but {type(spider).__name__} has no such method.{hint}")
    return getattr(spider, name)
