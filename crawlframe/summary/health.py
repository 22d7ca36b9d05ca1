"""The rules of field health: floors for fill rates, and what counts as a collapse against the baseline. No I/O.

A collapse has to be both large and too unlikely to be chance. The first keeps a big crawl from failing for a small
shift, and the second keeps a small crawl from failing for its luck.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from crawlframe._internal.wording import counted, one_line
from crawlframe.settings.spelling import did_you_mean
from crawlframe.summary.record import FieldFill

# What is large: a count that falls below this share of what it was; a fill rate that loses this much, or falls below
# this share of what it was; a field that was not constant, in that its value changed with this share of the items.
_COUNT_LEFT = 1 / 2
_RATE_LOST = 0.3
_RATE_LEFT = 1 / 10
_VARIED = 1 / 3
# What is unlikely, as the statistic of a G-test, which is about the square of the distance in standard deviations.
# A crawl has many fields and one count, so a field needs more.
_FIELD_EVIDENCE = 25
_COUNT_EVIDENCE = 11

_MOST_NAMED = 5


class Figures(NamedTuple):
    """What one run is compared by."""

    items: int
    fields: Sequence[FieldFill]

    def as_json(self) -> dict[str, Any]:
        return {"items": self.items, "fields": [field._asdict() for field in self.fields]}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Figures:
        return cls(saved["items"], [FieldFill(**field) for field in saved["fields"]])


def labels(fields: Sequence[FieldFill]) -> list[str]:
    """Return each field's name for a person: "price", or "Book.price" if the items are of several classes."""
    is_mixed = len({field.item_class for field in fields}) > 1
    return [one_line(f"{field.item_class}.{field.name}" if is_mixed else field.name, 80) for field in fields]


def percent(rate: float) -> str:
    """Return a rate as text that shows 0% or 100% only if it is exactly that."""
    return "<0.1%" if 0 < rate < 0.001 else f"{math.floor(round(rate * 1000, 6)) / 10:g}%"


def _is_named(field: FieldFill, name: str) -> bool:
    return name in (field.name, f"{field.item_class}.{field.name}")


def _filled(label: str, field: FieldFill) -> str:
    return f"{label} is filled in {field.filled:,} of {counted(field.items, 'item')} ({percent(field.rate)})"


def _see(field: FieldFill) -> str:
    return f", see {field.example}" if field.example else ""


def _joined(problems: list[str]) -> str:
    rest = len(problems) - _MOST_NAMED
    return "; ".join(problems[:_MOST_NAMED] + [f"and {rest} more"] * (rest > 0))


def below_floors(run: Figures, floors: Mapping[str, Fraction]) -> str | None:
    """Return which fields are filled less often than their floors ask, if any is."""
    problems = []
    for name, floor in floors.items():
        named = [pair for pair in zip(labels(run.fields), run.fields, strict=True) if _is_named(pair[1], name)]
        if floor and not named:
            hint = did_you_mean(name, [one_line(field.name) for field in run.fields])
            problems.append(f"no item has the field {name}{'.' * bool(hint)}{hint}")
        problems += [
            f"{_filled(label, field)}, and the least allowed is {percent(float(floor))}{_see(field)}"
            for label, field in named
            if field.filled < floor * field.items
        ]
    return f"Too few values: {_joined(problems)}" if problems else None


def collapse(run: Figures, baseline: Figures, floors: Mapping[str, Fraction], min_items: int | None) -> str | None:
    """Return what has collapsed since the baseline, if anything has. A floor of 0 exempts its field, or the count."""
    problems = [] if min_items == 0 else list(_fallen_counts(run, baseline))
    exempt = [name for name, floor in floors.items() if not floor]
    for label, before, now in _pairs(run, baseline):
        if any(_is_named(now, name) for name in exempt):
            continue
        if _has_emptied(before, now):
            problems.append(f"{_filled(label, now)}, down from {percent(before.rate)}{_see(now)}")
        elif _has_frozen(before, now):
            problems.append(f"{label} used to vary, and is {now.constant!r} in all {now.filled:,} items{_see(now)}")
    if not problems:
        return None
    return f"Collapsed since the last good run: {_joined(problems)}. If that is right, run again with --accept"


def _classes(run: Figures) -> dict[str, int]:
    return {field.item_class: field.items for field in run.fields}


def _is_one_class(run: Figures, baseline: Figures) -> bool:
    """Return whether each has one item class. It is then the same one, even if it has been renamed."""
    return len(_classes(run)) <= 1 and len(_classes(baseline)) <= 1


def _fallen_counts(run: Figures, baseline: Figures) -> Iterator[str]:
    if _has_shrunk(baseline.items, run.items) or (baseline.items and not run.items):
        yield f"{counted(run.items, 'item')}, down from {baseline.items:,}"
    elif not _is_one_class(run, baseline):
        counts = _classes(run)
        for name, before in _classes(baseline).items():
            if _has_shrunk(before, now := counts.get(name, 0)):
                yield f"{counted(now, f'{name} item')}, down from {before:,}"


def _pairs(run: Figures, baseline: Figures) -> Iterator[tuple[str, FieldFill, FieldFill]]:
    """Yield each field of the baseline with its label and its figures in this run, in which no item may have had it."""
    is_one = _is_one_class(run, baseline)
    fields = {("" if is_one else field.item_class, field.name): field for field in run.fields}
    siblings = {item_class: field for (item_class, _), field in fields.items()}
    for label, before in zip(labels(baseline.fields), baseline.fields, strict=True):
        item_class = "" if is_one else before.item_class
        if (sibling := siblings.get(item_class)) is not None:
            absent = FieldFill(sibling.item_class, before.name, 0, sibling.items, 0.0, sibling.example)
            yield label, before, fields.get((item_class, before.name), absent)


def _has_shrunk(before: int, now: int) -> bool:
    mean = (before + now) / 2
    return now < _COUNT_LEFT * before and _deviance(before, mean) + _deviance(now, mean) > _COUNT_EVIDENCE


def _has_emptied(before: FieldFill, now: FieldFill) -> bool:
    if before.filled == before.items and not now.filled:  # however few the items: a crawl may watch one page
        return True
    is_large = before.rate - now.rate >= _RATE_LOST or now.rate < _RATE_LEFT * before.rate
    return is_large and _evidence(before.filled, before.items, now.filled, now.items) > _FIELD_EVIDENCE


def _has_frozen(before: FieldFill, now: FieldFill) -> bool:
    if now.constant is None or not before.changes or before.changes < _VARIED * before.filled:
        return False
    return _evidence(before.changes, before.filled - 1, 0, now.filled - 1) > _FIELD_EVIDENCE


def _evidence(hits: int, tries: int, other_hits: int, other_tries: int) -> float:
    """Return the G statistic against the claim that two samples have the same rate."""
    rate = (hits + other_hits) / (tries + other_tries)
    samples = ((hits, tries), (other_hits, other_tries))
    return sum(_deviance(some, size * rate) + _deviance(size - some, size * (1 - rate)) for some, size in samples)


def _deviance(observed: int, expected: float) -> float:
    return 2 * observed * math.log(observed / expected) if observed > 0 and expected > 0 else 0.0
