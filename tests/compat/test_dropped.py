"""What older Scrapy releases had, and the alias brings back."""

from hashlib import md5
from io import BytesIO

import pytest

from crawlframe import Request, Spider
from crawlframe.compat.dropped.components import InitSpider, OffsiteMiddleware
from crawlframe.compat.dropped.functions import (
    create_instance,
    md5sum,
    request_fingerprint,
    request_from_dict,
    request_to_dict,
    response_httprepr,
)
from crawlframe.crawler import Crawler
from crawlframe.http import Response
from crawlframe.settings import Settings
from tests.support.crawling import Follower, crawl, paths
from tests.support.site import links


def test_the_old_fingerprint_is_that_of_scrapy_2_11():
    assert request_fingerprint(Request("http://example.org/?b=2&a=1#x")) == "0570f8c5139b75bdb0b67cb04acf4a0332ea2214"
    post = Request("http://example.org/#x", method="POST", body="tea", headers={"X-B": ["1", "2"], "a": "3"})
    assert request_fingerprint(post, ["a", "X-B", "c"], True) == "3a0f6504d40d1d901d405511add90f2f99993cd1"


def test_a_request_goes_to_a_dict_and_back_with_a_positional_spider():
    spider = Follower("tea")
    request = request_from_dict(request_to_dict(Request("http://tea.test/", spider.parse, priority=3), spider), spider)
    assert (request.url, request.callback, request.priority) == ("http://tea.test/", spider.parse, 3)


def test_create_instance_takes_the_crawler_or_else_the_settings():
    class Both:
        from_crawler = staticmethod(lambda crawler, size: ("crawler", size))
        from_settings = staticmethod(lambda settings, size: (settings["TEA"], size))

    assert create_instance(Both, None, Crawler(Spider), 1) == ("crawler", 1)
    assert create_instance(Both, Settings({"TEA": "assam"}), None, size=2) == ("assam", 2)
    assert create_instance(dict, Settings(), None, size=3) == {"size": 3}
    with pytest.raises(ValueError, match="needs the settings or a crawler"):
        create_instance(Both, None, None)


class AsyncFollower(Follower):
    async def parse(self, response):
        for output in super().parse(response):
            yield output


@pytest.mark.parametrize("spider", [Follower, AsyncFollower])
async def test_the_offsite_spider_middleware_filters_what_callbacks_yield(site, other_site, spider):
    site["/"], site["/in"] = links("/in", other_site.url), "tea"
    settings = {"DOWNLOADER_MIDDLEWARES_BASE": {}, "SPIDER_MIDDLEWARES": {OffsiteMiddleware: 500}}
    result = await crawl(spider, settings, start_urls=[site / ""], allowed_domains=["127.0.0.1"])
    assert (paths(result), other_site.hits, result.stats["offsite/filtered"]) == (["/", "/in"], [], 1)


@pytest.mark.parametrize(
    "dupefilter",
    [
        """
        class Filter(RFPDupeFilter):
            def request_fingerprint(self, request):
                return super().request_fingerprint(request.replace(url=request.url.lower()))
        """,
        """
        class Filter(RFPDupeFilter):
            def request_seen(self, request):
                seen = request.url.lower() in self.fingerprints
                self.fingerprints.add(request.url.lower())
                if self.file:
                    self.file.write(request.url)
                return seen
        """,
        """
        class Filter(RFPDupeFilter):
            def request_seen(self, request):
                self.fingerprints.update([self.request_fingerprint(scrapy.Request("data:,ASSAM")), "spare"])
                self.fingerprints.remove("spare")
                return super().request_seen(request) and self.request_fingerprint(request) in list(self.fingerprints)
        """,
        """
        class Filter(BaseDupeFilter):
            def __init__(self, fold):
                self.fold, self.seen = fold, []
            @classmethod
            def from_settings(cls, settings):
                return cls(settings["FOLD"])
            def request_seen(self, request):
                self.seen.append(self.fold(request.url))
                return self.seen.count(self.seen[-1]) > 1
        """,
    ],
    ids=["request_fingerprint", "own keys", "shared seen set", "from_settings"],
)
def test_older_dupe_filters(aliased, dupefilter):
    done = aliased(f"""
        import scrapy
        from scrapy.dupefilters import BaseDupeFilter, RFPDupeFilter
        {dupefilter}
        class Tea(scrapy.Spider):
            def start_requests(self):
                return [scrapy.Request("data:," + name) for name in ("assam", "ASSAM", "oolong")]
            def parse(self, response):
                print(response.text)
        crawl(Tea, DUPEFILTER_CLASS=Filter, FOLD=str.lower)
    """)
    assert sorted(done.stdout.split()) == ["assam", "oolong"]


@pytest.mark.parametrize("before", ["", "import pydispatch.dispatcher\n"])
def test_receivers_that_are_connected_through_pydispatcher_are_called(aliased, before):
    code = """
        import scrapy
        from scrapy import signals
        from scrapy.signalmanager import dispatcher

        def early(item):
            print("early", item)
        def never():
            print("never")
        dispatcher.connect(early, signal=signals.item_passed)
        dispatcher.connect(never, signals.spider_opened, sender="someone else")

        class Tea(scrapy.Spider):
            def start_requests(self):
                dispatcher.connect(self.idle, signals.spider_idle, sender=self.crawler)
                dispatcher.connect(never, signals.spider_closed, sender="someone else")
                return []
            def idle(self, spider):
                dispatcher.disconnect(self.idle, signals.spider_idle, sender=self.crawler)
                self.crawler.engine.crawl(scrapy.Request("data:,tea"), spider)
                raise scrapy.exceptions.DontCloseSpider
            def parse(self, response):
                return {"tea": 1}
        crawl(Tea)
    """
    assert aliased(code, before).stdout == "early {'tea': 1}\n"


async def test_an_init_spider_starts_only_after_its_login(site):
    site.default = "tea"

    class LoggedIn(InitSpider, Follower):
        def init_request(self):
            return Request(site / "login", self.initialized)

    assert paths(await crawl(LoggedIn, start_urls=[site / "shop"])) == ["/shop"]
    assert site.paths == ["/login", "/shop"]


def test_a_file_is_hashed():
    assert md5sum(BytesIO(b"tea" * 50_000)) == md5(b"tea" * 50_000).hexdigest()


def test_a_retry_middleware_can_read_and_extend_the_exceptions_to_retry(aliased):
    done = aliased("""
        import scrapy
        from scrapy.downloadermiddlewares.retry import RetryMiddleware
        from scrapy.settings import Settings

        class Retry(RetryMiddleware):
            EXCEPTIONS_TO_RETRY = RetryMiddleware.EXCEPTIONS_TO_RETRY + (KeyError,)

        class Flaky:
            errors = [KeyError(), OSError()]
            def process_request(self, request, spider):
                if self.errors:
                    raise self.errors.pop()

        class Tea(scrapy.Spider):
            start_urls = ["data:,tea"]
            def parse(self, response):
                print(response.meta["retry_times"])

        crawl(Tea, DOWNLOADER_MIDDLEWARES={RetryMiddleware: None, Retry: 550, Flaky: 600})
        print(RetryMiddleware(Settings({"RETRY_EXCEPTIONS": [EOFError]})).EXCEPTIONS_TO_RETRY == (EOFError,))
    """)
    assert done.stdout.split() == ["2", "True"]


def test_a_response_is_shown_as_http():
    response = Response("http://tea.test/", 404, {"A": ["1", "2"]}, b"tea")
    assert response_httprepr(response) == b"HTTP/1.1 404 Not Found\r\nA: 1\r\nA: 2\r\n\r\ntea"
