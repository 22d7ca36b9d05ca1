"""The feeds' part in a job's checkpoints, which sees that each item is written once over all runs."""

from __future__ import annotations

import filecmp
import logging
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twisted.internet.threads import deferToThread

from crawlframe._internal.files import copy_file, sync
from crawlframe._internal.waiting import taskless, wait_for
from crawlframe.exceptions import JobError
from crawlframe.feeds.journal import partial_of
from crawlframe.feeds.snapshots import Batch, Snapshot
from crawlframe.feeds.uris import identity, shown
from crawlframe.feeds.writers import FeedWriter

if TYPE_CHECKING:
    from crawlframe.feeds.delivery import Delivery
    from crawlframe.feeds.feed import Feed
    from crawlframe.feeds.slot import FeedSlot
    from crawlframe.jobs.coordinator import Coordinator
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


class JobFeeds:
    """Saves and restores the writers of a job. The feeds of an earlier run need not be those of this one."""

    checkpoint_name = "feeds"
    snapshots_when_closed = True

    def __init__(self, feeds: list[Feed], delivery: Delivery, job: Coordinator) -> None:
        self._feeds = _named(feeds)
        self._delivery = delivery
        self._job = job
        self._folder: Path = job.store.feeds_folder
        self._writers: dict[str, FeedWriter] = {}
        self._earlier: dict[str, Snapshot] = {}  # once this run's feeds are open, only the others are left
        self._spools_in_use: set[str] = set()
        self._has_stale_spools = self._is_first_checkpoint = True

    # Opening

    def restore(self, snapshot: dict[str, dict[str, Any]]) -> None:
        feeds = self._feeds
        if snapshot and not feeds and not self._job.crawler.settings.getpriority("FEEDS"):
            raise JobError(
                f"the job writes to {', '.join(map(shown, snapshot))}, but this run has no feed, "
                "so its items would be lost. Give the same -o again, or -s 'FEEDS={}' to go on without"
            )
        loaded = {name: Snapshot.load(stored) for name, stored in snapshot.items()}
        self._earlier = {name: saved for name, saved in loaded.items() if name in feeds or saved.outlives_feed}
        for saved in self._earlier.values():
            saved.follow_replacement()
        for name in [name for name in feeds if name not in self._earlier]:
            with suppress(Exception):  # its name may need what the spider only has once it is open
                self._recognise(name, feeds[name].new_slot(self._job.crawler.spider, 1))  # type: ignore[arg-type]
        for name, saved in self._earlier.items():
            saved.repair(self._folder, needed=name in feeds)

    def _recognise(self, name: str, trial: FeedSlot) -> None:
        """Continue an earlier feed under this name, if its file is the same."""
        for old_name, saved in self._earlier.items():
            if old_name not in self._feeds and trial.path and saved.follow_move(trial.path, trial.identity):
                self._earlier[name] = self._earlier.pop(old_name)
                return

    def open(self, spider: Spider) -> list[FeedWriter]:
        """Return the open writer of each feed."""
        new_feeds = [name for name in self._feeds if name not in self._earlier]
        self._writers = {name: self._open(name, feed, spider) for name, feed in self._feeds.items()}
        self._earlier = {name: saved for name, saved in self._earlier.items() if name not in self._writers}
        owed = self._undelivered()
        if owed and not self._feeds:
            raise JobError(
                f"The job has items that it has not yet delivered to {', '.join(map(shown, owed))}. Give it a feed"
            )
        # A feed that the job had already has those items. The new ones are saved, since they are new in one run only.
        for name, batches in owed.items():
            saved = self._earlier[name]
            saved.successors = (*saved.successors, *new_feeds)
            if not saved.successors:
                message = "%s lacks items. The job keeps them for a run that names it again"
                logger.warning(message, shown(batches[0].uri))
        return list(self._writers.values())

    def _open(self, name: str, feed: Feed, spider: Spider) -> FeedWriter:
        with feed.blame():
            writer = FeedWriter.for_job(feed.new_slot(spider, 1))(feed, spider, self._delivery)
            saved = self._earlier.get(name)
            if saved is not None and type(saved) is not writer.snapshot_cls:
                raise JobError("its options have changed since the job began it. Undo that, or use another name")
            is_late = saved is None and (self._job.resuming or self._job.finished_before)
            writer.open(saved, self._set_aside if is_late else None)
        return writer

    def _set_aside(self, slot: FeedSlot) -> None:
        """Keep a copy of a file that a later run replaces, since what the job has seen is not scraped again."""
        if not slot.path or not slot.feed.options.get("overwrite"):
            return
        for path in (Path(slot.path), partial_of(slot.path)):
            if path.is_file() and path.stat().st_size:
                self._folder.mkdir(exist_ok=True)
                numbers = (f"{number}-" if number > 1 else "" for number in count(1))
                names = (self._folder / f"replaced-{number}{path.name}" for number in numbers)
                copy = next(name for name in names if not name.exists() or filecmp.cmp(path, name, shallow=False))
                if not copy.exists():
                    copy_file(path, copy)
                logger.warning("%s is to be replaced, and will hold only new items. It is kept in %s", path, copy)

    # Checkpoints

    @taskless
    async def flush(self) -> None:
        if paths := [path for writer in self._writers.values() for path in writer.flush()]:
            await wait_for(deferToThread(sync, *paths))

    def snapshot(self) -> dict[str, dict[str, Any]]:
        feeds = self._earlier | {name: writer.snapshot() for name, writer in self._writers.items()}
        spools = {spool for saved in feeds.values() for spool in saved.spools()}
        self._has_stale_spools |= not self._spools_in_use <= spools
        self._spools_in_use = spools
        return {name: saved.dump() for name, saved in feeds.items()}

    def committed(self) -> None:
        for writer in self._writers.values():
            writer.committed()
        if self._has_stale_spools:
            self._has_stale_spools = False
            for spool in self._folder.glob("*.spool"):
                if spool.name not in self._spools_in_use:
                    spool.unlink()
        is_first, self._is_first_checkpoint = self._is_first_checkpoint, False
        if is_first and self._redeliver():
            return  # a batch that this has filled is not committed yet
        for writer in self._writers.values():
            writer.deliver_batches()

    # Redelivery, the way out when a destination turns out to be wrong: name another, and it gets the items.

    def _undelivered(self) -> dict[str, list[Batch]]:
        return {name: batches for name, saved in self._earlier.items() if (batches := saved.undelivered())}

    def _redeliver(self) -> bool:
        """Write the items that earlier feeds never got to their successors, once though several feeds had an item.

        Return whether there were any. Each feed's start must be on record by now.
        """
        successors = {name: self._writers.keys() & saved.successors for name, saved in self._earlier.items()}
        owed = {name: batches for name, batches in self._undelivered().items() if successors[name]}
        written: dict[str, Counter[bytes]] = {name: Counter() for name in self._feeds}
        for name, batches in owed.items():
            places = ", ".join(map(shown, sorted(successors[name])))
            logger.warning("The items that %s never got go to %s", shown(batches[0].uri), places)
            met: Counter[bytes] = Counter()
            for data in (data for batch in batches for data in batch.records(self._folder, batch.delivered)):
                takers = successors[name]
                if len(owed) > 1:
                    met[key := blake2b(data, digest_size=16).digest()] += 1
                    takers = {each for each in takers if written[each][key] < met[key]}
                item = self._job.codec.loads(data)
                for each in takers:
                    self._writers[each].write(item)
            for each in successors[name]:
                written[each] |= met
            del self._earlier[name]
        return bool(owed)

    # Closing

    async def close(self) -> None:
        """Finish every feed, and replace or spare the files that wait for the verdict. The slots must be closed."""
        settled = [False]
        try:
            for writer in self._writers.values():
                await writer.close()
            await self._delivery.replace_or_spare()
            settled = [writer.settle() for writer in self._writers.values()]
        finally:
            self._job.is_delivered &= all(settled)


def _named(feeds: Iterable[Feed]) -> dict[str, Feed]:
    """Return the feeds by the names that the job knows them by. Two may differ only in a password."""
    named: dict[str, Feed] = {}
    for feed in feeds:
        first = identity(feed.uri_template)
        names = chain([first], (f"{first} ({number})" for number in count(2)))
        named[next(name for name in names if name not in named)] = feed
    return named
