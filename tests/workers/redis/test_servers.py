"""What happens to a Redis in service: a slot moves, a replica takes over, memory runs out."""

import signal
import threading
from contextlib import ExitStack

import pytest

from crawlframe import Request, Spider
from crawlframe._internal.waiting import delay, get_reactor
from crawlframe.exceptions import JobError
from crawlframe.frontier.redis import admin
from tests.support.crawling import Follower, path_of
from tests.support.fleet import totals, until
from tests.support.jobs import grow_tree, read_paths
from tests.support.servers import RedisCluster, RedisServer, managed_redis
from tests.support.site import Page, links
from tests.workers.redis.test_faults import held_tree

__all__ = ["managed_redis"]

FEED = {"FEEDS": {"items.jsonl": {}}}


@pytest.fixture(scope="module")
def replicated_cluster(tmp_path_factory):
    """Two primaries, and a `replica` of the first."""
    with ExitStack() as started:
        arguments = "--repl-diskless-sync-delay", 0
        servers = (RedisServer(tmp_path_factory.mktemp("node"), *RedisCluster.arguments(), *arguments) for _ in "abc")
        *primaries, replica = map(started.enter_context, servers)
        cluster = RedisCluster(primaries, replica)
        with cluster.client:
            yield cluster


@pytest.fixture
def cluster(replicated_cluster):
    for node in replicated_cluster.nodes:
        node.client.flushall()
    return replicated_cluster


def grow_chains(hosts, pages):
    """Give the hosts four chains below the first one's /0, which go from host to host. A lost page costs the rest."""
    for number in range(pages):
        later = [each for each in ([number + 4] if number else range(1, 5)) if each < pages]
        hosts[number // 4 % len(hosts)][f"/{number}"] = links(*(hosts[n // 4 % len(hosts)] / str(n) for n in later))
    return sorted(f"/{number}" for number in range(pages))


def cluster_command(node, *words):
    return node.client.execute_command("CLUSTER", *words)


async def test_a_slot_that_moves_key_by_key_loses_and_doubles_nothing(fleets, cluster, site):
    fleet, pages = fleets(cluster.nodes[1].url), grow_chains([site], 60)
    worker = fleet.start(Follower, FEED, start_urls=[site / "0"])
    for hits in (10, 30):  # there and back
        await until(lambda: len(site.hits) > hits)  # noqa: B023
        source, target = sorted(cluster.nodes, key=lambda node: not node.client.keys("*:seen"))
        slot = cluster_command(source, "KEYSLOT", source.client.keys("*:seen")[0])
        source_id, target_id = (cluster_command(node, "MYID") for node in (source, target))
        cluster_command(target, "SETSLOT", slot, "IMPORTING", source_id)
        cluster_command(source, "SETSLOT", slot, "MIGRATING", target_id)
        await delay(get_reactor(), 0.15)
        while keys := cluster_command(source, "GETKEYSINSLOT", slot, 2):
            source.client.migrate("127.0.0.1", target.port, keys, 0, 5000)
            await delay(get_reactor(), 0.02)
        for node in (target, source):
            cluster_command(node, "SETSLOT", slot, "NODE", target_id)
    assert ((await worker.end()).reason, worker.crawler.failed) == ("finished", False)
    assert read_paths() == sorted(site.paths) == pages


async def test_a_failover_to_a_replica_that_lags_loses_and_doubles_nothing(fleets, cluster, sites):
    hosts = [sites(host=f"127.0.0.{number}") for number in (1, 2, 4, 5)]
    fleet, pages = fleets(cluster.nodes[1].url), grow_chains(hosts, 80)
    worker = fleet.start(Follower, FEED, start_urls=[hosts[0] / "0"])
    await until(lambda: len(worker.items) > 20)
    assert all(node.client.keys("*:seen") for node in cluster.nodes)
    cluster.replica.process.send_signal(signal.SIGSTOP)
    await delay(get_reactor(), 0.7)
    cluster.nodes[0].kill()
    cluster.replica.kill()  # with all that it has not read
    cluster.replica.start()
    cluster_command(cluster.replica, "FAILOVER", "TAKEOVER")
    cluster.nodes[0] = cluster.replica
    assert ((await worker.end()).reason, worker.crawler.failed) == ("finished", False)
    assert read_paths() == pages


async def test_a_worker_follows_its_address_to_a_new_primary(fleets, managed_redis, site):
    fleet, (pages, gate) = fleets(managed_redis.url), held_tree(site, 20, first_held=4)
    worker = fleet.start(Follower, FEED, start_urls=[site / "0"])
    await until(lambda: len(site.hits) > 4)
    managed_redis.fail_over()
    gate.set()
    assert ((await worker.end()).reason, worker.crawler.failed) == ("finished", False)
    assert read_paths() == sorted(site.paths) == pages


async def test_a_user_who_may_not_wait_for_replicas_can_crawl(fleets, managed_redis, site):
    managed_redis.primary.client.execute_command("ACL SETUSER", "default", "-wait")
    pages = grow_tree(site, 4)
    await fleets(managed_redis.url).run(Follower, FEED, start_urls=[site / "0"])
    assert read_paths() == pages


@pytest.mark.parametrize("options", ["", "?max_connections=4"])
async def test_more_shards_than_the_client_has_connections(fleets, redis_server, site, options):
    fleet, pages = fleets(redis_server.url + options), grow_tree(site, 4)
    worker = await fleet.run(Follower, {"FRONTIER_SHARDS": 10 if options else 128}, start_urls=[site / "0"])
    assert (worker.reason, fleet.paths, "frontier/outages" in worker.stats) == ("finished", pages, False)


class Bulky(Follower):
    """Its first page has 60 requests of 100 kB."""

    def parse(self, response):
        yield {"path": path_of(response)}
        for number in range(60 if path_of(response) == "/" else 0):
            yield response.follow(str(number), meta={"ballast": "x" * 100_000})


async def test_a_queue_that_fills_maxmemory_is_drained(fleet, redis_server, site, caplog):
    limit = redis_server.client.info("memory")["used_memory"] + 3_000_000
    redis_server.client.config_set("maxmemory", limit)
    site["/"], site.default = "", Page("", until=(gate := threading.Event()))
    worker = fleet.start(Bulky, FEED, start_urls=[site / ""])
    await until(lambda: "is at its maxmemory" in caplog.text and len(site.hits) > 1)
    assert totals(await fleet.survey())["queued"] < 40
    gate.set()
    assert ((await worker.end()).reason, worker.crawler.failed) == ("finished", False)
    assert read_paths() == sorted(site.paths) == sorted(["/", *(f"/{number}" for number in range(60))])


async def test_a_start_list_that_fills_maxmemory_does_not_keep_the_acks_out(fleet, redis_server, caplog):
    class Listed(Spider):
        async def start(self):
            for number in range(900):
                yield Request(f"data:,{number}", meta={"ballast": "x" * 5000, "download_slot": str(number % 5)})

        def parse(self, response):
            yield {"path": int(response.text)}

    redis_server.client.config_set("maxmemory", redis_server.client.info("memory")["used_memory"] + 2_000_000)
    await fleet.run(Listed, {"FRONTIER_SHARDS": 3})
    assert (fleet.paths, "is at its maxmemory" in caplog.text) == (list(range(900)), True)


async def test_a_worker_can_be_stopped_while_redis_is_full(fleet, redis_server, site, caplog):
    pages, gate = held_tree(site, 10, first_held=1)
    worker = fleet.start(Follower, FEED, start_urls=[site / "0"])
    await until(lambda: len(site.hits) > 1)
    redis_server.client.config_set("maxmemory", 1)
    gate.set()
    await until(lambda: "is at its maxmemory" in caplog.text)
    with pytest.raises(JobError, match="is at its maxmemory"):
        await fleet.admin(admin.add, [Request(site / "more", dont_filter=True)])
    worker.crawler.stop()
    assert (await worker.end()).crawler.failed
    redis_server.client.config_set("maxmemory", 0)
    await fleet.run(Follower, FEED, start_urls=[site / "0"])
    assert read_paths() == pages


@pytest.mark.parametrize("key", ["queue", "ready", "seen"])
async def test_a_key_that_redis_has_lost_is_an_error(fleet, redis_server, site, key):
    grow_tree(site, 10)
    await fleet.run(Follower, {"CLOSESPIDER_PAGECOUNT": 1}, start_urls=[site / "0"])
    assert redis_server.client.delete(*redis_server.client.keys(f"*:{key}")) == 1
    with pytest.raises(JobError, match=r"The crawl 'test' is gone from Redis at .*, in whole or in part"):
        await fleet.run(Follower)
