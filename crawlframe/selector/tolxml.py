"""Copying turbohtml's tree to lxml's, with no name or character lost.

What XML can spell goes through XML, in C. The rest, such as `<svg>`, `@click` and comments, is built node by node.
"""

from __future__ import annotations

import re
from html import escape
from typing import Any

import turbohtml
from lxml import etree
from turbohtml import Comment, Element, Text

from crawlframe.selector.libxml2 import HTML_PARSER, with_html_classes

_AS_XML = turbohtml.Html(xml=True)
_XML_PARSER = with_html_classes(etree.XMLParser(huge_tree=True, collect_ids=False))
_PLAIN_NAME = re.compile(r"(?!xml|svg\Z|math\Z)[a-z_][a-z\d_.-]*", re.ASCII)
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_COMMENT_PARENTS = turbohtml.XPath("descendant::comment()/..")
_TEXT = "crawlframe-text"
_LAST_LINE = 65535  # libxml2 keeps a line number in 16 bits

_plain_names: set[str] = set()


def copy_page(top: Element, base_url: str | None) -> dict[Element, Any]:
    """Return the lxml element for each element of the page whose `<html>` is `top`."""
    before, after = reversed(list(top.previous_siblings)), top.next_siblings
    markup = "".join(node.html for node in before) + _start_tag(top.tag, top)
    root = etree.fromstring(markup.encode(errors="replace"), HTML_PARSER, base_url=base_url)
    _fill(root, top, _awkward_elements(top))
    for comment in reversed(list(after)):
        root.addnext(_parsed(comment.html))
    elements = dict(zip(top.iter_elements(include_self=True), root.iter(etree.Element), strict=True))
    for node, element in elements.items():
        element.sourceline = min(node.source_line or 0, _LAST_LINE)
    for element in root.xpath("//*[@id]"):  # id() finds only what was set in an HTML document
        if not _NOT_IN_XML.search(value := element.get("id")):
            element.set("id", value)
    return elements


def copy_element(top: Element) -> Any:
    """Return an lxml element with the content of `top`, in an HTML document of its own."""
    awkward = _awkward_elements(top)
    if top in awkward:
        return _fill(_empty_copy(top), top, awkward)
    HTML_PARSER.makeelement("html").append(copy := _through_xml(top))  # in an XML document it is written otherwise
    return copy


def _awkward_elements(top: Element) -> set[Any]:
    """Return the elements that hold something, at any depth, which a trip through XML would change."""
    if _is_foreign(top) or _is_foreign(top.parent) or _NOT_IN_XML.search(markup := top.html):
        return set(top.iter_elements(include_self=True))
    found: Any = _COMMENT_PARENTS(top) if "<!--" in markup else []
    for element in top.iter_elements(include_self=True):
        if element.tag in _plain_names and _plain_names.issuperset(element.attrs):
            continue
        names = (element.tag, *element.attrs)
        if element.tag in ("math", "svg"):
            if not _is_foreign(element.parent):
                found += element.iter_elements(include_self=True)
        elif not all(map(_PLAIN_NAME.fullmatch, names)):
            found.append(element)
        elif len(_plain_names) < 2000:
            _plain_names.update(names)
    awkward: set[Any] = set()
    for node in found:
        while node is not None and node not in awkward:
            awkward.add(node)
            node = None if node == top else node.parent
    return awkward


def _is_foreign(node: object) -> bool:
    return isinstance(node, Element) and node.namespace is not turbohtml.Namespace.HTML


def _fill(root: Any, top: Element, awkward: set[Any]) -> Any:
    """Copy the content of `top` into `root`, and return that."""
    unfilled: list[tuple[Any, Any]] = [(root, top)]
    has_wrapped_text = False
    while unfilled:
        parent, source = unfilled.pop()
        last = None
        for node in source:
            if type(node) is Text and not _NOT_IN_XML.search(node.data):
                if last is None:
                    parent.text = (parent.text or "") + node.data
                else:
                    last.tail = (last.tail or "") + node.data
                continue
            if type(node) is Text:
                last, has_wrapped_text = _parsed(f"<{_TEXT}>{_escaped(node.data)}"), True
            elif type(node) is Comment:
                last = _parsed(node.html)
            elif node in awkward:
                last = _empty_copy(node)
                unfilled.append((last, node))
            else:
                last = _through_xml(node)
            parent.append(last)
    if has_wrapped_text:
        etree.strip_tags(root, _TEXT)
    return root


def _through_xml(element: Element) -> Any:
    return etree.fromstring(element.encode("utf-8", _AS_XML), _XML_PARSER)


def _empty_copy(element: Element) -> Any:
    try:
        copy = HTML_PARSER.makeelement(element.tag)
    except ValueError:
        return _parsed(_start_tag(element.tag, element))
    try:
        for name in element.attrs:
            if name.startswith("{"):
                raise ValueError("lxml would take this for a namespace")
            copy.set(name, element.attr(name))
    except ValueError:
        copy = _parsed(_start_tag(_TEXT, element))
        copy.tag = element.tag
    return copy


def _parsed(markup: str) -> Any:
    """Return the one node that the markup spells. lxml's parser takes names and characters that its API refuses."""
    return etree.fromstring(f"<body>{markup}".encode(errors="replace"), HTML_PARSER)[0][0]


def _start_tag(tag: str, element: Element) -> str:
    attributes = "".join(f' {name}="{_escaped(element.attr(name) or "")}"' for name in element.attrs)
    return f"<{tag}{attributes}>"


def _escaped(text: str) -> str:
    return escape(text).replace("\r", "&#13;")
