"""parsel's selectors, built from a response.

parsel defines the results. Ordinary queries on HTML take a shortcut, which property tests hold to parsel's answer.
"""

from __future__ import annotations

import re
import weakref
from collections.abc import Mapping
from typing import Any

import parsel
from lxml import etree

from crawlframe.http import HtmlResponse, JsonResponse, TextResponse, XmlResponse
from crawlframe.http.navigation import get_base_url
from crawlframe.selector import stock
from crawlframe.selector.queries import SMALL_PAGE_BYTES, Query, css_query, xpath_query
from crawlframe.selector.tree import parse_plain_html

_NO_ROOT: Any = object()  # None is a root too: the null of JSON
_TYPES = ((HtmlResponse, "html"), (XmlResponse, "xml"), (JsonResponse, "json"))
_XML_DECLARATION = re.compile(r"[\s\ufeff]*<\?xml\s")
_FIRST_TAG = re.compile(r"<!--.*?-->|<(\w[\w:.-]*)", re.DOTALL)


class SelectorList(parsel.SelectorList["Selector"]):
    """The results of a query."""

    def css(self, query: str) -> SelectorList:
        if parsel.SelectorList.css is not stock.LIST_CSS:
            return super().css(query)  # type: ignore[return-value]
        return type(self)([found for each in self for found in each.css(query)])

    def xpath(self, xpath: str, namespaces: Mapping[str, str] | None = None, **kwargs: Any) -> SelectorList:
        if parsel.SelectorList.xpath is not stock.LIST_XPATH:
            return super().xpath(xpath, namespaces, **kwargs)  # type: ignore[return-value]
        return type(self)([found for each in self for found in each.xpath(xpath, namespaces=namespaces, **kwargs)])


class Selector(parsel.Selector):
    """A document, or a part of one, to query with `css`, `xpath`, `jmespath` or `re`.

    Unless `type` is given, a response is read as its class says, and `text` as HTML unless it declares itself XML.
    """

    __slots__ = ("_is_small_page", "_is_stock", "_response")
    selectorlist_cls = SelectorList  # type: ignore[assignment]

    def __init__(
        self,
        response: TextResponse | None = None,
        text: str | bytes | None = None,
        type: str | None = None,
        root: Any = _NO_ROOT,
        **kwargs: Any,
    ) -> None:
        self._response: Any = response
        self._is_small_page = False
        self._is_stock = _is_stock(self.__class__)
        if response is not None:
            if text is not None:
                raise ValueError("A Selector takes a response or text, not both")
            type = type or next((name for cls, name in _TYPES if isinstance(response, cls)), None)
            kwargs = self._source_of(response, type, may_parse=not kwargs) | kwargs
        else:
            if text is not None:
                kwargs["text"] = text.decode(errors="replace") if isinstance(text, bytes) else text
                type = type or _type_of_text(kwargs["text"])
            if root is not _NO_ROOT:
                kwargs["root"] = root
        super().__init__(type=type, **kwargs)

    def _source_of(self, response: TextResponse, type: str | None, *, may_parse: bool) -> dict[str, Any]:
        """Give parsel's arguments for a response: its tree if there is a shortcut to that, or else its text."""
        if type == "json" or not isinstance(response, TextResponse):
            return {"text": response.text}
        body, encoding = response._encoded_text()
        self._is_small_page = len(body) <= SMALL_PAGE_BYTES
        base_url = get_base_url(response)
        tree = parse_plain_html(body, encoding, base_url) if may_parse and type == "html" and self._is_stock else None
        return {"text": response.text, "base_url": base_url} if tree is None else {"root": tree}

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

    @response.setter
    def response(self, response: TextResponse | None) -> None:
        self._response = response

    def css(self, query: str) -> SelectorList:
        found = self._select(css_query(query, self._is_small_page), {}) if self._is_ordinary(query) else None
        return super().css(query) if found is None else found  # type: ignore[return-value]

    def xpath(self, query: str, namespaces: Mapping[str, str] | None = None, **kwargs: Any) -> SelectorList:
        found = self._select(xpath_query(query), kwargs) if namespaces is None and self._is_ordinary(query) else None
        return super().xpath(query, namespaces, **kwargs) if found is None else found  # type: ignore[return-value]

    def jmespath(self, query: str, **kwargs: Any) -> SelectorList:
        if self._response is None and self.type == "html" and self._text and self._text.lstrip()[:1] in ("{", "["):
            return type(self)(text=self._text, type="json").jmespath(query, **kwargs)  # JSON given as `text`
        return super().jmespath(query, **kwargs)  # type: ignore[return-value]

    def get(self) -> Any:
        return self.root if type(self.root) is str and parsel.Selector.get is stock.GET else super().get()

    extract = get

    def _is_ordinary(self, query: object) -> bool:
        is_html_element = self.type == "html" and isinstance(self.root, etree._Element)
        return self._is_stock and is_html_element and self.namespaces == stock.NAMESPACES and type(query) is str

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
            each.root, each.type, each.namespaces = node, "html", stock.NAMESPACES.copy()
            each._expr, each._huge_tree, each._text = query.xpath, True, None
            each._response, each._is_small_page, each._is_stock = None, self._is_small_page, True
            found.append(each)
        return found


def _type_of_text(text: object) -> str:
    """XHTML counts as HTML, because its namespace would hide every element from CSS."""
    if not isinstance(text, str) or not _XML_DECLARATION.match(text):
        return "html"
    root = next((found[1] for found in _FIRST_TAG.finditer(text) if found[1]), "")
    return "html" if root.lower() == "html" else "xml"


def _shaping_members() -> tuple[Any, ...]:
    """Give, as they are now, the members of `Selector` that shape a query's results in parsel."""
    return Selector.__init__, Selector.xpath, Selector.selectorlist_cls


_SHAPING_MEMBERS = _shaping_members()


def _is_stock(cls: type[Selector]) -> bool:
    """Tell whether no subclass and no patch could notice the shortcuts. A query's results inherit the answer."""
    return (
        cls is Selector
        and stock.HAS_KNOWN_SLOTS
        and stock.query_methods() == stock.QUERY_METHODS
        and _shaping_members() == _SHAPING_MEMBERS
        and getattr(cls, "_css2xpath", False) is stock.CSS_TO_XPATH
        and not cls._lxml_smart_strings
    )
