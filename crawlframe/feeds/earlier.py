"""What earlier runs of a job left of their feeds, which need not be the feeds of this run."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlframe.exceptions import JobError
from crawlframe.feeds import direct, spooled
from crawlframe.feeds.marks import Mark
from crawlframe.feeds.slot import FeedSlot
from crawlframe.feeds.spooled import Batch
from crawlframe.feeds.uris import identity, shown

if TYPE_CHECKING:
    from crawlframe.feeds.feed import Feed
    from crawlframe.frontier.codec import Codec
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

Saved = dict[str, Any]


class EarlierFeeds:
    """`saved` has the snapshot of each by its name. Once this run's feeds are open, only the others are left."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.saved: dict[str, Saved] = {}

    def restore(self, snapshot: dict[str, Saved], feeds: dict[str, Feed], spider: Spider) -> None:
        self.saved = {name: saved for name, saved in snapshot.items() if saved["kind"] != "stream" or name in feeds}
        for saved in self.saved.values():
            direct.follow_replacement(saved)
        for name in [name for name in feeds if name not in self.saved]:
            with suppress(Exception):  # its name may need what the spider only has once it is open
                self._recognise(name, feeds[name].new_slot(spider, 1), feeds)
        for name, saved in self.saved.items():
            if saved["kind"] == "direct":
                direct.repair(saved, needed=name in feeds)
            elif saved["kind"] == "spooled":
                spooled.repair(saved, self._folder, needed=name in feeds)

    def _recognise(self, name: str, trial: FeedSlot, feeds: dict[str, Feed]) -> None:
        """A file may be spelt another way, have been moved, or be seen from another working directory."""
        for old_name, saved in self.saved.items():
            files = saved.get("batches", [saved])
            if old_name not in feeds and trial.path and len(files) == 1 and _is_now_at(files[0], trial.path):
                files[0].update(path=trial.path, uri=trial.identity)
                self.saved[name] = self.saved.pop(old_name)
                return

    def take(self, name: str, kind: str) -> Saved | None:
        saved = self.saved.pop(name, None)
        if saved is not None and saved["kind"] != kind:
            self.saved[name] = saved
            raise JobError("its options have changed since the job began it. Undo that, or use another name")
        return saved

    # The way out when a destination turns out to be wrong: name another, and it gets the items.

    def undelivered(self) -> dict[str, list[Batch]]:
        batches = {name: [Batch(**each) for each in saved.get("batches", ())] for name, saved in self.saved.items()}
        owed = {name: [each for each in batches[name] if each.count > each.delivered] for name in batches}
        return {name: owed[name] for name in owed if owed[name]}

    def name_heirs(self, new_feeds: list[str]) -> None:
        """A feed that the job had already has those items. The heirs are saved, since they are new in one run only."""
        for name, batches in self.undelivered().items():
            heirs = self.saved[name]["heirs"] = [*self.saved[name].get("heirs", ()), *new_feeds]
            if not heirs:
                logger.warning(
                    "%s lacks items. The job keeps them for a run that names it again", shown(batches[0].uri)
                )

    def bequeath(self, feeds: dict[str, Feed], codec: Codec) -> Iterator[tuple[Any, set[str]]]:
        """Give each undelivered item with the names of the feeds that get it, once though several feeds had it."""
        heirs = {name: feeds.keys() & self.saved[name]["heirs"] for name in self.undelivered()}
        owed = {name: batches for name, batches in self.undelivered().items() if heirs[name]}
        given: dict[str, Counter[bytes]] = {heir: Counter() for heir in feeds}
        for name, batches in owed.items():
            logger.warning(
                "The items that %s never got go to %s",
                shown(batches[0].uri),
                ", ".join(map(shown, sorted(heirs[name]))),
            )
            met: Counter[bytes] = Counter()
            for data in (data for batch in batches for data in batch.records(self._folder, batch.delivered)):
                takers = heirs[name]
                if len(owed) > 1:
                    met[key := blake2b(data, digest_size=16).digest()] += 1
                    takers = {heir for heir in takers if given[heir][key] < met[key]}
                yield codec.loads(data), takers
            for heir in heirs[name]:
                given[heir] |= met
            del self.saved[name]


def name_feeds(feeds: Iterable[Feed]) -> dict[str, Feed]:
    """Give each feed the name that the job knows it by. Two may differ only in what is hidden."""
    named: dict[str, Feed] = {}
    for feed in feeds:
        first = identity(feed.uri_template)
        names = chain([first], (f"{first} ({number})" for number in count(2)))
        named[next(name for name in names if name not in named)] = feed
    return named


def _is_now_at(file: Saved, path: str) -> bool:
    if not file.get("path"):
        return False
    if os.path.realpath(file["path"]) == os.path.realpath(path):
        return True
    fields = file.get("mark") or file.get("known_by")
    if not fields or not file.get("delivered", file["count"]):  # with no items, any file of its format would fit
        return False
    return Mark(*fields).fits(direct.place_of(file, path)) and not Mark(*fields).fits(direct.place_of(file))
