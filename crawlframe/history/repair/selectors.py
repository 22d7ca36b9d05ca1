"""The selectors that lead to an element, in CSS and in XPath, each with a cost: the lower, the likelier it lasts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence, Set
from itertools import chain, combinations, islice, takewhile
from typing import NamedTuple

from crawlframe.history.repair.content import ALL_TEXT, ELEMENT, STRING, TEXT, TRIMMED, text_of
from crawlframe.history.repair.steps import AXES, CHILD, INSIDE, NEXT, Element, Steps

# A name or a value from a page is used only if it needs no escape in CSS, in XPath or in a format string.
_NAME = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_VALUE = re.compile(r"""[^"'\\{}%]{1,40}""")
_GENERATED = re.compile(r"\d|[A-Z].{0,2}[A-Z]")  # as in `css-1x9k`, `sc-bdVaJa` and `col-6`
_WORD = re.compile(r"[A-Z]?[a-z]{3,}")
_TAG_COSTS = {"article": 0.9, "main": 1.0, "h1": 1.5, "title": 1.5, "time": 1.5, "address": 1.5}
# The attributes that say what a thing is.
_NAMING = re.compile(r"itemprop|property|name|rel|role|accesskey|aria-label|data-[\w-]+")
_POSITION = re.compile(r"[\w-]+(?::nth-of-type\(\d+\)|\[\d+\])")
_CLASSES = 4  # of one element that are tried
_ANCESTORS = 8  # that are tried as anchors
_PLAIN, _UNSTABLE = 3.0, 6.0  # the costs of a tag such as `div`, and of a position or a generated name


class Path(NamedTuple):
    """The way to some elements."""

    css: str
    xpath: str
    cost: float

    def then(self, step: Path, combinator: str) -> Path:
        cost = self.cost + min(step.cost, 1.0 if step.cost == _PLAIN else step.cost) + len(combinator) / 100
        return Path(f"{self.css}{combinator}{step.css}", f"{self.xpath}{AXES[combinator]}{step.xpath}", cost)


class Writer:
    """Writes the selectors for one query. `hints` are words that make a name likely, such as the field's own."""

    def __init__(self, is_css: bool, is_relative: bool, quote: str, hints: Set[str]) -> None:
        self._is_css, self._is_relative, self._quote, self._hints = is_css, is_relative, quote, hints

    def queries(
        self, element: Element, part: str, root: Element, tails: Sequence[Steps]
    ) -> Iterator[tuple[str, float]]:
        """Return the queries, with their costs, that give a part of an element when they are put to `root`.

        `tails` are those ends of the old query that still lead to the element.
        """
        if (part.startswith("@") and not _NAME.fullmatch(part[1:])) or (self._is_css and part in (STRING, TRIMMED)):
            return
        for path in chain(self._paths(element, root, part), self._reframed(element, root, tails)):
            if self._is_css:
                endings = {ELEMENT: "", TEXT: "::text", ALL_TEXT: " ::text"}
                yield path.css + endings.get(part, f"::attr({part[1:]})"), path.cost
                continue
            xpath = "." if element is root else f"{'.' * self._is_relative}//{path.xpath}"
            endings = {ELEMENT: "", TEXT: "/text()", ALL_TEXT: "//text()"}
            yield f"{part}({xpath})" if part in (STRING, TRIMMED) else xpath + endings.get(part, f"/{part}"), path.cost

    def _reframed(self, element: Element, root: Element, tails: Sequence[Steps]) -> Iterator[Path]:
        """Return the ways that keep an end of the old query. The more they keep, the cheaper: its author chose it."""
        if not tails or element is root:
            return
        ancestors = takewhile(lambda each: each is not root, element.iterancestors())
        anchors = [step for each in ancestors for step in sorted(self._steps(each), key=lambda step: step.cost)[:2]]
        for tail in tails:
            first, *others = (Path(test, test, 0) for _, test in tail.steps)  # only one of the languages is used
            for (sign, _), step in zip(tail.steps[1:], others, strict=True):
                first = first.then(step, sign)
            kept = -2.0 * len(tail.steps)
            yield first._replace(cost=kept + 0.5)
            yield from (anchor.then(first, INSIDE)._replace(cost=kept + anchor.cost / 4) for anchor in anchors)

    def _paths(self, element: Element, root: Element, part: str) -> Iterator[Path]:
        own = self._steps(element, but=part)
        yield from own
        inside = () if element is root else takewhile(lambda each: each is not root, element.iterancestors())
        line = [element, *islice(inside, _ANCESTORS)]
        direct = _tag(element)  # the way down from an ancestor, with no step left out
        own = [*sorted(own, key=lambda step: step.cost)[:3], direct, *_positions(element)]
        if element is not root:
            yield from (*_positions(element), *self._labelled(element))
        for depth, ancestor in enumerate(line[1:], 1):
            anchors = sorted(self._steps(ancestor), key=lambda step: step.cost)[:4]
            for anchor in (*anchors, *(self._labelled(ancestor) if depth < 3 else ())):
                yield from (anchor.then(step, INSIDE) for step in own)
                if depth == 1:
                    yield from (anchor.then(step, CHILD) for step in own)
                elif depth < 5:
                    yield anchor.then(direct, CHILD)
            if depth < 3:
                yield from (position.then(direct, CHILD) for position in _positions(ancestor))
            direct = _tag(ancestor).then(direct, CHILD)

    def _steps(self, element: Element, but: str = "") -> list[Path]:
        """Return the tests that an element passes. None looks at the value of `but`, which is what the query gives."""
        tag = _tag(element)
        classes = [name for name in element.get("class", "").split() if _is_plain(name) and but != "@class"]
        tests = sorted(map(self._class, classes), key=lambda test: test.cost)[:_CLASSES]
        tests += [Path(a.css + b.css, a.xpath + b.xpath, a.cost + b.cost) for a, b in combinations(tests, 2)]
        for name, value in element.items():
            if name == "id" and but != "@id" and _NAME.fullmatch(value):
                tests.append(Path(f"#{value}", f"[@id={self._quoted(value)}]", self._cost(value)))
            elif _NAMING.fullmatch(name) and _NAME.fullmatch(name):
                if _is_plain(value) and but != f"@{name}":
                    test = f"{name}={self._quoted(value)}"
                    tests.append(Path(f"[{test}]", f"[@{test}]", self._cost(value) + (name != "itemprop") * 0.3 - 0.1))
                if name.startswith("data-"):
                    tests.append(Path(f"[{name}]", f"[@{name}]", self._cost(name) + 1))
        alone = [Path(test.css, f"*{test.xpath}", test.cost + 0.1) for test in tests]
        return [tag, *alone, *(Path(tag.css + test.css, tag.xpath + test.xpath, test.cost + 0.2) for test in tests)]

    def _class(self, name: str) -> Path:
        css = f".{name}" if _NAME.fullmatch(name) else f"[class~={self._quoted(name)}]"
        return Path(css, f"[has-class({self._quoted(name)})]", self._cost(name))

    def _labelled(self, element: Element) -> Iterator[Path]:
        """Return the way through the words that stand before an element, as in `<dt>Price</dt><dd>`."""
        label = next((each for each in element.itersiblings(preceding=True) if isinstance(each.tag, str)), None)
        if label is not None and _is_plain(text := text_of(label).strip()) and not _GENERATED.search(text.lower()):
            tag, text = _tag(label), self._quoted(text)
            by_text = Path(f"{tag.css}:contains({text})", f"{tag.xpath}[contains(., {text})]", 1.5)
            yield by_text.then(_tag(element), NEXT)

    def _cost(self, name: str) -> float:
        if _GENERATED.search(name):
            return _UNSTABLE
        return (0.5 if words_in(name) & self._hints else 1.2) + len(name) / 200

    def _quoted(self, text: str) -> str:
        return f"{self._quote}{text}{self._quote}"


def words_in(text: str) -> set[str]:
    """Return the words of a name, such as `price` and `now` in `priceNow`."""
    return {word.lower() for word in _WORD.findall(text)}


def names_of(element: Element) -> set[str]:
    """Return the words by which the markup names an element and its parent."""
    both = (element, *islice(element.iterancestors(), 1))
    items = (each for node in both for each in node.items())
    return words_in(" ".join(value for name, value in items if name in ("class", "id") or _NAMING.fullmatch(name)))


def counted_steps(steps: Steps) -> Iterator[Steps]:
    """Return each beginning of a selector that ends with a position, such as `td:nth-of-type(3)`."""
    for number, (_, test) in enumerate(steps.steps, 1):
        if _POSITION.fullmatch(test):
            yield Steps(steps.start, steps.steps[:number], "")


def _is_plain(value: str) -> bool:
    return value.isprintable() and _VALUE.fullmatch(value) is not None


def _tag(element: Element) -> Path:
    name = element.tag if _NAME.fullmatch(element.tag) else "*"
    return Path(name, name, _TAG_COSTS.get(name, _PLAIN))


def _positions(element: Element) -> Iterator[Path]:
    parent, tag = element.getparent(), _tag(element)
    if parent is not None and tag.css != "*" and 1 < len(same := list(parent.iterchildren(element.tag))) <= 20:
        number = same.index(element) + 1
        yield Path(f"{tag.css}:nth-of-type({number})", f"{tag.xpath}[{number}]", _UNSTABLE)
