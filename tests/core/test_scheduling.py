"""The order of requests, and what each host is allowed."""

import itertools
import threading
import time

import pytest
from twisted.internet.task import Clock

from crawlframe import Request, signals
from crawlframe.core.downloader import Slot
from crawlframe.http import HtmlResponse
from tests.support.crawling import Follower, Yielder, crawl
from tests.support.site import Page, links

FIFO = "crawlframe.squeues.FifoMemoryQueue"


@pytest.mark.parametrize(
    ("settings", "order"),
    [({}, "/ /b /b1 /a /a1"), ({"SCHEDULER_MEMORY_QUEUE": FIFO, "DEPTH_PRIORITY": 1}, "/ /a /b /a1 /b1")],
)
async def test_the_crawl_is_depth_first_unless_set_to_breadth_first(site, settings, order):
    site["/"], site["/a"], site["/b"] = links("a", "b"), links("a1"), links("b1")
    await crawl(Follower, {"CONCURRENT_REQUESTS": 1, **settings}, start_urls=[site.url])
    assert site.paths == order.split()


async def test_priority_counts_across_hosts(site, other_site):
    sent = []
    outputs = [Request([site, other_site][n % 2] / n, priority=n * 7 % 10) for n in range(10)]
    receivers = {signals.request_reached_downloader: lambda request: sent.append(request.priority)}
    await crawl(Yielder, {"CONCURRENT_REQUESTS": 1}, outputs=outputs, receivers=receivers)
    assert sent == list(range(9, -1, -1))


@pytest.mark.parametrize("source", ["start", "callback"])
async def test_priority_orders_a_spiders_output_though_the_process_stalls_in_it(site, source):
    def stalling(response=None):
        yield Request(site / "low")
        time.sleep(0.03)
        yield Request(site / "middle", priority=1)
        yield Request(site / "high", priority=2)

    site["/"] = ""
    outputs = stalling() if source == "start" else [Request(site.url, stalling)]
    await crawl(Yielder, {"CONCURRENT_REQUESTS": 1}, outputs=outputs)
    assert site.paths[-3:] == ["/high", "/middle", "/low"]


async def test_start_requests_come_after_other_requests_of_their_priority(site):
    site["/1"] = links("child")
    await crawl(Follower, {"CONCURRENT_REQUESTS": 1}, start_urls=[site / 1, site / 2])
    assert site.paths == ["/1", "/child", "/2"]


async def test_duplicates_are_told_by_method_canonical_url_and_body(site):
    outputs = [
        *(Request(site / path) for path in ("p?a=1&b=2", "p?b=2&a=1", "p?a=1&b=2#x")),
        *(Request(site / "p?a=1&b=2", method="POST", body=body) for body in "xxy"),
        Request(site / "p?a=1&b=2", dont_filter=True),
    ]
    assert (await crawl(Yielder, outputs=outputs)).stats["dupefilter/filtered"] == 3
    assert len(site.hits) == 4
    await crawl(Yielder, {"DUPEFILTER_CLASS": "crawlframe.dupefilters.BaseDupeFilter"}, outputs=outputs)
    assert len(site.hits) == 4 + 7


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({"CONCURRENT_REQUESTS_PER_DOMAIN": 3}, 3),
        ({"CONCURRENT_REQUESTS": 2}, 2),
        ({"CONCURRENT_REQUESTS": 0, "DOWNLOAD_SLOTS": {"127.0.0.1": {"concurrency": 20}}}, 20),
    ],
)
async def test_a_host_gets_as_many_requests_at_once_as_it_is_allowed(site, settings, limit):
    full = threading.Barrier(limit, timeout=20)
    site.default = lambda hit: full.wait() * 0 or Page(seconds=0.02)
    result = await crawl(Follower, settings, start_urls=[site / n for n in range(limit * 3)])
    assert (len(result.items), site.most_at_once) == (limit * 3, limit)


async def test_stuck_hosts_do_not_hold_up_another(sites):
    released = threading.Event()
    stuck = [sites(host=f"127.0.0.{n}", default=Page(until=released)) for n in (2, 3, 4)]
    fast = sites(default=lambda hit: released.set() or "" if hit.path == "/49" else "")
    start_urls = [site / n for site in (*stuck, fast) for n in range(50)]
    assert len((await crawl(Follower, start_urls=start_urls)).items) == 200


async def test_a_delayed_host_does_not_hold_up_another_even_far_down_the_start_urls(site, other_site):
    settings = {"DOWNLOAD_SLOTS": {"127.0.0.1": {"delay": 1000}}, "CLOSESPIDER_PAGECOUNT": 31}
    await crawl(Follower, settings, start_urls=[*(site / n for n in range(3000)), *(other_site / n for n in range(30))])
    assert (len(site.hits), len(other_site.hits)) == (1, 30)


async def test_a_host_is_left_alone_for_its_delay(site):
    granted = []

    def note(request, spider):
        granted.append(spider.crawler.engine.downloader.slots["127.0.0.1"].lastseen)

    settings = {"DOWNLOAD_DELAY": 0.05, "DOWNLOAD_DELAY_JITTER": 0}
    await crawl(
        Follower,
        settings,
        start_urls=[site / n for n in range(5)],
        receivers={signals.request_reached_downloader: note},
    )
    assert len(site.hits) == 5
    assert min(later - earlier for earlier, later in itertools.pairwise(granted)) > 0.0499


async def test_answers_from_a_middleware_skip_the_delay(site):
    class Cache:
        def process_request(self, request):
            return HtmlResponse(request.url)

    settings = {"DOWNLOAD_DELAY": 1000, "DOWNLOADER_MIDDLEWARES": {Cache: 900}}
    assert len((await crawl(Follower, settings, start_urls=[site / n for n in range(50)])).items) == 50


async def test_a_middleware_can_move_requests_to_another_slot(site, other_site):
    class OneSlot:
        def process_request(self, request):
            request.meta["download_slot"] = "shared"

    under_way, most = [], []
    receivers = {
        signals.headers_received: lambda spider: most.append(
            len(spider.crawler.engine.downloader.slots["shared"].transferring)
        ),
        signals.response_received: lambda request: under_way.append(request.meta["download_slot"]),
    }
    settings = {"DOWNLOADER_MIDDLEWARES": {OneSlot: 1}, "DOWNLOAD_SLOTS": {"shared": {"concurrency": 1}}}
    await crawl(
        Follower, settings, start_urls=[each / n for each in (site, other_site) for n in range(10)], receivers=receivers
    )
    assert (under_way, max(most)) == (["shared"] * 20, 1)


def test_a_slot_spreads_its_rests_by_the_jitter():
    clock, request, times = Clock(), Request("http://shop.test/"), []
    slot = Slot(concurrency=1000, delay=10, jitter=0.5, clock=clock)
    assert slot.acquire(request) is None
    for _ in range(200):
        slot.acquire(request).addCallback(lambda _: times.append(clock.seconds()))
    clock.pump([0.1] * 31_000)
    gaps = [later - earlier for earlier, later in itertools.pairwise([0, *times])]
    assert len(gaps) == 200
    assert 5 <= min(gaps) < 7 < 13 < max(gaps) < 15.2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"CONCURRENT_REQUESTS_PER_DOMAIN": 0}, "must be at least 1"),
        ({"DOWNLOAD_SLOTS": {"a": {"concurrency": 0}}}, "must be at least 1"),
        ({"SCHEDULER_MEMORY_QUEUE": "collections.deque"}, "FifoMemoryQueue"),
    ],
)
async def test_settings_that_could_never_work_stop_the_start(settings, message):
    with pytest.raises(ValueError, match=message):
        await crawl(Follower, settings)
