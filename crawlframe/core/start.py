"""Reading the spider's `start()`: far enough ahead to keep the crawl busy, and no further."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from crawlframe._internal.waiting import FIRST_TURN_SECONDS, Turn, Waiter, begin, spawn
from crawlframe.exceptions import USER_ERRORS
from crawlframe.http import Request

if TYPE_CHECKING:
    from crawlframe.core.engine import ExecutionEngine
    from crawlframe.jobs.logins import Hop, Logins

# This many start requests are always read ahead, so that priorities can order a list of ordinary length.
ALWAYS_READ_AHEAD = 1000
# How long the queue of a job that resumes waits for a `start()` that neither yields nor downloads.
SILENCE_SECONDS = 5.0


class StartReader:
    def __init__(self, engine: ExecutionEngine) -> None:
        self._engine = engine
        self._limit = engine.settings.getint("START_REQUESTS_READ_AHEAD") or None
        self._least = min(ALWAYS_READ_AHEAD, self._limit or ALWAYS_READ_AHEAD)
        self.finished = False
        self.failed = False
        self.backlog = 0  # start requests that wait in the scheduler
        self._engine_has_room = False
        self._reading: Waiter | None = None
        self._paused: Waiter | None = None
        self._logins = engine.job.logins
        self._silence: Any = None

    def begin(self) -> None:
        self._hold_queue()
        spawn(self._watch())

    def _hold_queue(self) -> None:
        """In a job that resumes, `start()` goes first, since it may log in: by itself, or by a request."""
        if self._logins is not None and self._logins.holds_queue:
            self._silence = self._engine.clock.callLater(SILENCE_SECONDS, self._end_silence)

    def _end_silence(self) -> None:
        if self._engine.is_working:
            self._hold_queue()
        else:
            self._release_queue()

    def _release_queue(self) -> None:
        if self._logins is not None and self._logins.holds_queue:
            self._logins.holds_queue = False
            self._stop_timer()
            self._engine.wake()

    def _stop_timer(self) -> None:
        if self._silence is not None and self._silence.active():
            self._silence.cancel()

    def cancel(self) -> None:
        if self._reading is not None:
            self._reading.cancel()

    def request_left(self, request: Request) -> None:
        if self.backlog and request.meta.get("is_start_request"):
            self.backlog -= 1

    def review(self, *, engine_has_room: bool, scheduler_is_empty: bool) -> None:
        """Go on reading, if what the engine last found calls for it."""
        self._engine_has_room = engine_has_room
        if scheduler_is_empty:
            self.backlog = 0
        if self._paused is not None and self._wants_more():
            paused, self._paused = self._paused, None
            paused.resolve()

    def _wants_more(self) -> bool:
        if self._limit is None or self.backlog < self._least:
            return True
        # All that is queued is for hosts that are not ready. Other hosts may lie further on.
        return self._engine_has_room and self.backlog < self._limit

    async def _watch(self) -> None:
        self._reading = begin(self._read())
        try:
            await self._reading
        except USER_ERRORS as error:
            self.failed = True
            self._engine.scraper.report_spider_error(error, None, None)
        finally:
            self.finished = True
            self._release_queue()
            self._engine.wake()

    async def _schedule(self, request: Request) -> None:
        self.backlog += self._engine.schedule(request)

    async def _log_in_again(self, logins: Logins, request: Request, hops: tuple[Hop, ...]) -> None:
        from crawlframe.core.relogin import Relogin

        self._stop_timer()
        await Relogin(self._engine, logins, request, hops).run()
        self._hold_queue()

    async def _read(self) -> None:
        engine, recorder, logins = self._engine, self._engine.recorder, self._logins
        items = engine.scraper.item_flow(None)
        turn = Turn(FIRST_TURN_SECONDS)
        outputs: AsyncIterator[Any] = engine.scraper.spidermw.process_start()
        try:
            async for output in outputs:
                if isinstance(output, Request):
                    if logins is not None and (hops := logins.take_start(output)):
                        await self._log_in_again(logins, output, hops)
                    else:
                        await recorder.work_on_start(output, self._schedule(output))
                elif output is not None:
                    await items.add(output)
                if logins is not None and logins.holds_queue and logins.is_through:
                    self._release_queue()
                if not self._wants_more():
                    self._paused = Waiter()
                    await self._paused
                elif turn.is_over():
                    await turn.give_way(engine.clock)
                if gate := recorder.admit():  # with no output in hand, so that `spider.state` is not ahead of the queue
                    await gate
                if not engine.running:
                    break
        finally:
            await outputs.aclose()  # type: ignore[attr-defined]
