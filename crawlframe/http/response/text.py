"""The responses whose body is text: decoding, queries and links."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from crawlframe.http.encoding import decode, detect_encoding, is_legacy_cjk
from crawlframe.http.mediatype import content_type_of, link_encoding_of
from crawlframe.http.navigation import get_base_url, get_meta_refresh
from crawlframe.http.request import Request
from crawlframe.http.response import Response
from crawlframe.http.urls import join_url, safe_url
from crawlframe.link import Link

if TYPE_CHECKING:
    from crawlframe.selector import Selector, SelectorList
    from crawlframe.selector.document import Document

__all__ = [
    "HTML_WHITESPACE",
    "HtmlResponse",
    "JsonResponse",
    "TextResponse",
    "XmlResponse",
    "get_base_url",
    "get_meta_refresh",
]

HTML_WHITESPACE = " \t\n\r\x0c"

_NOT_A_PAGE = re.compile(r"javascript:|(?!data:)[a-z][a-z\d+.-]*:(?!//)", re.IGNORECASE)  # mailto:, tel:
# A relative link, or one to a plain host, is spared the slow check.
_PLAINLY_A_PAGE = re.compile(
    r"/[\w?#]|[\w.-]+(?:[/?#]|\Z)|https?://(?:(?!xn--)[a-z\d-]{1,63}\.)+[a-z]{2,20}/", re.ASCII
)
_LINKS = ("a", "area", "link")
_NONE: Any = object()


class TextResponse(Response):
    attributes = (*Response.attributes, "encoding")

    _text: str | None = None
    _selector: Selector | None = None
    _document: Document | None = None
    _base_url: str | None = None
    _encoding_of_links: str | None = None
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
            content_type = content_type_of(self.headers)
            is_json = isinstance(self, JsonResponse) or b"json" in (content_type or b"").lower()
            self._encoding = detect_encoding(self.body, content_type, is_json=is_json)
        return self._encoding

    @property
    def text(self) -> str:
        if self._text is None:
            self._text = decode(self.body, self.encoding)
        return self._text

    def _encoded_text(self) -> tuple[bytes, str]:
        """Return bytes that spell `text`, and their encoding: the body, unless a subclass or a patch makes the text."""
        if type(self).text is _STOCK_TEXT:
            return self.body, self.encoding
        return self.text.encode(errors="replace"), "utf-8"

    def json(self) -> Any:
        if self._cached_decoded_json is _NONE:
            # JSON is UTF-8, whatever a header names. But GBK and its like can be valid UTF-8 by chance.
            is_legacy = is_legacy_cjk(self.body, self._encoding, content_type_of(self.headers))
            try:
                self._cached_decoded_json = json.loads(self.text if is_legacy else self.body)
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
        return self.selector.jmespath(query, **kwargs)

    def markdown(self, css: str | None = None) -> str:
        """Return the page as Markdown with absolute links, or only the elements that `css` matches, each part once."""
        from crawlframe.selector.content import markdown_of

        return markdown_of(self, css)

    def structured_data(self) -> dict[str, Any]:
        """Return the data that the page declares, under the keys `json-ld`, `microdata` and `opengraph`."""
        from crawlframe.selector.content import structured_data_of

        return structured_data_of(self)

    def urljoin(self, url: str) -> str:
        """Make a link on this page absolute, heeding a `<base>` element."""
        return join_url(self._base_url or get_base_url(self), url)

    def _link_encoding(self) -> str:
        if self._encoding_of_links is None:
            self._encoding_of_links = link_encoding_of(self.headers) or self.encoding
        return self._encoding_of_links

    def _href(self, target: Any) -> str:
        if target is None or isinstance(target, str | Link):
            return super()._href(target)
        if isinstance(target, list):
            raise ValueError("Cannot follow a list of selectors: pick one, or use follow_all")
        href = next(_selected_hrefs([target]), None) if hasattr(target, "xpath") else super()._href(target)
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
        """Return a request for each of `urls`, or for each link that a query finds.

        Other matches, malformed links and those like `mailto:` are passed over.
        """
        if (urls is not None) + (css is not None) + (xpath is not None) != 1:
            raise ValueError("follow_all takes exactly one of urls, css and xpath")
        found: Any = self.css(css) if css is not None else self.xpath(xpath) if xpath is not None else urls
        if hasattr(found, "getall") and isinstance(found, list):
            found = list(_selected_hrefs(found))
        if isinstance(found, Iterable) and not isinstance(found, str):
            found = (href for href in found if _leads_to_a_page(self, href))
        return super().follow_all(found, *args, **kwargs)


_STOCK_TEXT = TextResponse.text


class HtmlResponse(TextResponse):
    """A response that selectors read as HTML."""


class XmlResponse(TextResponse):
    """A response that selectors read as XML."""


class JsonResponse(TextResponse):
    """A response that selectors read as JSON."""


def _selected_hrefs(selectors: Iterable[Any]) -> Iterator[str]:
    """Yield the text or the link that each selector stands for, and pass over any other."""
    from crawlframe.selector import readable

    for node, library in map(readable, selectors):
        is_link = getattr(node, "tag", None) in _LINKS
        href = node if isinstance(node, str) else library.attribute(node, "href") if is_link else None
        if href is not None:
            yield href.strip(HTML_WHITESPACE)


def _leads_to_a_page(response: TextResponse, href: Any) -> bool:
    """Tell a link from `mailto:` and the like, and from one that is malformed. What is no link, `follow` refuses."""
    if not isinstance(href, str):
        return not isinstance(href, Link) or _leads_to_a_page(response, href.url)
    if _PLAINLY_A_PAGE.match(href):
        return True
    try:
        url = safe_url(response.urljoin(href), response._link_encoding())
    except ValueError:
        return False
    return not _NOT_A_PAGE.match(url)
