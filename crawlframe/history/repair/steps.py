"""Taking a simple query apart into its steps, and finding its elements step by step.

A repair tries thousands of selectors on a page, made of a few dozen different steps. libxml2 would search the whole
page for each, and takes quadratic time for `div p`. Here each step is searched for once.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

Element = Any  # of lxml

INSIDE, CHILD, NEXT = " ", " > ", " + "
AXES = {NEXT: "/following-sibling::*[1]/self::", INSIDE: "//", CHILD: "/"}  # each combinator in XPath

_QUOTED = r""""[^"\\]*"|'[^'\\]*'"""
_BRACKETS = rf"""\[(?:{_QUOTED}|[^][$"'])*\]"""
_CSS_STEP = rf"""(?:[\w.#-]|:(?!:|scope)|{_BRACKETS}|\((?:{_QUOTED}|[^()"'])*\))+"""
_XPATH_STEP = rf"(?:\*|[A-Za-z][\w-]*)(?:{_BRACKETS})*"
_CSS = re.compile(rf"(^|\s*[>+]\s*|\s+)({_CSS_STEP})")
_XPATH = re.compile(rf"({re.escape(AXES[NEXT])}(?=\w+(?:/|\Z))|//?)({_XPATH_STEP})")
_CSS_ENDING = re.compile(r"(?: ?::text|::attr\([A-Za-z_][\w-]*\))?\Z")
_XPATH_ENDING = re.compile(r"(?://?text\(\)|/@[A-Za-z_][\w-]*)?\Z")

Step = tuple[str, str]  # a combinator, and a test of one element in the language of the query


class Steps(NamedTuple):
    """A simple query. `.//ul/li/text()` has the start `.//`, two steps and the ending `/text()`. CSS has no start."""

    start: str
    steps: tuple[Step, ...]
    ending: str

    def tails(self) -> list[Steps]:
        """Return the last steps, the last two and so on, as far as they say more than the name of one tag."""
        tails = (((INSIDE, self.steps[first][1]), *self.steps[first + 1 :]) for first in range(len(self.steps)))
        return [Steps(self.start, tail, "") for tail in tails if len(tail) > 1 or not tail[0][1].isalnum()]


@lru_cache(maxsize=2**14)
def steps_of(query: str, is_css: bool) -> Steps | None:
    """Return the steps of a query, or None unless it is a plain chain of descendants, children and next siblings."""
    ending = (_CSS_ENDING if is_css else _XPATH_ENDING).search(query)
    assert ending is not None
    start = "" if is_css else ".//" if query.startswith(".") else "//"
    path = query[start == ".//" : ending.start()]
    found = (_CSS if is_css else _XPATH).findall(path)
    if not found or "".join(map("".join, found)) != path or found[0][0] != start.lstrip("."):
        return None
    signs = {axis: sign for sign, axis in AXES.items()} | {"": INSIDE, ">": CHILD, "+": NEXT}
    return Steps(start, tuple((signs[sign.strip()], test) for sign, test in found), ending[0])


class Walker:
    """Finds the elements of chains of steps on one page. `search` returns those that pass one test, in their order."""

    def __init__(self, search: Callable[[str], list[Element]]) -> None:
        self._search = search
        self._found: dict[tuple[Step, ...], tuple[Element, ...]] = {}

    def walk(self, steps: tuple[Step, ...]) -> tuple[Element, ...]:
        """Return the elements that the last step leads to."""
        if steps not in self._found:
            sign, test = steps[-1]
            if len(steps) == 1:
                found = self._search(test)
            elif before := set(self.walk(steps[:-1])):
                found = [each for each in self.walk(((INSIDE, test),)) if _follows(each, sign, before)]
            else:
                found = []
            self._found[steps] = tuple(found)
        return self._found[steps]


def _follows(element: Element, sign: str, before: set[Element]) -> bool:
    if sign == INSIDE:
        return not before.isdisjoint(element.iterancestors())
    return (element.getparent() if sign == CHILD else next(element.itersiblings("*", preceding=True), None)) in before
