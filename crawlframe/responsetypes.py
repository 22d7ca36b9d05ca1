"""Choosing the Response class from a reply's headers, URL and first bytes."""

from __future__ import annotations

import codecs
import re
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from crawlframe.http import HtmlResponse, JsonResponse, Response, TextResponse, XmlResponse
from crawlframe.http.mediatype import content_type_of
from crawlframe.utils.misc import load_object
from crawlframe.utils.python import to_unicode

if TYPE_CHECKING:
    from mimetypes import MimeTypes

_SNIFFED_BYTES = 5000
_CONTROL_BYTES = re.compile(rb"[\x01-\x08\x0b\x0e-\x1a\x1c-\x1f]")
# The MIME Sniffing standard, 7.1.
_START_OF_HTML = re.compile(
    rb"\s*<(?:(?:!doctype html|html|head|script|iframe|h1|div|font|table|a|style|title|b|body|br|p)[\s>]|!--)", re.I
)
_NEVER_TEXT = ("application/pdf", "audio/", "font/", "image/", "video/")
_FILENAME = re.compile(r"""filename\*?\s*=\s*["']?([^;"]+)""", re.IGNORECASE)


class ResponseTypes:
    CLASSES: dict[str, Any] = {
        "application/javascript": TextResponse,
        "application/json": JsonResponse,
        "application/json-amazonui-streaming": JsonResponse,
        "application/vnd.wap.xhtml+xml": HtmlResponse,
        "application/x-javascript": TextResponse,
        "application/x-json": JsonResponse,
        "application/xhtml+xml": HtmlResponse,
        "application/xml": XmlResponse,
        "audio/mpegurl": TextResponse,
        "audio/x-mpegurl": TextResponse,
        "audio/x-scpls": TextResponse,
        "text/*": TextResponse,
        "text/html": HtmlResponse,
        "text/json": JsonResponse,
        "text/xml": XmlResponse,
        "video/vnd.mpeg.dash.mpd": XmlResponse,
    }

    def __init__(self) -> None:
        self.classes: dict[str, type[Response]] = {name: load_object(cls) for name, cls in self.CLASSES.items()}

    @cached_property
    def mimetypes(self) -> MimeTypes:
        from mimetypes import MimeTypes

        return MimeTypes()

    def from_mimetype(self, mimetype: str) -> type[Response]:
        if mimetype in self.classes:
            return self.classes[mimetype]
        if mimetype.endswith("+json"):
            return JsonResponse
        if mimetype.endswith("+xml"):
            return XmlResponse
        return self.classes.get(mimetype.partition("/")[0] + "/*", Response)

    def from_content_type(self, content_type: str | bytes, content_encoding: bytes | None = None) -> type[Response]:
        """A body that is still compressed is not text yet."""
        return Response if content_encoding else self.from_mimetype(_mimetype(content_type))

    def from_content_disposition(self, content_disposition: str | bytes) -> type[Response]:
        found = _FILENAME.search(to_unicode(content_disposition, "latin-1"))
        return self.from_filename(found[1].strip("' ")) if found else Response

    def from_headers(self, headers: Mapping[bytes, Any]) -> type[Response]:
        cls = Response
        if content_type := content_type_of(headers):
            cls = self.from_content_type(content_type, headers.get(b"Content-Encoding"))
        if cls is Response and (disposition := headers.get(b"Content-Disposition")):
            cls = self.from_content_disposition(disposition)
        return cls

    def from_filename(self, filename: str) -> type[Response]:
        mimetype, compression = self.mimetypes.guess_type(filename)
        return Response if compression or not mimetype else self.from_mimetype(mimetype)

    def from_body(self, body: bytes) -> type[Response]:
        start = body[:_SNIFFED_BYTES]
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            start = start.decode("utf-16", "ignore").encode()
        if _START_OF_HTML.match(start):
            return HtmlResponse
        if start.startswith(b"%PDF-") or _CONTROL_BYTES.search(start):
            return Response
        start = start.lower()
        if b"<html>" in start or b"<!doctype html" in start:
            return HtmlResponse
        if b"<?xml" in start:
            return XmlResponse
        return HtmlResponse if b"<html " in start else TextResponse

    def from_args(
        self,
        headers: Mapping[bytes, Any] | None = None,
        url: str | None = None,
        filename: str | None = None,
        body: bytes | None = None,
    ) -> type[Response]:
        """Ask each source that is given, in this order, until one says more than "bytes" or names a binary format."""
        cls = Response if headers is None else self.from_headers(headers)
        if cls is Response and headers and _mimetype(content_type_of(headers) or "").startswith(_NEVER_TEXT):
            return Response
        for name in (url, filename):
            if cls is Response and name is not None:
                cls = self.from_filename(name)
        if cls is Response and body is not None:
            cls = self.from_body(body)
        return cls


@lru_cache(maxsize=256)
def _mimetype(content_type: str | bytes) -> str:
    return to_unicode(content_type, "latin-1").strip().replace(" ", ";").partition(";")[0].rstrip().lower()


responsetypes = ResponseTypes()
