"""Reading a crawl when it opens, every so many seconds, and once more when it has closed."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable

from twisted.internet.task import LoopingCall

from crawlframe.waiting import as_deferred, wait_for

logger = logging.getLogger("crawlframe.monitor")


class Timer:
    """No two readings overlap, so an older one never follows a newer one. One that fails does not end the others."""

    def __init__(self, seconds: float, read: Callable[[], Awaitable[None]]) -> None:
        self._seconds = seconds
        self._read = read
        self._loop = LoopingCall(lambda: as_deferred(self._attempt()))
        self._has_failed = False

    async def start(self) -> None:
        """The first reading is awaited: under Redis it tells the workers that they are watched."""
        await self._attempt()
        self._ended = self._loop.start(self._seconds, now=False)

    async def finish(self) -> None:
        if self._loop.running:
            self._loop.stop()
            await wait_for(self._ended)
        await self._attempt()

    def cancel(self) -> None:
        if self._loop.running:
            self._loop.stop()

    async def _attempt(self) -> None:
        try:
            await self._read()
        except Exception:
            if not self._has_failed:
                self._has_failed = True
                logger.exception("Cannot read the crawl's series. This is logged only once")
