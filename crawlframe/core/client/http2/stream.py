"""One request on its way through HTTP/2 connections. No I/O happens here."""

from __future__ import annotations

from crawlframe.core.client.dial import Peer
from crawlframe.core.client.http2.fields import request_fields
from crawlframe.core.client.route import Route
from crawlframe.core.client.transfer import Transfer
from crawlframe.exceptions import DownloadFailedError
from crawlframe.http import Headers

_STATUSES_WITHOUT_BODY = (204, 304)
_MAX_LENGTH_DIGITS = 19


class Stream:
    """Passes the reply on to the transfer, and holds the body to the length that was announced."""

    def __init__(self, route: Route, transfer: Transfer) -> None:
        self.transfer = transfer
        self.fields = request_fields(transfer.request, route)
        self.refusals = 0
        self.has_head = False
        self._expected: int | None = None
        self._received = 0

    def got_head(self, status: int, headers: Headers, peer: Peer) -> None:
        self.has_head = True
        declared = headers.get(b"Content-Length") or b""
        has_body = status not in _STATUSES_WITHOUT_BODY and self.transfer.request.method != "HEAD"
        if has_body and declared.isdigit() and len(declared) <= _MAX_LENGTH_DIGITS:
            self._expected = int(declared)
        self.transfer.got_head(status, headers, "2", peer)

    def got_body(self, data: bytes) -> None:
        self._received += len(data)
        if not self.has_head:
            self.transfer.fail(DownloadFailedError("The reply has a body but no headers"))
        elif self._expected is not None and self._received > self._expected:
            self.transfer.fail(DownloadFailedError(f"The body is longer than the {self._expected} bytes announced"))
        elif data:
            self.transfer.got_body(data)

    def ended(self) -> None:
        """The server says that the reply is whole."""
        if self.has_head and self._expected in (None, self._received):
            self.transfer.finish()
        else:
            self.broke("The server ended the stream without a reply")

    def broke(self, cause: str) -> None:
        """No more will come. `cause` is the error if nothing has."""
        if not self.has_head:
            self.transfer.fail(DownloadFailedError(cause))
        elif self._expected == self._received:
            self.transfer.finish()
        else:
            self.transfer.connection_closed(truncated=True)
