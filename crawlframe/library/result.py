"""`CrawlResult`: what `Spider.run` gives."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crawlframe.ending import Ending
from crawlframe.library.items import ItemList
from crawlframe.library.stats import CrawlStats


@dataclass(frozen=True, repr=False)
class CrawlResult:
    """A crawl that a limit or an error closed is neither `completed` nor `paused`: see its `reason`."""

    items: ItemList
    stats: CrawlStats
    reason: str  # as the log's "Closing spider" shows it
    completed: bool  # it ran out of requests, and delivered its feeds
    ending: Ending | None = None  # None: it was left before it began

    @property
    def paused(self) -> bool:
        return self.reason == "paused"

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __repr__(self) -> str:
        return f"<CrawlResult {self.reason}: {len(self.items)} items, {self.stats.requests_count} requests>"
