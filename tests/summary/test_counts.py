"""What an ending counts, and the example that it keeps of each cause."""

import json
import logging
from pathlib import Path

from crawlframe import Request, Spider, signals
from crawlframe._internal.statkeys import ERRORS, EXAMPLE
from crawlframe._internal.waiting import as_deferred
from crawlframe.exceptions import DropItem, IgnoreRequest
from crawlframe.summary.collect import MOST_CAUSES
from crawlframe.summary.text import summary_text
from tests.support.crawling import Follower, Yielder, crawl, path_of
from tests.support.fleet import until
from tests.support.jobs import grow_tree
from tests.support.library import Pages, run
from tests.support.ports import unused_port
from tests.support.site import Page, links


class Shop(Spider):
    """Raises on the pages below /bad."""

    def parse(self, response):
        yield from response.follow_all(css="a")
        if "/bad" in response.url:
            json.loads(path_of(response))
        yield {"path": path_of(response)}


class Picky:
    def process_item(self, item):
        if item["path"].startswith("/cheap"):
            raise DropItem(f"{item['path']} is too cheap")
        if item["path"] == "/odd":
            raise TypeError("odd")
        return item


class Shy:
    def process_request(self, request):
        if request.url.endswith("/shy"):
            raise IgnoreRequest("too shy")


def cases(listed):
    """Leave out the line numbers."""
    return {(case.kind, case.cause and case.cause.partition(":")[0]): case[2:] for case in listed}


async def test_each_way_to_fail_or_be_left_out_has_a_count_and_an_example(site, tmp_path, caplog):
    dead, long = f"http://127.0.0.1:{unused_port()}/", "x" * 200
    site.default, site["/robots.txt"] = "", Page("User-agent: *\nDisallow: /staff")
    offsite = ["http://127.0.0.2:1/a", "http://127.0.0.3:1/b"]
    site["/"] = links("tea", "tea", "tea", "bad1", "bad2", "cheap1", "cheap2", "odd", "shy", "staff", "gone", "down")
    site["/tea"], site["/deep"] = links("deep", long, *offsite), links("deeper")
    site["/gone"], site["/down"] = Page("", 404), Page("", 503)
    settings = {
        "ITEM_PIPELINES": {Picky: 1},
        "DOWNLOADER_MIDDLEWARES": {Shy: 1},
        "FEEDS": {str(tmp_path / "items.jsonl"): {}},
        "ROBOTSTXT_OBEY": True,
        "RETRY_TIMES": 0,
        "DEPTH_LIMIT": 2,
        "URLLENGTH_LIMIT": 100,
        "CONCURRENT_REQUESTS": 1,
        "SCHEDULER_MEMORY_QUEUE": "crawlframe.squeues.FifoMemoryQueue",
    }

    class Tries(Shop):
        async def start(self):
            yield Request(site / "")
            yield Request(dead, meta={"dont_obey_robotstxt": True})

    with caplog.at_level(logging.INFO):
        ending = (await crawl(Tries, settings, allowed_domains=["127.0.0.1"])).crawler.ending
    assert (ending.outcome, ending.exit_status, ending.pages, ending.items, ending.errors) == ("finished", 0, 10, 3, 5)
    failures = cases(ending.failures)
    assert failures.pop(("download", "DownloadConnectionRefusedError"))[1].startswith(f"{dead} (Cannot connect")
    assert failures == {
        ("callback", "JSONDecodeError at test_counts.py"): (
            2,
            f"{site / 'bad1'} (Expecting value: line 1 column 1 (char 0))",
        ),
        ("pipeline", "TypeError at test_counts.py"): (1, f"{site / 'odd'} (odd)"),
        ("status", "503"): (1, site / "down"),
    }
    assert cases(ending.left_out) == {
        ("depth", None): (1, site / "deeper"),
        ("duplicate", None): (2, site / "tea"),
        ("ignored", "IgnoreRequest at test_counts.py"): (1, f"{site / 'shy'} (too shy)"),
        ("item", "DropItem at test_counts.py"): (2, f"{site / 'cheap1'} (/cheap1 is too cheap)"),
        ("offsite", None): (2, offsite[0]),
        ("robots", None): (1, site / "staff"),
        ("status", "404"): (1, site / "gone"),
        ("url_length", None): (1, (site / long)[:117] + "..."),
    }
    lines = caplog.messages[-1].splitlines()
    assert lines[0].endswith(" s: 10 pages, 3 items, 5 errors")
    assert lines[1] == f"  3 items in {tmp_path / 'items.jsonl'}"
    assert f"  left out: 2 duplicate requests, such as {site / 'tea'}" in lines
    assert f"  failed: 1 page with status 503: {site / 'down'}" in lines
    assert len(lines) == 14


async def test_a_value_that_cannot_be_written_is_a_failure_with_its_field(tmp_path):
    from parsel import Selector

    outputs = [{"price": 1}, {"price": Selector("<p>")}]
    ending = (await crawl(Yielder, {"FEEDS": {str(tmp_path / "a.jsonl"): {}}}, outputs=outputs)).crawler.ending
    assert (ending.outcome, ending.exit_status, ending.outputs[0].written) == ("failed", 1, 1)
    assert cases(ending.failures) == {("unwritable", None): (1, "price is a Selector: missing .get()?")}


async def test_an_error_that_is_only_logged_is_counted():
    class Closing:
        def close_spider(self):
            raise OSError("cannot flush")

    receivers = {signals.item_scraped: lambda: 1 / 0}
    result = await crawl(Yielder, {"ITEM_PIPELINES": {Closing: 1}}, receivers=receivers, outputs=[{}, {}])
    assert {key: times for key, (times, _) in cases(result.crawler.ending.failures).items()} == {
        ("other", "ZeroDivisionError at test_counts.py"): 2,
        ("other", "OSError at test_counts.py"): 1,
    }


async def test_an_error_that_passes_an_errback_counts_once_and_one_that_recurs_each_time():
    shared = ValueError("the same object")

    class Refusing:
        def process_spider_input(self, response):
            raise shared

    requests = [Request(f"data:,{n}", errback=lambda failure: failure) for n in range(3)]
    result = await crawl(Yielder, {"SPIDER_MIDDLEWARES": {Refusing: 1}}, outputs=requests)
    assert result.crawler.ending.errors == 3


async def test_endless_causes_take_bounded_room_and_a_few_lines():
    class Varied(Spider):
        def parse(self, response):
            raise type(f"Error{response.text}", (Exception,), {})("x" * 10_000)

    result = await crawl(Varied, start_urls=[f"data:,{n}" for n in range(MOST_CAUSES + 30)])
    ending = result.crawler.ending
    assert (ending.errors, len(ending.failures)) == (MOST_CAUSES + 30, MOST_CAUSES + 1)
    assert ending.failures[0][:3] == ("callback", "other causes", 30)
    assert max(len(text) for name, text in result.stats.items() if name.startswith(EXAMPLE)) == 300
    assert f"  failed: {MOST_CAUSES - 4} more, for {MOST_CAUSES - 4} other causes" in summary_text(ending).splitlines()


def with_faults(site):
    """Give the site 16 pages, of which 3 raise. Most link back to /1."""
    paths = grow_tree(site, 13)
    site["/12"], site.default = links("bad1", "bad2", "bad3"), ""
    return paths


async def test_a_job_tells_of_all_its_runs(site, jobs):
    with_faults(site)
    site["/0"] = links("bad0", 1, 2, 3)
    settings = {"CONCURRENT_REQUESTS": 1, "SCHEDULER_MEMORY_QUEUE": "crawlframe.squeues.FifoMemoryQueue"}
    first = await jobs.run(Shop, settings | {"CLOSESPIDER_PAGECOUNT": 4}, start_urls=[site / 0])
    assert (first.crawler.ending.outcome, first.crawler.ending.errors) == ("stopped", 1)
    ending = (await jobs.run(Shop, settings | {"ENDING_MIN_ITEMS": 13}, start_urls=[site / 0])).crawler.ending
    assert (ending.outcome, ending.pages, ending.items, ending.outputs[0].written) == ("finished", 17, 13, 13)
    ((times, example),) = cases(ending.failures).values()
    assert (times, example.partition(" ")[0]) == (4, site / "bad0")
    assert cases(ending.left_out) == {("duplicate", None): (11, site / 1)}


async def test_a_job_that_was_killed_counts_nothing_twice(site, jobs):
    with_faults(site)
    site["/0"] = links("bad0", 1, 2, 3)
    settings = {"ENDING_REPORT": "report.json", "CONCURRENT_REQUESTS": 1}
    await jobs.kill(Shop, settings, after=8, start_urls=[site / 0])
    assert json.loads(Path("report.json").read_text())["outcome"] == "running"
    ending = (await jobs.run(Shop, settings, start_urls=[site / 0])).crawler.ending
    assert (ending.outcome, ending.pages, ending.items, ending.errors) == ("finished", 17, 13, 4)


async def test_a_job_that_had_too_many_errors_goes_on_once_they_are_mended(site, jobs):
    site.default, site["/"] = "", links(*(f"bad{n}" for n in range(9)))
    settings = {"ENDING_MAX_ERRORS": 1, "CONCURRENT_REQUESTS": 1}
    first = (await jobs.run(Shop, settings, start_urls=[site / ""])).crawler.ending
    second = (await jobs.run(Follower, settings, start_urls=[site / ""])).crawler.ending
    assert (first.reason, first.errors < 9) == ("too_many_errors", True)
    assert (second.reason, second.pages, second.errors, second.exit_status) == ("finished", 10, first.errors, 4)


async def test_each_worker_in_redis_tells_of_the_whole_crawl(site, fleet):
    with_faults(site)
    settings = {"ENDING_MIN_ITEMS": 13, "CONCURRENT_REQUESTS": 1}
    for worker in await fleet.together(2, Shop, settings, start_urls=[site / 0]):
        ending = worker.crawler.ending
        assert (ending.outcome, ending.pages, ending.items, ending.errors) == ("finished", 16, 13, 3)
        assert cases(ending.left_out) == {("duplicate", None): (12, site / 1)}
        assert ending.failures[0].example.startswith(site / "bad")


async def test_the_errors_of_one_worker_in_redis_stop_the_others(site, fleet):
    site.default, settings = "", {"ENDING_MAX_ERRORS": 1, "FRONTIER_WAIT": True}

    class Onlooker(Shop):
        def closed(self, reason):
            self.errors = self.crawler.stats.get_value(ERRORS)

    onlooker = fleet.start(Onlooker, settings, start_urls=[site / "tea"])
    await until(lambda: onlooker.items)
    onlooker.crawler.engine.pause()
    receivers = {signals.spider_opened: lambda sender: [sender.engine.crawl(Request(site / f"bad{n}")) for n in "12"]}
    await fleet.run(Shop, settings, receivers=receivers)
    ending = (await onlooker.end()).crawler.ending
    assert (ending.reason, ending.errors, ending.exit_status) == ("too_many_errors", 2, 4)
    assert onlooker.crawler.spider.errors is None


async def test_run_gives_the_ending_and_holds_the_crawl_to_its_thresholds(site, tmp_path):
    site["/"] = links("gone")
    settings = {"ENDING_MIN_ITEMS": 2, "ENDING_REPORT": tmp_path / "%(name)s.json"}
    result = await run(Pages(start_urls=[site / ""]), settings)
    assert (result.ending.outcome, result.ending.exit_status, len(result.items)) == ("too_few_items", 3, 1)
    assert json.loads((tmp_path / "pages.json").read_text())["left_out"] == [
        {"kind": "status", "cause": "404", "times": 1, "example": site / "gone"}
    ]


async def test_each_worker_in_redis_replaces_its_file_by_the_verdict_on_the_whole_crawl(site, fleet, tmp_path):
    site.default, feeds = "", [tmp_path / f"{number}.jsonl" for number in range(2)]
    for feed in feeds:
        feed.write_text('{"path": "old"}\n')
    options = [{"ENDING_MIN_ITEMS": 1, "FEEDS": {str(feed): {"overwrite": True}}} for feed in feeds]
    opened = []
    wait = {signals.spider_opened: lambda: opened.append(1) or as_deferred(until(lambda: len(opened) == 2))}
    workers = [fleet.start(Follower, each, receivers=wait, start_urls=[site / "tea"]) for each in options]
    assert [(await worker.end()).crawler.ending.exit_status for worker in workers] == [0, 0]
    assert sorted(feed.read_text() for feed in feeds) == ["", '{"path": "/tea"}\n']
