"""Functions of older Scrapy releases."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import md5, sha1
from typing import IO, Any

from w3lib.url import canonicalize_url

from crawlframe._internal.components import build_component
from crawlframe.http import Request, Response
from crawlframe.spiders import Spider
from crawlframe.utils import request as request_utils
from crawlframe.utils.python import to_bytes
from crawlframe.utils.response import response_status_message


def create_instance(objcls: Any, settings: Any, crawler: Any, *args: Any, **kwargs: Any) -> Any:
    """Build a component from the crawler if there is one and the class takes it, or else from the settings."""
    if settings is None and crawler is None:
        raise ValueError("create_instance needs the settings or a crawler")
    return build_component(objcls, crawler, crawler.settings if settings is None else settings, *args, **kwargs)


def request_to_dict(request: Request, spider: Spider | None = None) -> dict[str, Any]:
    return request.to_dict(spider=spider)


def request_from_dict(d: dict[str, Any], spider: Spider | None = None) -> Request:
    return request_utils.request_from_dict(d, spider=spider)


def response_httprepr(response: Response) -> bytes:
    """Return the response as HTTP/1.1 text, to look at or to archive."""
    status = f"HTTP/1.1 {response_status_message(response.status)}".encode()
    return b"\r\n".join(filter(None, [status, response.headers.to_string()])) + b"\r\n\r\n" + response.body


def request_fingerprint(
    request: Request, include_headers: Iterable[bytes | str] | None = None, keep_fragments: bool = False
) -> str:
    """The fingerprint of Scrapy up to 2.6, digit for digit, so that stores keyed by it stay valid."""
    url = canonicalize_url(request.url, keep_fragments=keep_fragments)
    parts = [request.method.encode(), url.encode(), request.body]
    for name in sorted(include_headers or ()):
        if name in request.headers:
            parts += [to_bytes(name).lower(), *request.headers.getlist(name)]
    return sha1(b"".join(parts), usedforsecurity=False).hexdigest()


def md5sum(file: IO[bytes]) -> str:
    """Hash a file from its current position on."""
    digest = md5(usedforsecurity=False)
    while chunk := file.read(1 << 16):
        digest.update(chunk)
    return digest.hexdigest()
