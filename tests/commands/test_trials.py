"""`fetch`, `view`, `parse`, `edit` and `bench`."""

import pstats
import re
import sys
from pathlib import Path

import pytest

from tests.support.cli import refusal
from tests.support.ports import unused_port
from tests.support.site import Page, links, redirect

PIPELINE = """
    class Opens:
        def open_spider(self):
            self.file = open("piped.txt", "w", buffering=1)

        def process_item(self, item):
            print(item, file=self.file)
            return item
"""


@pytest.fixture
def shop(cli, site):
    """A project whose real crawls have left output behind."""
    site["/"], site["/a"], site["/b"] = links("a", "gone"), links("b"), links("c")
    cli.add_scrapy_project()
    cli.add_settings(FEEDS={"all.json": {"format": "json", "overwrite": True}}, JOBDIR="job")
    cli.write("shop/pipelines.py", PIPELINE)
    cli.spider("""
        allowed_domains = ["127.0.0.1"]
        start_urls = ["data:,never"]
        custom_settings = {"USER_AGENT": "teapot", "ITEM_PIPELINES": {"shop.pipelines.Opens": 1}}

        def parse(self, response):
            yield {"page": response.url.rpartition("/")[2]}
            yield from response.follow_all(css="a", errback=self.failed)

        def failed(self, failure):
            yield {"status": failure.value.response.status}

        async def echo(self, response, word):
            return {"word": word, "meta": response.meta["n"], "argument": self.kind}
    """)
    for name in ("all.json", "piped.txt"):
        cli.write(name, "kept")
    return cli


def is_untouched(shop):
    return shop.read("all.json") == shop.read("piped.txt") == "kept" and not (shop.folder / "job").exists()


@pytest.fixture
def recorder(cli):
    """A stand-in for a browser or an editor, which writes its last argument to `opened`."""
    cli.write("record", f"#!{sys.executable}\nimport sys\nopen('opened', 'w').write(sys.argv[-1])")
    (cli.folder / "record").chmod(0o755)
    return str(cli.folder / "record")


def test_fetch_prints_the_body_byte_for_byte_as_the_fitting_spider_gets_it(shop, site):
    site["/old"], site["/new"] = redirect("/new"), Page(b"\xff\x00\r\nend", 404)
    done = shop("fetch", site / "old", text=False)
    assert (done.stdout, done.returncode) == (b"\xff\x00\r\nend", 0)
    assert (site.paths, site.hit("/new").headers["User-Agent"]) == (["/old", "/new"], "teapot")
    assert b"ERROR" not in done.stderr
    assert is_untouched(shop)


def test_fetch_shows_the_headers_of_a_redirect_that_it_does_not_follow(cli, site):
    site["/old"] = redirect("/new")
    lines = cli("fetch", "--headers", "--no-redirect", site / "old").stdout.splitlines()
    assert lines.index("> Accept-Language: en") < lines.index(">") < lines.index("< Location: /new")
    assert site.paths == ["/old"]


def test_fetch_says_why_it_got_nothing(cli):
    assert "DownloadConnectionRefusedError" in refusal(cli("fetch", "--nolog", f"http://127.0.0.1:{unused_port()}"))
    assert "Missing scheme" in refusal(cli("fetch", "shop.test"), 2)


def test_view_hands_the_page_to_the_browser(cli, site, recorder, monkeypatch):
    site["/"] = "<p>tea</p>"
    monkeypatch.setenv("BROWSER", recorder)
    monkeypatch.setenv("TMPDIR", str(cli.folder))
    assert cli("view", site.url).returncode == 0
    assert "<p>tea</p>" in Path(cli.read("opened").removeprefix("file://")).read_text()


def test_edit_and_genspider_open_the_spiders_file(shop, recorder, monkeypatch):
    monkeypatch.setenv("EDITOR", f"{recorder} --wait")
    assert shop("edit", "tea").returncode == 0
    assert shop.read("opened") == str(shop.folder / "shop/spiders/tea.py")
    assert shop("genspider", "-e", "green", "shop.test").returncode == 0
    assert shop.read("opened") == str(shop.folder / "shop/spiders/green.py")
    assert "Cannot run the editor './missing'" in refusal(shop("edit", "tea", "-s", "EDITOR=./missing"))


def test_parse_shows_each_depth_and_goes_no_deeper(shop, site):
    first, second = shop("parse", site / "", "-d", "2", "-v").stdout.split(">>> DEPTH LEVEL: 2 <<<")
    assert "[{'page': ''}]" in first
    assert f"<GET {site / 'a'}>" in first
    assert all(shown in second for shown in ("{'page': 'a'}", "{'status': 404}", f"[<GET {site / 'b'}>]"))
    assert sorted(site.paths) == ["/", "/a", "/gone"]
    assert is_untouched(shop)


def test_parse_passes_its_arguments_to_the_callback_and_the_items_to_pipelines_once(shop, site):
    arguments = ["-c", "echo", "-m", '{"n": 1}', "--cbkwargs", '{"word": "hi"}', "-a", "kind=green"]
    done = shop("parse", site.url, *arguments, "--pipelines", "-o", "one.json", "--nolinks")
    item = {"word": "hi", "meta": 1, "argument": "green"}
    assert (shop.json("one.json"), shop.read("piped.txt"), shop.read("all.json")) == ([item], f"{item}\n", "kept")
    assert "'word': 'hi'" in done.stdout
    assert "# Requests" not in done.stdout


def test_parse_finds_the_callback_by_the_rules(shop, site):
    shop.write(
        "shop/spiders/ruled.py",
        """
        from scrapy.linkextractors import LinkExtractor
        from scrapy.spiders import CrawlSpider, Rule

        class Ruled(CrawlSpider):
            name = "ruled"
            rules = [Rule(LinkExtractor(allow="/a$"), "product", {"shelf": 3})]

            def product(self, response, shelf):
                yield {"shelf": shelf}
        """,
    )
    assert "[{'shelf': 3}]" in shop("parse", "--spider", "ruled", "-r", site / "a").stdout
    assert "no rule that fits" in refusal(shop("parse", "--spider", "ruled", "-r", site / "b"))


def test_parse_refuses_bad_input_before_any_download(shop, site):
    assert "no callback prase. Did you mean parse?" in refusal(shop("parse", site.url, "-c", "prase"))
    assert "is not a JSON object" in shop("parse", site.url, "-m", "[1]").stderr
    assert "1 or more" in refusal(shop("parse", site.url, "-d", "0"), 2)
    assert "Name one with --spider" in shop("parse", "data:,").stderr
    assert site.paths == []


def test_bench_crawls_its_own_site(shop):
    shop.add_settings(DOWNLOAD_DELAY=60)
    done = shop("bench", "-s", "CLOSESPIDER_PAGECOUNT=50", "-s", "CLOSESPIDER_TIMEOUT=0")
    assert int(re.fullmatch(r"(\d+) pages in [\d.]+ s: [\d,]+ pages a second\n", done.stdout)[1]) >= 50
    assert "Traceback" not in done.stderr
    assert is_untouched(shop)


def test_a_crawl_can_be_profiled_and_debugged(cli):
    cli.spider("start_urls = ['data:,']\ndef parse(self, response):\n    price = 6 * 7\n    raise KeyError", "t.py")
    done = cli("runspider", "t.py", "--pdb", "--profile", "out.prof", input="p price\nc\n")
    assert "(Pdb) 42" in done.stdout
    assert "parse" in pstats.Stats(str(cli.folder / "out.prof")).get_stats_profile().func_profiles


@pytest.mark.parametrize(
    ("template", "body"),
    [("csvfeed", "title,link\nTea,/t\n"), ("xmlfeed", "<rss><item><title>Tea</title><link>/t</link></item></rss>")],
)
def test_the_feed_templates_crawl_as_they_are(cli, site, template, body):
    site["/feed"] = Page(body, headers={"Content-Type": f"text/{template[:3]}"})
    assert cli("genspider", "-t", template, "feed", site / "feed").returncode == 0
    assert cli("runspider", "feed.py", "-o", "-").stdout == '{"title": "Tea", "link": "/t"}\n'
