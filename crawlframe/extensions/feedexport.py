"""Writes the scraped items to the FEEDS."""

from __future__ import annotations

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.components import bind_hook
from crawlframe._internal.waiting import taskless
from crawlframe.exceptions import CloseSpider, NotConfigured, ScrapyDeprecationWarning
from crawlframe.feeds.delivery import Delivery
from crawlframe.feeds.feed import Feed, ItemFilter, UnavailableFeed
from crawlframe.feeds.slot import FeedSlot
from crawlframe.feeds.storages import FileFeedStorage, StdoutFeedStorage
from crawlframe.interfaces import IFeedStorage

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.feeds.job import JobFeeds
    from crawlframe.feeds.writers import FeedWriter
    from crawlframe.settings import BaseSettings
    from crawlframe.spiders import Spider

__all__ = ["FeedExporter", "FeedSlot", "FileFeedStorage", "IFeedStorage", "ItemFilter", "StdoutFeedStorage"]


def __getattr__(name: str) -> Any:
    if name in ("BlockingFeedStorage", "FTPFeedStorage", "GCSFeedStorage", "S3FeedStorage"):
        return getattr(import_module("crawlframe.feeds.remote"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class FeedExporter:
    """Hands each scraped item to the writer of each feed. `reports` says what has become of each closed file.

    An item or a feed that cannot be written fails the crawl, and a lost feed also ends it.
    """

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.settings = crawler.settings
        if crawler.job is not None and not crawler.job.writes_feeds:
            raise NotConfigured
        self._delivery = Delivery(crawler)
        self._feeds = [feed for entry in _entries(self.settings).items() if (feed := self._load(*entry))]
        self._writers: list[FeedWriter] = []
        self._job_feeds: JobFeeds | None = None
        if crawler.job is not None:  # even with no feed, since an earlier run may have had one
            from crawlframe.feeds import job

            self._job_feeds = job.JobFeeds(self._feeds, self._delivery, crawler.job)
            crawler.job.join(self._job_feeds)
        elif not self._feeds:
            raise NotConfigured
        self.feeds = {feed.uri_template: feed.options for feed in self._feeds}
        self.reports = self._delivery.reports

    def _load(self, uri: Any, options: dict[str, Any]) -> Feed | None:
        """Return a feed, or None for one that is unavailable if STRICT_COMPONENTS is off."""
        try:
            feed = Feed(self.crawler, uri, options)
            feed.check_early()
        except UnavailableFeed as error:
            if self.settings.getbool("STRICT_COMPONENTS"):
                raise
            self._delivery.report_failure(error)
            return None
        return feed

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> FeedExporter:
        extension = cls(crawler)
        crawler.signals.connect(extension._open_or_give_up, signals.spider_opened)
        if crawler.job is None:
            crawler.signals.connect(extension.item_scraped, signals.item_scraped)
        elif write := bind_hook(crawler, extension, "item_scraped", 1):
            crawler.job.item_writers.append(write)
        crawler.signals.connect(extension._note_reason, signals.spider_closed)
        crawler.signals.connect(extension.close_spider, signals.spider_closed)
        crawler.signals.connect(extension._abort, signals.engine_aborted)
        return extension

    @property
    def slots(self) -> list[FeedSlot]:
        """The files that are taking items."""
        return [writer.slot for writer in self._writers if writer.slot is not None]

    def open_spider(self, spider: Spider) -> None:
        if self._job_feeds is not None:
            self._writers = self._job_feeds.open(spider)
            return
        from crawlframe.feeds.writers import FeedWriter

        writers = [FeedWriter(feed, spider, self._delivery) for feed in self._feeds]
        for writer in writers:
            writer.open()
        self._writers = writers

    def _open_or_give_up(self, spider: Spider) -> None:
        try:
            self.open_spider(spider)
        except Exception as error:
            self._delivery.report_failure(error)
            raise CloseSpider("feed_error") from None

    def item_scraped(self, item: Any, spider: Spider) -> None:
        if item is not None:  # or else a pipeline returned nothing, and was warned about
            for writer in self._writers:
                writer.write(item)

    def _note_reason(self, reason: str = "finished") -> None:
        self._delivery.close_reason = reason

    def _abort(self) -> None:
        self._note_reason("shutdown")
        for writer in self._writers:
            writer.stop()

    @taskless
    async def close_spider(self, spider: Spider) -> None:
        for writer in self._writers:
            writer.stop()
        await self._delivery.wait_until_closed()
        await (self._delivery.replace_or_spare() if self._job_feeds is None else self._job_feeds.close())
        await self.crawler.signals.send_catch_log_async(signals.feed_exporter_closed)

    def settle(self, *, passed: bool) -> None:
        """Act on the final verdict, which can be worse than the one that the feeds closed with."""
        self._delivery.settle(passed=passed)


def _entries(settings: BaseSettings) -> dict[Any, Any]:
    """Return FEEDS, with the feed that FEED_URI and FEED_FORMAT describe."""
    feeds = settings.getdict("FEEDS")
    if not settings["FEED_URI"]:
        return feeds
    message = "FEED_URI and FEED_FORMAT are the older form of FEEDS = {uri: {'format': format}}"
    warnings.warn(message, ScrapyDeprecationWarning, stacklevel=1)
    return {str(settings["FEED_URI"]): {"format": settings["FEED_FORMAT"]}} | {str(uri): feeds[uri] for uri in feeds}
