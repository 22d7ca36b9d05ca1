"""What is archived of a request and its response: the body unpacked, and no credential."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe.history.pages import KINDS
from crawlframe.history.warc import digest_of
from crawlframe.http import Headers, Request, Response, TextResponse
from crawlframe.http.codings import DECODERS, TooLarge, unpack
from crawlframe.http.sizes import SizeLimits
from crawlframe.http.spool import ENOUGH_BYTES, Spool, gather, pieces_of
from crawlframe.redaction.redactor import Redactor
from crawlframe.replay.values import Values, restored_headers, stored_headers
from crawlframe.responsetypes import responsetypes

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

# These say how a page was fetched, and may differ each time.
_PASSING_META = re.compile(r"_|cache_timestamp$|download_|proxy$|retry_times$")
_PLAIN_HTTP = re.compile(r"HTTP/\d|h\d")


class Capture(NamedTuple):
    """A response to archive, the digest of its body, and its `Page.traits`."""

    response: Response
    digest: bytes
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
        stored = self._values.store_request(request)
        headers, meta = stored.pop("headers", {}), stored.pop("meta", {})
        headers.pop("Referer", None)
        if headers != self._last_headers:
            self._last_headers = headers
            self._redactor.learn(headers)
        if "cookies" in stored:
            self._redactor.learn({"cookies": stored.pop("cookies")})
        stored.pop("priority", None)
        if meta := {name: value for name, value in meta.items() if not _PASSING_META.match(name)}:
            stored["meta"] = meta
        data = {name: stored[name] for name in ("url", "body", "meta", "cb_kwargs") if name in stored}
        return {**stored, **self._redactor.hide(data)}

    def response(self, request: Request, response: Response, asked: dict[str, Any]) -> Capture:
        """Return the response to a request, for which `request()` has returned `asked`."""
        redactor, is_plain = self._redactor, _is_plain(request, response)
        traits: dict[str, Any] = {name: value for name in ("flags", "protocol") if (value := getattr(response, name))}
        if response.url != request.url:
            traits["url"] = redactor.text(response.url)
        if not is_plain and isinstance(response, TextResponse):
            traits["encoding"] = response.encoding
        if self._unpacks and b"Content-Encoding" in response.headers and request.method != "HEAD":
            response = self._unpacked(request, response)
        traits["kind"] = next(kind for kind, cls in KINDS.items() if isinstance(response, cls))
        headers = stored_headers(response.headers)
        headers.pop("Transfer-Encoding", None)
        hidden = redactor.hide(headers)
        body: bytes | Spool = response._spool or response.body
        if isinstance(response, TextResponse):
            if asked.get("body", "").encode(errors="surrogateescape") != request.body:  # a login: it may give a token
                redactor.learn_page(response.text)
            if (body := redactor.body(response.body, "utf-8")) is not response.body:
                traits["is_redacted"] = True
        kept = Response(response.url, response.status, restored_headers(hidden), body)
        if b"Content-Length" in kept.headers and request.method != "HEAD":
            kept.headers[b"Content-Length"] = str(kept.body_size)
        if is_plain and response.status == 200 and hidden == headers and "is_redacted" not in traits:
            traits["variant"] = variant_of(request, kept.headers)
        return Capture(kept, digest_of(pieces_of(kept.open_body())), traits)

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


def _is_plain(request: Request, response: Response) -> bool:
    """Return whether it is the site's whole answer. A rendered page can change while its ETag stays."""
    is_whole = not response.flags and ENOUGH_BYTES not in request.meta and response.url == request.url
    return is_whole and bool(_PLAIN_HTTP.match(response.protocol or ""))


def variant_of(request: Request, headers: Headers) -> str:
    """Return a hash of what a response with these headers says it depends on in its request (RFC 9111 4.1)."""
    names = b",".join(headers.getlist(b"Vary")).lower().replace(b",", b" ").split()
    values = [b",".join(request.headers.getlist(name)) for name in names if name != b"accept-encoding"]
    return digest_of([b"\n".join(values)])[:8].hex() if values else ""
