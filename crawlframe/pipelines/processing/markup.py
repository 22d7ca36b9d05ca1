"""The text of a piece of HTML, in the lines that a browser would show."""

from __future__ import annotations

import html
import re
from typing import Any

_TAG = re.compile(r"<(?:/?[a-zA-Z][^<>]*>|!--)")
# Only with its semicolon: `&copy=1` in a URL is no entity.
_ENTITY = re.compile(r"&#?\w+;")
_SPACE = re.compile(r"[ \t\n\r\f]+")
_UNSEEN = frozenset({"script", "style", "template", "noscript", "iframe", "svg", "title"})
_CELLS = frozenset({"td", "th"})
_BLOCKS = frozenset(
    {
        *("address", "article", "aside", "blockquote", "br", "caption", "center", "dd", "details", "div", "dl", "dt"),
        *("fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr"),
        *("li", "main", "nav", "ol", "option", "p", "pre", "section", "summary", "table", "tr", "ul"),
    }
)


def text_of(markup: str) -> str:
    """Return the text of HTML. Text with no tag, such as `a<b`, has only its entities replaced."""
    if not _TAG.search(markup):
        return _ENTITY.sub(lambda entity: html.unescape(entity[0]), markup)
    from lxml.etree import HTMLParser

    target: Any = _Lines()
    parser = HTMLParser(target=target, encoding="utf-8", huge_tree=True)
    parser.feed(b"<body>" + markup.replace("\0", "").encode(errors="replace"))
    return str(parser.close())


class _Lines:
    """A target for lxml's parser. Inline tags add no space, which would split the words of Chinese."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._parts: list[str] = []
        self._unseen = self._preformatted = 0

    def start(self, tag: str, attributes: Any) -> None:
        self._meet(tag, 1)

    def end(self, tag: str) -> None:
        self._meet(tag, -1)

    def _meet(self, tag: str, step: int) -> None:
        if tag in _BLOCKS:
            self._end_line()
        elif tag in _CELLS:
            self._parts.append(" ")
        self._unseen += step * (tag in _UNSEEN)
        self._preformatted += step * (tag == "pre")

    def data(self, text: str) -> None:
        if not self._unseen:
            self._parts.append(text)

    def _end_line(self) -> None:
        text, self._parts = "".join(self._parts), []
        if text.strip():
            self._lines.append(text.strip("\n") if self._preformatted else _SPACE.sub(" ", text).strip(" "))

    def close(self) -> str:
        self._end_line()
        return "\n".join(self._lines)
