"""The route to a request's server, and the proxies on it. Requests with equal routes can share a connection."""

from __future__ import annotations

from base64 import b64encode
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote
from urllib.request import proxy_bypass

from crawlframe.exceptions import UnsupportedURLSchemeError
from crawlframe.http import Request
from crawlframe.http.urls import Origin, origin_of

SOCKS_SCHEMES = ("socks5", "socks5h")
_SOCKS_PORT = 1080


class Route(NamedTuple):
    first_hop: Origin
    bind_address: tuple[str, int] | None = None
    forwards: bool = False  # the first hop is a proxy that is sent whole URLs
    tunnel_to: Origin | None = None  # the first hop is a proxy that is asked to connect here
    tunnel_credentials: bytes | None = None

    @property
    def has_proxy(self) -> bool:
        return self.forwards or self.tunnel_to is not None


def route_of(request: Request, default_bind_address: Any = None) -> Route:
    server = _http_origin(request.url)
    bind = bind_address_of(request, default_bind_address)
    proxy_url = request.meta.get("proxy")
    if not proxy_url:
        return Route(server, bind)
    proxy = proxy_origin(proxy_url)
    if server.scheme == "http" and proxy.scheme not in SOCKS_SCHEMES:
        return Route(proxy, bind, forwards=True)
    return Route(proxy, bind, tunnel_to=server, tunnel_credentials=request.headers.get(b"Proxy-Authorization"))


@lru_cache(maxsize=1024)
def proxy_origin(url: str) -> Origin:
    """Return a proxy's origin, or raise ValueError.

    The messages leave the URL out: in one that is malformed, a password could be anywhere.
    """
    try:
        origin = origin_of(url if "://" in url else f"http://{url}")
    except ValueError:
        origin = Origin("http", "", None, "")
    if origin.scheme not in ("http", "https", *SOCKS_SCHEMES):
        raise UnsupportedURLSchemeError(f"The proxy has the scheme {origin.scheme!r}: use http, https or socks5")
    port = origin.authority.rpartition("]")[2].partition(":")[2]
    if not origin.host or (port and port.lstrip("0") != str(origin.port)):
        raise UnsupportedURLSchemeError("A proxy's URL must look like http://host:port, with any login before an @")
    return origin._replace(port=origin.port or _SOCKS_PORT)


def bind_address_of(request: Request, default: Any) -> tuple[str, int] | None:
    bind = request.meta.get("bindaddress") or default
    if not bind:
        return None
    return (bind, 0) if isinstance(bind, str) else (bind[0], bind[1])


def _http_origin(url: str) -> Origin:
    origin = origin_of(url)
    if origin.scheme not in ("http", "https"):
        raise UnsupportedURLSchemeError(f"The URL has the scheme {origin.scheme!r}: only http and https work here")
    if not origin.host:
        raise UnsupportedURLSchemeError("The URL names no host")
    return origin


def split_proxy(url: str, encoding: str) -> tuple[bytes | None, str]:
    """Return the Proxy-Authorization value, and the proxy's URL without the password."""
    scheme, _, rest = url.partition("://") if "://" in url else ("http", "", url)
    userinfo, _, address = rest.rpartition("@")
    user, _, password = map(unquote, userinfo.partition(":"))
    try:
        credentials = b"Basic " + b64encode(f"{user}:{password}".encode(encoding)) if user else None
    except UnicodeEncodeError:  # its message would quote the password
        raise ValueError(f"The proxy's user or password is not {encoding}. Set HTTPPROXY_AUTH_ENCODING") from None
    return credentials, f"{scheme}://{address.partition('/')[0]}"


def goes_direct(origin: Origin) -> bool:
    """Return whether `no_proxy` names the host, alone or with this port."""
    return origin.scheme in ("http", "https") and any(map(proxy_bypass, (origin.host, address_of(origin))))


def address_of(origin: Origin) -> str:
    return f"[{origin.host}]:{origin.port}" if ":" in origin.host else f"{origin.host}:{origin.port}"
