"""How well a query's results on the pages as they are now agree with its examples, and what speaks against it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from crawlframe._internal.wording import counted
from crawlframe.history.repair.content import Found, Scope, align, are_nested, has_words, is_struck_out, is_url, key_of
from crawlframe.history.repair.examples import Example, Examples, Kind, Value
from crawlframe.history.repair.selectors import counted_steps
from crawlframe.history.repair.steps import Element, steps_of

AGREEMENT = 0.7  # the share of the baseline's values that must be found again. The others may have changed overnight
_LEAST_CONTENT = 1 / 3  # of what was read from an element, for another to count as the same
_SURE_URLS = 10  # different ones, all found again, show that a selector has the right links wherever they stand
_ONE_IN = 50  # so rarely may a page lack a value that every page had

Spot = tuple[Example, int]  # one label of an example


class Match:
    """The labels of an example beside the values that a query gives now. `pairs` maps the former to the latter."""

    def __init__(self, examples: Examples, example: Example, scope: Scope, found: list[Found]) -> None:
        kind, labels, values = examples.kind, example.labels, examples.read(example, scope, found)
        self.example, self.values = example, values
        wants_one = (examples.is_single or examples.takes_first) and kind is not Kind.LINKS
        self.is_single = not wants_one or len({each.element for each in found}) < 2  # as far as that matters
        if kind in (Kind.VALUES, Kind.LINKS):
            self.pairs = _pairs(labels, values)
            if kind is Kind.VALUES and len(self.pairs) < len(labels) and values and _joined(labels) == _joined(values):
                self.pairs = {number: min(number, len(values) - 1) for number in range(len(labels))}
                self.values = values[: len(labels)]  # it is one text, cut up in another way
        else:
            pairs = align([example.old.atoms(label.found.element) for label in labels], [each.keys for each in values])
            self.pairs = {was: now for was, now in pairs.items() if _share(labels[was], values[now]) >= _LEAST_CONTENT}
        taken = set(self.pairs.values())
        self.lost = [label for number, label in enumerate(labels) if number not in self.pairs]
        self.others = [value for number, value in enumerate(self.values) if number not in taken]

    @property
    def is_exact(self) -> bool:
        return not (self.lost or self.others)


class Evidence:
    """How well the selector `text` gives the labels again, on the sample of examples or on `only` some.

    `share` is the agreement, from 0 to 1. With `in_baseline`, the selector is put to the old pages, not to today's.
    """

    def __init__(
        self, examples: Examples, text: str, only: Sequence[Example] | None = None, *, in_baseline: bool = False
    ) -> None:
        self.examples, self.text = examples, text
        self.matches: list[Match] = []
        for example in examples.sample if only is None else only:
            scope = example.old if in_baseline else example.new
            found = scope.find(text, examples.query.is_css, example.context.variables)
            if (key := (scope, example, tuple(found))) not in examples.matches:
                examples.matches[key] = Match(examples, example, scope, found)
            self.matches.append(examples.matches[key])
        self.total = sum(len(match.pairs) + max(len(match.lost), len(match.others)) for match in self.matches)
        self.share = sum(len(match.pairs) for match in self.matches) / max(self.total, 1)

    @cached_property
    def agreed(self) -> dict[Spot, Value]:
        """The value that each label is found in."""
        return {(match.example, was): match.values[now] for match in self.matches for was, now in match.pairs.items()}

    def __str__(self) -> str:
        return f"{len(self.agreed):,} of {counted(self.total, self.examples.kind.value)}"

    def signature(self) -> tuple[object, ...]:
        """Return what is equal for two queries just if they give the same parts of the same elements."""
        return self.text.endswith((" ::text", "//text()")), *self.matches

    def likeness(self) -> tuple[float, float]:
        """Return a score to sort by. Elements score by how much old content they have, then by how little else."""
        if self.examples.kind in (Kind.VALUES, Kind.LINKS):
            return self.share, 0
        content = overlap = 0.0
        for (example, number), value in self.agreed.items():
            label = example.labels[number]
            atoms = example.old.atoms(label.found.element)
            content += _share(label, value) / self.total
            overlap += len(atoms & value.keys) / len(atoms | value.keys) / self.total
        return content, round(overlap, 1)

    def is_sure(self) -> bool:
        """Return whether it gives exactly the old URLs, and many. Two links to one page are as good as each other."""
        urls = {value.keys for value in self.agreed.values() if is_url(value.found)}
        return self.share == 1 and len(urls) >= _SURE_URLS

    def is_thin(self) -> bool:
        """Return whether the values are too few, or too alike, to show that the query follows them."""
        labels = [example.labels[number].keys for example, number in self.agreed]
        if self.examples.kind is Kind.ROWS:
            return len(frozenset().union(*labels)) < 3
        empty = sum(not (match.values or match.example.labels) for match in self.matches)
        return len(labels) < 3 or len(set(labels)) + (empty >= 3) < 2

    @cached_property
    def telling(self) -> tuple[set[Spot], int]:
        """The labels found again, and the count of all. Both omit the commonest value, which a fixed text may equal."""
        counts = Counter(label.keys for match in self.matches for label in match.example.labels)
        [(commonest, count)] = counts.most_common(1)
        if len(counts) == 1 or count == 1:
            return set(self.agreed), counts.total()
        spots = {(example, number) for example, number in self.agreed if example.labels[number].keys != commonest}
        return spots, counts.total() - count

    def is_broken(self) -> bool:
        """Return whether the spider's own query needs a repair. It does not if only the site's values have changed."""
        markup = {_markup(label.found) for example in self.examples.all for label in example.labels}
        astray = 0
        for match in self.matches:
            is_fewer = len(match.values) < len(match.example.labels)
            is_elsewhere = any(_markup(value.found) not in markup for value in match.others)
            if is_fewer or (is_elsewhere and (match.lost or self.examples.kind is not Kind.LINKS)):
                if self._overlooks(match):
                    return True
                astray += len(match.lost) * 2 > len(match.example.labels) or is_elsewhere
        return astray * 2 > len(self.examples.labelled)

    def objection(self) -> str | None:
        """Return why this cannot be taken for the query's successor, or None."""
        telling, count = self.telling
        differing = [match for match in self.matches if not match.is_exact]
        if self.share < AGREEMENT or len(telling) * 2 < count:
            return "that is too little agreement"
        if not all(match.is_single for match in self.matches):
            return "it also finds other elements"
        if match := next(filter(self._overlooks, differing), None):
            return f"it overlooks a value that is still on {match.example.new.url}"
        empty = [match for match in differing if not match.values]
        if len(self.examples.labelled) == len(self.examples.all) and len(empty) > len(self.matches) // _ONE_IN:
            return f"it finds nothing on {empty[0].example.new.url}"
        if self._counts_in_changing_lists():
            return "it goes by a position in a list whose length differs from page to page"
        agreed = [value.found for value in self.agreed.values()]
        ways = set(map(_way, agreed))
        children = {child.tag for found in agreed for child in found.element}
        others = [(match.example, value) for match in differing for value in match.others]
        for example, value in others:
            own = {child.tag for child in value.found.element} if self.examples.kind is Kind.ROWS else None
            if _way(value.found) not in ways or (own and children and not own & children):
                return f"it finds something of another kind on {example.new.url}"
        if self.examples.kind in (Kind.VALUES, Kind.LINKS):
            others = [(example, value) for example, value in others if has_words(value.found.text)]
            known = [example for example, value in others if example.old.key(value.found) in example.old.index]
            if len(known) * 2 > len(others) or any(not example.labels for example in known):
                return f"where it differs, it takes what the spider used to pass over, as on {known[0].new.url}"
        return None

    def _counts_in_changing_lists(self) -> bool:
        """Return whether the selector takes the nth of some elements whose number varies."""
        steps = steps_of(self.text, self.examples.query.is_css)
        for beginning in counted_steps(steps) if steps else ():
            elements = (each for match in self.matches for each in match.example.new.walk(beginning))
            if len({sum(1 for _ in each.itersiblings(each.tag)) for each in elements}) > 1:
                return True
        return False

    def _overlooks(self, match: Match) -> bool:
        """Return whether the selector misses a label that is still on the page, and so has not changed."""
        old, new = match.example.old, match.example.new
        for label in match.lost:
            if self.examples.kind in (Kind.ROWS, Kind.ELEMENTS):
                if label.keys <= new.atoms(new.root):
                    return True
                continue
            if not has_words(label.found.text):
                continue
            was, now = (
                {each for key in label.keys for each in scope.index.get(key, ()) if each.part == label.found.part}
                for scope in (old, new)
            )
            shown = [each for each in now if not is_struck_out(each.element)]
            if (now and not match.values) or (shown and len(shown) >= len(was)):
                return True
        return False


def is_same_place(one: Found, other: Found) -> bool:
    """Return whether two results are one thing on a page, and so cannot differ on another."""
    if one.part.startswith("@") or other.part.startswith("@"):
        return one.element is other.element and one.part == other.part
    return are_nested(one.element, other.element)


def _pairs(labels: list[Value], values: list[Value]) -> dict[int, int]:
    """Return, by their positions, which value has a key of each label. A value serves one label."""
    by_key = defaultdict(list)
    for number, value in reversed(list(enumerate(values))):
        for key in value.keys:
            by_key[key].append(number)
    pairs: dict[int, int] = {}
    taken = set()
    for was, label in enumerate(labels):
        for key in sorted(label.keys, key=lambda key: (key != key_of(label.found.text), key)):
            numbers = by_key[key]
            while numbers and numbers[-1] in taken:
                numbers.pop()
            if numbers:
                pairs[was] = numbers[-1]
                taken.add(numbers[-1])
                break
    return pairs


def _joined(values: list[Value]) -> str:
    return key_of("".join(value.found.text for value in values))


def _share(label: Value, value: Value) -> float:
    return len(label.keys & value.keys) / len(label.keys)


def _markup(found: Found) -> tuple[tuple[str, str | None], ...]:
    both: list[Element] = [found.element, *islice(found.element.iterancestors(), 1)]
    return tuple((each.tag, each.get("class")) for each in both)


def _way(found: Found) -> tuple[str, ...]:
    """Return the tags from a result up to the top of its page."""
    return found.element.tag, *(each.tag for each in found.element.iterancestors())
