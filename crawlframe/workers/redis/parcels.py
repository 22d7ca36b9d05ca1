"""Outcomes as what each shard has to be told of them. All of it can be told twice without harm."""

from __future__ import annotations

import secrets
import time
from collections import Counter
from hashlib import blake2b
from typing import Any

from crawlframe.frontier import Ordering
from crawlframe.frontier.database import as_text
from crawlframe.frontier.redis.crawls import Crawl
from crawlframe.frontier.redis.entries import Payload, addition, key_text, word
from crawlframe.frontier.safecodec import url_in
from crawlframe.jobs.outcome import Child, Outcome
from crawlframe.workers.redis.permits import milliseconds


def origin_of(outcome: Outcome, leased: Payload | None) -> str:
    """Name a unit the same through its retries and redirects too, any of which may follow a run that was cut short."""
    return leased.origin if leased and leased.origin else _name_of(outcome)


def _name_of(outcome: Outcome) -> str:
    """Name a unit the same each time that it runs. A task's id is its shard and its id there."""
    if outcome.task is not None:
        return f"{outcome.task.id[0]}.{outcome.task.id[1]}"
    return key_text(outcome.start_key) if outcome.start_key else secrets.token_hex(8)


class Parcel:
    """One outcome. Its `ending` may reach its `home` shard only after all its `additions` have reached theirs."""

    def __init__(self, outcome: Outcome, leased: Payload | None, crawl: Crawl, ordering: Ordering) -> None:
        self.outcome = outcome
        self.additions: list[tuple[int, str, Any]] = []  # each a shard, a list in its batch, and the entry there
        self.outputs: list[tuple[int, str]] = []  # what can be forgotten once the unit can never run again
        self.ending: tuple[str, Any] | None = None
        self.home: int = outcome.task.id[0] if outcome.task else 0
        self._crawl, self._ordering, self._leased = crawl, ordering, leased
        self._own = _name_of(outcome)
        self._origin = origin_of(outcome, leased)
        if outcome.is_complete:
            self._add_children()
            self._add_failures()
        self._end()

    def _add_children(self) -> None:
        outcome, occurrences = self.outcome, Counter[str]()
        for child in outcome.children:
            is_successor = outcome.handed_on and child is outcome.children[-1]
            host = word(child.host)
            shard, added = self._crawl.shard_of(host), self._addition(host, child, is_successor)
            if child.fingerprints:
                added["seen"] = [key_text(each) for each in child.fingerprints]
            else:
                # Each hop of a retry has its own key, though all have one origin and one URL.
                name = f"{self._own} next" if is_successor else f"{self._origin} {url_in(child.record)}"
                occurrences[name] += 1
                key = _digest(f"{name} {occurrences[name]}")
                added["start" if outcome.start_key else "output"] = key
                if not outcome.start_key:
                    self.outputs.append((shard, key))
            self.additions.append((shard, "add", added))

    def _addition(self, host: str, child: Child, is_successor: bool) -> dict[str, Any]:
        payload = Payload(child.record, child.is_start)
        if is_successor and self._leased is not None:
            payload = payload._replace(origin=self._origin, known_items=self._leased.known_items)
        added = addition(host, child.priority, payload, self._ordering)
        if child.not_before is not None and (seconds := child.not_before - time.time()) > 0:
            added["wait"] = milliseconds(seconds)  # the clocks of the two machines need not agree
        return added

    def _add_failures(self) -> None:
        for number, (host, url, reason) in enumerate(self.outcome.failures):
            failure = {"id": _digest(f"{self._origin} {number}"), "host": word(host)}
            failure.update(url=as_text(url), reason=as_text(reason))
            self.additions.append((self._crawl.shard_of(word(host)), "failures", failure))

    def _end(self) -> None:
        outcome = self.outcome
        if outcome.task is None:
            if outcome.start_key and outcome.is_complete and not outcome.handed_on:  # else its child stands for it
                self.ending = "starts", self._own
            return
        assert self._leased is not None
        ending: dict[str, Any] = {"id": outcome.task.id[1]}
        if not outcome.is_complete:
            ending["incomplete"] = True
        elif outcome.reason is not None:
            known = tuple((Counter(outcome.item_keys) | Counter(self._leased.known_items)).elements())
            again = self._leased._replace(has_failed=True, origin=self._origin, known_items=known)
            ending.update(reason=as_text(outcome.reason), payload=again.text())
        elif outcome.handed_on:
            ending["handed_on"] = True
        self.ending = "finish", ending


def _digest(text: str) -> str:
    return key_text(blake2b(text.encode(errors="backslashreplace"), digest_size=15).digest())
