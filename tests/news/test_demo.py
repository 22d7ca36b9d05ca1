"""The demo site, and the extension that serves it."""

import subprocess
import sys

import pytest

from crawlframe import Spider
from crawlframe.demo import articles
from crawlframe.demo.server import PAGES_AT_A_STRETCH
from tests.support.crawling import crawl, fetch
from tests.support.site import unused_port

AS_THEY_COME = {"HTTPERROR_ALLOW_ALL": True, "RETRY_ENABLED": False, "RETRY_AFTER_LONGEST_WAIT": 0}


class Titles(Spider):
    custom_settings = {"EXTENSIONS": {"crawlframe.demo.DemoSite": 0}, "RETRY_ENABLED": False}

    def parse(self, response):
        yield {"title": response.css("title::text").get()}


async def test_pages_are_in_gbk_and_their_panel_is_empty_without_scripts(demo):
    article = next(each for each in articles() if "镕" in each.title)
    response = (await fetch(demo.origin + article.path)).response
    assert article.title.encode("gbk") in response.body
    assert (len(response.css("#panel")), response.css("#panel *")) == (1, [])


async def test_a_client_that_does_not_rest_is_refused(demo, monkeypatch):
    monkeypatch.setattr("crawlframe.demo.server.PAUSE_SECONDS", 600)
    result = await fetch(*(f"{demo.origin}{path}" for path in demo.pages if "panel" not in path), **AS_THEY_COME)
    statuses = [response.status for response in result.responses[1:]]  # robots.txt does not count
    assert statuses == [200] * PAGES_AT_A_STRETCH + [429] * (len(statuses) - PAGES_AT_A_STRETCH)
    assert result.responses[-1].headers["Retry-After"] == b"600"


@pytest.mark.parametrize(("path", "titles"), [("/demo/", ["首页 - 示例新闻网"]), ("/", [])])
async def test_a_crawl_serves_the_site_only_if_it_starts_there_and_only_while_it_runs(path, titles):
    url = f"http://127.0.0.1:{unused_port()}{path}"
    assert [item["title"] for item in (await crawl(Titles, start_urls=[url])).items] == titles
    assert "refused" in str((await fetch(url, RETRY_ENABLED=False)).error).lower()


async def test_the_site_can_be_served_by_itself(cli):
    with subprocess.Popen([sys.executable, "-m", "crawlframe.demo", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert len((await crawl(Titles, start_urls=[url])).items) == 1
            second = cli.python("-m", "crawlframe.demo", url.split(":")[2].removesuffix("/demo/"))
        finally:
            server.terminate()
    assert (second.returncode, second.stderr.startswith("Cannot serve the demo site on port")) == (1, True)
