"""A worker's dealings with what a crawl has only once: stats, and the vote to end."""

from __future__ import annotations

import json
import os
import socket
import time
from collections import Counter
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.ending.tally import ERRORS
from crawlframe.frontier.codec import Unstorable
from crawlframe.frontier.database import as_text
from crawlframe.workers.messages import StatsChange
from crawlframe.workers.redis.shard import Shard
from crawlframe.workers.stats import StatsWatch

if TYPE_CHECKING:
    from crawlframe.workers.redis.job import RedisCoordinator

_REPORT_SECONDS = 1.0
_LIMITED = ("item_scraped_count", "response_received_count", "spider_exceptions/count", ERRORS)  # by settings


class Stats:
    """A report is repeated under its number until Redis confirms it. The crawler's own stats stay this worker's."""

    def __init__(self, job: RedisCoordinator) -> None:
        self._job = job
        self._watch = StatsWatch(job.crawler.stats)
        self._report: dict[str, Any] | None = None
        self._number = 0
        self._counted: Counter[str] | None = None  # the crawl's counts, as far as this worker knows of them
        self._added = Counter[str]()  # by the report
        self.due = 0.0

    def add_to(self, ask: dict[str, Any]) -> None:
        if self._report is None and monotonic() >= self.due:
            self.due = monotonic() + _REPORT_SECONDS
            ask["control"]["totals"] = _LIMITED
            if (change := self._watch.changes()) is not None:
                self._number += 1
                self._added.update(change.added)
                parts = zip(StatsChange._fields, map(self._texts, change), strict=True)
                self._report = {"number": self._number, **dict(parts)}
        if self._report is not None:
            ask["control"]["stats"] = self._report

    def take(self, reply: dict[str, Any]) -> None:
        """Announce what the other workers have counted since this one joined, which the close-spider limits need."""
        self._report = None
        if "totals" not in reply:
            return
        pairs = zip(_LIMITED, reply["totals"], strict=True)
        totals = Counter({name: int(text) for name, text in pairs if text and text.isdigit()})
        if self._counted is not None and (added := totals - self._counted - self._added):
            self._job.crawler.signals.send_catch_log(signals.stats_merged, added=dict(added))
        self._counted, self._added = totals, Counter()

    def _texts(self, values: dict[str, Any]) -> dict[str, str]:
        texts = {}
        for name, value in values.items():
            with suppress(Unstorable):
                texts[as_text(name)] = self._job.request_codec.dumps(value).decode()
        return texts


class Ballot:
    """Shards cannot be read at one instant. But if two passes find all empty, with nothing added, there was one."""

    def __init__(self, job: RedisCoordinator) -> None:
        self._job = job
        self._waits = job.crawler.settings.getbool("FRONTIER_WAIT")
        self._seen: str | None = None  # what the last pass found, if it found nothing to do
        self._ask_at = 0.0
        self.vote: dict[str, str] | None = None

    def withdraw(self) -> None:
        self._seen = self.vote = None
        self._ask_at = 0.0

    def passed(self, shards: list[Shard]) -> bool:
        """Every shard has just said that it is empty. Tell whether to make the next pass at once."""
        seen = " ".join(shard.last["number"] for shard in shards)
        if seen != self._seen:
            self.withdraw()
            self._seen = seen
            return True
        if self.vote is not None or monotonic() < self._ask_at:
            return False
        engine, vote = self._job.crawler.engine, self._job.vote()
        if vote.is_busy or self._job.has_parcels:
            return False
        if vote.vetoes or (self._waits and not vote.reason):
            self._ask_at = monotonic() + engine.heartbeat_seconds
            return False
        self.vote = {"seen": seen, "number": shards[0].last["number"]}
        if vote.reason:
            self.vote["reason"] = as_text(vote.reason)
        return True


def describe_worker() -> str:
    return json.dumps({"name": f"{socket.gethostname()}:{os.getpid()}", "since": int(time.time())})
