"""What became of each file of a feed, and whether a crawl that has no items has failed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

State = Literal["stored", "failed", "spared", "waiting"]

_SIGNS_OF_FAILURE = (
    "blocked/max_reached",
    "httperror/response_ignored_count",
    "log_count/ERROR",
    "retry/max_reached",
    "robotstxt/forbidden",
    "spider_exceptions/count",
)


@dataclass
class FeedReport:
    """A file is `spared` if a failed crawl left it as it was, and `waiting` while a job keeps its items."""

    uri: str
    format: str
    state: State
    items: int  # over all runs of a job
    unwritten: dict[str, int] = field(default_factory=dict)  # how many items were left out, for each cause
    left_out: list[str] = field(default_factory=list)  # the fields that a CSV file has no column for
    kept_at: str | None = None  # the local copy of an upload that failed


def went_wrong(crawler: Crawler, reason: str) -> bool:
    """Tell a feed that is empty because of a failure from one that is empty because there was nothing for it."""
    stat = crawler.stats.get_value
    if crawler.failed:
        return True
    if stat("item_scraped_count"):
        return False
    never_answered = stat("downloader/exception_count") and not stat("response_received_count")
    wants_items = crawler.settings["ENDING_MIN_ITEMS"] and crawler.settings.getint("ENDING_MIN_ITEMS")
    return bool(reason != "finished" or never_answered or wants_items or any(map(stat, _SIGNS_OF_FAILURE)))
