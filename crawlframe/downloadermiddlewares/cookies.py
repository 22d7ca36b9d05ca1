"""Keeps the cookies that sites set, and sends them back."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from crawlframe.exceptions import NotConfigured
from crawlframe.http import Request, Response
from crawlframe.http.cookies import Cookie, CookieJar
from crawlframe.utils.python import to_unicode

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

_FIELDS = attrgetter("name", "value", "domain", "path", "secure", "expires", "host_only")


class CookiesMiddleware:
    """A request's session and its meta key `cookiejar` pick a jar.

    The jar alone decides the Cookie header, unless `dont_merge_cookies`.
    """

    checkpoint_name = "cookies"
    crawler: Crawler | None = None

    def __init__(self, debug: bool = False) -> None:
        self.jars: defaultdict[Any, CookieJar] = defaultdict(CookieJar)
        self.debug = debug

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> CookiesMiddleware:
        if not crawler.settings.getbool("COOKIES_ENABLED"):
            raise NotConfigured
        middleware = cls(crawler.settings.getbool("COOKIES_DEBUG"))
        middleware.crawler = crawler
        return middleware

    def jar_of(self, sid: str | None, cookiejar: Any = None) -> CookieJar:
        """Return a session's jar. The default session's are those of a crawl without sessions."""
        if sid is None or (self.crawler is not None and self.crawler.sessions.is_default(sid)):
            return self.jars[cookiejar]
        return self.jars["crawlframe.session", sid, cookiejar]

    def snapshot(self) -> dict[Any, list[tuple[Any, ...]]]:
        oldest_first = ((key, sorted(jar.stored(), key=attrgetter("age_rank"))) for key, jar in self.jars.items())
        return {key: list(map(_FIELDS, cookies)) for key, cookies in oldest_first if cookies}

    def restore(self, snapshot: dict[Any, list[tuple[Any, ...]]]) -> None:
        for key, cookies in snapshot.items():
            for fields in cookies:
                self.jars[key].put(Cookie(*fields))

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        if request.meta.get("dont_merge_cookies"):
            return
        jar = self.jar_of(request.sid, request.meta.get("cookiejar"))
        if request.cookies:
            for cookie in own_cookies(request):
                jar.store(cookie, request.url)
        header = jar.header_for(request.url)
        if header is None:
            request.headers.pop(b"Cookie", None)
            return
        request.headers[b"Cookie"] = header
        if self.debug:
            self._debug_cookie(request)

    def process_response(self, request: Request, response: Response, spider: Spider | None = None) -> Response:
        headers = response.headers.getlist(b"Set-Cookie")
        if not headers or request.meta.get("dont_merge_cookies"):
            return response
        jar = self.jar_of(request.sid, request.meta.get("cookiejar"))
        for header in headers:
            jar.receive(header, request.url)
        if self.debug:
            self._debug_set_cookie(response)
        return response

    def _get_request_cookies(self, jar: CookieJar, request: Request) -> list[Any]:
        """Return the request's own cookies as those of `http.cookiejar`, for a subclass to pass to the next method."""
        scratch = type(jar)()
        for cookie in own_cookies(request):
            scratch.store(cookie, request.url)
        return list(scratch.jar)

    def _process_cookies(self, cookies: Iterable[Any], *, jar: CookieJar, request: Request) -> None:
        for cookie in cookies:
            jar.set_cookie_if_ok(cookie, request)

    def _debug_cookie(self, request: Request) -> None:
        if self.debug and (lines := _header_lines(request, "Cookie")):
            logger.debug("Sending cookies to: %s\n%s", request, lines)

    def _debug_set_cookie(self, response: Response) -> None:
        if self.debug and (lines := _header_lines(response, "Set-Cookie")):
            logger.debug("Received cookies from: %s\n%s", response, lines)


def _header_lines(message: Request | Response, name: str) -> str:
    return "".join(f"{name}: {value.decode(errors='replace')}\n" for value in message.headers.getlist(name))


def own_cookies(request: Request) -> Iterator[Cookie]:
    given = request.cookies
    for fields in [{"name": k, "value": v} for k, v in given.items()] if isinstance(given, Mapping) else given:
        if fields.get("name") is None or fields.get("value") is None:
            logger.warning(
                "A cookie of %s is left out, since it lacks a name or a value: %r", request, fields.get("name")
            )
            continue
        domain, path = (to_unicode(fields.get(key) or "") for key in ("domain", "path"))
        secure = fields.get("secure", request.url.startswith("https:"))
        yield Cookie(cookie_octets(fields["name"]), cookie_octets(fields["value"]), domain, path, bool(secure))


def cookie_octets(value: object) -> bytes:
    """Return a cookie's name or value as bytes.

    A semicolon would start another cookie, so it is escaped the way that sites do.
    """
    return (value if isinstance(value, bytes) else str(value).encode()).replace(b";", b"%3B")
