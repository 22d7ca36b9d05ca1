"""`Spider.stream`: a crawl as an asynchronous iterator."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import replace
from typing import Any

from crawlframe.library.buffer import BoundedBuffer
from crawlframe.library.crawl import Crawl, GivenSettings
from crawlframe.library.result import CrawlResult, ItemList
from crawlframe.library.stats import CrawlStats
from crawlframe.spiders import Spider


class ItemStream:
    """The items of a crawl, which starts when the first is asked for and stops when the loop is left."""

    def __init__(self, spider: Spider, settings: GivenSettings = None, buffer: int = 100) -> None:
        if not isinstance(buffer, int) or buffer < 1:
            raise ValueError(f"buffer must be a whole number of at least 1, not {buffer!r}")
        self._buffer = BoundedBuffer(buffer)
        self._crawl = Crawl(spider, settings, self._buffer)
        self._is_used = False
        self._reader: _Reader | None = None  # of those who call `anext` themselves

    @property
    def stats(self) -> CrawlStats:
        return self._crawl.stats

    @property
    def result(self) -> CrawlResult:
        """How the crawl ended. Its `items` are empty."""
        if not self._crawl.done.done():
            raise RuntimeError("The crawl has not closed yet. After leaving the loop, `await stream.aclose()`")
        result = self._crawl.result(ItemList())
        return replace(result, reason="paused", completed=False) if self._was_cut_short(result) else result

    def _was_cut_short(self, result: CrawlResult) -> bool:
        return result.reason == "finished" and bool(self._buffer.entries)

    def __aiter__(self) -> AsyncIterator[Any]:
        if self._reader is not None:
            reader, self._reader = self._reader, None
            return reader
        if self._is_used:
            raise RuntimeError("A stream is read by one loop. Call stream() again for another crawl")
        self._is_used = True
        return _Reader(self._crawl, self._buffer)

    async def __anext__(self) -> Any:
        self._reader = reader = self._reader or self.__aiter__()  # type: ignore[assignment]
        return await anext(reader)

    def __iter__(self) -> Any:
        raise TypeError("A stream is read with `async for`. Outside a coroutine, use spider.run()")

    async def aclose(self) -> None:
        """Stop the crawl if it is still running, and return once its feeds, pipelines and job are closed."""
        self._is_used, self._reader = True, None
        await _close(self._crawl)

    async def __aenter__(self) -> ItemStream:
        return self

    async def __aexit__(self, *raised: object) -> None:
        await self.aclose()


class _Reader:
    """The loop's iterator. Only the loop holds it, so it is freed when that is left, before its generator is closed."""

    def __init__(self, crawl: Crawl, buffer: BoundedBuffer) -> None:
        self._crawl = crawl
        self._items = _items(crawl, buffer)

    def __aiter__(self) -> _Reader:
        return self

    async def __anext__(self) -> Any:
        return await anext(self._items)

    def __del__(self) -> None:
        self._crawl.leave()


async def _items(crawl: Crawl, buffer: BoundedBuffer) -> AsyncGenerator[Any]:
    """Yield the items. `asyncio.run` closes a generator before it returns, and so waits for the crawl to close."""
    crawl.start()
    try:
        while True:
            # Also with items at hand, or a loop that awaits nothing else could not be cancelled.
            arrival = buffer.arrival()
            await (asyncio.sleep(0) if arrival is None else asyncio.wrap_future(arrival))
            if crawl.is_left:
                return
            if buffer.has_item():
                yield buffer.take()
                buffer.confirm()
            elif arrival is None:
                crawl.done.result()
                return
    finally:
        await _close(crawl)


async def _close(crawl: Crawl) -> None:
    """Stop the crawl and wait. A first cancellation is put off, as `asyncio.run` cancels the task that does this."""
    crawl.leave()
    if not crawl.has_started:
        return
    try:
        await _closed(crawl)
    except asyncio.CancelledError:
        try:
            await _closed(crawl)
        except asyncio.CancelledError:
            crawl.abort()
        raise


async def _closed(crawl: Crawl) -> None:
    done = asyncio.wrap_future(crawl.done)
    done.add_done_callback(lambda _: done.exception())  # whoever reads the items is told of it
    await asyncio.wait([done])
