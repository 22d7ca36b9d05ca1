"""`CapturedResponse`: the answer to a request that a page made in a browser."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from crawlframe.http.request import Request
from crawlframe.http.response.text import TextResponse

# The meta keys in which a browser leaves what it found beside the page, and that are stored with the page.
FINDINGS = ("captured", "action_results")


def findings_in(meta: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of a request's meta that belongs to its response."""
    return {name: meta[name] for name in FINDINGS if name in meta}


class CapturedResponse(TextResponse):
    """A member of `meta["captured"]`. Its `request` has the URL, method and body that the page sent."""

    @classmethod
    def from_parts(cls, url: str, method: str, sent: bytes, status: int, headers: Any, body: bytes) -> CapturedResponse:
        """Return the response whose `parts` these are."""
        return cls(url, status, headers, body, request=Request(url, method=method, body=sent))

    def parts(self) -> list[Any]:
        """Return what is stored of it, in a cache, a recording, a history or a queue."""
        request = self.request or Request(self.url)
        return [self.url, request.method, request.body, self.status, self.headers, self.body]
