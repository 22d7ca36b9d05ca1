"""The permits of a worker of `--workers`: those that come with its tasks, that it asks for, and that it passes on."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from crawlframe._internal.waiting import taskless
from crawlframe.frontier.codec import Record
from crawlframe.jobs.outcome import Task
from crawlframe.workers.local.spares import Spares
from crawlframe.workers.messages import Pace, RateLimit, advance_number
from crawlframe.workers.slot import Permit

if TYPE_CHECKING:
    from crawlframe.workers.local.child import PipeCoordinator

_FEW_SPARES = 4  # with so many left, the worker reports, so that more come before it runs out


class Permits:
    """Gets a worker the permit for each download, and holds the spares that wait for one."""

    def __init__(self, job: PipeCoordinator) -> None:
        self._job = job
        self._advances: dict[int, tuple[Task, Pace]] = {}  # unused permits that came with their tasks
        self._side_asks: dict[int, str] = {}  # the hosts of the permits that are awaited for no task
        self.spares = Spares[Record]()
        self._is_passing_on = False

    def begin(self, task: Task, record: Record, pace: Pace | None) -> None:
        """Run a task. With a pace, it has its permit."""
        if pace is not None:
            self._advances[task.id] = task, pace
        if task.host in self._side_asks.values():  # the two have crossed in the pipe
            self.return_advance(task)
        self._job.take(task, record)

    def begin_spare(self, task: Task, pace: Pace | None) -> None:
        """Run a spare, unless it has begun."""
        if record := self.spares.pop(task):
            self.begin(task, record, pace)

    @taskless
    async def get(self, host: str, pace: RateLimit, task: Task | None) -> Permit:
        """Return the permit that came with the task if it still fits, or else wait for one from the parent."""
        if task is None:  # the tasks may be waiting for this download, as for robots.txt
            self.return_advances(host)
        elif host == task.host and self._advances.get(task.id, (task, None))[1] == pace[:2]:
            return Permit(lambda: None, partial(self._pass_on, *self._advances.pop(task.id)))
        else:
            self.return_advance(task)
        number, answer = self._job.ask("permit", host, tuple(pace), task and task.id)
        if task is None:
            self._side_asks[number] = host
        is_timed = await answer
        self._side_asks.pop(number, None)
        use = partial(self._job.channel.send, "used", number) if is_timed else lambda: None
        return Permit(use, partial(self._release, number))

    def downloaded(self, task: Task) -> None:
        if advance := self._advances.pop(task.id, None):  # a middleware had the response, as from a cache
            self._pass_on(*advance)
        self.report("downloaded", task.id)

    def report(self, *message: Any) -> None:
        """Send the parent a message about a task. While permits are being passed on, it goes with the next batch."""
        channel = self._job.channel
        (channel.send_later if self._is_passing_on else channel.send)(*message)

    def _pass_on(self, task: Task, pace: Pace) -> None:
        """Give the permit that came with a task to the next spare, or else back to the parent."""
        spares = self.spares.of(task.host)
        if not spares:
            self._release(advance_number(task))
            return
        heir, channel = next(iter(spares)), self._job.channel
        (channel.send if len(spares) == _FEW_SPARES else channel.send_later)("pass_on", task.id, heir.id)
        self._is_passing_on = True
        self.begin_spare(heir, pace)

    def _release(self, number: int) -> None:
        self._is_passing_on = False
        self._job.channel.send("release", number)

    def return_advance(self, task: Task) -> None:
        if self._advances.pop(task.id, None):
            self._release(advance_number(task))

    def return_advances(self, host: str | None = None) -> None:
        """Give back the unused permits of one host, or of all."""
        for task, _ in list(self._advances.values()):
            if host in (None, task.host):
                self.return_advance(task)
