"""On a terminal: a live line of the crawl's progress."""

from __future__ import annotations

import sys
from collections import deque
from time import monotonic
from typing import TYPE_CHECKING

from crawlframe import signals
from crawlframe.ending.tally import ERRORS
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import repeat_while_open
from crawlframe.extensions.statusline import status_line
from crawlframe.utils.log import shows_progress

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.settings import BaseSettings

REDRAW_SECONDS = 0.2
RATE_SECONDS = 5


class Progress:
    def __init__(self, crawler: Crawler) -> None:
        if not shows_progress(crawler.settings) or _is_written_over(crawler.settings):
            raise NotConfigured
        self.crawler = crawler
        self._samples = deque[tuple[float, int, int]](maxlen=int(RATE_SECONDS / REDRAW_SECONDS))
        repeat_while_open(crawler, REDRAW_SECONDS, self._redraw, now=True)
        for signal in (signals.engine_stopped, signals.engine_aborted):
            crawler.signals.connect(lambda: status_line.remove(self), signal)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Progress:
        return cls(crawler)

    def _counts(self) -> list[int]:
        keys = ("response_received_count", "item_scraped_count", ERRORS)
        return [self.crawler.stats.get_value(key, 0) for key in keys]

    def _redraw(self) -> None:
        pages, items, errors = self._counts()
        now = monotonic()
        self._samples.append((now, pages, items))
        then, pages_then, items_then = self._samples[0]
        seconds = max(now - then, REDRAW_SECONDS)
        stats, job = self.crawler.stats, self.crawler.job
        queued = stats.get_value("scheduler/enqueued", 0) - stats.get_value("scheduler/dequeued", 0)
        queued = len(self.crawler.engine.scheduler) if job else queued
        status_line.show(
            self,
            f"{self._name()}: {pages:,} pages ({(pages - pages_then) / seconds:,.1f}/s), "
            f"{items:,} items ({(items - items_then) / seconds:,.1f}/s), {queued:,} queued, {errors:,} errors",
        )

    def _name(self) -> str:
        return getattr(self.crawler.spider, "name", "")


def _is_written_over(settings: BaseSettings) -> bool:
    """A debugger and a feed took standard output before the line was drawn, so it could not make way for them."""
    if "bdb" in sys.modules and sys.gettrace() is not None:
        return True
    uris = [*settings.getdict("FEEDS"), settings["FEED_URI"]]
    return any(str(uri).startswith("stdout:") for uri in uris) and sys.stdout is not None and sys.stdout.isatty()
