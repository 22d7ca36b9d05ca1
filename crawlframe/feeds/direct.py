"""A job's feed that is written as the crawl goes, and cut back to the last checkpoint after a kill."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlframe.exceptions import JobError
from crawlframe.feeds.marks import Mark
from crawlframe.feeds.slot import FeedSlot
from crawlframe.files import replacing, sync, sync_name

if TYPE_CHECKING:
    from crawlframe.feeds.feed import Feed
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


def can_be_cut(slot: FeedSlot) -> bool:
    """An exporter that only inherits `continue_exporting` may frame or buffer its items in a way of its own."""
    feed = slot.feed
    is_plain = not feed.plugins and not feed.options["batch_item_count"]
    is_plain = is_plain and not getattr(feed.exporter_cls, "rewrites_file", False)
    return bool(slot.path and is_plain and "continue_exporting" in vars(feed.exporter_cls))


def repair(saved: dict[str, Any], *, needed: bool) -> None:
    """Make the file a whole document of just the items that were done. It is then continued like any other."""
    path, mark = saved["path"], saved["mark"] and Mark(*saved["mark"])
    if mark is None:  # none of its content is the job's yet
        return
    if saved.get("widening") and _widen(saved, mark):
        saved.update(mark=tuple(Mark.at(path, os.path.getsize(path))), widening=None, closed=True)
    elif mark.fits(path):
        if not saved["closed"]:
            mark.cut_back(path)
        saved["closed"] = True
    elif not needed or (saved["closed"] and not os.path.exists(path)):
        message = "%s is no longer as the job left it. Its %d items will not be scraped again"
        logger.warning(message, os.path.abspath(path), saved["count"])
        if needed:
            saved.update(count=0, mark=(0, b"", 0), widening=None)
    else:
        raise JobError(
            f"{os.path.abspath(path)} {'was changed' if os.path.exists(path) else 'is gone'} since the job wrote "
            f"{saved['count']} items to it. Put it back, or name another file for the remaining items"
        )


def _widen(saved: dict[str, Any], mark: Mark) -> bool:
    """Give a CSV file the columns that its rows have, unless that was done before the kill. False: it is another file.

    It is only ever widened with just the rows that the job has on record, so the new header shows that it is whole.
    """
    from crawlframe.exporters.widening import Widening

    path, widening = saved["path"], Widening(*saved["widening"])
    if not os.path.exists(path):
        return False
    with open(path, "rb") as file:
        if widening.is_done(file):
            return True
    if not mark.fits(path):
        return False
    mark.cut_back(path)
    with replacing(Path(path).resolve()) as target, open(path, "rb") as source:
        widening.apply(source, target)
    return True


class DirectFeed:
    def __init__(self, feed: Feed, spider: Spider, saved: dict[str, Any] | None) -> None:
        self.feed = feed
        options = {"overwrite": False} if saved and saved["mark"] else {}
        self.slot = slot = feed.new_slot(spider, 1, saved["uri"] if saved else None, **options)
        slot.earlier_columns = saved["columns"] if saved else None
        slot.check()
        slot.earlier_count = saved["count"] if saved else 0
        self._mark = slot.mark()
        self._ending = slot.ending()
        self._marked_count = 0
        self._widening = slot.widening
        self._committed = self._marked_count, self._widening
        slot.may_widen = lambda: self._committed == (slot.itemcount, slot.widening)
        self._is_closed = False

    def flush(self) -> list[str]:
        """Give the files that have yet to reach the disk."""
        slot = self.slot
        if slot.error is not None:
            raise slot.error
        is_marked = (slot.itemcount, slot.widening) == (self._marked_count, self._widening)
        if is_marked or slot.file is None or slot.path is None:
            return []
        if not self._marked_count:
            sync_name(slot.path)
        slot.file.flush()
        self._mark = Mark.at(slot.path, os.fstat(slot.file.fileno()).st_size, self._ending)
        self._marked_count, self._widening = slot.itemcount, slot.widening
        return [slot.path]

    def committed(self) -> None:
        self._committed = self._marked_count, self._widening

    def close(self) -> bool:
        """Once the slot is closed: tell whether the file is whole, so that the next run has nothing to cut."""
        slot = self.slot
        if slot.stored and slot.path:
            sync(slot.path)
            if slot.widening and not slot.may_widen():
                return False
            if slot.widening:
                self._mark, self._widening = Mark.at(slot.path, os.path.getsize(slot.path)), None
        self._is_closed = slot.stored or not slot.has_anything_to_store()
        return self._is_closed

    def snapshot(self) -> dict[str, Any]:
        slot = self.slot
        return {
            "kind": "direct",
            "uri": slot.identity,
            "path": slot.path,
            "mark": self._mark and tuple(self._mark),
            "count": slot.earlier_count + self._marked_count,
            "columns": slot.columns,
            "widening": self._widening and tuple(self._widening),
            "closed": self._is_closed,
        }
