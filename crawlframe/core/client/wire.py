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
_METHODS_WITH_BODY = ("POST", "PUT", "PATCH")


def check_method(method: str) -> None:
    if not _TOKEN.fullmatch(method):
        raise ValueError(f"{method!r} is not an HTTP method")


def sent_headers(request: Request, route: Route) -> Iterator[tuple[bytes, list[bytes]]]:
    """Give the request's own headers, without the framing ones, and without a proxy's password inside a tunnel."""
    for name, values in request.headers.items():
        if values and name not in _FRAMING and (route.tunnel_to is None or name != b"Proxy-Authorization"):
            yield name, values


def encode_request(request: Request, route: Route) -> bytes:
    method, url, body = request.method, request.url, request.body
    if method != "GET":
        check_method(method)
    origin = origin_of(url)
    target = f"{origin.scheme}://{origin.authority}{_path_and_query(url)}" if route.forwards else _path_and_query(url)
    if _NOT_IN_TARGET.search(target):  # only a verbatim URL
        target = _NOT_IN_TARGET.sub(lambda found: quote(found[0]), target)
    fields = [(name, value) for name, values in sent_headers(request, route) for value in values]
    if b"Host" not in request.headers:
        fields.insert(0, (b"Host", origin.authority.encode()))
    if body or method in _METHODS_WITH_BODY:
        fields.append((b"Content-Length", b"%d" % len(body)))
    return _head(f"{method} {target}", fields) + body


def encode_connect(server: Origin, credentials: bytes | None) -> bytes:
    address = f"[{server.host}]:{server.port}" if ":" in server.host else f"{server.host}:{server.port}"
    address = _NOT_IN_TARGET.sub(lambda found: quote(found[0]), address)
    fields = [(b"Host", address.encode())]
    return _head(f"CONNECT {address}", [*fields, (b"Proxy-Authorization", credentials)] if credentials else fields)


def _path_and_query(url: str) -> str:
    address = url.partition("#")[0]
    length = root_length(address)
    if length and "?" not in address[:length]:
        return address[length:]
    parts = urlsplit(address)
    return (parts.path or "/") + (f"?{parts.query}" if parts.query else "")


def _head(request_line: str, fields: list[tuple[bytes, bytes]]) -> bytes:
    lines = b"\r\n".join(map(b": ".join, fields))
    breaks = len(fields) - 1
    if lines.count(b"\n") != breaks or lines.count(b"\r") != breaks or b"\0" in lines:
        clean = [(_NOT_IN_NAME.sub(b"-", name), _NOT_IN_VALUE.sub(b" ", value)) for name, value in fields]
        lines = b"\r\n".join(map(b": ".join, clean))
    return b"%s HTTP/1.1\r\n%s\r\n\r\n" % (request_line.encode(), lines)
