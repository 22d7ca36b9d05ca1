"""The work that a worker leases from Redis: requests, and the reading of `start()`."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from time import monotonic
from typing import TYPE_CHECKING, Any

from crawlframe.core.start import StartReader
from crawlframe.frontier.codec import Record, Unserializable
from crawlframe.frontier.redis.entries import Entry, from_word, key_text, milliseconds
from crawlframe.frontier.redis.messages import Batch, Reply
from crawlframe.frontier.safecodec import SafeCodec
from crawlframe.http import Request
from crawlframe.jobs.outcome import Outcome, Task
from crawlframe.settings import BaseSettings
from crawlframe.workers.redis.commits import Claims
from crawlframe.workers.redis.shard import Shard

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_MOST_AT_ONCE = 256
# If a worker's other work does not end within this time, a suspect runs beside it, and a death then does not count.
_DRAIN_SECONDS = 60.0
# Reading `start()` waits while this many outputs are on their way to Redis.
_MOST_UNCONFIRMED = 1000


@dataclass
class _Suspect:
    """A request that two workers died with. It runs alone, so that a further death can be put down to it."""

    shard: Shard
    entry: Entry
    patient_until: float
    is_running: bool = False


class Leases:
    """Asks the shards for requests, and passes those that arrive to `take`."""

    def __init__(self, shards: list[Shard], settings: BaseSettings, take: Callable[[Task, Record], None]) -> None:
        self._shards = shards
        self._take = take
        # A host that no worker has yet downloaded from is taken to have this pace.
        self._pace = [
            settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN"),
            milliseconds(settings.getfloat("DOWNLOAD_DELAY")),
        ]
        self._arrived: list[tuple[Shard, Entry]] = []
        self._suspect: _Suspect | None = None
        self._turn = 0

    def wanted(self, room: int) -> int:
        """Return how many to ask for, if the engine has room for that many."""
        return 0 if self._suspect else min(max(room - len(self._arrived), 0), _MOST_AT_ONCE)

    def add_wants(self, batches: dict[Shard, Batch], wanted: int) -> None:
        """Share a number among the shards, which take turns at the remainder. A want of 0 asks if there is any."""
        shards = list(batches)
        self._turn = (self._turn + 1) % len(shards)
        shards = shards[self._turn :] + shards[: self._turn]
        likely = [each for each in shards if each.has_more or each.has_news or "add" in batches[each]] or shards
        for shard in shards:
            batches[shard].update({"want": 0, "pace": self._pace})
        for place, shard in enumerate(likely):
            batches[shard]["want"] = (wanted + len(likely) - 1 - place) // len(likely)
        batches[likely[0]]["takes_suspect"] = True

    def add_suspect(self, batches: dict[Shard, Batch]) -> None:
        """Tell Redis once the suspect is all that this worker has. Only then may it run."""
        suspect = self._suspect
        if suspect and not suspect.is_running and sum(len(each.leases) for each in self._shards) == 1:
            batches.setdefault(suspect.shard, {})["alone"] = suspect.entry.id

    def receive(self, shard: Shard, reply: Reply) -> None:
        for entry in map(Entry.read, reply.get("tasks", ())):
            if shard.note_lease(entry):
                shard.permits.promise(entry.host, entry.id, reply["spares"].get(entry.host))
                self._arrived.append((shard, entry))
        for entry in map(_read_rerun, reply.get("reruns", ())):
            if shard.note_lease(entry):
                self._arrived.append((shard, entry))
        if "suspect" in reply and shard.note_lease(entry := _read_rerun(reply["suspect"])):
            self._suspect = _Suspect(shard, entry, monotonic() + _DRAIN_SECONDS)
        if "alone" in reply:
            self._run_suspect()

    def _run_suspect(self) -> None:
        """Let a suspect that waits go with the next `hand_over`."""
        if self._suspect is not None and not self._suspect.is_running:
            self._suspect.is_running = True
            self._arrived.append((self._suspect.shard, self._suspect.entry))

    def hand_over(self, *, is_closing: bool) -> None:
        """Pass on what has arrived. The cookies that it needs must be in the jars by now."""
        if suspect := self._suspect:
            is_overdue = not suspect.is_running and monotonic() > suspect.patient_until
            if is_overdue or is_closing:
                self._run_suspect()
            if is_overdue or suspect.entry.id not in suspect.shard.leases:
                self._suspect = None
        arrived, self._arrived = self._arrived, []
        for shard, (host, id, payload) in arrived:
            task = Task((shard.number, id), from_word(host), payload.known_items, payload.has_failed)
            self._take(task, payload.record)


def _read_rerun(text: str) -> Entry:
    entry = Entry.read(text)
    return entry._replace(payload=entry.payload._replace(is_rerun=True))


class _Reader(StartReader):
    unconfirmed = 0
    is_held_back = False

    def _wants_more(self) -> bool:
        return not self.is_held_back and self.unconfirmed < _MOST_UNCONFIRMED and super()._wants_more()


class StartLease:
    """Reads `start()` while Redis lets this worker. One that takes over reads from the top, and Redis drops repeats."""

    def __init__(self, crawler: Crawler, codec: SafeCodec, claims: Claims) -> None:
        self._crawler, self._codec, self._claims = crawler, codec, claims
        self._reader: _Reader | None = None
        self._open: set[Outcome] = set()  # the reader's outputs that Redis has not confirmed
        self._met: sqlite3.Connection | None = None  # how often each output has come by. It spills to disk
        self._was_read_before = False
        self._has_gap = False

    @property
    def news(self) -> str:
        """What to tell Redis: that the lease is "wanted", that reading is "done" or has "failed", or nothing."""
        reader = self._reader
        if not self._crawler.engine.running:  # a reader then ends before `start()` does
            return ""
        if reader is None:
            return "wanted"
        if not reader.finished or self._open or self._has_gap:
            return ""
        return "failed" if reader.failed else "done"

    @property
    def has_gap(self) -> bool:
        """Whether `start()` is read to its end, but an output of it is left undone."""
        return self._has_gap and self._reader is not None and self._reader.finished

    def follow(self, *, is_mine: bool, runs: int) -> None:
        """Begin or stop reading, as Redis says."""
        if not is_mine:
            self.drop()
        elif self._reader is None and self._crawler.engine.running:
            self._was_read_before |= runs > 1
            self._met = sqlite3.connect("")
            self._met.execute("CREATE TABLE met (key BLOB PRIMARY KEY, count INTEGER) WITHOUT ROWID")
            self._reader = _Reader(self._crawler.engine)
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
        """Read on if there is need: `backlog` start requests wait in Redis, and `is_needed` if a worker has room."""
        if (reader := self._reader) is not None:
            reader.unconfirmed = len(self._open)
            reader.backlog, reader.is_held_back = backlog + len(self._open), is_paused
            reader.review(engine_has_room=is_needed, scheduler_is_empty=False)

    def confirm(self, outcome: Outcome) -> None:
        if outcome in self._open:
            self._open.remove(outcome)
            self._has_gap |= not outcome.is_complete

    async def lease(self, outcome: Outcome, key: bytes, output: Any) -> bool:
        if (reader := self._reader) is None:
            return False
        outcome.start_key = key = self._numbered(key)
        self._open.add(outcome)
        reader.unconfirmed += 1
        # A stored request is dropped by Redis if it has had it. What runs here has to be asked about first.
        if not self._was_read_before or self._is_storable(output):
            return True
        return await self._claims.ask(0, {"start": key_text(key)})

    def _numbered(self, key: bytes) -> bytes:
        assert self._met is not None
        occurrence = 1
        if not self._met.execute("INSERT OR IGNORE INTO met VALUES (?, 1)", (key,)).rowcount:
            self._met.execute("UPDATE met SET count = count + 1 WHERE key = ?", (key,))
            (occurrence,) = self._met.execute("SELECT count FROM met WHERE key = ?", (key,)).fetchone()
        return blake2b(b"%d %b" % (occurrence, key), digest_size=15).digest()

    def _is_storable(self, output: Any) -> bool:
        with suppress(Unserializable):
            return isinstance(output, Request) and bool(self._codec.encode(output))
        return False
