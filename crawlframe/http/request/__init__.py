"""`Request`: a page to fetch, and what to do with it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar
from urllib.parse import ParseResult

from crawlframe.http.headers import Headers
from crawlframe.http.urls import safe_url
from crawlframe.utils.python import global_object_name

if TYPE_CHECKING:
    from crawlframe.spiders import Spider

_R = TypeVar("_R", bound="Request")
Callback = Callable[..., Any]

# The `sid` that stands for the default session, whatever its name.
DEFAULT_SID = "default"

_SCHEME = re.compile(r"[a-zA-Z][\w+.-]*://|data:|about:")


def NO_CALLBACK(*args: Any, **kwargs: Any) -> NoReturn:
    """The callback of a request whose response a component handles itself. It is never to be called."""
    raise RuntimeError("A request with callback=NO_CALLBACK was scheduled. Send it with engine.download() instead")


def checked_sid(sid: object) -> str | None:
    if sid is None or isinstance(sid, str):
        return sid or None
    raise TypeError(f"A request's sid must be the name of a session, not {type(sid).__name__}")


def read_only(name: str) -> Any:
    """Return a read-only property for a private attribute. It is faster than one written with `def`."""
    return property(attrgetter(name), doc="")


class Request:
    # The constructor's arguments that `replace` and `to_dict` carry over.
    attributes: tuple[str, ...] = (
        *("url", "headers", "body", "cookies", "meta", "encoding", "flags", "cb_kwargs"),
        *("callback", "dont_filter", "errback", "method", "priority"),
    )

    # What most requests never use stays on the class until it is set.
    sid: str | None = None  # not among `attributes`, since the constructor of a subclass may not take it
    _is_exempt_once = False  # `dont_filter` is set only for this attempt
    _body = b""
    _headers: Headers | None = None
    _cookies: Any = None
    _flags: list[str] | None = None
    _cb_kwargs: dict[str, Any] | None = None
    _fingerprint: bytes | None = None
    _parsed_url: ParseResult | None = None

    def __init__(
        self,
        url: str,
        callback: Callback | None = None,
        method: str = "GET",
        headers: Any = None,
        body: bytes | str | None = None,
        cookies: Any = None,
        meta: dict[str, Any] | None = None,
        encoding: str = "utf-8",
        priority: int = 0,
        dont_filter: bool = False,
        errback: Callback | None = None,
        flags: list[str] | None = None,
        cb_kwargs: dict[str, Any] | None = None,
        sid: str | None = None,
    ) -> None:
        if not isinstance(priority, int):
            raise TypeError(f"A request's priority must be an int, not {priority!r}")
        if not (callback is None or callable(callback)):
            raise TypeError(f"A request's callback must be callable, as in callback=self.parse, not {callback!r}")
        if not (errback is None or callable(errback)):
            raise TypeError(f"A request's errback must be callable, as in errback=self.failed, not {errback!r}")
        self._encoding = encoding
        self.meta: dict[str, Any] = dict(meta) if meta else {}
        self._set_url(url)
        self.method = "GET" if method == "GET" else str(method).upper()
        self.callback = callback
        self.errback = errback
        self.priority = priority
        self.dont_filter = dont_filter
        if body is not None:
            self._set_body(body)
        if headers:
            self._headers = Headers(headers, encoding)
        if cookies:
            self._cookies = cookies
        if flags:
            self._flags = list(flags)
        if cb_kwargs:
            self._cb_kwargs = dict(cb_kwargs)
        if sid is not None:
            self.sid = checked_sid(sid)

    def _set_url(self, url: str) -> None:
        if not isinstance(url, str):
            raise TypeError(f"A request's URL must be a str, not {type(url).__name__}")
        self._url = url if self.meta.get("verbatim_url") else safe_url(url, self._encoding)
        if not self._url.startswith(("https://", "http://")) and not _SCHEME.match(self._url):
            raise ValueError(f"Missing scheme in request url: {url!r}. Write it in full, starting with https://")

    def _set_body(self, body: bytes | str) -> None:
        if not isinstance(body, bytes | str):
            raise TypeError(f"A request's body must be bytes or str, not {type(body).__name__}")
        self._body = body.encode(self._encoding) if isinstance(body, str) else body

    url: str = read_only("_url")
    body: bytes = read_only("_body")
    encoding: str = read_only("_encoding")

    @property
    def headers(self) -> Headers:
        if self._headers is None:
            self._headers = Headers(None, self._encoding)
        return self._headers

    @headers.setter
    def headers(self, value: Any) -> None:
        self._headers = value if isinstance(value, Headers) else Headers(value, self._encoding)

    @property
    def cookies(self) -> Any:
        if self._cookies is None:
            self._cookies = {}
        return self._cookies

    @cookies.setter
    def cookies(self, value: Any) -> None:
        self._cookies = value

    @property
    def flags(self) -> list[str]:
        if self._flags is None:
            self._flags = []
        return self._flags

    @flags.setter
    def flags(self, value: list[str] | None) -> None:
        self._flags = value

    @property
    def cb_kwargs(self) -> dict[str, Any]:
        if self._cb_kwargs is None:
            self._cb_kwargs = {}
        return self._cb_kwargs

    def __repr__(self) -> str:
        return f"<{self.method} {self.url}>"

    def copy(self: _R) -> _R:
        return self.replace()

    def replace(self: _R, *args: Any, cls: type[_R] | None = None, **kwargs: Any) -> _R:
        """Return a new request that differs from this one in the arguments given."""
        sid = checked_sid(kwargs.pop("sid")) if "sid" in kwargs else self.sid
        kept = {name: getattr(self, name) for name in self.attributes if name not in kwargs}
        request = (cls or type(self))(*args, **kept | kwargs)
        if request.sid != sid:
            request.sid = sid
        return request

    @classmethod
    def from_curl(cls: type[_R], curl_command: str, ignore_unknown_options: bool = True, **kwargs: Any) -> _R:
        """Build the request that a curl command sends. Keywords go to the constructor, and override the command."""
        from crawlframe.utils.curl import curl_to_request_kwargs

        return cls(**curl_to_request_kwargs(curl_command, ignore_unknown_options) | kwargs)

    def to_curl(self) -> str:
        """Return a curl command that sends this request, without what middlewares have yet to add."""
        from crawlframe.utils.curl import request_to_curl

        return request_to_curl(self)

    def to_dict(self, *, spider: Spider | None = None) -> dict[str, Any]:
        """Return plain data for `utils.request.request_from_dict`. Callbacks must be methods of `spider`."""
        data = {name: getattr(self, name) for name in self.attributes}
        data["headers"] = dict(self.headers.items())
        for role in ("callback", "errback"):
            if callable(data[role]):
                data[role] = _method_name(spider, data[role])
        if self.sid is not None:
            data["sid"] = self.sid
        if type(self) is not Request:
            data["_class"] = global_object_name(type(self))
        return data


def _method_name(spider: Spider | None, method: Callback) -> str:
    function = getattr(method, "__func__", None)
    if spider is not None and function is not None:
        for name, candidate in inspect.getmembers(spider, inspect.ismethod):
            if candidate.__func__ is function:
                return name
    raise ValueError(f"{method!r} is not a method of the spider {spider!r}, so it has no name to be stored under")
