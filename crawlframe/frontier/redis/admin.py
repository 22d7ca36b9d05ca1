"""Looking into a crawl in Redis from outside its workers, and changing it."""

from __future__ import annotations

import json
import secrets
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

from crawlframe.exceptions import JobError
from crawlframe.frontier import Ordering
from crawlframe.frontier.redis.crawls import REGISTER, Crawl
from crawlframe.frontier.redis.entries import Entry, Payload, addition, from_word, word
from crawlframe.frontier.redis.link import Link
from crawlframe.frontier.redis.messages import Addition, CrawlState
from crawlframe.frontier.safecodec import SafeCodec, url_in
from crawlframe.http import Request
from crawlframe.http.urls import origin_of
from crawlframe.settings.spelling import did_you_mean

_AT_ONCE = 500


class Worker(NamedTuple):
    name: str  # its machine and process id
    since: float  # Unix time
    leases: int
    is_alive: bool


class Survey(NamedTuple):
    """A crawl as it is now. Its shards are read one after the other, so the numbers of a running one may not add up."""

    state: str  # running, paused, finished, stopped or interrupted
    reason: str | None
    hosts: dict[str, Counter[str]]  # the numbers "queued", "done" and "failed". Requests in flight count as queued
    failures: list[tuple[str, str, str]]  # the host, URL and reason
    workers: list[Worker]
    stats: dict[str, Any]
    undelivered: list[str]  # as `undelivered` returns it


async def choose(link: Link, name: str | None) -> Crawl:
    """Return the crawl of that name, or with none, the only one."""
    names = sorted(await link.client.hkeys(REGISTER))
    if not names:
        raise JobError(f"{link.name} has no crawl. A worker makes one when it starts")
    if name is None and len(names) > 1:
        raise JobError(f"{link.name} has several crawls. Name one after the URL: {', '.join(names)}")
    if (crawl := await Crawl.find(link, name or names[0])) is None:
        raise JobError(f"{link.name} has no crawl {name!r}.{did_you_mean(str(name), names)} It has: {', '.join(names)}")
    return crawl


async def _pairs(crawl: Crawl, name: str) -> AsyncIterator[tuple[str, str]]:
    """Go through a hash of every shard."""
    for shard in range(crawl.shards):
        async for pair in crawl.link.client.hscan_iter(crawl.key(shard, name), count=_AT_ONCE):
            yield pair


async def survey(crawl: Crawl, most_failures: int | None = None) -> Survey:
    client = crawl.link.client
    control = (await crawl.ask(0, {"control": {}}))["control"]
    hosts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    async for name, text in _pairs(crawl, "hosts"):
        host = json.loads(text)
        if counts := +Counter({column: host[column] for column in ("queued", "done", "failed")}):
            hosts[from_word(name)] = counts
    leases = Counter[str]()
    async for _, text in _pairs(crawl, "leases"):
        worker, _, _, name, _ = text.split(" ", 4)
        leases[worker] += 1
        hosts[from_word(name)]["queued"] += 1
    for shard in range(crawl.shards):
        async for text, _ in client.zscan_iter(crawl.key(shard, "later"), count=_AT_ONCE):
            hosts[from_word(Entry.read(text).host)]["queued"] += 1
    failures: list[tuple[str, str, str]] = []
    async for _, text in _pairs(crawl, "failed"):
        if len(failures) == most_failures:
            break
        failure = json.loads(text)
        url = failure.get("url") or url_in(Entry.read(failure["entry"]).payload.record)
        failures.append((from_word(failure["host"]), url, failure["reason"]))
    workers = await _workers(crawl, leases)
    stats, owing = await read_stats(crawl), await undelivered(crawl)
    return Survey(*_state(control, workers), dict(hosts), sorted(failures), workers, stats, owing)


async def count_failed(crawl: Crawl) -> int:
    return sum([await crawl.link.client.hlen(crawl.key(shard, "failed")) for shard in range(crawl.shards)])


async def undelivered(crawl: Crawl) -> list[str]:
    """Return the names of the workers that are gone, and may have accepted items that are not yet in their feeds."""
    names = {receipt.split()[1]: name async for receipt, name in _pairs(crawl, "receipts")}
    now = (await crawl.ask(0, {}))["now"]
    alive = await crawl.link.client.zrangebyscore(crawl.key(0, "workers"), now, "+inf")
    return sorted({name for worker, name in names.items() if worker not in alive})


async def read_stats(crawl: Crawl) -> dict[str, Any]:
    """Return the stats that the workers have reported, added up."""
    return {name: _stat(text) for name, text in (await crawl.link.client.hgetall(crawl.key(0, "stats"))).items()}


async def set_stats(crawl: Crawl, values: dict[str, int]) -> None:
    await crawl.link.client.hset(crawl.key(0, "stats"), mapping=values)


def _state(control: CrawlState, workers: list[Worker]) -> tuple[str, str | None]:
    if "finished" in control:
        return "finished", None
    if "paused" in control:
        return "paused", None
    if any(worker.is_alive for worker in workers):
        return "running", None
    return ("stopped", control["stopped"]) if "stopped" in control and not workers else ("interrupted", None)


def _stat(text: str) -> Any:
    try:
        return SafeCodec(None).loads(text.encode())
    except ValueError:  # such as an item, whose class only the spider has
        return text


async def _workers(crawl: Crawl, leases: Counter[str]) -> list[Worker]:
    client = crawl.link.client
    now = (await crawl.ask(0, {}))["now"]
    deadlines = dict(await client.zrange(crawl.key(0, "workers"), 0, -1, withscores=True))
    members = {id: json.loads(text) for id, text in (await client.hgetall(crawl.key(0, "members"))).items()}
    return sorted(
        Worker(member["name"], member["since"], leases[id], deadlines.get(id, 0) > now)
        for id, member in members.items()
    )


async def add(crawl: Crawl, requests: Iterable[Request]) -> None:
    """Queue requests as start requests, past the seen set. A crawl that had finished can then be resumed."""
    codec, waiting, batch = SafeCodec(None), enumerate(requests), secrets.token_hex(8)
    is_full = False
    while chunk := list(islice(waiting, _AT_ONCE)):
        by_shard: defaultdict[int, list[Addition]] = defaultdict(list)
        for number, request in chunk:
            request.meta["is_start_request"] = True
            host, payload = word(origin_of(request.url).host), Payload(codec.encode(request), is_start=True)
            added = addition(host, request.priority, payload, Ordering())
            added["output"] = f"{batch}{number}"
            by_shard[crawl.shard_of(host)].append(added)
        for shard, additions in by_shard.items():
            reply = await crawl.ask(shard, {"add": additions, "forget": [each["output"] for each in additions]})
            is_full |= "refused" in reply
        await crawl.ask(0, {"control": {"reopen": "urls_added"}})
        if is_full:
            raise JobError(
                f"{crawl.link.name} is at its maxmemory. Only the first {chunk[0][0]:,} URLs are sure to be queued"
            )


async def retry_failed(crawl: Crawl) -> tuple[int, int]:
    """Return the number of failed requests that are queued again, and of those that were never stored."""
    client = crawl.link.client
    failed = [(shard, id) for shard in range(crawl.shards) for id in await client.hkeys(crawl.key(shard, "failed"))]
    queued = await retry(crawl, failed, "retry_failed")
    return queued, len(failed) - queued


async def failed_for(crawl: Crawl, reason: str) -> list[tuple[int, str]]:
    """Return the shard and the id of each request that has failed for a reason."""
    return [
        (shard, id)
        for shard in range(crawl.shards)
        async for id, text in crawl.link.client.hscan_iter(crawl.key(shard, "failed"), count=_AT_ONCE)
        if json.loads(text)["reason"] == reason
    ]


async def retry(crawl: Crawl, failed: list[tuple[int, str]], reason: str) -> int:
    """Queue failed requests again, each a shard and an id, and return how many. A finished crawl becomes stopped."""
    queued = 0
    for shard, of_shard in groupby(sorted(failed), itemgetter(0)):
        while ids := [id for _, id in islice(of_shard, _AT_ONCE)]:
            queued += (await crawl.ask(shard, {"retry": ids}))["retried"]
    if queued:
        await crawl.ask(0, {"control": {"reopen": reason}})
    return queued


async def set_paused(crawl: Crawl, is_paused: bool) -> None:
    """Each shard is told, since a worker does not ask shard 0 before every lease."""
    for shard in range(crawl.shards):
        await crawl.ask(shard, {"paused": is_paused})


async def clear(crawl: Crawl) -> None:
    try:
        alive = [worker.name for worker in await _workers(crawl, Counter()) if worker.is_alive]
    except JobError:  # it is partly gone already
        alive = []
    if alive:
        raise JobError(f"The crawl {crawl.name!r} still has workers. Stop them first: {', '.join(alive)}")
    await crawl.remove()
