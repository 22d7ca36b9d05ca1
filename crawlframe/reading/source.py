"""What a feed or sitemap is read from: a response, text or bytes."""

from __future__ import annotations

from crawlframe.http import Response, TextResponse
from crawlframe.http.encoding import decode, detect_encoding

Source = Response | str | bytes


def text_of(source: Source, encoding: str | None = None) -> str:
    """Decode as a page is decoded, unless `encoding` is given."""
    if isinstance(source, str):
        return source.removeprefix("\ufeff")
    if not isinstance(source, Response | bytes):
        raise TypeError(f"A feed is read from a Response, str or bytes, not from {type(source).__name__}")
    if encoding is None and isinstance(source, TextResponse):
        encoding = source.encoding
    body = source if isinstance(source, bytes) else source.body
    return decode(body, encoding or detect_encoding(body, None))


def name_of(source: Source) -> str:
    """Give the source's name in a message."""
    return source.url if isinstance(source, Response) else "the feed"
