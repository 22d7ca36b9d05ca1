"""Requests that ask for a delay of their own, and retries that back off."""

from datetime import datetime, timedelta, timezone
from itertools import pairwise

import pytest

from crawlframe import Request, Spider, signals
from crawlframe.jobs.report import read_report
from tests.support.clock import START
from tests.support.crawling import Yielder, crawl, fetch
from tests.support.site import Page


class PlainScheduler:
    def __init__(self):
        self.queue = []

    def enqueue_request(self, request):
        self.queue.append(request)
        return True

    def next_request(self):
        return self.queue.pop(0) if self.queue else None

    def has_pending_requests(self):
        return bool(self.queue)


@pytest.fixture
def times(site, clock):
    """The path and the time of each request that the site gets."""
    seen = []
    site.default = lambda hit: seen.append((hit.path, clock.elapsed)) or Page(status=503 if "bad" in hit.path else 200)
    return seen


@pytest.fixture(params=["memory", "job", "foreign"])
def queue(request, tmp_path):
    return {"memory": {}, "job": {"JOBDIR": tmp_path}, "foreign": {"SCHEDULER": PlainScheduler}}[request.param]


async def test_each_request_leaves_at_its_time_and_holds_no_place_meanwhile(site, times, queue):
    metas = [
        {"download_wait": 301},
        {"download_wait": timedelta(seconds=22)},
        {"download_not_before": START + 103},
        {"download_not_before": datetime.fromtimestamp(START + 54, timezone.utc)},
        {"download_wait": -5},
    ]
    outputs = [Request(site / number, meta=meta) for number, meta in enumerate(metas)]
    result = await crawl(Yielder, {"CONCURRENT_REQUESTS": 1, **queue}, outputs=outputs)
    assert (times, result.reason) == ([("/4", 0), ("/1", 22), ("/3", 54), ("/2", 103), ("/0", 301)], "finished")


async def test_a_redirect_does_not_wait_again(site, times):
    site["/old"] = Page(status=302, headers={"Location": "/new"})
    await fetch(Request(site / "old", meta={"download_wait": 31}))
    assert times == [("/new", 31)]


async def test_a_stop_does_not_wait_and_leaves_the_request_with_the_scheduler(site, times, clock, queue):
    clock.limit = 0
    outputs = [Request(site / "late", meta={"download_wait": 300}), Request(site / "now")]
    result = await crawl(Yielder, {"CLOSESPIDER_PAGECOUNT": 1, **queue}, outputs=outputs)
    assert (times, result.crawler.engine.scheduler.has_pending_requests()) == ([("/now", 0)], True)


async def test_a_resumed_job_keeps_the_time(site, times, clock, tmp_path):
    def run(**settings):
        outputs = [Request(site / "late", meta={"download_wait": 301}), Request(site / "now")]
        return crawl(Yielder, {"JOBDIR": tmp_path, **settings}, outputs=outputs)

    clock.limit = 0
    await run(CLOSESPIDER_PAGECOUNT=1)
    assert read_report(str(tmp_path)).hosts["127.0.0.1"]["queued"] == 1
    clock.advance(100)
    clock.limit = 1000
    await run()
    assert times == [("/now", 0), ("/late", 301)]


async def test_retries_wait_twice_as_long_each_time_up_to_a_limit(site, times):
    await fetch(site / "bad", RETRY_TIMES=4, RETRY_FIRST_WAIT=10, RETRY_LONGEST_WAIT=50)
    gaps = [later[1] - earlier[1] for earlier, later in pairwise(times)]
    assert [0.75 * most <= gap <= most for gap, most in zip(gaps, [10, 20, 40, 50], strict=True)] == [True] * 4


class Direct(Spider):
    async def start(self):
        await self.crawler.engine.download_async(self.request)
        yield {}


async def test_a_direct_download_waits_too(site, times):
    await crawl(Direct, request=Request(site.url, meta={"download_wait": 31}))
    assert times == [("/", 31)]


async def test_a_stop_cuts_the_wait_of_a_direct_download_short(site, times, clock):
    def opened(spider):
        spider.crawler.engine.download(Request(site / "late", meta={"download_wait": 300}))

    clock.limit = 0
    await fetch(site / "now", receivers={signals.spider_opened: opened}, CLOSESPIDER_PAGECOUNT=1)
    assert times == [("/now", 0), ("/late", 0)]


@pytest.mark.parametrize("wait", ["soon", float("nan"), float("inf")])
async def test_a_bad_delay_is_named_and_costs_no_other_request(site, caplog, wait):
    await crawl(Yielder, outputs=[Request(site / "a", meta={"download_wait": wait}), Request(site / "b")])
    assert site.paths == ["/b"]
    assert f"meta['download_wait'] must be seconds or a timedelta, not {wait!r}" in caplog.text


async def test_a_bad_back_off_stops_the_start(site):
    with pytest.raises(ValueError, match="RETRY_FIRST_WAIT must be a number of seconds"):
        await fetch(site.url, RETRY_FIRST_WAIT=-1)
