"""Finding the successor of a broken query: proposing selectors where its old values are now, and choosing one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from functools import lru_cache
from math import inf

from crawlframe.history.repair.content import (
    ALL_TEXT,
    ELEMENT,
    STRING,
    TEXT,
    TRIMMED,
    Found,
    is_struck_out,
    key_of,
    text_of,
)
from crawlframe.history.repair.evidence import AGREEMENT, Evidence, Spot, is_same_place
from crawlframe.history.repair.examples import Example, Examples, Kind, Value, spread
from crawlframe.history.repair.selectors import Writer, names_of, words_in
from crawlframe.history.repair.steps import Element

_PROBES = 9  # examples that propose selectors, and sort them into groups before all are consulted
_LABELS = 3  # of each of those
_PLACES = 12  # of each label
_SPARES = 12  # of the selectors that the first three of those examples do not tell apart
_RIVAL = 1 / 3  # a selector with this much of the best one's agreement may be the right one, whose values have changed
_OTHER_PART = 2.0  # the cost of taking, say, an attribute where the text was taken
_HEADING = re.compile(r"h[1-6]")


class Declined(Exception):
    """No successor can be proved. The message says why."""


async def find_successor(
    examples: Examples, quote: str, difference: Callable[[Evidence], Awaitable[str | None]]
) -> Evidence:
    """Return the one selector that the pages bear out, or raise Declined.

    `difference` returns how the spider's output would change with a selector's results in place of the old ones.
    """
    costs = _proposals(examples, quote)
    groups = [each for each in _groups(examples, costs) if each.agreed]
    if not groups:
        raise Declined("too few of its old values are on the new pages")
    groups.sort(key=lambda each: (each.likeness(), _kept_roles(each), -costs[each.text]), reverse=True)
    excluded = _exclusions(groups)
    objections = []
    for each in groups:
        whole, objection = each, excluded.get(each) or each.objection() or _lack_of_proof(each)
        if objection is None:
            whole = Evidence(examples, each.text, examples.all)
            objection = whole.objection() or await difference(whole)
        if objection is None:
            others = [] if each.is_sure() else [other for other in groups if other not in excluded]
            if rival := _rival(each, others, list(excluded)):
                raise Declined(f"the pages cannot tell {each.text} ({each}) from {rival.text} ({rival})")
            return whole
        objections.append(f"the best selector, {each.text}, agrees on {whole}, but {objection}")
    raise Declined(objections[0])


def _probes(examples: Examples) -> list[Example]:
    """Return a few examples with different labels, on which selectors are proposed and first tried."""
    labelled = [example for example in examples.sample if example.labels]
    by_label = {example.labels[0].keys: example for example in labelled}
    probes = dict.fromkeys([*spread(list(by_label.values()), _PROBES), *spread(labelled, 3)])
    return sorted(probes, key=lambda example: len(example.new.index))  # the small ones are the quickest to ask


def _proposals(examples: Examples, quote: str) -> dict[str, float]:
    """Return the selectors that lead to the old values, with their costs."""
    query = examples.query
    hints = words_in(f"{examples.field if examples.kind is not Kind.LINKS else ''} {query.text}") - {"text", "attr"}
    is_relative = any(example.new.root.getparent() is not None for example in examples.all)
    writer = Writer(query.is_css, is_relative, quote, hints)
    wanted = ALL_TEXT if re.search(r"(\s\*?::text|//text\(\))\s*\Z", query.text) else min(examples.parts)
    costs: dict[str, float] = {}
    votes: Counter[str] = Counter()
    probes = _probes(examples)
    for example in probes:
        own: dict[str, float] = {}
        for element, part in dict.fromkeys(_places(examples, example, wanted)):
            tails = [tail for tail in examples.tails if example.new.reaches(tail, element)]
            for text, cost in writer.queries(element, part, example.new.root, tails):
                own[text] = min(cost + _OTHER_PART * (part != wanted), own.get(text, inf))
        costs |= own
        votes.update(own.keys())
    least = len(probes) // 4  # what only one page proposes holds something of that page's own
    return {text: cost for text, cost in costs.items() if votes[text] >= least and text.endswith(query.suffix)}


def _places(examples: Examples, example: Example, wanted: str) -> Iterator[tuple[Element, str]]:
    """Return where the labels of an example are now."""
    scope = example.new
    for label in spread(example.labels, _LABELS):
        keys = sorted((key for key in label.keys if key in scope.index), key=lambda key: (len(scope.index[key]), key))
        places = [found for key in keys[:_LABELS] for found in scope.index[key][:_PLACES]]
        if examples.kind is Kind.LINKS:
            yield from ((found.element, wanted) for found in places if found.part == "@href")
        elif examples.kind is not Kind.VALUES:
            for found in places[:_PLACES]:
                around = (found.element, *found.element.iterancestors())
                yield from ((each, ELEMENT) for each in around[: around.index(scope.root) + 1][:8])
        else:
            is_text = wanted in (TEXT, ALL_TEXT) or wanted.startswith("@")
            yield from ((found.element, found.part if is_text or found.part != TEXT else wanted) for found in places)
            texts = {*label.keys, key_of("".join(each.found.text for each in example.labels))}
            wholes = [each for key in sorted(texts) for each in scope.by_whole_text.get(key, ())[-_PLACES:]]
            if wanted == ALL_TEXT:
                wholes += [each for found in places[:_LABELS] for each in list(found.element.iterancestors())[:4]]
            parts = (ALL_TEXT, TRIMMED) if is_text else (STRING, TRIMMED)
            yield from ((element, part) for element in wholes for part in parts)


def _groups(examples: Examples, costs: dict[str, float]) -> Iterator[Evidence]:
    """Return the evidence for the cheapest of each group of selectors that the pages do not tell apart."""
    probes, texts = _probes(examples), sorted(costs, key=lambda text: (costs[text], text))
    first = _split(examples, texts, probes[:3]).items()
    texts = [text for each, group in first if each.share >= _RIVAL / 4 for text in group[:_SPARES]]
    empty = [example for example in examples.all if not example.labels]
    groups = _split(examples, sorted(texts, key=lambda text: (costs[text], text)), probes + empty[:2])
    waiting: list[list[str]] = []
    places: set[tuple[Element, str]] = set()
    for each in sorted(groups, key=lambda each: -each.share):
        own = {value.found[:2] for value in each.agreed.values()}
        # One that agrees little, and only where a better one does, can neither win nor be a rival.
        if each.share >= AGREEMENT or (each.share >= _RIVAL / 2 and not own <= places):
            waiting.append(groups[each])
            places |= own
    seen = set()
    while waiting:
        best, *others = waiting.pop(0)
        evidence = Evidence(examples, best)
        if evidence.signature() not in seen:
            seen.add(evidence.signature())
            yield evidence
        if evidence.share >= AGREEMENT / 2 and others:  # where it fails, the others may do better
            failures = [match.example for match in evidence.matches if not match.is_exact or not match.is_single]
            parts = _split(examples, [best, *others], spread(failures, _PROBES)).values()
            waiting += [part for part in parts if part[0] != best]


def _split(examples: Examples, texts: list[str], probes: list[Example]) -> dict[Evidence, list[str]]:
    """Return the selectors in groups that give the same on some examples, by the evidence for the first of each."""
    groups: dict[object, tuple[Evidence, list[str]]] = {}
    for text in texts:
        evidence = Evidence(examples, text, probes)
        groups.setdefault(evidence.signature(), (evidence, []))[1].append(text)
    return dict(groups.values())


def _exclusions(groups: list[Evidence]) -> dict[Evidence, str]:
    """Return the selectors that find the wrong thing, with the reason. Another way to that thing is as wrong."""
    excluded = {each: reason for each in groups if not each.is_sure() and (reason := _exclusion(each))}
    for known, reason in list(excluded.items()):
        places = {value.found for value in known.agreed.values()}
        for each in groups:
            if not each.is_sure() and all(value.found in places for value in each.agreed.values()):
                excluded.setdefault(each, reason)
    return excluded


def _exclusion(evidence: Evidence) -> str | None:
    """Return why a selector finds only a copy of the value, such as a struck-out price, or None."""
    labels = [example.labels[number].found for example, number in evidence.agreed]
    struck = sum(is_struck_out(value.found.element) for value in evidence.agreed.values())
    if struck * 2 > len(labels) and not any(is_struck_out(label.element) for label in labels):
        return "that text is struck out"
    before = Evidence(evidence.examples, evidence.text, in_baseline=True).agreed.items()
    twins = sum(not is_same_place(example.labels[number].found, value.found) for (example, number), value in before)
    return "that is a copy which was there before, beside the real one" if twins * 2 >= len(labels) else None


def _lack_of_proof(evidence: Evidence) -> str | None:
    """Return an objection if the values are few or alike, unless the new markup has the old name for them."""
    if not evidence.is_thin():
        return None
    field = words_in(evidence.examples.field or "") if evidence.examples.kind is not Kind.LINKS else set()
    for (example, number), value in evidence.agreed.items():
        old, new = example.labels[number].found, value.found
        has_same_words = evidence.examples.kind is Kind.LINKS and _words(old) == _words(new) != ""
        if evidence.share < 1 or not (has_same_words or (names_of(old.element) | field) & names_of(new.element)):
            return "so few different values could agree by chance"
    return None


def _words(link: Found) -> str:
    return key_of(text_of(link.element))


@lru_cache(maxsize=2**12)
def _role(found: Found) -> tuple[object, ...]:
    """Return what a reader sees of a result apart from its value: whether it is shown, as a heading, or as a link."""
    around = (found.element, *found.element.iterancestors())
    is_heading = any(_HEADING.fullmatch(each.tag) for each in around)
    is_in_head = any(each.tag == "head" for each in around)
    attribute = found.part if found.part.startswith("@") else None
    return attribute, is_in_head, _words(found) if found.part == "@href" else is_heading


def _keeps_role(examples: Examples, spot: Spot, value: Value) -> int:
    """Return in how many ways a value is like its label. One is that the end of the old query still leads to it."""
    example, number = spot
    roles = zip(_role(example.labels[number].found), _role(value.found), strict=True)
    is_reached = any(example.new.reaches(tail, value.found.element) for tail in examples.tails)
    return sum(was == now for was, now in roles) + is_reached


def _kept_roles(evidence: Evidence) -> float:
    return sum(_keeps_role(evidence.examples, *each) for each in evidence.agreed.items()) / len(evidence.agreed)


def _rival(best: Evidence, others: list[Evidence], excluded: list[Evidence]) -> Evidence | None:
    """Return a selector that finds the old values in other places, where they might as well belong."""
    copies = {value.found[:2] for each in excluded for value in each.agreed.values()}
    enough = len(best.telling[0]) * _RIVAL
    for other in others:
        is_less_like = other.examples.kind is Kind.ROWS and other.likeness()[0] < 0.9 * best.likeness()[0]
        if other is best or other.share < best.share * _RIVAL or is_less_like:
            continue
        apart = 0
        for spot in other.telling[0]:
            ours, theirs = best.agreed.get(spot), other.agreed[spot]
            if ours is None:
                apart += 1
            elif not (is_same_place(ours.found, theirs.found) or theirs.found[:2] in copies):
                is_as_like = _keeps_role(best.examples, spot, theirs) >= _keeps_role(best.examples, spot, ours)
                apart += is_as_like and not _share_a_row(best, spot, theirs)
        if apart >= enough:
            return other
    return None


def _share_a_row(best: Evidence, spot: Spot, other: Value) -> bool:
    """Return whether two links to one page are in one row of a list, as a picture and a title are."""
    example, number = spot
    if best.examples.kind is not Kind.LINKS or len(example.labels) < 2:
        return False
    above = set(other.found.element.iterancestors())
    row = next(each for each in best.agreed[spot].found.element.iterancestors() if each in above)
    neighbours = (best.agreed.get((example, each)) for each in (number - 1, number + 1))
    return not any(each and row in each.found.element.iterancestors() for each in neighbours)
