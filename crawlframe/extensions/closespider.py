"""Closes the spider at a limit of time, pages, items or errors."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from crawlframe import signals
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import repeat_while_open

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

# Each limit counts a signal in this process, and a stat in the other processes of the crawl.
_COUNTED = {
    "errorcount": (signals.spider_error, "spider_exceptions/count"),
    "itemcount": (signals.item_scraped, "item_scraped_count"),
    "pagecount": (signals.response_received, "response_received_count"),
    "pagecount_no_item": (signals.response_received, "response_received_count"),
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
        for name, (signal, _) in _COUNTED.items():
            if self.close_on[name]:
                crawler.signals.connect(lambda name=name: self._count(name), signal)
        crawler.signals.connect(self._item_scraped, signals.item_scraped)
        crawler.signals.connect(self._stats_merged, signals.stats_merged)
        if seconds := self.close_on["timeout"]:
            repeat_while_open(crawler, seconds, lambda: self._close("timeout"), now=False)
        if seconds := self.close_on["timeout_no_item"]:
            repeat_while_open(crawler, seconds, self._check_for_items, now=False)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> CloseSpider:
        return cls(crawler)

    def _count(self, name: str, count: int = 1) -> None:
        self.counter[name] += count
        if self.counter[name] >= self.close_on[name]:
            self._close(name)

    def _stats_merged(self, added: dict[str, int]) -> None:
        has_items = bool(added.get("item_scraped_count"))
        if has_items:
            self._item_scraped()
        for name, (_, stat) in _COUNTED.items():
            if self.close_on[name] and added.get(stat) and not (has_items and name == "pagecount_no_item"):
                self._count(name, added[stat])

    def _item_scraped(self) -> None:
        self.counter["pagecount_no_item"] = 0
        self._scraped_lately = True

    def _check_for_items(self) -> None:
        if not self._scraped_lately:
            self._close("timeout_no_item")
        self._scraped_lately = False

    def _close(self, limit: str) -> None:
        self.crawler.engine.close_spider(reason=f"closespider_{limit}")
