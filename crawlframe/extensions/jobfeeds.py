"""The feeds' part in a job's checkpoints. `FeedExporter` writes the items; this sees that each is written once."""

from __future__ import annotations

import logging
import os
import shutil
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from twisted.internet.threads import deferToThread

from crawlframe.exceptions import JobError
from crawlframe.feeds import direct, spooled
from crawlframe.feeds.direct import DirectFeed
from crawlframe.feeds.slot import FeedSlot, hide_password
from crawlframe.feeds.spooled import Batch, SpooledFeed
from crawlframe.files import sync
from crawlframe.waiting import Turn, Waiter, begin, taskless, wait_for

if TYPE_CHECKING:
    from crawlframe.extensions.feedexport import FeedExporter
    from crawlframe.feeds.feed import Feed
    from crawlframe.jobs.base import BaseJob
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


class JobFeeds:
    checkpoint_name = "feeds"
    snapshots_when_closed = True

    def __init__(self, exporter: FeedExporter, feeds: list[Feed], job: BaseJob) -> None:
        self._exporter = exporter
        self._job = job
        self._folder = job.store.feeds_folder
        self._feeds = {hide_password(feed.uri_template): feed for feed in feeds}
        self._saved: dict[str, dict[str, Any]] = {}  # once the feeds are open: of those that this run does not have
        self._kept: dict[str, DirectFeed | SpooledFeed] = {}
        self._streams: list[FeedSlot] = []
        self.spooled: list[SpooledFeed] = []
        self._deliveries: dict[str, Waiter] = {}  # by spool, for this run
        self._spools_in_use: set[str] = set()
        self._has_litter = True

    # Opening

    def restore(self, snapshot: dict[str, dict[str, Any]]) -> None:
        crawler = self._job.crawler
        if snapshot and not self._feeds and not crawler.settings.getpriority("FEEDS"):
            raise JobError(
                f"the job writes to {', '.join(snapshot)}, but this run has no feed, so its items would be lost. "
                "Give the same -o again, or -s 'FEEDS={}' to go on without"
            )
        for name, saved in snapshot.items():
            if saved["kind"] == "direct":
                direct.repair(saved, needed=name in self._feeds)
            else:
                spooled.repair(saved, self._folder)
        self._saved = snapshot

    def open(self, spider: Spider) -> list[FeedSlot]:
        """Give the slots that items are written to as they settle."""
        for name, feed in self._feeds.items():
            with feed.blame():
                self._open(name, feed, spider)
        self.spooled = [kept for kept in self._kept.values() if isinstance(kept, SpooledFeed)]
        if (stranded := self._stranded()) and not self._kept and not self._streams:
            raise JobError(f"The job has items that it has not yet delivered to {stranded[0].uri}. Give it a feed")
        return [*(kept.slot for kept in self._kept.values() if isinstance(kept, DirectFeed)), *self._streams]

    def _open(self, name: str, feed: Feed, spider: Spider) -> None:
        trial = feed.new_slot(spider, 1)
        if trial.is_stream:
            self._streams.append(feed.checked_slot(spider))
            return
        if self._job.finished_before and trial.path and feed.options.get("overwrite"):
            self._set_aside(trial.path)
        kind = "direct" if direct.can_be_cut(trial) else "spooled"
        saved = self._take_saved(name, trial, kind)
        if kind == "direct":
            self._kept[name] = DirectFeed(feed, spider, saved)
        else:
            self._kept[name] = SpooledFeed(feed, spider, saved, self._folder, self._job.codec)

    def _take_saved(self, name: str, trial: FeedSlot, kind: str) -> dict[str, Any] | None:
        """Find the feed's state, also if its file is now spelt another way."""
        for old_name, saved in self._saved.items():
            paths = [each["path"] for each in saved.get("batches", [saved]) if each["path"]]
            if old_name == name or (trial.path and os.path.realpath(trial.path) in map(os.path.realpath, paths)):
                if saved["kind"] != kind:
                    raise JobError("its options have changed since the job began it. Undo that, or use another name")
                return self._saved.pop(old_name)
        return None

    def _set_aside(self, path: str) -> None:
        """What a finished job has seen is not scraped again, so a replaced file could not be had back."""
        if os.path.isfile(path):
            self._folder.mkdir(exist_ok=True)
            copy = shutil.copyfile(path, self._folder / f"replaced-{os.path.basename(path)}")
            logger.warning("%s is replaced, and will hold only new items. What it held is kept in %s", path, copy)

    def _stranded(self) -> list[Batch]:
        """Give the undelivered batches of feeds that this run does not have."""
        batches = (Batch(**batch) for saved in self._saved.values() for batch in saved.get("batches", ()))
        return [batch for batch in batches if batch.count > batch.delivered]

    # Checkpoints

    @taskless
    async def flush(self) -> None:
        for slot in self._streams:
            if slot.error is not None:
                raise slot.error
            if slot.file is not None:
                slot.file.flush()
        if paths := [path for kept in self._kept.values() for path in kept.flush()]:
            await wait_for(deferToThread(sync, *paths))

    def snapshot(self) -> dict[str, dict[str, Any]]:
        feeds = self._saved | {name: kept.snapshot() for name, kept in self._kept.items()}
        spools = {batch["spool"] for saved in feeds.values() for batch in saved.get("batches", ())}
        self._has_litter |= not self._spools_in_use <= spools
        self._spools_in_use = spools
        return feeds

    def committed(self) -> None:
        if self._has_litter:
            self._has_litter = False
            for spool in self._folder.glob("*.spool"):
                if spool.name not in self._spools_in_use:
                    spool.unlink()
        if any(saved["kind"] == "spooled" for saved in self._saved.values()):
            self._pass_on_stranded()
            return  # a batch that this has filled is not committed yet
        for feed in self.spooled:
            for batch in feed.full_batches():
                if batch.spool not in self._deliveries:
                    self._deliveries[batch.spool] = begin(self._deliver(feed, batch))

    def _pass_on_stranded(self) -> None:
        """The way out when a destination turns out to be wrong: name another, and it gets the items."""
        for batch in self._stranded():
            logger.warning("The items that %s never got go to this run's feeds", batch.uri)
            for position, item in enumerate(batch.items(self._folder, self._job.codec)):
                if position >= batch.delivered:
                    self._exporter.item_scraped(item, self._job.crawler.spider)  # type: ignore[arg-type]
        self._saved = {name: saved for name, saved in self._saved.items() if saved["kind"] == "direct"}

    # Delivery

    @taskless
    async def _deliver(self, feed: SpooledFeed, batch: Batch, *, job_is_done: bool = False) -> None:
        engine, turn = self._job.crawler.engine, Turn()
        try:
            slot = feed.slot_for(batch)
            if not feed.is_due(batch, slot, job_is_done=job_is_done):
                logger.warning("%s will be written when the job finishes. Its items are kept till then", batch.uri)
                return
            for item in feed.items_of(batch):
                self._exporter.export(slot, item, filtered=True)
                if turn.is_over():
                    await turn.give_way(engine.clock)
            await self._exporter.close_slot(slot)
            if slot.stored and slot.path:
                sync(slot.path)
            if slot.stored or not slot.has_anything_to_store():
                feed.note_delivery(batch, slot)
                return
        except Exception as error:
            self._exporter.report_failure(error)
        self._job.is_delivered = False
        logger.error("The items for %s are kept in the job directory. Run the job again to deliver them", batch.uri)

    @taskless
    async def close(self) -> None:
        """Call this once the slots are closed."""
        job = self._job
        for kept in self._kept.values():
            if isinstance(kept, DirectFeed) and not kept.close():
                job.is_delivered = False
        for delivery in self._deliveries.values():
            await delivery
        for feed in self.spooled:
            with suppress(OSError):  # all that counts was flushed by the last checkpoint
                feed.close()
            for batch in list(feed.batches) if job.has_begun and not job.is_broken else ():
                if batch.spool not in self._deliveries:
                    self._deliveries[batch.spool] = begin(self._deliver(feed, batch, job_is_done=job.has_run_dry))
                    await self._deliveries[batch.spool]
