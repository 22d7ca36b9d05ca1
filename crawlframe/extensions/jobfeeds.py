"""The feeds' part in a job's checkpoints. `FeedExporter` writes the items; this sees that each is written once."""

from __future__ import annotations

import filecmp
import logging
import shutil
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twisted.internet.threads import deferToThread

from crawlframe.exceptions import JobError
from crawlframe.feeds.direct import DirectFeed, can_be_cut
from crawlframe.feeds.earlier import EarlierFeeds, name_feeds
from crawlframe.feeds.journal import partial_of
from crawlframe.feeds.report import FeedReport
from crawlframe.feeds.slot import FeedSlot
from crawlframe.feeds.spooled import Batch, SpooledFeed, original_of
from crawlframe.feeds.uris import shown
from crawlframe.files import replacing, sync
from crawlframe.waiting import Turn, Waiter, begin, taskless, wait_for

if TYPE_CHECKING:
    from crawlframe.extensions.feedexport import FeedExporter
    from crawlframe.feeds.feed import Feed
    from crawlframe.jobs.coordinator import Coordinator
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


class JobFeeds:
    checkpoint_name = "feeds"
    snapshots_when_closed = True

    def __init__(self, exporter: FeedExporter, feeds: list[Feed], job: Coordinator) -> None:
        self._exporter = exporter
        self._job = job
        self._folder = job.store.feeds_folder
        self._feeds = name_feeds(feeds)
        self._earlier = EarlierFeeds(self._folder)
        self._kept: dict[str, DirectFeed | SpooledFeed] = {}
        self._streams: dict[str, FeedSlot] = {}
        self.spooled: list[SpooledFeed] = []
        self._deliveries: dict[str, Waiter] = {}  # by spool, for this run
        self._replacing: list[tuple[SpooledFeed, Batch, FeedSlot]] = []  # written, and waiting for the verdict
        self._spools_in_use: set[str] = set()
        self._has_litter = self._is_first_checkpoint = True

    # Opening

    def restore(self, snapshot: dict[str, dict[str, Any]]) -> None:
        crawler = self._job.crawler
        if snapshot and not self._feeds and not crawler.settings.getpriority("FEEDS"):
            raise JobError(
                f"the job writes to {', '.join(map(shown, snapshot))}, but this run has no feed, "
                "so its items would be lost. Give the same -o again, or -s 'FEEDS={}' to go on without"
            )
        self._earlier.restore(snapshot, self._feeds, crawler.spider)  # type: ignore[arg-type]

    def open(self, spider: Spider) -> list[FeedSlot]:
        """Give the slots that items are written to as they settle."""
        new_feeds = [name for name in self._feeds if name not in self._earlier.saved]
        for name, feed in self._feeds.items():
            with feed.blame():
                self._open(name, feed, spider)
        self.spooled = [kept for kept in self._kept.values() if isinstance(kept, SpooledFeed)]
        if not self._feeds and (owed := self._earlier.undelivered()):
            raise JobError(
                f"The job has items that it has not yet delivered to {', '.join(map(shown, owed))}. Give it a feed"
            )
        self._earlier.name_heirs(new_feeds)
        return [*(kept.slot for kept in self._kept.values() if isinstance(kept, DirectFeed)), *self._streams.values()]

    def _open(self, name: str, feed: Feed, spider: Spider) -> None:
        trial = feed.new_slot(spider, 1)
        kind = "stream" if trial.is_stream else "direct" if can_be_cut(trial) else "spooled"
        saved = self._earlier.take(name, kind)
        guard = self._set_aside if saved is None and (self._job.resuming or self._job.finished_before) else None
        if kind == "stream":
            self._streams[name] = feed.checked_slot(spider)
        elif kind == "spooled":
            self._kept[name] = SpooledFeed(feed, spider, saved, self._folder, self._job.codec, guard)
        else:
            if guard is not None:
                guard(trial)
            self._kept[name] = DirectFeed(feed, spider, saved)

    def _set_aside(self, slot: FeedSlot) -> None:
        """What a job has seen is not scraped again, so a file that a later run replaces could not be had back."""
        if not slot.path or not slot.feed.options.get("overwrite"):
            return
        for path in (Path(slot.path), partial_of(slot.path)):
            if path.is_file() and path.stat().st_size:
                self._folder.mkdir(exist_ok=True)
                numbers = (f"{number}-" if number > 1 else "" for number in count(1))
                names = (self._folder / f"replaced-{number}{path.name}" for number in numbers)
                copy = next(name for name in names if not name.exists() or filecmp.cmp(path, name, shallow=False))
                if not copy.exists():
                    with replacing(copy) as target, path.open("rb") as source:
                        shutil.copyfileobj(source, target)
                logger.warning("%s is to be replaced, and will hold only new items. It is kept in %s", path, copy)

    # Checkpoints

    @taskless
    async def flush(self) -> None:
        for slot in self._streams.values():
            if slot.error is not None:
                raise slot.error
            if slot.file is not None:
                slot.file.flush()
        if paths := [path for kept in self._kept.values() for path in kept.flush()]:
            await wait_for(deferToThread(sync, *paths))

    def snapshot(self) -> dict[str, dict[str, Any]]:
        feeds = self._earlier.saved | {name: kept.snapshot() for name, kept in self._kept.items()}
        feeds |= {name: {"kind": "stream"} for name in self._streams}
        spools = {batch["spool"] for saved in feeds.values() for batch in saved.get("batches", ())}
        spools |= set(map(original_of, spools))
        self._has_litter |= not self._spools_in_use <= spools
        self._spools_in_use = spools
        return feeds

    def committed(self) -> None:
        for kept in self._kept.values():
            if isinstance(kept, DirectFeed):
                kept.committed()
        if self._has_litter:
            self._has_litter = False
            for spool in self._folder.glob("*.spool"):
                if spool.name not in self._spools_in_use:
                    spool.unlink()
        if self._is_first_checkpoint:
            self._is_first_checkpoint = False
            if self._pass_on_undelivered():
                return  # a batch that this has filled is not committed yet
        for feed in self.spooled:
            for batch in feed.full_batches():
                if batch.spool not in self._deliveries:
                    self._deliveries[batch.spool] = begin(self._deliver(feed, batch))

    def _pass_on_undelivered(self) -> bool:
        """Tell whether there were any. Each feed's start must be on record by now."""
        targets: dict[str, FeedSlot | SpooledFeed] = dict(self._streams)
        targets |= {name: kept.slot if isinstance(kept, DirectFeed) else kept for name, kept in self._kept.items()}
        were_any = False
        for item, heirs in self._earlier.bequeath(self._feeds, self._job.codec):
            were_any = True
            for heir in heirs:
                self._exporter.export(targets[heir], item)
        return were_any

    # Delivery

    @taskless
    async def _deliver(self, feed: SpooledFeed, batch: Batch, *, job_is_done: bool = False) -> None:
        engine, turn = self._job.crawler.engine, Turn()
        try:
            slot = feed.slot_for(batch)
            unwritten, feed.unwritten = dict(feed.unwritten), Counter()
            if not feed.is_due(batch, slot, job_is_done=job_is_done):
                logger.warning("%s will be written when the job finishes. Its items are kept till then", slot.safe_uri)
                self._exporter.reports.append(FeedReport(slot.safe_uri, slot.format, "waiting", batch.count, unwritten))
                return
            slot.unwritten.update(unwritten)
            for item in feed.items_of(batch, slot):
                self._exporter.export(slot, item, filtered=True)
                if turn.is_over():
                    await turn.give_way(engine.clock)
            await self._exporter.close_slot(slot)
            if self._exporter.holds_back(slot):
                self._replacing.append((feed, batch, slot))
                return
            if slot.stored and slot.path:
                sync(slot.path)
            if slot.stored or not slot.has_anything_to_store():
                feed.note_delivery(batch, slot)
                return
        except Exception as error:
            self._exporter.report_failure(error)
        self._note_undelivered(batch)

    def _note_undelivered(self, batch: Batch) -> None:
        self._job.is_delivered = False
        logger.error(
            "The items for %s are kept in the job directory. Run the job again to deliver them", shown(batch.uri)
        )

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

    def note_replacements(self) -> None:
        """Call this once the files that waited for the verdict are stored or spared."""
        for feed, batch, slot in self._replacing:
            if slot.stored:
                feed.note_delivery(batch, slot)
            elif not self._exporter.holds_back(slot):
                self._note_undelivered(batch)
        for kept in self._kept.values():
            if isinstance(kept, DirectFeed) and kept.slot.replacement and kept.slot.total:
                self._job.is_delivered &= kept.slot.stored or self._exporter.holds_back(kept.slot)
