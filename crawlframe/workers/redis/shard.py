"""A worker's conversation with one shard: numbered batches, and getting back in step after one has gone astray."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic
from typing import Any

from crawlframe.frontier.redis.crawls import Crawl
from crawlframe.frontier.redis.entries import Entry, Payload
from crawlframe.waiting import Waiter
from crawlframe.workers.redis.permits import Permits

# A shard that has nothing is asked again after as long as it has had nothing, within these bounds in seconds.
_LEASE_POLL = 0.03, 0.5
_PERMIT_POLL = 0.005, 0.05


class OutOfStep(Exception):
    """The batch was refused. After `Shard.catch_up`, it can be built and sent again."""


class Shard:
    def __init__(self, crawl: Crawl, number: int, about: dict[str, Any], on_change: Callable[[], None]) -> None:
        """`about` names the worker in every batch."""
        self._crawl = crawl
        self.number = number
        self._about = about
        self.permits = Permits(on_change)
        self.leases: dict[str, Payload] = {}  # by id, until the shard has confirmed their end
        self.questions: list[tuple[dict[str, Any], Waiter]] = []
        self.forgettable: list[str] = []  # keys of outputs
        self.is_in_step = False
        self.has_more = True  # it may have a request to lease
        self.due = 0.0  # when to ask it again, if nothing else leads there
        self.last: dict[str, Any] = {}  # its last reply
        self._sent = self._confirmed = 0
        self._useful_at = monotonic()

    async def catch_up(self, predecessor: str) -> bool:
        """State all that this worker holds. Tell whether the shard had forgotten something that it had confirmed."""
        confirmed = self._confirmed
        self.permits.state_all_again()
        reply = await self.exchange({"holds_only": list(self.leases), "predecessor": predecessor})
        self.has_more = True
        return bool(reply["last"] < confirmed)

    def note_lease(self, entry: Entry) -> bool:
        """Tell whether it is new here. One that was taken from this worker can come back while it still has it."""
        if entry.id in self.leases:
            self.is_in_step = False
            return False
        self.leases[entry.id] = entry.payload
        return True

    @property
    def has_news(self) -> bool:
        return bool(self.permits.changed or self.questions)

    async def exchange(self, ask: dict[str, Any]) -> dict[str, Any]:
        self._sent += 1
        ask.update(self._about, batch=self._sent, after=self._confirmed)
        questions, forgotten = len(self.questions), len(self.forgettable)
        if hosts := self.permits.statement():
            ask["hosts"] = hosts
        if questions:
            ask["questions"] = [question for question, _ in self.questions]
        if forgotten:
            ask["forget"] = self.forgettable[:]
        self.is_in_step = False
        reply = await self._crawl.ask(self.number, ask)
        if "out_of_step" in reply:
            raise OutOfStep
        self.is_in_step, self._confirmed, self.last = True, self._sent, reply
        del self.forgettable[:forgotten]
        answered, self.questions = self.questions[:questions], self.questions[questions:]
        for (_, waiter), answer in zip(answered, reply.get("answers", ()), strict=False):
            waiter.resolve(answer)
        self.permits.confirm(reply.get("permits", {}), reply.get("rests", {}))
        self._plan_next(ask, reply)
        return reply

    def _plan_next(self, ask: dict[str, Any], reply: dict[str, Any]) -> None:
        now = monotonic()
        if "want" in ask:
            self.has_more = reply.get("more", False)
        elif "add" in ask or "hosts" in ask:
            self.has_more = True
        if reply.get("tasks") or "permits" in reply or "add" in ask or "finish" in ask:
            self._useful_at = now
        shortest, longest = _PERMIT_POLL if self.permits.is_waiting else _LEASE_POLL
        if "wait" in reply:  # it has said when there will be something, so only what others add can come sooner
            seconds = min(reply["wait"] / 1000, longest / 2)
        else:
            seconds = min(max(now - self._useful_at, shortest), longest)
        self.due = now + seconds

    def refuse_all(self, error: Exception) -> None:
        self.permits.refuse_all(error)
        questions, self.questions = self.questions, []
        for _, waiter in questions:
            waiter.fail(error)
