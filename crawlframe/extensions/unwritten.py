"""Items that cannot be written: each is counted, and each cause is shown once."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from crawlframe.statkeys import keep_example

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_STAT = "feedexport/item_error_count"
# How many causes are told apart. A message may hold scraped text.
_MAX_CAUSES = 50


class Unwritten:
    def __init__(self, crawler: Crawler, logger: logging.Logger) -> None:
        self._crawler = crawler
        self._logger = logger
        self._shown: set[str] = set()

    def note(self, failure: str, cause: str, item: Any) -> str:
        """Mark the crawl as failed. Give the cause to count the item under."""
        crawler = self._crawler
        crawler.verdict.fail()
        crawler.stats.inc_value(_STAT)
        keep_example(crawler.stats, _STAT, cause)
        if is_new := cause not in self._shown and len(self._shown) < _MAX_CAUSES:
            self._shown.add(cause)
        extra = {"spider": crawler.spider, "item": item}
        self._logger.log(logging.ERROR if is_new else logging.DEBUG, "%s: %s\n%s", failure, cause, item, extra=extra)
        return cause if cause in self._shown else "other causes"
