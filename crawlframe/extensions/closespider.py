"""Closes the spider at a limit of time, pages, items or errors."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import repeat_while_open

if TYPE_CHECKING:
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
        if seconds := self.close_on["timeout"]:
            repeat_while_open(crawler, seconds, lambda: self._close("timeout"), now=False)
        if seconds := self.close_on["timeout_no_item"]:
            repeat_while_open(crawler, seconds, self._check_for_items, now=False)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> CloseSpider:
        return cls(crawler)

    def error_count(self, failure: Failure, response: Response, spider: Spider) -> None:
        self._count("errorcount")

    def page_count(self, response: Response, request: Request, spider: Spider) -> None:
        self._count("pagecount")
        self._count("pagecount_no_item")

    def item_scraped(self, item: Any, spider: Spider) -> None:
        self._count("itemcount")
        self._note_item()

    def _count(self, name: str, count: int = 1) -> None:
        self.counter[name] += count
        if 0 < self.close_on[name] <= self.counter[name]:
            self._close(name)

    def _stats_merged(self, added: dict[str, int]) -> None:
        has_items = bool(added.get("item_scraped_count"))
        if has_items:
            self._note_item()
        for name, stat in _COUNTED.items():
            if added.get(stat) and not (has_items and name == "pagecount_no_item"):
                self._count(name, added[stat])

    def _note_item(self) -> None:
        self.counter["pagecount_no_item"] = 0
        self._scraped_lately = True

    def _check_for_items(self) -> None:
        if not self._scraped_lately:
            self._close("timeout_no_item")
        self._scraped_lately = False

    def _close(self, limit: str) -> None:
        self.crawler.engine.close_spider(reason=f"closespider_{limit}")
