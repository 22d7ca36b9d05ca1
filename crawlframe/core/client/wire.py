"""A request as bytes. Whatever its values hold, it stays one request with the headers that it was given."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import quote, urlsplit

from crawlframe.core.client.route import Route
from crawlframe.http import Request
from crawlframe.http.urls import Origin, origin_of, root_length

_TOKEN = re.compile(r"[\w!#$%&'*+\-.^`|~]+", re.ASCII)
_NOT_IN_TARGET = re.compile(r"[^!-~]")
_NOT_IN_VALUE = re.compile(rb"[\r\n\0]+")
_NOT_IN_NAME = re.compile(rb"[\x00-\x20:\x7f]+")
# The client frames the message, so it alone writes these.
_FRAMING = (b"Content-Length", b"Transfer-Encoding")
METHODS_WITH_BODY = ("POST", "PUT", "PATCH")


def check_method(method: str) -> None:
    if not _TOKEN.fullmatch(method):
        raise ValueError(f"{method!r} is not an HTTP method")


def sent_headers(request: Request, route: Route) -> Iterator[tuple[bytes, list[bytes]]]:
    """Give the request's own headers, without the framing ones, and without a proxy's password inside a tunnel."""
    for name, values in request.headers.items():
        if values and name not in _FRAMING and (route.tunnel_to is None or name != b"Proxy-Authorization"):
            yield name, values


def encode_request(request: Request, route: Route) -> bytes:
    method, body = request.method, request.body
    if method != "GET":
        check_method(method)
    origin, target = origin_of(request.url), request_target(request.url)
    if route.forwards:
        target = _escape(f"{origin.scheme}://{origin.authority}") + target
    fields = [(name, value) for name, values in sent_headers(request, route) for value in values]
    if b"Host" not in request.headers:
        fields.insert(0, (b"Host", origin.authority.encode()))
    if body or method in METHODS_WITH_BODY:
        fields.append((b"Content-Length", b"%d" % len(body)))
    return _head(f"{method} {target}", fields) + body


def encode_connect(server: Origin, credentials: bytes | None) -> bytes:
    address = _escape(f"[{server.host}]:{server.port}" if ":" in server.host else f"{server.host}:{server.port}")
    fields = [(b"Host", address.encode())]
    return _head(f"CONNECT {address}", [*fields, (b"Proxy-Authorization", credentials)] if credentials else fields)


def request_target(url: str) -> str:
    """Give the path and query."""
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
    """Give a header that cannot be read as two."""
    return _NOT_IN_NAME.sub(b"-", name), _NOT_IN_VALUE.sub(b" ", value)


def _head(request_line: str, fields: list[tuple[bytes, bytes]]) -> bytes:
    lines = b"\r\n".join(map(b": ".join, fields))
    breaks = len(fields) - 1
    if lines.count(b"\n") != breaks or lines.count(b"\r") != breaks or b"\0" in lines:
        lines = b"\r\n".join([b": ".join(clean_field(name, value)) for name, value in fields])
    return b"%s HTTP/1.1\r\n%s\r\n\r\n" % (request_line.encode(), lines)
