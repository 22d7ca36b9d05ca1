"""A host's slot in a worker: the master gives the permits, so that the host's limits hold for the whole crawl."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe._internal.waiting import Waiter, spawn
from crawlframe.core.downloader import Slot
from crawlframe.http import Request
from crawlframe.jobs.outcome import Task
from crawlframe.jobs.units import current_step
from crawlframe.workers.messages import RateLimit

if TYPE_CHECKING:
    from crawlframe.workers.remote import RemoteCoordinator


class Permit(NamedTuple):
    """The master's leave to download from a host."""

    use: Callable[[], None]  # the download begins. The host's delay runs from here, however long the permit travelled
    release: Callable[[], None]


class ForWorker:
    """Stands for a worker's request in its parent's slot. The parent calls `use` when the download begins."""

    task: Task | None = None  # the parent's, if this is that task's own request
    permit: Permit | None = None  # from the parent's master, if it has one

    def use(self) -> None:
        permit, self.permit = self.permit, None
        if permit is not None:
            permit.use()


class RemoteSlot(Slot):
    def __init__(self, job: RemoteCoordinator, *args: Any) -> None:
        super().__init__(*args)
        self._job = job
        self._permits: list[Permit] = []  # beside `transferring`

    def back_off(self, seconds: float) -> None:
        self.back_off_here(seconds)
        self._job.back_off(self.key, seconds)

    def back_off_here(self, seconds: float) -> None:
        super().back_off(seconds)

    def _pace(self) -> RateLimit:
        """Where jitter could take the delay below the least one, there is none."""
        is_exact = self.delay * (1 - self.jitter) < self.least_delay > 0
        return RateLimit(self.concurrency, max(self.delay, self.least_delay), 0.0 if is_exact else self.jitter)

    def acquire(self, request: Request) -> Waiter:
        granted = Waiter()
        spawn(self._ask(request, granted))
        return granted

    async def _ask(self, request: Request, granted: Waiter) -> None:
        job, pace = self._job, self._pace()
        self.expected += 1
        try:
            permit = await job.permit(self.key, pace, _task_of(request))
        except Exception as error:
            granted.fail(error)
            return
        finally:
            self.expected -= 1
        if granted.done:  # cancelled meanwhile
            permit.release()
            self.review()
            return
        self.transferring.append(request)
        self._permits.append(permit)
        if isinstance(request, ForWorker):
            request.permit = permit
        else:
            permit.use()
        granted.resolve()

    def release(self, request: Request) -> None:
        if request in self.transferring:
            self._permits.pop(self.transferring.index(request)).release()
        super().release(request)


def _task_of(request: Request) -> Task | None:
    """Return the task whose own request this is, as opposed to one beside it, such as for robots.txt."""
    if isinstance(request, ForWorker):
        return request.task
    step = current_step()
    return step.unit.outcome.task if step and step.unit.lease and step.unit.lease.request is request else None
