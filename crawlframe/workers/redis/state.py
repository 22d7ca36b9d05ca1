"""A worker's state directory: its feeds' checkpoints, `spider.state`, and the items that wait for Redis's answer."""

from __future__ import annotations

import os
import re
import secrets
import sqlite3
from collections import Counter
from contextlib import suppress
from hashlib import blake2b
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from crawlframe._internal.files.locks import Locked, take_lock
from crawlframe._internal.tracebacks import blame
from crawlframe.exceptions import JobError
from crawlframe.feeds.snapshots import Snapshot
from crawlframe.feeds.uris import shown
from crawlframe.frontier.codec import Codec
from crawlframe.frontier.database import Database
from crawlframe.jobs.held import HeldItems
from crawlframe.jobs.outcome import Outcome
from crawlframe.jobs.store import JobStore
from crawlframe.utils.project import data_path
from crawlframe.workers.redis.shard import Shard

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_VERSION = 3  # of the record. Version 2 has no `directory` and no `delivered`, and its database no table `pending`
_PARAMETER = re.compile(r"%\((\w+)\)[sd]")
_LOGIN = r"(?<=://)([^/:@]*):[^/]*@"  # stored folders are named after what this leaves, so it must not change


class Run(NamedTuple):
    """What a state directory keeps of the last worker that had it."""

    crawl: str = ""
    round: int = 0
    worker: str = ""
    finished: bool = False  # the crawl had finished, and all items were delivered


class StateDirectory:
    """JOBDIR, or else a folder named after the feeds. A worker with neither has none, and no `log`."""

    checkpoint_name = "frontier"
    snapshots_when_closed = True

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._spider = crawler.spider
        uris = [str(uri) for uri in (*settings.getdict("FEEDS"), settings["FEED_URI"]) if uri]
        self.has_feeds = bool(uris)
        self.feed_parameters = [name for uri in uris for name in _PARAMETER.findall(uri)]
        self._outputs = sorted({place for uri in uris if (place := _place_of(uri, crawler.spider))})
        own = f"workers/{_digest(getattr(crawler.spider, 'name', ''), *self._outputs)}"
        self._is_needed = bool(settings["JOBDIR"] or self._outputs)
        self.store = JobStore(settings["JOBDIR"] or (data_path(own) if self._outputs else own))
        self.run = Run()  # the last worker's, until this one has joined
        self.log: PendingLog | None = None
        self._record: dict[str, Any] = {}
        self._locks: list[sqlite3.Connection] = []

    def open(self) -> Database | None:
        """Take the directory and the feeds for this process, and return the database, if there is one."""
        if not self._is_needed:
            return None
        for output in self._outputs:
            self._lock(output)
        self._database, status = self.store.open(self._spider)
        if status.state != "new":  # a worker never sets it
            raise self.store.refusal("it holds a job of its own. Under FRONTIER_URL, name another folder")
        self._record = self._saved(self.checkpoint_name)
        if self._record.get("version", 0) > _VERSION:
            raise self.store.refusal("a newer crawlframe has written it. Install that one")
        self.run = Run(**{name: self._record[name] for name in Run._fields if name in self._record})
        return self._database

    def enter(self, run: Run, *, restores: bool) -> None:
        """Begin this worker's run. Unless it `restores` the last one's snapshots, its feeds begin anew."""
        if not self._is_needed:
            return
        earlier = self._record if self.run.crawl == run.crawl else {}
        id = earlier.get("directory") or secrets.token_hex(5)
        self.log = PendingLog(self._database, Codec(self._spider), id, run.worker, earlier.get("delivered", {}))
        for saved in self._saved("feeds").values() if self._record and not restores else ():
            Snapshot.load(saved).release()
        self.run = run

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

    def snapshot(self) -> dict[str, Any]:
        assert self.log is not None
        own = {"version": _VERSION, "directory": self.log.directory, "delivered": dict(self.log.delivered)}
        return self.run._asdict() | own

    def restore(self, snapshot: dict[str, Any]) -> None:
        """`open` has read it, since it decides whether anything is restored."""

    def close(self) -> None:
        self.store.close()
        while self._locks:
            self._locks.pop().close()


class PendingLog:
    """The items of units whose acks Redis may or may not have accepted.

    They are on disk before the ack is sent, under a *receipt* that Redis keeps if it accepts the ack. They leave the
    log in the checkpoint that has them in the feeds, and only then is the receipt removed. So after a kill, the items
    that are owed are just those whose receipts are both here and in Redis.
    """

    def __init__(
        self, database: Database, codec: Codec, directory: str, worker: str, delivered: dict[int, int]
    ) -> None:
        self._database, self._codec = database, codec
        self.directory = directory  # its id in the crawl
        self.delivered = Counter(delivered)  # how many receipts of each shard have ever had their items delivered
        self._receipts = (f"{directory} {worker} {number}" for number in count())
        self.answered: list[tuple[Shard, str, Outcome | None]] = []  # each a receipt, with its unit if it is accepted
        self._settled: list[tuple[Shard, str]] = []
        database.run("CREATE TABLE IF NOT EXISTS pending (receipt TEXT NOT NULL, item BLOB NOT NULL)")
        database.run("CREATE INDEX IF NOT EXISTS pending_by_receipt ON pending (receipt)")

    def add(self, items: HeldItems) -> str:
        """Log a unit's items, and return their receipt, or "" if one of them is unserializable."""
        receipt = next(self._receipts)
        try:
            self._database.run_many("INSERT INTO pending VALUES (?, ?)", ((receipt, each) for each in items.packed()))
        except Exception:  # the database has reported any error of its own, and raises it again
            self._remove(receipt)
            return ""
        return receipt

    def _remove(self, receipt: str) -> None:
        self._database.run("DELETE FROM pending WHERE receipt = ?", (receipt,))

    def recover(self, held: dict[Shard, tuple[list[str], int]]) -> bool:
        """Take up what the last worker left, given each shard's receipts for this directory and its count of them.

        Return False if a shard has forgotten acks whose items were delivered.
        """
        in_redis = {receipt: shard for shard, (receipts, _) in held.items() for receipt in receipts}
        for (receipt,) in self._database.rows("SELECT receipt FROM pending GROUP BY receipt ORDER BY min(rowid)"):
            if receipt in in_redis:
                self.answered.append((in_redis.pop(receipt), receipt, Outcome(items=self._items_of(receipt))))
            else:
                self._remove(receipt)
        self._settled += ((shard, receipt) for receipt, shard in in_redis.items())
        owed = Counter(shard for shard, _, _ in self.answered)
        before = self.delivered
        self.delivered = Counter({shard.number: issued - owed[shard] for shard, (_, issued) in held.items()})
        return not before - self.delivered

    def _items_of(self, receipt: str) -> HeldItems:
        items = HeldItems(self._codec, None)
        for (row,) in self._database.rows("SELECT rowid FROM pending WHERE receipt = ? ORDER BY rowid", (receipt,)):
            with blame("Cannot read an item that this worker's last run left for its feeds"):
                items.add(
                    self._codec.loads(self._database.rows("SELECT item FROM pending WHERE rowid = ?", (row,))[0][0])
                )
        return items

    def take_accepted(self) -> list[Outcome]:
        """Remove the items that Redis has answered for. Return the units to deliver before the next checkpoint."""
        answered, self.answered = self.answered, []
        for shard, receipt, outcome in answered:
            self._remove(receipt)
            if outcome is not None:
                self.delivered[shard.number] += 1
                self._settled.append((shard, receipt))
        return [outcome for _, _, outcome in answered if outcome is not None]

    def checkpointed(self) -> None:
        """Have Redis remove the receipts of all that is delivered."""
        for shard, receipt in self._settled:
            shard.settled.append(receipt)
        self._settled.clear()

    @property
    def is_empty(self) -> bool:
        return not self._database.rows("SELECT 1 FROM pending LIMIT 1")


def _place_of(uri: str, spider: Any) -> str | None:
    """Return a feed's destination, the same however it is spelt. A stream has none."""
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
