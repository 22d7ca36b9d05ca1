"""Judging a crawl: its outcome, and the exit status that goes with that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from crawlframe.ending.record import Ending, Outcome
from crawlframe.exceptions import UsageError
from crawlframe.settings import BaseSettings, source_of
from crawlframe.tracebacks import blame, describe, explain
from crawlframe.wording import one_line

# Reasons to close.
NOT_STARTED = "not_started"
TOO_MANY_ERRORS = "too_many_errors"

_STATUSES = {
    Outcome.FAILED: 1,
    Outcome.TOO_FEW_ITEMS: 3,
    Outcome.TOO_MANY_ERRORS: 4,
    Outcome.NOTHING_SUCCEEDED: 5,
    Outcome.INTERRUPTED: 6,
}
_INTERRUPTS = ("shutdown", "paused", "memusage_exceeded")


class Demands(NamedTuple):
    """What the user asks of a crawl. Unless `is_strict`, only a failure has a status other than 0."""

    min_items: int | None = None
    max_errors: int | None = None
    is_strict: bool = False

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Demands:
        min_items, max_errors = (_threshold(settings, name) for name in ("ENDING_MIN_ITEMS", "ENDING_MAX_ERRORS"))
        is_implied = min_items is not None or max_errors is not None or bool(settings["ENDING_REPORT"])
        return cls(min_items, max_errors, settings.getbool("ENDING_STRICT", is_implied))


def _threshold(settings: BaseSettings, name: str) -> int | None:
    if settings[name] in (None, ""):
        return None
    if (number := settings.getint(name)) < 0:
        with blame(""):
            source = source_of(settings.getpriority(name))
            raise ValueError(f"The setting {name} (from {source}) must be 0 or more, not {number}")
    return number


def judged(ending: Ending, demands: Demands, *, knows_items: bool, emptied: Sequence[str] = ()) -> Ending:
    """Give its verdict to an ending that has not failed outright."""
    outcome, problem = _outcome(ending, demands, knows_items)
    if emptied and demands.min_items != 0 and outcome not in _STATUSES:
        outcome, problem = Outcome.TOO_FEW_ITEMS, f"No item for {emptied[0]}. To empty it, add --min-items 0"
    return ending._replace(outcome=outcome, problem=problem, exit_status=_STATUSES.get(outcome, 0))


def unstarted(spider: str | None, error: BaseException) -> Ending:
    """Give the ending of a crawl that the error kept from starting."""
    if isinstance(error, KeyboardInterrupt):
        return Ending(spider, Outcome.INTERRUPTED, 130, NOT_STARTED)
    status = status_asked_by(error) if isinstance(error, SystemExit) else 2 if isinstance(error, UsageError) else 1
    problem = one_line(describe(error) if isinstance(error, SystemExit) else explain(error, with_frames=False))
    return Ending(spider, Outcome.FAILED if status else Outcome.STOPPED, status, NOT_STARTED, problem)


def status_asked_by(exit: SystemExit) -> int:
    """Give the status with which Python would end."""
    return exit.code % 256 if isinstance(exit.code, int) else int(exit.code is not None)


def _outcome(ending: Ending, demands: Demands, knows_items: bool) -> tuple[Outcome, str | None]:
    least, most = demands.min_items, demands.max_errors
    if most is not None and (ending.errors > most or ending.reason == TOO_MANY_ERRORS):
        return Outcome.TOO_MANY_ERRORS, f"Too many errors: {ending.errors:,}, and the most allowed is {most:,}"
    if ending.reason in _INTERRUPTS:
        return Outcome.INTERRUPTED, None
    if least is not None and ending.items < least:
        return Outcome.TOO_FEW_ITEMS, f"Too few items: {ending.items:,}, and the least allowed is {least:,}"
    if knows_items and (problem := _why_nothing_succeeded(ending)):
        return Outcome.NOTHING_SUCCEEDED, problem
    return Outcome.FINISHED if ending.reason == "finished" else Outcome.STOPPED, None


def _why_nothing_succeeded(ending: Ending) -> str | None:
    """A crawl with no items may be meant that way, so that alone is not enough."""
    if ending.items:
        return None
    times = Counter[str]()
    for case in (*ending.failures, *ending.left_out):
        times[case.kind] += case.times
    bad_pages = times["status"] + times["response"] + times["callback"]
    good_pages = max(ending.pages - bad_pages, 0)
    if times["pipeline"]:
        return "No item came through the pipelines"
    if bad_pages + times["download"] > good_pages:
        what = "callback" if times["callback"] > times["status"] + times["response"] + times["download"] else "request"
        return f"No item, and {f'most {what}s' if good_pages else f'every {what}'} failed"
    if not good_pages and any(case.kind not in ("duplicate", "item") for case in ending.left_out):
        return "No item, and every request was left out"
    return None
