"""What a replay has found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from crawlframe._internal.wording import counted, printable
from crawlframe.redaction.redactor import HIDDEN
from crawlframe.replay.differences import Difference

_MOST_PAGES = 20
_MOST_LINES = 30


@dataclass
class Result:
    """The outcome for one page. `fault` says why it could not be replayed, and `frames` where its callback raised."""

    path: Path
    url: str = ""
    callback: str = ""
    differences: list[Difference] = field(default_factory=list)
    fault: str = ""
    has_raised: bool = False
    frames: Sequence[str] = ()
    is_accepted: bool = False

    def lines(self) -> Iterator[str]:
        if self.fault:
            yield printable(f"Cannot replay {self.path}: {self.fault}")
            return
        yield printable(f"{self.url} ({self.callback}), in {self.path}")
        yield from (f"  {line}" for difference in self.differences for line in difference.lines())
        if any("error" in (difference.new or ()) for difference in self.differences):
            yield from (f"    {printable(line)}" for line in self.frames)


@dataclass
class Report:
    """The results of a replay: one for each page, unless it was cut short."""

    expected: int = 0
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def changed(self) -> list[Result]:
        return [result for result in self.results if result.differences]

    @property
    def broken(self) -> list[Result]:
        return [result for result in self.results if result.fault]

    @property
    def passed(self) -> bool:
        is_whole = len(self.results) == self.expected
        return is_whole and not self.broken and all(result.is_accepted for result in self.changed)

    def text(self, *, verbose: bool = False) -> str:
        """Return the report as text. Unless `verbose`, a long one is cut."""
        lines = list(map(printable, self.notes))
        for results in (self.broken, self.changed):
            for result in results if verbose else results[:_MOST_PAGES]:
                own = list(result.lines())
                is_long = not verbose and len(own) > _MOST_LINES
                lines += (
                    [*own[:_MOST_LINES], f"  and {len(own) - _MOST_LINES} more lines. -v shows them"]
                    if is_long
                    else own
                )
                lines.append("")
            if not verbose and len(results) > _MOST_PAGES:
                lines += [f"And {len(results) - _MOST_PAGES} more pages. -v shows them", ""]
        return "\n".join([*lines, *self._summary()])

    def _summary(self) -> Iterator[str]:
        same = [result for result in self.results if not (result.differences or result.fault)]
        counts = {
            "unchanged": len(same),
            "changed": len(self.changed),
            "could not be replayed": len(self.broken),
            "not reached": self.expected - len(self.results),
        }
        parts = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
        yield f"{counted(self.expected, 'recorded page')}: {parts}"
        if raising := sum(result.has_raised for result in same):
            yield f"On {raising} of the unchanged, the callback raises as it did when recorded"
        if accepted := sum(result.is_accepted for result in self.results):
            yield f"Accepted: {accepted} rewritten"
        elif self.changed:
            if any(
                HIDDEN in str(change)
                for result in self.changed
                for each in result.differences
                for change in each.changes
            ):
                yield f"{HIDDEN} stands for a credential, which the recording does not hold"
            yield "If the change is meant, keep it with --accept. If a field varies, leave it out with --ignore FIELD"
