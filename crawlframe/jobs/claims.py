"""`engine.claims`: keys that only one unit of work in the whole crawl may have, such as those of unique items."""

from __future__ import annotations

from collections.abc import Coroutine
from contextvars import ContextVar
from typing import Any

from crawlframe._internal.waiting import taskless, with_value
from crawlframe.jobs.base import BaseRecorder

_of_item: ContextVar[list[tuple[Claims, bytes]] | None] = ContextVar("claims of the item", default=None)


async def claiming(pipelines: Coroutine[Any, Any, bool]) -> bool:
    """Run the pipelines on an item. If they fail it may be tried again, so what they took for it is given back."""
    taken: list[tuple[Claims, bytes]] = []
    if await with_value(_of_item, taken, pipelines):
        return True
    for claims, key in taken[:]:
        claims.give_back(key)
    return False


class Claims:
    """In a job, a key joins the seen set when its unit is done, so a unit that runs again gets its keys again.

    A key must not look like a request's fingerprint: give it a prefix.
    """

    def __init__(self, recorder: BaseRecorder) -> None:
        self._recorder = recorder

    @taskless
    async def take(self, key: bytes) -> bool:
        """Claim a key for the unit at hand. False: it is taken."""
        is_free = await self._recorder.claim(key)
        if is_free and (taken := _of_item.get()) is not None:
            taken.append((self, key))
        return is_free

    def give_back(self, key: bytes) -> None:
        """Undo the `take` of the unit at hand."""
        if (self, key) in (taken := _of_item.get() or []):
            taken.remove((self, key))
        self._recorder.unclaim(key)
