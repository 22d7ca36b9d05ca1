"""`--workers` on a quick host, where each worker is sent requests ahead of their permits."""

import random
import threading

import pytest

from tests.support.jobs import grow_tree
from tests.support.site import Page, links, redirect
from tests.workers.support import BOTH_UP, FOLLOW, SHARED, crawl, slow_tree, stat

__all__ = ["crawl"]

# A host counts as quick after its first pages, however busy this machine is.
QUICK = """
    __import__("importlib").import_module("crawlframe.workers.local.spares").QUICK_SECONDS = 1000
    custom_settings = {"ITEM_PIPELINES": {"gauge.Gauge": 1}}
"""
GAUGE = """
class Gauge:
    count = 0

    def process_item(self, item, spider):
        self.count += 1
        stats = spider.crawler.stats
        stats.max_value("most_with_workers", stats.get_value("scheduler/dequeued") - self.count)
        return item
"""


@pytest.fixture(autouse=True)
def gauge(cli):
    cli.write("gauge.py", GAUGE)


@pytest.mark.parametrize("settings", [{}, {"JOBDIR": "job"}, {"HTTPCACHE_ENABLED": True}])
def test_a_few_requests_go_ahead_and_the_hosts_limit_holds(crawl, site, settings):
    paths = slow_tree(site, 400, 0.005)
    for _ in range(2 if "HTTPCACHE_ENABLED" in settings else 1):
        log = crawl(QUICK + SHARED, CONCURRENT_REQUESTS_PER_DOMAIN=4, **settings)
        assert (crawl.paths, {item["worker"] for item in crawl.items}) == (paths, {1, 2})
        assert 12 < stat(log, "most_with_workers") <= 2 * (12 + 4)
    assert (sorted(site.paths), site.most_at_once <= 4) == (paths, True)


def test_the_limit_of_all_hosts_holds(crawl, site):
    site["/0"] = links(*range(1, 500))
    site.default = Page(seconds=0.005)
    body = """
    def parse(self, response):
        yield {"path": response.url}
        for number, link in enumerate(response.css("a")):
            yield response.follow(link, meta={"download_slot": "busy" if number % 9 else str(number % 4)})
    """
    crawl(QUICK + BOTH_UP + body, CONCURRENT_REQUESTS=5, CONCURRENT_REQUESTS_PER_DOMAIN=4)
    assert (len(set(crawl.paths)), len(site.paths), site.most_at_once <= 5) == (500, 500, True)


def test_one_request_at_a_time_keeps_the_order_of_one_process(crawl, site):
    grow_tree(site, 150)
    crawl(QUICK + FOLLOW, "--workers", "1", CONCURRENT_REQUESTS_PER_DOMAIN=1)
    crawl(QUICK + FOLLOW, CONCURRENT_REQUESTS_PER_DOMAIN=1)
    assert site.paths[150:] == site.paths[:150]


@pytest.mark.parametrize("limit", ["CLOSESPIDER_ITEMCOUNT", "CLOSESPIDER_PAGECOUNT"])
def test_a_limit_is_passed_only_by_the_requests_under_way(crawl, site, limit):
    site["/0"], site.default = links(*range(1, 300)), Page(seconds=0.002)
    crawl(QUICK + SHARED, CONCURRENT_REQUESTS_PER_DOMAIN=2, **{limit: 150})
    assert 150 <= len(site.paths) <= 156


def test_requests_that_went_ahead_wait_out_a_back_off(crawl, site):
    site["/0"], site.default = links(*range(1, 300)), Page(seconds=0.02)
    site["/150"] = [Page(status=429, headers={"Retry-After": 2}), ""]
    named = "    user_agent = property(lambda self: str(self.crawler.worker))"
    crawl(QUICK + named + SHARED, CONCURRENT_REQUESTS_PER_DOMAIN=2)
    assert (len(set(crawl.paths)), len(crawl.paths), len(site.paths)) == (300, 300, 301)
    refused = site.hits[site.paths.index("/150")]
    early = [hit.headers["User-Agent"] for hit in site.hits if 0 < hit.time - refused.time < 1.9]
    assert refused.headers["User-Agent"] in ("1", "2")
    assert early.count(refused.headers["User-Agent"]) <= 2  # the other worker goes on until it is told


def test_no_request_waits_for_a_download_that_hangs(crawl, site):
    site["/0"] = links(*range(1, 300))
    all_asked = threading.Event()
    early = []

    def page(hit):
        if len(site.hits) >= 300:
            all_asked.set()
        if hit.path == "/150":
            early.append(all_asked.wait(30))
        return ""

    site.default = page
    crawl(QUICK + SHARED, CONCURRENT_REQUESTS_PER_DOMAIN=2)
    assert (early, len(crawl.items)) == ([True], 300)


def test_a_worker_that_is_late_gets_its_share(crawl, site):
    site["/0"] = links(*range(1, 100))
    body = """
    @classmethod
    def from_crawler(cls, crawler):
        while crawler.worker == 2 and not cls.os.path.exists("under way"):
            __import__("time").sleep(0.02)
        cls.announce = staticmethod(lambda: crawler.stats.inc_value(f"up/{crawler.worker}"))
        crawler.signals.connect(cls.announce, __import__("crawlframe").signals.spider_opened)
        return super().from_crawler(crawler)

    def parse(self, response):
        yield {"path": response.url}
        yield from response.follow_all(css="a")
        stats = self.crawler.stats
        stats.inc_value(f"pages/{self.crawler.worker}")
        if stats.get_value("item_scraped_count", 0) > 150:
            open("under way", "w").close()
        stats.inc_value("with_both", stats.get_value("up/2", 0))
        if stats.get_value("with_both") > 400:
            raise __import__("crawlframe").exceptions.CloseSpider
    """
    site.default = lambda hit: Page(links(int(hit.path[1:]) + 99), seconds=0.005)
    assert stat(crawl(QUICK + body), "pages/2") > 50


@pytest.mark.parametrize(
    "event",
    ["self.os.kill(self.os.getpid(), self.signal.SIGKILL)", "self.crawler.engine.close_spider(reason='shutdown')"],
)
def test_a_job_loses_nothing_when_a_worker_with_spares_dies_or_stops(crawl, site, cli, event):
    paths = grow_tree(site, 400)
    body = f"""
        if self.crawler.stats.get_value("item_scraped_count", 0) > 150 and not self.os.path.exists("happened"):
            open("happened", "w").close()
            {event}
    """
    first = cli(*crawl.arguments(QUICK + SHARED + body, JOBDIR="job"))
    assert ((cli.folder / "happened").exists(), stat(first.stderr, "most_with_workers") > 16) == (True, True)
    if "shutdown" in event:
        assert len(site.paths) < 400
        crawl(QUICK + FOLLOW, JOBDIR="job")
    assert crawl.paths == paths


DETOURS = """
from crawlframe.exceptions import IgnoreRequest
from crawlframe.http import HtmlResponse


class Detours:
    async def process_request(self, request, spider):
        kind = request.url.rpartition("?")[2]
        if kind == "answered":
            return HtmlResponse(request.url)
        if kind == "ignored":
            raise IgnoreRequest
        if kind == "token-first":
            await self.token(request, spider)
        if kind == "paced":
            slot = spider.crawler.engine.downloader.slot("127.0.0.1")
            slot.delay = 0 if slot.delay else 0.001

    async def process_response(self, request, response, spider):
        if request.url.endswith("token-after"):
            await self.token(request, spider)
        return response

    def token(self, request, spider):
        return spider.crawler.engine.download_async(request.replace(url=spider.start_urls[0][:-1] + "token"))
"""


@pytest.mark.parametrize("seed", range(3))
def test_each_page_comes_once_whatever_detours_its_request_takes(crawl, site, cli, seed):
    chance = random.Random(seed)
    detours = ["answered", "ignored", "token-first", "token-after", "paced", "retried", "moved", "slow"]
    paths = [f"/{number}?{chance.choice(detours) if chance.random() < 0.15 else 'plain'}" for number in range(1, 600)]
    site["/0"], site.default = links(*paths), Page(seconds=0.002)
    for path in paths:
        special = {"retried": [Page(status=503), ""], "moved": redirect(f"{path}-here"), "slow": Page(seconds=0.05)}
        site[path] = special.get(path.partition("?")[2], site.default)
    cli.write("detours.py", DETOURS)
    limit = chance.randrange(2, 7)
    crawl(QUICK + SHARED, DOWNLOADER_MIDDLEWARES='{"detours.Detours": 1}', CONCURRENT_REQUESTS_PER_DOMAIN=limit)
    expected = ["/0", *(path.replace("moved", "moved-here") for path in paths if not path.endswith("ignored"))]
    assert (crawl.paths, site.most_at_once <= limit) == (sorted(expected), True)
    assert site.paths.count("/token") == sum("token" in path for path in paths)
