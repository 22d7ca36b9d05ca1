"""Chooses a request's proxy from its meta or the environment, and moves the proxy's password into a header."""

from __future__ import annotations

from base64 import b64encode
from typing import TYPE_CHECKING
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

from crawlframe.exceptions import NotConfigured
from crawlframe.http import Request
from crawlframe.http.urls import origin_of

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

_HEADER = b"Proxy-Authorization"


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


class HttpProxyMiddleware:
    """In meta, `_auth_proxy` names the proxy that the header is for, and `_scheme_proxy` one that was not asked for."""

    def __init__(self, auth_encoding: str | None = "latin-1") -> None:
        self.auth_encoding = auth_encoding or "utf-8"
        self.proxies = {scheme: self._split(url) for scheme, url in getproxies().items() if scheme != "no"}

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> HttpProxyMiddleware:
        if not crawler.settings.getbool("HTTPPROXY_ENABLED"):
            raise NotConfigured
        return cls(crawler.settings["HTTPPROXY_AUTH_ENCODING"])

    def _split(self, url: str) -> tuple[bytes | None, str]:
        return split_proxy(url, self.auth_encoding)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        meta = request.meta
        credentials, proxy = None, None
        if meta.get("proxy"):
            credentials, proxy = self._split(meta["proxy"])
        elif "proxy" not in meta and self.proxies:
            scheme, host, _, _ = origin_of(request.url)
            if scheme in self.proxies and not (scheme in ("http", "https") and proxy_bypass(host)):
                credentials, proxy = self.proxies[scheme]
                meta["_scheme_proxy"] = True
        if proxy is not None:
            meta["proxy"] = proxy
        if credentials is not None:
            request.headers[_HEADER] = credentials
            meta["_auth_proxy"] = proxy
        elif proxy is None or meta.get("_auth_proxy", proxy) != proxy:
            request.headers.pop(_HEADER, None)
            meta.pop("_auth_proxy", None)
        elif _HEADER in request.headers:
            meta["_auth_proxy"] = proxy
