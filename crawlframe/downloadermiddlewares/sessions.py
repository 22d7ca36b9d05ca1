"""Puts the headers and the proxy of its session on a request."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawlframe.downloadermiddlewares.httpcompression import ACCEPTED_ENCODINGS
from crawlframe.exceptions import NotConfigured
from crawlframe.http import Headers, Request
from crawlframe.http.urls import origin_of

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.sessions import Session
    from crawlframe.spiders import Spider

# In meta: the session that last had the request. A retry is a copy, with all that was put on the original.
_LAST_SESSION = "_crawlframe_session"


class SessionsMiddleware:
    """A request's own headers and proxy come before its session's, and those before the crawl's."""

    def __init__(self, crawler: Crawler) -> None:
        if not crawler.has_sessions:
            raise NotConfigured
        settings = crawler.settings
        self._sessions = crawler.sessions
        self._crawl_defaults = [
            Headers(settings.getdict("DEFAULT_REQUEST_HEADERS")),
            Headers({b"User-Agent": settings["USER_AGENT"], b"Accept-Encoding": b", ".join(ACCEPTED_ENCODINGS)}),
        ]

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> SessionsMiddleware:
        return cls(crawler)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        session, meta = self._sessions.session_for(request), request.meta
        last = meta.get(_LAST_SESSION)
        if last is not None and last in self._sessions:
            self._take_back(request, self._sessions.get(last), moved=last != session.name)
        meta[_LAST_SESSION] = session.name
        for name, values in session.headers.items():
            if name != b"Authorization" or not _was_sent_elsewhere(request):
                request.headers.setdefault(name, values)
        if session.proxy is not None and ("proxy" not in meta or meta.pop("_scheme_proxy", False)):
            meta["proxy"] = session.proxy

    def _take_back(self, request: Request, last: Session, *, moved: bool) -> None:
        headers, meta = request.headers, request.meta
        if last.proxy is not None and meta.get("proxy") in (last.proxy, _without_password(last.proxy)):
            del meta["proxy"]
            meta.pop("_auth_proxy", None)
            headers.pop(b"Proxy-Authorization", None)
        for given in (last.headers, *self._crawl_defaults) if moved else ():
            for name, values in given.items():
                if headers.getlist(name) == values:
                    headers.pop(name, None)


def _was_sent_elsewhere(request: Request) -> bool:
    """Tell whether a site has redirected the request to another, which must not get the credentials."""
    here = origin_of(request.url).key
    return any(origin_of(url).key != here for url in request.meta.get("redirect_urls", ()))


def _without_password(proxy: str) -> str:
    """Give a proxy's URL as HttpProxyMiddleware leaves it in meta."""
    scheme, _, rest = proxy.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('/')[0]}"
