"""The examples of one query: what it gave in the baseline, paired with the same pages and rows as they are now."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from crawlframe.history.repair.content import ELEMENT, Found, Scope, align, is_number, key_of, number_key
from crawlframe.history.repair.source import Query
from crawlframe.history.repair.steps import Element, steps_of
from crawlframe.history.repair.trace import LINKS, Call, Trace

_T = TypeVar("_T")

_SAMPLE_LABELS = 2000  # about so many are consulted to choose among selectors. The chosen one must then agree on all
_SAMPLE_EXAMPLES = 8  # but never fewer examples


class Kind(Enum):
    """What a spider wants of a query."""

    VALUES = "value"
    LINKS = "link"
    ELEMENTS = "element"  # it reads their attributes or their markup
    ROWS = "row"  # it puts further queries to them


class Value(NamedTuple):
    """A result, with the keys by which it is known. Those of an element are of its contents."""

    found: Found
    keys: frozenset[str]


@dataclass(eq=False)
class Example:
    """A page or a row on both nights. `labels` are what the query gave in the baseline, in `call`."""

    call: Call
    old: Scope
    new: Scope
    context: Call  # the same call now
    labels: list[Value] = field(default_factory=list)
    unused: frozenset[str] = frozenset()  # the links that the query gave and the spider did not follow


class Baseline:
    """The replay of the baseline, from which each query's examples are taken."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.contexts = {call.context.root for calls in trace.calls.values() for call in calls}

    def results(self, query: Query, call: Call) -> list[Found]:
        return self.trace.scope_of(call).find(query.text, query.is_css, call.variables)

    @cached_property
    def used(self) -> dict[str, set[str]]:
        """For each page, the keys of the texts that the spider has read there or given for it."""
        used = defaultdict(set)
        for page, outputs in self.trace.outputs.items():
            used[page] = {key for _, text in outputs for key in (text, key_of(text))}
        for query, calls in self.trace.calls.items():
            for call in calls:
                texts = (each for each in self.results(query, call) if each.part != ELEMENT)
                used[call.page].update(*map(self.trace.scope_of(call).keys, texts))
        return used


class Examples:
    """All the examples of a query. With `takes_first`, the spider heeds only the first result of each call."""

    def __init__(self, query: Query, baseline: Baseline, now: Trace, *, takes_first: bool = False) -> None:
        self.query, self.takes_first = query, takes_first
        self._baseline = baseline
        self.matches: dict[tuple[Scope, Example, tuple[Found, ...]], Any] = {}  # many selectors give the same results
        self.all = list(self._paired(baseline.trace, now))
        results = [baseline.results(query, example.call) for example in self.all]
        self.parts = {found.part for each in results for found in each}
        self.is_single = all(len({found.element for found in each}) < 2 for each in results)
        self.kind = self._kind(results)
        self.field = LINKS if self.kind is Kind.LINKS else self._field(results)
        for example, found in zip(self.all, results, strict=True):
            self._label(example, found)
        self.labelled = [example for example in self.all if example.labels]
        self.sample = self._sample()
        steps = steps_of(query.text, query.is_css)
        self.tails = steps.tails() if steps else []  # a redesign often changes only the frame around the content

    def _sample(self) -> list[Example]:
        """Return all examples or, of a query with many results such as a page's whole text, some smaller ones."""
        by_size = sorted(self.labelled, key=lambda example: len(example.labels))
        if sum(len(example.labels) for example in by_size) <= _SAMPLE_LABELS:
            return self.all
        small = [each for each in by_size if len(each.labels) * _SAMPLE_EXAMPLES <= _SAMPLE_LABELS * 2]
        small = max(small, by_size[:_SAMPLE_EXAMPLES], key=len)
        most = len(small) * _SAMPLE_LABELS // sum(len(example.labels) for example in small)
        chosen = set(spread(small, max(most, _SAMPLE_EXAMPLES)))
        return [example for example in self.all if example in chosen or not example.labels]

    def _paired(self, *traces: Trace) -> Iterator[Example]:
        pages: dict[str, tuple[dict[Scope, Call], dict[Scope, Call]]] = defaultdict(lambda: ({}, {}))
        for night, trace in enumerate(traces):
            for call in trace.calls[self.query]:
                pages[call.page][night][trace.scope_of(call)] = call  # of two calls on one scope, the last is kept
        for was, now in pages.values():
            olds, news = list(was), list(now)
            if len(olds) == len(news) == 1:
                pairs = {0: 0}
            else:
                pairs = align([each.atoms(each.root) for each in olds], [each.atoms(each.root) for each in news])
            for before, after in sorted(pairs.items()):
                yield Example(was[olds[before]], olds[before], news[after], now[news[after]])

    def _kind(self, results: list[list[Found]]) -> Kind:
        if any(each.part == ELEMENT and each.element in self._baseline.contexts for found in results for each in found):
            return Kind.ROWS
        followed = stored = 0
        for example, found in zip(self.all, results, strict=True):
            if not (links := _links(example.old, found, example.call)):
                continue
            fields = {text for name, text in self._baseline.trace.outputs[example.call.page] if name != LINKS}
            followed += not self._followed(example).isdisjoint(links)
            stored += any(url in fields or link.text in fields for url, link in links.items())
        if followed and followed * 2 >= stored:  # a field's link may be one that another query has the spider follow
            return Kind.LINKS
        return Kind.ELEMENTS if ELEMENT in self.parts else Kind.VALUES

    def _followed(self, example: Example) -> set[str]:
        return {text for name, text in self._baseline.trace.outputs[example.call.page] if name == LINKS}

    def _field(self, results: list[list[Found]]) -> str | None:
        """Return the field whose values are most like the results, if there is one."""
        likeness: dict[str, float] = defaultdict(float)
        for example, found in zip(self.all, results, strict=True):
            if not found or self.kind is Kind.ROWS:
                continue
            first, whole = found[0], key_of("".join(each.text for each in found))
            keys = example.old.atoms(first.element) if first.part == ELEMENT else example.old.keys(first)
            best: dict[str, float] = defaultdict(float)
            for name, text in self._baseline.trace.outputs[example.call.page]:
                key = key_of(text)
                is_same = key == whole or keys & {key, text} or (is_number(text) and number_key(text) in keys)
                best[name] = max(best[name], 1 if is_same else len(key) / len(whole) if whole and key in whole else 0)
            for name, share in best.items():
                likeness[name] += share
        beside = self._baseline.trace.source.words_beside(self.query)
        alike = (name for name in likeness if likeness[name])
        return max(alike, key=lambda name: likeness[name] * (1 + 2 * (name in beside)), default=None)

    def _label(self, example: Example, found: list[Found]) -> None:
        scope, page = example.old, example.call.page
        values = self.read(example, scope, found)
        if self.kind is Kind.LINKS:
            followed = self._followed(example)
            example.unused = frozenset(url for value in values for url in value.keys - followed)
            example.labels = [value for value in values if value.keys <= followed]
        elif self.kind is Kind.VALUES:
            cleaned = [text for name, text in self._baseline.trace.outputs[page] if name == self.field]
            numbers = {number_key(text) for text in cleaned if is_number(text)}
            for value in values:
                whole, number = key_of(value.found.text), number_key(value.found.text)
                inside = max((key for key in map(key_of, cleaned) if key in whole), key=len, default=whole)
                keys = {scope.key(value.found), whole, inside, *([number] if number and number in numbers else ())}
                example.labels.append(Value(value.found, frozenset(keys)))
        else:
            read = (Value(found, keys & self._baseline.used[page] or keys) for found, keys in values)
            example.labels = [value for value in read if value.keys]

    def read(self, example: Example, scope: Scope, found: list[Found]) -> list[Value]:
        """Return what the spider would take from some results in one of an example's scopes."""
        found = found[:1] if self.takes_first else found
        if self.kind is Kind.LINKS:
            links = _links(scope, found, example.call).items()
            return [Value(link, frozenset([url])) for url, link in links if url not in example.unused]
        if self.kind is Kind.VALUES:
            return [Value(each, frozenset(scope.keys(each))) for each in found]
        return [Value(each, scope.atoms(each.element)) for each in found]


def spread(things: Sequence[_T], most: int) -> list[_T]:
    """Return at most that many of some things, evenly from the first to the last."""
    return [things[number * len(things) // most] for number in range(most)] if len(things) > most else list(things)


def _links(scope: Scope, results: list[Found], call: Call) -> dict[str, Found]:
    """Return the first link to each URL among some results or, for a link extractor, inside them."""
    links: dict[str, Found] = {}
    for found in results:
        inside: list[Element] = [found.element] if call.extractor is None else found.element.iter("a", "area")
        for element in inside if found.part in (ELEMENT, "@href") else ():
            if (href := element.get("href")) is not None:
                url = scope.absolute(href)
                if call.extractor is None or call.extractor.matches(url):
                    links.setdefault(url, Found(element, "@href", href))
    return links
