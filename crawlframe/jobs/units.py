"""Units of work, and the way to tell which one the running code belongs to."""

from __future__ import annotations

from collections.abc import Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

from crawlframe.frontier import Lease
from crawlframe.frontier.codec import Record
from crawlframe.http import Request
from crawlframe.jobs.held import HeldItems
from crawlframe.jobs.outputs import Output
from crawlframe.waiting import with_value

_T = TypeVar("_T")


class Unit:
    """What is done as a whole or not at all: a stored request, or an output of `start()`, with all that it yields.

    The requests that it leads to and that cannot be stored are part of it. Only running it again brings them back.
    """

    lease: Lease | None = None  # of its stored request
    start: Output | None = None  # or what `start()` yielded
    reason: str | None = None  # why its stored request failed
    handed_on = False  # its stored request lives on as a retry or redirect
    has_history = False  # outputs of an earlier attempt are on record
    has_records = False
    items: HeldItems | None = None

    def __init__(self, origin: int | None = None) -> None:
        self.origin = origin  # what its stored request's outputs are recorded under
        self.children: list[tuple[Request, str, Record]] = []  # to be queued when it ends, each with its host
        self.open_steps = 0
        self.item_keys = bytearray()
        self.fingerprints: list[bytes] = []  # of its requests in memory, and the keys that it has claimed
        self.done_hosts: list[str] = []
        self.failures: list[tuple[str, str, str]] = []  # the host, URL and reason, of its requests in memory


class Step:
    """The work on one request of a unit, or on an output of `start()`."""

    is_open = True
    lease: Lease | None = None
    reason: str | None = None  # why it failed
    may_recover = False  # a request from its errback would make up for that
    successor: Request | None = None  # the request that it hands over to
    children = 0

    def __init__(self, unit: Unit) -> None:
        self.unit = unit

    def close(self) -> None:
        self.is_open = False
        self.unit.open_steps -= 1
        if self.may_recover and self.children:
            self.reason = None


def fresh_attempts(request: Request) -> None:
    """A request that is queued again after failing starts with its retries and redirects unspent."""
    for key in ("retry_times", "blocked_times", "_proxy_moves", "redirect_times", "redirect_ttl"):
        request.meta.pop(key, None)


_current: ContextVar[Step | None] = ContextVar("step", default=None)


def current_step() -> Step | None:
    """Timers and tasks inherit the step that started them, which may have ended since."""
    step = _current.get()
    return step if step is not None and step.is_open else None


async def within(step: Step | None, work: Coroutine[Any, Any, _T]) -> _T:
    """Run a coroutine that needs no task as part of a step."""
    result: _T = await with_value(_current, step, work)
    return result
