"""Which pages count as blocked, and what becomes of them."""

import asyncio
import gzip

import pytest

from crawlframe import Request, Spider
from crawlframe.downloadermiddlewares.blocked import BlockedError
from crawlframe.jobs.report import read_report, retry_failed
from crawlframe.library.stats import CrawlStats
from crawlframe.spidermiddlewares.httperror import HttpError
from tests.support.crawling import Follower, crawl, fetch, paths
from tests.support.site import Page, Raw, redirect

ON = {"BLOCKED_ENABLED": True, "BLOCKED_FIRST_REST": 0}
BROKEN = Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", close=True)


def blocked_stats(result):
    return {key.removeprefix("blocked/"): value for key, value in result.stats.items() if key.startswith("blocked/")}


def has_captcha(response):
    return "captcha" in response.text


class Wary(Follower):
    is_blocked = staticmethod(has_captcha)


@pytest.mark.parametrize("status", [401, 403, 407, 429, 444, 503])
async def test_a_blocked_page_is_tried_again_and_counted(site, status):
    site["/"] = [Page(status=status), "tea"]
    result = await fetch(site.url, **ON)
    assert (result.response.text, result.response.meta["blocked_times"]) == ("tea", 1)
    assert blocked_stats(result) == {"count": 1, "retry_count": 1}
    assert CrawlStats.from_dict(result.stats).domains["127.0.0.1"].blocked_requests_count == 1
    assert "retry/count" not in result.stats


@pytest.mark.parametrize(
    ("settings", "spider", "meta", "attempts"),
    [
        ({}, {}, {}, 1),
        (ON, {}, {}, 4),
        ({}, {"max_blocked_retries": "2"}, {}, 3),
        ({}, {"max_blocked_retries": 0}, {}, 1),
        ({}, {"retry_blocked_request": lambda request, response: None}, {}, 4),
        ({"BLOCKED_ENABLED": False}, {"max_blocked_retries": 2}, {}, 1),
        ({**ON, "BLOCKED_RETRY_TIMES": 1}, {}, {}, 2),
        ({**ON, "RETRY_ENABLED": False}, {}, {}, 1),
        (ON, {}, {"max_blocked_retries": 5}, 6),
        (ON, {}, {"dont_retry": True}, 1),
        (ON, {}, {"dont_check_blocked": True}, 1),
        ({}, {"is_blocked": False}, {}, 1),
        ({}, {"is_blocked": lambda url, status, body: True}, {}, 1),
    ],
)
async def test_how_often_a_forbidden_page_is_tried(site, settings, spider, meta, attempts):
    site["/"] = Page(status=403)
    error = (await fetch(Request(site.url, meta=meta), spider=spider, **settings)).error
    assert isinstance(error, HttpError)
    assert (error.response.status, len(site.hits)) == (403, attempts)


@pytest.mark.parametrize(("pages", "attempts"), [([Page(status=503)], 4), ([Page(status=503), BROKEN] * 9, 6)])
async def test_blocked_and_ordinary_retries_do_not_multiply(site, caplog, pages, attempts):
    site["/"] = list(pages)
    await fetch(site.url, **ON)
    assert (len(site.hits), caplog.text.count("Gave up retrying")) == (attempts, 1)


@pytest.mark.parametrize(
    ("settings", "spider", "meta"),
    [
        ({}, {"handle_httpstatus_list": [403]}, {}),
        ({}, {"handle_httpstatus_list": [403], "is_blocked": lambda response: True}, {}),
        ({}, {}, {"handle_httpstatus_list": [403]}),
        ({}, {}, {"handle_httpstatus_all": True}),
        ({"HTTPERROR_ALLOWED_CODES": [403]}, {}, {}),
        ({"HTTPERROR_ALLOW_ALL": True}, {}, {}),
    ],
)
async def test_a_status_that_the_spider_handles_is_not_blocked(site, settings, spider, meta):
    site["/"] = Page(status=403)
    result = await fetch(Request(site.url, meta=meta), spider=spider, **ON, **settings)
    assert (result.response.status, len(site.hits), blocked_stats(result)) == (403, 1, {})


async def test_a_forbidden_robots_txt_is_no_block(site):
    site["/robots.txt"], site["/"] = Page(status=403), "tea"
    result = await fetch(site.url, ROBOTSTXT_OBEY=True, **ON)
    assert (site.paths, blocked_stats(result)) == (["/robots.txt", "/"], {})


async def test_async_hooks_see_the_unpacked_page_and_change_the_retry(site):
    async def is_blocked(response):
        await asyncio.sleep(0)
        return response.meta["wary"] and has_captcha(response)

    async def retry_blocked_request(request, response):
        await asyncio.sleep(0)
        return request.replace(headers={"X-Answer": response.text})

    site["/"] = [Page(gzip.compress(b"captcha"), headers={"Content-Encoding": "gzip"}), "tea"]
    hooks = {"is_blocked": is_blocked, "retry_blocked_request": retry_blocked_request}
    assert (await fetch(Request(site.url, meta={"wary": True}), spider=hooks)).response.text == "tea"
    assert [hit.headers["X-Answer"] for hit in site.hits] == [None, "captcha"]


async def test_a_redirect_after_a_retry_meets_the_dupe_filter(site):
    site["/a"], site["/b"] = "tea", [Page(status=403), redirect("/a")]
    await fetch(site / "a", site / "b", **ON)
    assert site.paths == ["/a", "/b", "/b"]


async def test_a_page_that_stays_blocked_is_a_visible_failure(site, caplog):
    site["/"] = "captcha"
    result = await fetch(site / "", spider={"is_blocked": has_captcha})
    assert (type(result.error), result.error.response.text) == (BlockedError, "captcha")
    assert (result.stats["blocked/count"], result.stats["blocked/max_reached"]) == (4, 1)
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == [
        f"Gave up retrying <GET {site.url}/> (blocked 4 times): is_blocked() turned down a 200 OK"
    ]


async def test_a_job_keeps_it_as_failed_and_gives_it_all_its_tries_again(site, tmp_path):
    site["/"] = ["captcha"] * 7 + ["tea"]
    await crawl(Wary, {"JOBDIR": tmp_path}, start_urls=[site / ""])
    (failure,) = read_report(str(tmp_path)).failures
    assert (failure.url, "The page is blocked" in failure.reason) == (site / "", True)
    retry_failed(str(tmp_path))
    assert paths(await crawl(Wary, {"JOBDIR": tmp_path}, start_urls=[site / ""])) == ["/"]


async def test_the_cache_keeps_pages_and_redirects_but_no_blocked_page(site, tmp_path):
    settings = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}
    site["/never"], site["/moved"] = "captcha", redirect("/later")
    site["/later"] = ["captcha", Page(gzip.compress(b"tea"), headers={"Content-Encoding": "gzip"})]
    await crawl(Wary, settings, start_urls=[site / "never", site / "moved"])
    replay = await fetch(site / "never", site / "moved", HTTPCACHE_IGNORE_MISSING=True, **settings)
    assert [response.text for response in replay.responses] == ["tea"]
    assert "is not in the HTTP cache" in str(*replay.errors)


async def test_a_blocked_page_that_was_cached_unawares_is_replaced(site, tmp_path):
    settings = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}
    site["/"] = [Page(status=403), "tea"]
    await fetch(site.url, **settings)
    assert [(await fetch(site.url, **ON, **settings)).response.text for _ in range(2)] == ["tea", "tea"]
    assert len(site.hits) == 2


async def test_is_blocked_is_a_hook_also_where_the_spider_calls_it(site):
    class Careful(Spider):
        max_blocked_retries = 5

        def is_blocked(self, response):
            return has_captcha(response)

        def parse(self, response):
            yield {"tries_left": self.max_blocked_retries if self.is_blocked(response) else None}

    site["/"] = ["captcha", "tea"]
    result = await crawl(Careful, start_urls=[site.url])
    assert (result.items, len(site.hits)) == ([{"tries_left": None}], 2)


async def test_a_fault_in_a_hook_reaches_the_errback(site):
    site["/"] = Page(status=403)
    error = (await fetch(site.url, spider={"retry_blocked_request": lambda request, response: "stealth"})).error
    assert str(error) == "retry_blocked_request must return a Request or None, not a str"


async def test_a_bad_limit_stops_the_start():
    with pytest.raises(ValueError, match="max_blocked_retries must be a whole number, 0 or more, not -1"):
        await crawl(Spider, max_blocked_retries=-1)


SPIDER = """
    custom_settings = {{"RETRY_FIRST_WAIT": 0}}
    start_urls = [{url!r}]

    def parse(self, response):
        yield {{"text": response.text}}
"""


def test_it_is_on_in_a_new_project(project, site):
    site["/"] = [Page(status=403), "tea"]
    project.spider(SPIDER.format(url=site.url))
    project("crawl", "tea", "-o", "items.json")
    assert project.json("items.json") == [{"text": "tea"}]


def test_a_scrapy_projects_own_is_blocked_is_left_alone(cli, site):
    site["/"] = ["captcha", "tea"]
    cli.add_scrapy_project()
    cli.spider(SPIDER.format(url=site.url) + "\n    def is_blocked(self, response):\n        return True\n")
    cli("crawl", "tea", "-o", "items.json")
    assert cli.json("items.json") == [{"text": "captcha"}]
