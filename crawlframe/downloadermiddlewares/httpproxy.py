"""Chooses a request's proxy from its meta or the environment, and moves the proxy's password into a header."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.request import getproxies

from crawlframe.core.client.route import goes_direct, split_proxy
from crawlframe.exceptions import NotConfigured
from crawlframe.http import Request
from crawlframe.http.urls import origin_of

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

__all__ = ["HttpProxyMiddleware", "split_proxy"]

_HEADER = b"Proxy-Authorization"


class HttpProxyMiddleware:
    """Sets a request's proxy, and the header with its login.

    In meta, `_auth_proxy` names the proxy that the header is for, and `_scheme_proxy` one that was not asked for.
    """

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

    def _get_proxy(self, url: str, orig_type: str) -> tuple[bytes | None, str]:
        """Return a proxy's credentials, without the word "Basic", and its URL without them."""
        header, proxy = self._split(url if "://" in url else f"{orig_type or 'http'}://{url}")
        return header and header.removeprefix(b"Basic "), proxy

    def _basic_auth_header(self, username: str, password: str) -> bytes | None:
        return self._get_proxy(f"{username}:{password}@", "http")[0]

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        meta = request.meta
        credentials, proxy = None, None
        if meta.get("proxy"):
            credentials, proxy = self._split(meta["proxy"])
        elif "proxy" not in meta and self.proxies:
            origin = origin_of(request.url)
            if origin.scheme in self.proxies and not goes_direct(origin):
                credentials, proxy = self.proxies[origin.scheme]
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
