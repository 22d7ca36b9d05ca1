"""The parts of the dashboard's state, as JSON: the summary, the hosts and the workers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from crawlframe._internal.wording import counted
from crawlframe.downloadermiddlewares.stats import failed_attempts
from crawlframe.monitor.series import HOST_SERIES, Readings
from crawlframe.monitor.view import Snapshot
from crawlframe.summary import Case, Ending
from crawlframe.summary.health import labels, percent
from crawlframe.summary.text import case_text, headline, output_text

Json = dict[str, Any]

_MOST_HOSTS = 250
_MOST_FAILING = 100
_RECENT_SECONDS = 60
SILENT_SECONDS = 5.0


def summary(ending: Ending) -> Json:
    """Return what the summary says, in its words, with no line left out."""
    fields = ("outcome", "exit_status", "problem", "seconds", "pages", "items", "errors", "warnings")
    return {field: getattr(ending, field) for field in fields} | {
        "headline": headline(ending),
        "is_bad": ending.outcome.is_bad,
        "outputs": list(map(output_text, ending.outputs)),
        "failures": _cases(ending.failures),
        "left_out": _cases(ending.left_out),
        "fields": [
            {
                "name": label,
                "filled": field.filled,
                "items": field.items,
                "rate": field.rate,
                "shown": percent(field.rate),
            }
            for label, field in zip(labels(ending.fields), ending.fields, strict=True)
        ],
    }


def _cases(cases: Sequence[Case]) -> list[Json]:
    return [{"text": case_text(case), "example": case.example} for case in cases]


def summary_series(ending: Ending) -> Readings:
    """Return the summary's figures, for the charts. The errors are labelled by their kind."""
    errors: dict[str, float] = {}
    for case in ending.failures:
        errors[case.kind] = errors.get(case.kind, 0) + case.times
    return {"pages": {"": ending.pages}, "items": {"": ending.items}, "errors": errors}


def hosts(total: Readings) -> Json:
    """Return the busiest hosts, their number, and the requests that some process has not counted by host."""
    columns = {series.name.removeprefix("host_"): total[series.name] for series in HOST_SERIES}
    names = {name for values in columns.values() for name in values}
    rows: list[Json] = [
        {"name": name} | {column: values.get(name, 0) for column, values in columns.items()} for name in names
    ]
    return {
        "rows": sorted(rows, key=lambda row: (-row["requests"], row["name"]))[:_MOST_HOSTS],
        "count": len(rows),
        "uncounted": total["requests"][""] - sum(columns["requests"].values()),
    }


class FailingHosts:
    """The attempts that have failed, by host and cause, with the time at which each count last rose."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], Json] = {}
        self._now = 0.0

    def follow(self, stats: Mapping[Any, Any], now: float) -> None:
        """Note which counts have risen. What the first reading finds is from earlier runs, and has no time."""
        before, self._rows = self._rows, {}
        for host, cause, times, example in failed_attempts(stats):
            row = before.get((host, cause))
            if row is None or row["times"] != times:
                text, time = f"{counted(times, 'attempt')} {_in_words(cause)}", now if self._now else None
                row = {"host": host, "cause": cause, "times": times, "text": text, "example": example, "time": time}
            self._rows[host, cause] = row
        self._now = now

    def described(self) -> Json:
        """Return the rows, those failing now first. Their causes take turns, so none pushes out another."""
        rows = [row | {"is_recent": self._now - (row["time"] or 0) < _RECENT_SECONDS} for row in self._rows.values()]
        turns = Counter[str]()
        for row in sorted(rows, key=lambda row: (not row["is_recent"], -row["times"])):
            row["turn"] = turns[row["cause"]] = turns[row["cause"]] + 1
        rows.sort(key=lambda row: (not row["is_recent"], row["turn"], -row["times"]))
        return {"rows": rows[:_MOST_FAILING], "count": len(rows)}


def _in_words(cause: str) -> str:
    return "taken for a block" if cause == "blocked" else f"with status {cause}" if cause.isdigit() else f"with {cause}"


class Workers:
    """The workers' rows. Silence is measured in readings, since this process may itself have been held up."""

    def __init__(self, seconds_between_readings: float) -> None:
        self._step = seconds_between_readings
        self._pulses: dict[str, float | None] = {}
        self._silences = defaultdict[str, float](float)

    def follow(self, snapshot: Snapshot) -> None:
        pulses = {name: life.pulse for name, life in snapshot.lives.items()}
        silent = [name for name, pulse in pulses.items() if pulse is not None and pulse == self._pulses.get(name)]
        self._silences = defaultdict(float, {name: self._silences[name] + self._step for name in silent})
        self._pulses = pulses

    def described(self, snapshot: Snapshot, *, expects_pulses: bool) -> list[Json]:
        rows = []
        for name, readings in sorted(snapshot.workers.items()):
            life, levels, silence = snapshot.lives[name], readings["log_messages"], self._silences[name]
            is_silent = expects_pulses and silence >= SILENT_SECONDS
            rows.append(
                {
                    "name": name,
                    "is_gone": life.is_gone,
                    "is_silent": is_silent,
                    "trouble": f"has not answered for {silence:.0f} s" if is_silent else life.death,
                    **{column: readings[column][""] for column in ("responses", "response_bytes", "items")},
                    "logged_errors": levels.get("ERROR", 0) + levels.get("CRITICAL", 0),
                }
            )
        return rows
