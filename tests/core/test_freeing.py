"""A response is freed when its work ends, whatever went wrong: a large one holds memory or an open file."""

import gc
import logging
import weakref

import pytest

from crawlframe import Request, Spider, signals
from crawlframe.exceptions import IgnoreRequest
from tests.support.crawling import Yielder, crawl
from tests.support.site import Page


class Faulty(Spider):
    callback = "parse"
    errback = None

    async def start(self):
        yield Request(self.url, getattr(self, self.callback), errback=self.errback and getattr(self, self.errback))

    def parse(self, response):
        yield {}

    def raises(self, source):
        raise KeyError("tea")

    def yields_and_raises(self, source):
        yield {}
        raise KeyError("tea")

    async def awaits_and_raises(self, source):
        raise KeyError("tea")

    async def streams_and_raises(self, source):
        yield {}
        raise KeyError("tea")

    def handles(self, failure):
        return []

    def passes_on(self, failure):
        return failure

    def traps(self, failure):
        failure.trap(KeyError)


class Refusing:
    def process_response(self, request, response):
        raise IgnoreRequest


class Breaking:
    def process_item(self, item):
        raise KeyError("tea")


class Recovering:
    def process_spider_exception(self, response, exception):
        return []


RAISERS = ["raises", "yields_and_raises", "awaits_and_raises", "streams_and_raises"]
ERRBACKS = [None, "handles", "passes_on", "traps", *RAISERS]


@pytest.fixture
def no_collector():
    gc.disable()
    logging.disable()  # pytest keeps each record, with its traceback
    yield
    logging.disable(logging.NOTSET)
    gc.enable()


@pytest.mark.parametrize(
    ("status", "settings", "arguments"),
    [
        *((200, {}, {"callback": name}) for name in RAISERS),
        *((200, {"SPIDER_MIDDLEWARES": {Recovering: 1}}, {"callback": name}) for name in RAISERS),
        *((404, {}, {"errback": name}) for name in ERRBACKS),
        *((200, {"DOWNLOADER_MIDDLEWARES": {Refusing: 1}}, {"errback": name}) for name in ERRBACKS),
        (200, {"ITEM_PIPELINES": {Breaking: 1}}, {}),
        (403, {"BLOCKED_ENABLED": True, "BLOCKED_RETRY_TIMES": 0}, {}),
        (404, {"JOBDIR": "job"}, {}),
    ],
)
@pytest.mark.usefixtures("no_collector")
async def test_a_failed_response_needs_no_garbage_collection(site, monkeypatch, tmp_path, status, settings, arguments):
    monkeypatch.chdir(tmp_path)
    site["/"], responses, alive = Page("tea", status), [], []
    receivers = {
        signals.response_downloaded: lambda response: responses.append(weakref.ref(response)),
        signals.spider_closed: lambda: alive.extend(each() is not None for each in responses),
    }
    await crawl(Faulty, settings, receivers=receivers, url=site.url, **arguments)
    assert alive == [False]


async def test_a_failure_that_the_spider_keeps_still_tells_where_it_came_from(site):
    kept = []
    await crawl(Yielder, {"DOWNLOADER_MIDDLEWARES": {Refusing: 1}}, outputs=[Request(site.url, errback=kept.append)])
    assert "in process_response" in kept[0].getTraceback()
