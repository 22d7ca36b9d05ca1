"""A worker's own folder: the state of its feeds and `spider.state`, and which worker had them before."""

from __future__ import annotations

import os
import re
import sqlite3
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from crawlframe.exceptions import JobError
from crawlframe.feeds import direct
from crawlframe.feeds.marks import Mark
from crawlframe.feeds.uris import shown
from crawlframe.files.locks import Locked, take_lock
from crawlframe.frontier.codec import Codec
from crawlframe.frontier.database import Database
from crawlframe.jobs.store import JobStore
from crawlframe.utils.project import data_path

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_VERSION = 2  # of the record
_PARAMETER = re.compile(r"%\((\w+)\)[sd]")
_LOGIN = r"(?<=://)([^/:@]*):[^/]*@"  # stored folders are named after what this leaves, so it must not change


class Home:
    """It is JOBDIR, or else a folder named after the feeds. A worker with neither needs none."""

    checkpoint_name = "frontier"
    snapshots_when_closed = True

    def __init__(self, crawler: Crawler) -> None:
        settings = self._settings = crawler.settings
        self._spider = crawler.spider
        uris = [*settings.getdict("FEEDS"), *filter(None, [settings["FEED_URI"]])]
        self.has_feeds = bool(uris)
        self._outputs = sorted({place for uri in uris if (place := _place_of(str(uri), crawler.spider))})
        own = f"workers/{_digest(getattr(crawler.spider, 'name', ''), *self._outputs)}"
        self.is_needed = bool(settings["JOBDIR"] or self._outputs)
        self.store = JobStore(settings["JOBDIR"] or (data_path(own) if self._outputs else own))
        self.before: dict[str, Any] = {}  # the last worker's record
        self.record: dict[str, Any] = {}  # `crawl`, `round`, `worker`, and whether all was `finished` and delivered
        self._locks: list[sqlite3.Connection] = []

    def open(self) -> Database | None:
        if not self.is_needed:
            return None
        for output in self._outputs:
            self._lock(output)
        self._database, status = self.store.open(self._spider)
        if status.state != "new":  # a worker never sets it
            raise self.store.refusal("it holds a job of its own. Under FRONTIER_URL, name another folder")
        self.before = self._saved(self.checkpoint_name)
        return self._database

    def _saved(self, name: str) -> dict[str, Any]:
        rows = self._database.rows("SELECT data FROM snapshots WHERE name = ?", (name,))
        return dict(Codec(self._spider).loads(rows[0][0])) if rows else {}

    def _lock(self, output: str) -> None:
        path = Path(data_path("workers", createdir=True), f"{_digest(output)}.lock")
        try:
            self._locks.append(take_lock(path, 0.5))
        except Locked:
            raise JobError(
                f"Another worker is writing to {shown(output)}. Give each its own feed: another -o, or a name "
                "such as items-%(part)s.jsonl with -a part=2"
            ) from None

    def mend_old_feeds(self) -> None:
        """The feeds begin anew, but a kill may have left them torn, and this run may add to them."""
        for saved in self._saved("feeds").values() if self.before else ():
            if saved["kind"] == "direct" and saved["mark"] and Mark(*saved["mark"]).fits(direct.place_of(saved)):
                direct.repair(saved, needed=False)

    def snapshot(self) -> dict[str, Any]:
        return self.record | {"version": _VERSION}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """`open` has read it, since it decides whether anything is restored."""

    def close(self) -> None:
        self.store.close()
        while self._locks:
            self._locks.pop().close()


def _place_of(uri: str, spider: Any) -> str | None:
    """Give a feed's destination, the same however it is spelt. A stream has none."""
    uri = _PARAMETER.sub(lambda found: str(getattr(spider, found[1], found[0])), uri)
    if uri == "-" or uri.startswith("stdout:"):
        return None
    if uri.startswith("file:"):
        uri = url2pathname(urlsplit(uri).path)
    elif "://" in uri:
        return re.sub(_LOGIN, r"\1:***@", uri)
    with suppress(OSError):
        if os.path.exists(uri) and not os.path.isfile(uri):
            return None
    return os.path.realpath(uri)


def _digest(*texts: str) -> str:
    return blake2b("\0".join(texts).encode(errors="backslashreplace"), digest_size=8).hexdigest()
