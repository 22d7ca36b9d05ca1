"""A history from the command line, with workers and a Scrapy spider."""

import gzip
import json

from tests.support.cli import refusal
from tests.support.site import Page

SPIDER = """
import scrapy

class Teas(scrapy.Spider):
    name = "teas"
    start_urls = [{url!r}]

    def parse(self, response):
        yield from response.follow_all(css="a")
        if price := response.css("b::text").get():
            yield {{"sku": response.url.rpartition("/")[2], "price": price}}
"""


def test_nights_with_workers_and_a_job_are_compared_listed_replayed_and_pruned(cli, shop):
    def night(*more):
        flags = ["--history", "history", "--key", "sku", "--changes", "changes.jsonl.gz", "-s", "RETRY_TIMES=0"]
        done = cli("runspider", "teas.py", *flags, "--workers", "2", *more)
        assert done.returncode == 0, done.stderr
        rows = map(json.loads, gzip.decompress((cli.folder / "changes.jsonl.gz").read_bytes()).splitlines())
        return sorted(f"{row['change']} {row['key']}" for row in rows)

    cli.write("teas.py", SPIDER.format(url=shop.site / ""))
    assert len(night()) == 8
    shop.pages["/a"], shop.prices["2"] = Page("down", 500), "2.00"
    del shop.prices["4"]
    assert night("-s", "JOBDIR=job", "--accept") == ["changed 2", "removed 4"]
    assert 304 in shop.statuses

    title, _, _, *runs = cli("history", "history").stdout.splitlines()
    assert title == "Spider teas. The baseline is run 2."
    assert [line.split()[3:9] for line in runs] == [
        ["11", "8", "8", "0", "0", "finished"],
        ["6", "3", "0", "1", "1", "finished,"],
    ]
    values = [line.split()[3] for line in cli("history", "history", "--show", "2").stdout.splitlines()]
    assert values == ['{"sku":"2","price":"1.00"}', '{"sku":"2","price":"2.00"}']

    shop.site.hits.clear()
    assert cli("runspider", "teas.py", "--offline", "history", "--run", "1", "-O", "old.json").returncode == 0
    assert (len(cli.json("old.json")), shop.site.hits) == (8, [])
    assert "cannot go with HISTORY_DIR" in refusal(
        cli("runspider", "teas.py", "--offline", "history", "--history", "h")
    )
    assert cli("history", "history", "--keep", "1").stdout == "Removed 1 run.\n"
    assert "There is no history in job" in refusal(cli("history", "job"))
