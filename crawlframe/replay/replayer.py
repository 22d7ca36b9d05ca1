"""The replayer, which answers requests with stored responses, for `check --replay` and for `--offline`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Protocol

from crawlframe.exceptions import NotSupported
from crawlframe.http import Request, Response
from crawlframe.redaction import redact


class StoredPage(Protocol):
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

    def __init__(self, source: Source, name: str) -> None:
        self.source = source
        self._name = name
        self._turns: Counter[Hashable] = Counter()

    def answer(self, request: Request, pages: Sequence[StoredPage] | None = None) -> Response:
        """Return the response to a request, or raise `NotSupported`. `pages` are those to choose from, if known."""
        pages = self.source.find(request) if pages is None else pages
        if not pages:
            raise NotSupported(f"A replay downloads nothing, and {redact(request.url)} is not in {self._name}")
        if len(pages) == 1:
            return pages[0].response(request)
        address = request.method, request.url, request.body
        self._turns[address] += 1
        return pages[min(self._turns[address], len(pages)) - 1].response(request)
