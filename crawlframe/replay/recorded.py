"""The pages of a recording, as the replayer asks for them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from crawlframe.http import Request, Response
from crawlframe.redaction.redactor import Redactor
from crawlframe.replay import pages
from crawlframe.replay.replayer import StoredPage
from crawlframe.replay.successors import address_of
from crawlframe.replay.values import Values


class _Recorded(NamedTuple):
    status: int
    page: pages.Page

    @property
    def stored_request(self) -> dict[str, Any]:
        return self.page.request

    def response(self, request: Request) -> Response:
        return self.page.response(request, self.page.read_body())


class _Redirect(NamedTuple):
    status: int
    location: str

    def response(self, request: Request) -> Response:
        return Response(request.url, self.status, {"Location": self.location}, request=request)


class RecordedPages:
    """A recording has a page under the URL that it ended at. `with_redirects` leads the earlier URLs there."""

    def __init__(
        self, recorded: Iterable[pages.Page], values: Values, redactor: Redactor, *, with_redirects: bool = False
    ) -> None:
        self._values = values
        self._redactor = redactor
        self._pages: dict[tuple[str, str, str], list[StoredPage]] = {}
        self._redirects: dict[str, str] = {}
        for page in sorted(recorded, key=lambda page: page.data["recorded"]):
            self._pages.setdefault(address_of(page.request), []).append(
                _Recorded(page.data["response"]["status"], page)
            )
            if with_redirects:
                self._redirects |= dict.fromkeys(
                    page.request.get("meta", {}).get("redirect_urls", ()), page.request["url"]
                )

    def find(self, request: Request) -> list[StoredPage]:
        stored = pages.hidden_message(pages.stored_request(request, self._values), self._redactor)
        if found := self._pages.get(address_of(stored)):
            return found
        return [_Redirect(302, location)] if (location := self._redirects.get(stored["url"])) else []

    def close(self) -> None:
        """It holds no file open."""
