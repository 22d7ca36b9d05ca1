"""The way to a request's server. Requests with equal routes can share a connection."""

from __future__ import annotations

from typing import Any, NamedTuple

from crawlframe.exceptions import UnsupportedURLSchemeError
from crawlframe.http import Request
from crawlframe.http.urls import Origin, origin_of


class Route(NamedTuple):
    first_hop: Origin
    bind_address: tuple[str, int] | None = None
    forwards: bool = False  # the first hop is a proxy that is sent whole URLs
    tunnel_to: Origin | None = None  # the first hop is a proxy that is asked to CONNECT here
    tunnel_credentials: bytes | None = None


def route_of(request: Request, default_bind_address: Any = None) -> Route:
    server = _http_origin(request.url, "URL")
    bind = bind_address_of(request, default_bind_address)
    proxy_url = request.meta.get("proxy")
    if not proxy_url:
        return Route(server, bind)
    proxy = _http_origin(proxy_url if "://" in proxy_url else f"http://{proxy_url}", "proxy")
    if server.scheme == "http":
        return Route(proxy, bind, forwards=True)
    return Route(proxy, bind, tunnel_to=server, tunnel_credentials=request.headers.get(b"Proxy-Authorization"))


def bind_address_of(request: Request, default: Any) -> tuple[str, int] | None:
    bind = request.meta.get("bindaddress") or default
    if not bind:
        return None
    return (bind, 0) if isinstance(bind, str) else (bind[0], bind[1])


def _http_origin(url: str, role: str) -> Origin:
    origin = origin_of(url)
    if origin.scheme not in ("http", "https"):
        raise UnsupportedURLSchemeError(f"The {role} has the scheme {origin.scheme!r}: only http and https work here")
    if not origin.host:
        raise UnsupportedURLSchemeError(f"The {role} names no host")
    return origin
