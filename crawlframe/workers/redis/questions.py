"""What a worker has to ask Redis before it goes on: whether a request or a key is new."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from crawlframe.frontier.redis.entries import key_text, word
from crawlframe.jobs.outcome import Outcome
from crawlframe.waiting import Waiter, spawn
from crawlframe.workers.redis.parcels import origin_of

if TYPE_CHECKING:
    from crawlframe.workers.redis.job import RedisCoordinator


class Questions:
    """Redis grants a claim again to the same unit, until it is told to forget whose it was."""

    def __init__(self, job: RedisCoordinator, wake: Callable[[], None]) -> None:
        self._job = job
        self._wake = wake
        self._awaited: deque[tuple[Waiter, Waiter]] = deque()  # each a shard's reply, and the answer that it becomes
        # The shards and fingerprints of requests that run only here, by the `id` of their outcome.
        self._claimed: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)

    async def ask(self, shard: int, question: dict[str, Any]) -> bool:
        """Shards reply in any order. The answers come in that of the questions, so a page's items keep theirs."""
        if self._job.failure is not None:
            raise self._job.failure
        self._awaited.append((self._tell(shard, question), answer := Waiter()))
        if len(self._awaited) == 1:
            spawn(self._pass_on())
        return bool(await answer)

    def _tell(self, shard: int, question: dict[str, Any]) -> Waiter:
        self._job.shards[shard].questions.append((question, reply := Waiter()))
        self._wake()
        return reply

    async def _pass_on(self) -> None:
        while self._awaited:
            reply, answer = self._awaited[0]
            try:
                answer.resolve(await reply)
            except Exception as error:
                answer.fail(error)
            self._awaited.popleft()

    async def claim_request(self, outcome: Outcome, host: str, fingerprints: tuple[bytes, ...]) -> bool:
        shard, seen = self._job.crawl.shard_of(word(host)), [key_text(each) for each in fingerprints]
        if is_new := await self.ask(shard, {"owner": self._owner(outcome), "seen": seen}):
            self._claimed[id(outcome)] += ((shard, each) for each in seen)
        return is_new

    async def claim_key(self, outcome: Outcome, key: bytes) -> bool:
        shard, text = self._place_of(key)
        return await self.ask(shard, {"owner": self._owner(outcome), "seen": [text]})

    def release_key(self, outcome: Outcome, key: bytes) -> None:
        shard, text = self._place_of(key)
        self._tell(shard, {"owner": self._owner(outcome), "release": text})

    def to_forget(self, outcome: Outcome, *, is_done: bool) -> list[tuple[int, str]]:
        """Redis has the outcome. If its request failed, its requests run again, but its items are delivered."""
        requests = self._claimed.pop(id(outcome), [])
        return [*map(self._place_of, outcome.keys), *(requests if outcome.reason is None else ())] if is_done else []

    def _owner(self, outcome: Outcome) -> str:
        return origin_of(outcome, self._job.leased(outcome))

    def _place_of(self, key: bytes) -> tuple[int, str]:
        return self._job.crawl.shard_of(key.hex()), key_text(key)  # in place of a host, the key picks the shard
