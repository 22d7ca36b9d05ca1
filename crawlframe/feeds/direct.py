"""A job's feed that is written as the crawl goes, and cut back to the last checkpoint after a kill."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING, Any

from crawlframe.exceptions import JobError
from crawlframe.feeds.marks import Mark
from crawlframe.feeds.slot import FeedSlot
from crawlframe.files import sync, sync_name

if TYPE_CHECKING:
    from crawlframe.feeds.feed import Feed
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


def can_be_cut(slot: FeedSlot) -> bool:
    """An exporter that only inherits `continue_exporting` may frame or buffer its items in a way of its own."""
    feed = slot.feed
    is_plain = not feed.plugins and not feed.options["batch_item_count"]
    return bool(slot.path and is_plain and "continue_exporting" in vars(feed.exporter_cls))


def repair(saved: dict[str, Any], *, needed: bool) -> None:
    """Make the file a whole document of just the items that were done. It is then continued like any other."""
    path, mark = saved["path"], saved["mark"] and Mark(*saved["mark"])
    if mark is None:  # none of its content is the job's yet
        return
    if mark.fits(path):
        if not saved["closed"]:
            mark.cut_back(path)
        saved["closed"] = True
    elif not needed or (saved["closed"] and not os.path.exists(path)):
        message = "%s is no longer as the job left it. Its %d items will not be scraped again"
        logger.warning(message, os.path.abspath(path), saved["count"])
        if needed:
            saved.update(count=0, mark=(0, b"", 0))
    else:
        raise JobError(
            f"{os.path.abspath(path)} {'was changed' if os.path.exists(path) else 'is gone'} since the job wrote "
            f"{saved['count']} items to it. Put it back, or name another file for the remaining items"
        )


class DirectFeed:
    def __init__(self, feed: Feed, spider: Spider, saved: dict[str, Any] | None) -> None:
        self.feed = feed
        options = {"overwrite": False} if saved and saved["mark"] else {}
        self.slot = slot = feed.new_slot(spider, 1, saved["uri"] if saved else None, **options)
        slot.columns = saved["columns"] if saved else None
        slot.check()
        self._count_before = saved["count"] if saved else 0
        self._mark = slot.mark()
        self._ending = slot.ending()
        self._marked_count = 0
        self._is_closed = False

    def flush(self) -> list[str]:
        """Give the files that have yet to reach the disk."""
        slot = self.slot
        if slot.error is not None:
            raise slot.error
        if slot.itemcount == self._marked_count or slot.file is None or slot.path is None:
            return []
        if not self._marked_count:
            sync_name(slot.path)
        slot.file.flush()
        self._mark = Mark.at(slot.path, os.fstat(slot.file.fileno()).st_size, self._ending)
        self._marked_count = slot.itemcount
        return [slot.path]

    def close(self) -> bool:
        """Once the slot is closed: tell whether the file is whole, so that the next run has nothing to cut."""
        if self.slot.stored and self.slot.path:
            sync(self.slot.path)
        self._is_closed = self.slot.stored or not self.slot.has_anything_to_store()
        return self._is_closed

    def snapshot(self) -> dict[str, Any]:
        slot = self.slot
        return {
            "kind": "direct",
            "uri": slot.safe_uri,
            "path": slot.path,
            "mark": self._mark and tuple(self._mark),
            "count": self._count_before + self._marked_count,
            "columns": slot.columns,
            "closed": self._is_closed,
        }
