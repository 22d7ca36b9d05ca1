"""CSS selectors as XPath: parsel's translation, with what browsers take and cssselect lacks."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from cssselect import ExpressionError
from cssselect.parser import Attrib, Element, SelectorError, parse_series, tokenize
from parsel.csstranslator import HTMLTranslator
from parsel.xpathfuncs import set_xpathfunc

# https://html.spec.whatwg.org/multipage/semantics-other.html#case-sensitivity-of-selectors
_CASELESS_VALUES = frozenset(
    """
    accept accept-charset align alink axis bgcolor charset checked clear codetype color compact declare defer dir
    direction disabled enctype face frame hreflang http-equiv lang language link media method multiple nohref noresize
    noshade nowrap readonly rel rev rules scope scrolling selected shape target text type valign valuetype vlink
    """.split()  # noqa: SIM905
)
_TOKEN = re.compile(
    r"""\\. | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | /\*.*?\*/ | ::?[\w-]+\(? | \s+of\b | .""",
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
_OF_TYPE = {
    "first-of-type": ":nth-of-type(1)",
    "last-of-type": ":nth-last-of-type(1)",
    "only-of-type": ":nth-of-type(1):nth-last-of-type(1)",
}
_CHECKED = "option[selected], input[type=checkbox][checked], input[type=radio][checked]"
_SAME_TYPE = "crawlframe-same-type"


def _count_same_type(context: Any, preceding: bool) -> int:
    node = context.context_node
    return sum(sibling.tag == node.tag for sibling in node.itersiblings(preceding=preceding))


set_xpathfunc(_SAME_TYPE, _count_same_type)  # XPath 1.0 cannot compare a sibling's name with the node's own


@lru_cache(maxsize=2048)
def css_to_xpath(css: str) -> str:
    """Return the XPath that finds what the selector does in an HTML page, at or below the context node."""
    translator = _Translator()
    try:
        return translator.css_to_xpath(css)
    except SelectorError:
        simpler = translator.simplified(_TOKEN.findall(css)[::-1])
        if "".join(simpler) == css:
            raise
    return translator.css_to_xpath("".join(simpler))


class _Translator(HTMLTranslator):
    """Translates one selector. A part that cssselect cannot parse is translated first, and named by `:part(N)`."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[str] = []

    def simplified(self, tokens: list[str], is_argument: bool = False) -> list[str]:
        """Pop tokens up to the end of the selector or argument, and return them with `:part(N)` in place."""
        kept: list[str] = []
        while tokens:
            token = tokens.pop()
            if token == ")" and is_argument:
                return kept
            if token.endswith("(") and token[0] != "\\":
                token = self._function(token, self.simplified(tokens, is_argument=True))
            kept.append(token)
        if is_argument:
            raise ExpressionError("The selector lacks a closing parenthesis")
        return kept

    def _function(self, opening: str, argument: list[str]) -> str:
        name = opening[1:-1].lower()
        of = next((at for at, token in enumerate(argument) if token.strip().lower() == "of"), None)
        if name in ("is", "where"):
            condition = self._matches_any(argument)
        elif name == "not":
            condition = f"not({self._matches_any(argument)})"
        elif name in ("nth-child", "nth-last-child") and of is not None:
            matches = self._matches_any(argument[of + 1 :])
            siblings = f"{'following' if 'last' in name else 'preceding'}-sibling::*[{matches}]"
            series = [token for token in tokenize("".join(argument[:of])) if token.type not in ("S", "EOF")]
            condition = f"({matches}) and {_is_in_series(f'count({siblings})', series)}"
        else:
            return f"{opening}{''.join(argument)})"
        self._parts.append(condition)
        return f":part({len(self._parts) - 1})"

    def _matches_any(self, selectors: list[str]) -> str:
        """Return the condition that a node matches one of a list. cssselect can negate one selector of any form."""
        each = [""]
        for token in selectors:
            if token == ",":
                each.append("")
            else:
                each[-1] += token
        return " or ".join(f"not({self.css_to_xpath(f':not({one})', 'self::')})" for one in each)

    def xpath_part_function(self, xpath: Any, function: Any) -> Any:
        if not self._parts:
            raise ExpressionError("The pseudo-class :part() is unknown")
        return xpath.add_condition(self._parts[int(function.arguments[0].value)])

    def xpath_element(self, selector: Any) -> Any:
        """SVG has names such as `linearGradient`, which keep their case in a browser's tree."""
        xpath, name = super().xpath_element(selector), selector.element or ""
        if _is_mixed_case(name) and xpath.element == name.lower():
            xpath.element = "*"
            xpath.add_condition(f"self::{name.lower()} or self::{name}")
        return xpath

    def xpath_attrib(self, selector: Any) -> Any:
        if selector.flag is None and selector.attrib.lower() in _CASELESS_VALUES:
            selector.flag = "i"
        if not _is_mixed_case(selector.attrib) or selector.operator == "!=":
            return super().xpath_attrib(selector)
        alone = Attrib(Element(), selector.namespace, selector.attrib, selector.operator, selector.value, selector.flag)
        lowered = super().xpath_attrib(alone).condition
        as_written = lowered.replace(f"@{selector.attrib.lower()}", f"@{selector.attrib}")
        return self.xpath(selector.selector).add_condition(f"({lowered}) or ({as_written})")

    def xpath_function(self, function: Any) -> Any:
        if function.name in ("nth-of-type", "nth-last-of-type"):
            xpath = self.xpath(function.selector)
            if xpath.element == "*":
                count = f"{_SAME_TYPE}({'false' if 'last' in function.name else 'true'}())"
                return xpath.add_condition(_is_in_series(count, function.arguments))
        return super().xpath_function(function)

    def xpath_direct_adjacent_combinator(self, left: Any, right: Any) -> Any:
        """cssselect's tests every later sibling, which takes time in the square of a table's rows."""
        return left.join("/following-sibling::*[1]/self::", right)

    def xpath_checked_pseudo(self, xpath: Any) -> Any:
        """cssselect's heeds the case of `type`."""
        return xpath.add_condition(self.css_to_xpath(_CHECKED, "self::"))

    def xpath_pseudo(self, pseudo: Any) -> Any:
        """turbohtml has the pseudo-classes of forms and links that cssselect lacks."""
        try:
            return super().xpath_pseudo(pseudo)
        except ExpressionError as error:
            xpath = self.xpath(pseudo.selector)
            if pseudo.ident in _OF_TYPE:
                return xpath.add_condition(self.css_to_xpath(_OF_TYPE[pseudo.ident], "self::"))
            from turbohtml import convert

            try:
                return xpath.add_condition(convert.css_to_xpath(f":{pseudo.ident}", prefix="self::"))
            except (convert.SelectorError, ValueError):
                raise error from None


def _is_mixed_case(name: str) -> bool:
    return name not in (name.lower(), name.upper())


def _is_in_series(count: str, series: list[Any]) -> str:
    """Return the condition that a node with `count` others before it has a place An+B."""
    try:
        step, first = parse_series(series)
    except ValueError:
        raise ExpressionError(f"{''.join(token.value for token in series)!r} is not of the form An+B") from None
    distance = f"({count} + {1 - first})"
    return f"{distance} * {step} >= 0 and {distance} mod {abs(step)} = 0" if step else f"{distance} = 0"
