"""The series that describe a crawl, and the stats that they are read from."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from crawlframe._internal.statkeys import BREAKDOWN, CATALOGUE, Stat
from crawlframe.redaction import redact

# The values of each series, by label. A series with no label has its one value under "".
Readings = dict[str, dict[str, float]]


class Series(NamedTuple):
    """One metric. `stat` is a pattern of stats' names, whose group is the label. Equal labels are added up."""

    name: str
    description: str
    stat: str = ""
    label: str = ""
    is_gauge: bool = False  # otherwise it counts up
    by_worker: bool = True


def _of_stat(stat: Stat) -> Series:
    pattern = f"{stat.key}(?!count$)(.*)" if stat.label else stat.key  # "count" is the sum of the others
    return Series(stat.series, stat.description, pattern, stat.label, stat.is_gauge)


def _of_hosts(name: str, description: str, counted: str) -> Series:
    return Series(f"host_{name}", description, f"{BREAKDOWN}domain/(.*)/{counted}", "host", by_worker=False)


QUEUE = Series("queue", "Requests that wait to be sent", is_gauge=True, by_worker=False)
CHOSEN_STATS = Series("stats", "The stats that MONITOR_STATS chooses", label="name", is_gauge=True)
HOST_SERIES = (
    _of_hosts("requests", "Requests sent to a host", "requests"),
    _of_hosts("responses", "Responses from a host", r"\d+"),
    _of_hosts("bytes", "Bytes from a host", "bytes"),
    _of_hosts("error_responses", "Responses from a host with the status 4xx or 5xx", r"[45]\d\d"),
    _of_hosts("exceptions", "Requests to a host that got no response", "exceptions"),
    _of_hosts("blocked", "Responses from a host that were taken for a block", "blocked"),
)
SERIES = (*(_of_stat(stat) for stat in CATALOGUE if stat.series), QUEUE, *HOST_SERIES, CHOSEN_STATS)

_PATTERNS = [(series, re.compile(series.stat, re.DOTALL)) for series in SERIES if series.stat]
# These spare the patterns a spider's own stats, of which there can be any number.
_BEGINNINGS = tuple(series.stat.partition("(")[0] for series, _ in _PATTERNS)


def read_series(stats: Mapping[Any, Any], chosen: tuple[str, ...] = (), *, queue: int | None = None) -> Readings:
    """Return the readings of a whole crawl. `chosen` has the prefixes of further stats."""
    readings: Readings = {series.name: {} if series.label else {"": 0} for series in SERIES}
    readings[QUEUE.name] = {} if queue is None else {"": queue}
    for key, value in list(stats.items()):  # a thread that logs may add one meanwhile
        if isinstance(key, str) and key.startswith(_BEGINNINGS) and _is_number(value):
            for name, label in _places_of(key):
                readings[name][label] = readings[name].get(label, 0) + value
        if chosen and isinstance(key, str) and key.startswith(chosen) and _is_number(value):
            readings[CHOSEN_STATS.name][as_text(redact(key))] = value
    return readings


def read_worker_series(stats: Mapping[Any, Any], chosen: tuple[str, ...] = ()) -> Readings:
    readings = read_series(stats, chosen)
    return {series.name: readings[series.name] for series in SERIES if series.by_worker}


def as_text(text: str) -> str:
    """Return a label as text, with lone surrogates escaped, since no output could encode them."""
    return text.encode(errors="backslashreplace").decode()


def _is_number(value: Any) -> bool:
    """Return whether a value is a number that stays finite as a float, in sums too. JSON has no infinity."""
    return type(value) in (int, float) and abs(value) < 1e300


@lru_cache(maxsize=16384)
def _places_of(key: str) -> list[tuple[str, str]]:
    matches = ((series, pattern.fullmatch(key)) for series, pattern in _PATTERNS)
    return [(series.name, as_text(match[1]) if series.label else "") for series, match in matches if match]
