"""Noticing that a job is resumed without the list of start URLs that it was given, or with another."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING, Any

from crawlframe._internal.wording import counted
from crawlframe.jobs.outputs import START
from crawlframe.jobs.participants import Constant

if TYPE_CHECKING:
    from crawlframe.jobs.sqlite import SqliteCoordinator
    from crawlframe.readers.urllist.store import UrlList

# Among the snapshots. A job may lack it though it had a list, and is then not checked.
_NAME = "start list"
_VERSION = 1


def check_start_list(job: SqliteCoordinator, urls: UrlList | None) -> None:
    """Compare this run's list with the one on record, and put it in that one's place."""
    before, now = _recorded(job), None if urls is None else _record_of(urls, job.crawler.settings["URLLIST_FILE"])
    if before and now is None:
        _check_absence(job, before)
    elif before and now and (before["count"], before["checksum"]) != (now["count"], now["checksum"]):
        message = (
            "The job had %s, and this run has another list: %s. What it has queued or crawled stays so. "
            "Of the earlier list, URLs that it has not yet taken are crawled only if they are in this one too"
        )
        job.log(logging.WARNING, message, _shown(before), _shown(now))
    if now is not None:
        job.join(Constant(_NAME, now))


def _recorded(job: SqliteCoordinator) -> dict[str, Any] | None:
    record: dict[str, Any] = job.recorded(_NAME) or {}
    return record if record.get("version") == _VERSION else None


def _record_of(urls: UrlList, file: Any) -> dict[str, Any]:
    return {"version": _VERSION, "file": os.fspath(file), "count": len(urls), "checksum": urls.checksum()}


def _check_absence(job: SqliteCoordinator, record: dict[str, Any]) -> None:
    """Without the rest of its list the job would finish, and could then not be resumed for it."""
    ((taken,),) = job.database.rows("SELECT count(*) FROM outputs WHERE origin = ?", (START,))
    if taken < record["count"] and not job.crawler.settings.getpriority("URLLIST_FILE"):
        raise job.store.refusal(
            f"it had {_shown(record)}, and may not have taken them all. "
            "Give --urls again, or to go on without them, -s URLLIST_FILE="
        )
    message = "The job had %s. This run has no --urls, so the spider's own start requests are added to it"
    job.log(logging.WARNING, message, _shown(record))


def _shown(record: dict[str, Any]) -> str:
    return (
        f"{counted(record['count'], 'start URL')} from {'standard input' if record['file'] == '-' else record['file']}"
    )
