"""A request as bytes. Whatever its values hold, it stays one request with the headers that it was given."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import dropwhile
from urllib.parse import quote, urlsplit

from crawlframe.core.client.route import Route, address_of
from crawlframe.http import Headers, Request
from crawlframe.http.urls import Origin, origin_of, root_length

Fields = list[tuple[bytes, bytes]]

_TOKEN = re.compile(r"[\w!#$%&'*+\-.^`|~]+", re.ASCII)
_NOT_IN_TARGET = re.compile(r"[^!-~]")
_NOT_IN_VALUE = re.compile(rb"[\r\n\0]+")
_NOT_IN_NAME = re.compile(rb"[^\w!#$%&'*+\-.^`|~]")
# The client frames the message, so it alone writes these.
_FRAMING = frozenset({b"Content-Length", b"Transfer-Encoding"})
_NOT_IN_TUNNEL = _FRAMING | {b"Proxy-Authorization"}
METHODS_WITH_BODY = ("POST", "PUT", "PATCH")


def check_method(method: str) -> None:
    if not _TOKEN.fullmatch(method):
        raise ValueError(f"{method!r} is not an HTTP method")


def sent_headers(request: Request, route: Route) -> list[tuple[bytes, list[bytes]]]:
    """Return the request's own headers, without the framing ones, and without a proxy's password inside a tunnel."""
    left_out = _FRAMING if route.tunnel_to is None else _NOT_IN_TUNNEL
    return [(as_token(name), values) for name, values in request.headers.items() if values and name not in left_out]


@lru_cache(maxsize=1024)
def as_token(name: bytes) -> bytes:
    """Return a name that no server can take for another header's, such as a framing one."""
    return _NOT_IN_NAME.sub(b"_", name) or b"_"


def respelt(fields: Fields, headers: Headers) -> Fields:
    """Return the fields with their names in the case that they were given in."""
    spellings = headers.spellings or {}
    return [(spellings.get(name, name), value) for name, value in fields]


def head_fields(request: Request, route: Route) -> Fields:
    """Return the request's headers in their order, after a Host if they have none."""
    fields = [(name, value) for name, values in sent_headers(request, route) for value in values]
    if b"Host" not in request.headers:
        fields.insert(0, (b"Host", origin_of(request.url).authority.encode()))
    return fields


def encode_request(request: Request, route: Route, keeps_case: bool = True) -> bytes:
    method, body, headers = request.method, request.body, request.headers
    if method != "GET":
        check_method(method)
    target = request_target(request.url)
    if route.forwards:
        origin = origin_of(request.url)
        target = _escape(f"{origin.scheme}://{origin.authority}") + target
    fields = head_fields(request, route)
    if body or method in METHODS_WITH_BODY:
        fields.insert(_place_of_length(fields, headers), (b"Content-Length", b"%d" % len(body)))
    if headers.spellings and keeps_case:
        fields = respelt(fields, headers)
    return _head(f"{method} {target}", fields) + body


def _place_of_length(fields: Fields, headers: Headers) -> int:
    """The true Content-Length takes the place of one that is given, or else comes last."""
    later = set(dropwhile(b"Content-Length".__ne__, headers))
    return next((place for place, (name, _) in enumerate(fields) if name in later), len(fields))


def encode_connect(server: Origin, credentials: bytes | None) -> bytes:
    address = _escape(address_of(server))
    fields = [(b"Host", address.encode())]
    return _head(f"CONNECT {address}", [*fields, (b"Proxy-Authorization", credentials)] if credentials else fields)


def request_target(url: str) -> str:
    """Return the path and query."""
    address = url.partition("#")[0]
    length = root_length(address)
    if length and "?" not in address[:length]:
        target = address[length:]
    else:
        parts = urlsplit(address)
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return _escape(target) if _NOT_IN_TARGET.search(target) else target  # only a verbatim URL needs it


def _escape(text: str) -> str:
    return _NOT_IN_TARGET.sub(lambda found: quote(found[0]), text)


def clean_field(name: bytes, value: bytes) -> tuple[bytes, bytes]:
    """Return a header that cannot be read as two."""
    return as_token(name), _NOT_IN_VALUE.sub(b" ", value)


def _head(request_line: str, fields: Fields) -> bytes:
    lines = b"\r\n".join(map(b": ".join, fields))
    breaks = len(fields) - 1
    if lines.count(b"\n") != breaks or lines.count(b"\r") != breaks or 0 in lines:
        lines = b"\r\n".join([b": ".join(clean_field(name, value)) for name, value in fields])
    return b"%s HTTP/1.1\r\n%s\r\n\r\n" % (request_line.encode(), lines)
