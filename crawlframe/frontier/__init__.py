"""The frontier: the requests that wait, by host. Its contract is `interfaces.IFrontier`."""

from __future__ import annotations

from typing import Any, NamedTuple

from crawlframe.http import Request

Rank = tuple[int, bool, int]


class Lease(NamedTuple):
    """A request that is being worked on. It ends with an ack, once its children are queued and its items are out."""

    request: Request
    host: str
    ticket: Any = None  # what the frontier needs to end it


class Ordering(NamedTuple):
    """How requests of equal priority are ordered. Start requests come after the others, unless theirs is None."""

    newest_first: bool = True
    start_newest_first: bool | None = False

    def rank(self, priority: int, is_start: Any, number: int) -> Rank:
        """Place the request that was added as the `number`th. The lowest rank leaves first."""
        if is_start and self.start_newest_first is not None:
            return -priority, True, -number if self.start_newest_first else number
        return -priority, False, -number if self.newest_first else number
