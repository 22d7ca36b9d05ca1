from crawlframe import Request, Spider, signals
from tests.support.crawling import crawl
from tests.support.ports import unused_port
from tests.support.site import Page


async def test_each_request_that_fails_is_announced_once(site):
    site["/ok"] = site["/raises"] = site["/raises-late"] = "tea"
    site["/flaky"] = [Page(status=503), "tea"]

    class Failing(Spider):
        allowed_domains = ["127.0.0.1"]

        async def start(self):
            yield Request(site / "ok")
            yield Request(site / "flaky")
            yield Request("http://127.0.0.2/offsite")
            yield Request(site / "missing")
            yield Request(site / "passed-on", errback=lambda failure: 1 / 0)
            yield Request(site / "raises", lambda response: {}["key"])
            yield Request(site / "raises-late", lambda response: (int(text) for text in "x"))
            yield Request(f"http://127.0.0.1:{unused_port()}/refused")

        def parse(self, response):
            return None

    heard = []

    def failed(request, error):
        heard.append((request.url.rpartition("/")[2], type(error).__name__))

    await crawl(Failing, receivers={signals.request_failed: failed})
    assert sorted(heard) == [
        ("missing", "HttpError"),
        ("passed-on", "HttpError"),
        ("raises", "KeyError"),
        ("raises-late", "ValueError"),
        ("refused", "DownloadConnectionRefusedError"),
    ]
