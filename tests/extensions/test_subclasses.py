"""The steps of the built-in extensions that subclasses know by name."""

from crawlframe import Request
from crawlframe.extensions.closespider import CloseSpider
from crawlframe.extensions.httpcache import RFC2616Policy
from crawlframe.extensions.throttle import AutoThrottle
from crawlframe.http import Response
from crawlframe.settings import Settings
from tests.support.crawling import Yielder, crawl, fetch


async def test_a_limit_can_count_only_some_items():
    class OnlyTea(CloseSpider):
        def item_scraped(self, item, spider):
            if item["is_tea"]:
                super().item_scraped(item, spider)

    settings = {"EXTENSIONS": {CloseSpider: None, OnlyTea: 0}, "CLOSESPIDER_ITEMCOUNT": 2}
    results = [await crawl(Yielder, settings, outputs=[{"is_tea": True}, {"is_tea": second}]) for second in (0, 1)]
    assert [result.reason for result in results] == ["finished", "closespider_itemcount"]


async def test_a_throttle_can_take_its_bounds_from_the_spider(site):
    site.default = "tea"

    class PerSpider(AutoThrottle):
        def _min_delay(self, spider):
            return spider.least

        def _max_delay(self):
            return 0

    extensions = {AutoThrottle: None, PerSpider: 0}
    result = await fetch(site.url, spider={"least": 7}, EXTENSIONS=extensions, AUTOTHROTTLE_ENABLED=True)
    assert result.crawler.engine.downloader.slots["127.0.0.1"].delay == 7


def test_a_cache_policy_can_set_the_lifetime():
    class Patient(RFC2616Policy):
        def _compute_freshness_lifetime(self, response, request, now):
            return 100 * self._get_max_age(self._parse_cachecontrol(response))

    cached = Response("http://tea.test/", headers={"Cache-Control": "max-age=1", "Age": "50"})
    answers = [
        cls(Settings()).is_cached_response_fresh(cached, Request(cached.url)) for cls in (RFC2616Policy, Patient)
    ]
    assert answers == [False, True]
