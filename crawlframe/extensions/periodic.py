"""A timer that runs while the spider is open."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from twisted.internet.task import LoopingCall

from crawlframe import signals

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


def repeat_while_open(crawler: Crawler, seconds: float, action: Callable[[], object], *, now: bool) -> None:
    """Call `action` every so many seconds of the engine's clock, from `spider_opened` to `spider_closed`."""
    loop = LoopingCall(action)

    def start() -> None:
        loop.clock = crawler.engine.clock
        loop.start(seconds, now)

    def stop() -> None:
        if loop.running:
            loop.stop()

    crawler.signals.connect(start, signals.spider_opened)
    crawler.signals.connect(stop, signals.spider_closed)
