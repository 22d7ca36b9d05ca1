"""Asks for compressed responses, and unpacks them."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from crawlframe.exceptions import DownloadFailedError, IgnoreRequest, NotConfigured
from crawlframe.http import Request, Response
from crawlframe.http.codings import DECODERS, MAX_CODINGS, TooLarge, unpack
from crawlframe.http.spool import DOWNLOAD_TO, ENOUGH_BYTES, Spool, gather, pieces_of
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
        self._saves = crawler is not None and crawler.settings.getbool("DOWNLOAD_TO_ENABLED")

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
        known: list[bytes] = []
        while codings and codings[-1] in DECODERS:
            known.insert(0, codings.pop())
        body = self._unpack(known, request, response) if known else response.body
        if codings:
            logger.warning("Cannot unpack %s: the coding %s is unknown", response, codings[-1].decode("latin-1"))
        headers = response.headers.copy()
        del headers[b"Content-Encoding"]
        cls = responsetypes.from_args(headers, response.url, body=body.start() if isinstance(body, Spool) else body)
        if codings:
            headers[b"Content-Encoding"] = codings
        # The encoding was guessed from packed bytes, if at all.
        names = set(response.attributes).intersection(cls.attributes) - {"encoding", "headers", "body"}
        kept = {name: getattr(response, name) for name in names}
        return cls(headers=headers, body=body, **kept)

    def _unpack(self, codings: list[bytes], request: Request, response: Response) -> bytes | Spool:
        meta = request.meta
        limit, target = meta.get("download_maxsize", self._max_size), self._saves and meta.get(DOWNLOAD_TO)
        try:
            body = gather(unpack(pieces_of(response.open_body()), codings, limit), meta.get(ENOUGH_BYTES), target)
        except (TooLarge, ValueError) as error:
            error.__traceback__ = None  # its frames hold all that was unpacked, for as long as the failure is kept
            raise _refusal(error, codings, limit, response) from None
        if response.body_size:
            warn_size = 0 if target else meta.get("download_warnsize", self._warn_size)
            self._account_for(body.size if isinstance(body, Spool) else len(body), warn_size, response)
        return body

    def _account_for(self, size: int, warn_size: int, response: Response) -> None:
        if response.body_size <= warn_size < size:
            logger.warning("Unpacked, %s has %d bytes, above DOWNLOAD_WARNSIZE (%d)", response, size, warn_size)
        if self.stats is not None:
            self.stats.inc_value("httpcompression/response_bytes", size)
            self.stats.inc_value("httpcompression/response_count")


def _refusal(error: Exception, codings: list[bytes], limit: int, response: Response) -> Exception:
    if not isinstance(error, TooLarge):
        kinds = b", ".join(codings[:MAX_CODINGS]).decode()
        return DownloadFailedError(f"The body of {response} is not valid {kinds}: {error}")
    refusal = IgnoreRequest(f"Ignored {response}: unpacked, its body exceeds DOWNLOAD_MAXSIZE ({limit} bytes)")
    refusal.is_failure = True
    logger.warning("%s", refusal)
    return refusal
