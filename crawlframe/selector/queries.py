"""Queries that are translated and compiled once, in the form that libxml2 evaluates fastest."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from lxml import etree
from parsel import css2xpath

# `_attribute_first` takes time in the square of its matches, and a larger page can have many thousands.
SMALL_PAGE_BYTES = 256 * 1024

# The first step of what `#name` or `.name` becomes. It has libxml2 evaluate a predicate for every element.
_BY_ATTRIBUTE = re.compile(
    r"descendant-or-self::\*\[(?:@(?P<id>id) = '[\w-]+'"
    r"|@class and (?:contains\(@class, '[\w-]+'\) and )?"
    r"contains\(concat\(' ', normalize-space\(@class\), ' '\), ' [\w-]+ '\)"
    r")\](?=/|\Z)"
)
_CALL = re.compile(r"(?<![\w.-])(\w[\w.-]*(?::[\w.-]+)?)\s*\(")
# What XPath 1.0 itself has before a parenthesis. Any other function can be replaced or removed at any time.
_BUILT_IN = frozenset(
    """
    and boolean ceiling comment concat contains count div false floor id lang last local-name mod name namespace-uri
    node normalize-space not number or position processing-instruction round starts-with string string-length substring
    substring-after substring-before sum text translate true
    """.split()  # noqa: SIM905
)


class Query(NamedTuple):
    xpath: str  # as written, or as parsel translates it
    evaluate: etree.XPath


@lru_cache(maxsize=2048)
def xpath_query(xpath: str) -> Query | None:
    """Give None for a query that needs parsel: one with an extension function, or with a fault to report."""
    return _compile(xpath, xpath)


@lru_cache(maxsize=2048)
def css_query(css: str, is_small_page: bool) -> Query | None:
    xpath = css2xpath(css)
    return _compile(xpath, _attribute_first(xpath) if is_small_page else xpath)


def _compile(xpath: str, equivalent: str) -> Query | None:
    if not _BUILT_IN.issuperset(_CALL.findall(xpath)):
        return None
    try:
        return Query(xpath, etree.XPath(equivalent, smart_strings=False))
    except (etree.XPathError, ValueError):
        return None


def _attribute_first(xpath: str) -> str:
    """Test just the attributes of that name, and step up from those that match: two to five times as fast."""
    step = _BY_ATTRIBUTE.match(xpath)
    if step is None:
        return xpath
    name = step["id"] or "class"
    test = step[0].partition("[")[2].removeprefix("@class and ").replace(f"@{name}", ".")
    return f"descendant-or-self::*/@{name}[{test}/..{xpath[step.end() :]}"
