"""The development cache: a second run gives the same, with no traffic."""

import gzip

import pytest

from crawlframe import FormRequest, Request, Spider
from crawlframe.downloadermiddlewares.retry import get_retry_request
from crawlframe.exceptions import ContractError, IgnoreRequest
from tests.httpcache.conftest import counts
from tests.support.cli import refusal
from tests.support.crawling import crawl
from tests.support.site import Page, links, redirect


def gate(hit):
    """Sets a cookie and sends the visitor back to the same page."""
    return "<p>inside</p>" if hit.headers["Cookie"] else redirect(hit.path, Set_Cookie="pass=1")


def test_dev_replays_a_whole_crawl_outside_a_project_and_heeds_no_delay(cli, site):
    site["/robots.txt"] = "User-agent: *\nDisallow: /private"
    site["/"] = redirect("/gate")
    site["/gate"] = lambda hit: links("/packed", "/private", "/gone", "/loop") if hit.headers["Cookie"] else gate(hit)
    site["/packed"] = Page(gzip.compress("<a>thé</a>".encode()), headers={"Content-Encoding": "gzip"})
    site["/loop"] = redirect("/loop")
    cli.spider(
        f"""
        start_urls = [{site / ""!r}]
        custom_settings = {{"ROBOTSTXT_OBEY": True}}

        def parse(self, response):
            yield {{"text": response.css("a::text").get(), "cookie": response.request.headers["Cookie"].decode()}}
            yield from response.follow_all(css="a[href]")
        """,
        "tea.py",
    )
    assert cli("runspider", "tea.py", "--dev", "-O", "first.json").returncode == 0
    assert set(site.paths) == {"/robots.txt", "/", "/gate", "/packed", "/gone", "/loop"}
    site.hits.clear()
    assert cli("runspider", "tea.py", "--dev", "-O", "second.json", "-s", "DOWNLOAD_DELAY=3600").returncode == 0
    assert site.hits == []
    expected = [{"text": "to /packed", "cookie": "pass=1"}, {"text": "thé", "cookie": "pass=1"}]
    assert cli.json("first.json") == cli.json("second.json") == expected
    assert (cli.folder / ".crawlframe/httpcache/tea").is_dir()


async def test_a_replayed_response_is_the_recorded_one_with_a_flag_and_a_time(site, run, each_storage):
    site["/"] = Page(b"\xe9", 201, {"Content-Type": "text/plain; charset=latin-1", "X-Tea": ["green", "black"]})
    first, second = await run(site / ""), await run(site / "", AUTOTHROTTLE_ENABLED=True)
    assert site.paths == ["/"]
    assert second.response.to_dict() == first.response.to_dict() | {"flags": ["cached"]}
    assert (second.response.text, first.response.flags) == ("é", [])
    assert "cache_timestamp" not in first.response.meta
    started, finished = (first.stats[key].timestamp() for key in ("start_time", "finish_time"))
    assert started <= second.response.meta["cache_timestamp"] <= finished
    assert (counts(first), counts(second)) == ({"miss": 1, "firsthand": 1, "store": 1}, {"hit": 1})


async def test_a_form_that_redirects_to_its_own_page_shares_that_pages_entry(site, run):
    site["/login"] = lambda hit: redirect("/login") if hit.method == "POST" else "welcome"
    await run(FormRequest(site / "login", formdata={"user": "a"}))
    result = await run(site / "login", FormRequest(site / "login", formdata={"user": "b"}, dont_filter=True))
    assert [response.text for response in result.responses] == ["welcome", "welcome"]
    assert [hit.body for hit in site.hits] == [b"user=a", b"", b"user=b"]


async def test_the_answer_to_a_retry_replaces_the_failure(site, run, each_storage):
    site["/"] = [Page(status=503), Page(status=429), "tea"]
    assert [(await run(site / "")).response.text for _ in range(2)] == ["tea", "tea"]
    assert len(site.hits) == 3


async def test_a_page_that_failed_for_good_is_tried_again_by_the_next_run_unless_that_is_offline(site, run):
    site["/"] = Page(status=503)
    assert (await run(site / "")).error.response.status == 503
    site["/"] = "tea"
    assert (await run(site / "", HTTPCACHE_IGNORE_MISSING=True)).error.response.status == 503
    assert len(site.hits) == 3
    assert [(await run(site / "")).response.text for _ in range(2)] == ["tea", "tea"]
    assert len(site.hits) == 4


async def test_a_callbacks_own_retry_reaches_the_site(site, cache):
    class Doubter(Spider):
        def parse(self, response):
            yield get_retry_request(response.request, spider=self) if response.text == "busy" else {"a": response.text}

    site["/"] = ["busy", "tea"]
    assert [(await crawl(Doubter, cache, start_urls=[site / ""])).items for _ in range(2)] == [[{"a": "tea"}]] * 2
    assert len(site.hits) == 2


@pytest.mark.parametrize(
    ("meta", "settings", "expected"),
    [
        ({"dont_cache": True}, {}, {}),
        ({}, {"HTTPCACHE_IGNORE_SCHEMES": ["http"]}, {}),
        ({}, {"HTTPCACHE_IGNORE_HTTP_CODES": "202,203"}, {"miss": 1, "firsthand": 1, "uncacheable": 1}),
        ({}, {"HTTPCACHE_DIR": ""}, {}),
    ],
)
async def test_what_is_exempt_is_not_recorded(site, run, meta, settings, expected):
    site["/"] = [Page("old", 202), "new"]
    assert counts(await run(Request(site / "", meta=meta), **settings)) == expected
    assert (await run(site / "")).response.text == "new"


async def test_dont_cache_passes_a_recorded_response_by_and_leaves_it(site, run):
    site["/"] = ["old", "new"]
    texts = [(await run(Request(site / "", meta={"dont_cache": on}))).response.text for on in (False, True, False)]
    assert texts == ["old", "new", "old"]


async def test_ignore_missing_drops_what_was_not_recorded(site, run):
    result = await run(site / "", HTTPCACHE_IGNORE_MISSING=True)
    assert (type(result.error), site.hits, counts(result)) == (IgnoreRequest, [], {"miss": 1, "ignore": 1})


async def test_a_download_before_the_cache_opens_goes_to_the_site(site, run):
    class Login:
        async def open_spider(self, spider):
            spider.token = (await spider.crawler.engine.download_async(Request(site / "token"))).text

    site["/token"] = "abc"
    assert (await run(ITEM_PIPELINES={Login: 1})).crawler.spider.token == "abc"


class Forgetful:
    def __init__(self, settings):
        pass


async def test_a_storage_without_the_methods_stops_the_crawl_from_starting(run):
    with pytest.raises(ContractError, match=r"Forgetful does not keep the contract ICacheStorage.*store_response"):
        await run("data:,", HTTPCACHE_STORAGE=Forgetful)


def test_a_folder_that_cannot_be_made_is_refused(cli):
    cli.spider("start_urls = ['data:,']", "tea.py")
    assert "tea.py/cache" in refusal(
        cli("runspider", "tea.py", "--dev", "-s", f"HTTPCACHE_DIR={cli.folder}/tea.py/cache")
    )
