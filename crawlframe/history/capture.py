"""What is archived of a request and its response: the body unpacked, and no credential."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe._internal.valuetypes import bytes_to_text, text_to_bytes
from crawlframe.history import warc
from crawlframe.history.pages import KINDS
from crawlframe.http import Headers, Request, Response, TextResponse
from crawlframe.http.codings import DECODERS, TooLarge, unpack
from crawlframe.http.sizes import SizeLimits
from crawlframe.http.spool import ENOUGH_BYTES, Spool, gather, pieces_of
from crawlframe.redaction.redactor import Redactor
from crawlframe.replay.values import Values, stored_headers
from crawlframe.responsetypes import responsetypes

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_HARMLESS = {
    *(b"Accept-Ranges", b"Age", b"Cache-Control", b"Connection", b"Content-Language", b"Content-Length"),
    *(b"Content-Type", b"Date", b"Etag", b"Expires", b"Last-Modified", b"Server", b"Transfer-Encoding", b"Vary"),
}
_PLAIN_HTTP = re.compile(r"HTTP/\d|h\d")


class Capture(NamedTuple):
    """A response to archive, and its `Page.traits`."""

    message: warc.Message
    traits: dict[str, Any]


class Capturer:
    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider is not None
        self._values = Values(crawler.spider)
        self._redactor = Redactor(crawler.settings)
        self._redactor.learn_attributes(crawler.spider)
        self._limits = SizeLimits(crawler.settings)
        self._unpacks = crawler.settings.getbool("COMPRESSION_ENABLED")
        self._last_headers: Any = None

    def request(self, request: Request) -> dict[str, Any]:
        """Return `Page.stored_request`. The credentials in the request are known from now on."""
        values, redactor = self._values, self._redactor
        headers = [(name, *each) for name, each in request.headers.items() if name != b"Referer"]
        if headers != self._last_headers:
            self._last_headers = headers
            redactor.learn(stored_headers(request.headers))
        if request.cookies:
            redactor.learn({"cookies": values.store(request.cookies)})
        meta = {name: each for name, each in request.meta.items() if not _is_passing(name)}
        is_bare = meta.keys() <= {"depth", "is_start_request"} and all(isinstance(each, int) for each in meta.values())
        stored = {
            "meta": meta if is_bare else redactor.hide(values.store(meta)),
            "cb_kwargs": request.cb_kwargs and redactor.hide(values.store(request.cb_kwargs)),
            "body": request.body and redactor.text(bytes_to_text(request.body)),
            "url": redactor.text(request.url),
            "method": request.method != "GET" and request.method,
            "sid": request.sid,
            "callback": values.callback_name(request.callback),
            "errback": values.callback_name(request.errback),
            "rule": "rule" in meta and values.rule_name(request),
        }
        return {name: value for name, value in stored.items() if value}

    def response(self, request: Request, response: Response, asked: dict[str, Any]) -> Capture:
        """Return the response to a request, for which `request()` has returned `asked`."""
        redactor, is_plain = self._redactor, _is_plain(request, response)
        traits: dict[str, Any] = {
            name: value for name, value in (("flags", response.flags[:]), ("protocol", response.protocol)) if value
        }
        if response.url != request.url:
            traits["url"] = redactor.text(response.url)
        if not is_plain and isinstance(response, TextResponse):
            traits["encoding"] = response.encoding
        if self._unpacks and b"Content-Encoding" in response.headers and request.method != "HEAD":
            response = self._unpacked(request, response)
        traits["kind"] = next(kind for kind, cls in KINDS.items() if isinstance(response, cls))
        headers = self._without_credentials(response.headers)
        is_reusable = is_plain and response.status == 200 and headers == response.headers
        body: bytes | Spool = response._spool or response.body
        if isinstance(response, TextResponse):
            if text_to_bytes(asked.get("body", "")) != request.body:  # a login, whose answer may hold a token
                redactor.learn_page(response.text)
            if (body := redactor.body(response.body, "utf-8")) is not response.body:
                traits["is_redacted"], is_reusable = True, False
        size = body.size if isinstance(body, Spool) else len(body)
        headers.pop(b"Transfer-Encoding", None)
        if b"Content-Length" in headers and request.method != "HEAD":
            headers[b"Content-Length"] = [b"%d" % size]
        if is_reusable:
            traits["variant"] = variant_of(request, response.headers)
        return Capture(warc.Message.of(response.status, headers, body), traits)

    def _without_credentials(self, headers: Headers) -> dict[bytes, list[bytes]]:
        """Return a copy of a response's headers. Only those that can hold a credential pass the slow redactor."""
        kept = {name: values.copy() for name, values in headers.items()}
        for name in kept.keys() - _HARMLESS:
            [hidden] = self._redactor.hide({bytes_to_text(name): list(map(bytes_to_text, kept[name]))}).values()
            kept[name] = list(map(text_to_bytes, hidden))
        return kept

    def _unpacked(self, request: Request, response: Response) -> Response:
        """Return the response unpacked, or as it is if the compression middleware will refuse it."""
        codings = b",".join(response.headers.getlist(b"Content-Encoding")).lower().replace(b",", b" ").split()
        with suppress(TooLarge, ValueError):
            if all(coding in DECODERS for coding in codings):
                pieces = unpack(pieces_of(response.open_body()), codings, self._limits.most_bytes(request.meta))
                body, headers = gather(pieces, request.meta.get(ENOUGH_BYTES), None), response.headers.copy()
                del headers[b"Content-Encoding"]
                cls = responsetypes.from_args(
                    headers, response.url, body=body.start() if isinstance(body, Spool) else body
                )
                return cls(response.url, response.status, headers, body)
        return response


@lru_cache(maxsize=256)
def _is_passing(name: Any) -> bool:
    """Return whether a key of meta only says how a page was fetched, which may differ each time."""
    return bool(re.match(r"_|cache_timestamp$|download_|proxy$|retry_times$", str(name)))


def _is_plain(request: Request, response: Response) -> bool:
    """Return whether it is the site's whole answer. A rendered page can change while its ETag stays."""
    is_whole = not response.flags and ENOUGH_BYTES not in request.meta and response.url == request.url
    return is_whole and bool(_PLAIN_HTTP.match(response.protocol or ""))


def variant_of(request: Request, headers: Headers) -> str:
    """Return a hash of what a response with these headers says it depends on in its request (RFC 9111 4.1)."""
    names = b",".join(headers.getlist(b"Vary")).lower().replace(b",", b" ").split()
    values = [b",".join(request.headers.getlist(name)) for name in names if name != b"accept-encoding"]
    return warc.digest_of([b"\n".join(values)])[:8].hex() if values else ""
