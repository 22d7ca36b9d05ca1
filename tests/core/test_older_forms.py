"""Components in the forms of older Scrapy releases, which need no alias."""

import asyncio
from itertools import count, islice

import pytest
from twisted.internet.defer import succeed

from crawlframe import Request, Spider
from crawlframe.core.downloader.middleware import DownloaderMiddlewareManager
from crawlframe.http import Response
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware
from tests.support.crawling import crawl, fetch


class Numbers(Spider):
    numbers = range(5)

    def start_requests(self):
        return (Request(f"data:,{number}") for number in self.numbers)

    def parse(self, response):
        yield {"number": int(response.text), "start": response.meta["is_start_request"]}


class WaitingStart(Numbers):
    async def start(self):
        for request in self.start_requests():
            await asyncio.sleep(0)
            yield request


class WaitingStartRequests(Numbers):
    async def start_requests(self):
        await asyncio.sleep(0)
        return super().start_requests()


class FirstThreeRequests:
    def process_start_requests(self, start_requests, spider):
        assert spider.name == "test"
        return islice(start_requests, 3)


class FirstThree:
    def process_start(self, start):
        yield from islice(start, 3)


class Waits:
    async def process_start(self, start):
        async for request in start:
            await asyncio.sleep(0)
            yield request

    def process_start_requests(self, start_requests, spider):
        return []


async def numbers(spider, *middlewares, **arguments):
    """Crawl through the middlewares, of which the first is closest to the spider."""
    table = {middleware: 600 - at for at, middleware in enumerate(middlewares)}
    result = await crawl(spider, {"SPIDER_MIDDLEWARES": table}, **arguments)
    assert all(item["start"] for item in result.items)
    return sorted(item["number"] for item in result.items), result.reason


@pytest.mark.parametrize("plain", [FirstThreeRequests, FirstThree])
@pytest.mark.parametrize("spider", [Numbers, WaitingStartRequests])
async def test_a_plain_start_hook_reads_endless_start_requests_one_by_one(spider, plain):
    assert await numbers(spider, plain, numbers=count()) == ([0, 1, 2], "finished")


@pytest.mark.parametrize(
    "chain",
    [(WaitingStart, FirstThreeRequests), (Numbers, Waits, FirstThree), (WaitingStart, FirstThree, FirstThreeRequests)],
)
async def test_a_plain_start_hook_takes_a_source_that_waits(chain):
    assert await numbers(*chain) == ([0, 1, 2], "finished")


@pytest.mark.parametrize("spider", [Numbers, WaitingStart])
async def test_requests_before_an_error_get_through_a_plain_start_hook(spider, caplog):
    failing = (2 // (2 - number) for number in count())
    assert await numbers(spider, FirstThreeRequests, numbers=failing) == ([1, 2], "start_error")
    assert "ZeroDivisionError" in caplog.text


async def test_the_older_start_hook_runs_beside_an_inherited_filter():
    class Both(FirstThreeRequests, BaseSpiderMiddleware):
        def get_processed_request(self, request, response):
            return None if request.url.endswith("1") else request

    assert await numbers(Numbers, Both) == ([0, 2, 3], "finished")


async def test_a_start_hook_that_returns_nothing_is_named(caplog):
    class Forgetful:
        def process_start_requests(self, start_requests, spider):
            pass

    assert await numbers(Numbers, Forgetful) == ([], "start_error")
    assert "Forgetful.process_start_requests must return or yield" in caplog.text


async def test_from_settings_builds_a_component_that_has_no_from_crawler():
    class Old:
        def __init__(self, source):
            self.source = source

        @classmethod
        def from_settings(cls, settings):
            return cls(settings["TEA"])

    class New(Old):
        from_crawler = classmethod(lambda cls, crawler: cls("crawler"))

    class Forgetful(Old):
        from_settings = classmethod(lambda cls, settings: None)

    crawler = (await fetch(EXTENSIONS={Old: 1, New: 2}, TEA="assam")).crawler
    assert (crawler.get_extension(Old).source, crawler.get_extension(New).source) == ("assam", "crawler")
    with pytest.raises(TypeError, match=r"Forgetful\.from_settings returned None"):
        await fetch(EXTENSIONS={Forgetful: 1})


async def test_the_downloader_chain_can_be_driven_with_deferreds_and_a_spider():
    class Flagger:
        def process_response(self, request, response):
            return response.replace(flags=["seen"])

    def download(request, spider):
        return succeed(Response(request.url, body=spider.name.encode()))

    response = await DownloaderMiddlewareManager(Flagger()).download(download, Request("data:,"), Spider("tea"))
    assert (response.body, response.flags) == (b"tea", ["seen"])
