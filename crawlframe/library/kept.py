"""The items that a job keeps for the program, so that they are saved by the same checkpoint as their requests."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any

from crawlframe.frontier.codec import Unstorable
from crawlframe.jobs.coordinator import Coordinator
from crawlframe.jobs.sqlite import SqliteCoordinator
from crawlframe.tracebacks import blame

logger = logging.getLogger(__name__)


def kept_in(job: Coordinator) -> KeptItems | None:
    """Only a job in a directory keeps items. One that is shared with other processes does not."""
    return KeptItems(job) if isinstance(job, SqliteCoordinator) else None


class KeptItems:
    """Items are numbered in the order in which they came. The table is part of the job's format."""

    def __init__(self, job: SqliteCoordinator) -> None:
        self._job = job
        self._has_warned = False
        job.database.run("CREATE TABLE IF NOT EXISTS results (number INTEGER PRIMARY KEY, data BLOB NOT NULL)")
        if not job.resuming:
            job.database.run("DELETE FROM results")

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        for number, data in self._job.database.rows("SELECT number, data FROM results ORDER BY number"):
            with blame(f"Cannot read an item that an earlier run left in {self._job.name}"):
                item = self._job.codec.loads(data)
            yield number, item

    def add(self, number: int, item: Any) -> None:
        try:
            self._job.database.run("INSERT INTO results VALUES (?, ?)", (number, self._job.codec.dumps(item)))
        except Unstorable as error:
            if not self._has_warned:
                self._has_warned = True
                message = "The job cannot keep an item for a later run, since it cannot be pickled: %s"
                logger.warning(message, error, extra={"spider": self._job.crawler.spider})

    def forget_up_to(self, number: int) -> None:
        self._job.database.run("DELETE FROM results WHERE number <= ?", (number,))
