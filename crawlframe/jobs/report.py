"""Looking into a job from outside its crawl, and queueing its failed requests again."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from typing import NamedTuple

from crawlframe.jobs.store import JobStore, Status

REQUEUED = "retry_failed"  # a job's reason from `retry_failed` until its next run


class Failure(NamedTuple):
    host: str
    url: str | None  # None: the stored request cannot be read
    reason: str


class Report(NamedTuple):
    """A job as of its last checkpoint. The state of one whose process died is "interrupted"."""

    status: Status
    hosts: dict[str, Counter[str]]  # the numbers "queued", "done" and "failed". Requests in flight count as queued
    failures: list[Failure]


def read_report(directory: str, most_failures: int | None = None) -> Report:
    store = JobStore(directory)
    with store.reading() as (reader, status):
        hosts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for host, failed, count in reader.execute(
            "SELECT host, state = 'failed', count(*) FROM requests GROUP BY 1, 2"
        ):
            hosts[host]["failed" if failed else "queued"] = count
        for host, count in reader.execute("SELECT host, count FROM done"):
            hosts[host]["done"] = count
        failures = reader.execute(
            "SELECT host, url, reason FROM requests WHERE state = 'failed' ORDER BY id LIMIT ?",
            (-1 if most_failures is None else most_failures,),
        ).fetchall()
    state = "running" if store.is_in_use() else "interrupted" if status.state == "running" else status.state
    return Report(status._replace(state=state), dict(hosts), [Failure(*row) for row in failures])


def retry_failed(directory: str) -> tuple[int, int]:
    """Return the number of failed requests that are queued again, and of those that were never stored."""
    store = JobStore(directory)
    with store.reading():  # there must be a job already
        pass
    database, _ = store.open(None)
    try:
        queued = database.run("UPDATE requests SET state = 'queued' WHERE state = 'failed' AND data IS NOT NULL")
        ((left,),) = database.rows("SELECT count(*) FROM requests WHERE state = 'failed'")
        if queued:  # the next run resumes it, and so keeps its feeds and skips its start requests
            database.run("UPDATE job SET state = 'stopped', saved_at = ? WHERE state = 'finished'", (time.time(),))
            database.run("UPDATE job SET reason = ?", (REQUEUED,))
        database.commit()
    finally:
        store.close()
    return queued, left
