"""A host's pace: backing off, Retry-After, and what robots.txt asks for."""

import threading
from email.utils import formatdate
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Request, Spider, signals
from crawlframe.downloadermiddlewares.backoff import asked_wait
from crawlframe.http import Headers
from tests.support.clock import START
from tests.support.crawling import Follower, crawl, fetch, paths
from tests.support.site import Page

ON = {"BLOCKED_ENABLED": True}
ONE_BY_ONE = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1}


@pytest.fixture
def timed(clock):
    """Makes a site answer with `page(hit)`, and gives the list of the times at which it was asked."""

    def serve(site, page=lambda hit: ""):
        times, lock = [], threading.Lock()

        def answer(hit):
            with lock:
                times.append(round(clock.elapsed, 3))
                return page(hit)

        site.default = answer
        return times

    return serve


def in_turn(*pages):
    left = list(pages)
    return lambda hit: left.pop(0) if left else ""


def gaps(times):
    return [round(later - earlier, 2) for earlier, later in pairwise(times)]


def pages_of(site, count):
    return [site / number for number in range(count)]


def refusal(wait, status=429, **headers):
    return Page(status=status, headers={"Retry-After": wait, **headers})


def window_limiter(clock, pages, seconds, page):
    served = {}

    def answer(hit):
        window = clock.elapsed // seconds
        served[window] = served.get(window, 0) + 1
        return "" if served[window] <= pages else page(seconds - clock.elapsed % seconds)

    return answer


@pytest.mark.parametrize(
    ("pages", "seconds", "page"),
    [
        (5, 1, lambda left: Page(status=429)),
        (10, 60, lambda left: Page(status=429)),
        (3, 2, lambda left: Page(status=503)),
        (10, 300, lambda left: refusal(int(left) + 1)),
    ],
)
@pytest.mark.parametrize("in_job", [False, True])
async def test_a_rate_limiting_site_is_crawled_to_the_end(site, clock, timed, tmp_path, pages, seconds, page, in_job):
    timed(site, window_limiter(clock, pages, seconds, page))
    settings = {**ON, "RETRY_FIRST_WAIT": 0.5, "JOBDIR": tmp_path if in_job else None}
    result = await crawl(Follower, settings, start_urls=pages_of(site, 60))
    assert sorted(paths(result)) == sorted(f"/{number}" for number in range(60))
    assert 0 < result.stats["blocked/count"] < 45
    assert clock.elapsed < 3 * 60 / pages * seconds


async def test_a_blocking_host_rests_longer_each_time_while_another_goes_on(site, other_site, timed):
    times, others = timed(site, in_turn(*[Page(status=429)] * 5)), timed(other_site)
    settings = {**ON, "CONCURRENT_REQUESTS": 1, "BLOCKED_LONGEST_REST": 6}
    result = await crawl(Follower, settings, start_urls=pages_of(site, 6) + pages_of(other_site, 20))
    assert (gaps(times)[:5], others, len(result.items)) == ([1, 2, 4, 6, 6], [0] * 20, 26)


async def test_a_host_recovers_as_it_serves_pages(site, timed):
    times = timed(site, in_turn(Page(status=429)))
    await crawl(Follower, {**ON, **ONE_BY_ONE, "BLOCKED_FIRST_REST": 8}, start_urls=pages_of(site, 35))
    assert gaps(times)[:4] == [8, 0.95, 0.9, 0.86]
    assert gaps(times)[-5:] == [0] * 5


async def test_requests_that_are_blocked_together_are_one_offence(site, timed):
    times = timed(site, in_turn(*[Page(status=429)] * 8))
    result = await crawl(Follower, ON, start_urls=pages_of(site, 8))
    assert (times[:9], result.stats["blocked/backoff_count"]) == ([0] * 8 + [1], 1)


@pytest.mark.parametrize(("forbidden", "rests"), [(4, None), (5, 1)])
async def test_a_few_forbidden_pages_do_not_slow_their_host(site, timed, forbidden, rests):
    timed(site, lambda hit: Page(status=403 if int(hit.path[1:]) < forbidden else 200))
    result = await crawl(Follower, {**ON, **ONE_BY_ONE}, start_urls=pages_of(site, 10))
    assert result.stats.get("blocked/backoff_count") == rests


@pytest.mark.parametrize("settings", [{}, ON])
@pytest.mark.parametrize(
    ("page", "wait"),
    [
        (refusal(42), 42),
        (refusal(formatdate(START + 43, usegmt=True), 503), 43),
        (refusal("Sun, 06 Nov 1994 08:49:44 GMT", Date="Sun, 06 Nov 1994 08:49:00 GMT"), 44),
        (refusal(10**9), 600),
    ],
)
async def test_retry_after_rests_the_whole_host(site, timed, settings, page, wait):
    times = timed(site, in_turn(page))
    result = await crawl(Follower, {**ONE_BY_ONE, **settings}, start_urls=pages_of(site, 2))
    assert (times[:2], len(result.items)) == ([0, wait], 2)


async def test_retry_after_can_be_ignored(site, timed):
    times = timed(site, in_turn(refusal(42)))
    await fetch(site.url, RETRY_AFTER_LONGEST_WAIT=0)
    assert times == [0, 0]


@given(st.binary(max_size=40) | st.text("0123456789 :,+-.eGMTNovSun").map(str.encode), st.binary(max_size=40))
def test_any_retry_after_gives_a_wait_of_zero_or_more(value, date):
    assert asked_wait(Headers({"Retry-After": value, "Date": date}), START) >= 0


async def test_a_resting_host_holds_no_stop_and_a_resumed_job_waits_out_the_rest(
    site, other_site, timed, clock, tmp_path
):
    times, urls, clock.limit = timed(site, in_turn(refusal(302))), [site / "a", other_site / "b"], 0
    timed(other_site)
    await crawl(Follower, {"JOBDIR": tmp_path, "CLOSESPIDER_PAGECOUNT": 1}, start_urls=urls)
    clock.limit = 1000
    assert paths(await crawl(Follower, {"JOBDIR": tmp_path}, start_urls=urls)) == ["/a"]
    assert times == [0, 302]


@pytest.mark.parametrize(
    ("settings", "answers", "stop_after", "waits"),
    [
        ({}, [refusal(302)], 1, [302, 0, 0]),
        ({**ON, "BLOCKED_FIRST_REST": 8}, [Page(status=429)] * 2, 1, [8, 16, 1.9]),
        ({"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 32}, [], 2, [32, 0, 8]),
    ],
)
async def test_a_resumed_job_keeps_a_hosts_rest_back_off_and_delay(
    site, timed, tmp_path, settings, answers, stop_after, waits
):
    def count(spider):
        if len(times) == stop_after:
            spider.crawler.pause()

    times = timed(site, in_turn(*answers))
    settings = {**settings, **ONE_BY_ONE, "JOBDIR": tmp_path, "RANDOMIZE_DOWNLOAD_DELAY": False}
    for _ in range(2):
        await crawl(Follower, settings, start_urls=pages_of(site, 5), receivers={signals.response_downloaded: count})
    assert gaps(times)[:3] == waits


async def test_a_request_that_meets_a_rest_on_its_way_goes_back_to_the_queue(site, other_site, timed):
    class ToOneSlot:
        def process_request(self, request):
            if request.url.startswith(site.url):
                request.meta["download_slot"] = "shared"

    def opened(spider):
        spider.crawler.engine.downloader.back_off("shared", 33)

    times, others = timed(site), timed(other_site)
    settings = {"CONCURRENT_REQUESTS": 1, "DOWNLOADER_MIDDLEWARES": {ToOneSlot: 1}}
    urls = pages_of(site, 3) + pages_of(other_site, 3)
    await crawl(Follower, settings, start_urls=urls, receivers={signals.spider_opened: opened})
    assert (times, others) == ([33] * 3, [0] * 3)


async def test_direct_downloads_that_wait_for_a_permit_keep_a_rest_too(site, timed):
    class Direct(Spider):
        async def start(self):
            for download in [self.crawler.engine.download(Request(url)) for url in pages_of(site, 3)]:
                yield {"status": (await download).status}

    times = timed(site, in_turn(refusal(42)))
    result = await crawl(Direct, ONE_BY_ONE)
    # The second has its permit before the first one's response is looked at.
    assert (times, result.items) == ([0, 0, 42, 42], [{"status": 200}] * 3)


async def test_a_stop_lets_a_direct_download_wait_out_the_rest(site, timed):
    class Stopping(Spider):
        async def parse(self, response):
            download = self.crawler.engine.download(Request(site / "file"))
            self.crawler.stop()
            yield {"status": (await download).status}

    times = timed(site, in_turn("", refusal(42)))
    result = await crawl(Stopping, start_urls=[site.url])
    assert (times, result.items, result.reason) == ([0, 0, 42], [{"status": 200}], "shutdown")


@pytest.mark.parametrize(
    ("rules", "settings", "gap"),
    [
        ("Crawl-delay: 2.5", {}, 2.5),
        ("Request-rate: 20/1m", {}, 3),
        ("Crawl-delay: 2\nRequest-rate: 1/7", {}, 7),
        ("Request-rate: 1/7", {"ROBOTSTXT_PARSER": "crawlframe.robotstxt.PythonRobotParser"}, 7),
        ("Crawl-delay: 2", {"DOWNLOAD_DELAY": 9, "DOWNLOAD_DELAY_JITTER": 0}, 9),
        ("Crawl-delay: 9", {"AUTOTHROTTLE_ENABLED": True}, 9),
        ("Crawl-delay: 86400", {}, 60),
        ("Crawl-delay: inf", {"ROBOTSTXT_LONGEST_DELAY": 0}, 0),
        ("Crawl-delay: nan\nRequest-rate: 0/0", {}, 0),
        ("Crawl-delay: -3", {}, 0),
        ("Allow: /\n\nUser-agent: other\nCrawl-delay: 2", {}, 0),
    ],
)
async def test_robots_txt_sets_the_pace(site, timed, rules, settings, gap):
    times = timed(site, in_turn(f"User-agent: *\n{rules}\n"))
    await crawl(Follower, {"ROBOTSTXT_OBEY": True, **settings}, start_urls=pages_of(site, 10))
    assert gaps(times) == [gap] * 10
    assert not gap or site.paths[1:] == [f"/{number}" for number in range(10)]


async def test_pages_that_wait_for_a_crawl_delay_hold_up_no_other_host(site, other_site, timed):
    timed(site, in_turn("User-agent: *\nCrawl-delay: 30"))
    others, settings = timed(other_site), {"ROBOTSTXT_OBEY": True, "CONCURRENT_REQUESTS": 1}
    await crawl(Follower, settings, start_urls=pages_of(site, 3) + pages_of(other_site, 3))
    assert others == [0] * 4


async def test_a_host_that_recovers_keeps_its_crawl_delay(site, timed):
    times = timed(site, in_turn("User-agent: *\nCrawl-delay: 3", Page(status=429)))
    await crawl(Follower, {"ROBOTSTXT_OBEY": True, **ON}, start_urls=pages_of(site, 35))
    assert set(gaps(times)) == {3}


@pytest.mark.parametrize(("refusals", "asked"), [(1, [0, 42, 42]), (3, [0, 42, 84, 126, 126])])
async def test_a_robots_txt_with_retry_after_is_asked_for_again_then(site, other_site, timed, refusals, asked):
    times, others = timed(site, in_turn(*[refusal(42)] * refusals, "User-agent: *\nDisallow: /1")), timed(other_site)
    settings = {"ROBOTSTXT_OBEY": True, "CONCURRENT_REQUESTS": 1}
    await crawl(Follower, settings, start_urls=[*pages_of(site, 2), other_site.url])
    assert (times, others) == (asked, [0, 0])


@pytest.mark.parametrize("status", [500, 502, 504])
async def test_pages_that_are_always_broken_do_not_rest_their_host(site, timed, status):
    times = timed(site, lambda hit: Page(status=status))
    result = await crawl(Follower, {**ON, **ONE_BY_ONE}, start_urls=pages_of(site, 40))
    assert (set(times), result.crawler.ending.errors) == ({0}, 40)


async def test_a_503_between_pages_that_are_served_is_no_rate_limit(site, timed, clock):
    timed(site, lambda hit: Page(status=200 if int(hit.path[1:]) % 5 else 503))
    result = await crawl(Follower, {**ON, **ONE_BY_ONE}, start_urls=pages_of(site, 100))
    assert (len(result.items), clock.elapsed < 30) == (80, True)


@pytest.mark.parametrize("status", [403, 503])
async def test_rests_that_do_not_help_are_warned_about_and_come_to_an_end(site, timed, clock, caplog, status):
    timed(site, lambda hit: Page(status=status))
    result = await crawl(Follower, {**ON, **ONE_BY_ONE}, start_urls=pages_of(site, 100))
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert warnings[0] == f"Backing off from 127.0.0.1 for 8 s, since it blocks requests (status {status})"
    assert sum("no more back-off" in warning for warning in warnings) == 1
    assert (300 < clock.elapsed < 400, result.crawler.ending.exit_status) == (True, 5)
