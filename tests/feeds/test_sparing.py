"""A crawl that fails with no item leaves the old file."""

import pytest

from crawlframe import Spider
from crawlframe.exceptions import CloseSpider
from crawlframe.extensions.postprocessing import GzipPlugin
from tests.extensions.test_feeds import export
from tests.support.crawling import crawl
from tests.support.feeds import filled_file, reports


class Fruitless(Spider):
    def parse(self, response):
        if response.text == "raise":
            raise KeyError("price")
        if response.text == "close":
            raise CloseSpider("banned")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "items.json").write_text("[1]")
    return tmp_path / "items.json"


@pytest.mark.parametrize("job", [False, True])
@pytest.mark.parametrize(
    ("url", "settings", "content"),
    [
        ("data:,raise", {}, "[1]"),
        ("data:,close", {}, "[1]"),
        ("/absent", {}, "[1]"),
        ("stopped", {}, "[1]"),
        ("data:,", {"ENDING_MIN_ITEMS": 1}, "[1]"),
        ("data:,", {}, "[\n\n]"),
        ("data:,raise", {"FEED_KEEP_ON_FAILURE": False}, "[\n\n]"),
    ],
)
async def test_only_a_crawl_that_went_well_empties_the_file(old, sites, url, settings, content, job):
    if not url.startswith("data:"):
        site = sites()
        if url == "stopped":
            site.stop()
        url = site / "absent"
    settings = settings | {"FEEDS": {old: {"overwrite": True}}, "JOBDIR": old.parent / "job" if job else None}
    result = await crawl(Fruitless, settings, start_urls=[url])
    assert (old.read_text(), reports(result)[0].state) == (content, "spared" if content == "[1]" else "stored")


@pytest.mark.parametrize("job", [False, True])
@pytest.mark.parametrize("options", [{"format": "json"}, {"format": "xlsx"}, {"postprocessing": [GzipPlugin]}])
async def test_items_that_are_all_unwritable_leave_it_too(old, caplog, options, job):
    settings = {"JOBDIR": old.parent / "job"} if job else {}
    await export(old, [{"a": object()}], settings, overwrite=True, **options)
    assert {path.name: path.read_text() for path in old.parent.iterdir() if path.is_file()} == {"items.json": "[1]"}
    assert "items.json is left as it was" in caplog.text


async def test_one_item_is_enough_to_replace_it(old):
    await export(old, [{"a": object()}, {"a": 2}], overwrite=True)
    assert filled_file(old) == [{"a": 2}]


async def test_with_no_old_file_an_empty_one_is_written(tmp_path):
    await crawl(Fruitless, {"FEEDS": {tmp_path / "new.json": {"overwrite": True}}}, start_urls=["data:,raise"])
    assert filled_file(tmp_path / "new.json") == []


async def test_a_job_that_left_the_file_replaces_it_when_it_has_items(old):
    settings = {"FEEDS": {old: {"overwrite": True}}, "JOBDIR": old.parent / "job"}
    await crawl(Fruitless, settings, start_urls=["data:,close"])
    await export(old, [{"a": 2}], settings | {"FEEDS": {old: {"overwrite": True}}})
    assert filled_file(old) == [{"a": 2}]
