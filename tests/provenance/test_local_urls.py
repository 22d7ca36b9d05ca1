"""A web page cannot have the crawl read a local file. The spider itself still can."""

import asyncio
import base64

import pytest
from twisted.internet import reactor
from twisted.internet.task import deferLater

from crawlframe import Request, Spider, signals
from crawlframe.exceptions import IgnoreRequest
from crawlframe.linkextractors import LinkExtractor
from crawlframe.pipelines.files import FilesPipeline
from tests.support.crawling import crawl
from tests.support.ports import unused_port
from tests.support.site import Page, links
from tests.support.storage import contents_of

REFUSED = "localurls/request_ignored_count"


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    return (tmp_path / "secret.txt").as_uri()


class Reader(Spider):
    """Its argument `way` gives what a page leads to."""

    def parse(self, response):
        return [{"leak": response.url}] if response.body == b"secret" else self.way(response)


def joined(response):
    return [response.urljoin(href) for href in response.css("a::attr(href)").getall()]


WAYS = {
    "follow_all": lambda response: response.follow_all(css="a"),
    "urljoin": lambda response: map(Request, joined(response)),
    "extractor": lambda response: map(response.follow, LinkExtractor().extract_links(response)),
}


@pytest.mark.parametrize("way", WAYS)
async def test_a_link_to_a_file_is_dropped_with_a_warning(site, secret, way, caplog):
    site["/"] = links(secret, "/next")
    result = await crawl(Reader, start_urls=[site.url], way=WAYS[way])
    assert (result.items, site.paths, result.stats[REFUSED]) == ([], ["/", "/next"], 1)
    assert "cannot send the crawl to file: URLs (LOCAL_URL_SCHEMES)" in caplog.text


@pytest.mark.parametrize(
    "page",
    [
        lambda url: links(url.replace("file", "FI&#108;E", 1)),
        lambda url: links(url.replace("file", "fi\nle", 1)),
        lambda url: f'<base href="{url}">' + links("secret.txt"),
        lambda url: links("data:text/html;base64," + base64.b64encode(links(url).encode()).decode()),
        lambda url: links("s3://bucket/key"),
    ],
    ids=["entity", "line break", "base", "through data:", "s3"],
)
async def test_no_disguise_gets_it_through(site, secret, page):
    site["/"] = page(secret)
    settings = {"DOWNLOAD_HANDLERS": {"s3": None}}
    result = await crawl(Reader, settings, start_urls=[site.url], way=WAYS["urljoin"])
    assert (result.items, result.stats[REFUSED]) == ([], 1)


async def test_nor_does_json(site, secret):
    site["/"] = Page(f'["\\u0066{secret[1:]}"]', headers={"Content-Type": "application/json"})
    result = await crawl(Reader, start_urls=[site.url], way=lambda response: map(Request, response.json()))
    assert (result.items, result.stats[REFUSED]) == ([], 1)


async def test_nor_does_a_url_that_the_callback_puts_together(site, secret):
    site["/"] = secret[::-1]
    result = await crawl(Reader, start_urls=[site.url], way=lambda response: [Request(response.text[::-1])])
    assert (result.items, result.stats[REFUSED]) == ([], 1)
    assert result.crawler.ending.left_out == [("local_url", None, 1, secret)]


async def test_nor_does_a_data_url_with_the_meta_of_a_start_request(site, secret):
    site["/"] = links("data:text/html;base64," + base64.b64encode(links(secret).encode()).decode())
    result = await crawl(Reader, start_urls=[site.url], way=lambda page: page.follow_all(css="a", meta=page.meta))
    assert (result.items, result.stats[REFUSED]) == ([], 1)


class Roundabout(Reader):
    """Its argument `road` names the callback that gets to the URL in the page."""

    async def start(self):
        yield Request(self.page, getattr(self, self.road))

    def later_page(self, response):
        yield response.follow("/empty", lambda _: [Request(response.text)])

    def errback(self, response):
        yield Request(f"http://127.0.0.1:{unused_port()}/", errback=lambda _: [Request(response.text)])

    def engine_crawl(self, response):
        self.crawler.engine.crawl(Request(response.text))

    async def engine_download(self, response):
        await asyncio.sleep(0.01)
        with pytest.raises(IgnoreRequest, match="allow_local_url"):
            await self.crawler.engine.download_async(Request(response.text))

    def pipeline(self, response):
        yield {"file_urls": [response.text]}


class Slow:
    def process_item(self, item):
        return deferLater(reactor, 0.01, lambda: item)


@pytest.mark.parametrize("road", ["later_page", "errback", "engine_crawl", "engine_download", "pipeline"])
async def test_no_other_road_leads_there(site, secret, road, tmp_path):
    site["/"], site["/empty"] = secret, ""
    settings = {"ITEM_PIPELINES": {Slow: 1, FilesPipeline: 2}, "FILES_STORE": tmp_path / "store", "RETRY_TIMES": 0}
    result = await crawl(Roundabout, settings, page=site.url, road=road)
    assert (result.stats[REFUSED], "spider_exceptions/count" in result.stats) == (1, False)
    assert ([item for item in result.items if "leak" in item], contents_of(tmp_path / "store")) == ([], {})


async def test_a_request_that_means_it_a_local_link_and_a_crawl_that_allows_it_get_through(site, secret, tmp_path):
    site["/links"] = links(secret)
    (tmp_path / "index.html").write_text(links("secret.txt"))
    for start, way, settings in [
        (secret, None, {}),
        ("data:,", lambda response: [Request(secret)], {}),
        (site / "links", lambda response: [Request(secret, meta={"allow_local_url": True})], {}),
        ((tmp_path / "index.html").as_uri(), WAYS["urljoin"], {}),
        (site / "links", WAYS["urljoin"], {"LOCAL_URL_SCHEMES": []}),
    ]:
        assert (await crawl(Reader, settings, start_urls=[start], way=way)).items == [{"leak": secret}]


async def test_a_request_made_when_the_spider_is_idle_is_its_own(site, secret):
    site["/"], waiting = "tea", [Request(secret)]

    def when_idle(spider):
        if waiting:
            spider.crawler.engine.crawl(waiting.pop())

    result = await crawl(Reader, start_urls=[site.url], way=lambda _: [], receivers={signals.spider_idle: when_idle})
    assert result.items == [{"leak": secret}]


@pytest.mark.parametrize("is_web_first", [True, False])
async def test_only_the_item_of_a_local_page_gets_a_local_file(site, secret, tmp_path, is_web_first):
    site["/"] = "tea"
    (tmp_path / "index.html").write_text("tea")
    starts = [site.url, (tmp_path / "index.html").as_uri()][:: 1 if is_web_first else -1]
    settings = {"ITEM_PIPELINES": {FilesPipeline: 1}, "FILES_STORE": tmp_path / "store", "CONCURRENT_REQUESTS": 1}
    result = await crawl(
        Reader, settings, start_urls=starts, way=lambda page: [{"file_urls": [secret], "at": page.url[:4]}]
    )
    assert {item["at"]: len(item["files"]) for item in result.items} == {"http": 0, "file": 1}
    assert (list(contents_of(tmp_path / "store").values()), result.stats[REFUSED]) == ([b"secret"], 1)


def test_it_holds_for_a_scrapy_spider_with_a_job_and_workers(cli, site, secret, tmp_path):
    site["/"] = links(secret)
    cli.write("index.html", links("own.html"))
    cli.write("own.html", "tea")
    cli.write(
        "tea.py",
        f"""
        import scrapy

        class Tea(scrapy.Spider):
            name, start_urls = "tea", {[site.url, (tmp_path / "index.html").as_uri()]}

            def parse(self, response):
                yield {{"name": response.url.rpartition("/")[2]}}
                yield from response.follow_all(css="a")
        """,
    )
    done = cli("runspider", "tea.py", "-O", "a.json", "--workers", "2", "-s", "JOBDIR=job")
    assert sorted(item["name"] for item in cli.json("a.json")) == ["", "index.html", "own.html"]
    assert f"'{REFUSED}': 1" in done.stderr
