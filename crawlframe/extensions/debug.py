"""Looking into a running crawl by sending its process a signal. These run only if EXTENSIONS names them."""

from __future__ import annotations

import logging
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING

from crawlframe.exceptions import NotConfigured
from crawlframe.utils.engine import format_engine_status
from crawlframe.utils.trackref import format_live_refs

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)


class StackTraceDump:
    """On SIGQUIT or SIGUSR2, logs the engine's state, the live objects and the stack of each thread."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        _handle(self.dump_stacktrace, "SIGQUIT", "SIGUSR2")

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> StackTraceDump:
        return cls(crawler)

    def dump_stacktrace(self, signum: int, frame: FrameType | None) -> None:
        engine = vars(self.crawler).get("engine")
        status = "The engine has not started.\n" if engine is None else format_engine_status(engine)
        report = "\n".join([status, format_live_refs(), *_stacks()])
        logger.info("The state of the crawl:\n%s", report, extra={"crawler": self.crawler})


class Debugger:
    """On SIGUSR2, opens pdb wherever the process is. The crawl goes on after `continue`."""

    def __init__(self) -> None:
        _handle(self.enter, "SIGUSR2")

    def enter(self, signum: int, frame: FrameType | None) -> None:
        from pdb import Pdb

        Pdb(nosigint=True).set_trace(frame)  # Ctrl+C still stops the crawl afterwards


def _handle(handler: Callable[[int, FrameType | None], None], *names: str) -> None:
    if threading.current_thread() is not threading.main_thread():
        raise NotConfigured("only a crawl on the main thread can receive signals")
    for name in names:
        if hasattr(signal, name):  # Windows has neither
            signal.signal(getattr(signal, name), handler)


def _stacks() -> list[str]:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    return [
        f"Thread {names.get(ident, ident)}:\n{''.join(traceback.format_stack(frame))}"
        for ident, frame in sys._current_frames().items()
    ]
