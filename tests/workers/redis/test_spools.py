"""A worker's feeds that wait in its folder, over a kill."""

import shutil
import time
from pathlib import Path

from zope.interface import implementer

from crawlframe._internal.files import sync
from crawlframe.interfaces import ICheckpointed
from tests.support.crawling import Follower
from tests.support.fleet import until
from tests.support.jobs import grow_tree, read_paths
from tests.support.site import Page

BATCHES = {"JOBDIR": "own", "FEEDS": {"items-%(batch_id)d.jsonl": {"batch_item_count": 1000}}}


async def kill_after_a_checkpoint(fleet, site):
    """Leave the folder as it is at the first checkpoint after the second page. Give the pages of the site."""
    pages = grow_tree(site, 13)
    for number in range(2, 13):
        site[f"/{number}"] = Page(site.pages[f"/{number}"], seconds=0.03 * number)

    @implementer(ICheckpointed)
    class Killer:
        has_more_than_the_first = False

        def process_item(self, item):
            self.has_more_than_the_first = item["path"] != "/0"
            return item

        def committed(self):
            if self.has_more_than_the_first and not Path("image").exists():
                shutil.copytree("own", "image")
                worker.crawler.engine.abort()

    worker = fleet.start(Follower, BATCHES | {"ITEM_PIPELINES": {Killer: 1}}, start_urls=[site / "0"])
    await until(Path("image").exists)
    shutil.rmtree("own")
    Path("image").rename("own")
    return pages


async def finish(fleet, site):
    worker = await fleet.run(Follower, BATCHES, start_urls=[site / "0"])
    assert not worker.crawler.failed
    return read_paths("items-1.jsonl")


async def test_items_that_come_while_the_disk_is_synced_are_not_on_record_before_they_are_on_it(
    fleet, site, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr("crawlframe.feeds.job.sync", lambda *paths: (time.sleep(0.15), sync(*paths)))
        pages = await kill_after_a_checkpoint(fleet, site)
    assert await finish(fleet, site) == pages
