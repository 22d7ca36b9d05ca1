"""A browser's tree of an HTML page. turbohtml builds and queries it, several times as fast as libxml2 does."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import attrgetter
from typing import Any

import turbohtml
from lxml import etree
from parsel.xpathfuncs import has_class
from turbohtml import Comment, Element, Namespace

from crawlframe.selector.document import BaseUrl, Document, Evaluate, Node
from crawlframe.selector.libxml2 import serialize
from crawlframe.selector.tolxml import copy_element, copy_page
from crawlframe.selector.xpath import CORE_FUNCTIONS, IMPLIED, calls_only

# Those left out read or write numbers in libxml2's own way, or heed namespaces, which the lxml tree lacks.
_FUNCTIONS = CORE_FUNCTIONS - {"id", "lang", "namespace-uri", "number", "sum"} | {IMPLIED, "has-class", "re:test"}
_VALUES = frozenset({Element, bool, float, str})
_INSTRUCTIONS = turbohtml.XPath("//processing-instruction()")
_STANDARDS_MODE = re.compile(r"<!doctype html>", re.IGNORECASE)
_COMPOUND = r"(?:[a-z][a-z\d]*|[.#][A-Za-z_][\w-]*)(?:[.#][A-Za-z_][\w-]*)*"
_PLAIN_CSS = re.compile(
    rf"({_COMPOUND}(?:(?: | > (?!tr\b)){_COMPOUND})*)(?:::(text)|::attr\(([a-z][a-z-]*)\))?", re.ASCII
)
_REGISTERED: Any = etree.FunctionNamespace(None)  # a program can replace a function here
_SPACES = re.compile(r"[\t\n\f\r]")


def _has_class(context: Any, *names: Any) -> bool:
    """parsel's `has-class`. A TypeError hands the query to parsel, to report the fault."""
    if not names or type(context.context_node) is not Element:
        raise TypeError
    wanted, value = [" " + name + " " for name in names], context.context_node.attr("class")
    return value is not None and all(map(f" {_SPACES.sub(' ', value)} ".__contains__, wanted))


_EXTENSIONS: Any = {
    (None, IMPLIED): lambda context: context.context_node.source_line is None,
    (None, "has-class"): _has_class,
}


class BrowserDocument(Document):
    """A page that is parsed by the HTML standard, with the content of `<noscript>` and `<template>` in reach."""

    __slots__ = ("_base_url", "_is_standard", "_written", "markup")

    def __init__(self, markup: str, base_url: BaseUrl) -> None:
        self.markup, self._base_url = markup.strip(), base_url
        self._written, self._is_standard = 0, _STANDARDS_MODE.match(self.markup) is not None
        # With scripting off, the tracking pixel in a <noscript> would end the <head>.
        page = turbohtml.parse(self.markup, scripting=True, allow_declarative_shadow_roots=False)
        for noscript in list(page.iter_elements("noscript")):
            if noscript.namespace is Namespace.HTML:
                content = list(turbohtml.parse_fragment(noscript.text))
                noscript.clear()
                noscript.extend(content)
        for template in list(page.iter_elements("template")):
            if template.namespace is Namespace.HTML:
                template[0].unwrap()
        instructions: Any = _INSTRUCTIONS(page)
        for each in instructions:  # to libxml2, and to most browsers, they are comments
            each.replace_with(Comment(f"?{each.target} {each.data}?" if each.data else f"?{each.target}?"))
        super().__init__(page.root)

    def to_lxml(self) -> dict[Node, Any]:
        return copy_page(self.top, self._base_url() if callable(self._base_url) else self._base_url)

    def select(self, node: Node, css: str) -> list[Any] | None:
        # In quirks mode turbohtml ignores the case of classes, and below the top it matches ancestors outside the node.
        plain = _plain_selector(css) if self._is_standard and node == self.top else None
        if plain is None:
            return None
        selector, ending = plain
        elements: list[Any] = node.parent.select(selector)
        return ending(node, elements=elements) if ending and elements else elements  # type: ignore[return-value]

    def is_slow_at(self, node: Node, query: str) -> bool:
        # Asked for the next sibling, turbohtml goes over them all.
        return ("following" in query or "preceding" in query) and node != self.top

    @staticmethod
    def compile(xpath: str) -> Evaluate | None:
        if not calls_only(xpath, _FUNCTIONS):
            return None
        try:
            query = turbohtml.XPath(xpath, extensions=_EXTENSIONS)
        except ValueError:
            return None

        def evaluate(node: Node, /, **variables: Any) -> Any:
            if "has-class" in xpath and (b"has-class", has_class) not in _REGISTERED.items():
                return None
            try:
                found = query(node, **variables)
            except (TypeError, ValueError, RecursionError, re.error):
                return None
            return found if type(found) is not list or _VALUES.issuperset(map(type, found)) else None

        return evaluate

    @staticmethod
    def elements(node: Node, tags: Iterable[str]) -> Iterator[Node]:
        return node.iter_elements(None if "*" in tags else tags, include_self=True)  # type: ignore[no-any-return]

    attribute = staticmethod(Element.attr)  # type: ignore[assignment]
    text_of = staticmethod(attrgetter("text"))  # type: ignore[assignment]

    @staticmethod
    def attributes(element: Node) -> dict[str, str]:
        return {name: element.attr(name) for name in element.attrs}

    def html_of(self, element: Node) -> str | None:
        # lxml writes a copy of the element, since turbohtml would spell quotes and entities otherwise.
        if self._written > len(self.markup):  # by now one copy of the page is cheaper
            return None
        html = serialize(copy_element(element))
        self._written += len(html)
        return html


@lru_cache(maxsize=2048)
def _plain_selector(css: str) -> tuple[str, turbohtml.XPath | None] | None:
    """Return a selector of only tags, classes and ids, and the query for its `::text` or `::attr()`."""
    if (plain := _PLAIN_CSS.fullmatch(css)) is None:
        return None
    selector, text, attribute = plain.groups()
    step = "text()" if text else attribute and f"@{attribute}"
    return selector, turbohtml.XPath(f"$elements/{step}") if step else None
