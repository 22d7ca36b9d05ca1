"""The session kind `auto`. A stand-in for the browser asks the site for the page as its scripts would leave it."""

import gzip
import json
import sqlite3
import time
from itertools import pairwise
from pathlib import Path
from uuid import uuid4

import pytest

from crawlframe import Request, Spider
from crawlframe.linkextractors import LinkExtractor
from crawlframe.sessions import AutoSession, BrowserSession
from crawlframe.spiders import CrawlSpider, Rule
from tests.support.crawling import crawl
from tests.support.site import Page, links, redirect

PRICE = "<h1>Tea</h1><b>4</b>"
EMPTY = "<h1>Tea</h1><b></b>"


class StandIn(BrowserSession):
    user_agent = "StandIn/1"

    async def open(self):
        pass

    async def fetch(self, request):
        copy = request.replace(headers={**request.headers, "Rendered": "1"})
        return await self.crawler.engine.downloader.handlers.download_by_scheme(copy)


def shop(site, count, plain=lambda n: PRICE, rendered=lambda n: PRICE):
    """Give the site that many pages, each in two forms by its number, and return their URLs."""

    def page(hit):
        form = (rendered if "Rendered" in hit.headers else plain)(int(hit.path.rpartition("/")[2]))
        return f"{form}<!-- {'Rendered' in hit.headers} -->" if isinstance(form, str) else form

    site.default = page
    return [site / f"p/{number}" for number in range(count)]


def renders(site):
    return sum("Rendered" in hit.headers for hit in site.hits)


def price(response):
    return response.css("b::text").get()


class Prices(Spider):
    def parse(self, response):
        yield {"price": price(response)}


async def auto(spidercls, urls, **settings):
    sessions = {"default": {"kind": "auto", "browser": StandIn}}
    return await crawl(spidercls, {"DOWNLOAD_SESSIONS": sessions, **settings}, start_urls=urls)


def prices(result):
    return [item["price"] for item in result.items]


async def test_pages_that_agree_are_rendered_only_to_learn_and_as_a_sample(site):
    packed = Page(gzip.compress(PRICE.encode()), headers={"Content-Encoding": "gzip"})
    result = await auto(Prices, shop(site, 50, lambda n: packed), CONCURRENT_REQUESTS_PER_DOMAIN=16)
    assert prices(result) == ["4"] * 50
    assert (renders(site), result.stats["auto/checks"], result.stats["auto/plain_pages"]) == (6, 5, 44)
    assert result.stats["downloader/request_count"] == result.stats["response_received_count"] == 50
    assert {hit.headers["User-Agent"] for hit in site.hits if "Rendered" not in hit.headers} == {"StandIn/1"}


@pytest.mark.parametrize("plain", [EMPTY, Page("robots keep out", 403), redirect("/p/0")], ids=repr)
async def test_pages_that_differ_are_all_rendered_and_soon_fetched_only_once(site, plain):
    result = await auto(Prices, shop(site, 20, lambda n: plain), CONCURRENT_REQUESTS=1)
    assert prices(result) == ["4"] * 20
    assert len(site.hits) <= 23
    assert not result.crawler.failed


@pytest.mark.parametrize(
    "odd", [EMPTY, "<h1>Tea</h1>", "<h1>Tea</h1><b>wait</b>", "<h1>Tea</h1><b>9</b><script>sale()</script>"]
)
async def test_one_page_that_is_built_otherwise_than_the_trusted_ones_is_rendered(site, odd):
    result = await auto(Prices, shop(site, 10, lambda n: odd if n == 7 else PRICE), CONCURRENT_REQUESTS=1)
    assert prices(result) == ["4"] * 10
    assert result.stats["auto/plain_pages"] == 3
    assert not result.crawler.failed


async def test_a_difference_that_only_the_sample_shows_fails_the_crawl(site, caplog):
    urls = shop(site, 27, lambda n: PRICE.replace("4", "9") if n > 20 else PRICE)
    result = await auto(Prices, urls, CONCURRENT_REQUESTS=1)
    assert prices(result)[24:] == ["4"] * 3
    assert result.crawler.failed
    assert "20 pages like 127.0.0.1" in caplog.text


async def test_a_page_that_changes_during_its_check_does_not_fail_the_crawl(site):
    urls = shop(site, 27)
    site["/p/24"] = [PRICE, PRICE.replace("4", "5")]
    result = await auto(Prices, urls, CONCURRENT_REQUESTS=1)
    assert prices(result) == ["4"] * 24 + ["5", "4", "4"]
    assert not result.crawler.failed


async def test_trials_leave_no_trace_and_ignore_fields_that_change_by_themselves(site, tmp_path, caplog):
    calls = []

    class Stateful(Spider):
        count = 0

        async def parse(self, response):
            self.count += 1
            calls.append(response.url)
            self.crawler.stats.inc_value("mine")
            self.logger.warning("Called")
            self.crawler.engine.crawl(Request("data:,", self.extra, dont_filter=True))
            print(price(response), file=log, flush=True)
            return {"price": price(response), "number": self.count, "at": time.time(), "id": uuid4()}

        def extra(self, response):
            self.crawler.stats.inc_value("extra")

    with (tmp_path / "log").open("w") as log:
        result = await auto(Stateful, urls := shop(site, 8))
    assert [item["number"] for item in result.items] == list(range(1, 9))
    assert sorted(calls) == urls
    assert (result.stats["mine"], result.stats["extra"], caplog.text.count("Called")) == (8, 8, 8)
    assert (tmp_path / "log").read_text() == "4\n" * 8
    assert result.stats["auto/plain_pages"] == 4


@pytest.mark.parametrize("way", ["attribute", "open file", "new file", "database", "meta", "crawl", "download"])
async def test_a_callback_that_keeps_a_price_in_no_item_gets_each_rendered_page_once(site, tmp_path, way):
    path, database = tmp_path / "prices", sqlite3.connect(tmp_path / "db", isolation_level=None)
    database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE prices (price)")

    class Keeper(Spider):
        kept = ()

        async def parse(self, response):
            value = price(response) or "0"
            onward = Request("data:,", self.keep, meta={"price": value}, dont_filter=True)
            if way == "attribute":
                self.kept += (value,)
            elif way == "open file":
                file.write(value)
            elif way == "new file":
                with path.open("a") as each:
                    each.write(value)
            elif way == "database":
                database.execute("INSERT INTO prices VALUES (?)", [value])
            elif way == "meta":
                yield onward
            elif way == "crawl":
                self.crawler.engine.crawl(onward)
            else:
                self.keep(await self.crawler.engine.download_async(onward))

        def keep(self, response):
            self.kept += (response.meta["price"],)

    with path.open("a") as file:
        result = await auto(Keeper, shop(site, 7, lambda n: EMPTY), CONCURRENT_REQUESTS=1)
    rows = [value for (value,) in database.execute("SELECT price FROM prices")]
    database.close()
    assert [*result.crawler.spider.kept, *path.read_text(), *rows] == ["4"] * 7


async def test_what_may_not_be_sent_twice_or_needs_a_browser_is_never_sent_plainly(site):
    class Asker(Prices):
        async def start(self):
            for url in self.start_urls:
                yield Request(url, method="POST")
                yield Request(f"{url}#/tea")
                yield Request(url, meta={"browser": {"capture": "*"}})
                await self.crawler.engine.download_async(Request(url))

    await auto(Asker, shop(site, 5))
    assert renders(site) == len(site.hits) == 20


async def test_the_cache_gets_rendered_pages_since_the_callback_may_change(site, tmp_path):
    await auto(Prices, shop(site, 6), HTTPCACHE_ENABLED=True, HTTPCACHE_DIR=str(tmp_path))
    assert renders(site) == len(site.hits) == 6


async def test_a_history_does_not_answer_for_a_page_whose_script_may_have_changed(site, tmp_path):
    await auto(Prices, shop(site, 6, lambda n: Page(PRICE, headers={"ETag": '"1"'})), HISTORY_DIR=str(tmp_path))
    urls = shop(site, 6, rendered=lambda n: PRICE.replace("4", "5"))
    fresh = site.default
    site.default = lambda hit: Page("", 304) if "If-None-Match" in hit.headers else fresh(hit)
    assert prices(await auto(Prices, urls, HISTORY_DIR=str(tmp_path))) == ["5"] * 6


async def test_links_that_only_a_script_adds_are_followed_by_rules(site):
    class Rules(CrawlSpider):
        rules = (Rule(LinkExtractor("/p/"), follow=True), Rule(LinkExtractor("/tea"), "tea"))

        def tea(self, response):
            yield {"price": price(response)}

    urls = shop(site, 1, lambda n: links(f"/p/{min(n + 1, 7)}"), lambda n: links(f"/p/{min(n + 1, 7)}", f"/tea/{n}"))
    site.pages |= {f"/tea/{number}": PRICE for number in range(8)}
    assert prices(await auto(Rules, urls)) == ["4"] * 8


async def test_a_check_keeps_the_hosts_delay_and_the_cookies_of_both_fetches(site):
    urls = shop(site, 3, lambda n: Page(PRICE, headers={"Set-Cookie": f"seen={n}"}))
    await auto(Prices, urls, DOWNLOAD_DELAY=0.1, RANDOMIZE_DOWNLOAD_DELAY=False, CONCURRENT_REQUESTS=1)
    assert min(later.time - earlier.time for earlier, later in pairwise(site.hits)) > 0.05
    assert [hit.headers["Cookie"] for hit in site.hits if "Rendered" not in hit.headers] == [None, "seen=1"]


def test_the_browser_must_be_one():
    with pytest.raises(ValueError, match="browser must be 'browser' or 'selenium', not 'http'"):
        AutoSession(browser="http")


def test_workers_with_a_job_give_each_item_once(cli, site, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    urls = shop(site, 60, lambda n: EMPTY if n >= 50 else PRICE)
    site["/"] = links(*urls[:50], *(url.replace("/p/", "/app/") for url in urls[50:]))
    body = f"""
        start_urls = [{site.url!r}]
        custom_settings = {{
            "DOWNLOAD_SESSIONS": {{"default": {{"kind": "auto", "browser": "tests.sessions.test_auto.StandIn"}}}}
        }}
        def parse(self, response):
            return response.follow_all(css="a", callback=self.page)
        def page(self, response):
            yield {{"url": response.url, "price": response.css("b::text").get()}}
    """
    cli.spider(body, "tea.py")
    done = cli("runspider", "tea.py", "-O", "items.jsonl", "--workers", "2", "-s", "JOBDIR=job")
    assert done.returncode == 0, done.stderr
    items = [json.loads(line) for line in cli.read("items.jsonl").splitlines()]
    assert (len({item["url"] for item in items}), [item["price"] for item in items]) == (60, ["4"] * 60)
    assert renders(site) <= 22
