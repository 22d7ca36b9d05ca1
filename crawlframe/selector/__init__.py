"""parsel's selectors, built from a response.

parsel defines the results. Ordinary queries on HTML take a shortcut, which property tests hold to parsel's answer.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

import parsel
from lxml import etree

from crawlframe.http import HtmlResponse, JsonResponse, TextResponse, XmlResponse
from crawlframe.selector.queries import SMALL_PAGE_BYTES, Query, css_query, xpath_query
from crawlframe.selector.tree import parse_plain_html

_NO_ROOT: Any = object()  # None is a root too: the null of JSON
_TYPES = ((HtmlResponse, "html"), (XmlResponse, "xml"), (JsonResponse, "json"))
_NAMESPACES = parsel.Selector(text="").namespaces
# `_select` fills these in itself. A parsel that keeps anything else gets no shortcut.
_KNOWN_SLOTS = {"__weakref__", "_expr", "_huge_tree", "_text", "body", "namespaces", "root", "type"}
_PARSEL_IS_KNOWN = set(parsel.Selector.__slots__) == _KNOWN_SLOTS


class SelectorList(parsel.SelectorList["Selector"]):
    """The results of a query."""

    def css(self, query: str) -> SelectorList:
        return type(self)([found for each in self for found in each.css(query)])

    def xpath(self, xpath: str, namespaces: Mapping[str, str] | None = None, **kwargs: Any) -> SelectorList:
        return type(self)([found for each in self for found in each.xpath(xpath, namespaces=namespaces, **kwargs)])


class Selector(parsel.Selector):
    """A document, or a part of one, to query with `css`, `xpath`, `jmespath` or `re`."""

    __slots__ = ("_is_small_page", "_response")
    selectorlist_cls = SelectorList  # type: ignore[assignment]

    def __init__(
        self,
        response: TextResponse | None = None,
        text: str | None = None,
        type: str | None = None,
        root: Any = _NO_ROOT,
        **kwargs: Any,
    ) -> None:
        self._response: Any = response
        self._is_small_page = False
        if response is not None:
            if text is not None:
                raise ValueError("A Selector takes a response or text, not both")
            type = type or next((name for cls, name in _TYPES if isinstance(response, cls)), None)
            kwargs.setdefault("base_url", response.url)
            self._is_small_page = len(response.body) <= SMALL_PAGE_BYTES
            is_plain = type == "html" and len(kwargs) == 1
            tree = parse_plain_html(response.body, response.encoding, kwargs["base_url"]) if is_plain else None
            if tree is None:
                text = response.text
            else:
                kwargs["root"] = tree
        elif root is not _NO_ROOT:
            kwargs["root"] = root
        super().__init__(text, type, **kwargs)

    @classmethod
    def owned_by(cls, response: TextResponse) -> Selector:
        """Build the selector that a response keeps. It refers back weakly, so the tree is freed with the response."""
        selector = cls(response)
        selector._response = weakref.ref(response)
        return selector

    @property
    def response(self) -> TextResponse | None:
        response: TextResponse | None = self._response() if isinstance(self._response, weakref.ref) else self._response
        return response

    def css(self, query: str) -> SelectorList:
        found = self._select(css_query(query, self._is_small_page), {}) if self._is_ordinary(query) else None
        return super().css(query) if found is None else found  # type: ignore[return-value]

    def xpath(self, query: str, namespaces: Mapping[str, str] | None = None, **kwargs: Any) -> SelectorList:
        found = self._select(xpath_query(query), kwargs) if namespaces is None and self._is_ordinary(query) else None
        return super().xpath(query, namespaces, **kwargs) if found is None else found  # type: ignore[return-value]

    def get(self) -> Any:
        return self.root if type(self.root) is str else super().get()

    extract = get

    def _is_ordinary(self, query: object) -> bool:
        is_html_element = self.type == "html" and isinstance(self.root, etree._Element)
        is_stock = type(self) is Selector and self.namespaces == _NAMESPACES and not self._lxml_smart_strings
        return is_html_element and is_stock and type(query) is str and _PARSEL_IS_KNOWN

    def _select(self, query: Query | None, variables: dict[str, Any]) -> SelectorList | None:
        """Give None where parsel has to answer, or to report a fault."""
        if query is None:
            return None
        try:
            nodes: Any = query.evaluate(self.root, **variables)
        except etree.XPathError:
            return None
        found = SelectorList()
        for node in nodes if type(nodes) is list else (nodes,):
            each = Selector.__new__(Selector)
            each.root, each.type, each.namespaces = node, "html", _NAMESPACES.copy()
            each._expr, each._huge_tree, each._text = query.xpath, True, None
            each._response, each._is_small_page = None, self._is_small_page
            found.append(each)
        return found
