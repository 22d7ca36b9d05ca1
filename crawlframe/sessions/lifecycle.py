"""The life of one session: it starts once however many requests wait for it, and whatever started is closed."""

from __future__ import annotations

import enum
import logging
import traceback
from asyncio import CancelledError
from contextlib import suppress

from crawlframe.redaction import learn_value, redact
from crawlframe.sessions.base import Session, SessionError
from crawlframe.tracebacks import describe, user_exc_info, user_traceback
from crawlframe.waiting import Latch, begin, get_reactor, spawn, taskless, wait_for

logger = logging.getLogger(__name__)

# How long a forced stop waits for a session to end.
ABORT_SECONDS = 1


class State(enum.Enum):
    NEW = enum.auto()
    OPENING = enum.auto()
    OPEN = enum.auto()
    CLOSED = enum.auto()  # also after a start that failed


class Lifecycle:
    def __init__(self, session: Session, lazy: bool) -> None:
        self.session = session
        self.lazy = lazy
        self.state = State.NEW
        self._settled = Latch()
        self._refusal = f"The session {session.name!r} is closed"

    @taskless
    async def ensure_open(self) -> None:
        if self.state is State.NEW:
            self.state = State.OPENING
            spawn(self._open())  # apart from the caller, whose cancellation must not strand the others
        if self.state is State.OPENING:
            await self._settled.wait()
        if self.state is not State.OPEN:
            raise SessionError(self._refusal)

    async def _open(self) -> None:
        session = self.session
        # A library may quote its options.
        learn_value("", {"proxy": session.proxy, **session.headers.to_unicode_dict()})
        try:
            await wait_for(session.open())
        except Exception as error:
            self._refusal = f"Cannot start the session {session.name!r}: {redact(describe(error))}"
            logger.error("%s", self._refusal, extra={"spider": session.crawler.spider})
            if frames := traceback.format_tb(user_traceback(error)):
                logger.debug("Where %r failed to start:\n%s", session, "".join(frames).rstrip())
            session.crawler.verdict.fail()
            await self._release()
        else:
            logger.debug("Started %r", session, extra={"spider": session.crawler.spider})
            if self.state is State.OPENING:
                self.state = State.OPEN
            else:  # the stop was forced meanwhile
                await self._release()
        self._settled.set()

    @taskless
    async def close(self) -> None:
        if self.state is State.OPENING:
            await self._settled.wait()
        if self.state is State.OPEN:
            await self._release()
        self.state = State.CLOSED

    async def _release(self) -> None:
        try:
            await wait_for(self.session.close())
        except Exception as error:
            logger.error("Error while closing %r", self.session, exc_info=user_exc_info(error))
        self.state = State.CLOSED

    @taskless
    async def abort(self) -> None:
        has_started, self.state = self.state in (State.OPENING, State.OPEN), State.CLOSED
        if not has_started:
            return
        try:
            ending = begin(self.session.abort())
            if not ending.done:
                get_reactor().callLater(ABORT_SECONDS, ending.cancel)
            with suppress(CancelledError):
                await ending
        except Exception as error:
            logger.error("Error while ending %r", self.session, exc_info=user_exc_info(error))
