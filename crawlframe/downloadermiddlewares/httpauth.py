"""Adds HTTP Basic credentials, for one domain."""

from __future__ import annotations

from typing import TYPE_CHECKING

from w3lib.http import basic_auth_header

from crawlframe import signals
from crawlframe.http import Request
from crawlframe.http.urls import origin_of
from crawlframe.provenance.sites import OwnSites, was_led_away
from crawlframe.utils.url import url_is_from_any_domain

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider


class HttpAuthMiddleware:
    """Adds HTTP Basic credentials to the requests for one domain.

    `http_user`, `http_pass` and `http_auth_domain`, in meta or else on the spider, take the settings' place.
    """

    def __init__(self) -> None:
        self.auth: bytes | None = None
        self.domain: str | None = None
        self._names_a_domain = True
        self._sites: OwnSites | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> HttpAuthMiddleware:
        settings, middleware = crawler.settings, cls()
        if settings["HTTPAUTH_USER"] or settings["HTTPAUTH_PASS"]:
            if not settings.getpriority("HTTPAUTH_DOMAIN"):
                raise ValueError("Set HTTPAUTH_DOMAIN to the domain that may see the password, or to None for any")
            middleware.auth = basic_auth_header(settings["HTTPAUTH_USER"] or "", settings["HTTPAUTH_PASS"] or "")
            middleware.domain = settings["HTTPAUTH_DOMAIN"]
        if getattr(crawler.spider, "http_user", None) or getattr(crawler.spider, "http_pass", None):
            crawler.provenance.sites.keep()
        crawler.signals.connect(middleware.spider_opened, signals.spider_opened)
        return middleware

    def spider_opened(self, spider: Spider) -> None:
        user, password = getattr(spider, "http_user", None), getattr(spider, "http_pass", None)
        if user or password:
            self.auth = basic_auth_header(user or "", password or "")
            self.domain = getattr(spider, "http_auth_domain", self.domain)
            # With no domain named anywhere, the password stays with the host of the first request.
            self._names_a_domain = bool(self.domain) or hasattr(spider, "http_auth_domain")
            if crawler := getattr(spider, "crawler", None):
                self._sites = crawler.provenance.sites
                crawler.provenance.sites.keep()

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        meta = request.meta
        if meta.get("http_user") or meta.get("http_pass"):
            # Meta follows redirects. With no domain named, the password stays with the site that it was meant for.
            domain = meta.get("http_auth_domain")
            if _is_in(request, domain) if "http_auth_domain" in meta else not was_led_away(request):
                auth = basic_auth_header(meta.get("http_user") or "", meta.get("http_pass") or "")
                request.headers.setdefault(b"Authorization", auth)
        elif self.auth:
            if self._is_for(request):
                request.headers.setdefault(b"Authorization", self.auth)
            elif request.headers.get(b"Authorization") == self.auth:  # it is a copy of a request to another site
                del request.headers[b"Authorization"]

    def _is_for(self, request: Request) -> bool:
        if self._names_a_domain:
            return _is_in(request, self.domain)
        if self._sites is None:  # there is no crawl, as in a test of this middleware
            self.domain = self.domain or origin_of(request.url).host
            return _is_in(request, self.domain)
        host = self._sites.first_host
        return bool(host) and _is_in(request, host) and self._sites.may_see(request, "The spider's http_user")


def _is_in(request: Request, domain: str | None) -> bool:
    return not domain or url_is_from_any_domain(request.url, [domain])
