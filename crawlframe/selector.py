"""parsel's selectors, built from a response."""

from __future__ import annotations

import codecs
import weakref
from typing import Any

import parsel

from crawlframe.http import HtmlResponse, JsonResponse, TextResponse, XmlResponse

_NO_ROOT: Any = object()  # None is a root too: the null of JSON
_TYPES = ((HtmlResponse, "html"), (XmlResponse, "xml"), (JsonResponse, "json"))


class SelectorList(parsel.SelectorList["Selector"]):
    """The results of a query."""


class Selector(parsel.Selector):
    """A document, or a part of one, to query with `css`, `xpath`, `jmespath` or `re`."""

    __slots__ = ("_response",)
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
        if response is not None:
            if text is not None:
                raise ValueError("A Selector takes a response or text, not both")
            type = type or next((name for cls, name in _TYPES if isinstance(response, cls)), None)
            kwargs.setdefault("base_url", response.url)
            if type == "html" and _is_plain_utf8(response):
                kwargs["body"] = response.body  # lxml reads UTF-8 itself, so the page is never decoded in Python
            else:
                text = response.text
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


def _is_plain_utf8(response: TextResponse) -> bool:
    body = response.body
    return response.encoding == "utf-8" and bool(body) and not body.startswith(codecs.BOM_UTF8) and b"\0" not in body
