"""A parsed page that selectors share, and the lxml tree that each of them gets when a program asks for `.root`."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lxml.html import defs

Node = Any  # an element of the library that parsed the page
Evaluate = Callable[..., Any]  # takes a node and XPath variables
BaseUrl = str | Callable[[], str] | None  # finding it scans the page, and only lxml's tree needs it

_FIRST_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<(!doctype\s+html|[a-z][^\s/>]*)", re.DOTALL | re.IGNORECASE)
_TABLE_TAG = re.compile(r"<(table|caption|col|colgroup|tbody|td|tfoot|th|thead|tr)[\s/>]", re.IGNORECASE)
_HTML_TAGS = defs.tags | {"bdi", "data", "dialog", "frame", "main", "nobr", "picture", "search", "slot", "template"}


class Document(ABC):
    """A parsed page that is only read, so that a response's selector and its item loaders can share it.

    The static methods read the nodes of one library.
    """

    __slots__ = ("readers", "top")

    def __init__(self, top: Node) -> None:
        self.top = top  # the <html> element, or None once a reader has taken it for its own
        self.readers = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a response that is pickled or copied parses its body again

    @abstractmethod
    def to_lxml(self) -> dict[Node, Any]:
        """Build a tree that one reader may change, and return its element for each node that is not one itself."""

    def select(self, node: Node, css: str) -> list[Any] | None:
        """Return what the selector's XPath would find, if the library has a faster way to that."""
        return None

    def is_slow_at(self, node: Node, query: str) -> bool:
        """Return whether the query, if it is put to each row of a large page, is worth a copy of the page in lxml."""
        return False

    @staticmethod
    @abstractmethod
    def compile(xpath: str) -> Evaluate | None:
        """Return the compiled query, or None if parsel has to answer it. The query too returns None in that case."""

    @staticmethod
    @abstractmethod
    def elements(node: Node, tags: Iterable[str]) -> Iterator[Node]:
        """Return the elements with those names, or all for "*", among the node and its descendants."""

    @staticmethod
    @abstractmethod
    def attribute(element: Node, name: str) -> str | None: ...

    @staticmethod
    @abstractmethod
    def attributes(element: Node) -> dict[str, str]: ...

    @staticmethod
    @abstractmethod
    def text_of(element: Node) -> str: ...

    @abstractmethod
    def html_of(self, element: Node) -> str | None:
        """Return the element's markup, or None if parsel is to write it."""


class Tree:
    """What a selector and all its results query: a shared document, until one of them hands out an lxml element.

    The program may change that element, so from then on they all query the lxml tree.
    """

    __slots__ = ("_elements", "document", "is_shared")

    def __init__(self, document: Document) -> None:
        self.document = document
        self.is_shared = True
        document.readers += 1

    def lxml_element(self, node: Node) -> Any:
        """Return the element that stands for a node of the document, or for itself."""
        if self.is_shared:
            self._elements = self.document.to_lxml()
            self.document.readers -= 1
            self.is_shared = False
        return self._elements.get(node, node)


def is_for_a_browser(markup: str) -> bool:
    """Return whether the markup is a page, or a part of one that a browser's parser keeps whole.

    That parser would drop the tags of rows that lack their table, and would not close the empty elements of XML.
    """
    if markup.startswith(("<!doctype html", "<!DOCTYPE html")):
        return True
    first = next((found[1].lower() for found in _FIRST_TAG.finditer(markup) if found[1]), "html")
    if first in ("html", "head", "body") or first.startswith("!"):
        return True
    table = _TABLE_TAG.search(markup)
    return (first in _HTML_TAGS or "-" in first) and (table is None or table[1].lower() == "table")
