"""Asynchronous generators."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Iterable
from typing import Any

from crawlframe._internal.outputs import iterate


def as_async_generator(it: Iterable[Any] | AsyncIterable[Any]) -> AsyncIterator[Any]:
    return iterate(it)


async def collect_asyncgen(result: AsyncIterable[Any]) -> list[Any]:
    return [each async for each in result]
