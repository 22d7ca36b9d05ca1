"""Querying a page, and finding a known value on it.

Values are compared by their *key*, which leaves out case, spaces and punctuation. The *atoms* of an element are the
keys of all the texts and attributes in it. They let a row be recognised in new markup.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

from lxml import etree

from crawlframe.history.repair.steps import CHILD, NEXT, Element, Steps, Walker, steps_of
from crawlframe.http.urls import join_url
from crawlframe.selector import Selector
from crawlframe.selector.css import css_to_xpath
from crawlframe.selector.xpath import attribute_first, through_implied_tbody

# The parts of an element that a query can give. An attribute is `@name`.
ELEMENT, TEXT, ALL_TEXT, STRING, TRIMMED = "element", "text", "all text", "string", "normalize-space"

_NOT_WORD = re.compile(r"[\W_]+")
_NUMBER = re.compile(r"\d(?:[\d.,\s]*\d)?")
_WRAPPED = re.compile(r"\s*(string|normalize-space)\((.*)\)\s*", re.DOTALL)
_ATTRIBUTE = re.compile(r"(?:/@|::attr\()([\w-]+)\)?")
_ROW = re.compile(r"tr\b")
_AMOUNT_LENGTH = 60  # characters of a text whose one number may be all that a spider takes from it
_AMOUNT = "# "  # begins the key of a number
_URL_ATTRIBUTES = ("@href", "@src")
_MARKUP_ATTRIBUTES = ("@class", "@style", "@id")


class Found(NamedTuple):
    """One result of a query: a part of an element, and its text."""

    element: Element
    part: str
    text: str


@lru_cache(maxsize=2**16)
def key_of(text: str) -> str:
    """Return a text without case, spaces and punctuation, unless it has nothing else."""
    return _NOT_WORD.sub("", text.casefold()) or text.strip()


@lru_cache(maxsize=2**16)
def number_key(text: str) -> str | None:
    """Return what `$1,299.50`, `1299.5` and `1 299,50 EUR` have in common, or None unless the text has one number."""
    numbers = _NUMBER.findall(text) if len(text.strip()) <= _AMOUNT_LENGTH else ()
    return f"{_AMOUNT}{key_of(numbers[0]).strip('0')}" if len(numbers) == 1 else None


def has_words(text: str) -> bool:
    """Return whether a text is more than signs, such as the `¶` or the `»` of a theme."""
    return any(map(str.isalnum, text))


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.strip()) is not None


@lru_cache(maxsize=2**12)
def is_struck_out(element: Element) -> bool:
    return any(each.tag in ("s", "del", "strike") for each in (element, *element.iterancestors()))


def is_url(found: Found) -> bool:
    return found.part in _URL_ATTRIBUTES


def are_nested(one: Element, other: Element) -> bool:
    return one is other or one in other.iterancestors() or other in one.iterancestors()


def text_of(element: Element) -> str:
    return str(element.xpath("string()"))


@lru_cache(maxsize=4096)
def _compiled(xpath: str) -> etree.XPath:
    return etree.XPath(through_implied_tbody(xpath), namespaces=Selector(text="").namespaces)


@lru_cache(maxsize=2**14)
def _xpath_of(query: str, is_css: bool) -> str:
    return attribute_first(css_to_xpath(query)) if is_css else query


class Scope:
    """A whole page or a row of one: the element `root` that queries are put to, on the page at `url`."""

    def __init__(self, root: Element, url: str) -> None:
        self.root, self.url = root, url
        self._base = root.base_url or url
        self._atoms: dict[Element, frozenset[str]] = {}
        self._walkers: dict[str, Walker] = {}
        self._reached: dict[Steps, frozenset[Element]] = {}
        self._results: dict[tuple[tuple[Element, ...], str], list[Found]] = {}

    def find(self, query: str, is_css: bool, variables: dict[str, Any] | None = None) -> list[Found]:
        """Return the results of a query that are not blank. Unlike a selector's, each knows its element."""
        steps = steps_of(query, is_css)
        if steps is None or not self._can_walk(steps):
            return self.evaluate(query, is_css, variables)
        key = self.walk(steps), steps.ending
        if key not in self._results:
            self._results[key] = self._read(*key)
        return self._results[key]

    def walk(self, steps: Steps) -> tuple[Element, ...]:
        """Return the elements that some steps lead to, whatever their ending."""
        if steps.start not in self._walkers:
            self._walkers[steps.start] = Walker(partial(self._search, steps.start))
        return self._walkers[steps.start].walk(steps.steps)

    def reaches(self, steps: Steps, element: Element) -> bool:
        if steps not in self._reached:
            self._reached[steps] = frozenset(self.walk(steps))
        return element in self._reached[steps]

    def _can_walk(self, steps: Steps) -> bool:
        """A sibling may lie outside the scope, and `table > tr` reaches through a `tbody`."""
        is_page = self.root.getparent() is None
        return all((is_page or sign != NEXT) and (sign != CHILD or not _ROW.match(test)) for sign, test in steps.steps)

    def _search(self, start: str, test: str) -> list[Element]:
        found: Any = _compiled(_xpath_of(start + test, not start))(self.root)
        return list(found)

    def _read(self, elements: tuple[Element, ...], ending: str) -> list[Found]:
        """Return the parts of some elements that the ending of a query asks for."""
        if not ending:
            return [Found(each, ELEMENT, "") for each in elements]
        if attribute := _ATTRIBUTE.fullmatch(ending):
            found = (Found(each, f"@{attribute[1]}", each.get(attribute[1], "")) for each in elements)
            return [each for each in found if each.text.strip()]
        wanted = set(elements)
        outermost = [each for each in elements if wanted.isdisjoint(each.iterancestors())]
        texts = [found for each in outermost for found in self._texts(each)]
        return texts if ending.startswith((" ", "//")) else [each for each in texts if each.element in wanted]

    def _texts(self, element: Element) -> list[Found]:
        if (key := ((element,), ALL_TEXT)) not in self._results:
            found = map(self._found, element.xpath("descendant::text()"))
            self._results[key] = [each for each in found if each.text.strip()]
        return self._results[key]

    def evaluate(self, query: str, is_css: bool, variables: dict[str, Any] | None = None) -> list[Found]:
        """Return what `find` does, by giving the whole query to libxml2."""
        xpath, variables = _xpath_of(query, is_css), variables or {}
        results: Any = _compiled(xpath)(self.root, **variables)
        if isinstance(results, list):
            found = [self._found(each) for each in results]
        else:
            element, wrapped = self.root, _WRAPPED.fullmatch(xpath)
            with suppress(etree.XPathError, IndexError):
                element = self.find(wrapped[2] or ".", False, variables)[0].element if wrapped else element
            found = [Found(element, wrapped[1] if wrapped else STRING, str(results))]
        return [each for each in found if each.part == ELEMENT or each.text.strip()]

    def _found(self, result: Any) -> Found:
        if isinstance(getattr(result, "tag", None), str):
            return Found(result, ELEMENT, "")
        if (parent := result.getparent() if hasattr(result, "is_tail") else None) is None:
            return Found(self.root, TEXT, str(result))
        element = parent.getparent() if result.is_tail else parent
        return Found(element, f"@{result.attrname}" if result.is_attribute else TEXT, str(result))

    def absolute(self, link: str) -> str:
        try:
            return join_url(self._base, link.strip())
        except ValueError:
            return link

    def key(self, found: Found) -> str:
        """Return the key of a result. That of a link is its whole URL."""
        return self.absolute(found.text) if is_url(found) else key_of(found.text)

    def keys(self, found: Found) -> set[str]:
        """Return the keys of a result: those of its text, of its URL and of the one number in it."""
        number = None if is_url(found) else number_key(found.text)
        return {self.key(found), key_of(found.text), *filter(None, [number])}

    @cached_property
    def index(self) -> dict[str, list[Found]]:
        """The texts and attributes in the scope, by key."""
        index = defaultdict(list)
        for found in self._parts(self.root):
            for key in self.keys(found):
                index[key].append(found)
        return dict(index)

    @cached_property
    def by_whole_text(self) -> dict[str, list[Element]]:
        """The elements in the scope, by the key of all the text in them."""
        index = defaultdict(list)
        for element in self.root.iter(etree.Element):
            index[key_of.__wrapped__(text_of(element))].append(element)
        return dict(index)

    def atoms(self, element: Element) -> frozenset[str]:
        """Return the keys of what an element says, whatever its markup."""
        if element not in self._atoms:
            parts = [each for each in self._parts(element) if each.part not in _MARKUP_ATTRIBUTES]
            self._atoms[element] = frozenset(key for each in parts for key in self.keys(each))
        return self._atoms[element]

    def _parts(self, element: Element) -> Iterator[Found]:
        for each in element.iter(etree.Element):
            texts = (each.text, *(child.tail for child in each))
            yield from (Found(each, TEXT, text) for text in texts if text and text.strip())
            yield from (Found(each, f"@{name}", value) for name, value in each.items() if value.strip())


def align(old: Sequence[frozenset[str]], new: Sequence[frozenset[str]]) -> dict[int, int]:
    """Return which new row each old row has become, by the atoms that no other row has. Rows come, go and move."""
    if len(old) == len(new) == 1:
        return {0: 0}
    olds, news = _owners(old), _owners(new)
    votes = Counter((row, news[atom]) for atom, row in olds.items() if atom in news)
    pairs: dict[int, int] = {}
    taken = set()
    for (was, now), _ in sorted(votes.items(), key=lambda vote: (-vote[1], vote[0])):
        if was not in pairs and now not in taken:
            pairs[was] = now
            taken.add(now)
    equal = defaultdict(list)  # rows with no atom of their own are paired with their equals, in order
    for now in sorted(set(range(len(new))) - taken, reverse=True):
        equal[new[now]].append(now)
    for was, atoms in enumerate(old):
        if was not in pairs and equal[atoms]:
            pairs[was] = equal[atoms].pop()
    return pairs


def _owners(rows: Sequence[frozenset[str]]) -> dict[str, int]:
    counts = Counter(atom for row in rows for atom in row)
    return {
        atom: number for number, row in enumerate(rows) for atom in row if counts[atom] == 1 and atom[:2] != _AMOUNT
    }
