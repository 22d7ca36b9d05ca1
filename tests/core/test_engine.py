import asyncio
import itertools
import threading

import pytest
from twisted.internet import reactor, task

from crawlframe import Request, Spider, signals
from crawlframe.core.engine import ExecutionEngine
from crawlframe.core.scheduler import Scheduler
from crawlframe.exceptions import CloseSpider, DontCloseSpider, IgnoreRequest
from tests.support.crawling import Follower, Yielder, crawl, fetch, path_of, paths
from tests.support.ports import unused_port
from tests.support.site import Page, links, redirect

ONE_AT_A_TIME = {"CONCURRENT_REQUESTS": 1}


async def test_a_site_is_crawled_once_and_counted(site):
    site["/"], site["/a"], site["/b"] = links("a", "b", "a#x", "gone"), links("b", "a"), links("a")
    result = await crawl(Follower, start_urls=[site.url])
    assert sorted(paths(result)) == ["/", "/a", "/b"]
    expected = {
        "finish_reason": "finished",
        "item_scraped_count": 3,
        "response_received_count": 4,
        "scheduler/enqueued": 4,
        "scheduler/dequeued/memory": 4,
        "dupefilter/filtered": 4,
        "downloader/request_method_count/GET": 4,
        "downloader/response_status_count/404": 1,
        "request_depth_max": 2,
    }
    assert {key: result.stats.get(key) for key in expected} == expected


async def test_no_request_waits_for_the_heartbeat(site, monkeypatch):
    monkeypatch.setattr(ExecutionEngine, "heartbeat_seconds", 10_000)
    site.default = lambda hit: links(int(hit.path[1:]) % 30 + 1)
    assert len((await crawl(Follower, {"DOWNLOAD_DELAY": 0.001}, start_urls=[site / "0"])).items) == 31


def plain(self):
    return [Request(url) for url in self.urls]


def generator(self):
    yield from plain(self)


async def coroutine(self):
    await asyncio.sleep(0)
    return plain(self)


async def async_generator(self):
    for request in plain(self):
        await asyncio.sleep(0)
        yield request


@pytest.mark.parametrize(
    "members",
    [
        {"start_urls": property(lambda self: self.urls)},
        *({"start_requests": method} for method in (plain, generator, coroutine, async_generator)),
        {"start": async_generator},
    ],
)
async def test_start_requests_go_out_in_order_whatever_their_source(site, members):
    await crawl(type("Starter", (Follower,), members), ONE_AT_A_TIME, urls=[site / n for n in range(12)])
    assert site.paths == [f"/{n}" for n in range(12)]


async def test_an_endless_start_is_read_only_so_far_ahead(site):
    class Endless(Follower):
        read = 0

        async def start(self):
            for self.read in itertools.count():
                yield Request(site / self.read)

    result = await crawl(Endless, {"CLOSESPIDER_PAGECOUNT": 20, "START_REQUESTS_READ_AHEAD": 1500})
    assert result.reason == "closespider_pagecount"
    assert result.crawler.spider.read < 1600


async def test_an_endless_start_of_items_leaves_time_for_timers():
    result = await crawl(Yielder, {"CLOSESPIDER_TIMEOUT": 0.05}, outputs=itertools.repeat({"n": 1}))
    assert result.reason == "closespider_timeout"


async def test_an_endless_callback_leaves_time_for_other_requests(site):
    class Busy(Follower):
        def parse(self, response):
            while path_of(response) == "/busy" and "/next" not in site.paths:
                yield Request(site / "next")

    site.default = ""
    assert (await crawl(Busy, start_urls=[site / "busy"])).reason == "finished"


async def test_a_start_that_waits_for_ever_is_cancelled_at_the_close():
    events = []

    class Waiting(Spider):
        async def start(self):
            try:
                yield {"n": 1}
                await asyncio.Event().wait()
            finally:
                events.append("cleaned up")

    assert (await crawl(Waiting, {"CLOSESPIDER_TIMEOUT": 0.05})).items == [{"n": 1}]
    await task.deferLater(reactor, 0.01)
    assert events == ["cleaned up"]


async def test_start_can_hold_back_until_the_scheduler_is_empty(site):
    class Lazy(Follower):
        most_queued = 0

        async def start(self):
            async for request in super().start():
                if self.crawler.engine.needs_backout():
                    await self.crawler.signals.wait_for(signals.scheduler_empty)
                self.most_queued = max(self.most_queued, len(self.crawler.engine.scheduler))
                yield request

    result = await crawl(Lazy, {"START_REQUESTS_READ_AHEAD": 0}, start_urls=[site / n for n in range(100)])
    assert len(site.hits) == 100
    assert result.crawler.spider.most_queued <= 16


async def test_an_error_in_start_lets_the_queued_requests_finish_and_fails_the_crawl(site, caplog):
    class Broken(Follower):
        async def start(self):
            yield Request(site / "first")
            yield Request("shop.test/second")

    result = await crawl(Broken)
    assert (site.paths, result.reason, result.crawler.failed) == (["/first"], "start_error", True)
    assert "Missing scheme in request url: 'shop.test/second'" in caplog.text


async def test_an_error_in_a_callback_is_logged_with_its_request_and_only_the_users_frames(site, caplog):
    class Broken(Follower):
        def parse(self, response):
            yield from super().parse(response)
            raise KeyError("price")

    site["/"], site["/a"] = links("a"), ""
    failures = []
    result = await crawl(
        Broken, start_urls=[site.url], receivers={signals.spider_error: lambda failure: failures.append(failure)}
    )
    assert (paths(result), result.stats["spider_exceptions/KeyError"], result.crawler.failed) == (["/", "/a"], 2, False)
    assert failures[0].check(KeyError)
    assert f"Spider error processing <GET {site / 'a'}> (referer: {site.url}/)" in caplog.text
    assert [line.split(", in ")[1] for line in caplog.text.splitlines() if line.startswith("  File")] == ["parse"] * 2


async def test_a_failed_download_is_one_line_and_an_errback_can_go_on_from_it(site, caplog):
    dead = f"http://127.0.0.1:{unused_port()}/"

    async def recover(failure):
        yield {"failed": failure.request.cb_kwargs["tag"]}

    outputs = [Request(dead + "a"), Request(dead + "b", errback=recover, cb_kwargs={"tag": "b"})]
    assert (await crawl(Yielder, {"RETRY_ENABLED": False}, outputs=outputs)).items == [{"failed": "b"}]
    (record,) = (each for each in caplog.records if each.levelname == "ERROR")
    assert record.getMessage().startswith(f"Error downloading <GET {dead}a>: DownloadConnectionRefusedError: Cannot")
    assert not record.exc_info


async def test_close_spider_in_a_callback_keeps_what_it_yielded(site):
    class Quitter(Follower):
        def parse(self, response):
            yield from super().parse(response)
            raise CloseSpider("enough")

    site["/"] = links("a")
    result = await crawl(Quitter, start_urls=[site.url])
    assert (paths(result), result.reason, site.paths) == (["/"], "enough", ["/"])


async def test_close_spider_while_opening_sends_no_request(site):
    def veto():
        raise CloseSpider("no database")

    result = await crawl(Follower, start_urls=[site.url], receivers={signals.spider_opened: veto})
    assert (result.reason, site.hits) == ("no database", [])


async def test_an_idle_spider_can_add_work_stay_open_and_name_its_reason(site, monkeypatch):
    monkeypatch.setattr(ExecutionEngine, "heartbeat_seconds", 0.02)
    rounds = itertools.count()

    def idle(spider):
        match next(rounds):
            case 0:
                spider.crawler.engine.crawl(Request(site / "late"))
            case 1 | 2:
                raise DontCloseSpider
            case _:
                raise CloseSpider("rested")

    result = await crawl(Follower, receivers={signals.spider_idle: idle})
    assert (site.paths, result.reason, next(rounds)) == (["/late"], "rested", 4)


async def test_signals_come_in_the_documented_order(site):
    site["/"], seen = "", []
    names = """
        spider_opened engine_started request_scheduled request_reached_downloader headers_received response_downloaded
        request_left_downloader response_received item_scraped spider_idle spider_closed engine_stopped
    """.split()  # noqa: SIM905
    receivers = {getattr(signals, name): lambda signal: seen.append(signal.name) for name in names}
    await crawl(Follower, start_urls=[site.url], receivers=receivers)
    assert seen == names


async def test_a_receiver_can_keep_a_request_from_the_scheduler(site):
    def only_a(request):
        if not request.url.endswith("/a"):
            raise IgnoreRequest

    await crawl(Follower, start_urls=[site / "a", site / "b"], receivers={signals.request_scheduled: only_a})
    assert site.paths == ["/a"]


async def test_callbacks_can_download_in_parallel_beyond_the_hosts_limit(site):
    site["/"], site["/old"], site["/new"] = "", redirect("/new"), "moved"

    class Inline(Spider):
        async def parse(self, response):
            download = self.crawler.engine.download_async
            first = await self.crawler.engine.download(Request(site / "old"))
            rest = await asyncio.gather(*(download(Request(site / "new")) for _ in range(3)))
            return {"texts": [each.text for each in (first, *rest)]}

    result = await crawl(Inline, {"CONCURRENT_REQUESTS_PER_DOMAIN": 1}, start_urls=[site.url])
    assert (result.items, site.most_at_once) == ([{"texts": ["moved"] * 4}], 1)


async def test_a_cancelled_download_frees_its_host(site):
    site["/"], site["/stuck"], site["/free"] = "", Page(until=threading.Event()), "free"

    class Impatient(Spider):
        async def parse(self, response):
            download = self.crawler.engine.download_async
            stuck = asyncio.gather(download(Request(site / "stuck")), download(Request(site / "stuck")))
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(stuck, 0.1)
            yield {"text": (await download(Request(site / "free"))).text}

    result = await crawl(Impatient, {"CONCURRENT_REQUESTS_PER_DOMAIN": 1}, start_urls=[site.url])
    assert result.items == [{"text": "free"}]


async def test_a_paused_engine_sends_nothing_until_it_is_unpaused(site):
    sent_while_paused = []

    def pause(spider):
        engine = spider.crawler.engine
        engine.pause()
        reactor.callLater(0.1, lambda: (sent_while_paused.extend(site.paths), engine.unpause()))

    await crawl(Follower, start_urls=[site / "a"], receivers={signals.spider_opened: pause})
    assert (sent_while_paused, site.paths) == ([], ["/a"])


async def test_a_stop_finishes_the_requests_under_way_and_sends_no_more(site):
    site.default = Page(seconds=0.05)

    def stop(spider):
        if len(spider.crawler.engine.downloader.active) == 3:
            spider.crawler.stop()

    receivers = {signals.request_reached_downloader: stop}
    result = await crawl(Follower, start_urls=[site / n for n in range(20)], receivers=receivers)
    assert (result.reason, sorted(paths(result)), len(site.hits)) == ("shutdown", ["/0", "/1", "/2"], 3)


async def test_full_pipelines_hold_back_the_downloads(site):
    site.default, held, downloaded_while_held = "x" * 2000, [], []

    class Slow:
        async def process_item(self, item):
            if not downloaded_while_held:
                held.append(asyncio.get_running_loop().create_future())
                await held[-1]
            return item

    def let_go():
        downloaded_while_held.append(len(site.hits))
        for future in held:
            future.set_result(None)

    settings = {"ITEM_PIPELINES": {Slow: 1}, "SCRAPER_SLOT_MAX_ACTIVE_SIZE": 5000, **ONE_AT_A_TIME}
    timer = {signals.spider_opened: lambda: reactor.callLater(0.5, let_go) and None}
    result = await crawl(Follower, settings, start_urls=[site / n for n in range(20)], receivers=timer)
    assert downloaded_while_held[0] <= 3
    assert len(result.items) == 20


async def test_a_duck_typed_scheduler_is_polled_by_the_heartbeat(site, monkeypatch):
    monkeypatch.setattr(ExecutionEngine, "heartbeat_seconds", 0.02)

    class Outside:
        """Has work that becomes available with no event to say so."""

        def __init__(self):
            self.queue = [Request(site / "late"), None, None, None, None]

        def enqueue_request(self, request):
            return False

        def next_request(self):
            return self.queue.pop() if self.queue else None

        def has_pending_requests(self):
            return bool(self.queue)

    await crawl(Follower, {"SCHEDULER": Outside})
    assert site.paths == ["/late"]


async def test_a_subclass_of_the_scheduler_can_skip_and_replace_requests(site):
    class Picky(Scheduler):
        def next_request(self):
            while (request := super().next_request()) and request.url.endswith("skip"):
                pass
            return request and request.replace(url=request.url + "!")

    await crawl(Follower, {"SCHEDULER": Picky, **ONE_AT_A_TIME}, start_urls=[site / "a", site / "skip", site / "b"])
    assert site.paths == ["/a!", "/b!"]


async def test_a_scheduler_that_raises_ends_the_crawl_as_failed(site, caplog):
    class Broken(Scheduler):
        def next_request(self):
            raise OSError("queue is gone")

    result = await crawl(Follower, {"SCHEDULER": Broken}, start_urls=[site.url])
    assert (result.reason, result.crawler.failed) == ("scheduler_error", True)
    assert "OSError: queue is gone" in caplog.text


async def test_a_fingerprinter_that_raises_loses_only_that_request(site, caplog):
    class Broken:
        def fingerprint(self, request):
            return {"a": b"a", "c": b"c"}[request.url[-1]]

    outputs = [Request(site / name) for name in "abc"]
    result = await crawl(Yielder, {"REQUEST_FINGERPRINTER_CLASS": Broken}, outputs=outputs)
    assert (sorted(site.paths), result.reason) == (["/a", "/c"], "finished")
    assert f"Error while scheduling <GET {site / 'b'}>" in caplog.text


async def test_the_same_request_object_can_be_under_way_twice(site):
    request = Request(site.url, dont_filter=True)
    await crawl(Yielder, outputs=[request] * 20)
    assert len(site.hits) == 20


async def test_a_generator_that_returns_a_value_is_warned_about_once(caplog):
    class Returner(Spider):
        def parse(self, response):
            yield {"n": 1}
            return {"n": 2}

    await crawl(Returner, start_urls=["data:,a", "data:,b"])
    assert caplog.text.count("Returner.parse is a generator that also returns a value") == 1


async def test_debug_lines_have_the_stock_wording(site, caplog):
    caplog.set_level("DEBUG")
    await fetch(site / "gone")
    assert f"Crawled (404) <GET {site / 'gone'}> (referer: None)" in caplog.messages
    assert {"Spider opened", "Closing spider (finished)", "Spider closed (finished)"} <= set(caplog.messages)
