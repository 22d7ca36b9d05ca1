"""Feeds that are written anew as they grow, over a job's kills and pauses."""

import gzip
import shutil
from pathlib import Path

import pytest

from crawlframe import Selector, signals
from crawlframe._internal.files import Draft
from tests.support.crawling import Follower, Yielder
from tests.support.feeds import filled, filled_file, reports
from tests.support.jobs import grow_tree

GZIP = ["crawlframe.extensions.postprocessing.GzipPlugin"]
PAUSE = {"CLOSESPIDER_ITEMCOUNT": 4, "CONCURRENT_REQUESTS": 2}
OLD = {"was": "here", "path": "old"}


def item_of(path):
    """Each has a field of its own, and overflows a file's buffer."""
    return {"path": path, f"only{path[1:]}": "é" * 3000}


class Varied(Follower):
    def parse(self, response):
        for output in super().parse(response):
            yield item_of(output["path"]) if isinstance(output, dict) else output


def by_path(items):
    return sorted(items, key=lambda item: item["path"])


@pytest.fixture
def pages(site):
    return [item_of(path) for path in grow_tree(site, 30)]


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("csv", {}),
        ("csv", {"overwrite": True}),
        ("csv", {"postprocessing": GZIP}),
        ("json", {"postprocessing": GZIP}),
        ("xlsx", {}),
        ("xlsx", {"overwrite": True}),
    ],
)
async def test_no_column_or_row_is_lost_or_doubled(jobs, site, pages, form, options):
    settings, start = {"FEEDS": {"items": {"format": form, **options}}}, {"start_urls": [site / "0"]}
    await jobs.run(Yielder, settings | {"JOBDIR": None}, outputs=[OLD])
    await jobs.kill(Varied, settings, after=8, **start)
    await jobs.kill(Varied, settings, after=1, signal=signals.spider_opened, **start)  # mended, and not yet saved
    await jobs.run(Varied, settings | PAUSE, **start)
    await jobs.kill(Varied, settings | PAUSE, after=1, signal=signals.feed_slot_closed, **start)  # rewritten, likewise
    result = await jobs.run(Varied, settings, **start)
    data = Path("items").read_bytes()
    items = filled(form, gzip.decompress(data) if "postprocessing" in options else data)
    assert by_path(items) == pages + [OLD] * ("overwrite" not in options)
    assert ([report.items for report in reports(result)], result.crawler.failed) == ([30], False)


@pytest.mark.parametrize("form", ["csv", "xlsx"])
async def test_a_kill_while_the_new_file_is_written_loses_nothing(jobs, site, pages, monkeypatch, form):
    commit, images = Draft.commit, []

    def photograph(draft):
        images.append(shutil.copytree(jobs.folder, jobs.folder.with_name(f"image{len(images)}")))
        commit(draft)

    settings, start = {"FEEDS": {f"items.{form}": {}}}, {"start_urls": [site / "0"]}
    await jobs.run(Yielder, settings | {"JOBDIR": None}, outputs=[OLD])
    with monkeypatch.context() as patch:
        patch.setattr(Draft, "commit", photograph)
        await jobs.run(Varied, settings, **start)
    assert images
    for image in images:
        monkeypatch.chdir(image)
        await jobs.run(Varied, settings, **start)
        assert (by_path(filled_file(f"items.{form}")), list(image.rglob("*.draft"))) == ([*pages, OLD], [])


async def test_a_forced_stop_leaves_the_widening_to_the_next_run(jobs, site, pages):
    def abort(sender, item):
        if item["path"] == "/20":
            sender.engine.abort()
            sender.stop()

    settings, start = {"FEEDS": {"items.csv": {}}}, {"start_urls": [site / "0"]}
    await jobs.run(Varied, settings, receivers={signals.item_settled: abort}, **start)
    await jobs.run(Varied, settings, **start)
    assert by_path(filled_file("items.csv")) == pages


async def test_a_killed_feed_that_is_left_out_gets_its_columns_all_the_same(jobs, site, pages):
    await jobs.kill(Varied, {"FEEDS": {"a.csv": {}}}, after=20, start_urls=[site / "0"])
    await jobs.run(Varied, {"FEEDS": {"b.csv": {}}}, start_urls=[site / "0"])
    assert by_path(filled_file("a.csv") + filled_file("b.csv")) == pages


@pytest.mark.parametrize("name", ["items.csv", "items.xlsx"])
async def test_a_job_names_the_field_that_it_cannot_write(jobs, name):
    result = await jobs.run(Yielder, {"FEEDS": {name: {}}}, outputs=[{"price": Selector(text="3")}, {"price": "4"}])
    assert reports(result)[0].unwritten == {"price is a Selector: missing .get()?": 1}
    assert filled_file(name) == [{"price": "4"}]
