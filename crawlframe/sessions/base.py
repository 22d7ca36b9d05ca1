"""`Session`: what every kind of session has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from zope.interface import implementer

from crawlframe._internal.waiting import taskless
from crawlframe.core.client.route import proxy_origin
from crawlframe.downloadermiddlewares.cookies import CookiesMiddleware, cookie_octets
from crawlframe.exceptions import IgnoreRequest, UnsupportedURLSchemeError
from crawlframe.http import Headers, Request, Response
from crawlframe.http.cookies import Cookie, CookieJar
from crawlframe.interfaces import ISession

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

# What tells one client from another, and is otherwise set for the whole crawl.
PROFILE_HEADERS = (b"User-Agent", b"Accept", b"Accept-Language", b"Accept-Encoding")


class SessionError(IgnoreRequest):
    """A request's session does not exist, or could not start. The log says so once, and each errback hears of it."""

    is_failure = True


@implementer(ISession)
class Session(ABC):
    """A request reaches `fetch` with the session's headers, cookies and proxy already on it.

    `name` and `crawler` are set when the session is added to a manager.
    """

    # If true, the crawl's defaults for PROFILE_HEADERS do not apply. They reach `fetch` as names without a value.
    has_own_profile: ClassVar[bool] = False
    # If true, URLs that differ only in a hash route, such as "#/tea", have different fingerprints.
    has_hash_routes: ClassVar[bool] = False

    name = ""
    crawler: Crawler

    def __init__(
        self, *, headers: Any = None, cookies: Iterable[Mapping[str, Any]] | None = None, proxy: str | None = None
    ) -> None:
        self.headers = Headers.fromkeys(PROFILE_HEADERS if self.has_own_profile else ())
        self.headers.update(headers or {})
        if b"Cookie" in self.headers:
            raise ValueError("A session's Cookie header comes from its jar. Pass cookies=[...] instead")
        self.proxy = proxy
        self.first_cookies = _read_cookies(cookies or ())
        self._unused_jar = CookieJar()

    @property
    def proxy(self) -> str | None:
        """The proxy's URL, with its password."""
        return self._proxy

    @proxy.setter
    def proxy(self, url: str | None) -> None:
        self._proxy = None if url is None else _checked_proxy(url)

    @property
    def jar(self) -> CookieJar:
        """The session's cookies. A job's checkpoints hold them. Without COOKIES_ENABLED, no request uses them."""
        return self._jar(None)

    def jar_for(self, request: Request) -> CookieJar:
        """Like `jar`, but heeding the request's meta key `cookiejar`."""
        return self._jar(request.meta.get("cookiejar"))

    def _jar(self, cookiejar: Any) -> CookieJar:
        middleware = self.crawler.get_downloader_middleware(CookiesMiddleware)
        return self._unused_jar if middleware is None else middleware.jar_of(self.name, cookiejar)

    @taskless
    async def open(self) -> None:
        """Start what the session needs. It is called at most once, before the first `fetch`."""
        return

    @abstractmethod
    async def fetch(self, request: Request) -> Response:
        """Return the response to an http or https request, or raise a `DownloadError`."""

    def findings_of(self, request: Request) -> dict[str, list[str]]:
        """Return the meta keys that `fetch` fills for a request and that a cache keeps, each with what asks for it."""
        return {}

    @taskless
    async def close(self) -> None:
        """Release what `open` started. It is called even if `open` raised half way."""
        return

    def abort(self) -> Any:
        """Stand in for `close` when the stop is forced. What it gives is waited for, though only a second."""
        return self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


def _checked_proxy(proxy: object) -> str:
    """The messages leave the URL out, since it may hold a password."""
    if not isinstance(proxy, str):
        raise TypeError(f"A session's proxy must be a URL, not {type(proxy).__name__}")
    url = proxy if "://" in proxy else f"http://{proxy}"
    scheme, _, rest = url.partition("://")
    try:
        proxy_origin(f"{scheme}://{rest.rpartition('@')[2]}")
    except UnsupportedURLSchemeError as error:
        raise ValueError(str(error)) from None
    return url


def _read_cookies(given: Iterable[Mapping[str, Any]]) -> list[Cookie]:
    cookies = []
    for fields in given:
        if not (isinstance(fields, Mapping) and fields.get("name") and fields.get("domain") and "value" in fields):
            raise ValueError(
                "A session goes to any site, so each of its cookies needs a domain: "
                "cookies=[{'name': 'token', 'value': '...', 'domain': 'example.com'}]"
            )
        name, value = (cookie_octets(fields[key]) for key in ("name", "value"))
        domain, path, expires = fields["domain"].lower().lstrip("."), fields.get("path") or "/", fields.get("expires")
        expires = None if expires is None or expires < 0 else expires  # browsers export "none" as -1
        cookies.append(Cookie(name, value, domain, path, bool(fields.get("secure")), expires, host_only=False))
    return cookies
