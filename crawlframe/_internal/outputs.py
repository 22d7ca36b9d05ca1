"""The many shapes in which a callback or hook can give its requests and items."""

from __future__ import annotations

from collections.abc import AsyncIterator
from inspect import isawaitable
from types import GeneratorType
from typing import Any

from crawlframe._internal.waiting import AWAITABLE, wait_for
from crawlframe.utils.misc import arg_to_iter


def is_asynchronous(output: Any) -> bool:
    if type(output) is GeneratorType:  # what most callbacks give
        return False
    return isinstance(output, AWAITABLE) or hasattr(output, "__aiter__")


async def iterate(output: Any) -> AsyncIterator[Any]:
    """Go through None, one object, an iterable or an async iterable, or something that can be awaited for one."""
    if isawaitable(output):
        output = await wait_for(output)
    if hasattr(output, "__aiter__"):
        async for each in output:
            yield each
    else:
        for each in arg_to_iter(output):
            yield each
