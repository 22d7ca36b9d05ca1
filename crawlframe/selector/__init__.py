"""parsel's selectors, on a browser's tree or on libxml2's.

parsel defines the results, on an lxml tree. Ordinary queries on HTML take a shortcut to the parsed document, which
property tests hold to parsel's answer.
"""

from __future__ import annotations

import re
import weakref
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import parsel
from lxml import etree

from crawlframe.http import HtmlResponse, JsonResponse, TextResponse, XmlResponse
from crawlframe.http.htmlparser import uses_browser_tree
from crawlframe.http.mediatype import content_type_of
from crawlframe.http.navigation import base_url_in, get_base_url
from crawlframe.selector import stock
from crawlframe.selector.css import css_to_xpath
from crawlframe.selector.document import BaseUrl, Document, Evaluate, Node, Tree, is_for_a_browser
from crawlframe.selector.libxml2 import LxmlDocument
from crawlframe.selector.xpath import attribute_first, in_one_step, through_implied_tbody

# Some shortcuts take time in the square of their matches, and a larger page can have many thousands.
_SMALL_PAGE_BYTES = 256 * 1024
_NO_ROOT: Any = object()  # None is a root too: the null of JSON
_SCALARS = frozenset({str, float, bool, tuple})  # the results of a query that are no nodes
_TYPES = ((HtmlResponse, "html"), (XmlResponse, "xml"), (JsonResponse, "json"))
_XML_DECLARATION = re.compile(r"[\s\ufeff]*<\?xml\s")
_JSON_START = re.compile(r"\s*[\[{]")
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

    __slots__ = ("_is_small_page", "_is_stock", "_node", "_response", "_tree")
    _node: Any  # `root`, or the node of a shared document that stands in for it
    _tree: Tree | None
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
        document = None
        if response is not None:
            if text is not None:
                raise ValueError("A Selector takes a response or text, not both")
            type = type or next((name for cls, name in _TYPES if isinstance(response, cls)), None)
            if type != "json" and isinstance(response, TextResponse):
                self._is_small_page = response.body_size <= _SMALL_PAGE_BYTES
                document = self._document_of(response, type, kwargs)
                if document is None:
                    kwargs.setdefault("base_url", get_base_url(response))
            if document is None:
                kwargs["text"] = response.text
        else:
            if text is not None:
                text = kwargs["text"] = text.decode(errors="replace") if isinstance(text, bytes) else text
                type = type or _type_of_text(text)
            elif isinstance(body := kwargs.get("body"), bytes | bytearray) and body:
                text = body.decode(kwargs.get("encoding", "utf-8"), "replace")
            if root is not _NO_ROOT:
                kwargs["root"] = root
            elif isinstance(text, str):
                self._is_small_page = len(text) <= _SMALL_PAGE_BYTES
                document = _browser_document(text, type, kwargs.get("base_url"))
        if document is None:
            super().__init__(type=type, **kwargs)
        else:
            super().__init__(type="html", **kwargs | {"text": None, "body": b"", "root": document.top})
            self._tree, self._text = Tree(document), kwargs.get("text")

    def _document_of(self, response: TextResponse, type: str | None, options: dict[str, Any]) -> Document | None:
        """Return the response's parsed page, which all its selectors share, or None if parsel has to parse it."""
        may_share = self._is_stock and not options
        document = response._document if may_share and type in ("html", None) else None
        if document is None or document.top is None or (type is None and isinstance(document, LxmlDocument)):
            document, encoded = None, response._encoded_text()
            if uses_browser_tree() and not _is_xml(response):
                base_url = options.get("base_url", partial(base_url_in, *encoded, response.url))
                document = _browser_document(response.text, type, base_url)
            if document is None and may_share and type == "html":
                document = LxmlDocument.of_plain_body(*encoded, get_base_url(response))
            if may_share and document is not None:
                response._document = document
        return document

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

    @property
    def root(self) -> Any:
        """The lxml element, or the value, that this selector stands for."""
        if self._tree is not None:
            self._node = self._tree.lxml_element(self._node)
        return self._node

    @root.setter
    def root(self, root: Any) -> None:
        self._node, self._tree = root, None

    def _shared_document(self) -> Document | None:
        """Return the document that `_node` is an element of, as long as no lxml tree has taken its place."""
        return self._tree.document if self._tree is not None and self._tree.is_shared and self._is_stock else None

    def css(self, query: str) -> SelectorList:
        found = self._select(query, True, {})
        return super().css(query) if found is None else found  # type: ignore[return-value]

    def _css2xpath(self, query: str) -> str:
        is_ours = self.type != "xml" and parsel.Selector._css2xpath is stock.CSS_TO_XPATH
        return css_to_xpath(query) if is_ours else super()._css2xpath(query)

    def xpath(self, query: str, namespaces: Mapping[str, str] | None = None, **kwargs: Any) -> SelectorList:
        found = self._select(query, False, kwargs) if namespaces is None else None
        if found is not None:
            return found
        if self.type == "html" and isinstance(query, str) and uses_browser_tree():
            widened = through_implied_tbody(query)
            if widened != query:
                with suppress(ValueError):  # a fault is reported with the query as it was written
                    return super().xpath(widened, namespaces, **kwargs)  # type: ignore[return-value]
        return super().xpath(query, namespaces, **kwargs)  # type: ignore[return-value]

    def jmespath(self, query: str, **kwargs: Any) -> SelectorList:
        if self._response is None and self.type == "html" and self._text and self._text.lstrip()[:1] in ("{", "["):
            return type(self)(text=self._text, type="json").jmespath(query, **kwargs)  # JSON given as `text`
        return super().jmespath(query, **kwargs)  # type: ignore[return-value]

    def get(self) -> Any:
        if parsel.Selector.get is stock.GET:
            if type(self._node) is str:
                return self._node
            if (document := self._shared_document()) and (html := document.html_of(self._node)):
                return html
        return super().get()

    extract = get

    @property
    def attrib(self) -> dict[str, str]:
        node, library = readable(self)
        return library.attributes(node) if hasattr(node, "tag") else super().attrib

    def __bool__(self) -> bool:
        return self._shared_document() is not None or super().__bool__()

    def _select(self, query: str, is_css: bool, variables: dict[str, Any]) -> SelectorList | None:
        """Return the results of an ordinary query, or None where parsel has to answer or to report a fault."""
        if not (self._is_stock and self.type == "html" and self.namespaces == stock.NAMESPACES and type(query) is str):
            return None
        document = self._shared_document()
        if document and not self._is_small_page and document.is_slow_at(self._node, query):
            document = None
        if document is None and not isinstance(self.root, etree._Element):
            return None
        library = type(document) if document else LxmlDocument
        tree, is_small_page = self._tree, self._is_small_page
        xpath, evaluate = _compiled(
            query, is_css, library, is_small_page, library is not LxmlDocument or uses_browser_tree()
        )
        nodes = document.select(self._node, query) if document and is_css else None
        if nodes is None and evaluate:
            nodes = evaluate(self._node, **variables)
        if nodes is None:
            return None
        found = SelectorList()
        for node in nodes if type(nodes) is list else (nodes,):
            each = Selector.__new__(Selector)
            each._node, each._tree = node, None if type(node) in _SCALARS else tree
            each.type, each.namespaces = "html", stock.NAMESPACES.copy()
            each._expr, each._is_small_page = xpath, is_small_page
            each._text = each._response = None
            each._huge_tree = each._is_stock = True
            found.append(each)
        return found


def readable(selector: Any) -> tuple[Node, type[Document]]:
    """Return a selector's node, which must not be changed, and the class that reads it. `.root` can cost a copy."""
    document = selector._shared_document() if isinstance(selector, Selector) else None
    return (selector._node, type(document)) if document else (selector.root, LxmlDocument)


def browser_tree_of(selector: Selector) -> Tree | None:
    """Return the tree of a page's selector, if it is a browser's."""
    tree = getattr(selector, "_tree", None)
    return None if tree is None or isinstance(tree.document, LxmlDocument) else tree


@lru_cache(maxsize=2048)
def _compiled(
    query: str, is_css: bool, library: type[Document], is_small_page: bool, implies_tbody: bool
) -> tuple[str, Evaluate | None]:
    """Return a query's XPath, and that compiled in its fastest form."""
    xpath = css_to_xpath(query) if is_css else query
    fastest = in_one_step(attribute_first(xpath) if is_css and is_small_page else xpath)
    return xpath, library.compile(through_implied_tbody(fastest) if implies_tbody else fastest)


def _browser_document(text: str, type: str | None, base_url: BaseUrl) -> Document | None:
    """Return a browser's tree of the text, if that is the tree to use."""
    is_html = type == "html" or (type is None and not (_JSON_START.match(text) or _XML_DECLARATION.match(text)))
    if not (is_html and uses_browser_tree() and is_for_a_browser(text)):
        return None
    from crawlframe.selector.browser import BrowserDocument

    return BrowserDocument(text, base_url)


def _is_xml(response: TextResponse) -> bool:
    """Return whether a browser would read the response as XML, where `<script/>` is an empty element."""
    media_type = (content_type_of(response.headers) or b"").partition(b";")[0]
    return isinstance(response, XmlResponse) or media_type.strip().lower().endswith(b"xml")


def _type_of_text(text: object) -> str:
    """XHTML counts as HTML, because its namespace would hide every element from CSS."""
    if not isinstance(text, str) or not _XML_DECLARATION.match(text):
        return "html"
    root = next((found[1] for found in _FIRST_TAG.finditer(text) if found[1]), "")
    return "html" if root.lower() == "html" else "xml"


def _shaping_members() -> tuple[Any, ...]:
    """Return, as they are now, the members of `Selector` that shape a query's results in parsel."""
    return Selector.__init__, Selector.xpath, Selector._css2xpath, Selector.selectorlist_cls


_SHAPING_MEMBERS = _shaping_members()


def _is_stock(cls: type[Selector]) -> bool:
    """Return whether no subclass and no patch could notice the shortcuts. A query's results inherit the answer."""
    return (
        cls is Selector
        and stock.HAS_KNOWN_SLOTS
        and stock.query_methods() == stock.QUERY_METHODS
        and _shaping_members() == _SHAPING_MEMBERS
        and parsel.Selector._css2xpath is stock.CSS_TO_XPATH
        and not cls._lxml_smart_strings
    )
