"""Late columns and unwritable values in crawls of several processes."""

import threading

from tests.support.feeds import filled_file
from tests.support.jobs import grow_tree
from tests.support.servers import redis_server, redis_servers  # noqa: F401
from tests.support.site import Page

SPIDER = """
    start_urls = [{url!r}]

    def parse(self, response):
        number = response.url.rsplit("/", 1)[1]
        yield {{"n": number, "only" + number: "x"}}
        if int(number) < self.settings.getint("SLIPS"):
            yield {{"price": response.css("a")[0]}}
        yield from response.follow_all(css="a")
"""
ITEMS = [{"n": str(number), f"only{number}": "x"} for number in range(12)]


def in_order(path):
    return sorted(filled_file(path), key=lambda item: int(item["n"]))


def test_workers_fill_one_table_and_name_the_field_that_they_cannot_pass_on(cli, site):
    grow_tree(site, 12)
    cli.spider(SPIDER.format(url=site / "0"), "tea.py")
    done = cli("runspider", "tea.py", "--workers", "2", "-O", "items.csv", "-O", "items.xlsx", "-s", "SLIPS=6")
    assert in_order(cli.folder / "items.csv") == in_order(cli.folder / "items.xlsx") == ITEMS
    assert done.stderr.count("ERROR: Cannot pass an item on to the parent: price is a Selector: missing .get()?") == 1
    assert (done.returncode, "'feedexport/item_error_count': 6" in done.stderr) == (1, True)


def test_a_worker_in_redis_that_is_killed_keeps_its_columns(cli, site, redis_server):  # noqa: F811
    grow_tree(site, 12)
    gate = threading.Event()
    for number in range(4, 12):
        site[f"/{number}"] = Page(site.pages[f"/{number}"], until=gate)
    cli.spider(SPIDER.format(url=site / "0"), "tea.py")
    line = "runspider", "tea.py", "-s", f"FRONTIER_URL={redis_server.url}", "-O", "items.csv", "-O", "items.xlsx"
    with cli.start(*line) as victim:
        site.wait_for_hits(10)
        victim.kill()
    gate.set()
    assert "only1" not in cli.read("items.csv").splitlines()[0]
    assert cli(*line).returncode == 0
    assert in_order(cli.folder / "items.csv") == in_order(cli.folder / "items.xlsx") == ITEMS
