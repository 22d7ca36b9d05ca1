"""A shortcut from the bytes of an HTML page to the tree that parsel would build."""

from __future__ import annotations

import codecs
from typing import Any

from lxml import etree, html

_FORM_CLASSES = {
    "form": html.FormElement,
    "input": html.InputElement,
    "label": html.LabelElement,
    "select": html.SelectElement,
    "textarea": html.TextareaElement,
}


def _html_parser() -> Any:
    """It gives the classes of `lxml.html`, whose own parser calls a Python function for each element that is read."""
    library: Any = etree
    others = library.ElementDefaultClassLookup(
        html.HtmlElement, html.HtmlComment, html.HtmlProcessingInstruction, html.HtmlEntity
    )
    lookup = library.ElementNamespaceClassLookup(others)
    lookup.get_namespace(None).update(_FORM_CLASSES)
    parser = html.HTMLParser(recover=True, encoding="utf-8", huge_tree=True)
    parser.set_element_class_lookup(lookup)
    return parser


_PARSER = _html_parser()  # lxml locks it, so threads can share it


def parse_plain_html(body: bytes, encoding: str, url: str) -> Any:
    """Give the root of a page that lxml can read as it is, without decoding it to text first. Else give None."""
    if b"\0" in body or not _reads_as_utf8(body, encoding):
        return None
    markup = body.strip()
    if not (markup.startswith(b"<") and markup.endswith(b">")):  # parsel would strip Unicode's other spaces too
        return None
    return etree.fromstring(markup, _PARSER, base_url=url)


def _reads_as_utf8(body: bytes, encoding: str) -> bool:
    if encoding not in ("utf-8", "cp1252"):
        return False
    if body.isascii():
        return True
    try:
        return encoding == "utf-8" and bool(codecs.utf_8_decode(body, "strict", True))
    except UnicodeDecodeError:
        return False
