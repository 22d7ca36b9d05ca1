"""`Response`: a reply whose body is bytes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from io import BytesIO
from ipaddress import IPv4Address, IPv6Address
from typing import IO, Any, NoReturn, TypeVar
from urllib.parse import ParseResult

from crawlframe.exceptions import NotSupported
from crawlframe.http.headers import Headers
from crawlframe.http.request import Callback, Request, read_only
from crawlframe.http.spool import Spool
from crawlframe.http.urls import join_url
from crawlframe.link import Link
from crawlframe.utils.python import global_object_name

_R = TypeVar("_R", bound="Response")


class Response:
    # The constructor's arguments that `replace` carries over.
    attributes: tuple[str, ...] = (
        *("url", "headers", "body", "flags", "status", "request"),
        *("certificate", "ip_address", "protocol"),
    )

    _parsed_url: ParseResult | None = None
    _spool: Spool | None = None  # holds a large body until `body` is read

    def __init__(
        self,
        url: str,
        status: int = 200,
        headers: Any = None,
        body: bytes | Spool | None = b"",
        flags: list[str] | None = None,
        request: Request | None = None,
        certificate: Any = None,
        ip_address: IPv4Address | IPv6Address | None = None,
        protocol: str | None = None,
    ) -> None:
        if not isinstance(url, str):
            raise TypeError(f"A response's URL must be a str, not {type(url).__name__}")
        self._url = url
        self.status = int(status)
        self.headers = Headers(headers)
        if type(body) is Spool:
            self._spool = body
        else:
            self._body = body if type(body) is bytes else self._as_bytes(body)
        self.flags = list(flags) if flags else []
        self.request = request
        self.certificate = certificate
        self.ip_address = ip_address
        self.protocol = protocol

    def _as_bytes(self, body: Any) -> bytes:
        if body is None or isinstance(body, bytes):
            return bytes(body or b"")
        raise TypeError(f"The body of a {type(self).__name__} must be bytes, not {type(body).__name__}")

    def _set_url(self, url: str) -> None:
        """Change the URL in place, as some middlewares do."""
        self._url, self._parsed_url = url, None
        self._forget("_base_url", "_selector")

    def _set_body(self, body: bytes | str | None) -> None:
        """Change the body in place, as some middlewares do."""
        self._body, self._spool = self._as_bytes(body), None
        self._forget("_base_url", "_document", "_selector", "_text", "_cached_decoded_json")

    def _forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)

    url: str = read_only("_url")
    body: bytes = read_only("_body")

    @cached_property
    def _body(self) -> bytes:
        spool, self._spool = self._spool, None
        if spool is None:
            raise AttributeError(f"This {type(self).__name__} has no body: its __init__ must call that of Response")
        return spool.read_at(0, spool.size)

    @property
    def body_size(self) -> int:
        """The length of `body`, which this does not read into memory."""
        return len(self.body) if self._spool is None else self._spool.size

    def open_body(self) -> IO[bytes]:
        """Return `body` as a file, without reading it into memory. It need not be closed."""
        return BytesIO(self.body) if self._spool is None else self._spool.open()

    @property
    def meta(self) -> dict[str, Any]:
        if self.request is None:
            raise AttributeError("This response has no meta, because it belongs to no request yet")
        return self.request.meta

    @property
    def cb_kwargs(self) -> dict[str, Any]:
        if self.request is None:
            raise AttributeError("This response has no cb_kwargs, because it belongs to no request yet")
        return self.request.cb_kwargs

    @property
    def _sid(self) -> str | None:
        return None if self.request is None else self.request.sid

    def __repr__(self) -> str:
        return f"<{self.status} {self.url}>"

    def copy(self: _R) -> _R:
        return self.replace()

    def replace(self: _R, *args: Any, cls: type[Any] | None = None, **kwargs: Any) -> _R:
        """Return a new response that differs from this one in the arguments given."""
        kept = {name: getattr(self, name) for name in self.attributes if name not in kwargs}
        return (cls or type(self))(*args, **kept | kwargs)

    def to_dict(self) -> dict[str, Any]:
        """Return data for `utils.response.response_from_dict`, without the request and the certificate."""
        data = {name: getattr(self, name) for name in self.attributes if name not in ("request", "certificate")}
        data["headers"] = {name: list(values) for name, values in self.headers.items()}
        if type(self) is not Response:
            data["_class"] = global_object_name(type(self))
        return data

    @classmethod
    def from_dict(cls: type[_R], d: dict[str, Any]) -> _R:
        """Undo `to_dict`, as an object of this class."""
        arguments = {name: value for name, value in d.items() if name != "_class"}
        if "encoding" not in cls.attributes:
            arguments.pop("encoding", None)
        return cls(**arguments)

    def urljoin(self, url: str) -> str:
        """Make a link on this page absolute."""
        return join_url(self.url, url)

    @property
    def text(self) -> str:
        raise AttributeError(f"{self!r} is not text, so it has only .body")

    def _not_text(self) -> NoReturn:
        kind = (self.headers.get(b"Content-Type") or b"no Content-Type").decode("latin-1")
        raise NotSupported(f"{self!r} is not text ({kind}), so it cannot be queried")

    def css(self, query: str) -> Any:
        self._not_text()

    def xpath(self, query: str, **kwargs: Any) -> Any:
        self._not_text()

    def jmespath(self, query: str, **kwargs: Any) -> Any:
        self._not_text()

    def _href(self, target: Any) -> str:
        if isinstance(target, Link):
            return target.url
        if target is None:
            raise ValueError("Cannot follow None. Did a selector match nothing?")
        if not isinstance(target, str):
            raise TypeError(f"Cannot follow a {type(target).__name__}")
        return target

    def _link_encoding(self) -> str:
        return "utf-8"

    def follow(
        self,
        url: Any,
        callback: Callback | None = None,
        method: str = "GET",
        headers: Any = None,
        body: bytes | str | None = None,
        cookies: Any = None,
        meta: dict[str, Any] | None = None,
        encoding: str | None = None,
        priority: int = 0,
        dont_filter: bool = False,
        errback: Callback | None = None,
        cb_kwargs: dict[str, Any] | None = None,
        flags: list[str] | None = None,
        sid: str | None = None,
    ) -> Request:
        """Return a request for a relative or absolute URL or a `Link`; on a text response, for a selector too.

        It stays in this response's session, unless `sid` names another.
        """
        target = self.urljoin(self._href(url))
        encoding = encoding or self._link_encoding()
        return Request(
            target, callback, method, headers, body, cookies, meta, encoding, priority, dont_filter, errback, flags,
            cb_kwargs, sid or self._sid,
        )  # fmt: skip

    def follow_all(self, urls: Iterable[Any], *args: Any, **kwargs: Any) -> Iterator[Request]:
        """Return a request for each of `urls`. The other arguments are those of `follow`."""
        if not isinstance(urls, Iterable) or isinstance(urls, str):
            raise TypeError(f"follow_all takes a list of URLs, not {urls!r}")
        return (self.follow(url, *args, **kwargs) for url in urls)
