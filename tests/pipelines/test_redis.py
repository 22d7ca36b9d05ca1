import signal

import pytest

from crawlframe import Spider, signals
from crawlframe._internal.waiting import delay, get_reactor
from crawlframe.pipelines.storage.server import StorageError
from tests.pipelines.databases import Redis, numbered
from tests.pipelines.test_files import logged
from tests.support.crawling import crawl
from tests.support.servers import managed_redis

__all__ = ["managed_redis"]


@pytest.fixture
def cluster(redis_cluster):
    redis_cluster.client.flushall()
    return Redis(redis_cluster)


async def test_a_cluster_gets_the_items_spread_over_its_nodes(cluster):
    for _ in range(2):
        await cluster.store(*numbered(300), ITEMSTORE_KEY="number")
    assert cluster.values("number") == list(range(300))
    assert all(node.client.dbsize() > 50 for node in cluster.server.nodes)


async def test_a_cluster_with_a_node_that_restarts_is_waited_for(cluster, on_log):
    node = cluster.server.nodes[1]
    on_log("Waiting for it", node.start)
    result = await cluster.store(*numbered(100), receivers={signals.spider_opened: node.kill})
    assert (cluster.values("number"), cluster.stat(result, "outages")) == (list(range(100)), 1)


async def test_the_pipeline_follows_its_address_to_a_new_primary(managed_redis):
    store = Redis(managed_redis.replica)
    settings = {store.setting: managed_redis.url, "ITEMSTORE_OUTAGE_TIMEOUT": 5}
    result = await store.store(*numbered(10), receivers={signals.spider_opened: managed_redis.fail_over}, **settings)
    assert (store.values("number"), store.stat(result, "outages")) == (list(range(10)), 1)


async def test_an_item_over_the_servers_limit_is_named_and_the_rest_is_stored(redis, caplog):
    redis.server.client.config_set("proto-max-bulk-len", "1mb")
    result = await redis.store({"n": 1}, {"n": 2, "text": "x" * 2**20}, {"n": 3})
    assert (redis.values("n"), redis.stat(result, "refused")) == ([1, 3], 1)
    (error,) = logged(caplog, "ERROR")
    assert ("'n': 2" in error, "takes under 1,048,576" in error) == (True, True)


def login_with(redis, *rules):
    redis.server.client.execute_command("ACL SETUSER", "ann", "on", ">x", *rules)
    return {redis.setting: f"redis://ann:x@127.0.0.1:{redis.server.port}"}


async def test_a_user_needs_only_set_and_a_key_that_is_refused_costs_no_other(redis, caplog):
    settings = login_with(redis, "+set", "~items:v1:test:", "~items:v1:test:[02]")
    result = await redis.store(*numbered(3), ITEMSTORE_KEY="number", **settings)
    assert (redis.values("number"), redis.stat(result, "refused")) == ([0, 2], 1)
    assert logged(caplog, "ERROR")[0].startswith("The item '1' of test is not stored in Redis: ")


async def test_an_item_over_a_limit_that_the_server_keeps_to_itself_costs_no_other(redis, caplog):
    redis.server.client.config_set("proto-max-bulk-len", "1mb")
    items = [*({"n": n, "text": "x" * 200_000} for n in range(40)), {"n": -1, "text": "x" * 2**21}, {"n": 40}]
    result = await redis.store(*items, LOG_LEVEL="INFO", **login_with(redis, "+set", "~*"))
    assert (redis.values("n"), redis.stat(result, "refused"), result.reason) == (list(range(41)), 1, "finished")
    assert "and the server hangs up on it" in logged(caplog, "ERROR")[0]


async def test_an_item_for_which_even_an_empty_server_has_no_room_is_not_waited_for(redis):
    redis.server.client.config_set("maxmemory", 4_000_000)
    result = await redis.store({"n": 1}, {"n": 2, "text": "x" * 3_900_000}, {"n": 3}, LOG_LEVEL="INFO")
    assert (redis.values("n"), redis.stat(result, "refused"), redis.stat(result, "outages")) == ([1, 3], 1, None)


async def test_a_server_that_would_evict_items_is_refused(redis):
    redis.server.client.config_set("maxmemory-policy", "allkeys-lru")
    await redis.store({"n": 1})  # with no maxmemory, it is never full
    redis.server.client.config_set("maxmemory", "100mb")
    with pytest.raises(StorageError, match="Set its maxmemory-policy to noeviction"):
        await redis.store({"n": 2})
    assert redis.values("n") == [1]


def in_two_halves(redis, between):
    class Halves(Spider):
        async def start(self):
            for item in numbered(100):
                while item["number"] == 50 and len(redis.read()) < 50:
                    await delay(get_reactor(), 0.01)
                if item["number"] == 50:
                    await delay(get_reactor(), 0.1)
                    between()
                yield item

    return crawl(Halves, redis.settings | {"ITEMSTORE_BATCH_SECONDS": 0.01})


async def test_a_server_that_comes_back_empty_fails_the_crawl(redis_servers, caplog):
    redis = Redis(redis_servers("--appendonly", "no"))
    result = await in_two_halves(redis, lambda: (redis.go_away(), redis.come_back()))
    assert (redis.values("number"), redis.stat(result, "unstored")) == (list(range(50, 100)), 50)
    assert ("has lost up to 50 items" in logged(caplog, "ERROR")[0], result.crawler.failed) == (True, True)


@pytest.mark.parametrize("node", range(3))
async def test_a_loss_on_any_node_of_a_cluster_fails_the_crawl(cluster, node):
    result = await in_two_halves(cluster, cluster.server.nodes[node].client.flushall)
    assert (cluster.stat(result, "unstored"), result.crawler.failed) == (50, True)
    assert sum(each.client.dbsize() for each in cluster.server.nodes) == len(cluster.read())


async def test_a_user_who_may_not_write_is_refused_at_the_start_or_stops_the_crawl(redis):
    with pytest.raises(StorageError, match="no permissions to run the 'set' command"):
        await redis.store(**login_with(redis, "+@read", "~*"))
    receivers = {signals.spider_opened: lambda: login_with(redis, "-set")}
    result = await redis.store(*numbered(999), ITEMSTORE_BATCH_SIZE=2, receivers=receivers, **login_with(redis, "+set"))
    assert (result.reason, redis.stat(result, "refused")) == ("storage_error", None)


@pytest.mark.parametrize("option", ["maxmemory", "min-replicas-to-write"])
async def test_a_server_that_takes_no_writes_for_now_is_waited_for(redis, on_log, option):
    configure = redis.server.client.config_set
    on_log("Waiting for it", lambda: configure(option, 0))
    result = await redis.store(*numbered(3), receivers={signals.spider_opened: lambda: configure(option, 1)})
    assert (redis.values("number"), redis.stat(result, "outages"), result.crawler.failed) == ([0, 1, 2], 1, False)


async def test_the_url_can_name_a_database_or_a_unix_socket(redis_servers, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    redis = Redis(redis_servers("--unixsocket", path))
    await redis.store({"n": 1}, ITEMSTORE_REDIS_URL=f"unix://{path}")
    await redis.store({"n": 2}, ITEMSTORE_REDIS_URL=f"{redis.url}/3")
    with pytest.raises(StorageError, match="a Redis database is a number, not 'shop'"):
        await redis.store({"n": 3}, ITEMSTORE_REDIS_URL=f"{redis.url}/shop")
    assert (redis.values("n"), redis.server.client.info("keyspace")["db3"]["keys"]) == ([1], 1)


async def test_a_connection_that_the_server_has_closed_is_no_outage(redis):
    receivers = {signals.spider_opened: lambda: redis.server.client.client_kill_filter(_type="normal")}
    result = await redis.store({"n": 1}, receivers=receivers)
    assert (redis.values("n"), redis.stat(result, "outages")) == ([1], None)


async def test_a_server_that_takes_the_connection_and_does_not_answer_is_waited_for(redis, on_log):
    send = redis.server.process.send_signal
    on_log("Waiting for it", lambda: send(signal.SIGCONT))
    receivers = {signals.spider_opened: lambda: send(signal.SIGSTOP)}
    result = await redis.store({"n": 1}, receivers=receivers, ITEMSTORE_REDIS_URL=f"{redis.url}?socket_timeout=0.5")
    assert (redis.values("n"), redis.stat(result, "outages")) == ([1], 1)
