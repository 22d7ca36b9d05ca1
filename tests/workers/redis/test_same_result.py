"""The spider's attributes and stats across the workers of a Redis, and `--workers` as one of them."""

from itertools import pairwise

from crawlframe import Request, Spider
from tests.support.jobs import grow_tree, read_paths
from tests.support.site import Page, links
from tests.workers.support import FOLLOW, SHARED, crawl, slow_tree, stat

__all__ = ["crawl"]


class Member(Spider):
    token = None

    def parse(self, response):
        self.token = response.headers["Token"]
        yield from response.follow_all(css="a", callback=self.page)

    def page(self, response):
        number = int(response.url.rpartition("/")[2])
        self.crawler.stats.min_value("lowest", number)
        self.crawler.stats.set_value("constant", 300)
        yield {"path": self.token}


def fan_out(site):
    site["/"], site.default = Page(links(*range(1, 41)), headers={"Token": "t"}), Page("", seconds=0.02)
    return {"settings": {"CONCURRENT_REQUESTS": 2}, "start_urls": [site / ""]}


async def test_an_assigned_attribute_reaches_the_other_worker(fleet, site):
    workers = await fleet.together(2, Member, **fan_out(site))
    assert (fleet.paths, [bool(worker.items) for worker in workers]) == ([b"t"] * 40, [True, True])
    stats = (await fleet.survey()).stats
    assert (stats["lowest"], stats["constant"]) == (1, 300)


class Collector(Member):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.pages = []

    def page(self, response):
        self.pages.append(response.url)
        if len(self.pages) == 40:
            yield Request("data:,", self.all_in)

    def all_in(self, response):
        yield {"path": "all"}


async def test_one_worker_may_collect_on_the_spider_and_two_fail_by_its_name(fleet, site):
    await fleet.run(Collector, **fan_out(site))
    assert fleet.paths == ["all"]
    fleet.settings["FRONTIER_NAME"] = "two"
    problems = [worker.crawler.ending.problem for worker in await fleet.together(2, Collector, **fan_out(site))]
    assert any("The spider's pages is changed by several processes at once" in str(each) for each in problems)


def test_a_parent_with_workers_and_a_plain_worker_share_a_crawl(crawl, cli, site, redis_server):
    paths = slow_tree(site, 120)
    site["/0"] = Page(site.pages["/0"].body, headers={"Set-Cookie": "member=yes"})
    body = SHARED.replace(
        'css="a")', 'css="a", errback=(lambda failure: None) if response.url.endswith("/5") else None)'
    )
    log = crawl(body, FRONTIER_URL=redis_server.url, CLOSESPIDER_ITEMCOUNT=60, CONCURRENT_REQUESTS_PER_DOMAIN=3)
    assert ({item["worker"] for item in crawl.items}, stat(log, "item_scraped_count") >= 60) == ({1, 2}, True)
    assert site.most_at_once == 3
    assert cli("runspider", "tea.py", "-O", "rest.json", "-s", f"FRONTIER_URL={redis_server.url}").returncode == 0
    assert sorted(crawl.paths + read_paths(cli.folder / "rest.json")) == paths
    assert {hit.headers["Cookie"] for hit in site.hits[1:]} == {"member=yes"}


def test_a_hosts_delay_holds_and_a_dead_workers_pages_come_once(crawl, site, redis_server):
    paths = grow_tree(site, 10)
    body = """
        if response.url.endswith("/4") and not self.os.path.exists("died"):
            open("died", "w").close()
            self.os._exit(3)
    """
    log = crawl(FOLLOW + body, FRONTIER_URL=redis_server.url, DOWNLOAD_DELAY=0.2, RANDOMIZE_DOWNLOAD_DELAY=False)
    assert (crawl.paths, stat(log, "workers/replaced"), stat(log, "finish_reason")) == (paths, 1, "finished")
    assert min(later.time - earlier.time for earlier, later in pairwise(site.hits)) > 0.1
