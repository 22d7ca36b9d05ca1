"""What is done to an XPath before it is compiled: for rows whose `<tbody>` is implied, and for speed."""

from __future__ import annotations

import re
from collections.abc import Set
from functools import lru_cache
from typing import Any

from parsel.xpathfuncs import set_xpathfunc

# What XPath 1.0 itself has before a parenthesis.
CORE_FUNCTIONS = frozenset(
    """
    and boolean ceiling comment concat contains count div false floor id lang last local-name mod name namespace-uri
    node normalize-space not number or position processing-instruction round starts-with string string-length substring
    substring-after substring-before sum text translate true
    """.split()  # noqa: SIM905
)
IMPLIED = "crawlframe-implied"  # the XPath function that tells an element with no tag in the markup

_STRING = r"""(?:"[^"]*"|'[^']*')"""
_CALL = re.compile(rf"{_STRING}|(?<![\w.-])(\w[\w.-]*(?::[\w.-]+)?)\s*\(")
_ROW_STEP = re.compile(
    rf"""{_STRING}
    | (?: // | descendant-or-self::\*/ | t(?:body|head|foot)/ ) \s* (?:child::)? tr (?![\w.:-])  # needs no help
    | (?: (?P<down> (?:child::)? tr ) | (?P<up> parent::table ) ) (?![\w.:(-])
    | [@$]\s*[\w.:-]+ | \w[\w.-]* (?: \s*::?\s* [\w.-]+ )?
    """,
    re.VERBOSE,
)
_IMPLIED_TBODY = f"self::tbody[{IMPLIED}()]"
# XPath 1.0 has no union inside a path. This goes down to the children, and back up from those that are rows.
_DOWN = f"*[self::tr or {_IMPLIED_TBODY}]/ancestor-or-self::*[not(self::tr)][1]/tr"
_UP = f"ancestor::*[not({_IMPLIED_TBODY})][1]/self::table"

# The first step of what `#name` or `.name` becomes. It has a predicate evaluated for every element.
_BY_ATTRIBUTE = re.compile(
    r"descendant-or-self::\*\[(?:@(?P<id>id) = '[\w-]+'"
    r"|@class and (?:contains\(@class, '[\w-]+'\) and )?"
    r"contains\(concat\(' ', normalize-space\(@class\), ' '\), ' [\w-]+ '\)"
    r")\](?=/|\Z)"
)

# `//div[@class="a"]`, or `//div[contains(@class, "a")]`: a predicate that does not ask where the element stands.
_BY_VALUE = re.compile(
    rf"""{_STRING} | // (?= [a-z*][\w-]* \[ \s*
    (?: @[\w-]+ (?: \s*=\s*{_STRING} )? | (?:contains|starts-with) \( @[\w-]+ \s*,\s* {_STRING} \) )
    \s* \] (?!\s*\[) )""",
    re.VERBOSE,
)

_TEXT_OF_FIRST = re.compile(r"((?:string|normalize-space)\(\.?)//([a-z][a-z\d]*)\)")

set_xpathfunc(IMPLIED, lambda context: context.context_node.sourceline is None)


def calls_only(xpath: str, functions: Set[str]) -> bool:
    return functions >= set(filter(None, _CALL.findall(xpath)))


@lru_cache(maxsize=2048)
def through_implied_tbody(xpath: str) -> str:
    """Return the query with each step between a table and its row made to pass a `<tbody>` that is only implied."""

    def widen(step: Any) -> str:
        return _DOWN if step["down"] else _UP if step["up"] else step[0]

    return _ROW_STEP.sub(widen, xpath)


def in_one_step(xpath: str) -> str:
    """Return the same query, in which `//div[@id="a"]` does not collect each node of the page to try its children.

    One that wants only the text of the first element of a name stops there.
    """
    if first := _TEXT_OF_FIRST.fullmatch(xpath):
        return f"{first[1]}/descendant::{first[2]}[1])"
    return _BY_VALUE.sub(lambda found: "/descendant::" if found[0] == "//" else found[0], xpath)


def attribute_first(xpath: str) -> str:
    """Return the same query, two to five times as fast if it is that of a CSS selector which starts with `.` or `#`.

    It tests just the attributes of that name, and steps up from those that match.
    """
    step = _BY_ATTRIBUTE.match(xpath)
    if step is None:
        return xpath
    name = step["id"] or "class"
    test = step[0].partition("[")[2].removeprefix("@class and ").replace(f"@{name}", ".")
    return f"descendant-or-self::*/@{name}[{test}/..{xpath[step.end() :]}"
