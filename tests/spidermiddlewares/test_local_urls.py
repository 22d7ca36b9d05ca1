"""A web page cannot have the crawl read a local file. The spider itself still can."""

import base64

import pytest

from crawlframe import Request, Spider
from crawlframe.linkextractors import LinkExtractor
from crawlframe.pipelines.files import FilesPipeline
from tests.support.crawling import crawl
from tests.support.site import Page, links
from tests.support.storage import contents_of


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
    assert (result.items, site.paths, result.stats["localurls/request_ignored_count"]) == ([], ["/", "/next"], 1)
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
    assert (result.items, result.stats["localurls/request_ignored_count"]) == ([], 1)


async def test_nor_does_json(site, secret):
    site["/"] = Page(f'["\\u0066{secret[1:]}"]', headers={"Content-Type": "application/json"})
    result = await crawl(Reader, start_urls=[site.url], way=lambda response: map(Request, response.json()))
    assert (result.items, result.stats["localurls/request_ignored_count"]) == ([], 1)


async def test_the_spiders_own_url_a_local_pages_link_and_a_crawl_that_allows_it_get_through(site, secret, tmp_path):
    site["/plain"], site["/links"] = "profile: tea", links(secret)
    (tmp_path / "index.html").write_text(links("secret.txt"))
    for start, way, settings in [
        (site / "plain", lambda response: [Request(secret)], {}),
        ((tmp_path / "index.html").as_uri(), WAYS["urljoin"], {}),
        (site / "links", WAYS["urljoin"], {"LOCAL_URL_SCHEMES": []}),
    ]:
        assert (await crawl(Reader, settings, start_urls=[start], way=way)).items == [{"leak": secret}]


@pytest.mark.parametrize("is_from_the_page", [True, False])
async def test_the_files_pipeline_stores_a_local_file_only_for_the_spider(site, secret, tmp_path, is_from_the_page):
    site["/"] = links(secret) if is_from_the_page else "tea"
    settings = {"ITEM_PIPELINES": {FilesPipeline: 1}, "FILES_STORE": tmp_path / "store"}
    result = await crawl(Reader, settings, start_urls=[site.url], way=lambda response: [{"file_urls": [secret]}])
    assert list(contents_of(tmp_path / "store").values()) == ([] if is_from_the_page else [b"secret"])
    assert result.stats.get("file_error_count", 0) == is_from_the_page
