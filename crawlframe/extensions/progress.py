"""On a terminal: a live line of the crawl's progress, and a summary at the end."""

from __future__ import annotations

import sys
from collections import deque
from time import monotonic
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import repeat_while_open
from crawlframe.extensions.statusline import status_line
from crawlframe.utils.log import shows_progress

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

REDRAW_SECONDS = 0.2
RATE_SECONDS = 5

# What a crawl leaves out by design, and a person who got fewer items than expected wants to know of.
_LEFT_OUT = {
    "httperror/response_ignored_count": "responses with an error status",
    "robotstxt/forbidden": "requests forbidden by robots.txt",
    "offsite/filtered": "offsite requests",
    "item_dropped_count": "dropped items",
}


class Progress:
    def __init__(self, crawler: Crawler) -> None:
        if not shows_progress(crawler.settings):
            raise NotConfigured
        self.crawler = crawler
        self._samples = deque[tuple[float, int, int]](maxlen=int(RATE_SECONDS / REDRAW_SECONDS))
        self._feeds: list[str] = []
        repeat_while_open(crawler, REDRAW_SECONDS, self._redraw, now=True)
        crawler.signals.connect(self._feed_closed, signals.feed_slot_closed)
        crawler.signals.connect(self._summarise, signals.engine_stopped)
        crawler.signals.connect(lambda: status_line.remove(self), signals.engine_aborted)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Progress:
        return cls(crawler)

    def _counts(self) -> list[int]:
        keys = ("response_received_count", "item_scraped_count", "log_count/ERROR")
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

    def _feed_closed(self, slot: Any) -> None:
        if slot.stored:
            self._feeds.append(f"  {slot.itemcount:,} items in {slot.safe_uri}")

    def _summarise(self) -> None:
        status_line.remove(self)
        pages, items, errors = self._counts()
        get = self.crawler.stats.get_value
        lines = [
            f"{self._name()}: {get('finish_reason', 'closed')} after {get('elapsed_time_seconds', 0):,.1f} s: "
            f"{pages:,} pages, {items:,} items, {errors:,} errors",
            *self._feeds,
            *(f"  left out: {get(key):,} {what}" for key, what in _LEFT_OUT.items() if get(key)),
        ]
        print(*lines, sep="\n", file=sys.stderr)
