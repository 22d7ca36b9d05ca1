"""Credentials go to the sites that the spider names, in every mode, and to none that a page names."""

import sqlite3

import pytest

from crawlframe import Request, Spider
from crawlframe.pipelines.files import FilesPipeline
from crawlframe.provenance.sites import OwnSites
from crawlframe.spiders import SitemapSpider
from crawlframe.utils.test import get_crawler
from tests.support.crawling import Follower, Yielder, crawl, fetch
from tests.support.servers import redis_server, redis_servers
from tests.support.site import Page, links, redirect

__all__ = ["redis_server", "redis_servers"]

HEADERS = {"Authorization": "Bearer hush", "X-Api-Key": "hush", "X-User": "ann"}
DEFAULTS = {"DEFAULT_REQUEST_HEADERS": HEADERS}
# The settings and the spider's attributes.
WAYS = {
    "defaults": (DEFAULTS, {}),
    "session": ({"DOWNLOAD_SESSIONS": {"default": {"headers": HEADERS}}}, {}),
    "http_user": ({}, {"http_user": "ann", "http_pass": "hush"}),
}


def logins(site):
    """Tell for each path whether its requests had credentials."""
    found = {(hit.path, "Authorization" in hit.headers or "X-Api-Key" in hit.headers) for hit in site.hits}
    assert len(found) == len(dict(found))
    return dict(found)


@pytest.mark.parametrize("way", WAYS)
async def test_no_link_file_redirect_or_robots_txt_takes_them_to_another_site(sites, tmp_path, way):
    site, linked, led_to, of_robots = sites(), sites(host="127.0.0.2"), sites(), sites(host="127.0.0.3")
    site["/robots.txt"], site["/away"] = redirect(of_robots / "robots.txt"), redirect(led_to / "landed")
    site["/"], linked["/page"] = links("/away", linked / "page"), links(site / "back")
    linked["/flaky"] = [Page("", 503), "tea"]

    class Shop(Follower):
        def parse(self, response):
            yield {"file_urls": [linked / "file", site / "file"]}
            yield Request(linked / "flaky")
            yield from super().parse(response)

    settings, attributes = WAYS[way]
    media = {"ITEM_PIPELINES": {FilesPipeline: 1}, "FILES_STORE": tmp_path, "ROBOTSTXT_OBEY": True}
    await crawl(Shop, settings | media, start_urls=[site.url], **attributes)
    assert logins(site) == dict.fromkeys(["/robots.txt", "/", "/away", "/file", "/back"], True)
    assert logins(linked) == dict.fromkeys(["/robots.txt", "/page", "/file", "/flaky"], False)
    assert (logins(led_to), logins(of_robots)) == ({"/robots.txt": False, "/landed": False}, {"/robots.txt": False})
    assert linked.hit("/page").headers["X-User"] == (None if way == "http_user" else "ann")


@pytest.mark.parametrize("way", WAYS)
async def test_nor_does_a_copy_of_a_request_that_had_them(site, other_site, way):
    site["/"] = "tea"
    settings, attributes = WAYS[way]

    def parse(response):
        yield Request(other_site / "headers", headers=response.request.headers)
        yield response.request.replace(url=other_site / "request")

    await crawl(Spider, settings, start_urls=[site.url], parse=parse, **attributes)
    assert logins(other_site) == {"/headers": False, "/request": False}


async def test_a_login_in_meta_stays_behind_but_one_given_for_the_link_goes(site, other_site):
    site["/"] = "tea"

    def parse(response):
        yield from (Request(each / "copy", meta=response.meta) for each in (site, other_site))
        yield Request(other_site / "own", meta={"http_user": "bob", "http_pass": "other"})

    await crawl(Yielder, outputs=[Request(site.url, meta={"http_user": "ann", "http_pass": "hush"})], parse=parse)
    assert (logins(site), logins(other_site)) == ({"/": True, "/copy": True}, {"/copy": False, "/own": True})


async def test_a_sitemap_names_no_site(site, other_site):
    entries = "".join(f"<url><loc>{each.url}/page</loc></url>" for each in (site, other_site))
    site["/map.xml"] = f"<urlset>{entries}</urlset>"
    await crawl(SitemapSpider, DEFAULTS, sitemap_urls=[site / "map.xml"])
    assert (logins(site), logins(other_site)) == ({"/map.xml": True, "/page": True}, {"/page": False})


async def test_the_log_says_once_how_to_name_a_site_and_that_works(site, other_site, caplog):
    site["/"] = links(other_site / "a", other_site / "b")
    result = await crawl(Follower, DEFAULTS, start_urls=[site.url])
    assert caplog.text.count(f"Authorization of DEFAULT_REQUEST_HEADERS is not sent to {other_site.url}") == 1
    assert result.stats["credentials/withheld_count"] == 2
    other_site.hits.clear()
    await crawl(Follower, DEFAULTS, start_urls=[site.url], allowed_domains=["127.0.0.1", "127.0.0.2"])
    assert logins(other_site) == {"/a": True, "/b": True}


async def test_a_redirect_to_an_allowed_domain_and_its_robots_txt_get_none(site, other_site):
    site["/"] = redirect(other_site / "landed")
    await fetch(site.url, spider={"allowed_domains": ["127.0.0.1", "127.0.0.2"]}, ROBOTSTXT_OBEY=True, **DEFAULTS)
    assert logins(other_site) == {"/robots.txt": False, "/landed": False}


async def test_http_user_is_for_the_first_host_only(site, other_site):
    await crawl(Yielder, outputs=[Request(site.url), Request(other_site.url, priority=1)], **WAYS["http_user"][1])
    assert (logins(site), logins(other_site)) == ({"/": True}, {"/": False})


@pytest.mark.parametrize(
    ("url", "is_own"),
    [
        ("https://www.shop.test/", True),
        ("https://api.shop.test:8443/", True),
        ("https://old.test/", True),
        ("http://shop.test/", False),
        ("https://badshop.test/", False),
        ("https://api.old.test/", False),
        ("http://old.test:81/", False),
    ],
)
def test_which_urls_are_on_the_spiders_sites(url, is_own):
    crawler = get_crawler()
    crawler.spider = Spider("a", start_urls=["https://shop.test/", "http://old.test/"], allowed_domains=["shop.test"])
    assert OwnSites(crawler).has(url) == is_own


async def test_a_key_in_a_pages_url_is_not_in_the_referer_for_another_site(site, other_site):
    site.default = links("/next", other_site / "away")
    await crawl(Follower, {"DEPTH_LIMIT": 1}, start_urls=[site.url.replace("//", "//ann:hush@") + "/?api_key=hush"])
    referers = site.hit("/next").headers["Referer"], other_site.hit("/away").headers["Referer"]
    assert referers == (site / "?api_key=hush", site / "")


SPIDER = """
import scrapy

class Tea(scrapy.Spider):
    name = "tea"
    custom_settings = {settings!r}

    async def start(self):
        yield scrapy.Request({first!r})
        yield scrapy.Request("data:,", self.name_another, priority=1)

    def name_another(self, response):
        yield scrapy.Request({second!r})

    def parse(self, response):
        yield {{"file_urls": response.css("img::attr(src)").getall()}}
        yield from response.follow_all(css="a")
"""


@pytest.fixture
def three(cli, sites):
    """The first two are the spider's. The pages of the first lead to all, once the second has been asked for."""
    first, second, foreign = (sites(host=f"127.0.0.{number}") for number in (1, 2, 3))
    first["/"] = lambda hit: second.wait_for_hits(1) or links(*(f"/{number}" for number in range(8)))
    first.default = lambda hit: "".join(
        f"<a href={each.url}/to{hit.path}>a</a><img src={each.url}/file{hit.path}>" for each in (second, foreign)
    )
    second.default = foreign.default = "tea"
    media = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}, "FILES_STORE": "files"}
    cli.write("tea.py", SPIDER.format(settings=DEFAULTS | media, first=first.url, second=second.url))
    return first, second, foreign


def check_all(first, second, foreign):
    assert [list(logins(each).values()) for each in (first, second, foreign)] == [[True] * 9, [True] * 17, [False] * 16]


@pytest.mark.parametrize("flags", [[], ["--workers", "2"]], ids=["one process", "workers"])
def test_they_hold_after_a_job_is_resumed(cli, three, flags):
    command = ["runspider", "tea.py", "-s", "JOBDIR=job", *flags]
    cli(*command, "-s", "CLOSESPIDER_PAGECOUNT=3", "-s", "CONCURRENT_REQUESTS=2")
    assert len(three[0].hits) < 9
    assert cli(*command).returncode == 0
    check_all(*three)


def test_they_hold_in_all_workers(cli, three):
    assert cli("runspider", "tea.py", "--workers", "3").returncode == 0
    check_all(*three)


def test_they_hold_in_a_redis_worker_that_never_reads_start(cli, three, redis_server):
    command = ["runspider", "tea.py", "-s", f"FRONTIER_URL={redis_server.url}", "-s", "CONCURRENT_REQUESTS=2"]
    cli(*command, "-s", "CLOSESPIDER_PAGECOUNT=3")
    assert len(three[0].hits) < 9
    assert cli(*command).returncode == 0
    check_all(*three)


async def test_a_job_that_saved_no_sites_learns_them_from_start(site, tmp_path):
    site["/"] = links(*(f"/{number}" for number in range(30)))
    site.default, settings = "tea", {**DEFAULTS, "JOBDIR": tmp_path}
    options = {"outputs": [Request(site.url)], "parse": lambda response: response.follow_all(css="a")}
    await crawl(Yielder, {**settings, "CLOSESPIDER_PAGECOUNT": 1}, **options)
    assert len(site.hits) < 31
    with sqlite3.connect(tmp_path / "job.sqlite") as database:
        assert database.execute("DELETE FROM snapshots WHERE name = 'sites'").rowcount == 1
    database.close()
    await crawl(Yielder, settings, **options)
    assert list(logins(site).values()) == [True] * 31
