"""Links that were seen are only counted, unless the user's code could tell."""

import functools
import random

import pytest

from crawlframe import Request, signals
from crawlframe.core.scheduler import Scheduler
from crawlframe.dupefilters import RFPDupeFilter
from crawlframe.linkextractors import LinkExtractor
from crawlframe.spidermiddlewares.depth import DepthMiddleware
from crawlframe.spidermiddlewares.referer import UnsafeUrlPolicy
from crawlframe.spiders import CrawlSpider, Rule
from tests.support.crawling import crawl
from tests.support.site import links

ONE_BY_ONE = {"CONCURRENT_REQUESTS": 1, "JOBDIR_CHECKPOINT_INTERVAL": 60}
COUNTS = ("dupefilter/", "depth/", "offsite/", "urllength/", "request_depth", "scheduler/", "item_scraped")


class Teas(CrawlSpider):
    allowed_domains = ["127.0.0.1"]
    rules = [Rule(LinkExtractor(allow="/1"), "page", follow=True), Rule()]

    def page(self, response):
        yield {"url": response.url, "depth": response.meta["depth"]}


class Watcher:
    def process_spider_output(self, response, result):
        yield from result


@pytest.fixture
def start(site):
    dice = random.Random(1)
    ends = ["", "", "#a", "#b", "#" + "c" * 40, "?b=1&a=2", "?a=2&b=1"]
    targets = [f"/{number}{end}" for number in range(12) for end in ends] + ["http://elsewhere.invalid/"] * 5
    pages = {f"/{number}": links(*dice.choices(targets, k=12)) for number in range(12)}
    site.default = lambda hit: pages[hit.path.partition("?")[0]]
    return [site / 0]


@pytest.fixture
def made(monkeypatch):
    """The URLs of the requests that rules make."""
    urls = []
    monkeypatch.setattr(
        "crawlframe.spiders.crawl.Request", lambda url, *a, **k: urls.append(url) or Request(url, *a, **k)
    )
    return urls


@pytest.mark.parametrize("settings", [{}, {"DEPTH_LIMIT": 2}, {"URLLENGTH_LIMIT": 50}, {"JOBDIR": True}], ids=str)
async def test_the_shortcut_changes_no_item_and_no_count(start, made, settings, tmp_path, monkeypatch):
    monkeypatch.setattr("crawlframe.core.scraper.FIRST_TURN_SECONDS", 60)  # so that both crawls go in the same order

    async def outcome(name, middlewares):
        job = {"JOBDIR": str(tmp_path / name)} if "JOBDIR" in settings else {}
        result = await crawl(Teas, ONE_BY_ONE | settings | job | {"SPIDER_MIDDLEWARES": middlewares}, start_urls=start)
        return result.items, {key: value for key, value in result.stats.items() if key.startswith(COUNTS)}

    watched = await outcome("watched", {Watcher: 500})
    every_request = len(made)
    made.clear()
    assert await outcome("short", {}) == watched
    assert len(made) < every_request


class Builder(Teas):
    def _build_request(self, rule_index, link):
        return super()._build_request(rule_index, link)


class Processor(Teas):
    rules = [Rule(process_request=lambda request, response: request)]


class OwnFilter(RFPDupeFilter):
    pass


class OwnPolicy(UnsafeUrlPolicy):
    pass


def count_every_request(made, stats):
    assert stats["dupefilter/filtered"] > 20
    assert len(made) == stats["scheduler/enqueued"] - 1 + stats["dupefilter/filtered"] + stats["offsite/filtered"]


@pytest.mark.parametrize(
    ("spider", "settings", "signal"),
    [
        (Builder, {}, None),
        (Processor, {}, None),
        (Teas, {"DUPEFILTER_CLASS": OwnFilter}, None),
        (Teas, {"REFERRER_POLICY": OwnPolicy}, None),
        (Teas, {"DUPEFILTER_DEBUG": True}, None),
        (Teas, {"DEPTH_STATS_VERBOSE": True}, None),
        (Teas, {}, signals.request_scheduled),
        (Teas, {}, signals.request_dropped),
    ],
)
async def test_whoever_could_tell_gets_every_request(start, made, spider, settings, signal):
    stats = (await crawl(spider, settings, receivers=signal and {signal: lambda: None}, start_urls=start)).stats
    count_every_request(made, stats)


@pytest.mark.parametrize(
    ("cls", "name"),
    [
        (RFPDupeFilter, "request_seen"),
        (Scheduler, "enqueue_request"),
        (DepthMiddleware, "get_processed_request"),
        (CrawlSpider, "_build_request"),
    ],
)
async def test_a_patch_gets_every_request(start, made, cls, name, monkeypatch):
    method = getattr(cls, name)
    monkeypatch.setattr(cls, name, functools.wraps(method)(lambda *args: method(*args)))
    count_every_request(made, (await crawl(Teas, start_urls=start)).stats)


@pytest.mark.parametrize("how", ["_parse", "_parse_response"])
async def test_a_callback_that_applies_the_rules_itself_gets_every_request(site, how):
    class Mapper(CrawlSpider):
        rules = [Rule(callback="page")]

        def page(self, response):
            for request in self._parse(response) if how == "_parse" else self._parse_response(response, None, {}):
                yield request
                yield {"link": request.url}

    site.default = lambda hit: links("/a", "/b", "/c")
    assert len((await crawl(Mapper, start_urls=[site.url])).items) == 9


async def test_an_offsite_link_is_offsite_even_if_its_page_was_fetched(site, other_site):
    class Guest(Teas):
        rules = [Rule()]

        def parse_start_url(self, response):
            yield Request(other_site / "x", meta={"allow_offsite": True}, callback=self.page)

    site.default, other_site["/x"] = lambda hit: links("/a", "/b", other_site / "x"), "tea"
    stats = (await crawl(Guest, start_urls=[site.url])).stats
    assert (stats["offsite/filtered"], stats["dupefilter/filtered"]) == (3, 4)


async def test_a_receiver_that_connects_during_the_crawl_hears_of_every_later_link(site):
    heard = []

    class Late(CrawlSpider):
        rules = [Rule(callback="page", follow=True)]

        def page(self, response):
            if response.url.endswith("/last"):
                self.crawler.signals.connect(lambda request: heard.append(request.url), signals.request_scheduled)

    site["/"], site["/a"], site["/b"], site["/last"] = links("a"), links("a", "b"), links("a", "last"), links("a", "b")
    await crawl(Late, start_urls=[site.url])
    assert heard == [site / "a", site / "b"]
