"""One repair from start to end: which queries are broken, their successors, and the proof by a replay."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from crawlframe._internal.waiting import taskless
from crawlframe._internal.wording import counted, one_line, printable
from crawlframe.history import History, HistoryError
from crawlframe.history.repair.content import ELEMENT
from crawlframe.history.repair.evidence import AGREEMENT, Evidence
from crawlframe.history.repair.examples import Baseline, Example, Examples, Kind, spread
from crawlframe.history.repair.replays import Replays
from crawlframe.history.repair.search import Declined, find_successor
from crawlframe.history.repair.source import Query, Source
from crawlframe.history.repair.trace import LINKS, Answer, Call, Trace
from crawlframe.replay.player import BasePlayer
from crawlframe.selector import Selector, SelectorList
from crawlframe.settings import Settings
from crawlframe.spiders import Spider

Values = Counter[tuple[str, str]]  # of one field, by page and value
Changes = dict[tuple[str, str], tuple[list[str], list[str]]]  # the old and the new values, by page and field

_TRIAL_PAGES = 6  # on which it is tried out what a query's results do to the spider's output
_NO_QUERY = Query("", False)


@dataclass
class Repair:
    """What a repair has found. `source` has the edits, which are to be saved only if there are no `problems`."""

    heading: str
    source: Source
    repaired: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        parts = [self.heading], list(self.source.diff()), self.repaired, self.notes, self.problems
        text = "\n\n".join("\n".join(part) for part in parts if part)
        return re.sub(r"[^\t\n]+", lambda run: printable(run[0]), text)


class Repairer(BasePlayer):
    """A crawl that runs the replays of one repair, and leaves the result in `repair`."""

    repair: Repair | None = None

    def __init__(
        self, spidercls: type[Spider], settings: Settings, history: History, arguments: Mapping[str, Any]
    ) -> None:
        super().__init__(spidercls, settings)
        latest = history.run()
        if (baseline := history.baseline(before=latest.number)) is None:
            raise HistoryError(f"A repair needs a good run before the latest, and run {latest.number} has none")
        self._replays = Replays(baseline, latest, settings, arguments, lambda: self.engine.running)
        self._source = Source.of(spidercls)

    @taskless
    async def drive(self) -> None:
        self.repair = await _Work(self._replays, self._source).run()


class _Work:
    """The state of one repair. `_before` is the trace of the baseline, and `now` always one of the latest run."""

    def __init__(self, replays: Replays, source: Source) -> None:
        self._replays, self._original = replays, source
        pages = counted(len(replays.chosen), "page")
        heading = f"Compared {pages} of run {replays.latest.number} with the baseline, run {replays.baseline.number}."
        self._repair = Repair(heading, source)
        self._files: set[str] = set()  # to load anew for each replay
        self._unsteady: set[str] = set()  # the fields that differ from one replay to the next, such as a time
        self._postponed: set[str] = set()  # the broken fields of which the latest run has too few pages
        self._trials: dict[frozenset[str], Collection[str]] = {}

    async def run(self) -> Repair:
        replays, repair = self._replays, self._repair
        self._before = await replays.play(replays.baseline, Trace(self._original))
        self._files |= self._before.callers
        self._baseline = Baseline(self._before)
        self._unsteady = {name for _, name in await self._changes(_NO_QUERY, _unchanged)}
        now = await self._play_latest()
        self._unrepaired = _by_field(now)
        examined = set()
        # A row's query comes before those that are put to the row, and an exception hides those after it.
        while query := next((each for each in now.calls if each in self._before.calls and each not in examined), None):
            examined.add(query)
            if (kind := await self._examine(query, now)) and (kind in (Kind.ROWS, Kind.LINKS) or now.errors):
                now = await self._play_latest()
        self._prove(await self._play_latest() if repair.repaired else now)
        if replays.unreached:
            callbacks = ", ".join(replays.unreached)
            repair.notes.append(f"Run {replays.latest.number} has no page for {callbacks}. Crawl again to check those.")
        if self._postponed:
            fields = ", ".join(sorted(self._postponed))
            few = f"Run {replays.latest.number} has too few of the baseline's pages to repair {fields}."
            if repair.repaired:
                repair.notes.append(f"{few} Crawl again with the links repaired, and then repair again.")
            else:
                repair.problems.append(few)
        if not (repair.repaired or repair.problems or replays.latest.is_good):
            repair.problems.append(f"Run {replays.latest.number} is not good, but these pages show no broken query.")
        return repair

    async def _play_latest(self) -> Trace:
        return await self._replays.play(self._replays.latest, Trace(self._repair.source), self._files)

    async def _trial_pages(self, examples: Iterable[Example]) -> Collection[str]:
        """Return a few pages of some examples to experiment on, or all if the spider needs the others for them."""
        few = frozenset(spread(list(dict.fromkeys(example.call.page for example in examples)), _TRIAL_PAGES))
        if few not in self._trials:
            self._trials[few] = () if await self._changes(_NO_QUERY, _unchanged, few) else few
        return self._trials[few]

    async def _changes(self, query: Query, answer: Answer, only: Collection[str] = ()) -> Changes:
        """Replay the baseline with other answers to one query. Return the old and new values that differ by that."""
        trace = Trace(self._original, (query, answer))
        await self._replays.play(self._replays.baseline, trace, self._files, only)
        changes: Changes = defaultdict(lambda: ([], []))
        for page in only or self._before.outputs:
            old, new = (each.outputs.get(page, Counter()) for each in (self._before, trace))
            for side, values in enumerate((old - new, new - old)):
                for name, text in values:
                    if name not in self._unsteady:
                        changes[page, name][side].append(text)
        return changes

    async def _examine(self, query: Query, now: Trace) -> Kind | None:
        """Repair a query if it is broken. Return its kind if that has been done."""
        examples = Examples(query, self._baseline, now)
        if not examples.labelled or (own := Evidence(examples, query.text, examples.all)).share == 1:
            return None
        readings = [examples]
        pages = await self._trial_pages(examples.labelled)
        if examples.kind is not Kind.ROWS and not await self._changes(query, _with_one_more, pages):
            # Where the spider took the first of many, the same many are a surer successor than any other first.
            first = Examples(query, self._baseline, now, takes_first=True)
            readings = [first] if examples.is_single else [examples, first]
            examples, own = first, Evidence(first, query.text, first.all)
        if not own.is_broken():
            return None
        as_now = _answers(query, query.text, examples.all)
        if not (harm := await self._changes(query, as_now, pages) or await self._changes(query, as_now)):
            return None  # the spider has another way to these values, or does not use them
        if all(name != LINKS and page in self._replays.scarce for page, name in harm):
            self._postponed |= {name for _, name in harm}
            return None
        what = examples.field or ("the rows" if examples.kind is Kind.ROWS else "a query")
        subject = f"{what} ({self._original.where(query) or 'built by the program'}): {query.text}"
        repair = self._repair
        try:
            found = await self._successor(*readings)
            repair.source = self._with(query, found)
        except Declined as reason:
            repair.problems.append(f"Cannot repair {subject} agrees on {own}, and {reason}.")
            return None
        self._files |= repair.source.edited.keys()
        (example, _), value = next(iter(found.agreed.items()))
        shown = "" if value.found.part == ELEMENT else f" {one_line(value.found.text, 60)!r} on"
        repair.repaired += [
            f"{subject} -> {found.text}",
            f"  agrees on {found}, and the old query on {len(own.agreed):,}. See{shown} {example.new.url}",
        ]
        return examples.kind

    async def _successor(self, examples: Examples, *others: Examples) -> Evidence:
        """Return the successor for some examples or, if that is declined, for the next of `others`."""
        try:
            return await find_successor(examples, self._original.quote_for(examples.query), self._difference)
        except Declined:
            if not others:
                raise
        return await self._successor(*others)

    def _with(self, query: Query, found: Evidence) -> Source:
        try:
            return self._repair.source.replacing(query, found.text)
        except ValueError:
            raise Declined(f"{found.text} agrees on {found}, but no one string in the source can take it") from None

    async def _difference(self, evidence: Evidence) -> str | None:
        """Return how the spider's output changes if it gets the old values in their new form, as in `9 EUR`."""
        if evidence.examples.kind in (Kind.LINKS, Kind.ROWS):
            return None
        query, is_text = evidence.examples.query, evidence.examples.kind is Kind.VALUES
        same = [
            match.example
            for match in evidence.matches
            if match.is_exact
            and (is_text or all(match.example.labels[a].keys <= match.values[b].keys for a, b in match.pairs.items()))
        ]
        answer = _answers(query, evidence.text, same)
        if all(SelectorList(answer(each.call)).getall() == each.call.results.getall() for each in same):
            return None
        for (page, name), values in (await self._changes(query, answer)).items():
            was, now = (repr(each[0][:60]) if each else "nothing" for each in values)
            return f"the spider then gives {now} for {name} in place of {was}, on {page}"
        return None

    def _prove(self, now: Trace) -> None:
        """Compare the edited spider's output with the baseline's, and note each shortfall as a problem."""
        repair, new = self._repair, _by_field(now)
        if repair.problems:
            return
        excused = self._before.errors.keys() | (self._replays.scarce if self._postponed else set())
        errors = [(page, error) for page, error in now.errors.items() if page not in excused]
        for page, error in errors[:1]:
            repair.problems.append(f"The spider fails on {counted(len(errors), 'page')}, such as {page}: {error}")
        for name, old in _by_field(self._before).items():
            if name not in self._unsteady | self._postponed and not errors:
                repair.problems += self._shortcomings(name, old, new[name])

    def _shortcomings(self, name: str, old: Values, new: Values) -> Iterator[str]:
        agreed, was, now = (old & new).total(), old.total(), new.total()
        figures = f"{name}: the spider gives {counted(now, 'value')}, with {agreed:,} of the baseline's {was:,}"
        is_constant = len({text for _, text in new}) == 1 and len({text for _, text in old}) > 2
        if new != self._unrepaired[name]:
            if agreed < AGREEMENT * max(was, now):
                yield f"Cannot prove {figures}."
            else:
                self._repair.notes.append(f"Replayed {figures}.")
        elif now < AGREEMENT * was or is_constant:
            yield f"Cannot repair {figures}, and no query that is left shows why."
        elif agreed < AGREEMENT * was:
            self._repair.notes.append(f"Left {figures}. Its markup is as it was.")


def _by_field(trace: Trace) -> dict[str, Values]:
    fields: dict[str, Values] = defaultdict(Counter)
    for page, outputs in trace.outputs.items():
        for (name, text), count in outputs.items():
            fields[name][page, text] = count
    return fields


def _unchanged(call: Call) -> list[Any]:
    return call.results


def _with_one_more(call: Call) -> list[Any]:
    """Answer with a further result, which changes nothing if the spider takes only the first."""
    extra = Selector(text='<a href="/one-more-987">one more 987</a>').css("a")
    is_element = any(hasattr(each.root, "tag") for each in call.results)
    return [*call.results, *(extra if is_element else extra.css("::attr(href)"))] if call.results else []


def _answers(query: Query, text: str, examples: list[Example]) -> Answer:
    """Return what answers the calls of some examples with a selector's results on the new pages."""
    contexts = {(example.call.page, example.call.number): example.context for example in examples}

    def answer(call: Call) -> list[Any]:
        if (now := contexts.get((call.page, call.number))) is None:
            return call.results
        return now.context.css(text) if query.is_css else now.context.xpath(text, **now.variables)

    return answer
