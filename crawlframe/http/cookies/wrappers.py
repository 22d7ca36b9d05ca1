"""Requests and responses in the shape that `http.cookiejar` takes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crawlframe.utils.httpobj import urlparse_cached

if TYPE_CHECKING:
    from crawlframe.http import Request, Response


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
