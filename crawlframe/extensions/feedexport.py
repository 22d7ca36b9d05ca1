"""Writes the scraped items to the FEEDS."""

from __future__ import annotations

import logging
import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.components import bind_hook
from crawlframe.exceptions import CloseSpider, NotConfigured, ScrapyDeprecationWarning
from crawlframe.exporters.values import cause_of
from crawlframe.extensions.unwritten import Unwritten
from crawlframe.feeds.feed import Feed, ItemFilter, UnavailableFeed
from crawlframe.feeds.report import FeedReport, State
from crawlframe.feeds.slot import FeedSlot
from crawlframe.feeds.storages import FileFeedStorage, StdoutFeedStorage
from crawlframe.interfaces import IFeedStorage
from crawlframe.tracebacks import describe, explain, user_traceback
from crawlframe.waiting import Waiter, begin, taskless

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.extensions.jobfeeds import JobFeeds
    from crawlframe.feeds.spooled import SpooledFeed
    from crawlframe.settings import BaseSettings
    from crawlframe.spiders import Spider

__all__ = ["FeedExporter", "FeedSlot", "FileFeedStorage", "IFeedStorage", "ItemFilter", "StdoutFeedStorage"]

logger = logging.getLogger(__name__)


def __getattr__(name: str) -> Any:
    if name in ("BlockingFeedStorage", "FTPFeedStorage", "GCSFeedStorage", "S3FeedStorage"):
        return getattr(import_module("crawlframe.feeds.remote"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class FeedExporter:
    """An item or a feed that cannot be written marks the crawl as failed. A lost feed also ends it.

    A file that replaces an earlier one waits for the verdict.
    `reports` tells what has become of each file that is closed.
    """

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.settings = crawler.settings
        if crawler.job is not None and not crawler.job.writes_feeds:
            raise NotConfigured
        self._feeds = [feed for entry in _entries(self.settings).items() if (feed := self._load(*entry))]
        self._job_feeds: JobFeeds | None = None
        if crawler.job is not None:  # even with no feed, since an earlier run may have had one
            from crawlframe.extensions import jobfeeds

            self._job_feeds = jobfeeds.JobFeeds(self, self._feeds, crawler.job)
            crawler.job.join(self._job_feeds)
        elif not self._feeds:
            raise NotConfigured
        self.feeds = {feed.uri_template: feed.options for feed in self._feeds}
        self.slots: list[FeedSlot] = []
        self.reports: list[FeedReport] = []
        self._closing: list[Waiter] = []
        self._close_reason = "finished"
        self._replacing: dict[FeedSlot, FeedReport | None] = {}  # each has a report once it is stored or spared
        self._is_settled = False
        self._unwritten = {feed: Unwritten(crawler, logger) for feed in self._feeds}

    def _load(self, uri: Any, options: dict[str, Any]) -> Feed | None:
        """Without STRICT_COMPONENTS, the crawl goes on without a feed that is unavailable."""
        try:
            feed = Feed(self.crawler, uri, options)
            feed.check_early()
        except UnavailableFeed as error:
            if self.settings.getbool("STRICT_COMPONENTS"):
                raise
            self.report_failure(error)
            return None
        return feed

    def report_failure(self, error: Exception) -> None:
        self.crawler.verdict.fail()
        logger.error("%s", explain(error), extra={"spider": self.crawler.spider})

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

    def open_spider(self, spider: Spider) -> None:
        if self._job_feeds is None:
            self.slots = [feed.checked_slot(spider) for feed in self._feeds]
        else:
            self.slots = self._job_feeds.open(spider)

    def _open_or_give_up(self, spider: Spider) -> None:
        try:
            self.open_spider(spider)
        except Exception as error:
            self.report_failure(error)
            raise CloseSpider("feed_error") from None

    def item_scraped(self, item: Any, spider: Spider) -> None:
        if item is None:  # a pipeline returned nothing, and was warned about
            return
        for slot in self.slots:
            self.export(slot, item)
            if slot.is_full():
                self._next_batch(slot)
        for spool in self._job_feeds.spooled if self._job_feeds else ():
            self.export(spool, item)

    def export(self, slot: FeedSlot | SpooledFeed, item: Any, *, filtered: bool = False) -> None:
        try:
            if slot.error is None and (filtered or slot.feed.filter.accepts(item)):
                slot.export(item)
        except Exception as error:
            self._report(slot, item, error)

    def _next_batch(self, full: FeedSlot) -> None:
        self._closing = [*(each for each in self._closing if not each.done), begin(self.close_slot(full))]
        try:
            with full.feed.blame():
                self.slots[self.slots.index(full)] = full.feed.new_slot(full.spider, full.batch_id + 1)
        except Exception as error:
            self.slots = [slot for slot in self.slots if slot is not full]
            self.report_failure(error)
            self.crawler.engine.close_spider(reason="feed_error")

    def _report(self, slot: FeedSlot | SpooledFeed, item: Any, error: Exception) -> None:
        self.crawler.verdict.fail()
        if slot.error is not None:  # reported when the slot closes
            self.crawler.engine.close_spider(reason="feed_error")
            return
        cause = self._unwritten[slot.feed].note(f"Cannot write an item to {slot.safe_uri}", cause_of(error), item)
        slot.unwritten[cause] += 1

    def _note_reason(self, reason: str = "finished") -> None:
        self._close_reason = reason

    def _abort(self) -> None:
        self._close_reason = "shutdown"
        self._close_slots()

    def _close_slots(self) -> None:
        slots, self.slots = self.slots, []
        self._closing += [begin(self.close_slot(slot)) for slot in slots]

    @taskless
    async def close_spider(self, spider: Spider) -> None:
        self._close_slots()
        for closing in self._closing:
            await closing
        if self._job_feeds is not None:
            await self._job_feeds.close()
        await self._replace_or_spare()
        if self._job_feeds is not None:
            self._job_feeds.note_replacements()
        await self.crawler.signals.send_catch_log_async(signals.feed_exporter_closed)

    @taskless
    async def close_slot(self, slot: FeedSlot) -> None:
        """Finish a file and store it, unless it has to wait for the verdict."""
        if count := slot.unwritten.total():
            causes = "".join(f"\n  {number} times: {cause}" for cause, number in slot.unwritten.most_common(5))
            self._log(logging.WARNING, "%d items could not be written to %s:%s", count, slot.safe_uri, causes)
        if slot.left_out:
            self.crawler.verdict.fail()
        would_empty = await slot.would_empty()
        if not (would_empty or slot.has_anything_to_store()):
            self.reports += [slot.report("stored")] if slot.earlier_count else []
            return
        try:
            slot.finish()
        except Exception as error:
            self._note_failure(slot, error)
            await self._announce(slot)
            return
        if would_empty:
            self.crawler.verdict.note_emptied(slot.safe_uri)
        if slot.replacement is not None:
            self._replacing[slot] = None  # before the wait, in which a forced stop may come
            if await slot.replacement.has_earlier() or self._is_settled:
                return
            del self._replacing[slot]
        await self._store(slot)
        if slot.replacement is not None and slot.stored:
            slot.replacement.confirm()
        await self._announce(slot)

    def holds_back(self, slot: FeedSlot) -> bool:
        """Tell whether a whole file waits for the verdict, or is kept from its place by that."""
        return slot in self._replacing and not slot.stored

    async def _replace_or_spare(self) -> None:
        """Uploads go first, since they are the likelier to fail and cannot be taken back."""
        waiting = sorted((slot for slot in self._replacing if not self._replacing[slot]), key=lambda s: s.opens_file)
        passes = bool(waiting) and not self._is_settled and self.crawler.verdict.passes(self._close_reason)
        for slot in waiting:
            if passes and not self.crawler.failed:
                await self._store(slot)
        for slot in waiting:
            if self._replacing.get(slot, True) is None or (self.crawler.failed and slot.stored):
                self._spare(slot)
            if slot.stored or slot not in self._replacing:
                await self._announce(slot)

    async def _store(self, slot: FeedSlot) -> None:
        try:
            await slot.store()
        except Exception as error:
            if slot.replacement is not None:
                slot.replacement.spare(has_items=bool(slot.total))
            self._note_failure(slot, error)
            self._replacing.pop(slot, None)
        else:
            self.crawler.stats.inc_value(f"feedexport/success_count/{type(slot.storage).__name__}")
            self._log(logging.INFO, "Stored %s", _contents(slot))
            self._note(slot, "stored")

    def _spare(self, slot: FeedSlot) -> None:
        assert slot.replacement is not None
        slot.replacement.spare(has_items=bool(slot.total))
        if not slot.replacement.is_applied:
            slot.stored = False
            kept = f". This crawl's items are in {slot.kept_at}" if slot.kept_at else ""
            self._log(logging.WARNING, "%s is left as it was, since the crawl did not end well%s", slot.safe_uri, kept)
            self._note(slot, "spared")

    def _note_failure(self, slot: FeedSlot, error: Exception) -> None:
        self.crawler.verdict.fail()
        self.crawler.stats.inc_value(f"feedexport/failed_count/{type(slot.storage).__name__}")
        frames = user_traceback(error)
        exc_info = (type(error), error, frames) if frames else None
        kept = f". The feed is kept in {slot.kept_at}" if slot.kept_at else ""
        self._log(logging.ERROR, "Error storing %s: %s%s", _contents(slot), describe(error), kept, exc_info=exc_info)
        self._note(slot, "failed")

    def _note(self, slot: FeedSlot, state: State) -> None:
        report = slot.report(state)
        if earlier := self._replacing.get(slot):
            vars(earlier).update(vars(report))
            return
        self.reports.append(report)
        if slot in self._replacing:
            self._replacing[slot] = report

    async def _announce(self, slot: FeedSlot) -> None:
        await self.crawler.signals.send_catch_log_async(signals.feed_slot_closed, slot=slot)

    def _log(self, level: int, message: str, *args: object, exc_info: Any = None) -> None:
        logger.log(level, message, *args, exc_info=exc_info, extra={"spider": self.crawler.spider})

    def settle(self, *, passed: bool) -> None:
        """Act on the final verdict, which can be worse than the one that the feeds closed with."""
        self._is_settled = True
        for slot, report in list(self._replacing.items()):
            if passed and slot.stored and slot.replacement is not None:
                slot.replacement.confirm()
            elif report is None or slot.stored:
                self._spare(slot)


def _contents(slot: FeedSlot) -> str:
    return f"{slot.format} feed ({slot.itemcount} items) in: {slot.safe_uri}"


def _entries(settings: BaseSettings) -> dict[Any, Any]:
    """Give FEEDS, with the feed that FEED_URI and FEED_FORMAT describe."""
    feeds = settings.getdict("FEEDS")
    if not settings["FEED_URI"]:
        return feeds
    message = "FEED_URI and FEED_FORMAT are the older form of FEEDS = {uri: {'format': format}}"
    warnings.warn(message, ScrapyDeprecationWarning, stacklevel=1)
    return {str(settings["FEED_URI"]): {"format": settings["FEED_FORMAT"]}} | {str(uri): feeds[uri] for uri in feeds}
