"""What passes between a worker and its master."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, NamedTuple

from crawlframe.frontier.codec import Record


class Task(NamedTuple):
    """A request that a worker has leased."""

    id: Any  # whatever the master needs to end the lease. It is hashable
    host: str
    record: Record
    known_items: tuple[bytes, ...] = ()  # the keys of the items that an earlier, failed attempt gave


def advance_number(task: Task) -> int:
    """Give the number of the permit that a parent sent along with a task. Those that a worker asks for start at 0."""
    return int(-1 - task.id)


class Child(NamedTuple):
    """A request to queue, unless the master has seen all its fingerprints. With none, it is always queued."""

    fingerprints: tuple[bytes, ...]
    host: str
    priority: int
    is_start: bool
    record: Record
    not_before: float | None = None  # the Unix time until which it is delayed


@dataclass(slots=True)
class Outcome:
    """All that a unit of work did. With no task, it is what an output of `start()` or a signal's receiver did."""

    task: Task | None = None
    url: str = ""  # of the task's request
    children: list[Child] = field(default_factory=list)
    items: list[Any] = field(default_factory=list)  # as they left the pipelines: copies, or bytes for a pipe
    item_keys: list[bytes] = field(default_factory=list)
    claimed: list[bytes] = field(default_factory=list)  # fingerprints of requests that ran only in this worker
    failures: list[tuple[str, str, str]] = field(default_factory=list)  # the host, URL and reason, of such requests
    reason: str | None = None  # why the task failed for good
    handed_on: bool = False  # the task lives on as its last child, a retry or redirect
    is_complete: bool = True  # false: the worker closed first, and the task has to run again
    start_key: bytes | None = None  # the fingerprint or item key of an output of `start()`
    keys: set[bytes] = field(default_factory=set)  # taken from `engine.claims`


# Every page sends a task and an outcome down a pipe, and pickle takes several times as long over a class as over
# a plain tuple.
Flat = tuple[Any, ...]
_fields_after_children = attrgetter(*(each.name for each in fields(Outcome)[3:]))


def flat_task(task: Task) -> Flat:
    return task.id, task.host, tuple(task.record), task.known_items


def task_from(flat: Flat) -> Task:
    return Task(flat[0], flat[1], Record(*flat[2]), flat[3])


def flat_outcome(outcome: Outcome) -> Flat:
    """Its task is left out."""
    children = [(*child[:4], tuple(child.record), child.not_before) for child in outcome.children]
    return outcome.url, children, *_fields_after_children(outcome)


def outcome_from(flat: Flat) -> Outcome:
    url, children, *others = flat
    return Outcome(None, url, [Child._make((*each[:4], Record(*each[4]), each[5])) for each in children], *others)


class Pace(NamedTuple):
    """A host's limits, as the worker that asks for a permit knows them."""

    concurrency: int
    delay: float
    jitter: float


class StatsChange(NamedTuple):
    """What a worker's stats have become since its last report."""

    added: dict[str, int | float]
    largest: dict[str, Any]
    replaced: dict[str, Any]


class Vote(NamedTuple):
    """A worker's answer when the whole crawl seems idle."""

    is_busy: bool = False  # ask again soon
    vetoes: bool = False  # a receiver of `spider_idle` raised DontCloseSpider
    reason: str | None = None  # or it raised CloseSpider


# A jar's key, then a cookie's name, value, domain, path, secure, expires and host_only. An expired one is a removal.
CookieChange = tuple[Any, bytes, bytes, str, str, bool, float | None, bool]
