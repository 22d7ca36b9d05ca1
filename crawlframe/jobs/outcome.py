"""What a unit of work is given and what it gives back: the values that pass between a recorder and its coordinator."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crawlframe.frontier.codec import Record
from crawlframe.jobs.held import HeldItems


class Task(NamedTuple):
    """The lease of a stored request."""

    id: Any  # whatever the coordinator needs to end the lease
    host: str
    known_items: tuple[bytes, ...] = ()  # the keys of the items that an earlier, failed attempt gave
    has_failed: bool = False  # it was queued again after failing, and has its retries anew


class Child(NamedTuple):
    """A request to queue, unless all its fingerprints have been seen. With none, it is always queued."""

    fingerprints: tuple[bytes, ...]
    host: str
    priority: int
    is_start: bool
    record: Record
    not_before: float | None = None  # the Unix time until which it is delayed


@dataclass(slots=True, eq=False)
class Outcome:
    """All that a unit of work did. With no task, it is an output of `start()`, or the work of a receiver."""

    task: Task | None = None
    url: str = ""  # of the task's request
    start_key: Any = None  # the coordinator's name for the output of `start()`
    children: list[Child] = field(default_factory=list)  # those that the coordinator has not queued at once
    items: HeldItems | None = None  # as they left the pipelines
    notes: HeldItems | None = None  # for `Coordinator.note_readers`. They stay in their process
    item_keys: list[bytes] = field(default_factory=list)  # for `Task.known_items`, should the task run again
    keys: set[bytes] = field(default_factory=set)  # taken from `engine.claims`
    claimed: list[bytes] = field(default_factory=list)  # the fingerprints of its unserializable requests
    failures: list[tuple[str, str, str]] = field(default_factory=list)  # the host, URL and reason, of such requests
    done_hosts: list[str] = field(default_factory=list)  # one for each of its requests that succeeded
    reason: str | None = None  # why the task failed for good
    handed_on: bool = False  # the task lives on as its last child, a retry or redirect
    is_complete: bool = True  # false: the process closed first, and the unit has to run again
