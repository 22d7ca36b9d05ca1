"""The timers of extensions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from twisted.internet.task import LoopingCall

from crawlframe import signals

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


def start_repeating(crawler: Crawler, seconds: float, action: Callable[[], object], *, now: bool) -> LoopingCall:
    """Return a timer that calls `action` every so many seconds of the engine's clock, until it is stopped."""
    loop = LoopingCall(action)
    if "engine" in vars(crawler):  # a test of one extension has none
        loop.clock = crawler.engine.clock
    loop.start(seconds, now)
    return loop


def stop_repeating(*loops: LoopingCall | None) -> None:
    for loop in loops:
        if loop is not None and loop.running:
            loop.stop()


def repeat_while_open(crawler: Crawler, seconds: float, action: Callable[[], object], *, now: bool) -> None:
    """Call `action` every so many seconds of the engine's clock, from `spider_opened` to `spider_closed`."""
    loops: list[LoopingCall] = []

    def start() -> None:
        loops.append(start_repeating(crawler, seconds, action, now=now))

    crawler.signals.connect(start, signals.spider_opened)
    crawler.signals.connect(lambda: stop_repeating(*loops), signals.spider_closed)
