"""What a unit of work sends to the shards: its claims while it runs, and its commit when it has ended."""

from __future__ import annotations

import secrets
import time
from collections import Counter, defaultdict, deque
from hashlib import blake2b

from crawlframe._internal.waiting import Waiter, spawn
from crawlframe.frontier import Ordering
from crawlframe.frontier.database import as_text
from crawlframe.frontier.redis.crawls import Crawl
from crawlframe.frontier.redis.entries import Payload, addition, key_text, milliseconds, word
from crawlframe.frontier.redis.messages import Ack, Addition, Failure, Question
from crawlframe.frontier.safecodec import url_in
from crawlframe.jobs.outcome import Child, Outcome
from crawlframe.workers.redis.shard import Shard


def has_ack(outcome: Outcome) -> bool:
    """Return whether a shard has to accept the outcome. A start request that is queued stands for its output."""
    return outcome.task is not None or bool(outcome.start_key and outcome.is_complete and not outcome.handed_on)


def _leased(outcome: Outcome, shards: list[Shard]) -> Payload | None:
    return None if outcome.task is None else shards[outcome.task.id[0]].leases.get(outcome.task.id[1])


def _name_of(outcome: Outcome) -> str:
    """Return a unit's name, the same each time that it runs. A task's id is its shard and its id there."""
    if outcome.task is not None:
        return f"{outcome.task.id[0]}.{outcome.task.id[1]}"
    return key_text(outcome.start_key) if outcome.start_key else secrets.token_hex(8)


def _origin_of(outcome: Outcome, leased: Payload | None) -> str:
    """Return a name that a unit shares with its retries and redirects, any of which may follow a run cut short."""
    return leased.origin if leased and leased.origin else _name_of(outcome)


class Commit:
    """An outcome as messages, all of which can be sent twice without harm.

    Its `ack` may go to its `shard` only with or after all its additions. Those count even if the ack is rejected: the
    run that is accepted makes the same ones, and they are dropped as duplicates.
    """

    def __init__(self, outcome: Outcome, receipt: str, crawl: Crawl, shards: list[Shard], ordering: Ordering) -> None:
        self.outcome = outcome
        self.receipt = receipt  # under which its items are in the pending log, if they are
        self.shard = shards[outcome.task.id[0] if outcome.task else 0]
        self.outputs: list[tuple[Shard, str]] = []  # keys that can be forgotten once the unit can never run again
        self._crawl, self._shards, self._ordering = crawl, shards, ordering
        self._leased = _leased(outcome, shards)
        self._name, self._origin = _name_of(outcome), _origin_of(outcome, self._leased)
        self._additions: list[tuple[Shard, Addition]] = []
        self.ack = self._make_ack() if has_ack(outcome) else None
        if outcome.is_complete:
            self._add_children()
            self._add_failures()
        self.unsent = deque(self._additions)

    @property
    def is_only_run(self) -> bool:
        """Whether the unit is complete, and no other worker can be running it too."""
        return self.outcome.is_complete and not (self._leased and self._leased.is_rerun)

    def rewind(self) -> None:
        """Have all additions sent again."""
        self.unsent = deque(self._additions)

    def _make_ack(self) -> Ack:
        outcome, leased = self.outcome, self._leased
        ack = Ack(start=self._name) if outcome.task is None else Ack(id=outcome.task.id[1])
        if self.receipt:
            ack["receipt"] = self.receipt
        if not outcome.is_complete:
            if leased is None or outcome.reason is None:
                ack["incomplete"] = True
            else:  # it is set aside as it was leased
                ack["reason"], ack["payload"] = outcome.reason, leased.text()
        elif leased is not None and outcome.reason is not None:
            known = tuple((Counter(outcome.item_keys) | Counter(leased.known_items)).elements())
            ack["reason"] = as_text(outcome.reason)
            ack["payload"] = leased._replace(has_failed=True, origin=self._origin, known_items=known).text()
        elif outcome.handed_on:
            ack["handed_on"] = True
        return ack

    def _add_children(self) -> None:
        outcome, occurrences = self.outcome, Counter[str]()
        for child in outcome.children:
            is_successor = outcome.handed_on and child is outcome.children[-1]
            host = word(child.host)
            shard, added = self._shards[self._crawl.shard_of(host)], self._addition(host, child, is_successor)
            if child.fingerprints:
                added["seen"] = [key_text(each) for each in child.fingerprints]
            elif is_successor and self.ack is not None and shard is self.shard:
                self.ack["successor"] = added  # another run may need no retry, and both would then give the items
                continue
            else:
                # Each hop of a redirect has its own key, though all have one origin.
                name = f"{self._name} next" if is_successor else f"{self._origin} {url_in(child.record)}"
                occurrences[name] += 1
                key = _digest(f"{name} {occurrences[name]}")
                if outcome.start_key:
                    added["start"] = key
                else:
                    added["output"] = key
                    self.outputs.append((shard, key))
            self._additions.append((shard, added))

    def _addition(self, host: str, child: Child, is_successor: bool) -> Addition:
        payload = Payload(child.record, child.is_start)
        if is_successor and (leased := self._leased) is not None:
            payload = payload._replace(origin=self._origin, known_items=leased.known_items, is_rerun=leased.is_rerun)
        added = addition(host, child.priority, payload, self._ordering)
        if child.not_before is not None and (seconds := child.not_before - time.time()) > 0:
            added["wait"] = milliseconds(seconds)  # the clocks of the two machines need not agree
        return added

    def _add_failures(self) -> None:
        for number, (host, url, reason) in enumerate(self.outcome.failures):
            id = _digest(f"{self._origin} {number}")
            failure = Failure(id=id, host=word(host), url=as_text(url), reason=as_text(reason))
            self._additions.append((self._shards[self._crawl.shard_of(word(host))], {"failure": failure}))


def _digest(text: str) -> str:
    return key_text(blake2b(text.encode(errors="backslashreplace"), digest_size=15).digest())


class Claims:
    """Asks Redis whether a request or a key is new. A unit that runs again is granted its claims again."""

    def __init__(self, crawl: Crawl, shards: list[Shard]) -> None:
        self._crawl, self._shards = crawl, shards
        self._awaited: deque[tuple[Waiter, Waiter]] = deque()  # each a shard's reply, and the answer that it becomes
        self._requests: defaultdict[Outcome, list[tuple[Shard, str]]] = defaultdict(list)  # that can run only here
        self.failure: Exception | None = None  # why Redis was given up

    async def ask(self, shard: int, question: Question) -> bool:
        """Return a shard's answer. Answers come in the order of the questions, so a page's items keep theirs."""
        if self.failure is not None:
            raise self.failure
        self._awaited.append((self._shards[shard].ask(question), answer := Waiter()))
        if len(self._awaited) == 1:
            spawn(self._pass_on())
        return bool(await answer)

    async def _pass_on(self) -> None:
        while self._awaited:
            reply, answer = self._awaited[0]
            try:
                answer.resolve(await reply)
            except Exception as error:
                answer.fail(error)
            self._awaited.popleft()

    async def claim_request(self, outcome: Outcome, host: str, fingerprints: tuple[bytes, ...]) -> bool:
        shard, seen = self._crawl.shard_of(word(host)), [key_text(each) for each in fingerprints]
        if is_new := await self.ask(shard, {"owner": self._owner(outcome), "seen": seen}):
            self._requests[outcome] += ((self._shards[shard], each) for each in seen)
        return is_new

    async def claim_key(self, outcome: Outcome, key: bytes) -> bool:
        shard, text = self._place_of(key)
        return await self.ask(shard.number, {"owner": self._owner(outcome), "seen": [text]})

    def release_key(self, outcome: Outcome, key: bytes) -> None:
        shard, text = self._place_of(key)
        shard.ask({"owner": self._owner(outcome), "release": text})

    def end(self, commit: Commit, *, is_accepted: bool) -> None:
        """Let Redis forget whose the unit's claims and children were, unless some run of it may yet need to know."""
        outcome = commit.outcome
        requests = self._requests.pop(outcome, [])
        if is_accepted and commit.is_only_run:
            # A request that has failed may be queued again. It makes its requests again then, but not its items.
            children = requests + commit.outputs if outcome.reason is None else []
            for shard, key in [*map(self._place_of, outcome.keys), *children]:
                shard.forgettable.append(key)

    def _owner(self, outcome: Outcome) -> str:
        return _origin_of(outcome, _leased(outcome, self._shards))

    def _place_of(self, key: bytes) -> tuple[Shard, str]:
        return self._shards[self._crawl.shard_of(key.hex())], key_text(key)  # in place of a host, the key picks it
