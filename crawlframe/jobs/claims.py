"""`engine.claims`: keys that only one unit of work in the whole crawl may have, such as those of unique items."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from crawlframe.jobs.units import current_step
from crawlframe.waiting import taskless, with_value

if TYPE_CHECKING:
    from crawlframe.frontier.seen import SeenTable

_of_item: ContextVar[list[tuple[BaseClaims, bytes]] | None] = ContextVar("claims of the item", default=None)


async def claiming(pipelines: Coroutine[Any, Any, bool]) -> bool:
    """Run the pipelines on an item. If they fail it may be tried again, so what they took for it is given back."""
    taken: list[tuple[BaseClaims, bytes]] = []
    if await with_value(_of_item, taken, pipelines):
        return True
    for claims, key in taken[:]:
        claims.give_back(key)
    return False


class BaseClaims(ABC):
    """A key must not look like a request's fingerprint: give it a prefix."""

    @taskless
    async def take(self, key: bytes) -> bool:
        """Claim a key for the unit at hand. False: it is taken."""
        is_free = await self._take(key)
        if is_free and (taken := _of_item.get()) is not None:
            taken.append((self, key))
        return is_free

    def give_back(self, key: bytes) -> None:
        """Undo the `take` of the unit at hand."""
        if (self, key) in (taken := _of_item.get() or []):
            taken.remove((self, key))
        self._give_back(key)

    @abstractmethod
    async def _take(self, key: bytes) -> bool: ...

    @abstractmethod
    def _give_back(self, key: bytes) -> None: ...


class Claims(BaseClaims):
    """In a job, a key joins the seen set when its unit is done. So a unit that runs again gets its keys again."""

    def __init__(self, table: SeenTable | None = None) -> None:
        self._table = table
        self._held: set[bytes] = set() if table is None else table.unsaved

    async def _take(self, key: bytes) -> bool:
        if is_free := self.hold(key):
            self.keep([key])
        return is_free

    def _give_back(self, key: bytes) -> None:
        self._held.discard(key)
        if (step := current_step()) and key in step.unit.fingerprints:
            step.unit.fingerprints.remove(key)

    # The parent of `--workers` holds a key while a worker has the unit, and keeps it when the outcome comes.

    def hold(self, key: bytes) -> bool:
        if key in (self._held if self._table is None else self._table):
            return False
        self._held.add(key)
        return True

    def keep(self, keys: list[bytes]) -> None:
        if self._table is None:
            return
        if step := current_step():
            step.unit.fingerprints += keys
        else:
            self._table.save(keys)

    def let_go(self, keys: Iterable[bytes]) -> None:
        self._held.difference_update(keys)
