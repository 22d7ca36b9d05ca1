"""`engine.claims`: keys that only one unit of work in the whole crawl may have, such as those of unique items."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from crawlframe.jobs.units import current_step
from crawlframe.waiting import taskless

if TYPE_CHECKING:
    from crawlframe.frontier.seen import SeenTable


class Claims:
    """In a job, a key joins the seen set when its unit is done. So a unit that runs again gets its keys again.

    A key must not look like a request's fingerprint: give it a prefix.
    """

    def __init__(self, table: SeenTable | None = None) -> None:
        self._table = table
        self._held: set[bytes] = set() if table is None else table.unsaved

    @taskless
    async def take(self, key: bytes) -> bool:
        """Claim a key for the unit at hand. False: it is taken."""
        if is_free := self.hold(key):
            self.keep([key])
        return is_free

    def give_back(self, key: bytes) -> None:
        """Undo the `take` of the unit at hand."""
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
