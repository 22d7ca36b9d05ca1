"""What passes between a worker and its master."""

from __future__ import annotations

from typing import Any, NamedTuple

from crawlframe.frontier.codec import Record
from crawlframe.jobs.outcome import Child, Outcome, Task

# Every page sends an outcome down a pipe, and pickle takes several times as long over a class as over a plain tuple.
Flat = tuple[Any, ...]
Pace = tuple[int, float]  # the concurrency and the delay that a permit was sent under
_AS_THEY_ARE = ("url", "claimed", "failures", "reason", "handed_on", "is_complete")


def advance_number(task: Task) -> int:
    """Return the number of the permit that a parent sent along with a task. Those that a worker asks for start at 0."""
    return int(-1 - task.id)


def flat_outcome(outcome: Outcome) -> Flat:
    """Return an outcome as plain values, without its task and its items."""
    children = [(*child[:4], tuple(child.record), child.not_before) for child in outcome.children]
    return children, *(getattr(outcome, name) for name in _AS_THEY_ARE)


def outcome_from(flat: Flat) -> Outcome:
    children = [Child._make((*each[:4], Record(*each[4]), each[5])) for each in flat[0]]
    return Outcome(children=children, **dict(zip(_AS_THEY_ARE, flat[1:], strict=True)))


class RateLimit(NamedTuple):
    """A host's limits, as the worker that asks for a permit knows them."""

    concurrency: int
    delay: float
    jitter: float


class StatsChange(NamedTuple):
    """What a worker's stats have become since its last report."""

    added: dict[str, int | float]
    largest: dict[str, Any]
    replaced: dict[str, Any]
    smallest: dict[str, Any]


class Vote(NamedTuple):
    """A worker's answer when the whole crawl seems idle."""

    is_busy: bool = False  # ask again soon
    vetoes: bool = False  # a receiver of `spider_idle` raised DontCloseSpider
    reason: str | None = None  # or it raised CloseSpider


# A jar's key, then a cookie's name, value, domain, path, secure, expires and host_only. An expired one is a removal.
CookieChange = tuple[Any, bytes, bytes, str, str, bool, float | None, bool]
