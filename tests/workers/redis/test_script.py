"""The script that keeps a shard, against a model."""

import asyncio
import math
import random
from collections import Counter

import pytest

from crawlframe._internal.waiting import wait_for
from crawlframe.frontier import Ordering
from crawlframe.frontier.codec import Record
from crawlframe.frontier.redis.crawls import Crawl
from crawlframe.frontier.redis.entries import Entry, Payload, addition
from crawlframe.frontier.redis.link import Link
from crawlframe.workers.messages import RateLimit
from crawlframe.workers.redis.shard import Gap, Shard

LIMIT = 3


@pytest.fixture
def with_crawl(redis_server):
    async def run(body):
        link = Link(redis_server.url)
        await link.connect()
        try:
            await body(await Crawl.find_or_create(link, "test", "test", 1))
        finally:
            await link.close()

    return lambda body: wait_for(asyncio.ensure_future(run(body)))


async def join(crawl, name, predecessor="", lease=60_000):
    shard = Shard(crawl, 0, {"worker": name, "name": name, "lease": lease}, lambda: None)
    await shard.catch_up(predecessor)
    return shard


def child(host, name, priority=0, ordering=Ordering(), is_start=False):  # noqa: B008
    payload = Payload(Record(None, None, name.encode()), is_start)
    return addition(host, priority, payload, ordering) | {"seen": [name]}


async def lease(shard, want, **ask):
    reply = await shard.exchange({"want": want, "pace": [LIMIT, 0], **ask})
    entries = [Entry.read(text) for text in reply.get("tasks", ())]
    for entry in entries:
        assert shard.note_lease(entry)
        shard.permits.promise(entry.host, entry.id, reply["spares"].get(entry.host))
    return entries


def name_of(entry):
    return entry.payload.record.data.decode()


async def finish(shard, entry, **how):
    shard.permits.end_promise(entry.host, entry.id)
    return await shard.exchange({"acks": [{"id": entry.id, **how}]})


@pytest.mark.parametrize("seed", range(4))
async def test_each_request_is_done_once_in_order_and_within_its_hosts_limit(with_crawl, seed):
    dice = random.Random(seed)
    ordering = Ordering(dice.random() < 0.5, dice.choice([None, True, False]))

    async def body(crawl):
        workers = [await join(crawl, name) for name in "ab"]
        queued, leased, ranks, done = {}, {}, {}, []
        for step in range(10_000):
            shard, roll = dice.choice(workers), dice.random()
            mine = [entry for entry, owner in leased.items() if owner is shard]
            if step < 250 and roll < 0.35:
                name, host, priority = str(dice.randrange(70)), dice.choice(["h", "h.", "hh"]), dice.randint(-2, 2)
                is_start = dice.random() < 0.3
                reply = await shard.exchange({"add": [child(host, name, priority, ordering, is_start)]})
                assert reply.get("dropped", 0) == (name in ranks)
                if name not in ranks:
                    has_lane = is_start and ordering.start_newest_first is not None
                    is_lifo = ordering.start_newest_first if has_lane else ordering.newest_first
                    ranks[name], queued[name] = (-priority, has_lane, -step if is_lifo else step), host
            elif roll < 0.6:
                for entry in await lease(shard, dice.randint(1, 3)):
                    assert name_of(entry) == min((n for n in queued if queued[n] == entry.host), key=ranks.get)
                    del queued[name_of(entry)]
                    leased[entry] = shard
                assert max(Counter(entry.host for entry in leased).values(), default=0) <= LIMIT
            elif roll < 0.65:  # a reply was lost
                await shard.exchange({"want": 2, "pace": [LIMIT, 0]})
                assert await shard.catch_up() is Gap.NOTHING
            elif mine:
                del leased[entry := dice.choice(mine)]
                if roll < 0.72:
                    queued[name_of(entry)] = entry.host
                else:
                    done.append(name_of(entry))
                assert (await finish(shard, entry, incomplete=roll < 0.72))["open"] == len(queued) + len(leased)
            if step > 250 and not (queued or leased):
                break
        assert sorted(done) == sorted(ranks)

    await with_crawl(body)


async def test_a_delay_runs_from_the_use_of_a_permit_and_not_from_its_grant(with_crawl):
    async def body(crawl):
        busy, other = await join(crawl, "busy"), await join(crawl, "other")
        first, second = busy.permits.ask("h", RateLimit(8, 0.01, 0)), other.permits.ask("h", RateLimit(8, 0.01, 0))
        await busy.exchange({})
        await asyncio.sleep(0.03)
        await other.exchange({})
        assert (first.done, second.done) == (True, False)
        busy.permits.use(await first)
        used = (await busy.exchange({}))["now"]
        while not second.done:
            granted = (await other.exchange({}))["now"]
        assert granted >= used + 10

    await with_crawl(body)


async def test_a_rest_holds_for_leases_and_permits_of_every_worker(with_crawl):
    async def body(crawl):
        told, other = await join(crawl, "told"), await join(crawl, "other")
        told.permits.back_off("h", 600)
        await told.exchange({"add": [child("h", "rested"), child("i", "free")]})
        permit = other.permits.ask("h", RateLimit(8, 0, 0))
        assert [name_of(entry) for entry in await lease(other, 5)] == ["free"]
        assert 500 < await permit <= 600.001

    await with_crawl(body)


async def test_a_freed_permit_goes_to_the_worker_that_has_waited_longest(with_crawl):
    async def body(crawl):
        holder, other = await join(crawl, "holder"), await join(crawl, "other")
        held = holder.permits.ask("h", RateLimit(1, 0, 0))
        await holder.exchange({})
        earlier = other.permits.ask("h", RateLimit(1, 0, 0))
        await other.exchange({})
        await asyncio.sleep(0.003)
        holder.permits.release(await held)
        later = holder.permits.ask("h", RateLimit(1, 0, 0))
        await holder.exchange({})
        await other.exchange({})
        assert (earlier.done, later.done) == (True, False)

    await with_crawl(body)


async def test_a_dead_workers_permits_are_freed_and_its_late_ack_is_rejected(with_crawl):
    async def body(crawl):
        slow = await join(crawl, "slow")
        (entry,) = await lease(slow, 1, add=[child("h", "page")])
        assert slow.permits.take_spare("h", RateLimit(LIMIT, 0, 0), entry.id)
        other = await join(crawl, "other")
        permit = other.permits.ask("h", RateLimit(1, 0, 0))
        await other.exchange({})
        assert not permit.done
        await join(crawl, "successor", predecessor="slow")
        reply = await other.exchange({"want": 1, "pace": [1, 0], "takes_suspect": True})
        assert ([*map(Entry.read, reply["reruns"])], permit.done) == ([entry], True)
        await slow.catch_up()
        reply = await finish(slow, entry)
        assert (reply["open"], reply["rejected"]) == (1, [0])
        reply = await finish(other, entry)
        assert (reply["open"], "rejected" in reply) == (0, False)

    await with_crawl(body)


async def test_requests_run_together_after_one_death_and_alone_after_two(with_crawl):
    async def body(crawl):
        ask = {"want": 8, "pace": [LIMIT, 0], "takes_suspect": True}
        entries = await lease(await join(crawl, "first"), 3, add=[child("h", name) for name in "abc"])
        reply = await (await join(crawl, "second", predecessor="first")).exchange(dict(ask))
        assert sorted(map(Entry.read, reply["reruns"])) == sorted(entries)
        assert "suspect" not in reply
        reply = await (await join(crawl, "third", predecessor="second")).exchange(dict(ask))
        assert Entry.read(reply["suspect"]) in entries
        assert "reruns" not in reply
        # It had not begun to run alone, so this death is not put down to it.
        reply = await (await join(crawl, "fourth", predecessor="third")).exchange(dict(ask))
        assert reply["open"] == 3

    await with_crawl(body)


async def test_a_permit_that_came_with_a_lease_is_given_back_if_it_is_not_used(with_crawl):
    async def body(crawl):
        stuck, other = await join(crawl, "stuck"), await join(crawl, "other")
        await lease(stuck, LIMIT, add=[child("h", str(number)) for number in range(LIMIT)])
        permit = other.permits.ask("h", RateLimit(LIMIT, 0, 0))
        await other.exchange({})
        assert not permit.done
        stuck.permits.drop_old_spares(math.inf)
        await stuck.exchange({})
        await other.exchange({})
        assert permit.done

    await with_crawl(body)


async def test_only_its_owner_can_claim_a_fingerprint_again(with_crawl):
    async def body(crawl):
        questions = [{"owner": owner, "seen": [seen]} for owner, seen in ["ax", "bx", "ax", "aq"]]
        reply = await crawl.ask(0, {"add": [child("h", "q")], "questions": questions})
        assert reply["answers"] == [True, False, True, False]
        assert (await crawl.ask(0, {"add": [child("h", "x")]}))["dropped"] == 1

    await with_crawl(body)
