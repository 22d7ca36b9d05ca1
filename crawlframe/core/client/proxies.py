"""Proxies as the environment names them, and the login in a proxy's URL."""

from __future__ import annotations

from base64 import b64encode
from urllib.parse import unquote
from urllib.request import proxy_bypass

from crawlframe.core.client.wire import address_of
from crawlframe.http.urls import Origin


def split_proxy(url: str, encoding: str) -> tuple[bytes | None, str]:
    """Give the Proxy-Authorization value, and the proxy's URL without the password."""
    scheme, _, rest = url.partition("://") if "://" in url else ("http", "", url)
    userinfo, _, address = rest.rpartition("@")
    user, _, password = map(unquote, userinfo.partition(":"))
    try:
        credentials = b"Basic " + b64encode(f"{user}:{password}".encode(encoding)) if user else None
    except UnicodeEncodeError:  # its message would quote the password
        raise ValueError(f"The proxy's user or password is not {encoding}. Set HTTPPROXY_AUTH_ENCODING") from None
    return credentials, f"{scheme}://{address.partition('/')[0]}"


def goes_direct(origin: Origin) -> bool:
    """Tell whether `no_proxy` names the host, alone or with this port."""
    return origin.scheme in ("http", "https") and any(map(proxy_bypass, (origin.host, address_of(origin))))
