"""A job's feed that is written as the crawl goes, and cut back to the last checkpoint after a kill."""

from __future__ import annotations

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlframe.exceptions import JobError
from crawlframe.feeds.journal import drop_second_name, partial_of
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


def place_of(saved: dict[str, Any], path: str | None = None) -> str:
    """Return the file that has the job's items. They are `staged` beside an earlier file until a run passes."""
    path = path or saved["path"]
    return str(partial_of(path)) if saved.get("staged") else path


def follow_replacement(saved: dict[str, Any]) -> None:
    """Find out whether the staged file took the earlier one's place, which happens apart from the checkpoints."""
    if saved.get("staged") is None:
        return
    path, staged, mark = saved["path"], partial_of(saved["path"]), Mark(*saved["mark"])
    if drop_second_name(path):
        saved["staged"] = False
    elif saved["staged"]:
        saved["staged"] = staged.exists() or not (saved["closed"] and mark.is_all_of(path))
    else:
        saved["staged"] = mark.is_all_of(str(staged))


def repair(saved: dict[str, Any], *, needed: bool) -> None:
    """Make the file a whole document of just the items that were done. It is then continued like any other."""
    path, mark = place_of(saved), saved["mark"] and Mark(*saved["mark"])
    if mark is None:  # none of its content is the job's yet
        return
    if saved.get("widening") and _widen(path, saved, mark):
        saved.update(mark=tuple(Mark.at(path, os.path.getsize(path))), widening=None, closed=True)
    elif mark.fits(path):
        if not saved["closed"]:
            mark.cut_back(path)
        saved["closed"] = True
    elif not needed or (saved["closed"] and not os.path.exists(path) and not saved.get("staged")):
        message = "%s is no longer as the job left it. Its %d items will not be scraped again"
        logger.warning(message, os.path.abspath(path), saved["count"])
        if needed:
            saved.update(count=0, mark=(0, b"", 0), widening=None)
    else:
        raise JobError(
            f"{os.path.abspath(path)} {'was changed' if os.path.exists(path) else 'is gone'} since the job wrote "
            f"{saved['count']} items to it. Put it back, or name another file for the remaining items"
        )


def _widen(path: str, saved: dict[str, Any], mark: Mark) -> bool:
    """Give a CSV file the columns that its rows have, unless that was done before the kill. False: it is another file.

    It is only ever widened with just the rows that the job has on record, so the new header shows that it is whole.
    """
    from crawlframe.exporters.widening import Widening

    widening = Widening(*saved["widening"])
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
        slot.is_marked = True
        if saved and saved.get("staged"):
            slot.write_beside(is_visible=True)
        slot.check()
        slot.earlier_count = saved["count"] if saved else 0
        self._mark = self._committed_mark = slot.mark()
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
        if is_marked or slot.file is None or (path := slot.written_path) is None:
            return []
        if not self._marked_count:
            sync_name(path)
        slot.file.flush()
        self._mark = Mark.at(path, os.fstat(slot.file.fileno()).st_size, self._ending)
        self._marked_count, self._widening = slot.itemcount, slot.widening
        return [path]

    def committed(self) -> None:
        self._committed_mark = self._mark
        self._committed = self._marked_count, self._widening

    def close(self) -> bool:
        """Once the slot is closed: tell whether the file is whole, so that the next run has nothing to cut."""
        slot = self.slot
        if slot.is_whole and (path := slot.written_path):
            sync(path)
            if slot.widening and not slot.may_widen():
                return False
            if slot.widening:
                self._mark, self._widening = Mark.at(path, os.path.getsize(path)), None
        elif slot.file is not None and (path := slot.written_path):
            mark = self._committed_mark or Mark(0, b"", 0)
            with suppress(OSError):  # the disk may be full, and the next run does it too
                if mark.fits(path):
                    mark.cut_back(path)
        self._is_closed = slot.is_whole or not slot.has_anything_to_store()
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
            "staged": not slot.replacement.is_applied if slot.replacement and self._mark else None,
            "closed": self._is_closed,
        }
