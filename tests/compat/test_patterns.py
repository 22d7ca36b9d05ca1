"""Patterns of real Scrapy projects, which hold with or without the alias."""

from unittest.mock import MagicMock

from crawlframe import Request, Spider
from crawlframe.extensions.closespider import CloseSpider
from crawlframe.extensions.logstats import LogStats
from crawlframe.frontier.codec import Codec
from crawlframe.frontier.hops import end_exemption, exempt_once
from crawlframe.frontier.safecodec import SafeCodec
from crawlframe.signalmanager import SignalManager
from crawlframe.spiders import SitemapSpider
from crawlframe.utils.test import get_crawler
from tests.support.crawling import Follower, Yielder, crawl, path_of, paths
from tests.support.site import Page, redirect

NO_WAIT = {"RETRY_FIRST_WAIT": 0}


async def test_a_sitemap_spider_s_start_wins_over_that_of_a_later_base(site):
    site["/map.txt"], site["/tea"] = site / "tea", "<p>"

    class Api(Follower):
        async def start(self):
            yield {"path": "of the base"}

    class Both(SitemapSpider, Api):
        sitemap_urls = [site / "map.txt"]

    assert paths(await crawl(Both)) == ["/tea"]


async def test_the_meta_of_a_retried_page_can_be_passed_on(site):
    site["/"], site["/flaky"], site["/away"] = "<p>", [Page(status=503), "<p>"], redirect("/")

    class Copier(Spider):
        async def start(self):
            yield Request(site / "", lambda response: response.follow("/flaky"))

        def parse(self, response):
            yield {"path": path_of(response), "private": [key for key in response.meta if key.startswith("_")]}
            if path_of(response) == "/flaky":
                yield response.follow("/away", meta=response.meta, dont_filter=True)

    assert (await crawl(Copier, NO_WAIT)).items == [{"path": "/flaky", "private": []}, {"path": "/", "private": []}]


async def test_a_redirect_after_two_retries_is_still_filtered_in_a_job(site, tmp_path):
    site["/"], site["/flaky"] = '<a href="/flaky">.</a>', [Page(status=503), Page(status=503), redirect("/")]

    class Filtered(Follower):
        async def start(self):
            yield Request(site / "")

    assert paths(await crawl(Filtered, {**NO_WAIT, "JOBDIR": tmp_path})) == ["/"]
    assert site.paths == ["/", "/flaky", "/flaky", "/flaky"]


def test_a_stored_retry_is_exempt_for_one_hop_as_either_release_marks_it():
    exempt_once(now := Request("http://shop.test/"))
    before = Request("http://shop.test/", dont_filter=True, meta={"_dont_filter_once": True})
    for codec in (Codec(None), SafeCodec(None)):
        for retry in (codec.decode(codec.encode(each)) for each in (now, before)):
            end_exemption(redirected := retry.copy(), retry)
            assert (retry.dont_filter, redirected.dont_filter, redirected.meta) == (True, False, {})


def test_a_crawl_of_a_few_seconds_has_rates():
    crawler = get_crawler()
    crawler.stats.set_stats({"elapsed_time_seconds": 3, "response_received_count": 5, "item_scraped_count": 1})
    LogStats.from_crawler(crawler).spider_closed(Spider("tea"), "finished")
    assert [crawler.stats.get_value(f"{what}_per_minute") for what in ("responses", "items")] == [100, 20]


async def test_a_subclass_of_an_extension_hears_of_the_spider_by_its_base_s_hooks():
    heard = []

    class Closer(CloseSpider):
        def spider_opened(self, spider):
            heard.append(super().spider_opened(spider) or "opened")

        def spider_closed(self, spider):
            heard.append(super().spider_closed(spider) or "closed")

    await crawl(Yielder, {"EXTENSIONS": {CloseSpider: None, Closer: 0}, "CLOSESPIDER_TIMEOUT": 60}, outputs=[])
    assert heard == ["opened", "closed"]


def test_a_mock_of_a_function_can_receive_a_signal():
    signals, receiver = SignalManager(), MagicMock(spec=lambda: None)
    signals.connect(receiver, "boiled")
    signals.send_catch_log("boiled", cups=2)
    assert receiver.call_count == 1
