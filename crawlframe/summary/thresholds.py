"""The thresholds of a crawl, and the rules that turn its counts into an outcome and an exit status. No I/O."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from crawlframe._internal.tracebacks import blame, describe, explain
from crawlframe._internal.wording import counted, one_line
from crawlframe.exceptions import UsageError
from crawlframe.settings import BaseSettings, source_of
from crawlframe.summary.health import Figures, below_floors, collapse
from crawlframe.summary.record import Ending, Outcome

# Reasons to close.
NOT_STARTED = "not_started"
TOO_MANY_ERRORS = "too_many_errors"

_STATUSES = {
    Outcome.FAILED: 1,
    Outcome.TOO_FEW_ITEMS: 3,
    Outcome.TOO_FEW_VALUES: 3,
    Outcome.TOO_MANY_ERRORS: 4,
    Outcome.NOTHING_SUCCEEDED: 5,
    Outcome.MOSTLY_FAILED: 5,
    Outcome.INTERRUPTED: 6,
    Outcome.COLLAPSED: 7,
}
_INTERRUPTS = ("shutdown", "paused", "memusage_exceeded")
_ALLOW_NONE = "If that is right, add --min-items 0"


class Thresholds(NamedTuple):
    """What the user asks of a crawl. `max_errors` is a count, and `max_share` a share of the requests or items."""

    min_items: int | None = None
    max_errors: int | None = None
    max_share: Fraction | None = None
    min_filled: Mapping[str, Fraction] = {}

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Thresholds:
        min_items = _count(settings, "ENDING_MIN_ITEMS")
        with blame(_title(settings, "ENDING_MAX_ERRORS")):
            share = share_in(settings["ENDING_MAX_ERRORS"])
        with blame(_title(settings, "ENDING_MIN_FILLED")):
            floors = {name: floor_in(value) for name, value in settings.getdict("ENDING_MIN_FILLED").items()}
        return cls(min_items, _count(settings, "ENDING_MAX_ERRORS") if share is None else None, share, floors)


def share_in(value: Any) -> Fraction | None:
    """Return the share that "20%" or 0.2 stands for, or None if the value is not written as a share."""
    if found := re.fullmatch(r"(\d*\.?\d+) ?%|(0?\.\d+)", str(value).strip()):
        share = Fraction(found[2]) if found[2] else Fraction(found[1]) / 100
        if share > 1:
            raise ValueError(f"a share is at most 100%, not {value}")
        return share
    return None


def floor_in(value: Any) -> Fraction:
    """Return the fill rate that "95%" or 0.95 stands for."""
    if (share := Fraction(value) if value in (0, 1, "0", "1") else share_in(value)) is None:
        raise ValueError(f'a fill rate is a share such as "95%" or 0.95, not {value!r}')
    return share


def _title(settings: BaseSettings, name: str) -> str:
    return f"The setting {name} (from {source_of(settings.getpriority(name))})"


def _count(settings: BaseSettings, name: str) -> int | None:
    if settings[name] in (None, ""):
        return None
    if (number := settings.getint(name)) < 0:
        with blame(""):
            raise ValueError(f"{_title(settings, name)} must be 0 or more, not {number}")
    return number


class Stage(NamedTuple):
    """How many of a crawl's requests, items or files failed, and how many there were."""

    noun: str
    failed: int
    total: int
    absent: int = 0  # answered with 404 or 410. That is no error, but a site that is mostly absent is broken


class Facts(NamedTuple):
    """What the verdict needs beyond an `Ending`."""

    requests: Stage
    items: Stage
    files: Stage
    has_feed: bool
    emptied: Sequence[str]  # the feeds that have no item to put in the place of earlier ones
    baseline: Figures | None = None  # what a history holds the crawl to


def judged(ending: Ending, thresholds: Thresholds, facts: Facts | None) -> Ending:
    """Return an ending that has not failed outright, with its verdict. A crawl that keeps no counts has no `facts`."""
    outcome, problem = _outcome(ending, thresholds, facts)
    return ending._replace(outcome=outcome, problem=problem, exit_status=_STATUSES.get(outcome, 0))


def unstarted(spider: str | None, error: BaseException) -> Ending:
    """Return the ending of a crawl that the error kept from starting."""
    if isinstance(error, KeyboardInterrupt):
        return Ending(spider, Outcome.INTERRUPTED, 130, NOT_STARTED)
    status = status_asked_by(error) if isinstance(error, SystemExit) else 2 if isinstance(error, UsageError) else 1
    problem = one_line(describe(error) if isinstance(error, SystemExit) else explain(error, with_frames=False))
    return Ending(spider, Outcome.FAILED if status else Outcome.STOPPED, status, NOT_STARTED, problem)


def status_asked_by(exit: SystemExit) -> int:
    """Return the status with which Python would end."""
    return exit.code % 256 if isinstance(exit.code, int) else int(exit.code is not None)


def _outcome(ending: Ending, thresholds: Thresholds, facts: Facts | None) -> tuple[Outcome, str | None]:
    least, most, share, floors = thresholds
    stages = (facts.requests, facts.items, facts.files) if facts else ()
    if most is not None and (ending.errors > most or ending.reason == TOO_MANY_ERRORS):
        return Outcome.TOO_MANY_ERRORS, f"Too many errors: {ending.errors:,}, and the most allowed is {most:,}"
    if ending.reason == "closespider_errorcount":
        return Outcome.TOO_MANY_ERRORS, "Too many errors: the crawl has reached CLOSESPIDER_ERRORCOUNT"
    if ending.reason in _INTERRUPTS:
        return Outcome.INTERRUPTED, None
    for stage in stages:
        if share is not None and stage.failed > share * stage.total:
            failed, allowed = f"{stage.failed:,} of {counted(stage.total, stage.noun)}", f"{float(share * 100):g}%"
            return Outcome.TOO_MANY_ERRORS, f"Too many errors: {failed} failed, and the most allowed is {allowed}"
    if least is not None and ending.items < least:
        return Outcome.TOO_FEW_ITEMS, f"Too few items: {ending.items:,}, and the least allowed is {least:,}"
    if facts and not ending.items and (problem := _why_no_item(ending, facts, allows_none=least == 0)):
        return Outcome.NOTHING_SUCCEEDED, problem
    for stage in stages:
        if share is None and 2 * (stage.failed + stage.absent) > stage.total:
            return Outcome.MOSTLY_FAILED if ending.items else Outcome.NOTHING_SUCCEEDED, _most_failed(stage)
    if facts and facts.emptied and least != 0:
        return Outcome.TOO_FEW_ITEMS, f"No item to replace those in {facts.emptied[0]}. {_ALLOW_NONE}"
    run = Figures(ending.items, ending.fields)
    if (ending.items or least != 0) and (problem := below_floors(run, floors)):
        return Outcome.TOO_FEW_VALUES, problem
    if facts and facts.baseline and (problem := collapse(run, facts.baseline, floors, least)):
        return Outcome.COLLAPSED, problem
    return Outcome.FINISHED if ending.reason == "finished" else Outcome.STOPPED, None


def _why_no_item(ending: Ending, facts: Facts, *, allows_none: bool) -> str | None:
    """Return what has kept every item from a crawl. A crawl may be meant to have none, so that alone is no fault."""
    requests, kinds = facts.requests, {case.kind for case in ending.left_out}
    if requests.failed + requests.absent >= requests.total:
        if requests.total:
            return "No item, and every request failed"
        if kinds - {"duplicate", "item", "none"}:
            return "No item, and every request was left out"
    if facts.items.failed:
        return "No item came through the pipelines"
    if allows_none:
        return None
    # A pipeline that stores items by itself often returns nothing, and that costs only a feed its items.
    if "none" in kinds and facts.has_feed:
        return "No item reached the feed, since a pipeline returned None. Have process_item return the item"
    if "item" in kinds and "none" not in kinds:
        return f"The pipelines dropped every item. {_ALLOW_NONE}"
    if requests.failed and (facts.has_feed or ending.pipelines):
        return f"No item, and {requests.failed:,} of {counted(requests.total, 'request')} failed"
    return None


def _most_failed(stage: Stage) -> str:
    what = "failed" if not stage.absent else "failed or found no page" if stage.failed else "found no page"
    count = f"{min(stage.failed + stage.absent, stage.total):,} of {counted(stage.total, stage.noun)}"
    return f"{count} {what}. If that is usual, allow a larger share, as in --max-errors 90%"
