"""When a job is saved, and the moment of calm that it needs for that."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crawlframe._internal.waiting import Latch, Waiter, delay, spawn, taskless
from crawlframe.jobs.outcome import Outcome
from crawlframe.jobs.units import Step

if TYPE_CHECKING:
    from crawlframe.jobs.sqlite import SqliteCoordinator

# How long a checkpoint waits for callbacks and pipelines that are under way.
CALM_SECONDS = 0.5
# After a wait in vain, there is none for this long: such a crawl is never calm, and would only be slowed.
_IMPATIENT_SECONDS = 5.0
# Snapshots that take longer than this, such as a huge `spider.state`, get no more than a fifth of the time.
_SLOW_SNAPSHOT_SECONDS = 0.1
# Large snapshots, such as the cookies of many hosts, count on more pages between checkpoints, so that a page's share of
# their cost does not grow with the crawl.
_SMALL_SNAPSHOT_BYTES, _SNAPSHOT_BYTES_A_PAGE = 64 * 1024, 200


class Checkpoints:
    """While one is under way, `gate` is set: no request is sent and no callback starts."""

    def __init__(self, job: SqliteCoordinator, clock: Any) -> None:
        settings = job.crawler.settings
        self._job = job
        self._clock = clock
        self._interval = settings.getfloat("JOBDIR_CHECKPOINT_INTERVAL")
        self._pages = settings.getint("JOBDIR_CHECKPOINT_PAGES")
        if min(self._interval, self._pages) < 0:
            raise ValueError("JOBDIR_CHECKPOINT_INTERVAL and JOBDIR_CHECKPOINT_PAGES cannot be negative")
        self.gate: Latch | None = None
        self._busy: set[Step] = set()
        self._calm: Waiter | None = None
        self._late: list[Outcome] | None = None  # of units that end while components flush, and belong to the next one
        self._ended = 0
        self._timer: Any = None
        self._is_automatic = False
        self._not_before = self._patient_from = 0.0

    @taskless
    async def admit(self, step: Step | None) -> None:
        """Wait until the step may run the spider's code."""
        while self.gate is not None:
            await self.gate.wait()
        if step is not None:
            self._busy.add(step)

    def puts_off(self, outcome: Outcome) -> bool:
        """Return whether the outcome comes too late for the checkpoint under way. It is then committed after that."""
        if self._late is None or outcome.handed_on:
            return False
        self._late.append(outcome)
        return True

    def release_held(self) -> None:
        """Have the journal commit what it can, unless that would come too late for the checkpoint under way."""
        if self._late is None:
            self._job.journal.release()

    def step_ended(self, step: Step) -> None:
        self._busy.discard(step)
        if self._calm is not None and not self._busy:
            self._calm.resolve()
        self._ended += step.lease is not None
        if 0 < self._pages <= self._ended and self._clock.seconds() >= self._not_before:
            self._save_soon()

    def repeat(self) -> None:
        self._is_automatic = True
        self._set_timer()

    def stop(self) -> None:
        self._is_automatic = False
        self._set_timer()

    def _set_timer(self) -> None:
        if self._timer is not None and self._timer.active():
            self._timer.cancel()
        if self._is_automatic and self._interval:
            seconds = max(self._interval, self._not_before - self._clock.seconds())
            self._timer = self._clock.callLater(seconds, self._save_soon)

    def _save_soon(self) -> None:
        if self._is_automatic and self.gate is None:
            spawn(self.save())

    @taskless
    async def save(self) -> None:
        await self.admit(None)
        gate = self.gate = Latch()
        self._job.is_saving = True
        try:
            await self._calm_down()
            self._job.journal.release(is_closing=not self._is_automatic)
            self._ended, self._late = 0, []
            await self._job.participants.flush()
            began = self._clock.seconds()
            size = self._job.participants.snapshot()
            self._ended -= max(size - _SMALL_SNAPSHOT_BYTES, 0) // _SNAPSHOT_BYTES_A_PAGE
            took = self._clock.seconds() - began
            self._not_before = began + 5 * took if took > _SLOW_SNAPSHOT_SECONDS else 0.0
            self._job.save("running")
            self._job.participants.committed()
        except Exception as error:
            self._job.abandon(error)
        finally:
            late, self._late, self.gate = self._late or [], None, None
            self._job.is_saving = False
            for outcome in late:
                self._job.commit(outcome)
            if self._job.journal.is_holding:
                self.release_held()
            self._set_timer()
            gate.set()
            self._job.crawler.engine.wake()

    async def _calm_down(self) -> None:
        """Let open callbacks end, so that the stats and the components' snapshots hold no half-done work."""
        await delay(self._clock, 0)  # off the stack of the step that called for this
        if self._busy and self._clock.seconds() >= self._patient_from:
            self._calm = calm = Waiter()
            limit = self._clock.callLater(CALM_SECONDS, calm.resolve)
            await calm
            self._calm = None
            if limit.active():
                limit.cancel()
                await delay(self._clock, 0)
            else:
                self._patient_from = self._clock.seconds() + _IMPATIENT_SECONDS
                self._busy.clear()  # an endless callback is waited for once
