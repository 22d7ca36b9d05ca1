"""`CrawlResult`: what `Spider.run` gives."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crawlframe.library.items import ItemList
from crawlframe.library.stats import CrawlStats
from crawlframe.summary import Ending


@dataclass(frozen=True, repr=False)
class CrawlResult:
    """The outcome of `run()`. A crawl that failed or met a limit is neither `completed` nor `paused`: see `ending`."""

    items: ItemList
    stats: CrawlStats
    reason: str  # as the log's "Closing spider" shows it
    completed: bool  # it ran out of requests, and its verdict is good
    ending: Ending | None = None  # None: it was left before it began

    @property
    def paused(self) -> bool:
        return self.reason == "paused"

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __repr__(self) -> str:
        state = self.ending.outcome.value if self.ending and self.ending.outcome.is_bad else self.reason
        return f"<CrawlResult {state}: {len(self.items)} items, {self.stats.requests_count} requests>"
