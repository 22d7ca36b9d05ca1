"""`--record`, `check --replay` and the pytest fixture, as a user runs them."""

from pathlib import Path

import pytest
from pytest_twisted import blockon
from twisted.internet.defer import ensureDeferred

from tests.replay.test_replay import Shop
from tests.support.cli import refusal
from tests.support.fleet import Fleet
from tests.support.servers import RedisServer
from tests.support.site import links

ROOT = Path(__file__).parents[2]
SPIDER = """
    import scrapy

    class Tea(scrapy.Spider):
        name = "tea"

        async def start(self):
            yield scrapy.Request(self.url)

        def parse(self, response):
            yield Leaf(path=response.url.rpartition("/")[2], grade=self.settings["GRADE"])
            yield from response.follow_all(css="a")

    class Leaf(scrapy.Item):
        path = scrapy.Field()
        grade = scrapy.Field()
"""


@pytest.fixture
def pages(site):
    site["/"], site["/a"], site["/b"] = links("a", "b"), "a", "b"
    return ["-a", f"url={site.url}/", "-s", "GRADE=fine", "--record", "recording"]


def test_a_scrapy_project_is_recorded_by_workers_and_checked_both_ways(cli, site, pages):
    cli.add_scrapy_project()
    cli.write("shop/spiders/tea.py", SPIDER)
    assert cli("crawl", "tea", *pages, "--workers", "2").returncode == 0
    cli.add_settings(FEEDS={"all.json": {"format": "json", "overwrite": True}}, JOBDIR="job", ENDING_REPORT="all.json")
    cli.write("all.json", "kept")
    cli.write("shop/spiders/tea.py", SPIDER.replace('"/")[2]', '"/")[2].upper()'))
    site.hits.clear()
    changed = cli("check", "--replay", "recording")
    assert changed.returncode == 1
    assert "~ path: 'a' -> 'A'" in changed.stdout
    assert "3 recorded pages: 1 unchanged, 2 changed" in changed.stdout

    cli.write("conftest.py", 'pytest_plugins = ["crawlframe.replay.pytest_plugin"]')
    cli.write("test_tea.py", 'import shop.spiders.tea\ndef test_tea(replay):\n    replay("recording")')
    tested = cli.python("-m", "pytest", "-p", "no:twisted", "-p", "no:hypothesispytest", "-q")
    assert tested.returncode == 1
    assert "~ path: 'a' -> 'A'" in tested.stdout
    assert "--replay-accept" in tested.stdout

    assert cli("check", "--replay", "recording", "--accept").returncode == 0
    assert cli("check", "--replay", "recording", "tea").stdout == "3 recorded pages: 3 unchanged\n"
    assert (site.hits, cli.read("all.json"), (cli.folder / "job").exists()) == ([], "kept", False)


def test_a_spider_in_a_file_needs_no_project(cli, pages):
    cli.write("tea.py", SPIDER)
    assert cli("runspider", "tea.py", *pages).returncode == 0
    assert cli("check", "--replay", "recording", "tea.py").stdout == "3 recorded pages: 3 unchanged\n"
    assert "There is no recording at other" in refusal(cli("check", "--replay", "other", "tea.py"))
    assert "go with --replay" in refusal(cli("check", "--accept"), 2)


def test_a_spider_that_the_program_built_is_recorded_with_its_arguments(cli, site, tape):
    site["/"], site["/tea"] = links("tea"), "<h1>Tea</h1>"
    program = (
        "from tests.replay.test_replay import Shop\nShop(start_urls=[%r], colour='red').run({'REPLAY_RECORD_DIR': %r})"
    )
    assert cli.python("-c", program % (site.url, str(tape.folder)), cwd=ROOT).returncode == 0
    assert tape.page("tea")["setup"] == {"arguments": {"start_urls": [site.url], "colour": "red"}}
    assert tape.replay(Shop).text() == "2 recorded pages: 2 unchanged"


def test_workers_in_redis_record_into_one_folder(site, tape, tmp_path):
    site["/"], site.default = links(*"abcd"), "<h1>Tea</h1>"
    with RedisServer(tmp_path) as server:
        fleet = Fleet(f"redis://127.0.0.1:{server.port}")
        blockon(
            ensureDeferred(
                fleet.together(2, Shop, {"REPLAY_RECORD_DIR": tape.folder}, name="shop", start_urls=[site.url])
            )
        )
    assert tape.replay(Shop).text() == "5 recorded pages: 5 unchanged"
