"""The parts of a request's or response's URL."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import ParseResult, urlparse

if TYPE_CHECKING:
    from crawlframe.http import Request, Response


def urlparse_cached(request_or_response: Request | Response) -> ParseResult:
    """Return `urlparse` of the URL, worked out once for each object."""
    if request_or_response._parsed_url is None:
        request_or_response._parsed_url = urlparse(request_or_response.url)
    return request_or_response._parsed_url
