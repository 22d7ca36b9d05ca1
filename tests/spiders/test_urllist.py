import asyncio
import tracemalloc

import pytest

from crawlframe import FormRequest, Request, Spider, signals
from crawlframe.crawler import Crawler
from crawlframe.spiders import SitemapSpider
from crawlframe.spiders.urllist import start_from_list
from tests.support.cli import refusal
from tests.support.crawling import Follower, crawl, path_of, paths
from tests.support.fleet import Fleet
from tests.support.jobs import Jobs, read_paths
from tests.support.library import Pages, paths_of, run
from tests.support.servers import RedisServer
from tests.support.site import Page

PATHS = [f"/{number:02}" for number in range(12)]


@pytest.fixture
def site(sites):
    return sites(default=Page("a page"))


@pytest.fixture
def listed(site, tmp_path):
    """The settings for a list of the site's PATHS."""
    (tmp_path / "urls.txt").write_text("".join(f"{site.url}{path}\n" for path in PATHS))
    return {"URLLIST_FILE": str(tmp_path / "urls.txt")}


class Tagged(Follower):
    def tagged(self, response):
        yield {"path": path_of(response), "tag": self.tag}


class Looping(Tagged):
    tag = "own"

    async def start(self):
        for url in self.start_urls:
            yield Request(url, self.tagged)


class Popping(Tagged):
    tag = "own"

    def start_requests(self):
        while self.start_urls:
            yield Request(self.start_urls.pop(), self.tagged)


class Indexing(Tagged):
    tag = "own"

    def start_requests(self):
        return [Request(self.start_urls[index], self.tagged) for index in range(len(self.start_urls))]


class Inheriting(Tagged):
    tag = "own"

    async def start(self):
        yield Request("data:,", lambda response: None)
        async for request in super().start():
            yield request.replace(callback=self.tagged)


def requests_of(owner):
    return (Request(url, owner.tagged) for url in owner.start_urls)


class Helped(Tagged):
    tag = "own"

    def start_requests(self):
        return requests_of(self)


class Fixed(Tagged):
    async def start(self):
        self.tag = "own"
        while True:
            yield Request(f"{self.home}/fixed", self.tagged)


class Polling(Fixed):
    async def start(self):
        async for request in super().start():
            yield request
            await asyncio.sleep(600)


@pytest.mark.parametrize("spider", [Looping, Popping, Indexing, Inheriting, Helped, Fixed, Polling])
async def test_the_list_takes_the_place_of_a_spiders_own_urls_and_goes_to_its_own_callback(
    site, listed, spider, monkeypatch
):
    monkeypatch.setattr("crawlframe.spiders.urllist.AHEAD_SECONDS", 0.05)
    result = await crawl(spider, listed, home=site.url)
    assert sorted(paths(result)) == sorted(site.paths) == PATHS
    assert {item["tag"] for item in result.items} == {"own"}
    assert not result.crawler.failed


@pytest.mark.parametrize("declared", [{}, {"start_urls": ["data:,own"]}])
async def test_a_callback_that_goes_through_the_list_needs_start_urls_declared(site, listed, declared):
    class Member(Follower):
        async def start(self):
            yield Request(site / "login", self.inside)

        def inside(self, response):
            return map(Request, self.start_urls)

    result = await crawl(Member, listed, **declared)
    if declared:
        assert (result.crawler.failed, site.paths[0], sorted(paths(result))) == (False, "/login", PATHS)
    else:
        assert (result.crawler.ending.exit_status, result.reason) == (1, "start_error")


async def test_a_component_that_looks_at_the_list_does_not_keep_it_from_being_crawled(site, listed):
    class Once(Follower):
        async def start(self):
            yield Request(site / "own")

    seen = []
    result = await crawl(Once, listed, receivers={signals.spider_opened: lambda spider: seen.extend(spider.start_urls)})
    assert (len(seen), sorted(paths(result))) == (12, PATHS)


async def test_a_property_gives_way_to_the_list_too(site, listed):
    class Computed(Follower):
        start_urls = property(lambda self: [site / "own"])

    assert sorted(paths(await crawl(Computed, listed))) == PATHS


async def test_a_sitemap_spider_takes_the_list_for_its_sitemaps(site, listed):
    class Mapped(SitemapSpider):
        parse = Follower.parse

    site.default = lambda hit: Page(f"{site.url}/in{hit.path}" if hit.path in PATHS else "")
    assert sorted(paths(await crawl(Mapped, listed))) == [f"/in{path}" for path in PATHS]


async def test_the_login_of_a_spiders_own_request_goes_only_to_its_own_site(site, other_site, tmp_path):
    class Member(Follower):
        async def start(self):
            meta = {"http_user": "ann", "http_pass": "pw"}
            yield Request(site / "own", headers={"X-Key": "k"}, cookies={"sid": "7"}, meta=meta)

    (tmp_path / "urls").write_text(f"{site / 'a'}\n{other_site / 'a'}")
    await crawl(Member, {"URLLIST_FILE": tmp_path / "urls"})
    secrets = ("X-Key", "Cookie", "Authorization")
    assert [name in site.hit("/a").headers for name in secrets] == [True] * 3
    assert [name in other_site.hit("/a").headers for name in secrets] == [False] * 3


async def test_a_start_that_begins_by_posting_is_not_copied(site, listed, caplog):
    class Posting(Follower):
        async def start(self):
            yield FormRequest(site / "login", formdata={"password": "pw"})

    assert (await crawl(Posting, listed)).crawler.failed
    assert "make its requests from self.start_urls" in caplog.text
    assert site.hits == []


async def test_a_spider_that_never_goes_through_the_list_fails_the_crawl(listed, caplog):
    class First(Follower):
        async def start(self):
            yield Request(self.start_urls[0])

    assert (await crawl(First, listed)).crawler.failed
    assert "were not crawled: First never went through self.start_urls" in caplog.text


async def test_urls_outside_the_allowed_domains_are_named(listed, caplog):
    await crawl(Follower, listed, allowed_domains=["127.0.0.1"])
    assert "outside allowed_domains" not in caplog.text
    await crawl(Follower, listed, allowed_domains=["shop.test"])
    assert "URLs outside allowed_domains, to whose hosts no link is followed: 12\n  line 1:" in caplog.text


def test_a_long_list_is_not_held_in_memory(tmp_path):
    (tmp_path / "urls").write_text("".join(f"http://a.test/{number:01500}\n" for number in range(10_000)))
    crawler = Crawler(Spider, {"URLLIST_FILE": tmp_path / "urls"})
    crawler.spider = Spider("test")
    tracemalloc.start()
    try:
        start_from_list(crawler)
        size = sum(map(len, crawler.spider.start_urls))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size > 15_000_000 > 3 * peak


async def test_a_job_that_is_killed_goes_on_with_the_rest_of_the_list(site, listed, tmp_path, monkeypatch):
    (tmp_path / "folder").mkdir()
    monkeypatch.chdir(tmp_path / "folder")
    jobs, settings = Jobs(tmp_path / "folder"), listed | {"CONCURRENT_REQUESTS": 1, "START_REQUESTS_READ_AHEAD": 2}
    await jobs.kill(Fixed, settings, after=8, home=site.url)
    site.hits.clear()
    await jobs.run(Fixed, settings, home=site.url)
    assert read_paths() == PATHS
    assert PATHS[0] not in site.paths


async def test_workers_in_redis_crawl_the_list_once(site, listed, tmp_path):
    with RedisServer(tmp_path) as server:
        fleet = Fleet(f"redis://127.0.0.1:{server.port}")
        workers = await fleet.together(2, Fixed, listed, home=site.url)
    assert fleet.paths == sorted(site.paths) == PATHS
    assert not any(worker.crawler.failed for worker in workers)


async def test_a_spider_that_has_run_with_a_list_can_run_without(site, listed):
    spider = Pages(start_urls=[site / "own"])
    assert paths_of((await run(spider, listed)).items) == PATHS
    assert paths_of((await run(spider)).items) == ["/own"]


def test_a_list_is_piped_to_a_crawl_with_workers(cli, site):
    cli.spider("def parse(self, response): yield {'url': response.url}", "tea.py")
    table = "name;old;new\n" + "".join(f"tea;{site / 'old'};{site.url}{path}\n" for path in PATHS)
    done = cli("runspider", "tea.py", "--urls", "-", "--urls-column", "new", "--workers", "2", input=table)
    assert done.returncode == 0, done.stderr
    assert sorted(site.paths) == PATHS


def test_a_callback_in_a_worker_can_go_through_the_list(cli, site, listed):
    body = f"""
        start_urls = []
        async def start(self):
            yield Request("{site / "login"}", self.logged_in)
        def logged_in(self, response):
            return map(Request, self.start_urls)
        def parse(self, response):
            return None
    """
    cli.spider(body, "tea.py")
    assert cli("runspider", "tea.py", "--urls", "urls.txt", "--workers", "2").returncode == 0
    assert sorted(site.paths) == [*PATHS, "/login"]


def test_a_bad_line_stops_the_command_before_any_request_or_feed(cli, site):
    cli.spider("pass", "tea.py")
    cli.write("urls.txt", f"{site.url}\nwww.b.test\n")
    cli.write("items.json", "[1]")
    message = refusal(cli("runspider", "tea.py", "--urls", "urls.txt", "-O", "items.json"))
    assert "urls.txt: it has bad lines: 1\n  line 2: 'www.b.test': it has no scheme" in message
    assert (site.hits, cli.read("items.json")) == ([], "[1]")


@pytest.mark.parametrize(("path", "cause"), [("none.txt", "No such file"), ("https://a.test/list", "not a URL")])
async def test_a_file_that_is_not_there_is_named(path, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        await crawl(Follower, {"URLLIST_FILE": path})
    assert raised.value.__notes__ == [f"Cannot take start URLs from {path}"]
