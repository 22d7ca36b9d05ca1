"""Asks for compressed responses, and unpacks them."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from crawlframe.exceptions import DownloadFailedError, IgnoreRequest, NotConfigured
from crawlframe.http import Request, Response
from crawlframe.http.codings import DECODERS, TooLarge, decompress
from crawlframe.responsetypes import responsetypes

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

ACCEPTED_ENCODINGS = [b"gzip", b"deflate", b"br", b"zstd"]


class HttpCompressionMiddleware:
    """DOWNLOAD_MAXSIZE and DOWNLOAD_WARNSIZE hold for the unpacked size too."""

    def __init__(self, stats: Any = None, *, crawler: Crawler | None = None) -> None:
        self.stats = crawler.stats if crawler else stats
        self._max_size = crawler.settings.getint("DOWNLOAD_MAXSIZE") if crawler else 0
        self._warn_size = crawler.settings.getint("DOWNLOAD_WARNSIZE") if crawler else 0

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> HttpCompressionMiddleware:
        if not crawler.settings.getbool("COMPRESSION_ENABLED"):
            raise NotConfigured
        return cls(crawler=crawler)

    def open_spider(self, spider: Spider) -> None:
        """For subclasses that are built without the settings, where the crawler puts the spider's attributes."""
        self._max_size = getattr(spider, "download_maxsize", self._max_size)
        self._warn_size = getattr(spider, "download_warnsize", self._warn_size)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        request.headers.setdefault(b"Accept-Encoding", b", ".join(ACCEPTED_ENCODINGS))

    def process_response(self, request: Request, response: Response, spider: Spider | None = None) -> Response:
        declared = response.headers.getlist(b"Content-Encoding")
        if not declared or request.method == "HEAD":
            return response
        codings = [name for name in b",".join(declared).lower().replace(b",", b" ").split() if name != b"identity"]
        body = response.body
        while codings and codings[-1] in DECODERS:
            body = self._unpack(body, codings.pop(), request, response)
        if codings:
            logger.warning("Cannot unpack %s: the coding %s is unknown", response, codings[-1].decode("latin-1"))
        if body is not response.body:
            self._account_for(body, request, response)
        headers = response.headers.copy()
        del headers[b"Content-Encoding"]
        cls = responsetypes.from_args(headers, response.url, body=body)
        if codings:
            headers[b"Content-Encoding"] = codings
        # The encoding was guessed from packed bytes, if at all.
        names = set(response.attributes).intersection(cls.attributes) - {"encoding", "headers", "body"}
        kept = {name: getattr(response, name) for name in names}
        return cls(headers=headers, body=body, **kept)

    def _unpack(self, body: bytes, coding: bytes, request: Request, response: Response) -> bytes:
        limit = request.meta.get("download_maxsize", self._max_size)
        try:
            return decompress(body, coding, limit)
        except TooLarge:
            message = f"Ignored {response}: unpacked, its body exceeds DOWNLOAD_MAXSIZE ({limit} bytes)"
            logger.warning("%s", message)
            raise IgnoreRequest(message) from None
        except ValueError as error:
            raise DownloadFailedError(f"The body of {response} is not valid {coding.decode()}: {error}") from None

    def _account_for(self, body: bytes, request: Request, response: Response) -> None:
        warn_size = request.meta.get("download_warnsize", self._warn_size)
        if len(response.body) <= warn_size < len(body):
            logger.warning("Unpacked, %s has %d bytes, above DOWNLOAD_WARNSIZE (%d)", response, len(body), warn_size)
        if self.stats is not None:
            self.stats.inc_value("httpcompression/response_bytes", len(body))
            self.stats.inc_value("httpcompression/response_count")
