"""Closes the spider at a limit of time, pages, items or errors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import start_repeating, stop_repeating

if TYPE_CHECKING:
    from twisted.internet.task import LoopingCall
    from twisted.python.failure import Failure

    from crawlframe.crawler import Crawler
    from crawlframe.http import Request, Response
    from crawlframe.spiders import Spider

# Each limit counts a signal in this process, and this stat in the other processes of the crawl.
_COUNTED = {
    "errorcount": "spider_exceptions/count",
    "itemcount": "item_scraped_count",
    "pagecount": "response_received_count",
    "pagecount_no_item": "response_received_count",
}


class CloseSpider:
    """The setting CLOSESPIDER_X closes with the reason `closespider_x`. Requests under way are still finished."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.close_on = {
            name: crawler.settings.getfloat(f"CLOSESPIDER_{name.upper()}")
            for name in (*_COUNTED, "timeout", "timeout_no_item")
        }
        if not any(self.close_on.values()):
            raise NotConfigured
        self.counter: Counter[str] = Counter()
        self._scraped_lately = False
        crawler.signals.connect(self.error_count, signals.spider_error)
        crawler.signals.connect(self.page_count, signals.response_received)
        crawler.signals.connect(self.item_scraped, signals.item_scraped)
        crawler.signals.connect(self._stats_merged, signals.stats_merged)
        self._timers: list[LoopingCall] = []
        if self.close_on["timeout"]:
            crawler.signals.connect(self.spider_opened, signals.spider_opened)
        if self.close_on["timeout_no_item"]:
            crawler.signals.connect(self.spider_opened_no_item, signals.spider_opened)
            crawler.signals.connect(self.item_scraped_no_item, signals.item_scraped)
        crawler.signals.connect(self.spider_closed, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> CloseSpider:
        return cls(crawler)

    def spider_opened(self, spider: Spider) -> None:
        self._repeat("timeout", lambda: self._close("timeout"))

    def spider_opened_no_item(self, spider: Spider) -> None:
        self._repeat("timeout_no_item", self._check_for_items)

    def _repeat(self, limit: str, action: Callable[[], None]) -> None:
        self._timers.append(start_repeating(self.crawler, self.close_on[limit], action, now=False))

    def spider_closed(self, spider: Spider) -> None:
        stop_repeating(*self._timers)

    def item_scraped_no_item(self, item: Any, spider: Spider) -> None:
        self._scraped_lately = True

    def error_count(self, failure: Failure, response: Response, spider: Spider) -> None:
        self._count("errorcount")

    def page_count(self, response: Response, request: Request, spider: Spider) -> None:
        self._count("pagecount")
        self._count("pagecount_no_item")

    def item_scraped(self, item: Any, spider: Spider) -> None:
        self._count("itemcount")
        self.counter["pagecount_no_item"] = 0

    def _count(self, name: str, count: int = 1) -> None:
        self.counter[name] += count
        if 0 < self.close_on[name] <= self.counter[name]:
            self._close(name)

    def _stats_merged(self, added: dict[str, int]) -> None:
        has_items = bool(added.get("item_scraped_count"))
        if has_items:
            self.counter["pagecount_no_item"], self._scraped_lately = 0, True
        for name, stat in _COUNTED.items():
            if added.get(stat) and not (has_items and name == "pagecount_no_item"):
                self._count(name, added[stat])

    def _check_for_items(self) -> None:
        if not self._scraped_lately:
            self._close("timeout_no_item")
        self._scraped_lately = False

    def _close(self, limit: str) -> None:
        self.crawler.engine.close_spider(reason=f"closespider_{limit}")
