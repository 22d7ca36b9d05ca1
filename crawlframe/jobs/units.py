"""Units of work, and the way to tell which one the running code belongs to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Coroutine
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from crawlframe._internal.waiting import with_value

if TYPE_CHECKING:
    from crawlframe.frontier import Lease
    from crawlframe.http import Request
    from crawlframe.jobs.outcome import Child, Outcome
    from crawlframe.jobs.sharing import Siblings

_T = TypeVar("_T")


class Unit:
    """What is done as a whole or not at all: a stored request, or an output of `start()`, with all that it yields.

    The requests that it leads to and that cannot be stored are part of it. Only running it again brings them back.
    """

    lease: Lease | None = None  # of its stored request

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.open_steps = 1
        self.known_items = Counter(outcome.task.known_items) if outcome.task and outcome.task.known_items else None


class Step:
    """The work on one request of a unit, or on an output of `start()`."""

    is_open = True
    reason: str | None = None  # why it failed
    may_recover = False  # a request from its errback would make up for that
    successor: Request | None = None  # the request that it hands over to
    children = 0
    timer: Any = None  # for `waiting`
    siblings: Siblings | None = None  # if its request or its children hold objects that can be changed

    def __init__(self, unit: Unit, lease: Lease | None = None) -> None:
        self.unit = unit
        self.lease = lease
        self.waiting: list[tuple[Child, Request]] = []  # children that the coordinator has yet to get

    @property
    def is_first(self) -> bool:
        """Whether it is the unit's own step, and not that of an unserializable request in it."""
        return self.lease is self.unit.lease

    def close(self) -> None:
        self.is_open = False
        self.unit.open_steps -= 1
        if self.may_recover and self.children:
            self.reason = None


_current: ContextVar[Step | None] = ContextVar("step", default=None)


def current_step() -> Step | None:
    """Timers and tasks inherit the step that started them, which may have ended since."""
    step = _current.get()
    return step if step is not None and step.is_open else None


def within(step: Step | None, work: Coroutine[Any, Any, _T]) -> Coroutine[Any, Any, _T]:
    """Return a coroutine that needs no task, to run as part of a step."""
    return with_value(_current, step, work)
