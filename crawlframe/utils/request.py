"""Fingerprints of requests, and their other forms."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha1
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import urlsplit

from w3lib.url import canonicalize_url

from crawlframe._internal.capabilities import ignores_repeats
from crawlframe.http import Request
from crawlframe.http.request import DEFAULT_SID
from crawlframe.http.urls import LONGEST_REMEMBERED_URL, canonical_url, hash_route
from crawlframe.utils.misc import load_object
from crawlframe.utils.python import to_bytes

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider


def fingerprint(
    request: Request, *, include_headers: Iterable[bytes | str] | None = None, keep_fragments: bool = False
) -> bytes:
    """Hash the method, canonical URL and body. The bytes equal Scrapy's, so stores keyed by them stay valid.

    A session that the request names is hashed too. Only `RequestFingerprinter` knows the default session's own name.
    """
    digest = _without_session(request, include_headers, keep_fragments)
    if not request.sid or request.sid == DEFAULT_SID:
        return digest
    return sha1(digest + json.dumps(str(request.sid)).encode(), usedforsecurity=False).digest()


def _without_session(
    request: Request, include_headers: Iterable[bytes | str] | None = None, keep_fragments: bool = False
) -> bytes:
    if include_headers or keep_fragments:
        return _digest(request, include_headers or (), keep_fragments)
    if request._fingerprint is None:
        url = request.url
        if request.method != "GET" or request.body or "verbatim_url" in request.meta:
            request._fingerprint = _digest(request, (), False)
        elif len(url) > LONGEST_REMEMBERED_URL:
            request._fingerprint = fingerprint_of_get.__wrapped__(url)
        else:
            # w3lib strips spaces from the ends, but an escaped URL has none.
            request._fingerprint = fingerprint_of_get(url.partition("#")[0])
    return request._fingerprint


def _digest(request: Request, header_names: Iterable[bytes | str], keep_fragments: bool) -> bytes:
    verbatim = request.meta.get("verbatim_url")
    names = [to_bytes(name).lower() for name in header_names if name in request.headers]
    identity = {
        "body": request.body.hex(),
        "headers": {name.hex(): [value.hex() for value in request.headers.getlist(name)] for name in names},
        "method": request.method,
        "url": request.url if verbatim else canonicalize_url(request.url, keep_fragments=keep_fragments),
    }
    return sha1(json.dumps(identity, sort_keys=True).encode(), usedforsecurity=False).digest()


@lru_cache(maxsize=4096)
def fingerprint_of_get(url: str) -> bytes:
    """Return the fingerprint of a plain GET of an escaped URL. It is cached, since most links lead to a few pages."""
    identity = f'{{"body": "", "headers": {{}}, "method": "GET", "url": {json.dumps(canonical_url(url))}}}'
    return sha1(identity.encode(), usedforsecurity=False).digest()


class RequestFingerprinterProtocol(Protocol):
    """`IRequestFingerprinter`, for type annotations."""

    def fingerprint(self, request: Request) -> bytes: ...


@ignores_repeats("fingerprint")
class RequestFingerprinter:
    """The default REQUEST_FINGERPRINTER_CLASS."""

    crawler: Crawler | None = None

    def __init__(self, crawler: Crawler | None = None) -> None:
        self.crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RequestFingerprinter:
        return cls(crawler)

    def fingerprint(self, request: Request) -> bytes:
        """Return `fingerprint(request)`, with the URL's hash route hashed too if a browser is to load it."""
        crawler, sid = self.crawler, request.sid
        is_default = sid is None or (crawler is not None and crawler.sessions.is_default(sid))
        digest = _without_session(request) if is_default else fingerprint(request)
        is_routed = crawler and crawler.has_sessions and "#" in request.url and crawler.sessions.has_hash_routes(sid)
        if is_routed and (route := hash_route(request.url)):
            return sha1(digest + route.encode(), usedforsecurity=False).digest()
        return digest


def referer_str(request: Request) -> str | None:
    referer = request.headers.get(b"Referer")
    return None if referer is None else referer.decode(errors="replace")


def request_from_dict(d: dict[str, Any], *, spider: Spider | None = None) -> Request:
    """Undo `Request.to_dict`. Callbacks are looked up on `spider`."""
    cls: type[Request] = load_object(d.get("_class", Request))
    arguments = {name: d[name] for name in cls.attributes if name in d}
    for role in ("callback", "errback"):
        if (name := arguments.get(role)) and spider is not None:
            if not hasattr(spider, name):
                raise ValueError(f"The spider {spider!r} has no method {name!r} to be the request's {role}")
            arguments[role] = getattr(spider, name)
    request = cls(**arguments)
    if "sid" in d:
        request.sid = d["sid"]
    return request


def request_to_curl(request: Request) -> str:
    from crawlframe.utils import curl

    return curl.request_to_curl(request)


def request_httprepr(request: Request) -> bytes:
    """Return the request as HTTP/1.1 text, to look at. A handler adds headers of its own."""
    url = urlsplit(request.url)
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    head = f"{request.method} {target} HTTP/1.1\r\nHost: {url.hostname or ''}".encode()
    return b"\r\n".join(filter(None, [head, request.headers.to_string()])) + b"\r\n\r\n" + request.body
