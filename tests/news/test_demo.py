"""The demo sites, and the extension that serves one."""

import re
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from crawlframe import Spider
from crawlframe.demo import articles
from crawlframe.demo.server import PAGES_AT_A_STRETCH
from tests.support.crawling import crawl, fetch
from tests.support.ports import unused_port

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


@pytest.mark.parametrize(
    ("module", "title"), [("crawlframe.demo", "首页 - 示例新闻网"), ("crawlframe.demo.bookshop", "Bookshop")]
)
async def test_a_site_is_served_by_itself_until_ctrl_c(cli, module, title):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", module, "0"], preexec_fn=heed_ctrl_c, **pipes) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert (await fetch(url)).response.css("title::text").get() == title
            second = cli.python("-m", module, str(urlsplit(url).port))
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.stderr.read(), server.wait()) == ("", 0)
    assert second.returncode == 1
    assert re.fullmatch(rf"Cannot serve .* in use. Name another, as in: python -m {module} 9000\n", second.stderr)


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell ignores it for what it starts in the background
