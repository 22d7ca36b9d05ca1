"""A database server that a crawl depends on: checked at the start, waited for when it is away, given up in the end."""

from __future__ import annotations

import asyncio
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, ClassVar, TypeVar

from crawlframe._internal.waiting import get_reactor, reactor_loop, spawn
from crawlframe.redaction import redact

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_T = TypeVar("_T")

# The timeouts, unless the URL has its own. They bound how long Ctrl+C goes unanswered.
CONNECT_SECONDS = 5
REPLY_SECONDS = 20
# An item or a file cannot be sent in parts, so it gets more time: what it needs at this many bytes a second.
SLOW_LINK_BYTES = 16 * 1024

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1.0
_REMINDER_SECONDS = 60.0
_GOODBYE_SECONDS = 1.0


class StorageError(RuntimeError):
    """A database server cannot be used, or has been given up."""


class _NoReply(Exception):
    """An operation took too long, and was cancelled."""


class Server(ABC):
    """Its coroutines need an asyncio task. Once it is given up, `failure` says why."""

    title: ClassVar[str]
    schemes: ClassVar[tuple[str, ...]]
    failure: StorageError | None = None
    reply_seconds: float
    _crawler: Crawler

    def __init__(self, url: str, setting: str) -> None:
        self.name = self.title  # a malformed URL is not shown, since its password cannot be told from the rest
        self._setting = setting
        self._lost_at: float | None = None
        self._remind_at = 0.0
        with self._at_start():
            self._check_url(url)
            self.name = f"{self.title} at {redact(url)}"
            if reactor_loop() is None:
                raise ValueError("its client needs the asyncio reactor. Leave TWISTED_REACTOR at its default")
            self._prepare(url)

    def _check_url(self, url: str) -> None:
        starts = tuple(f"{each}://" for each in self.schemes)
        login = url.partition("://")[2].rpartition("@")[0]
        if not url.startswith(starts):
            raise ValueError(f"the URL must start with {' or '.join(starts)}")
        # The clients would take a part of such a password for the port or the path, and show it in their errors.
        if ":" in login and re.search(r"[/?#\[\]]", login):
            raise ValueError("write any of / ? # [ ] @ in its password or options as %2F %3F %23 %5B %5D %40")

    @abstractmethod
    def _prepare(self, url: str) -> None:
        """Build the client and set `reply_seconds`. Do not connect yet."""

    @abstractmethod
    def _will_pass(self, error: Exception) -> bool:
        """Return whether an error is worth waiting out."""

    @abstractmethod
    async def _disconnect(self) -> None: ...

    def _cause(self, error: Exception) -> str:
        return (str(error) or type(error).__name__).rstrip(".")

    @contextmanager
    def _at_start(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise StorageError(f"Cannot use {self.name} (from {self._setting}): {self._cause(error)}") from None

    async def open(self, crawler: Crawler, check: Callable[[], Awaitable[object]]) -> None:
        """Run `check` once: a server that is absent at the start is more likely a wrong URL than an outage."""
        self._crawler = crawler
        self._timeout = crawler.settings.getfloat("ITEMSTORE_OUTAGE_TIMEOUT")
        try:
            with self._at_start():
                await self._in_time(check(), 0)
        except StorageError:
            await self.close()
            raise

    async def close(self) -> None:
        with suppress(Exception):  # all is stored or reported by now, and the server may be gone
            await asyncio.wait_for(self._disconnect(), _GOODBYE_SECONDS)

    async def patiently(self, attempt: Callable[[], Awaitable[_T]], size: int = 0) -> _T:
        """Repeat a harmlessly repeatable operation until it works, or stop the crawl and raise StorageError.

        `size` is the least number of bytes that an attempt has to send.
        """
        pause = _FIRST_PAUSE_SECONDS
        while self.failure is None:
            try:
                result = await self._in_time(attempt(), size)
            except Exception as error:
                if verdict := self._verdict(error):
                    self._give_up(f"{self.name} {verdict}: {self._cause(error)}")
                else:
                    await asyncio.sleep(pause)
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            else:
                self._note_success()
                return result
        raise StorageError(*self.failure.args)

    async def _in_time(self, operation: Awaitable[_T], size: int) -> _T:
        """Await a call within a time that grows with its size. The clients' own is too short for large items."""
        seconds = self.reply_seconds + size / SLOW_LINK_BYTES
        try:
            return await asyncio.wait_for(operation, seconds)
        except TimeoutError:
            raise _NoReply(f"no reply in {seconds:.0f} s") from None

    def _verdict(self, error: Exception) -> str | None:
        """Return the reason to wait no longer, if there is one."""
        if not (isinstance(error, _NoReply) or self._will_pass(error)):
            return "cannot be written to"
        now = get_reactor().seconds()
        if self._lost_at is None:
            self._lost_at = self._remind_at = now
            self._crawler.stats.inc_value(f"itemstore/{self.title.lower()}/outages")
        if self._crawler.engine.interrupted:
            return "is unavailable, and the crawl was told to stop"
        if 0 < self._timeout <= now - self._lost_at:
            return f"is still unavailable after {self._timeout:g} s (ITEMSTORE_OUTAGE_TIMEOUT)"
        if now >= self._remind_at:
            self._remind_at = now + _REMINDER_SECONDS
            self._log(logging.WARNING, "%s is unavailable: %s. Waiting for it", self.name, self._cause(error))
        return None

    def _note_success(self) -> None:
        if self._lost_at is not None:
            self._log(logging.WARNING, "%s is back after %.0f s", self.name, get_reactor().seconds() - self._lost_at)
            self._lost_at = None

    def _give_up(self, message: str) -> None:
        if self.failure is not None:
            return
        self.failure = StorageError(message)
        self._log(logging.ERROR, "%s", message)
        self._crawler.verdict.fail()
        spawn(self._crawler.engine.stop_async("storage_error"))
        if self._crawler.job is not None:  # the requests at hand would count as done, with nothing stored
            self._crawler.job.abandon(StorageError(f"{self.title} has not taken all that was scraped"))

    def _log(self, level: int, message: str, *args: object) -> None:
        logger.log(level, message, *args, extra={"spider": self._crawler.spider})
