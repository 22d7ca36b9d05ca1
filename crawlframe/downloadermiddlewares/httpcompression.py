"""Asks for compressed responses, and unpacks them."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import DeferredLock

from crawlframe._internal.waiting import taskless, wait_for
from crawlframe.exceptions import DownloadFailedError, IgnoreRequest, NotConfigured
from crawlframe.http import Request, Response
from crawlframe.http.codings import DECODERS, MAX_CODINGS, TooLarge, unpack
from crawlframe.http.sizes import WAY_OUT, SizeLimits
from crawlframe.http.spool import DOWNLOAD_TO, ENOUGH_BYTES, MAX_BYTES_IN_MEMORY, Spool, gather, pieces_of
from crawlframe.responsetypes import responsetypes

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

ACCEPTED_ENCODINGS = [b"gzip", b"deflate", b"br", b"zstd"]


class HttpCompressionMiddleware:
    """DOWNLOAD_MAXSIZE and DOWNLOAD_WARNSIZE hold for the unpacked size too."""

    def __init__(self, stats: Any = None, *, crawler: Crawler | None = None) -> None:
        self._crawler, self._lock = crawler, DeferredLock()
        self.stats = crawler.stats if crawler else stats
        self._limits = SizeLimits(crawler.settings if crawler else None)
        self._warn_size = crawler.settings.getint("DOWNLOAD_WARNSIZE") if crawler else 0
        self._saves = crawler is not None and crawler.settings.getbool("DOWNLOAD_TO_ENABLED")

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> HttpCompressionMiddleware:
        if not crawler.settings.getbool("COMPRESSION_ENABLED"):
            raise NotConfigured
        return cls(crawler=crawler)

    def open_spider(self, spider: Spider) -> None:
        """For subclasses that are built without the settings, where the crawler puts the spider's attributes."""
        self._limits.given = getattr(spider, "download_maxsize", self._limits.given)
        self._warn_size = getattr(spider, "download_warnsize", self._warn_size)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        request.headers.setdefault(b"Accept-Encoding", b", ".join(ACCEPTED_ENCODINGS))

    def process_response(self, request: Request, response: Response, spider: Spider | None = None) -> Any:
        """Return the response. Only the chain is ever given something to wait for, and only for a large body."""
        declared = response.headers.getlist(b"Content-Encoding")
        if not declared or request.method == "HEAD":
            return response
        unknown = [name for name in b",".join(declared).lower().replace(b",", b" ").split() if name != b"identity"]
        known: list[bytes] = []
        while unknown and unknown[-1] in DECODERS:
            known.insert(0, unknown.pop())
        if not known:
            return _with_body(response, response.body, unknown)
        body = self._unpack(request, response, known, only_if_small=True)
        if body is None:
            if self._is_called_by_chain():
                return self._unpack_in_thread(request, response, known, unknown)
            body = self._unpack(request, response, known)
        return self._finish(request, response, body, unknown)

    def _is_called_by_chain(self) -> bool:
        """A subclass's hook, or a middleware that has one of these inside it, expects the response at once."""
        crawler = self._crawler
        if type(self).process_response is not HttpCompressionMiddleware.process_response or crawler is None:
            return False
        return crawler.crawling and crawler.get_downloader_middleware(type(self)) is self

    @taskless
    async def _unpack_in_thread(
        self, request: Request, response: Response, known: list[bytes], unknown: list[bytes]
    ) -> Response:
        """One at a time, since each may fill the temporary folder up to the limit before it is refused."""
        from twisted.internet.threads import deferToThread

        body = await wait_for(self._lock.run(deferToThread, self._unpack, request, response, known))
        return self._finish(request, response, body, unknown)

    def _unpack(self, request: Request, response: Response, codings: list[bytes], only_if_small: bool = False) -> Any:
        """Return bytes or a spool. With `only_if_small`, give None for a body that would hold up the reactor."""
        if only_if_small and response.body_size > MAX_BYTES_IN_MEMORY:
            return None
        meta = request.meta
        limit, target = self._limits.most_bytes(meta), self._saves and meta.get(DOWNLOAD_TO)
        most = min(limit or MAX_BYTES_IN_MEMORY, MAX_BYTES_IN_MEMORY) if only_if_small else limit
        try:
            return gather(unpack(pieces_of(response.open_body()), codings, most), meta.get(ENOUGH_BYTES), target)
        except (TooLarge, ValueError) as error:
            error.__traceback__ = None  # its frames hold all that was unpacked, for as long as the failure is kept
            if isinstance(error, TooLarge) and most != limit:
                return None
            raise _refusal(error, codings, limit, response) from None

    def _finish(self, request: Request, response: Response, body: bytes | Spool, unknown: list[bytes]) -> Response:
        if response.body_size:
            is_saved = self._saves and request.meta.get(DOWNLOAD_TO)
            warn_size = 0 if is_saved else request.meta.get("download_warnsize", self._warn_size)
            self._account_for(body.size if isinstance(body, Spool) else len(body), warn_size, response)
        unpacked = _with_body(response, body, unknown)
        if refusal := self._limits.too_many_nodes(unpacked, request.meta):
            raise _ignored(refusal)
        return unpacked

    def _account_for(self, size: int, warn_size: int, response: Response) -> None:
        if response.body_size <= warn_size < size:
            logger.warning("Unpacked, %s has %d bytes, above DOWNLOAD_WARNSIZE (%d)", response, size, warn_size)
        if self.stats is not None:
            self.stats.inc_value("httpcompression/response_bytes", size)
            self.stats.inc_value("httpcompression/response_count")


def _with_body(response: Response, body: bytes | Spool, codings: list[bytes]) -> Response:
    """`codings` are those that could not be undone."""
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


def _refusal(error: Exception, codings: list[bytes], limit: int, response: Response) -> Exception:
    if not isinstance(error, TooLarge):
        kinds = b", ".join(codings[:MAX_CODINGS]).decode()
        return DownloadFailedError(f"The body of {response} is not valid {kinds}: {error}")
    return _ignored(f"Ignored {response}: unpacked, its body exceeds DOWNLOAD_MAXSIZE ({limit} bytes). {WAY_OUT}")


def _ignored(message: str) -> IgnoreRequest:
    refusal = IgnoreRequest(message)
    refusal.is_failure = True
    logger.warning("%s", refusal)
    return refusal
