"""The facts of a summary, as `crawler.ending` has them."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple


class Outcome(str, enum.Enum):
    RUNNING = "running"  # in a report whose process is still at work, or was killed
    FINISHED = "finished"
    STOPPED = "stopped"  # at a limit, or by the spider
    INTERRUPTED = "interrupted"
    FAILED = "failed"
    TOO_FEW_ITEMS = "too_few_items"
    TOO_FEW_VALUES = "too_few_values"  # a field is filled less often than its floor asks
    COLLAPSED = "collapsed"  # against the baseline of a history
    TOO_MANY_ERRORS = "too_many_errors"
    NOTHING_SUCCEEDED = "nothing_succeeded"
    MOSTLY_FAILED = "mostly_failed"

    @property
    def is_bad(self) -> bool:
        return self not in (Outcome.RUNNING, Outcome.FINISHED, Outcome.STOPPED, Outcome.INTERRUPTED)


class Case(NamedTuple):
    """One way in which requests or items failed, or were left out."""

    kind: str  # such as "callback" or "offsite"
    cause: str | None  # such as "KeyError at books.py:12"
    times: int
    example: str | None


class Shape(NamedTuple):
    """A shape of URL, such as `club.example/calendar?month`, and its requests. Those of a long crawl are estimated."""

    shape: str
    requests: int


class Output(NamedTuple):
    """A place that items or files went to."""

    kind: str  # "feed", "database" or "files"
    place: str
    written: int
    state: str = "stored"  # a feed can also be "failed", "spared" or "waiting"
    kept_at: str | None = None  # where the items are, if they did not reach the place


class FieldFill(NamedTuple):
    """How often one field of one item class had a value."""

    item_class: str  # its name, such as "dict" or "Book"
    name: str
    filled: int
    items: int  # of that class
    rate: float
    example: str | None = None  # a page on which it was empty, or else the first that gave such an item
    # Values are compared only in a crawl with a history.
    changes: int | None = None  # the values that differed from the one before
    constant: str | None = None  # the beginning of its value, if that was always the same


class Ending(NamedTuple):
    """How a crawl ended. The counts cover all runs of its job, and all its workers."""

    spider: str | None
    outcome: Outcome
    exit_status: int | None = None
    reason: str | None = None  # as the log's "Closing spider" shows it
    problem: str | None = None  # why the outcome is a bad one
    seconds: float = 0.0
    pages: int = 0
    items: int = 0
    errors: int = 0
    outputs: Sequence[Output] = ()
    pipelines: Sequence[str] = ()
    failures: Sequence[Case] = ()
    left_out: Sequence[Case] = ()
    warnings: Sequence[str] = ()
    fields: Sequence[FieldFill] = ()
    shapes: Sequence[Shape] = ()
