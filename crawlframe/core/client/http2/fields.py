"""Headers as HTTP/2 carries them (RFC 9113 8.2, 8.3). No I/O happens here."""

from __future__ import annotations

from typing import Any

from hpack import Decoder

from crawlframe.core.client.reader import MAX_HEAD_BYTES
from crawlframe.core.client.route import Route
from crawlframe.core.client.wire import (
    METHODS_WITH_BODY,
    Fields,
    check_method,
    clean_field,
    request_target,
    sent_headers,
)
from crawlframe.exceptions import DownloadFailedError
from crawlframe.http import Headers, Request
from crawlframe.http.urls import origin_of

# A server treats a request with one of these as malformed. Host becomes `:authority`.
_NOT_SENT = frozenset({b"connection", b"host", b"keep-alive", b"proxy-connection", b"upgrade"})


def request_fields(request: Request, route: Route) -> Fields:
    check_method(request.method)
    if request.method == "CONNECT":
        raise ValueError("CONNECT opens a tunnel, which has no response to give")
    authority = request.headers.get(b"Host") or origin_of(request.url).authority.encode()
    fields = [
        (b":method", request.method.encode()),
        (b":authority", clean_field(b"host", authority)[1]),
        (b":scheme", b"https"),
        (b":path", request_target(request.url).encode()),
    ]
    for given, values in sent_headers(request, route):
        for name, value in (clean_field(given.lower(), each) for each in values):
            if name not in _NOT_SENT and (name != b"te" or value == b"trailers"):
                fields.append((name, value))
    if request.body or request.method in METHODS_WITH_BODY or request.headers.get(b"Content-Length"):
        fields.append((b"content-length", b"%d" % len(request.body)))
    return fields


class HeadDecoder(Decoder):
    """Keeps each block of headers for `head`, and hides its Content-Length from h2.

    h2 would end the connection, with every other download on it, over one body of another length.
    """

    def __init__(self) -> None:
        super().__init__(MAX_HEAD_BYTES)
        self._fields: list[Any] = []

    def decode(self, data: bytes, raw: bool = False) -> list[Any]:
        self._fields = list(super().decode(data, raw=True))
        return [field for field in self._fields if field[0] != b"content-length"]

    def head(self) -> tuple[int, Headers]:
        """Give the status and headers of the last block."""
        status = dict(self._fields).get(b":status", b"")
        if len(status) != 3 or not status.isdigit():
            raise DownloadFailedError(f"The reply's status is malformed: {status[:20]!r}")
        return int(status), Headers([clean_field(*field) for field in self._fields if not field[0].startswith(b":")])
