"""Puts the headers and the proxy of its session on a request."""

from __future__ import annotations

from typing import TYPE_CHECKING
from zlib import crc32

from crawlframe.downloadermiddlewares.httpcompression import ACCEPTED_ENCODINGS
from crawlframe.downloadermiddlewares.httpproxy import split_proxy
from crawlframe.exceptions import NotConfigured
from crawlframe.http import Headers, Request
from crawlframe.http.urls import was_led_away

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.sessions import Session
    from crawlframe.spiders import Spider

# In meta: what a session put on the request, with checksums in place of secrets. A retry or a redirect is a copy that
# has it all, though it may be for another session, or the session may have a new token or proxy by then.
_GIVEN = "_crawlframe_session"


class SessionsMiddleware:
    """A request's own headers and proxy come before its session's, and those before the crawl's."""

    def __init__(self, crawler: Crawler) -> None:
        if not crawler.has_sessions:
            raise NotConfigured
        settings = crawler.settings
        self._sessions = crawler.sessions
        self._crawl_defaults = [
            *Headers(settings.getdict("DEFAULT_REQUEST_HEADERS")).items(),
            *Headers({"User-Agent": settings["USER_AGENT"], "Accept-Encoding": b", ".join(ACCEPTED_ENCODINGS)}).items(),
        ]

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> SessionsMiddleware:
        return cls(crawler)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        session, headers, meta = self._sessions.session_for(request), request.headers, request.meta
        if _GIVEN in meta:
            self._take_back(request, session, *meta[_GIVEN])
        given, proxy = {}, None
        for name, values in session.headers.items():
            is_withheld = name == b"Authorization" and was_led_away(request.url, meta.get("redirect_urls"))
            if name not in headers and not is_withheld:
                headers[(session.headers.spellings or {}).get(name, name)] = values
                given[name.decode("latin-1")] = _checksum(values)
        if session.proxy is not None and ("proxy" not in meta or meta.pop("_scheme_proxy", False)):
            meta["proxy"] = session.proxy
            proxy = split_proxy(session.proxy, "utf-8")[1], crc32(session.proxy.encode())
        meta[_GIVEN] = session.name, given, proxy

    def _take_back(
        self, request: Request, session: Session, last: str, given: dict[str, int], proxy: tuple[str, int] | None
    ) -> None:
        """Remove what was put on an earlier attempt, unless it has been changed since."""
        headers, meta = request.headers, request.meta
        for text, checksum in given.items():
            if _checksum(headers.getlist(name := text.encode("latin-1"))) == checksum:
                headers.pop(name, None)
        if proxy and (now := meta.get("proxy")) and (now == proxy[0] or crc32(now.encode()) == proxy[1]):
            del meta["proxy"]
            meta.pop("_auth_proxy", None)
            headers.pop(b"Proxy-Authorization", None)
        for name, values in self._crawl_defaults if last != session.name else ():
            if headers.getlist(name) == values:
                headers.pop(name, None)


def _checksum(values: list[bytes]) -> int:
    return crc32(b"\n".join(values))
