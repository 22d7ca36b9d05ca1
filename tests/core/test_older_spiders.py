"""What spiders that were written for older Scrapy releases expect of the engine."""

import pickle
import socket

import pytest
from twisted.internet import defer, error

from crawlframe import Request, Spider, signals
from tests.support.crawling import Follower, crawl, fetch, paths
from tests.support.site import Page


class Paged(Follower):
    def start_requests(self):
        yield Request(f"{self.site}/{self.start}")


class PagedFromThree(Paged):
    start = 3


class PagedInStart(Follower):
    async def start(self):
        yield Request(f"{self.site}/{self.start}")


@pytest.mark.parametrize(
    ("spider", "arguments"), [(Paged, {"start": "3"}), (PagedFromThree, {}), (PagedInStart, {"start": "3"})]
)
async def test_start_may_be_the_name_of_an_argument(site, spider, arguments):
    site.default = "tea"
    assert paths(await crawl(spider, site=site.url, **arguments)) == ["/3"]


async def test_start_may_be_the_name_of_a_callback(site):
    site.default = "tea"

    class Tea(Spider):
        def start_requests(self):
            yield Request(site.url, self.start)

        def start(self, response):
            yield {"text": response.text}

    assert (await crawl(Tea)).items == [{"text": "tea"}]


async def test_an_errback_can_check_for_twisted_s_errors(site, names):
    site["/slow"], site["/big"] = Page(seconds=60), "tea" * 10
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = await fetch(
            "http://nowhere.test/",
            f"http://127.0.0.1:{deaf.getsockname()[1]}/",
            Request(site / "slow", meta={"download_timeout": 0.05}),
            Request(site / "big", meta={"download_maxsize": 5}),
            RETRY_ENABLED=False,
        )
    kinds = [error.DNSLookupError, error.ConnectionRefusedError, error.TimeoutError, defer.CancelledError]
    assert [[kind for kind in kinds if isinstance(each, kind)] for each in result.errors] == [[kind] for kind in kinds]
    assert str(result.errors[0]) == "DNS has no address for nowhere.test"
    assert [str(pickle.loads(pickle.dumps(each))) for each in result.errors] == list(map(str, result.errors))


async def test_retry_exceptions_may_name_twisted_s_errors(site):
    site["/slow"] = Page(seconds=60)
    request = Request(site / "slow", meta={"download_timeout": 0.05})
    result = await fetch(request, RETRY_EXCEPTIONS=["twisted.internet.error.TimeoutError"], RETRY_TIMES=1)
    assert result.stats["retry/count"] == 1


async def test_schedule_takes_the_spider(site):
    site.default = "tea"

    def add(spider):
        spider.crawler.engine.schedule(Request(site / "added"), spider)

    assert paths(await crawl(Follower, receivers={signals.spider_opened: add})) == ["/added"]
