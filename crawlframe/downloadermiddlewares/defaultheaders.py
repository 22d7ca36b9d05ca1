"""Adds those of the DEFAULT_REQUEST_HEADERS that a request does not set itself."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from crawlframe.http import Headers, Request
from crawlframe.http.urls import was_led_away

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

_SECRETS = (b"Authorization", b"Cookie")


class DefaultHeadersMiddleware:
    _spellings: dict[bytes, bytes] | None = None
    _secrets: Sequence[bytes] = ()  # the names that do not follow a redirect to another site

    def __init__(self, headers: Iterable[tuple[Any, Any]]) -> None:
        defaults = Headers(list(headers))
        self._headers = list(defaults.items())
        self._spellings = defaults.spellings

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> DefaultHeadersMiddleware:
        defaults = crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")
        middleware = cls((name, value) for name, value in defaults.items() if value is not None)
        if crawler.settings.getbool("REDIRECT_DROPS_DEFAULT_SECRETS"):
            middleware._secrets = [name for name in Headers.fromkeys(defaults) if name in _SECRETS]
        return middleware

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        headers, defaults = request.headers, self._headers
        if self._secrets and was_led_away(request.url, request.meta.get("redirect_urls")):
            defaults = [(name, values) for name, values in defaults if name not in self._secrets]
        if self._spellings:
            headers.update(
                {self._spellings.get(name, name): values for name, values in defaults if name not in headers}
            )
            return
        for name, values in defaults:
            dict.setdefault(headers, name, values.copy())  # both are in stored form already
