"""The contract of a coordinator: with each back end, and each pair of them, a crawl gives the same result."""

import json
from collections import Counter

import pytest

from tests.support.jobs import read_items
from tests.support.servers import redis_server, redis_servers
from tests.support.site import Page, links, redirect

__all__ = ["redis_server", "redis_servers"]

SPIDER = """
from crawlframe import Request, Spider, signals


class Tea(Spider):
    name = "tea"
    custom_settings = {"CONCURRENT_REQUESTS_PER_DOMAIN": 2, "RETRY_FIRST_WAIT": 0}
    has_been_idle = False

    async def start(self):
        self.crawler.signals.connect(self.idle, signals.spider_idle)
        yield {"got": "start item"}
        yield Request(self.site + "/")

    def parse(self, response):
        self.token = "t"
        for link in response.css("a"):
            yield response.follow(link, self.page, errback=self.failed, cb_kwargs={"way": ["link"]})
        yield from (response.follow("/twice", self.page, cb_kwargs={"way": []}, dont_filter=True) for _ in range(2))

    async def page(self, response, way):
        yield {"got": " ".join([response.url.removeprefix(self.site), *way, self.token])}
        if await self.crawler.engine.claims.take(b"prize"):
            yield {"got": "prize"}
        yield response.follow("/memory", lambda response: {"got": "unserializable"})
        yield response.follow("/")

    def failed(self, failure):
        yield {"got": f"errback {failure.value.response.status}"}

    def idle(self):
        if not self.has_been_idle:
            self.has_been_idle = True
            self.crawler.engine.crawl(Request("data:,", self.last))

    def last(self, response):
        yield {"got": "after idle"}
"""
PAGES = ("/a link t", "/b link t", "/moved link t", "/flaky link t", "/twice t", "/twice t")
EXPECTED = Counter([*PAGES, "start item", "prize", "unserializable", "errback 403", "after idle"])


@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.parametrize("store", ["", "JOBDIR", "FRONTIER_URL"])
def test_leases_children_claims_permits_and_the_end_work_alike(cli, site, request, store, workers):
    site["/"], site.default = links("/a", "/a", "/b", "/old", "/flaky", "/forbidden"), Page("", seconds=0.03)
    site["/old"], site["/flaky"], site["/forbidden"] = redirect("/moved"), [Page(status=500), ""], Page(status=403)
    cli.write("tea.py", SPIDER)
    place = request.getfixturevalue("redis_server").url if store == "FRONTIER_URL" else "job"
    options = ["--workers", workers, "-a", f"site={site.url}", *([f"--set={store}={place}"] if store else [])]
    done = cli("runspider", "tea.py", "-O", "items.jsonl", "--report", "report.json", "-sBLOCKED_ENABLED=0", *options)
    assert done.returncode == 0, done.stderr
    assert Counter(item["got"] for item in read_items(cli.folder / "items.jsonl")) == EXPECTED
    report = json.loads(cli.read("report.json"))
    assert (report["items"], report["errors"], len(site.hits), site.most_at_once) == (11, 1, 11, 2)
