"""The pages of a history: each a request, with the response that it got."""

from __future__ import annotations

import json
from typing import Any

from crawlframe import http
from crawlframe.history.archive import Archive
from crawlframe.history.warc import Record
from crawlframe.http import Request, Response
from crawlframe.replay.values import Values
from crawlframe.spiders import Spider

COLUMNS = "pages.id, fingerprint, url, status, request, traits, record"
# A class comes before its bases.
KINDS: dict[str, type[Response]] = {
    "html": http.HtmlResponse,
    "xml": http.XmlResponse,
    "json": http.JsonResponse,
    "text": http.TextResponse,
    "bytes": Response,
}


class Page:
    """A stored response with its request, both without credentials. Redirects and failed attempts are pages too.

    `stored_request` is as a recording has it, but with no headers. `traits` is what HTTP does not say of the response:
    its `kind`, and where they apply its `url`, `encoding`, `flags` and `protocol`, `is_redacted` if a credential was
    taken out of its body, and `variant` if it may be given again after a 304.
    """

    def __init__(self, archive: Archive, row: tuple[Any, ...]) -> None:
        self._archive = archive
        self.id: int = row[0]
        self.fingerprint: bytes = row[1]
        self.url: str = row[2]
        self.status: int = row[3]
        self.stored_request: dict[str, Any] = {"url": self.url} | json.loads(row[4])
        self.traits: dict[str, Any] = json.loads(row[5])
        self.record: int = row[6]

    def __repr__(self) -> str:
        return f"<stored {self.status} {self.url}>"

    @property
    def callback(self) -> str:
        """The name of the spider's method that was to get it. For a rule of a `CrawlSpider`, that is the rule's."""
        return str(self.stored_request.get("rule") or self.stored_request.get("callback", "parse"))

    def request(self, spider: Spider) -> Request:
        """Return the request, with that spider's callback. Raise ValueError if the spider has none of that name."""
        return Values(spider).restore_request(self.stored_request)

    def read(self) -> Record:
        """Return its WARC record. Raise HistoryError if that is damaged."""
        return self._archive.read(self.record)

    def response(self, request: Request | None = None, record: Record | None = None) -> Response:
        """Return the response, as the answer to `request` if there is one. `record` spares it the reading."""
        record, traits = record or self.read(), self.traits
        url = traits.get("url") or (self.url if request is None else request.url)
        options = {name: traits[name] for name in ("encoding", "flags", "protocol") if name in traits}
        return KINDS[traits["kind"]](url, self.status, record.headers, record.body, request=request, **options)
