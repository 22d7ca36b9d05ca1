"""A crawl's progress, on the bottom line of the terminal.

It is drawn from the reactor and not from a thread, so it stands still while a debugger has the prompt.
"""

from __future__ import annotations

import os
import sys
from collections import deque
from time import monotonic
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.wording import counted
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import repeat_while_open
from crawlframe.utils.log import shows_progress

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.settings import BaseSettings

REDRAW_SECONDS = 0.2
RATE_SECONDS = 5
_ERASE = "\r\x1b[K"


class StatusLine:
    """Shows one part for each owner. Whatever else is printed erases the line first."""

    def __init__(self) -> None:
        self._parts: dict[object, str] = {}
        self._streams: dict[str, _MakingWay] = {}
        self._drawn = False
        self._mid_line = False

    def show(self, owner: object, text: str) -> None:
        if not self._parts:
            for name in ("stdout", "stderr"):
                if name == "stderr" or (sys.stdout is not None and sys.stdout.isatty()):
                    self._streams[name] = _MakingWay(getattr(sys, name), self)
                    setattr(sys, name, self._streams[name])
        self._parts[owner] = text
        if not self._mid_line:
            self._put(_ERASE + " | ".join(self._parts.values())[: self._columns() - 1])
            self._drawn = True

    def remove(self, owner: object) -> None:
        self._parts.pop(owner, None)
        self.make_way("")
        if not self._parts:
            for name, stream in self._streams.items():
                if getattr(sys, name) is stream:
                    setattr(sys, name, stream.wrapped)
            self._streams.clear()

    def make_way(self, text: str) -> None:
        if self._drawn:
            self._drawn = False
            self._put(_ERASE)
        if text:
            self._mid_line = not text.endswith("\n")

    def _put(self, text: str) -> None:
        terminal = self._streams["stderr"].wrapped
        terminal.write(text)
        terminal.flush()

    def _columns(self) -> int:
        try:
            return os.get_terminal_size(self._streams["stderr"].wrapped.fileno()).columns or 80
        except OSError:
            return 80


class _MakingWay:
    def __init__(self, wrapped: Any, line: StatusLine) -> None:
        self.wrapped = wrapped
        self._line = line

    def write(self, text: str) -> Any:
        self._line.make_way(text)
        return self.wrapped.write(text)

    def __getattr__(self, name: str) -> Any:
        self._line.make_way("")  # `input` and `.buffer` write past this object
        return getattr(self.wrapped, name)


status_line = StatusLine()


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
        """Return the size of the queue as text, with a plus if `start()` has more."""
        stats, engine = self.crawler.stats, self.crawler.engine
        queued = stats.get_value("scheduler/enqueued", 0) - stats.get_value("scheduler/dequeued", 0)
        queued = len(engine.scheduler) if self.crawler.job else queued
        return f"{queued:,}{'+' if queued and engine.is_reading_start else ''} queued"


def _is_written_over(settings: BaseSettings) -> bool:
    """Return whether a debugger or a feed writes to the terminal, past the line's hooks on standard output."""
    if "bdb" in sys.modules and sys.gettrace() is not None:
        return True
    uris = [*settings.getdict("FEEDS"), settings["FEED_URI"]]
    return any(str(uri).startswith("stdout:") for uri in uris) and sys.stdout is not None and sys.stdout.isatty()
