"""The responses whose body is text: decoding, queries and links."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from crawlframe.http.encoding import W3LIB_READS_LIKE_A_BROWSER, decode, detect_encoding
from crawlframe.http.request import Request
from crawlframe.http.response import Response
from crawlframe.http.urls import join_url
from crawlframe.link import Link

if TYPE_CHECKING:
    from crawlframe.selector import Selector, SelectorList

HTML_WHITESPACE = " \t\n\r\x0c"

_NOT_A_PAGE = re.compile(r"(?!https?:|data:)[a-z][a-z\d+.-]*:(?!//)", re.IGNORECASE)  # mailto:, tel:, javascript:
_NONE: Any = object()
_SCANNED_CHARACTERS = 65536


class TextResponse(Response):
    attributes = (*Response.attributes, "encoding")

    _text: str | None = None
    _selector: Selector | None = None
    _base_url: str | None = None
    _cached_decoded_json: Any = _NONE

    def __init__(self, *args: Any, encoding: str | None = None, **kwargs: Any) -> None:
        self._encoding = encoding
        super().__init__(*args, **kwargs)

    def _as_bytes(self, body: Any) -> bytes:
        if not isinstance(body, str):
            return super()._as_bytes(body)
        if self._encoding is None:
            raise TypeError(f"A {type(self).__name__} needs an encoding to take a str as its body")
        return body.encode(self._encoding)

    @property
    def encoding(self) -> str:
        if self._encoding is None:
            self._encoding = detect_encoding(self._body, self.headers.get(b"Content-Type"))
        return self._encoding

    @property
    def text(self) -> str:
        if self._text is None:
            self._text = decode(self._body, self.encoding)
        return self._text

    def json(self) -> Any:
        if self._cached_decoded_json is _NONE:
            try:
                self._cached_decoded_json = json.loads(self._body)
            except UnicodeDecodeError:
                self._cached_decoded_json = json.loads(self.text)
        return self._cached_decoded_json

    @property
    def selector(self) -> Selector:
        if self._selector is None:
            from crawlframe.selector import Selector

            self._selector = Selector.owned_by(self)
        return self._selector

    def css(self, query: str) -> SelectorList:
        return self.selector.css(query)

    def xpath(self, query: str, **kwargs: Any) -> SelectorList:
        return self.selector.xpath(query, **kwargs)

    def jmespath(self, query: str, **kwargs: Any) -> SelectorList:
        return self.selector.jmespath(query, **kwargs)  # type: ignore[return-value]

    def urljoin(self, url: str) -> str:
        """Make a link on this page absolute, heeding a `<base>` element."""
        return join_url(self._base_url or get_base_url(self), url)

    def _link_encoding(self) -> str:
        return self.encoding

    def _href(self, target: Any) -> str:
        if target is None or isinstance(target, str | Link):
            return super()._href(target)
        if isinstance(target, list):
            raise ValueError("Cannot follow a list of selectors: pick one, or use follow_all")
        href = _selected_href(target) if hasattr(target, "root") else super()._href(target)
        if href is None:
            raise ValueError(f"Cannot follow {target!r}: it is neither text nor an <a> or <link> with an href")
        return href

    def follow_all(
        self,
        urls: Iterable[Any] | None = None,
        *args: Any,
        css: str | None = None,
        xpath: str | None = None,
        **kwargs: Any,
    ) -> Iterator[Request]:
        """Give a request for each of `urls`, or for each link that a query finds. Other matches are passed over."""
        if (urls is not None) + (css is not None) + (xpath is not None) != 1:
            raise ValueError("follow_all takes exactly one of urls, css and xpath")
        found: Any = self.css(css) if css is not None else self.xpath(xpath) if xpath is not None else urls
        if hasattr(found, "getall") and isinstance(found, list):
            found = [href for href in map(_selected_href, found) if href is not None and not _NOT_A_PAGE.match(href)]
        return super().follow_all(found, *args, **kwargs)


class HtmlResponse(TextResponse):
    """A response that selectors read as HTML."""


class XmlResponse(TextResponse):
    """A response that selectors read as XML."""


class JsonResponse(TextResponse):
    """A response that selectors read as JSON."""


def _selected_href(selector: Any) -> str | None:
    node = selector.root
    href = node if isinstance(node, str) else node.get("href") if getattr(node, "tag", None) in ("a", "link") else None
    return None if href is None else href.strip(HTML_WHITESPACE)


def _markup(response: TextResponse) -> str | bytes:
    return response.body if W3LIB_READS_LIKE_A_BROWSER else response.text[:_SCANNED_CHARACTERS]


def get_base_url(response: TextResponse) -> str:
    """Give the URL that the page's relative links start from."""
    if response._base_url is None:
        from w3lib import html

        response._base_url = html.get_base_url(_markup(response), response.url, response.encoding)
    return response._base_url


def get_meta_refresh(
    response: TextResponse, ignore_tags: Iterable[str] = ("script", "noscript")
) -> tuple[None, None] | tuple[float, str]:
    """Give the delay and the URL of the page's `<meta http-equiv="refresh">`."""
    from w3lib import html

    return html.get_meta_refresh(_markup(response), response.url, response.encoding, ignore_tags)
