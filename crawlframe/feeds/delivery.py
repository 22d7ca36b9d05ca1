"""Closing the files of feeds, storing each or sparing the file that it would replace, and reporting failures."""

from __future__ import annotations

import logging
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.statkeys import UNWRITTEN, keep_example
from crawlframe._internal.tracebacks import describe, explain, user_traceback
from crawlframe._internal.waiting import Waiter, begin, taskless
from crawlframe.exporters.values import cause_of

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.feeds.feed import Feed
    from crawlframe.feeds.slot import FeedReport, FeedSlot, State

logger = logging.getLogger("crawlframe.extensions.feedexport")

# How many causes are told apart. A message may hold scraped text.
_MAX_CAUSES = 50


class Unwritten:
    """Counts the items that cannot be written, and logs each cause once as an error."""

    def __init__(self, crawler: Crawler, logger: logging.Logger) -> None:
        self._crawler = crawler
        self._logger = logger
        self._shown: set[str] = set()

    def note(self, failure: str, cause: str, item: Any) -> str:
        """Report a lost item to the verdict. Return the cause to count it under."""
        crawler = self._crawler
        crawler.verdict.fail()
        crawler.stats.inc_value(UNWRITTEN)
        keep_example(crawler.stats, UNWRITTEN, cause)
        if is_new := cause not in self._shown and len(self._shown) < _MAX_CAUSES:
            self._shown.add(cause)
        extra = {"spider": crawler.spider, "item": item}
        self._logger.log(logging.ERROR if is_new else logging.DEBUG, "%s: %s\n%s", failure, cause, item, extra=extra)
        return cause if cause in self._shown else "other causes"


class Delivery:
    """Takes the files of a crawl's feeds to their destinations. One that replaces another waits for the verdict."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.reports: list[FeedReport] = []
        self.close_reason = "finished"
        self._closing: list[Waiter] = []
        self._replacing: dict[FeedSlot, FeedReport | None] = {}  # each has a report once it is stored or spared
        self._is_settled = False
        self._unwritten: dict[Feed, Unwritten] = defaultdict(lambda: Unwritten(crawler, logger))

    def export(self, slot: FeedSlot, item: Any, *, filtered: bool = False) -> None:
        """Write an item to a file. One that the format refuses is left out. If the file fails, the crawl ends."""
        try:
            if slot.error is None and (filtered or slot.feed.filter.accepts(item)):
                slot.export(item)
        except Exception as error:
            if slot.error is None:
                slot.unwritten[self.reject(slot.feed, slot.safe_uri, item, error)] += 1
            else:  # it is logged when the slot closes
                self.crawler.verdict.fail()
                self.crawler.engine.close_spider(reason="feed_error")

    def reject(self, feed: Feed, place: str, item: Any, error: Exception) -> str:
        """Report an item that a feed cannot hold. Return the cause to count it under."""
        return self._unwritten[feed].note(f"Cannot write an item to {place}", cause_of(error), item)

    def report_failure(self, error: Exception) -> None:
        self.crawler.verdict.fail()
        self._log(logging.ERROR, "%s", explain(error))

    def begin_closing(self, slot: FeedSlot) -> None:
        self._closing = [*(each for each in self._closing if not each.done), begin(self.close_slot(slot))]

    async def wait_until_closed(self) -> None:
        for closing in self._closing:
            await closing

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
        """Return whether a whole file waits for the verdict, or is kept from its place by that."""
        return slot in self._replacing and not slot.stored

    async def replace_or_spare(self) -> None:
        """Store the waiting files if the crawl passes. Uploads go first: they fail more often, and are for good."""
        waiting = sorted((slot for slot in self._replacing if not self._replacing[slot]), key=lambda s: s.opens_file)
        passes = bool(waiting) and not self._is_settled and self.crawler.verdict.passes(self.close_reason)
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
