"""The replayer, which answers requests with stored responses, for `check --replay` and for `--offline`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Protocol

from crawlframe.exceptions import NotSupported
from crawlframe.http import Request, Response
from crawlframe.http.response.captured import findings_in
from crawlframe.redaction import redact
from crawlframe.replay.values import Values


class StoredPage(Protocol):
    """A response in a store. With a `stored_request`, what a browser put in its meta is given again too."""

    @property
    def status(self) -> int: ...

    def response(self, request: Request) -> Response: ...


class Source(Protocol):
    """Stored responses: a recording, a run of a history, or WARC files."""

    def find(self, request: Request) -> Sequence[StoredPage]:
        """Return the responses that a request got, in their order."""

    def close(self) -> None: ...


class Replayer:
    """Of several responses to one request, it gives each in turn, and the last from then on."""

    def __init__(self, source: Source, name: str, values: Values) -> None:
        self._values = values
        self.source = source
        self._name = name
        self._turns: Counter[Hashable] = Counter()

    def answer(self, request: Request, pages: Sequence[StoredPage] | None = None) -> Response:
        """Return the response to a request, or raise `NotSupported`. `pages` are those to choose from, if known."""
        pages = self.source.find(request) if pages is None else pages
        if not pages:
            raise NotSupported(f"A replay downloads nothing, and {redact(request.url)} is not in {self._name}")
        page = pages[0]
        if len(pages) > 1:
            address = request.method, request.url, request.body
            self._turns[address] += 1
            page = pages[min(self._turns[address], len(pages)) - 1]
        response = page.response(request)
        if "browser" in response.flags:
            stored = getattr(page, "stored_request", {})
            request.meta.update(self._values.restore(findings_in(stored.get("meta", {}))))
        return response
