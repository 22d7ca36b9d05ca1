"""Downloads share a timer, and each still has its own timeout."""

import threading

from crawlframe import Request, Spider
from crawlframe.exceptions import DownloadTimeoutError
from tests.support.crawling import crawl
from tests.support.site import Page


async def test_each_download_ends_at_its_own_timeout_whatever_the_others_have(site):
    released = threading.Event()
    site["/quick"] = Page("quick")
    for name in ("patient", "second", "first"):
        site[f"/{name}"] = Page("late", until=released)

    class Impatient(Spider):
        async def start(self):
            for name, seconds in {"patient": 30, "second": 0.6, "quick": 20, "first": 0.1}.items():
                yield Request(site / name, meta={"download_timeout": seconds}, errback=self.failed)

        def parse(self, response):
            yield {"got": response.text}

        def failed(self, failure):
            assert failure.check(DownloadTimeoutError)
            if failure.request.url.endswith("second"):
                released.set()
            yield {"timed out": failure.request.url.rpartition("/")[2]}

    items = (await crawl(Impatient, {"RETRY_ENABLED": False})).items
    items.remove({"got": "quick"})
    assert items == [{"timed out": "first"}, {"timed out": "second"}, {"got": "late"}]
