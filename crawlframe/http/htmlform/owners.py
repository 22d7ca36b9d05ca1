"""Which controls belong to a form.

A form's element can end before its end tag, as in `<div><form></div><input></form>` or `<table><form><tr>`. Browsers
give it every control up to `</form>` all the same, and ignore a `<form>` on the way.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from crawlframe.http.htmlform.controls import Element
from crawlframe.selector import Selector, browser_tree_of
from crawlframe.selector.document import Tree

_CONTROLS = ("button", "input", "select", "textarea")
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?P<raw>script|style|textarea)[\s>].*?(?:</(?P=raw)|\Z)|<(?P<tag>/?[a-z]+)",
    re.DOTALL | re.IGNORECASE,
)


def controls_of(form: Element, page: Selector, markup: str) -> Iterator[Element]:
    """Return the controls inside the form, and those elsewhere whose `form` attribute names it."""
    # Unlike `iter`, XPath also reaches what libxml2 puts beside the root.
    elements = form.xpath("//*[self::form or self::button or self::input or self::select or self::textarea]")
    tree = browser_tree_of(page)
    written = _by_position(form, tree) if tree else _by_scan(form, elements, markup)
    inside = {*form.iter(*_CONTROLS), *written}
    for control in elements:
        owner = control.get("form")
        belongs = control in inside if owner is None else owner == form.get("id")
        if belongs and control.tag != "form" and next(control.iterancestors("datalist", "template"), None) is None:
            yield control


def _by_position(form: Element, tree: Tree) -> list[Element]:
    """Return the controls between the form's two tags, in a browser's tree, whose nodes know where they were."""
    from turbohtml import TokenType, tokenize

    document: Any = tree.document
    start = next(
        (node.position for node in document.elements(document.top, ["form"]) if tree.lxml_element(node) is form), None
    )
    if start is None:
        return []
    ends = (
        (token.line, token.col)
        for token in tokenize(document.markup)
        if token.type is TokenType.END_TAG and token.tag == "form"
    )
    end = next((end for end in ends if end > start), (float("inf"), 0))
    controls = document.elements(document.top, _CONTROLS)
    return [tree.lxml_element(node) for node in controls if start < _position_of(node) < end]


def _position_of(node: Any) -> tuple[int, int]:
    """Return the line and column of a control, or of the `<noscript>` that it is in."""
    while node.position is None and node.parent is not None:
        node = node.parent
    return node.position or (0, 0)


def _by_scan(form: Element, elements: list[Element], markup: str) -> list[Element]:
    """Return those of the page's forms and controls that are between the form's two tags, in libxml2's tree."""
    tags = [(found["raw"] or found["tag"] or "").lower() for found in _TAG.finditer(markup)]
    tags = [tag for tag in tags if tag in ("form", "/form", *_CONTROLS)]
    starts = [position for position, tag in enumerate(tags) if tag != "/form"]
    if form not in elements or [tags[position] for position in starts] != [element.tag for element in elements]:
        return []  # the scan and libxml2 disagree
    index = elements.index(form)
    length = len(list(takewhile("/form".__ne__, tags[starts[index] + 1 :])))
    return elements[index + 1 : index + 1 + length]
