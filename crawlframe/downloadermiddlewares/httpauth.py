"""Adds HTTP Basic credentials, for one domain."""

from __future__ import annotations

from typing import TYPE_CHECKING

from w3lib.http import basic_auth_header

from crawlframe import signals
from crawlframe.http import Request
from crawlframe.http.urls import origin_of, was_led_away
from crawlframe.utils.url import url_is_from_any_domain

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider


class HttpAuthMiddleware:
    """`http_user`, `http_pass` and `http_auth_domain`, in meta or else on the spider, take the settings' place."""

    def __init__(self) -> None:
        self.auth: bytes | None = None
        self.domain: str | None = None
        self._wants_first_host = False
        self._names_a_domain = True
        self._guards_redirects = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> HttpAuthMiddleware:
        settings, middleware = crawler.settings, cls()
        if settings["HTTPAUTH_USER"] or settings["HTTPAUTH_PASS"]:
            if not settings.getpriority("HTTPAUTH_DOMAIN"):
                raise ValueError("Set HTTPAUTH_DOMAIN to the domain that may see the password, or to None for any")
            middleware.auth = basic_auth_header(settings["HTTPAUTH_USER"] or "", settings["HTTPAUTH_PASS"] or "")
            middleware.domain = settings["HTTPAUTH_DOMAIN"]
        middleware._guards_redirects = settings.getbool("REDIRECT_DROPS_DEFAULT_SECRETS")
        crawler.signals.connect(middleware.spider_opened, signals.spider_opened)
        return middleware

    def spider_opened(self, spider: Spider) -> None:
        user, password = getattr(spider, "http_user", None), getattr(spider, "http_pass", None)
        if user or password:
            self.auth = basic_auth_header(user or "", password or "")
            self.domain = getattr(spider, "http_auth_domain", self.domain)
            # With no domain named anywhere, the password stays with the host of the first request.
            self._wants_first_host = not (self.domain or hasattr(spider, "http_auth_domain"))
            self._names_a_domain = not self._wants_first_host

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        if self._wants_first_host:
            self.domain = origin_of(request.url).host
            self._wants_first_host = not self.domain
        meta, auth, domain, is_named = request.meta, self.auth, self.domain, self._names_a_domain
        if meta.get("http_user") or meta.get("http_pass"):
            auth = basic_auth_header(meta.get("http_user") or "", meta.get("http_pass") or "")
            # Meta follows redirects. With no domain named, the password stays with the host that it was meant for.
            domain = meta.get("http_auth_domain", origin_of((meta.get("redirect_urls") or [request.url])[0]).host)
            is_named = "http_auth_domain" in meta
        if not auth or (
            self._guards_redirects and not is_named and was_led_away(request.url, meta.get("redirect_urls"))
        ):
            return
        if not domain or url_is_from_any_domain(request.url, [domain]):
            request.headers.setdefault(b"Authorization", auth)
