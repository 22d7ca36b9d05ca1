"""One download as it arrives, whichever client carries it: size limits, signals, and the response at the end."""

from __future__ import annotations

import logging
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.waiting import Waiter
from crawlframe.core.client.deadlines import Drip
from crawlframe.core.client.reader import MAX_HEAD_BYTES
from crawlframe.exceptions import (
    DownloadCancelledError,
    DownloadFailedError,
    DownloadTimeoutError,
    ResponseDataLossError,
    StopDownload,
)
from crawlframe.http import Headers, Request, Response
from crawlframe.http.sizes import MAX_NODES, WAY_OUT, SizeLimits
from crawlframe.http.spool import DOWNLOAD_TO, ENOUGH_BYTES, MAX_BYTES_IN_MEMORY, Spool
from crawlframe.responsetypes import responsetypes
from crawlframe.signalmanager import first_raised

if TYPE_CHECKING:
    from crawlframe.core.client.dial import Peer
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

UNKNOWN_LENGTH = -1
_IDEMPOTENT = ("GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE")
# `response.protocol` for the versions that are not HTTP/1: HTTP/2 goes by its ALPN name, and FTP has none.
_PROTOCOLS = {"2": "h2", "": None}
# Each piece costs some forty bytes beside its content.
_MAX_PIECES_IN_MEMORY = 50_000
# A download to a file gets its timeout anew if it has grown by this much.
_PROGRESS_BYTES = 1024 * 1024


class TransferRules:
    """The settings that hold for a download whose `meta` says nothing else."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.limits = SizeLimits(crawler.settings)
        self.warnsize = crawler.settings.getint("DOWNLOAD_WARNSIZE")
        self.fail_on_dataloss = crawler.settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self.drip_timeout = crawler.settings.getfloat("DOWNLOAD_DRIP_TIMEOUT")
        self.keeps_header_case = crawler.settings.getbool("DOWNLOAD_KEEP_HEADER_CASE")
        self.saves = crawler.settings.getbool("DOWNLOAD_TO_ENABLED")
        self.warned_of_dataloss = False


class Transfer:
    """One request's download.

    `outcome` gives the response or raises. After that, whatever else the client reports is ignored.
    """

    abort: Callable[[], object] | None = None  # set by the client: drops the connection
    _head: tuple[int, Headers, str, Peer]
    # What a reply that comes in one piece never needs stays on the class.
    _spool: Spool | None = None
    _framing_bytes = 0  # since the last piece of the body
    _drip: Drip | None = None
    _size_at_timeout = 0

    def __init__(self, request: Request, rules: TransferRules) -> None:
        self.request = request
        self.outcome = Waiter()
        self.outcome.detached = True  # keeps the socket's dozen frames out of a debugger's stack
        self.outcome.on_cancel = self._drop_connection
        self._rules = rules
        self.maxsize = rules.limits.most_bytes(request.meta)
        self._warnsize = request.meta.get("download_warnsize", rules.warnsize)
        self._chunks: list[bytes] = []
        self.size = 0  # of the body so far
        self._started = monotonic()

    @property
    def _target(self) -> object:
        """The file that the body is to be saved in, if any."""
        return self._rules.saves and self.request.meta.get(DOWNLOAD_TO)

    def can_be_sent_again(self) -> bool:
        """Return whether the request may be repeated.

        RFC 9112 9.3.1: only an idempotent request is repeated when a kept connection turns out to be closed.
        """
        return not self.outcome.done and self.request.method in _IDEMPOTENT

    def got_head(self, status: int, headers: Headers, version: str, peer: Peer) -> None:
        self.request.meta["download_latency"] = monotonic() - self._started
        self._head = status, headers, version, peer
        if self._framing_bytes:  # the body's reads are counted afresh: libcurl reports each line of a head as one
            self._framing_bytes, self._drip = 0, None
        declared = headers.get(b"Content-Length")
        length = int(declared) if declared and declared.isdigit() else UNKNOWN_LENGTH
        if self._rules.crawler.signals.has_receivers(signals.headers_received):
            self._announce(signals.headers_received, headers=headers, body_length=length)
        if self.request.method != "HEAD" and status != 304:
            self._check_size(length, "Expected to receive")

    def got_body(self, chunk: bytes) -> None:
        if self.outcome.done:
            return
        if self._spool is None:
            self._chunks.append(chunk)
        elif not self._write_to_spool([chunk]):
            return
        self.size += len(chunk)
        if self._rules.crawler.signals.has_receivers(signals.bytes_received):
            self._announce(signals.bytes_received, data=chunk)
        self._check_size(self.size, "Received")
        if self.size > len(chunk) and not self.outcome.done:
            self._got_more(len(chunk))

    def got_framing(self, size: int) -> None:
        """Count bytes that bring no body: part of a head, an interim reply, a chunk's size line or trailers."""
        self._framing_bytes += size
        if self._framing_bytes > MAX_HEAD_BYTES:
            self.fail(
                DownloadFailedError(f"The reply's headers or trailers exceed the limit of {MAX_HEAD_BYTES} bytes")
            )
        else:
            self._check_for_drip(size)

    def _got_more(self, size: int) -> None:
        self._framing_bytes = 0
        if self.size >= self.request.meta.get(ENOUGH_BYTES, self.size + 1):
            self._drop_connection()
            self.finish("download_stopped")
            return
        if self._spool is None and (self.size > MAX_BYTES_IN_MEMORY or len(self._chunks) > _MAX_PIECES_IN_MEMORY):
            self._write_to_spool(self._chunks)
            self._chunks = []
        self._check_for_drip(size)

    def _write_to_spool(self, chunks: list[bytes]) -> bool:
        try:
            self._spool = self._spool or Spool(self._target)
            self._spool.write(chunks)
        except DownloadCancelledError as error:
            self.fail(error)
        return not self.outcome.done

    def _check_for_drip(self, size: int) -> None:
        limit = self._rules.drip_timeout
        drip = self._drip = self._drip or Drip()
        # Whoever listens for each piece may well be reading a stream of events.
        if drip.has_lasted(limit, size) and not self._rules.crawler.signals.has_receivers(signals.bytes_received):
            message = f"{self.request.url} sent only {drip.size} bytes in over {limit:g} s (DOWNLOAD_DRIP_TIMEOUT)"
            self.fail(DownloadTimeoutError(message))

    def finish(self, *flags: str) -> None:
        if not self.outcome.done:
            self.abort = None
            response = self._response(list(flags))
            if self.size > MAX_NODES and (refusal := self._rules.limits.too_many_nodes(response, self.request.meta)):
                self._refuse(refusal)
            else:
                self.outcome.resolve(response)

    def connection_closed(self, *, truncated: bool) -> None:
        """End a transfer whose connection closed after the head, short of the announced end or with none announced."""
        rules = self._rules
        if self.outcome.done or not truncated:
            self.finish("partial")
        elif not self.request.meta.get("download_fail_on_dataloss", rules.fail_on_dataloss):
            self.finish("dataloss")
        else:
            if not rules.warned_of_dataloss:
                rules.warned_of_dataloss = True
                logger.warning(
                    "Got data loss in %s. To take such responses as they are, set DOWNLOAD_FAIL_ON_DATALOSS = False. "
                    "This is said only once",
                    self.request.url,
                )
            self.fail(ResponseDataLossError(f"The connection closed after {self.size} bytes, before the body's end"))

    def earns_more_time(self) -> bool:
        """Ask this each time that the timeout runs out."""
        grown, self._size_at_timeout = self.size - self._size_at_timeout, self.size
        return grown >= _PROGRESS_BYTES and bool(self._target)

    def time_out(self, seconds: float) -> None:
        self.fail(DownloadTimeoutError(f"Getting {self.request.url} took longer than {seconds:g} s (DOWNLOAD_TIMEOUT)"))

    def fail(self, error: Exception) -> None:
        if not self.outcome.done:
            self._chunks, self._spool = [], None
            self._drop_connection()
            self.outcome.fail(error)

    def _drop_connection(self) -> None:
        abort, self.abort = self.abort, None
        if abort is not None:
            abort()

    def _check_size(self, size: int, verb: str) -> None:
        message = "%s %d bytes which is larger than download %s size (%d) in %s. %s"
        if self.maxsize and size > self.maxsize and not self.outcome.done:
            self._refuse(message % (verb, size, "max", self.maxsize, self.request, WAY_OUT))
        elif self._warnsize and size > self._warnsize and not self._target:
            logger.warning(message, verb, size, "warn", self._warnsize, self.request, "See DOWNLOAD_WARNSIZE")
            self._warnsize = 0

    def _refuse(self, message: str) -> None:
        logger.warning("%s", message)
        self.fail(DownloadCancelledError(message))

    def _announce(self, signal: object, **arguments: Any) -> None:
        crawler = self._rules.crawler
        results = crawler.signals.send_catch_log(signal, request=self.request, spider=crawler.spider, **arguments)
        stop = first_raised(results, StopDownload)
        if stop is None:
            return
        logger.debug("Download stopped for %s by a receiver of %r", self.request, signal)
        self._drop_connection()
        if stop.fail:
            stop.response = self._response(["download_stopped"])
            self.fail(stop)
        else:
            self.finish("download_stopped")

    def _response(self, flags: list[str]) -> Response:
        status, headers, version, peer = self._head
        url, start = self.request.url.partition("#")[0], b"".join(self._chunks)
        body: bytes | Spool = start
        if self._spool is not None:
            body, start, self._spool = self._spool, self._spool.start(), None
        self._chunks = []
        cls = responsetypes.from_args(headers, url, body=start)
        protocol = _PROTOCOLS.get(version, f"HTTP/{version}")
        response = cls(url, status, None, body, flags, None, peer.certificate, peer.ip_address, protocol)
        response.headers = headers
        return response
