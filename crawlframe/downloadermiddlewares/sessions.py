"""Puts the headers and the proxy of its session on a request."""

from __future__ import annotations

from typing import TYPE_CHECKING
from zlib import crc32

from crawlframe.downloadermiddlewares.httpcompression import ACCEPTED_ENCODINGS
from crawlframe.downloadermiddlewares.httpproxy import split_proxy
from crawlframe.exceptions import NotConfigured
from crawlframe.http import Headers, Request
from crawlframe.redaction.names import is_credential

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.sessions import Session
    from crawlframe.spiders import Spider

# In meta: what a session put on the request, with checksums in place of secrets. A retry or a redirect is a copy that
# has it all, though it may be for another session, or the session may have a new token or proxy by then.
_GIVEN = "_crawlframe_session"


class SessionsMiddleware:
    """A request's own headers and proxy come before its session's, and those before the crawl's.

    Credentials among a session's headers go only to the spider's own sites.
    """

    def __init__(self, crawler: Crawler) -> None:
        if not crawler.has_sessions:
            raise NotConfigured
        settings = crawler.settings
        self._sessions = crawler.sessions
        self._sites = crawler.provenance.sites
        self._sites.keep()  # a session can be given a token at any time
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
        given, proxy, withheld = {}, None, self._withheld(request, session)
        for name, values in session.headers.items():
            if name in withheld:
                if headers.getlist(name) == values:  # it is a copy of a request to another site
                    del headers[name]
            elif name not in headers:
                headers[(session.headers.spellings or {}).get(name, name)] = values
                given[name.decode("latin-1")] = _checksum(values)
        if session.proxy is not None and ("proxy" not in meta or meta.pop("_scheme_proxy", False)):
            meta["proxy"] = session.proxy
            proxy = split_proxy(session.proxy, "utf-8")[1], crc32(session.proxy.encode())
        meta[_GIVEN] = session.name, given, proxy

    def _withheld(self, request: Request, session: Session) -> list[bytes]:
        """Return the names of the session's headers that the request's site may not see."""
        names = [name for name, values in session.headers.items() if is_credential(name, values)]
        what = names and f"The header {names[0].decode('latin-1')} of the session {session.name!r}"
        return names if what and not self._sites.may_see(request, what) else []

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
