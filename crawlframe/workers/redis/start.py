"""Reading `start()` as a lease. A worker that takes it over reads from the top, and Redis drops what it has had."""

from __future__ import annotations

import sqlite3
from contextlib import suppress
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from crawlframe.core.start import StartReader
from crawlframe.frontier.codec import Unstorable
from crawlframe.frontier.redis.entries import key_text
from crawlframe.http import Request
from crawlframe.jobs.outcome import Outcome

if TYPE_CHECKING:
    from crawlframe.workers.redis.job import RedisCoordinator

# Reading waits while this many outputs are on their way to Redis.
_MOST_UNCONFIRMED = 1000


class _Reader(StartReader):
    unconfirmed = 0
    is_held_back = False

    def _wants_more(self) -> bool:
        return not self.is_held_back and self.unconfirmed < _MOST_UNCONFIRMED and super()._wants_more()


class StartLease:
    def __init__(self, job: RedisCoordinator) -> None:
        self._job = job
        self._reader: _Reader | None = None
        self._open: dict[int, Outcome] = {}  # the reader's outputs that Redis has not confirmed, by their `id`
        self._met: sqlite3.Connection | None = None  # how often each output has come by. It spills to disk
        self._was_read_before = False
        self._has_gap = False
        self._attributes: dict[str, Any] | None = None  # the spider's, until the first output

    @property
    def news(self) -> str:
        """What to tell Redis of it."""
        reader = self._reader
        if not self._job.crawler.engine.running:  # a reader then ends before `start()` does
            return ""
        if reader is None:
            return "wanted"
        if not reader.finished or self._open or self._has_gap:
            return ""
        return "failed" if reader.failed else "done"

    def follow(self, *, is_mine: bool, runs: int) -> None:
        """Begin or stop reading, as Redis says."""
        if not is_mine:
            self.drop()
        elif self._reader is None and self._job.crawler.engine.running:
            self._was_read_before |= runs > 1
            self._met = sqlite3.connect("")
            self._met.execute("CREATE TABLE met (key BLOB PRIMARY KEY, count INTEGER) WITHOUT ROWID")
            self._attributes = dict(vars(self._job.crawler.spider))
            self._reader = _Reader(self._job.crawler.engine)
            self._reader.begin()

    def drop(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None:
            self._was_read_before, self._has_gap = True, False
            self._open.clear()
            reader.cancel()
        if self._met is not None:
            self._met.close()
            self._met = None

    def review(self, *, backlog: int, is_needed: bool, is_paused: bool) -> None:
        """`backlog` start requests wait in Redis, and `is_needed` if some worker has room all the same."""
        if (reader := self._reader) is not None:
            reader.unconfirmed = len(self._open)
            reader.backlog, reader.is_held_back = backlog + len(self._open), is_paused
            reader.review(engine_has_room=is_needed, scheduler_is_empty=False)

    def confirm(self, outcome: Outcome) -> None:
        if self._open.pop(id(outcome), None) is not None and not outcome.is_complete:
            self._has_gap = True

    async def lease(self, outcome: Outcome, key: bytes, output: Any) -> bool:
        job, reader = self._job, self._reader
        if reader is None:
            return False
        if self._attributes is not None:
            job.shared.note_attributes(self._attributes)
            self._attributes = None
        outcome.start_key = key = self._numbered(key)
        self._open[id(outcome)] = outcome
        reader.unconfirmed += 1
        # A stored request is dropped by Redis if it has had it. What runs here has to be asked about first.
        return not self._was_read_before or self._is_storable(output) or await job.ask(0, {"start": key_text(key)})

    def _numbered(self, key: bytes) -> bytes:
        assert self._met is not None
        occurrence = 1
        if not self._met.execute("INSERT OR IGNORE INTO met VALUES (?, 1)", (key,)).rowcount:
            self._met.execute("UPDATE met SET count = count + 1 WHERE key = ?", (key,))
            (occurrence,) = self._met.execute("SELECT count FROM met WHERE key = ?", (key,)).fetchone()
        return blake2b(b"%d %b" % (occurrence, key), digest_size=15).digest()

    def _is_storable(self, output: Any) -> bool:
        with suppress(Unstorable):
            return isinstance(output, Request) and bool(self._job.request_codec.encode(output))
        return False
