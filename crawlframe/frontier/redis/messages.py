"""What a shard's script is sent, and what it replies, as JSON. Hosts are words; times are in milliseconds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict


class Failure(TypedDict):
    """A failed request that was never in the queue, since it is unserializable."""

    id: str
    host: str
    url: str
    reason: str


class Addition(TypedDict, total=False):
    """A request to queue, or a `failure` to list. One of `seen`, `output` and `start` tells whether it is new."""

    head: str  # its entry, up to the id
    lifo: bool
    payload: str
    wait: int
    seen: list[str]
    output: str
    start: str
    failure: Failure


class Ack(TypedDict, total=False):
    """The end of the lease `id`, or of the output of `start()` with the key `start`. The shard accepts only one."""

    id: str
    start: str
    receipt: str  # kept if it is accepted, until the worker has the unit's items in its feeds
    incomplete: bool  # queue it again
    reason: str  # it has failed, and would run again as `payload`
    payload: str
    handed_on: bool  # it lives on as a retry or a redirect
    successor: Addition  # that request, to be queued only if the ack is accepted


class Question(TypedDict, total=False):
    """Whether a `start` key is still to be done, or whether the unit `owner` may have `seen`. `release` undoes that."""

    start: str
    owner: str
    seen: list[str]
    release: str


class Hold(TypedDict, total=False):
    """All that a worker has of one host."""

    hold: list[int]  # promised, waiting, held and unused, as in hosts.lua
    limit: int
    delay: int
    waits: dict[str, int]  # a "pause" or a "rest" that begins now


class StatsReport(TypedDict):
    """How a worker's stats have changed since its last report."""

    number: int
    added: dict[str, str]
    largest: dict[str, str]
    smallest: dict[str, str]
    replaced: dict[str, str]


class EndVote(TypedDict, total=False):
    """A worker's consent to end the crawl, for as long as no shard has queued another request."""

    seen: str  # each shard's `number`
    number: str  # that of shard 0
    reason: str


class Joining(TypedDict):
    only_to_close: bool  # a finished crawl is not to begin a new round


class Orders(TypedDict, total=False):
    """The part of a batch that only shard 0 takes."""

    join: Joining
    member: str
    arguments: str  # the record of the spider's arguments, stored unless the crawl is unfinished and has one
    watch: int
    stop: bool
    reopen: str
    stats: StatsReport
    totals: Sequence[str]  # the names of stats to return
    since: str  # the version of the shared values that the worker has
    start: str  # "wanted", "done", "failed" or nothing
    vote: EndVote


class Batch(TypedDict, total=False):
    """One call of the script."""

    crawl: str
    # Who sends it
    worker: str
    name: str  # the worker's machine and process id
    lease: int
    round: int
    batch: int  # its number. A heartbeat has none
    after: int  # the number of the last one that was answered
    holds_only: list[str]  # in place of `after`: the ids of all the worker's leases
    predecessor: str  # a worker that is known to be dead
    leave: str
    is_finished: bool
    # Finished work
    put_cookies: dict[str, str]
    spare_cookies: dict[str, str]
    cookies: str  # the version of the shared values that `add` may depend on
    add: list[Addition]
    wants_duplicate: bool
    acks: list[Ack]
    forget: list[str]  # keys of outputs
    settled: list[str]  # receipts
    # New work
    want: int
    pace: list[int]  # the concurrency and delay of a host that has none yet
    takes_suspect: bool
    alone: str
    hosts: dict[str, Hold]
    questions: list[Question]
    receipts_of: str  # a state directory's id
    # Steering
    control: Orders
    paused: bool
    retry: list[str]


class CrawlState(TypedDict, total=False):
    """What shard 0 says of the whole crawl."""

    round: int
    paused: str
    finished: str
    stopped: str
    start: str  # the worker that reads `start()`, or "done" or "failed"
    start_runs: int
    watched: bool
    dismissed: int


class Reply(TypedDict, total=False):
    """A shard's answer to a batch. It leaves out what is empty or false."""

    gone: bool
    out_of_step: bool
    last: int  # after `holds_only`: the number of the last batch that the shard has had from this worker
    was_dead: bool
    # Finished work
    full: bool  # the server is at its maxmemory
    refused: list[int]  # the places in `add` that there was no room for. No ack was taken
    rejected: list[int]  # the places in `acks`
    dropped: int
    duplicate: str
    # New work
    tasks: list[str]
    spares: dict[str, int]
    reruns: list[str]
    suspect: str
    alone: bool
    more: bool
    wait: int
    permits: dict[str, int]
    rests: dict[str, int]
    answers: list[bool]
    receipts: list[str]
    receipt_count: int  # how many the state directory was ever given
    # The shard, and the crawl
    now: int
    open: int
    starts: int
    hungry: int
    number: str
    version: str
    retried: int
    control: CrawlState
    arguments: str
    was_finished: str
    is_new: bool
    cookies: dict[str, str]
    totals: list[str]
