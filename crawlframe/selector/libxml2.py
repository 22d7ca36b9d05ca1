"""libxml2's tree of an HTML page, as parsel builds it, and how lxml's elements are read."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from lxml import etree, html

from crawlframe.selector.document import Document, Evaluate, Node
from crawlframe.selector.xpath import CORE_FUNCTIONS, IMPLIED, calls_only

_FORM_CLASSES = {
    "form": html.FormElement,
    "input": html.InputElement,
    "label": html.LabelElement,
    "select": html.SelectElement,
    "textarea": html.TextareaElement,
}
_FUNCTIONS = CORE_FUNCTIONS | {IMPLIED}  # any other can be replaced or removed at any time


def with_html_classes(parser: Any) -> Any:
    """Return the parser, set to give the classes of `lxml.html` without calling Python for each element."""
    library: Any = etree
    others = library.ElementDefaultClassLookup(
        html.HtmlElement, html.HtmlComment, html.HtmlProcessingInstruction, html.HtmlEntity
    )
    lookup = library.ElementNamespaceClassLookup(others)
    lookup.get_namespace(None).update(_FORM_CLASSES)
    parser.set_element_class_lookup(lookup)
    return parser


# lxml locks a parser, so threads can share it.
HTML_PARSER = with_html_classes(html.HTMLParser(recover=True, encoding="utf-8", huge_tree=True))


class LxmlDocument(Document):
    """A page that libxml2 has parsed."""

    __slots__ = ("_base_url", "_markup")

    def __init__(self, markup: bytes, base_url: str) -> None:
        super().__init__(etree.fromstring(markup, HTML_PARSER, base_url=base_url))
        self._markup, self._base_url = markup, base_url

    @classmethod
    def of_plain_body(cls, body: bytes, encoding: str, base_url: str) -> LxmlDocument | None:
        """Return the document of a body that lxml can read as it is, without decoding it to text first."""
        if b"\0" in body or not _reads_as_utf8(body, encoding):
            return None
        markup = body.strip()
        if not (markup.startswith(b"<") and markup.endswith(b">")):  # parsel would strip Unicode's other spaces too
            return None
        document = cls(markup, base_url)
        return None if document.top is None else document

    def to_lxml(self) -> dict[Node, Any]:
        if self.readers == 1:
            self.top = None
            return {}
        copy = LxmlDocument(self._markup, self._base_url)
        return dict(zip(self._nodes(), copy._nodes(), strict=True))

    def _nodes(self) -> Iterator[Node]:
        tops = (*self.top.itersiblings(preceding=True), self.top, *self.top.itersiblings())
        return chain.from_iterable(top.iter() for top in tops)

    @staticmethod
    def compile(xpath: str) -> Evaluate | None:
        try:
            query = etree.XPath(xpath, smart_strings=False) if calls_only(xpath, _FUNCTIONS) else None
        except (etree.XPathError, ValueError):
            return None
        if query is None:
            return None

        def evaluate(node: Node, /, **variables: Any) -> Any:
            try:
                return query(node, **variables)
            except etree.XPathError:
                return None

        return evaluate

    @staticmethod
    def elements(node: Node, tags: Iterable[str]) -> Iterator[Node]:
        # libxml2 puts what follows a stray </html> beside the root.
        tops = (node, *node.itersiblings("html")) if node.getparent() is None else (node,)
        return chain.from_iterable([top.iter(*tags) for top in tops])

    attribute = staticmethod(etree._Element.get)  # type: ignore[assignment]

    @staticmethod
    def attributes(element: Node) -> dict[str, str]:
        return dict(element.items())

    @staticmethod
    def text_of(element: Node) -> str:
        if len(element):
            return etree.tostring(element, method="text", encoding="unicode", with_tail=False)
        return element.text or ""

    def html_of(self, element: Node) -> str:
        return serialize(element)


def serialize(element: Any) -> str:
    """Return the element's markup, as parsel's `get` does."""
    return etree.tostring(element, method="html", encoding="unicode", with_tail=False)


def _reads_as_utf8(body: bytes, encoding: str) -> bool:
    if encoding not in ("utf-8", "cp1252"):
        return False
    if body.isascii():
        return True
    try:
        return encoding == "utf-8" and bool(codecs.utf_8_decode(body, "strict", True))
    except UnicodeDecodeError:
        return False
