"""Tools that are built on Scrapy, run unchanged by `crawlframe exec`."""

import json
import sys
from pathlib import Path

import requests

from tests.plugins.support import serving
from tests.support.ports import unused_port

SPIDER = """
import scrapy

class Tea(scrapy.Spider):
    name = "tea"

    def parse(self, response):
        yield {"name": response.css("h1::text").get(), "by": type(response).__module__.split(".")[0]}
"""


def test_scrapyrt_answers_with_the_items_of_each_crawl(shop, site):
    site["/assam"], site["/sencha"] = "<h1>Assam</h1>", "<h1>Sencha</h1>"
    shop.write("shop/spiders/tea.py", SPIDER)
    port, scrapyrt = unused_port(), str(Path(sys.executable).with_name("scrapyrt"))
    command = [sys.executable, "-m", "crawlframe", "exec", "--", scrapyrt, "-i", "127.0.0.1", "-p", str(port)]
    with serving(command, port, shop.folder):
        for name in ("Assam", "Sencha"):
            query = {"spider_name": "tea", "url": site / name.lower()}
            answer = requests.get(f"http://127.0.0.1:{port}/crawl.json", query, timeout=60).json()
            assert answer.get("items") == [{"name": name, "by": "crawlframe"}], answer
            assert answer["stats"]["finish_reason"] == "finished"


def test_advertools_crawls_through_the_scrapy_program(cli, site):
    site["/"], site["/assam"] = '<title>Teas</title><a href="/assam">Assam</a>', "<title>Assam</title>"
    options = "follow_links=True, allowed_domains=['127.0.0.1']"
    cli.write("audit.py", f"import advertools; advertools.crawl({site.url!r}, 'pages.jl', {options})")
    done = cli("exec", "--", sys.executable, "audit.py", timeout=120)
    assert "INFO: crawlframe " in done.stderr, done.stderr
    pages = [json.loads(line) for line in cli.read("pages.jl").splitlines()]
    assert {page["url"]: page["title"] for page in pages} == {site / "": "Teas", site / "assam": "Assam"}
