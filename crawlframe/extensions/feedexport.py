"""Writes the scraped items to the FEEDS."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.exceptions import CloseSpider, NotConfigured
from crawlframe.feeds.feed import Feed, ItemFilter
from crawlframe.feeds.slot import FeedSlot
from crawlframe.feeds.storages import FileFeedStorage, StdoutFeedStorage
from crawlframe.tracebacks import describe, explain, user_traceback
from crawlframe.waiting import Waiter, begin, taskless, wait_for

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

__all__ = ["FeedExporter", "FeedSlot", "FileFeedStorage", "ItemFilter", "StdoutFeedStorage"]

logger = logging.getLogger(__name__)


class FeedExporter:
    """An item or a feed that cannot be written marks the crawl as failed. A lost feed also ends it."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.feeds = [Feed(crawler, uri, options) for uri, options in crawler.settings.getdict("FEEDS").items()]
        if not self.feeds:
            raise NotConfigured
        self.slots: list[FeedSlot] = []
        self._closing: list[Waiter] = []
        for feed in self.feeds:
            feed.check_early()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> FeedExporter:
        extension = cls(crawler)
        crawler.signals.connect(extension.open_spider, signals.spider_opened)
        crawler.signals.connect(extension.item_scraped, signals.item_scraped)
        crawler.signals.connect(extension.close_spider, signals.spider_closed)
        crawler.signals.connect(extension._close_slots, signals.engine_aborted)
        return extension

    def open_spider(self, spider: Spider) -> None:
        try:
            self.slots = [feed.checked_slot(spider) for feed in self.feeds]
        except Exception as error:
            self.crawler.failed = True
            logger.error("%s", explain(error), extra={"spider": spider})
            raise CloseSpider("feed_error") from None

    def item_scraped(self, item: Any, spider: Spider) -> None:
        if item is None:  # a pipeline returned nothing, and was warned about
            return
        for index, slot in enumerate(self.slots):
            if slot.error is not None or not slot.feed.filter.accepts(item):
                continue
            try:
                slot.export(item)
            except Exception as error:
                self._report(slot, item, error)
            if slot.is_full():
                self._closing = [*(each for each in self._closing if not each.done), begin(self._close(slot))]
                self.slots[index] = slot.feed.new_slot(spider, slot.batch_id + 1)

    def _report(self, slot: FeedSlot, item: Any, error: Exception) -> None:
        self.crawler.failed = True
        if slot.error is not None:  # reported when the slot closes
            self.crawler.engine.close_spider(reason="feed_error")
            return
        self.crawler.stats.inc_value("feedexport/item_error_count")
        extra = {"spider": self.crawler.spider, "item": item}
        logger.error("Cannot write an item to %s: %s\n%r", slot.safe_uri, describe(error), item, extra=extra)

    def _close_slots(self) -> None:
        slots, self.slots = self.slots, []
        self._closing += [begin(self._close(slot)) for slot in slots]

    @taskless
    async def close_spider(self, spider: Spider) -> None:
        self._close_slots()
        for closing in self._closing:
            await closing
        await self.crawler.signals.send_catch_log_async(signals.feed_exporter_closed)

    @taskless
    async def _close(self, slot: FeedSlot) -> None:
        if not slot.has_anything_to_store():
            return
        crawler, extra = self.crawler, {"spider": self.crawler.spider}
        what = f"{slot.format} feed ({slot.itemcount} items) in: {slot.safe_uri}"
        try:
            await wait_for(slot.finish())
        except Exception as error:
            crawler.failed = True
            crawler.stats.inc_value(f"feedexport/failed_count/{type(slot.storage).__name__}")
            frames = user_traceback(error)
            exc_info = (type(error), error, frames) if frames else None
            logger.error("Error storing %s: %s", what, describe(error), exc_info=exc_info, extra=extra)
        else:
            slot.stored = True
            crawler.stats.inc_value(f"feedexport/success_count/{type(slot.storage).__name__}")
            logger.info("Stored %s", what, extra=extra)
        await crawler.signals.send_catch_log_async(signals.feed_slot_closed, slot=slot)
