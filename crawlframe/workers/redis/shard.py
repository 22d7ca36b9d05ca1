"""A worker's side of one shard: the permits that it holds, and the numbered batches that it sends."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from time import monotonic

from crawlframe._internal.waiting import Waiter
from crawlframe.frontier.redis.crawls import Crawl
from crawlframe.frontier.redis.entries import Entry, Payload, milliseconds
from crawlframe.frontier.redis.messages import Batch, Hold, Question, Reply
from crawlframe.workers.messages import RateLimit

# A permit that came with a lease is given back after this long: the request is held up, perhaps by another download.
_SPARE_SECONDS = 0.25
# A shard that has nothing is asked again after as long as it has had nothing, within these bounds in seconds.
_LEASE_POLL = 0.03, 0.5
_PERMIT_POLL = 0.005, 0.05


@dataclass(slots=True)
class _Hold:
    """What a worker has of one host."""

    promised: set[str] = field(default_factory=set)  # the ids of leases that have not asked for a permit
    waiters: deque[Waiter] = field(default_factory=deque)
    spare: int = 0  # permits that came with those leases, for whichever download asks first
    spare_limit: int = 0  # the host's concurrency that they were given under
    held: int = 0
    unused: int = 0
    pace: RateLimit | None = None
    waits: dict[str, int] = field(default_factory=dict)  # milliseconds of "pause" and "rest" that Redis has yet to have

    def wait(self, kind: str, seconds: float) -> None:
        self.waits = self.waits | {kind: max(self.waits.get(kind, 0), milliseconds(seconds))}


@dataclass(slots=True)
class Grant:
    """One permit."""

    host: str
    is_unused: bool  # only of a host with a delay


class Permits:
    """Download permits for the hosts of one shard. A worker needs one before each request.

    Hosts are words. Redis is told all that the worker holds of a host whenever that changes.
    """

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._holds: dict[str, _Hold] = {}
        self._stated: dict[str, Hold] = {}  # the last statement
        self._waiting: set[str] = set()
        self._spare_until: dict[str, float] = {}
        self.changed: set[str] = set()

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def _changing(self, host: str) -> _Hold:
        self.changed.add(host)
        self._on_change()
        return self._hold(host)

    def _hold(self, host: str) -> _Hold:
        return self._holds.get(host) or self._holds.setdefault(host, _Hold())

    def promise(self, host: str, id: str, spare_limit: int | None) -> None:
        """Note a lease that has yet to ask for a permit, as Redis has. With a limit, it came with a spare one."""
        hold = self._hold(host)
        hold.promised.add(id)
        if spare_limit is not None:
            hold.spare, hold.spare_limit = hold.spare + 1, spare_limit
            self._spare_until.setdefault(host, monotonic() + _SPARE_SECONDS)

    def end_promise(self, host: str, id: str) -> None:
        if host in self._holds and id in self._holds[host].promised:
            hold = self._changing(host)
            hold.promised.remove(id)
            self._keep_spares(host, min(hold.spare, len(hold.promised)))

    def _keep_spares(self, host: str, count: int) -> None:
        self._holds[host].spare = count
        if not count:
            self._spare_until.pop(host, None)

    def drop_old_spares(self, now: float) -> None:
        for host in [host for host, until in self._spare_until.items() if until < now]:
            self._keep_spares(host, 0)
            self.changed.add(host)

    def take_spare(self, host: str, pace: RateLimit, id: str | None) -> Grant | None:
        """Return a permit that came with a lease, if there is one. Redis need not be told if the lease is `id`."""
        if host not in self._spare_until:
            return None
        hold = self._holds[host]
        is_fresh = monotonic() < self._spare_until[host]
        if pace.delay > 0 or pace.concurrency < hold.spare_limit or hold.waiters or not is_fresh:
            self._keep_spares(host, 0)
            return None
        self._keep_spares(host, hold.spare - 1)
        hold.held, hold.pace = hold.held + 1, pace
        if id in hold.promised:
            hold.promised.remove(id)
        else:
            self._changing(host)
        return Grant(host, is_unused=False)

    def ask(self, host: str, pace: RateLimit) -> Waiter:
        """Return a waiter for a `Grant`, or for the seconds that are left of the host's back-off."""
        hold, waiter = self._changing(host), Waiter()
        hold.pace = pace
        hold.waiters.append(waiter)
        self._waiting.add(host)
        return waiter

    def use(self, permit: Grant) -> None:
        if permit.is_unused:
            permit.is_unused = False
            hold = self._changing(permit.host)
            assert hold.pace is not None
            hold.unused -= 1
            hold.wait("pause", hold.pace.delay * random.uniform(1 - hold.pace.jitter, 1 + hold.pace.jitter))

    def release(self, permit: Grant) -> None:
        hold = self._changing(permit.host)
        hold.held -= 1
        hold.unused -= permit.is_unused

    def back_off(self, host: str, seconds: float) -> None:
        self._changing(host).wait("rest", seconds)

    def state_all_again(self) -> None:
        self.changed.update(self._holds)

    def statement(self) -> dict[str, Hold]:
        """Describe the holds that have changed, and those that wait. `confirm` takes the answer."""
        self._stated = {}
        for host in self.changed | self._waiting:
            hold = self._hold(host)
            promised, held = len(hold.promised) - hold.spare, hold.held + hold.spare
            stated = self._stated[host] = Hold(hold=[promised, len(hold.waiters), held, hold.unused])
            if hold.pace is not None:
                stated["limit"], stated["delay"] = hold.pace.concurrency, milliseconds(hold.pace.delay)
            if hold.waits:
                stated["waits"] = hold.waits
        self.changed = set()
        return self._stated

    def confirm(self, granted: dict[str, int], rests: dict[str, int]) -> None:
        for host, stated in self._stated.items():
            hold, has_delay = self._holds[host], bool(stated.get("delay"))
            if hold.waits is stated.get("waits"):
                hold.waits = {}
            for _ in range(min(granted.get(host, 0), len(hold.waiters))):
                hold.held += 1
                hold.unused += has_delay
                hold.waiters.popleft().resolve(Grant(host, has_delay))
            for _ in range(len(hold.waiters) if host in rests else 0):
                hold.waiters.popleft().resolve(rests[host] / 1000)
            if not hold.waiters:
                self._waiting.discard(host)
                if not (hold.promised or hold.held or hold.waits):
                    del self._holds[host]

    def refuse_all(self, error: Exception) -> None:
        for hold in list(self._holds.values()):
            while hold.waiters:
                hold.waiters.popleft().fail(error)
        self._waiting.clear()


class OutOfStep(Exception):
    """The batch was refused. After `Shard.catch_up`, it can be built and sent again."""


class Gap(Enum):
    """What a shard has forgotten of a worker."""

    NOTHING = auto()
    LEASES = auto()  # it took the worker for dead, or lost only batches that gave it leases and permits
    WORK = auto()  # it has gone back to before requests or acks that it had confirmed


class Shard:
    """The conversation with one shard. A batch counts only if it follows the last one that was answered."""

    def __init__(self, crawl: Crawl, number: int, sender: Batch, on_change: Callable[[], None]) -> None:
        """`sender` names the worker in every batch. `on_change` is called when there is something new to send."""
        self._crawl = crawl
        self.number = number
        self._sender = sender
        self._on_change = on_change
        self.permits = Permits(on_change)
        self.leases: dict[str, Payload] = {}  # by id, until the shard has answered their acks
        self.forgettable: list[str] = []  # keys of outputs
        self.settled: list[str] = []  # receipts whose items are in the feeds
        self._questions: list[tuple[Question, Waiter]] = []
        self.is_in_step = False
        self.has_more = True  # it may have a request to lease
        self.due = 0.0  # when to ask it again, if nothing else leads there
        self.last: Reply = {}
        self._sent = self._confirmed = self._last_work = 0  # numbers of batches
        self._useful_at = monotonic()

    async def catch_up(self, predecessor: str = "") -> Gap:
        """State all that this worker holds, so that the shard takes back the rest. Return what it had forgotten."""
        confirmed = self._confirmed
        self.permits.state_all_again()
        reply = await self.exchange({"holds_only": list(self.leases), "predecessor": predecessor})
        self.has_more = True
        if reply["last"] < self._last_work:
            return Gap.WORK
        return Gap.LEASES if reply["last"] < confirmed or "was_dead" in reply else Gap.NOTHING

    def note_lease(self, entry: Entry) -> bool:
        """Return whether a lease is new here. One that was taken from this worker can come back while it runs."""
        is_new = entry.id not in self.leases
        self.is_in_step &= is_new
        self.leases[entry.id] = entry.payload
        return is_new

    def ask(self, question: Question) -> Waiter:
        """Put a question in the next batch, and return the waiter of its answer."""
        self._questions.append((question, answer := Waiter()))
        self._on_change()
        return answer

    @property
    def has_news(self) -> bool:
        return bool(self.permits.changed or self._questions)

    @property
    def is_full(self) -> bool:
        return "full" in self.last

    async def exchange(self, batch: Batch) -> Reply:
        """Send a batch, along with the permits, questions and receipts that wait, and return the reply."""
        self._sent += 1
        batch.update(self._sender)
        batch["batch"], batch["after"] = self._sent, self._confirmed
        if hosts := self.permits.statement():
            batch["hosts"] = hosts
        if self._questions:
            batch["questions"] = [question for question, _ in self._questions]
        if self.forgettable:
            batch["forget"] = self.forgettable[:]
        if self.settled:
            batch["settled"] = self.settled[:]
        self.is_in_step = False
        reply = await self._crawl.ask(self.number, batch, replicated=True)
        if "out_of_step" in reply:
            raise OutOfStep
        self.is_in_step, self._confirmed, self.last = True, self._sent, reply
        self._take(batch, reply)
        self._plan_next(batch, reply)
        return reply

    def _take(self, batch: Batch, reply: Reply) -> None:
        if "add" in batch or "acks" in batch:
            self._last_work = self._sent
        for ack in batch.get("acks", ()) if "refused" not in reply else ():
            self.leases.pop(ack.get("id", ""), None)
        del self.forgettable[: len(batch.get("forget", ()))], self.settled[: len(batch.get("settled", ()))]
        answers = reply.get("answers", ())
        answered, self._questions = self._questions[: len(answers)], self._questions[len(answers) :]
        for (_, waiter), answer in zip(answered, answers, strict=True):
            waiter.resolve(answer)
        self.permits.confirm(reply.get("permits", {}), reply.get("rests", {}))

    def _plan_next(self, batch: Batch, reply: Reply) -> None:
        now = monotonic()
        if "want" in batch:
            self.has_more = reply.get("more", False)
        elif "add" in batch or "hosts" in batch or "acks" in batch:
            self.has_more = True
        if reply.get("tasks") or "permits" in reply or "add" in batch or "acks" in batch:
            self._useful_at = now
        shortest, longest = _PERMIT_POLL if self.permits.is_waiting else _LEASE_POLL
        if "wait" in reply:  # it has said when there will be something, so only what others add can come sooner
            seconds = min(reply["wait"] / 1000, longest / 2)
        else:
            seconds = min(max(now - self._useful_at, shortest), longest)
        self.due = now + seconds

    def refuse_all(self, error: Exception) -> None:
        """Fail all that waits for a permit or an answer."""
        self.permits.refuse_all(error)
        questions, self._questions = self._questions, []
        for _, waiter in questions:
            waiter.fail(error)
