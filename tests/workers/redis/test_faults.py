"""Workers die, and Redis goes away."""

import json
import signal
import sys
import threading
import time

import pytest

from crawlframe import Request, signals
from crawlframe.exceptions import JobError
from crawlframe.frontier.redis import admin
from crawlframe.frontier.redis.crawls import REGISTER
from crawlframe.frontier.redis.link import Link
from tests.support.cli import refusal
from tests.support.crawling import Follower, path_of
from tests.support.fleet import totals, until
from tests.support.jobs import grow_tree, read_paths
from tests.support.ports import unused_port
from tests.support.site import Page, links

SPIDER = """
    start_urls = [{url!r}]

    def parse(self, response):
        if response.url.endswith("poison"):
            __import__("os").kill(__import__("os").getpid(), 9)
        yield {{"path": "/" + response.url.rsplit("/", 1)[1]}}
        yield from response.follow_all(css="a")
"""


def held_tree(site, pages, first_held):
    """Give a tree whose later pages are answered only once the event is set."""
    paths, gate = grow_tree(site, pages), threading.Event()
    for number in range(first_held, pages):
        site[f"/{number}"] = Page(site.pages[f"/{number}"], until=gate)
    return paths, gate


def command(cli, fleet, url, *more):
    cli.spider(SPIDER.format(url=url), "tea.py")
    return (
        "runspider",
        "tea.py",
        "-s",
        f"FRONTIER_URL={fleet.url}",
        "-s",
        "RESUME_IGNORE_ARGUMENTS=name,start_urls",
        *more,
    )


async def test_a_killed_workers_requests_go_to_another_and_its_file_is_mended(fleet, cli, site):
    pages, gate = held_tree(site, 16, first_held=4)
    line = command(cli, fleet, site / "0", "-s", "FRONTIER_LEASE_SECONDS=1", "-O", "killed.json")
    with cli.start(*line) as victim:
        site.wait_for_hits(12)
        victim.kill()
    with pytest.raises(json.JSONDecodeError):
        cli.json("killed.json")
    gate.set()
    other = await fleet.run(Follower, {"FRONTIER_LEASE_SECONDS": 1}, name="tea", start_urls=[site / "0"])
    assert other.reason == "finished"
    assert cli(*line).returncode == 0
    assert sorted(read_paths("killed.json") + fleet.paths) == pages


async def test_a_killed_workers_requests_run_side_by_side_within_their_hosts_limit(fleet, cli, site):
    site["/"], site.default = links(*range(6)), Page("", until=(gate := threading.Event()))
    with cli.start(*command(cli, fleet, site / "", "-s", "FRONTIER_LEASE_SECONDS=1")) as victim:
        site.wait_for_hits(7)
        victim.kill()
    settings = {"FRONTIER_LEASE_SECONDS": 1, "CONCURRENT_REQUESTS_PER_DOMAIN": 4}
    other = fleet.start(Follower, settings, name="tea", start_urls=[site / ""])
    await until(lambda: len(site.hits) >= 7 + 4)
    await fleet.survey()
    assert len(site.hits) == 7 + 4
    gate.set()
    assert (await other.end()).reason == "finished"
    assert fleet.paths == [f"/{number}" for number in range(6)]


async def test_what_a_killed_worker_had_claimed_passes_to_its_request_even_through_a_retry(fleet, cli, site):
    body = f"""
        start_urls = [{site / ""!r}]

        async def parse(self, response):
            yield {{"path": "/"}}
            yield response.follow("child", lambda response: [{{"path": "/child"}}])
    """
    cli.spider(body, "tea.py")
    site["/"], site["/child"] = ["", Page("", 503), ""], [Page("", until=threading.Event()), ""]
    line = "runspider", "tea.py", "-s", f"FRONTIER_URL={fleet.url}", "-o", "items.jsonl", "-s", "RETRY_FIRST_WAIT=0"
    line += (
        "-s",
        'ITEM_PIPELINES={"crawlframe.pipelines.processing.UniquePipeline": 1}',
        "-s",
        "ITEMPROCESS_UNIQUE=path",
    )
    with cli.start(*line) as victim:
        site.wait_for_hits(2)
        victim.kill()
    assert cli(*line).returncode == 0
    assert (read_paths(), site.paths.count("/")) == (["/", "/child"], 3)


async def test_another_worker_takes_over_start_from_one_that_is_killed_in_it(fleet, cli):
    body = """
        async def start(self):
            for number in range(20):
                if number == 12 and hasattr(self, "stalls"):
                    await __import__("asyncio").sleep(600)
                yield Request(f"data:,{number % 10}", dont_filter=True)
                yield {"path": f"item {number}"}

        def parse(self, response):
            yield {"path": response.text}
    """
    cli.spider(body, "tea.py")
    line = "runspider", "tea.py", "-s", f"FRONTIER_URL={fleet.url}", "-s", "FRONTIER_LEASE_SECONDS=1", "-L", "ERROR"
    with cli.start(*line, "-o", "killed.jsonl", "-a", "stalls=yes") as victim:
        try:
            await until(lambda: (cli.folder / "killed.jsonl").exists())
            for _ in range(5000):
                if totals(await fleet.survey())["done"] == 12:
                    break
        finally:
            victim.kill()
    line += "-s", "RESUME_IGNORE_ARGUMENTS=stalls"
    assert [cli(*line, "-o", feed).returncode for feed in ("other.jsonl", "killed.jsonl")] == [0, 0]
    expected = [each for number in range(20) for each in (str(number % 10), f"item {number}")]
    assert sorted(read_paths("killed.jsonl") + read_paths("other.jsonl")) == sorted(expected)


async def test_a_request_that_kills_its_workers_is_set_aside_and_no_other(fleet, cli, site):
    site.default = Page("", seconds=0.1)
    site["/"] = links("a", "poison", "b", "c")
    site["/poison"] = Page("")
    line = command(cli, fleet, site / "", "-o", "items.jsonl")
    assert [cli(*line).returncode for _ in range(4)] == [*3 * [-signal.SIGKILL], 0]
    assert read_paths() == ["/", "/a", "/b", "/c"]
    assert (await fleet.survey()).failures == [("127.0.0.1", site / "poison", "3 workers died while they ran it")]


async def test_a_callback_that_blocks_for_longer_than_a_lease_keeps_it(fleet, cli, site):
    class Slow(Follower):
        def parse(self, response):
            with cli.start(*line) as other:
                while "Spider opened" not in other.stderr.readline():
                    assert other.poll() is None
                time.sleep(2.5)
                other.terminate()
                other.communicate()
            return super().parse(response)

    site.default = Page("")
    line = command(cli, fleet, site / "slow", "-s", "FRONTIER_LEASE_SECONDS=1.5")
    await fleet.run(Slow, {"FRONTIER_LEASE_SECONDS": 1.5}, name="tea", start_urls=[site / "slow"])
    assert fleet.paths == site.paths == ["/slow"]


async def test_workers_wait_for_a_redis_that_restarts(fleet, redis_server, site, caplog):
    pages, gate = held_tree(site, 40, first_held=13)
    workers = [fleet.start(Follower, {"FRONTIER_LEASE_SECONDS": 1}, start_urls=[site / "0"]) for _ in range(2)]
    await until(lambda: any(int(path[1:]) >= 13 for path in site.paths))
    redis_server.stop()
    gate.set()
    await until(lambda: caplog.text.count("Waiting for it") == 2)
    time.sleep(1.1)  # every lease has run out by the clock
    redis_server.start()
    assert [(await worker.end()).reason for worker in workers] == ["finished", "finished"]
    assert "is back after" in caplog.text
    assert fleet.paths == sorted(site.paths) == pages


async def test_workers_wait_for_a_node_of_a_cluster_that_restarts(fleets, redis_cluster, site, caplog):
    caplog.set_level("INFO")
    fleet, (pages, gate) = fleets(redis_cluster.url), held_tree(site, 20, first_held=4)
    workers = [fleet.start(Follower, start_urls=[site / "0"]) for _ in range(2)]
    await until(lambda: len(site.hits) > 4 and caplog.text.count("Spider opened") == 2)
    (node,) = (node for node in redis_cluster.nodes if node.client.keys("*:seen"))
    node.stop()
    gate.set()
    await until(lambda: "Waiting for it" in caplog.text)
    node.start()
    assert [(await worker.end()).reason for worker in workers] == ["finished", "finished"]
    assert fleet.paths == sorted(site.paths) == pages


async def test_nothing_is_lost_when_redis_comes_back_from_an_older_snapshot(fleets, redis_servers, site, caplog):
    class Long(Follower):
        async def start(self):
            for path in ["0", *(f"s{number}" for number in range(30))]:
                yield Request(site / path, dont_filter=True)

    def go_back(item):
        if len(worker.items) == 3:
            server.client.save()
        if len(worker.items) == 45:
            server.kill()
            server.start()

    server = redis_servers("--appendonly", "no")
    fleet, pages = fleets(server.url), grow_tree(site, 40)
    site.default = Page("")
    settings = {"START_REQUESTS_READ_AHEAD": 4, "CONCURRENT_REQUESTS": 4}
    worker = fleet.start(Long, settings, receivers={signals.item_scraped: go_back})
    assert (await worker.end()).reason == "finished"
    assert ("gone back to an older state" in caplog.text, worker.crawler.failed) == (True, True)
    assert set(fleet.paths) == {*pages, *(f"/s{number}" for number in range(30))}
    assert totals(await fleet.survey())["done"] >= 70


@pytest.mark.parametrize("shards", [1, 3])
async def test_replies_that_are_lost_change_nothing(fleet, site, monkeypatch, shards):
    class Repeater(Follower):
        def parse(self, response):
            yield from super().parse(response)
            yield Request(site / f"copy{path_of(response)}", self.copy, dont_filter=True)

        def copy(self, response):
            yield {"path": path_of(response)}

    async def lossy(link, keys, ask, **options):
        reply = await run_script(link, keys, ask, **options)
        if "round" in ask and ask.get("batch", 1) % 7 == 0:
            raise ConnectionResetError
        return reply

    run_script = Link.run_script
    monkeypatch.setattr(Link, "run_script", lossy)
    pages = grow_tree(site, 15)
    site.default = Page("")
    worker = await fleet.run(Repeater, {"FRONTIER_SHARDS": shards}, start_urls=[site / "0"])
    assert worker.stats["frontier/outages"] > 1
    assert fleet.paths == sorted(site.paths) == sorted(pages + [f"/copy{path}" for path in pages])
    assert (await fleet.survey()).stats["item_scraped_count"] == 30


async def test_a_full_redis_is_waited_for(fleet, redis_server, site, caplog):
    pages, gate = held_tree(site, 10, first_held=1)
    worker = fleet.start(Follower, start_urls=[site / "0"])
    await until(lambda: len(site.hits) > 1)
    redis_server.client.config_set("maxmemory", 1)
    gate.set()
    await until(lambda: "maxmemory" in caplog.text)
    redis_server.client.config_set("maxmemory", 0)
    assert (await worker.end()).reason == "finished"
    assert fleet.paths == pages


async def test_a_redis_that_comes_back_empty_is_an_error_and_not_a_finish(fleet, redis_server, site, caplog):
    _, gate = held_tree(site, 10, first_held=1)
    worker = fleet.start(Follower, start_urls=[site / "0"])
    await until(lambda: len(site.hits) > 1)
    redis_server.client.flushall()
    gate.set()
    assert ((await worker.end()).reason, worker.crawler.failed) == ("job_error", True)
    assert "The crawl 'test' is gone from Redis" in caplog.text


async def test_a_stop_is_obeyed_while_redis_is_away(fleet, redis_server, site, caplog):
    pages, gate = held_tree(site, 10, first_held=1)
    settings = {"FEEDS": {"items.json": {}}}
    worker = fleet.start(Follower, settings, start_urls=[site / "0"])
    await until(lambda: len(site.hits) > 1)
    redis_server.stop()
    gate.set()
    await until(lambda: "Waiting for it" in caplog.text)
    worker.crawler.stop()
    assert (await worker.end()).crawler.failed
    redis_server.start()
    await fleet.run(Follower, settings, start_urls=[site / "0"])
    assert read_paths("items.json") == pages


async def test_a_stop_is_obeyed_while_a_worker_joins(fleet, site):
    pages, settings = grow_tree(site, 4), {"FEEDS": {"items.json": {}}}
    worker = fleet.start(Follower, settings, start_urls=[site / "0"])
    worker.crawler.stop()
    assert ((await worker.end()).reason, site.hits) == ("shutdown", [])
    await fleet.run(Follower, settings, start_urls=[site / "0"])
    assert read_paths("items.json") == pages


async def test_two_workers_on_one_file_are_refused(fleet, site, tmp_path):
    _, gate = held_tree(site, 2, first_held=0)
    first = fleet.start(Follower, {"FEEDS": {"items-%(part)s.jsonl": {}}}, start_urls=[site / "0"], part="1")
    await until(lambda: site.hits)
    with pytest.raises(JobError, match=r"Another worker is writing to .*items-1\.jsonl"):
        await fleet.run(Follower, {"FEEDS": {(tmp_path / "items-1.jsonl").as_uri(): {}}, "JOBDIR": "other"})
    second = fleet.start(Follower, {"FEEDS": {"items-%(part)s.jsonl": {}}}, start_urls=[site / "0"], part="2")
    await until(lambda: second.crawler.resuming)
    gate.set()
    assert [(await worker.end()).reason for worker in (first, second)] == ["finished", "finished"]


async def test_after_a_clear_the_feeds_begin_anew(fleet, site):
    pages = grow_tree(site, 20)
    settings = {"FEEDS": {"items.csv": {"overwrite": True}}}
    await fleet.run(Follower, settings | {"CLOSESPIDER_PAGECOUNT": 2}, start_urls=[site / "0"])
    await fleet.admin(admin.clear)
    await fleet.run(Follower, settings, start_urls=[site / "0"])
    assert read_paths("items.csv") == pages


async def test_a_jobdir_keeps_a_workers_state_but_may_not_hold_a_job(fleet, site):
    class Counting(Follower):
        def closed(self, reason):
            self.state["runs"] = self.state.get("runs", 0) + 1

    await fleet.run(Counting, {"JOBDIR": "own"})
    assert (await fleet.run(Counting, {"JOBDIR": "own"})).crawler.spider.state == {"runs": 2}
    await fleet.run(Follower, {"JOBDIR": "job", "FRONTIER_URL": None})
    with pytest.raises(JobError, match="it holds a job of its own"):
        await fleet.run(Follower, {"JOBDIR": "job"})


async def test_another_spider_or_a_newer_format_is_refused(fleet, redis_server):
    await fleet.run(Follower)
    with pytest.raises(JobError, match="belongs to the spider 'test'"):
        await fleet.run(Follower, {"FRONTIER_NAME": "test"}, name="other")
    redis_server.client.hset(REGISTER, "test", '{"format": 2}')
    with pytest.raises(JobError, match="has format 2, and this crawlframe reads 1"):
        await fleet.run(Follower)


async def test_a_request_whose_callback_is_gone_is_set_aside(fleet, site):
    class Old(Follower):
        def parse(self, response):
            self.crawler.pause()
            yield Request(site / "next", self.detail)

        def detail(self, response):
            yield {"path": path_of(response)}

    site.default = Page("")
    await fleet.run(Old, start_urls=[site / ""])
    assert (await fleet.run(Follower)).crawler.failed
    ((_, url, reason),) = (await fleet.survey()).failures
    assert (url, "detail is not a method of the spider" in reason) == (site / "next", True)
    await fleet.admin(admin.retry_failed)
    await fleet.run(Old)
    assert fleet.paths == ["/next"]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:hush-hush@127.0.0.1:{port}", "invalid username-password pair"),
        ("redis://127.0.0.1:{port}?password=hush-hush", "invalid username-password pair"),
        ("redis://127.0.0.1:{port}", "auth"),
        ("redis://:hush-hush@127.0.0.1:{closed}", "connecting to"),
        ("redis://:hush/hush@127.0.0.1:{port}", "%2F"),
        ("redis://:hush-hush@127.0.0.1:{port}/shop", "number of a database"),
        ("http://:hush-hush@127.0.0.1:{port}", "must start with redis://"),
        (":hush-hush@127.0.0.1:{port}", "must start with redis://"),
    ],
)
async def test_a_wrong_url_or_password_is_named_at_the_start(fleets, redis_servers, caplog, url, cause):
    caplog.set_level("DEBUG")
    fleet = fleets(url.format(port=redis_servers(password="right").port, closed=unused_port()))
    with pytest.raises(JobError, match=f"(?i)Cannot use Redis at .*{cause}") as raised:
        await fleet.run(Follower)
    assert "FRONTIER_URL" in caplog.text
    assert "hush" not in f"{raised.value}{caplog.text}"


def test_the_command_line_reports_a_wrong_url_in_one_line(fleets, cli):
    done = cli(*command(cli, fleets(f"redis://:hush@127.0.0.1:{unused_port()}"), "data:,"))
    assert refusal(done).startswith("Cannot use Redis at redis://:***@127.0.0.1:")
    assert "hush" not in done.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"FRONTIER_LEASE_SECONDS": 0}, "must be above 0"),
        ({"FRONTIER_SHARDS": -1}, "must be from 0 to 256"),
        ({"SCHEDULER": "crawlframe.core.scheduler.BaseScheduler"}, "keeps its own queue"),
    ],
)
async def test_bad_settings_are_refused(fleets, settings, message):
    with pytest.raises(ValueError, match=message):
        await fleets(f"redis://127.0.0.1:{unused_port()}").run(Follower, settings)


async def test_a_missing_client_names_its_install_command(fleets, monkeypatch):
    monkeypatch.setitem(sys.modules, "redis.asyncio", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*'crawlframe\[redis\]'"):
        await fleets(f"redis://127.0.0.1:{unused_port()}").run(Follower)


async def test_a_redis_that_evicts_keys_is_refused(redis_servers, fleets):
    fleet = fleets(redis_servers("--maxmemory", "50mb", "--maxmemory-policy", "allkeys-lru").url)
    with pytest.raises(JobError, match="noeviction"):
        await fleet.run(Follower, start_urls=["data:,"])
