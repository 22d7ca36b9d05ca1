from crawlframe import Spider
from crawlframe.utils.engine import get_engine_status, print_engine_status
from tests.support.crawling import crawl


class Watcher(Spider):
    start_urls = ["data:,a", "data:,b"]

    def parse(self, response):
        print_engine_status(self.crawler.engine)
        yield dict(get_engine_status(self.crawler.engine))


async def test_the_status_says_what_is_under_way(capsys):
    result = await crawl(Watcher, {"CONCURRENT_REQUESTS": 1})
    first = result.items[0]
    assert 0 <= first.pop("time()-engine.start_time") < 60
    assert first == {
        "engine.state": "RUNNING",
        "engine.paused": False,
        "engine.spider.name": "test",
        "engine.spider_is_idle()": False,
        "len(engine.scheduler)": 1,
        "len(engine.downloader.active)": 0,
        "engine.scraper.is_idle()": False,
        "len(engine.scraper.slot.active)": 1,
        "engine.scraper.slot.active_size": 1024,
        "engine.scraper.slot.itemproc_size": 0,
        "engine.scraper.slot.needs_backout()": False,
    }
    assert dict(get_engine_status(result.crawler.engine))["len(engine.scraper.slot.active)"] == 0
    assert ["engine.spider.name", ":", "test"] in [line.split() for line in capsys.readouterr().out.splitlines()]


async def test_a_value_that_a_component_cannot_give_is_its_error():
    class Uncounted:
        queue = []

        def enqueue_request(self, request):
            self.queue.append(request)
            return True

        def next_request(self):
            return self.queue.pop() if self.queue else None

        def has_pending_requests(self):
            return bool(self.queue)

    result = await crawl(Watcher, {"SCHEDULER": Uncounted})
    assert result.items[0]["len(engine.scheduler)"] == "TypeError: object of type 'Uncounted' has no len()"
