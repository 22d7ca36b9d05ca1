"""One download as it arrives, whichever client carries it: size limits, signals, and the response at the end."""

from __future__ import annotations

import logging
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.exceptions import DownloadCancelledError, DownloadTimeoutError, ResponseDataLossError, StopDownload
from crawlframe.http import Headers, Request, Response
from crawlframe.responsetypes import responsetypes
from crawlframe.signalmanager import first_raised
from crawlframe.waiting import Waiter

if TYPE_CHECKING:
    from crawlframe.core.client.dial import Peer
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

UNKNOWN_LENGTH = -1
_IDEMPOTENT = ("GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE")
# `response.protocol` for the versions that are not HTTP/1: HTTP/2 goes by its ALPN name, and FTP has none.
_PROTOCOLS = {"2": "h2", "": None}


class TransferRules:
    """The settings that hold for a download whose `meta` says nothing else."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.maxsize = crawler.settings.getint("DOWNLOAD_MAXSIZE")
        self.warnsize = crawler.settings.getint("DOWNLOAD_WARNSIZE")
        self.fail_on_dataloss = crawler.settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self.warned_of_dataloss = False


class Transfer:
    """`outcome` gives the response or raises. After that, whatever else the client reports is ignored."""

    abort: Callable[[], object] | None = None  # set by the client: drops the connection
    _head: tuple[int, Headers, str, Peer]

    def __init__(self, request: Request, rules: TransferRules) -> None:
        self.request = request
        self.outcome = Waiter()
        self.outcome.detached = True  # keeps the socket's dozen frames out of a debugger's stack
        self.outcome.on_cancel = self._drop_connection
        self._rules = rules
        self._maxsize = request.meta.get("download_maxsize", rules.maxsize)
        self._warnsize = request.meta.get("download_warnsize", rules.warnsize)
        self._chunks: list[bytes] = []
        self._size = 0
        self._started = monotonic()

    def can_be_sent_again(self) -> bool:
        """RFC 9112 9.3.1: only an idempotent request is repeated when a kept connection turns out to be closed."""
        return not self.outcome.done and self.request.method in _IDEMPOTENT

    def got_head(self, status: int, headers: Headers, version: str, peer: Peer) -> None:
        self.request.meta["download_latency"] = monotonic() - self._started
        self._head = status, headers, version, peer
        declared = headers.get(b"Content-Length")
        length = int(declared) if declared and declared.isdigit() else UNKNOWN_LENGTH
        if self._rules.crawler.signals.has_receivers(signals.headers_received):
            self._announce(signals.headers_received, headers=headers, body_length=length)
        if self.request.method != "HEAD" and status != 304:
            self._check_size(length, "Expected to receive")

    def got_body(self, chunk: bytes) -> None:
        if self.outcome.done:
            return
        self._chunks.append(chunk)
        self._size += len(chunk)
        if self._rules.crawler.signals.has_receivers(signals.bytes_received):
            self._announce(signals.bytes_received, data=chunk)
        self._check_size(self._size, "Received")

    def finish(self, *flags: str) -> None:
        if not self.outcome.done:
            self.abort = None
            self.outcome.resolve(self._response(list(flags)))

    def connection_closed(self, *, truncated: bool) -> None:
        """The connection ended after the head, either short of the announced end or with none announced."""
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
            self.fail(ResponseDataLossError(f"The connection closed after {self._size} bytes, before the body's end"))

    def time_out(self, seconds: float) -> None:
        self.fail(DownloadTimeoutError(f"Getting {self.request.url} took longer than {seconds:g} s (DOWNLOAD_TIMEOUT)"))

    def fail(self, error: Exception) -> None:
        if not self.outcome.done:
            self._chunks = []
            self._drop_connection()
            self.outcome.fail(error)

    def _drop_connection(self) -> None:
        abort, self.abort = self.abort, None
        if abort is not None:
            abort()

    def _check_size(self, size: int, verb: str) -> None:
        message = "%s %d bytes which is larger than download %s size (%d) in %s. See %s"
        if self._maxsize and size > self._maxsize and not self.outcome.done:
            message %= (verb, size, "max", self._maxsize, self.request, "DOWNLOAD_MAXSIZE")
            logger.warning("%s", message)
            self.fail(DownloadCancelledError(message))
        elif self._warnsize and size > self._warnsize:
            logger.warning(message, verb, size, "warn", self._warnsize, self.request, "DOWNLOAD_WARNSIZE")
            self._warnsize = 0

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
        url, body = self.request.url.partition("#")[0], b"".join(self._chunks)
        self._chunks = []
        cls = responsetypes.from_args(headers, url, body=body)
        protocol = _PROTOCOLS.get(version, f"HTTP/{version}")
        response = cls(url, status, None, body, flags, None, peer.certificate, peer.ip_address, protocol)
        response.headers = headers
        return response
