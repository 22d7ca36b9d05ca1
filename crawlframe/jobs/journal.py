"""`StateJournal`: which unit of work made which change to `spider.state`. A checkpoint has only finished ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from time import monotonic
from typing import Any, NamedTuple

from crawlframe.frontier.codec import Codec
from crawlframe.jobs.outcome import Outcome
from crawlframe.jobs.statecopy import Change, StateCopy, glimpse, shows_in_glimpse, without

# A unit that has changed a value which an open unit changed before it is held back for this long at most.
PATIENCE_SECONDS = 10.0
# Comparing may take this share of the time, after a first allowance in seconds.
_SHARE = 0.03
_ALLOWANCE = 0.05


class _Entry(NamedTuple):
    time: float
    units: frozenset[Outcome]  # one of these made the changes. With none, they were made outside any unit
    changes: list[Change]


class StateJournal:
    """The state is compared with a copy whenever the code of a unit stops running.

    Where a large state makes that too slow, it is compared less often. The units that may have changed it meanwhile
    then count as finished only together.
    """

    def __init__(self, spider: Any, codec: Codec, commit: Callable[[Outcome], None]) -> None:
        self._spider = spider
        self._commit = commit
        self._copy = StateCopy(self._state() or {}, codec)
        self._entries: list[_Entry] = []
        self._open: set[Outcome] = set()  # the units in the entries or among the suspects that have not ended
        self._held: dict[Outcome, None] = {}  # those that have, in that order
        self._suspects: set[Outcome] = set()  # they have changed the glimpse since the last comparison
        self._begun: set[Outcome] = set()  # their callbacks have begun since then
        self._glimpse: Any = None  # of the state, while comparing has used up its time
        self._paid_at = 0.0  # when the comparisons so far will have had no more than their share

    def _state(self) -> dict[Any, Any] | None:
        state = getattr(self._spider, "state", None)
        return state if isinstance(state, dict) else None

    @property
    def is_used(self) -> bool:
        return bool(self._copy.content or getattr(self._spider, "state", None))

    def note(self, unit: Outcome | None, *, is_about_to_run: bool = False) -> None:
        """Put what has changed since the last call down to a unit. `is_about_to_run`: its callback comes next."""
        if not self.is_used or (state := self._state()) is None:
            return
        if self._glimpse is None:
            self._compare(state, unit)
        else:
            before, self._glimpse = self._glimpse, glimpse(state)
            if unit is not None and before != self._glimpse:
                self._suspect(unit)
            if monotonic() + _ALLOWANCE / _SHARE >= self._paid_at:
                self._compare(state, None)
        if is_about_to_run and unit is not None and self._glimpse is not None:
            self._begun.add(unit)
            self._open.add(unit)

    def _suspect(self, unit: Outcome) -> None:
        self._suspects.add(unit)
        self._open.add(unit)

    def _compare(self, state: dict[Any, Any], unit: Outcome | None) -> None:
        began = monotonic()
        if changes := self._copy.changes_in(state):
            if unit is not None:
                self._suspect(unit)
            if self._begun and not shows_in_glimpse(changes):
                self._suspects |= self._begun
            if self._suspects or self._entries:
                self._entries.append(_Entry(began, frozenset(self._suspects), changes))
        self._suspects.clear()
        self._begun.clear()
        ended = monotonic()
        self._paid_at = max(self._paid_at, began) + (ended - began) / _SHARE
        self._glimpse = glimpse(state) if self._paid_at > ended + _ALLOWANCE / _SHARE else None

    def _catch_up(self) -> None:
        if (state := self._state()) is not None:
            self._compare(state, None)

    def holds(self, unit: Outcome) -> bool:
        """Take note that a unit has ended. Return true if the journal commits it, now or later."""
        if unit.task is not None or unit in self._open:  # any other ends in the middle of what called for it
            self.note(unit)
        if unit not in self._open:
            return False
        self._open.remove(unit)
        if unit.handed_on:  # its successor is queued already
            return False
        self._held[unit] = None
        if not self._open and self._glimpse is None:
            self._release(set(), [])
        return True

    def release(self, *, is_closing: bool = False) -> None:
        """Commit the units that are held back and need not be."""
        if self.is_used:
            self._catch_up()
        self._release(*self._pending(self._open, 0 if is_closing else PATIENCE_SECONDS))

    def _release(self, pending: set[Outcome], entries: list[_Entry]) -> None:
        held, self._entries = self._held, entries
        self._held = {unit: None for unit in held if unit in pending}
        for unit in held:
            if unit not in pending:
                self._commit(unit)

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def committed_state(self, state: Any) -> Any:
        """Return the state without the changes of the units that are not committed."""
        if not (self._open or self._held) or not isinstance(state, dict):
            return state
        self._catch_up()
        _, entries = self._pending([*self._open, *self._held], 0)
        return without(state, [change for entry in entries for change in entry.changes])

    def _pending(self, units: Iterable[Outcome], patience: float) -> tuple[set[Outcome], list[_Entry]]:
        """Return these units and all that depend on them, with their entries in order.

        What `start()` changed is waited for without a limit: it is often a position, which is no counter.
        """
        of_unit: defaultdict[Outcome, list[int]] = defaultdict(list)
        followers: defaultdict[int, list[int]] = defaultdict(list)
        last: dict[tuple[Hashable, ...], int] = {}
        since = monotonic() - patience
        for number, entry in enumerate(self._entries):
            for unit in entry.units:
                of_unit[unit].append(number)
            is_awaited = entry.time > since or all(unit.task is None for unit in entry.units)
            for change in entry.changes:
                if change.path in last:
                    followers[last.pop(change.path)].append(number)
                if is_awaited:
                    last[change.path] = number
        pending, numbers = set(units), set()
        queue = [number for unit in pending for number in of_unit[unit]]
        while queue:
            if (number := queue.pop()) not in numbers:
                numbers.add(number)
                queue += followers[number]
                for unit in self._entries[number].units - pending:
                    pending.add(unit)
                    queue += of_unit[unit]
        return pending, [self._entries[number] for number in sorted(numbers)]
