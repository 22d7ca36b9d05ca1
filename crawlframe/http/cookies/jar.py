"""The cookie store as plugins use it: with requests, responses and the cookies and policies of `http.cookiejar`."""

from __future__ import annotations

import time
from collections.abc import Callable
from http import cookiejar
from typing import TYPE_CHECKING, Any

from crawlframe.http.cookies.store import Cookie, CookieStore
from crawlframe.http.request import Request
from crawlframe.http.response import Response
from crawlframe.http.urls import origin_of
from crawlframe.utils.httpobj import urlparse_cached

if TYPE_CHECKING:
    from crawlframe.http import Request, Response

_Tree = dict[str, dict[str, dict[str, cookiejar.Cookie]]]  # by domain, path and name


class CookieJar(CookieStore):
    """The cookies of one session. A `policy`, which may also come first, can refuse what RFC 6265 allows.

    `check_expired_frequency` has no effect: a cookie's age is checked whenever it could be sent.
    """

    def __init__(
        self,
        now: Callable[[], float] | cookiejar.CookiePolicy | None = None,
        check_expired_frequency: int = 10000,
        *,
        policy: cookiejar.CookiePolicy | None = None,
    ) -> None:
        super().__init__(now if callable(now) else time.time)
        self.policy: Any = now if isinstance(now, cookiejar.CookiePolicy) else policy

    @property
    def jar(self) -> cookiejar.CookieJar:
        """These cookies as a standard jar, with text names and values. Changes through its methods show here."""
        return _StandardJar(self)

    @property
    def _cookies(self) -> _Tree:
        tree: _Tree = {}
        for cookie in map(_as_standard, self.stored()):
            tree.setdefault(cookie.domain, {}).setdefault(cookie.path, {})[cookie.name] = cookie
        return tree

    def set_policy(self, pol: cookiejar.CookiePolicy) -> None:
        self.policy = pol

    def extract_cookies(self, response: Response, request: Request) -> None:
        for header in response.headers.getlist(b"Set-Cookie"):
            self.receive(header, request.url)

    def make_cookies(self, response: Response, request: Request) -> list[cookiejar.Cookie]:
        """Return the cookies that a response sets, without keeping them."""
        scratch = CookieJar(self._now)
        scratch.extract_cookies(response, request)
        return list(scratch.jar)

    def add_cookie_header(self, request: Request) -> None:
        if header := self.header_for(request.url):
            request.headers.setdefault(b"Cookie", header)

    def set_cookie(self, cookie: cookiejar.Cookie) -> None:
        self.put(_from_standard(cookie))

    def set_cookie_if_ok(self, cookie: cookiejar.Cookie, request: Request) -> None:
        own = _from_standard(cookie)
        if own.host_only and own.domain == origin_of(request.url).host:
            own.domain = ""
        self.store(own, request.url)

    def clear(self, domain: str | None = None, path: str | None = None, name: str | None = None) -> None:
        """Remove all cookies, or those that match. Naming what is not there raises KeyError."""
        if domain is None:
            super().clear()
            return
        matches = [
            cookie
            for cookie in self.stored()
            if domain in (cookie.domain, _standard_domain(cookie))
            and path in (None, cookie.path)
            and name in (None, _text(cookie.name))
        ]
        if not matches:
            raise KeyError(f"The jar has no cookie with domain={domain!r}, path={path!r} and name={name!r}")
        for cookie in matches:
            self.remove(cookie)

    def clear_session_cookies(self) -> None:
        for cookie in self.stored():
            if cookie.expires is None:
                self.remove(cookie)

    def _accepts(self, cookie: Cookie, url: str) -> bool:
        return self.policy is None or self.policy.set_ok(*self._for_policy(cookie, url))

    def _sends(self, cookie: Cookie, url: str) -> bool:
        if self.policy is None:
            return True
        standard, request = self._for_policy(cookie, url)
        return bool(self.policy.domain_return_ok(standard.domain, request) and self.policy.return_ok(standard, request))

    def _for_policy(self, cookie: Cookie, url: str) -> tuple[cookiejar.Cookie, WrappedRequest]:
        self.policy._now = int(self._now())  # as a standard jar does before it asks
        return _as_standard(cookie), WrappedRequest(Request(url))


class _StandardJar(cookiejar.CookieJar):
    """A view of the store as a standard `CookieJar`.

    Each method of the base class reads `_cookies`, and writes through `set_cookie` or `clear`.
    """

    def __init__(self, owner: CookieJar) -> None:
        self._owner = CookieJar()  # takes the empty `_cookies` that the base class starts with
        super().__init__(owner.policy)
        self._owner = owner

    @property
    def _cookies(self) -> _Tree:
        return self._owner._cookies

    @_cookies.setter
    def _cookies(self, tree: _Tree) -> None:
        """Plugins that save a session restore it this way."""
        self.clear()
        for cookie in [cookie for paths in tree.values() for names in paths.values() for cookie in names.values()]:
            self.set_cookie(cookie)

    def set_cookie(self, cookie: cookiejar.Cookie) -> None:
        self._owner.set_cookie(cookie)

    def clear(self, domain: str | None = None, path: str | None = None, name: str | None = None) -> None:
        self._owner.clear(domain, path, name)


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _standard_domain(cookie: Cookie) -> str:
    if not cookie.host_only:
        return "." + cookie.domain
    return cookie.domain if "." in cookie.domain else cookie.domain + ".local"


def _as_standard(cookie: Cookie) -> cookiejar.Cookie:
    return cookiejar.Cookie(
        version=0,
        name=_text(cookie.name),
        value=_text(cookie.value),
        port=None,
        port_specified=False,
        domain=_standard_domain(cookie),
        domain_specified=not cookie.host_only,
        domain_initial_dot=not cookie.host_only,
        path=cookie.path,
        path_specified=True,
        secure=cookie.secure,
        expires=None if cookie.expires is None else int(cookie.expires),
        discard=cookie.expires is None,
        comment=None,
        comment_url=None,
        rest={},
    )


def _from_standard(cookie: cookiejar.Cookie) -> Cookie:
    name, value = (text.encode("utf-8", "surrogateescape") for text in (cookie.name, cookie.value or ""))
    host_only = not (cookie.domain_specified or cookie.domain.startswith("."))
    domain = cookie.domain.lower().lstrip(".")
    if host_only and domain.count(".") == 1:
        domain = domain.removesuffix(".local")
    return Cookie(
        name, value.replace(b";", b"%3B"), domain, cookie.path or "/", cookie.secure, cookie.expires, host_only
    )


class WrappedRequest:
    """Like a `urllib.request.Request`."""

    def __init__(self, request: Request) -> None:
        url = urlparse_cached(request)
        self.request = request
        self.full_url = request.url
        self.type = url.scheme
        self.host = url.netloc
        self.origin_req_host = url.hostname
        self.unverifiable = bool(request.meta.get("is_unverifiable"))

    def get_full_url(self) -> str:
        return self.full_url

    def get_host(self) -> str:
        return self.host

    def get_type(self) -> str:
        return self.type

    def is_unverifiable(self) -> bool:
        return self.unverifiable

    def has_header(self, name: str) -> bool:
        return name.encode() in self.request.headers

    def get_header(self, name: str, default: str | None = None) -> str | None:
        value = self.request.headers.get(name)
        return default if value is None else value.decode(errors="replace")

    def header_items(self) -> list[tuple[str, list[str]]]:
        return [(name.decode("latin-1"), _texts(values)) for name, values in self.request.headers.items()]

    def add_unredirected_header(self, name: str, value: str) -> None:
        self.request.headers.appendlist(name, value)


class WrappedResponse:
    """Like what `urllib.request.urlopen` gives, and its headers."""

    def __init__(self, response: Response) -> None:
        self.response = response

    def info(self) -> WrappedResponse:
        return self

    def get_all(self, name: str, default: Any = None) -> list[str]:
        return _texts(self.response.headers.getlist(name))


def _texts(values: list[bytes]) -> list[str]:
    return [value.decode(errors="replace") for value in values]
