"""A host's slot in a worker: the master gives the permits, so that the host's limits hold for the whole crawl."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crawlframe.core.downloader import Downloader, Slot
from crawlframe.http import Request
from crawlframe.waiting import Waiter, spawn
from crawlframe.workers.messages import Pace

if TYPE_CHECKING:
    from crawlframe.workers.remote import RemoteJob


class RemoteSlot(Slot):
    def __init__(self, job: RemoteJob, *args: Any) -> None:
        super().__init__(*args)
        self._job = job
        self._permits: list[Any] = []  # beside `transferring`

    def rest(self, seconds: float) -> None:
        self.rest_here(seconds)
        self._job.rest(self.key, seconds)

    def rest_here(self, seconds: float) -> None:
        super().rest(seconds)

    def _pace(self) -> Pace:
        """Where jitter could take the delay below the least one, there is none."""
        is_exact = self.delay * (1 - self.jitter) < self.least_delay > 0
        return Pace(self.concurrency, max(self.delay, self.least_delay), 0.0 if is_exact else self.jitter)

    def acquire(self, request: Request) -> Waiter:
        granted = Waiter()
        spawn(self._ask(request, granted))
        return granted

    async def _ask(self, request: Request, granted: Waiter) -> None:
        job, pace = self._job, self._pace()
        self.expected += 1
        try:
            permit = await job.ask_permit(request.meta[Downloader.DOWNLOAD_SLOT], pace, job.desk.task_of(request))
        except Exception as error:
            granted.fail(error)
            return
        finally:
            self.expected -= 1
        if granted.done:  # cancelled meanwhile
            job.release_permit(permit)
            self.review()
            return
        self.transferring.append(request)
        self._permits.append(permit)
        job.use_permit(permit)
        granted.resolve()

    def release(self, request: Request) -> None:
        if request in self.transferring:
            self._job.release_permit(self._permits.pop(self.transferring.index(request)))
        super().release(request)
