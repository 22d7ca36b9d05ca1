"""Taking tasks from Redis: how many to ask for, and running a suspect alone."""

from __future__ import annotations

from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Any

from crawlframe.frontier.redis.entries import Entry, from_word
from crawlframe.jobs.outcome import Task
from crawlframe.workers.redis.permits import milliseconds
from crawlframe.workers.redis.shard import Shard

if TYPE_CHECKING:
    from crawlframe.workers.redis.job import RedisCoordinator

_MOST_AT_ONCE = 256
# If a worker's other work does not end within this time, a suspect runs beside it, and a death then does not count.
_DRAIN_SECONDS = 60.0


@dataclass
class _Suspect:
    """A request that two workers died with. It runs alone, so that a further death can be put down to it."""

    shard: Shard
    entry: Entry
    patient_until: float
    is_running: bool = False


class Leasing:
    def __init__(self, job: RedisCoordinator) -> None:
        self._job = job
        settings = job.crawler.settings
        self._limit = settings.getint("CONCURRENT_REQUESTS")
        # A host that no worker has yet downloaded from is taken to have this pace.
        self._pace = [
            settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN"),
            milliseconds(settings.getfloat("DOWNLOAD_DELAY")),
        ]
        self._arrived: list[tuple[Shard, Entry]] = []
        self._suspect: _Suspect | None = None
        self._turn = 0
        self.reruns: set[tuple[int, str]] = set()  # the tasks that another worker may still be running

    def room(self) -> int:
        engine = self._job.crawler.engine
        if not engine.running or engine.paused or self._suspect or engine.scraper.needs_backout():
            return 0
        busy = len(engine.downloader.active) + len(self._job.queue.tasks) + len(self._arrived)
        return min(max(self._limit - busy, 0), _MOST_AT_ONCE) if self._limit > 0 else _MOST_AT_ONCE

    def add_wants(self, asks: dict[Shard, dict[str, Any]], room: int) -> None:
        """Share the room among the shards, which take turns at the remainder. A want of 0 asks if there is any."""
        shards = list(asks)
        self._turn = (self._turn + 1) % len(shards)
        shards = shards[self._turn :] + shards[: self._turn]
        likely = [shard for shard in shards if shard.has_more or shard.has_news or "add" in asks[shard]] or shards
        for shard in shards:
            asks[shard].update(want=0, pace=self._pace)
        for place, shard in enumerate(likely):
            asks[shard]["want"] = (room + len(likely) - 1 - place) // len(likely)
        asks[likely[0]]["takes_suspect"] = True

    def add_suspect(self, asks: dict[Shard, dict[str, Any]]) -> None:
        """Once the suspect is all that this worker has, Redis is told so. Only then may it run."""
        suspect = self._suspect
        if suspect and not suspect.is_running and sum(len(each.leases) for each in self._job.shards) == 1:
            asks.setdefault(suspect.shard, {})["alone"] = suspect.entry.id

    def receive(self, shard: Shard, reply: dict[str, Any]) -> None:
        for entry in map(Entry.read, reply.get("tasks", ())):
            if shard.note_lease(entry):
                shard.permits.promise(entry.host, entry.id, reply["spares"].get(entry.host))
                self._arrived.append((shard, entry))
        for entry in map(Entry.read, reply.get("reruns", ())):
            if shard.note_lease(entry):
                self.reruns.add((shard.number, entry.id))
                self._arrived.append((shard, entry))
        if "suspect" in reply and shard.note_lease(entry := Entry.read(reply["suspect"])):
            self.reruns.add((shard.number, entry.id))
            self._suspect = _Suspect(shard, entry, monotonic() + _DRAIN_SECONDS)
        if "alone" in reply:
            self._run_suspect()

    def _run_suspect(self) -> None:
        if self._suspect is not None and not self._suspect.is_running:
            self._suspect.is_running = True
            self._arrived.append((self._suspect.shard, self._suspect.entry))

    def hand_over(self) -> None:
        """Give the engine what has arrived. The cookies that it needs must be in the jars by now."""
        if suspect := self._suspect:
            is_overdue = not suspect.is_running and monotonic() > suspect.patient_until
            if is_overdue or self._job.is_closing:
                self._run_suspect()
            if is_overdue or suspect.entry.id not in suspect.shard.leases:
                self._suspect = None
        arrived, self._arrived = self._arrived, []
        for shard, (host, id, payload) in arrived:
            task = Task((shard.number, id), from_word(host), payload.known_items, payload.has_failed)
            self._job.take(task, payload.record)
