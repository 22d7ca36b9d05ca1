"""Several workers share one crawl."""

import threading
import time
from itertools import pairwise
from pathlib import Path

import pytest

from crawlframe import Request, Spider, signals
from crawlframe.exceptions import CloseSpider, DontCloseSpider
from crawlframe.frontier.redis import admin
from tests.support.crawling import Follower, Yielder, path_of
from tests.support.fleet import totals, until
from tests.support.jobs import grow_tree, read_paths
from tests.support.site import Page, links, redirect

ONE_BY_ONE = {"CONCURRENT_REQUESTS": 1}
shards = pytest.mark.parametrize("sharded", [{}, {"FRONTIER_SHARDS": 4}], ids=["one shard", "four shards"])


def in_a_crowd(site, size):
    """Give a maker of pages that are held back until that many requests are open, and so need several workers."""
    gate = threading.Event()

    def answer(body):
        if site.open_requests >= size:
            gate.set()
        return Page(body, until=gate)

    return lambda body="": lambda hit: answer(body)


class Lister(Follower):
    async def start(self):
        for output in self.outputs:
            yield output.copy()


@shards
async def test_three_workers_fetch_each_page_once_and_all_end(fleet, site, sharded):
    pages = grow_tree(site, 120)
    crowded = in_a_crowd(site, 5)
    for number in range(4, 13):
        site[f"/{number}"] = crowded(site.pages[f"/{number}"])
    site["/5"] = [Page(status=503), site.pages["/5"]]
    workers = await fleet.together(3, Follower, sharded | {"CONCURRENT_REQUESTS": 2}, start_urls=[site / "0"])
    assert fleet.paths == pages
    assert sorted(site.paths) == sorted([*pages, "/5"])
    assert [(worker.reason, bool(worker.items), worker.crawler.failed) for worker in workers] == 3 * [
        ("finished", True, False)
    ]
    survey = await fleet.survey()
    assert (survey.state, survey.workers) == ("finished", [])
    assert totals(survey) == {"queued": 0, "done": 120, "failed": 0}
    assert [survey.stats[name] for name in ("item_scraped_count", "retry/count", "request_depth_max")] == [120, 1, 5]
    assert survey.stats["scheduler/enqueued"] == survey.stats["scheduler/dequeued"] == 121


async def test_three_workers_keep_one_hosts_delay(fleet, site):
    site.default, site["/robots.txt"] = in_a_crowd(site, 3)(), ""
    settings = {"DOWNLOAD_DELAY": 0.1, "RANDOMIZE_DOWNLOAD_DELAY": False, "ROBOTSTXT_OBEY": True, **ONE_BY_ONE}
    workers = await fleet.together(3, Follower, settings, start_urls=[site / str(n) for n in range(12)])
    assert all(worker.items for worker in workers)
    assert site.paths.count("/robots.txt") == 3
    # The server's threads note a time somewhat after the request came, which can make one gap look short.
    times = [hit.time for hit in site.hits]
    gaps = sorted(later - earlier for earlier, later in pairwise(times))
    assert len(times) == 15
    assert gaps[3] >= 0.095
    assert times[-1] - times[0] >= 13 * 0.1


async def test_three_workers_keep_one_hosts_concurrency(fleet, site, other_site):
    site.default = other_site.default = Page("", seconds=0.05)
    urls = [each / str(n) for n in range(18) for each in (site, other_site)]
    settings = {"CONCURRENT_REQUESTS_PER_DOMAIN": 3, "DOWNLOAD_SLOTS": {"127.0.0.2": {"concurrency": 1}}}
    await fleet.together(3, Follower, settings, start_urls=urls)
    assert len(fleet.paths) == 36
    assert 2 <= site.most_at_once <= 3
    assert other_site.most_at_once == 1


async def test_a_rest_that_one_worker_begins_holds_for_the_downloads_of_another(fleet, site):
    class Fetching(Follower):
        async def parse(self, response):
            if began:
                return
            rester.crawler.engine.downloader.back_off("127.0.0.1", 0.5)
            began.append(time.monotonic())
            await fleet.admin(admin.add, [Request(site / "queued", dont_filter=True)])
            await self.crawler.engine.download_async(Request(site / "direct"))

    def pause(spider):
        spider.crawler.engine.pause()

    site.default, began = Page(""), []
    rester = fleet.start(Follower, receivers={signals.spider_opened: pause}, start_urls=[site / "first"])
    await until(lambda: rester.crawler.stats.get_value("scheduler/enqueued"))
    other = fleet.start(Fetching)
    await until(lambda: len(site.hits) == 3)
    rester.crawler.engine.unpause()
    await rester.end()
    await other.end()
    assert min(site.hit(path).time for path in ("/queued", "/direct")) >= began[0] + 0.5


@pytest.mark.parametrize(("queue", "order"), [("Lifo", "high c b a low"), ("Fifo", "high a b c low")])
async def test_requests_leave_by_priority_and_then_in_the_queues_order(fleet, site, queue, order):
    class Ranked(Spider):
        def parse(self, response):
            for name, priority in [("a", 0), ("low", -(10**30)), ("b", 0), ("high", 10**30), ("c", 0)]:
                yield Request(site / name, self.leaf, priority=priority)

        def leaf(self, response):
            return None

    site.default = Page("")
    settings = {"SCHEDULER_MEMORY_QUEUE": f"crawlframe.squeues.{queue}MemoryQueue", **ONE_BY_ONE}
    await fleet.run(Ranked, settings, start_urls=[site / ""])
    assert " ".join(path[1:] for path in site.paths[1:]) == order


async def test_a_delayed_request_waits_in_redis(fleet, site):
    site.default = Page("")
    outputs = [Request(site / "late", meta={"download_wait": 0.5}), Request(site / "early")]
    began = time.monotonic()
    await fleet.run(Yielder, ONE_BY_ONE, outputs=outputs)
    assert sorted(site.paths) == ["/early", "/late"]
    assert site.hit("/late").time >= began + 0.5


@shards
async def test_every_worker_has_the_cookies_that_a_requests_parent_saw(fleet, sites, sharded):
    site = sites(host="127.0.0.4")
    site["/login"] = redirect("/home", Set_Cookie="member=yes")
    site["/home"] = links(*range(12))
    site.default = in_a_crowd(site, 3)()
    workers = await fleet.together(3, Follower, sharded | ONE_BY_ONE, start_urls=[site / "login"])
    assert all(worker.items for worker in workers)
    assert {hit.headers["Cookie"] for hit in site.hits[1:]} == {"member=yes"}


async def test_what_start_assigns_reaches_the_other_workers(fleet, site):
    class Configured(Spider):
        async def start(self):
            self.labels = {"tea": ("green", b"black")}
            for number in range(9):
                yield Request(site / str(number))

        def parse(self, response):
            yield self.labels

    site.default = in_a_crowd(site, 2)()
    workers = await fleet.together(2, Configured, ONE_BY_ONE)
    assert all(worker.items for worker in workers)
    assert [item for worker in workers for item in worker.items] == 9 * [{"tea": ("green", b"black")}]


@shards
async def test_requests_that_cannot_be_stored_run_once_where_they_were_made(fleet, site, sharded):
    class Closures(Follower):
        def parse(self, response):
            yield from response.follow_all(css="a", callback=lambda leaf: [{"path": path_of(leaf)}])

    site.default = in_a_crowd(site, 2)(links("a", "b", "c"))
    await fleet.together(2, Closures, sharded | ONE_BY_ONE, start_urls=[site / str(n) for n in range(6)])
    assert fleet.paths == ["/a", "/b", "/c"]


async def test_start_is_read_once_and_no_further_ahead_than_needed(fleet, site):
    taken, gate = [], threading.Event()

    class Endless(Follower):
        async def start(self):
            for number in range(100_000):
                taken.append(number)
                yield Request(site / str(number))

    site.default = Page("", until=gate)
    workers = [fleet.start(Endless, {"START_REQUESTS_READ_AHEAD": 50}) for _ in range(2)]
    await until(lambda: len(site.hits) == 8)
    for _ in range(20):
        queued = totals(await fleet.survey())["queued"]
    assert 50 <= queued <= len(taken) <= 60
    gate.set()
    await until(lambda: len(taken) > 100)
    for worker in workers:
        worker.crawler.stop()
        await worker.end()
    assert len(site.paths) == len(set(site.paths))


@shards
async def test_a_stopped_crawl_resumes_with_no_output_of_start_lost_or_doubled(fleet, site, sharded):
    class Mixed(Follower):
        async def start(self):
            for number in range(40):
                yield Request(site / str(number % 20), dont_filter=True)
                yield {"path": f"item {number % 20}"}
                yield Request(site / f"own{number}", lambda response: [{"path": path_of(response)}])

    site.default = Page("")
    settings = sharded | {"START_REQUESTS_READ_AHEAD": 5, "FEEDS": {"items.json": {"overwrite": True}}}
    first = await fleet.run(Mixed, settings | {"CLOSESPIDER_PAGECOUNT": 12})
    survey = await fleet.survey()
    assert (survey.state, survey.reason, first.crawler.resuming) == ("stopped", "closespider_pagecount", False)
    assert 0 < len(read_paths("items.json")) < 120
    second = await fleet.run(Mixed, settings)
    assert (second.reason, second.crawler.resuming) == ("finished", True)
    expected = [each for n in range(40) for each in (f"/{n % 20}", f"item {n % 20}", f"/own{n}")]
    assert read_paths("items.json") == sorted(expected)


async def test_an_error_in_start_ends_every_worker_and_leaves_the_crawl_unfinished(fleet, site):
    class Broken(Follower):
        async def start(self):
            yield Request(site / "a", dont_filter=True)
            yield Request(site / str(1 // self.divisor))

    site.default = Page("")
    workers = await fleet.together(2, Broken, divisor=0)
    assert [(worker.reason, worker.crawler.failed) for worker in workers] == 2 * [("start_error", True)]
    assert (await fleet.run(Broken, divisor=1)).reason == "finished"
    assert fleet.paths == ["/1", "/a"]


async def test_a_finished_crawl_runs_its_start_requests_again_and_keeps_what_it_has_seen(fleet, site, caplog):
    pages = grow_tree(site, 5)
    settings = {"FEEDS": {"items.jsonl": {"overwrite": True}}}
    await fleet.run(Follower, settings, start_urls=[site / "0"])
    again = await fleet.run(Follower, settings, start_urls=[site / "0"])
    assert "has finished. Its start requests run again" in caplog.text
    assert (read_paths(), again.crawler.resuming) == (["/0"], False)
    assert read_paths(next(Path().rglob("replaced-items.jsonl"))) == pages
    assert (await fleet.survey()).stats["item_scraped_count"] == 1


async def test_a_worker_that_was_away_at_the_finish_only_closes_its_feed(fleet, site):
    pages = grow_tree(site, 30)
    mine = {"FEEDS": {"mine.json": {"overwrite": True}}}
    await fleet.run(Follower, mine | {"CLOSESPIDER_PAGECOUNT": 3}, start_urls=[site / "0"])
    await fleet.run(Follower, {"FEEDS": {"other.json": {}}}, start_urls=[site / "0"])
    back = await fleet.run(Follower, mine, start_urls=[site / "0"])
    assert (back.reason, back.items) == ("finished", [])
    assert sorted(read_paths("mine.json") + read_paths("other.json")) == pages


@shards
async def test_spider_idle_comes_when_the_whole_crawl_is_idle_and_can_keep_it_open(fleet, site, sharded):
    seen_at_idle = []

    def idle(spider):
        seen_at_idle.append(len(site.hits))
        if len(seen_at_idle) == 1:
            spider.crawler.engine.crawl(Request(site / "more", dont_filter=True))
            raise DontCloseSpider
        raise CloseSpider("enough")

    site.default = Page("", seconds=0.1)
    workers = await fleet.together(2, Follower, sharded, start_urls=[site / "a"], receivers={signals.spider_idle: idle})
    assert fleet.paths == ["/a", "/more"]
    assert (seen_at_idle[0], seen_at_idle[-1]) == (1, 2)
    assert [worker.reason for worker in workers] == ["enough", "enough"]


async def test_a_close_spider_limit_counts_what_all_workers_do(fleet, site):
    site.default = Page("")
    receivers = {signals.spider_opened: lambda spider: spider.crawler.engine.pause()}
    idler = fleet.start(Follower, {"CLOSESPIDER_ITEMCOUNT": 5}, receivers=receivers, start_urls=[site / "0"])
    await until(lambda: idler.crawler.stats.get_value("scheduler/enqueued"))
    await fleet.admin(admin.add, [Request(site / str(n), dont_filter=True) for n in range(1, 6)])
    other = fleet.start(Follower)
    assert ((await idler.end()).reason, idler.items) == ("closespider_itemcount", [])
    assert len((await other.end()).items) == 6


@shards
async def test_failed_requests_run_again_without_their_earlier_items_and_children(fleet, site, sharded):
    class Flaky(Follower):
        def parse(self, response):
            yield {"path": path_of(response)}
            if path_of(response) == "/flaky":
                yield Request(site / "child", dont_filter=True)
                yield {"path": f"/rest{1 // self.divisor}"}

    site.default = Page("")
    site["/flaky"] = [Page(""), Page(status=503), Page("")]
    site["/down"] = [*3 * [Page(status=503)], Page(status=503), Page("")]
    urls = [site / "flaky", site / "down"]
    await fleet.run(Flaky, sharded, start_urls=urls, divisor=0)
    failures = [(url, reason) for _, url, reason in (await fleet.survey()).failures]
    assert failures == [
        (urls[1], "HTTP status 503"),
        (urls[0], "ZeroDivisionError: integer division or modulo by zero"),
    ]
    assert await fleet.admin(admin.retry_failed) == (2, 0)
    assert (await fleet.run(Flaky, start_urls=urls, divisor=1)).crawler.resuming
    assert fleet.paths == ["/child", "/down", "/flaky", "/rest1"]
    assert totals(await fleet.survey()) == {"queued": 0, "done": 3, "failed": 0}


async def test_any_text_can_name_a_slot(fleet, site):
    site.default = Page("")
    slots = ["", "a b", "a", "a!", "{x}", "é\0\n", "\ud800", "%41", 7]
    await fleet.run(Lister, outputs=[Request(site / str(n), meta={"download_slot": s}) for n, s in enumerate(slots)])
    assert len(fleet.paths) == len(slots)
    assert set((await fleet.survey()).hosts) == set(map(str, slots))


async def test_a_page_with_thousands_of_children_loses_none(fleet, site):
    site["/"] = links(*range(1300))
    await fleet.run(Follower, {"CLOSESPIDER_PAGECOUNT": 1}, start_urls=[site / ""])
    assert totals(await fleet.survey()) == {"queued": 1300, "done": 1, "failed": 0}


async def test_a_redis_is_reached_by_a_unix_socket_and_a_password(fleets, redis_servers, site):
    server = redis_servers("--unixsocket", "redis.sock", password="p@ss")
    site.default, fleet = Page(""), fleets(f"unix://{server.folder / 'redis.sock'}?password=p%40ss")
    await fleet.run(Follower, start_urls=[site / "a"])
    assert fleet.paths == ["/a"]


async def test_a_cluster_has_a_crawls_hosts_on_all_its_nodes(fleets, redis_cluster, sites):
    fleet, hosts = fleets(redis_cluster.url), [sites(host=f"127.0.0.{n}") for n in (1, 2, 4, 5, 9, 11)]
    for site in hosts:
        site.default = Page(links(*(each / str(n) for each in hosts for n in range(5))), seconds=0.01)
    workers = await fleet.together(3, Follower, {"CONCURRENT_REQUESTS_PER_DOMAIN": 2}, start_urls=[hosts[0] / "start"])
    assert [worker.reason for worker in workers] == 3 * ["finished"]
    assert sorted(fleet.paths) == sorted(["/start", *(f"/{n}" for n in range(5) for _ in hosts)])
    assert max(site.most_at_once for site in hosts) <= 2
    assert all(node.client.keys("*:seen") for node in redis_cluster.nodes)
    assert totals(await fleet.survey())["done"] == 31
    await fleet.admin(admin.clear)
    assert [node.client.keys() for node in redis_cluster.nodes] == [[], [], []]
