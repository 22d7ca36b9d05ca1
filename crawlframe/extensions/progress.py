"""On a terminal: a live line of the crawl's progress, with the figures that its summary will have."""

from __future__ import annotations

import sys
from collections import deque
from time import monotonic
from typing import TYPE_CHECKING

from crawlframe import signals
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import repeat_while_open
from crawlframe.extensions.statusline import status_line
from crawlframe.utils.log import shows_progress
from crawlframe.wording import counted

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

    def _redraw(self) -> None:
        so_far, now = self.crawler.verdict.current(), monotonic()
        self._samples.append((now, so_far.pages, so_far.items))
        then, pages_then, items_then = self._samples[0]
        seconds = max(now - then, REDRAW_SECONDS)
        parts = (
            f"{counted(so_far.pages, 'page')} ({(so_far.pages - pages_then) / seconds:,.1f}/s)",
            f"{counted(so_far.items, 'item')} ({(so_far.items - items_then) / seconds:,.1f}/s)",
            self._queued(),
            counted(so_far.errors, "error"),
        )
        share = " (this worker)" if self.crawler.settings["FRONTIER_URL"] else ""
        status_line.show(self, f"{so_far.spider or ''}{share}: {', '.join(parts)}")

    def _queued(self) -> str:
        """A plus says that `start()` has more."""
        stats, engine = self.crawler.stats, self.crawler.engine
        queued = stats.get_value("scheduler/enqueued", 0) - stats.get_value("scheduler/dequeued", 0)
        queued = len(engine.scheduler) if self.crawler.job else queued
        return f"{queued:,}{'+' if queued and engine.is_reading_start else ''} queued"


def _is_written_over(settings: BaseSettings) -> bool:
    """A debugger and a feed took standard output before the line was drawn, so it could not make way for them."""
    if "bdb" in sys.modules and sys.gettrace() is not None:
        return True
    uris = [*settings.getdict("FEEDS"), settings["FEED_URI"]]
    return any(str(uri).startswith("stdout:") for uri in uris) and sys.stdout is not None and sys.stdout.isatty()
