"""A worker's sign of life. It has a thread, so that a callback which blocks the reactor is not taken for a death."""

from __future__ import annotations

import asyncio
import threading
from contextlib import suppress
from typing import Any

from crawlframe.frontier.redis.crawls import Crawl
from crawlframe.frontier.redis.link import Link

_BEATS_PER_LEASE = 5
_GOODBYE_SECONDS = 1.0


class Heartbeat:
    """It reports no error: the worker's own exchanges meet the same one."""

    def __init__(self, crawl: Crawl, about: dict[str, Any]) -> None:
        self._crawl = crawl.through(Link(crawl.link.url))
        self._about = about
        self._stopped = threading.Event()
        self._last_words: dict[str, Any] | None = None
        self._is_connected = False
        self._thread = threading.Thread(target=self._run, name="crawlframe-heartbeat", daemon=True)
        self._thread.start()

    def stop(self, last_words: dict[str, Any] | None = None) -> None:
        """Last words are sent to each shard, and waited for briefly, since the process may be about to end."""
        if not self._stopped.is_set():
            self._last_words = last_words
            self._stopped.set()
            if last_words is not None:
                self._thread.join(_GOODBYE_SECONDS)

    def _run(self) -> None:
        loop = asyncio.new_event_loop()
        try:
            while not self._stopped.wait(self._about["lease"] / 1000 / _BEATS_PER_LEASE):
                loop.run_until_complete(self._tell_all({}))
            if self._last_words is not None:
                loop.run_until_complete(self._tell_all(self._last_words))
        finally:
            loop.run_until_complete(self._crawl.link.close())
            loop.close()

    async def _tell_all(self, words: dict[str, Any]) -> None:
        crawl = self._crawl
        with suppress(Exception):
            if not self._is_connected:
                await crawl.link.connect()
                self._is_connected = True
            asks = (crawl.ask(shard, self._about | words) for shard in range(crawl.shards))
            # One node that is away must not keep the next beat from the others.
            limit = self._about["lease"] / 1000 / 2
            await asyncio.wait_for(asyncio.gather(*asks, return_exceptions=True), limit)
