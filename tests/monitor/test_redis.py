"""Watching a crawl in Redis."""

import pytest

from crawlframe.frontier.redis import admin
from tests.monitor.support import client_of, flags, grow_endlessly, total
from tests.monitor.test_graphite import stored
from tests.support.crawling import Follower
from tests.support.fleet import until
from tests.support.jobs import grow_tree, read_paths
from tests.support.library import elsewhere

KILLED_AT_THE_TENTH = """
    pages = 0

    def parse(self, response):
        self.pages += 1
        if self.pages == 10:
            __import__("os").kill(__import__("os").getpid(), 9)
        yield {"path": "/" + response.url.split("/", 3)[3]}
        yield from response.follow_all(css="a")
"""


@pytest.mark.parametrize("shards", [1, 3])
async def test_the_total_in_carbon_has_the_work_of_a_killed_worker(carbon, fleet, cli, site, shards):
    pages = grow_tree(site, 30)
    fleet.settings |= carbon.settings | {"FRONTIER_SHARDS": shards, "CONCURRENT_REQUESTS": 1}
    cli.spider(f"    start_urls = [{site / '0'!r}]{KILLED_AT_THE_TENTH}", "tea.py")
    options = flags(fleet.settings | {"FRONTIER_LEASE_SECONDS": 0.5})
    assert cli("runspider", "tea.py", "-o", "killed.jsonl", *options).returncode == -9
    await fleet.run(Follower, {"MONITOR_WORKER_NAME": "the.heir"}, name="tea", start_urls=[site / "0"])
    # A page that was done, but not yet acked, is done twice, and counts once or twice.
    counted = (await fleet.survey()).stats["item_scraped_count"]
    assert 30 <= counted <= 9 + len(fleet.paths)
    stored(
        carbon, {"total.items": counted, "total.queue": 0, "workers.the_heir.items": len(fleet.paths)}, "crawlframe.tea"
    )
    assert cli("runspider", "tea.py", "-o", "killed.jsonl", *options).returncode == 0
    assert sorted(read_paths("killed.jsonl") + fleet.paths) == pages


async def test_one_workers_dashboard_shows_and_steers_those_that_have_none(fleet, site, redis_server):
    complaining = False

    class Complains(Follower):
        def parse(self, response):
            if complaining and not self.crawler.stats.get_value("log_count/ERROR"):
                self.logger.error("From %s", self.settings["MONITOR_WORKER_NAME"])
            yield from super().parse(response)

    fleet.settings |= {"CONCURRENT_REQUESTS": 2, "FRONTIER_SHARDS": 2}
    start_urls = [grow_endlessly(site)]
    plain = fleet.start(Complains, {"MONITOR_WORKER_NAME": "plain"}, start_urls=start_urls)
    await until(lambda: plain.items)
    shows = fleet.start(Complains, {"MONITOR_WORKER_NAME": "shows", "MONITOR_DASHBOARD": True}, start_urls=start_urls)
    await until(lambda: shows.items)
    client = client_of(shows.crawler)
    await elsewhere(client.state_when, lambda state: len(state["workers"]) == 2)
    complaining = True
    await elsewhere(client.state_when, lambda state: [each["times"] for each in state["errors"]] == [2])
    metrics = await elsewhere(client.metrics)
    paused = await elsewhere(client.pause_and_resume, site)
    await elsewhere(client.command, "pause")
    await elsewhere(client.command, "stop")
    assert [(await each.end()).reason for each in (plain, shows)] == ["shutdown", "shutdown"]
    assert fleet.paths == sorted(site.paths)
    assert [worker["name"] for worker in paused["workers"]] == ["plain", "shows"]
    assert sum(worker["items"] for worker in paused["workers"]) == total(paused, "items")
    assert total(paused, "queue") == total(paused, "items") + 1
    assert {entry["worker"] for entry in paused["items"]} == {"plain", "shows"}
    (error,) = paused["errors"]  # the two are of one kind
    assert (error["message"], error["times"]) == (f"From {error['worker']}", 2)
    assert metrics["crawlframe_worker_log_messages_total", "test", "ERROR", "plain"] == 1

    # The stop was for the workers of that moment, and has ended the pause.
    heir = fleet.start(Follower, {"MONITOR_WORKER_NAME": "heir", "MONITOR_DASHBOARD": True}, start_urls=start_urls)
    await until(lambda: len(heir.items) > 10)
    state = await elsewhere(client_of(heir.crawler).state)
    assert {each["name"]: each["is_gone"] for each in state["workers"]} == {"heir": False, "plain": True, "shows": True}
    await heir.crawler.stop()
    await heir.end()
    await fleet.admin(admin.clear)
    assert redis_server.client.keys() == []


async def test_the_dashboard_says_so_while_redis_is_away(fleet, site, redis_server):
    worker = fleet.start(Follower, {"MONITOR_DASHBOARD": True}, start_urls=[grow_endlessly(site)])
    await until(lambda: worker.items)

    def watch(client):
        redis_server.stop()
        away = client.state_when(lambda state: state["problem"])
        statuses = client.send("/metrics").status, client.send("/pause", "POST").status
        redis_server.start()
        client.state_when(lambda state: not state["problem"] and total(state, "items") > total(away, "items"))
        client.command("stop")
        return away["problem"], statuses

    problem, statuses = await elsewhere(watch, client_of(worker.crawler))
    assert problem.startswith(f"Redis at {redis_server.url} is unavailable: ")
    assert statuses == (503, 503)
    assert (await worker.end()).reason == "shutdown"
