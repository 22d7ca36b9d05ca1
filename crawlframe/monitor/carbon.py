"""Carbon's plaintext protocol: writing its lines, and getting them there without ever holding up the crawl."""

from __future__ import annotations

import logging
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from hashlib import blake2b
from typing import Any
from urllib.parse import quote

from twisted.internet.defer import Deferred
from twisted.internet.endpoints import HostnameEndpoint, TCP4ClientEndpoint, connectProtocol
from twisted.internet.error import ConnectionDone
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure

from crawlframe._internal.waiting import Latch
from crawlframe.monitor.series import SERIES, Readings, as_text

_LONGEST_NODE = 160  # each node becomes the name of a file or folder
_BACKLOG_BYTES = 4 * 2**20
_ATTEMPT_SECONDS = 10.0


def node(text: str) -> str:
    """Return text as one node of a path, without the spaces and punctuation that mean something to Graphite."""
    name = quote(re.sub(r"[^\w\-\x80-\U0010ffff]", "_", as_text(text))) or "_"
    if len(name) > _LONGEST_NODE:
        return f"{name[: _LONGEST_NODE - 17]}_{blake2b(name.encode(), digest_size=8).hexdigest()}"
    return name


def lines(path: str, readings: Readings, time: int) -> Iterator[str]:
    for series in SERIES:
        values = Counter[str]()  # labels that differ only in their punctuation share a path
        for label, value in readings.get(series.name, {}).items():
            values[f".{node(label)}" if series.label else ""] += value  # type: ignore[assignment]
        yield from (f"{path}.{series.name}{ending} {value} {time}\n" for ending, value in values.items())


class Carbon:
    """A client of carbon, with a connection for each delivery. A failed one is kept in a bounded backlog."""

    def __init__(self, reactor: Any, host: str, port: int, log: Callable[..., None]) -> None:
        self._reactor = reactor
        # HostnameEndpoint refuses an underscore, which the names of containers often have.
        self._endpoint = (TCP4ClientEndpoint if "_" in host else HostnameEndpoint)(reactor, host, port)
        self._name = f"carbon at {host}:{port}"
        self._log = log
        self._backlog = deque[bytes]()
        self._attempt: Deferred[Any] | None = None
        self._is_down = False
        self._settled = Latch()

    def send(self, data: bytes) -> None:
        self._backlog.append(data)
        self._trim()
        if self._attempt is None:
            self._deliver()

    async def close(self, seconds: float) -> None:
        """Wait that long at most for the delivery under way."""
        if self._attempt is not None:
            self._settled = Latch()
            timer = self._reactor.callLater(seconds, self._give_up)
            await self._settled.wait()
            if timer.active():
                timer.cancel()

    def _give_up(self) -> None:
        if self._attempt is not None:
            self._attempt.cancel()

    def _trim(self) -> None:
        size = sum(map(len, self._backlog))
        while size > _BACKLOG_BYTES and len(self._backlog) > 1:
            size -= len(self._backlog.popleft())

    def _deliver(self) -> None:
        reports, self._backlog = self._backlog, deque()
        delivery = _Delivery(b"".join(reports))
        attempt = self._attempt = connectProtocol(self._endpoint, delivery)  # type: ignore[no-untyped-call]
        attempt.addCallback(lambda _: delivery.done).addTimeout(_ATTEMPT_SECONDS, self._reactor)
        attempt.addCallbacks(self._delivered, self._failed, errbackArgs=(reports,))

    def _delivered(self, _: object) -> None:
        self._attempt = None
        if self._is_down:
            self._is_down = False
            self._log(logging.WARNING, "%s is back", self._name)
        if self._backlog:
            self._deliver()
        else:
            self._settled.set()

    def _failed(self, failure: Failure, reports: deque[bytes]) -> None:
        self._attempt = None
        self._backlog = reports + self._backlog
        self._trim()
        if not self._is_down:
            self._is_down = True
            is_silent = failure.type and re.search("Cancelled|Timeout", failure.type.__name__)
            cause = "it does not answer" if is_silent else failure.getErrorMessage().rstrip(".")
            self._log(logging.WARNING, "Cannot report to %s: %s. The crawl goes on", self._name, cause)
        self._settled.set()


class _Delivery(Protocol):
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.done: Deferred[None] = Deferred(lambda _: self.transport.abortConnection())  # type: ignore[union-attr]

    def connectionMade(self) -> None:
        transport: Any = self.transport
        transport.write(self._data)
        transport.loseConnection()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        if self.done.called:
            return
        if isinstance(reason.value, ConnectionDone):
            self.done.callback(None)
        else:
            self.done.errback(reason)
