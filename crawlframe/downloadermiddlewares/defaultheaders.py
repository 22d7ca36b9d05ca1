"""Adds those of the DEFAULT_REQUEST_HEADERS that a request does not set itself."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from crawlframe.http import Headers, Request
from crawlframe.redaction.names import is_credential

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.provenance.sites import OwnSites
    from crawlframe.spiders import Spider


class DefaultHeadersMiddleware:
    """Credentials among them go only to the spider's own sites."""

    _spellings: dict[bytes, bytes] | None = None
    _credentials: Sequence[tuple[bytes, list[bytes]]] = ()
    _sites: OwnSites

    def __init__(self, headers: Iterable[tuple[Any, Any]]) -> None:
        defaults = Headers(list(headers))
        self._headers = list(defaults.items())
        self._spellings = defaults.spellings

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> DefaultHeadersMiddleware:
        defaults = crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")
        given = [(name, value) for name, value in defaults.items() if value is not None]
        middleware = cls(given)
        middleware._credentials = [header for header in Headers(given).items() if is_credential(*header)]
        if middleware._credentials:
            middleware._sites = crawler.provenance.sites
            middleware._sites.keep()
        return middleware

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        headers, defaults = request.headers, self._headers
        if self._credentials:
            defaults = self._defaults_for(request)
        if self._spellings:
            headers.update(
                {self._spellings.get(name, name): values for name, values in defaults if name not in headers}
            )
            return
        for name, values in defaults:
            dict.setdefault(headers, name, values.copy())  # both are in stored form already

    def _defaults_for(self, request: Request) -> list[tuple[bytes, list[bytes]]]:
        name = self._credentials[0][0].decode("latin-1")
        if self._sites.may_see(request, f"The header {name} of DEFAULT_REQUEST_HEADERS"):
            return self._headers
        for header, values in self._credentials:
            if request.headers.getlist(header) == values:  # it is a copy of a request to another site
                del request.headers[header]
        return [header for header in self._headers if header not in self._credentials]
