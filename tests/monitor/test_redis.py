"""Watching a crawl in Redis."""

import pytest

from tests.monitor.test_graphite import flags, stored
from tests.support.crawling import Follower
from tests.support.jobs import grow_tree, read_paths

KILLED_AT_THE_TENTH = """
    pages = 0

    def parse(self, response):
        self.pages += 1
        if self.pages == 10:
            __import__("os").kill(__import__("os").getpid(), 9)
        yield {"path": "/" + response.url.split("/", 3)[3]}
        yield from response.follow_all(css="a")
"""


@pytest.mark.parametrize("shards", [1, 3])
async def test_the_total_in_carbon_has_the_work_of_a_killed_worker(carbon, fleet, cli, site, shards):
    pages = grow_tree(site, 30)
    fleet.settings |= carbon.settings | {"FRONTIER_SHARDS": shards, "CONCURRENT_REQUESTS": 1}
    cli.spider(f"    start_urls = [{site / '0'!r}]{KILLED_AT_THE_TENTH}", "tea.py")
    options = flags(fleet.settings | {"FRONTIER_LEASE_SECONDS": 0.5})
    assert cli("runspider", "tea.py", "-o", "killed.jsonl", *options).returncode == -9
    await fleet.run(Follower, {"MONITOR_WORKER_NAME": "the.heir"}, name="tea", start_urls=[site / "0"])
    killed = read_paths("killed.jsonl")
    assert sorted({*killed, *fleet.paths}) == pages
    assert len(killed) >= 2
    # A page that was done, but not yet acked, is done twice, and counts once or twice.
    total = (await fleet.survey()).stats["item_scraped_count"]
    assert 30 <= total <= len(killed) + len(fleet.paths)
    stored(
        carbon, {"total.items": total, "total.queue": 0, "workers.the_heir.items": len(fleet.paths)}, "crawlframe.tea"
    )
