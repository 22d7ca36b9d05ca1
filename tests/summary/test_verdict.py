"""Outcomes, exit statuses and the report."""

import asyncio
import json
import sys

import pytest

from crawlframe import Request, Spider, signals
from crawlframe.exceptions import CloseSpider, DropItem
from tests.support.crawling import Follower, Yielder, crawl
from tests.support.ports import unused_port
from tests.support.site import Page, links


class Scripted(Spider):
    """Each word of `script` is a page that does what the word says."""

    custom_settings = {"CONCURRENT_REQUESTS": 1}

    async def start(self):
        for number, word in enumerate(self.script.split()):
            yield Request(f"data:,{word}#{number}", dont_filter=True)

    def parse(self, response):
        match response.text.partition("#")[0]:
            case "item":
                yield {}
            case "error":
                raise KeyError
            case "close":
                raise CloseSpider("enough")
            case "interrupt":
                self.crawler.stop()


@pytest.mark.parametrize(
    ("script", "settings", "outcome", "status"),
    [
        ("item error", {}, "finished", 0),
        ("item error error", {}, "mostly_failed", 5),
        ("item error error", {"ENDING_MAX_ERRORS": 9}, "mostly_failed", 5),
        ("item error error error", {"ENDING_MAX_ERRORS": "75%"}, "finished", 0),
        ("item error error error", {"ENDING_MAX_ERRORS": 0.7}, "too_many_errors", 4),
        ("item item item error", {"ENDING_MAX_ERRORS": "10%"}, "too_many_errors", 4),
        ("error error", {"ENDING_MAX_ERRORS": "100%"}, "nothing_succeeded", 5),
        ("item item error", {"CLOSESPIDER_ERRORCOUNT": 1}, "too_many_errors", 4),
        ("nothing nothing error", {}, "finished", 0),
        ("nothing nothing error", {"FEEDS": {"stdout:": {"format": "jsonl"}}}, "nothing_succeeded", 5),
        ("nothing nothing error", {"ITEMPROCESS_WHITESPACE": "*"}, "nothing_succeeded", 5),
        ("", {}, "finished", 0),
        ("item close", {}, "stopped", 0),
        ("item item", {"ENDING_MIN_ITEMS": "2"}, "finished", 0),
        ("item", {"ENDING_MIN_ITEMS": "2"}, "too_few_items", 3),
        ("item close", {"ENDING_MIN_ITEMS": 2}, "too_few_items", 3),
        ("item error", {"ENDING_MAX_ERRORS": 1}, "finished", 0),
        ("item error", {"ENDING_MAX_ERRORS": 0}, "too_many_errors", 4),
        ("error", {"ENDING_MAX_ERRORS": 0, "ENDING_MIN_ITEMS": 1}, "too_many_errors", 4),
        ("error error", {}, "nothing_succeeded", 5),
        ("nothing error error", {}, "nothing_succeeded", 5),
        ("item interrupt", {}, "interrupted", 6),
        ("item interrupt", {"ENDING_MIN_ITEMS": 2}, "interrupted", 6),
    ],
)
async def test_the_outcome_and_the_status(script, settings, outcome, status):
    ending = (await crawl(Scripted, settings, script=script)).crawler.ending
    assert (ending.outcome, ending.exit_status) == (outcome, status)


async def test_too_many_errors_stop_the_crawl(site):
    site.default = Page("", 403)
    settings = {"ENDING_MAX_ERRORS": 2, "CONCURRENT_REQUESTS": 1}
    result = await crawl(Follower, settings, start_urls=[site / n for n in range(50)])
    assert (result.reason, len(site.hits)) == ("too_many_errors", 3)


@pytest.mark.parametrize("way", ["refused", "missing", "forbidden", "offsite", "pipeline"])
async def test_nothing_succeeded_whichever_way_it_all_went_wrong(site, way):
    class Broken:
        def process_item(self, item):
            raise OSError

    site["/robots.txt"], site["/"] = Page("User-agent: *\nDisallow: /"), ""
    url = {"refused": f"http://127.0.0.1:{unused_port()}/", "missing": site / "gone"}.get(way, site / "")
    settings = {"ROBOTSTXT_OBEY": way == "forbidden", "ITEM_PIPELINES": {Broken: 1}}

    class Starter(Follower):
        allowed_domains = ["shop.test"] if way == "offsite" else []

        async def start(self):
            yield Request(url)

    assert (await crawl(Starter, settings)).crawler.ending.outcome == "nothing_succeeded"


class Obedient:
    """Does with each item what its field `do` says."""

    def process_item(self, item):
        if item["do"] == "drop":
            raise DropItem("seen yesterday")
        if item["do"] == "raise":
            raise OSError
        return item if item["do"] == "keep" else None


@pytest.mark.parametrize(
    ("script", "settings", "outcome"),
    [
        ("drop drop", {}, "nothing_succeeded"),
        ("drop drop", {"ENDING_MIN_ITEMS": 0}, "finished"),
        ("drop drop keep", {}, "finished"),
        ("drop drop raise", {"ENDING_MIN_ITEMS": 0}, "nothing_succeeded"),
        ("raise keep", {}, "finished"),
        ("raise raise keep", {}, "mostly_failed"),
        ("store store drop", {}, "finished"),
        ("store store", {"FEEDS": {"stdout:": {"format": "jsonl"}}}, "nothing_succeeded"),
    ],
)
async def test_what_the_pipelines_do_with_the_items_is_judged(script, settings, outcome):
    outputs = [{"do": word} for word in script.split()]
    result = await crawl(Yielder, {"ITEM_PIPELINES": {Obedient: 1}, **settings}, outputs=outputs)
    assert result.crawler.ending.outcome == outcome


@pytest.mark.parametrize(
    ("status", "settings", "problem"),
    [
        (500, {}, "4 of 6 requests failed."),
        (404, {}, "4 of 6 requests found no page."),
        (404, {"HTTPERROR_ALLOWED_CODES": [404]}, None),
        (404, {"ENDING_MAX_ERRORS": "0%"}, None),
    ],
)
async def test_a_site_that_has_lost_most_of_its_pages_fails_the_crawl(site, status, settings, problem):
    site["/"], site["/a"], site.default = links(*"abcde"), "", Page("", status)
    ending = (await crawl(Follower, settings, start_urls=[site.url])).crawler.ending
    assert (ending.exit_status, ending.problem and ending.problem[: len(problem)]) == (5 if problem else 0, problem)


@pytest.mark.parametrize(("broken", "problem"), [("page", "3 of 4 requests failed"), ("file", "20 of 20 files failed")])
async def test_pages_and_files_do_not_make_up_for_each_other(site, tmp_path, broken, problem):
    class Collector(Spider):
        def parse(self, response):
            yield {"file_urls": [f"{response.url}/file{number}" for number in range(5 if broken == "file" else 20)]}

    site["/0"] = "x"
    site.default = lambda hit: Page("x", 500 if ("file" in hit.path) == (broken == "file") else 200)
    settings = {"ITEM_PIPELINES": {"crawlframe.pipelines.files.FilesPipeline": 1}, "FILES_STORE": tmp_path}
    ending = (await crawl(Collector, settings, start_urls=[site / number for number in range(4)])).crawler.ending
    assert (ending.exit_status, ending.problem.partition(".")[0]) == (5, problem)


@pytest.mark.parametrize(
    ("signal", "status"),
    [("spider_opened", 1), ("spider_idle", 1), ("spider_closed", 1), ("item_scraped", 5), ("response_received", 0)],
)
async def test_a_receiver_that_raises_fails_the_crawl_if_the_result_hangs_on_it(signal, status):
    result = await crawl(Scripted, receivers={getattr(signals, signal): lambda: 1 / 0}, script="item item")
    assert result.crawler.ending.exit_status == status


async def test_a_pipeline_that_cannot_commit_fails_the_crawl():
    class Transaction:
        def close_spider(self):
            raise OSError("the disk is full")

    ending = (await crawl(Yielder, {"ITEM_PIPELINES": {Transaction: 1}}, outputs=[{}])).crawler.ending
    assert (ending.exit_status, "the disk is full" in ending.failures[0].example) == (1, True)


@pytest.mark.parametrize("outage", ["503", "refused"])
async def test_a_stale_page_counts_as_the_error_that_it_stands_in_for(sites, tmp_path, outage):
    site = sites(port=unused_port())  # so that no other test's site takes its place once it is stopped
    site.default = Page("", headers={"ETag": '"1"', "Cache-Control": "max-age=0"})
    policy, urls = "crawlframe.extensions.httpcache.RFC2616Policy", [site / number for number in range(3)]
    settings = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path), "HTTPCACHE_POLICY": policy}
    assert (await crawl(Follower, settings, start_urls=urls)).crawler.ending.exit_status == 0
    site.default = Page("", 503)
    if outage == "refused":
        site.stop()
    ending = (await crawl(Follower, settings, start_urls=urls)).crawler.ending
    assert (ending.items, ending.errors, ending.outcome) == (3, 3, "mostly_failed")
    assert ending.failures[0].cause == {"503": "503", "refused": "DownloadConnectionRefusedError"}[outage]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"ENDING_MIN_ITEMS": "many"}, "ENDING_MIN_ITEMS .* must be a whole number"),
        ({"ENDING_MAX_ERRORS": "120%"}, "at most 100%"),
        ({"ENDING_MAX_ERRORS": -1}, "ENDING_MAX_ERRORS .* must be 0 or more"),
        ({"ENDING_MIN_ITEMS": 1, "STATS_CLASS": "crawlframe.statscollectors.DummyStatsCollector"}, "that counts"),
        ({"ENDING_REPORT": "."}, "it is a folder"),
        ({"ENDING_REPORT": "old.json/report.json"}, "old.json"),
        ({"ENDING_REPORT": "old.json", "FEEDS": {"./old.json": {"format": "json"}}}, "a file of its own"),
    ],
)
async def test_what_could_not_be_judged_or_reported_does_not_start(site, tmp_path, monkeypatch, settings, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.json").write_text("[1]")
    with pytest.raises((ValueError, OSError), match=cause):
        await crawl(Follower, settings, start_urls=[site.url])
    assert (site.hits, (tmp_path / "old.json").read_text()) == ([], "[1]")


async def test_the_report_says_running_until_the_end_and_has_no_credentials(site, tmp_path):
    path, during = tmp_path / "new" / "report.json", []
    site["/"] = links("a?token=hush-one")
    site.default = ""

    class Leaky(Follower):
        def parse(self, response):
            during.append(json.loads(path.read_text()))
            self.crawler.stats.set_value("note", "hush-two")
            self.crawler.stats.set_value("ratio", float("nan"))
            yield from super().parse(response)
            if "token" in response.url:
                raise ValueError(f"{self.settings['SHOP_API_KEY']} and {self.password} are refused")

    settings = {"ENDING_REPORT": str(path), "SHOP_API_KEY": "hush-three"}
    await crawl(Leaky, settings, start_urls=[site.url.replace("//", "//ann:hush-four@")], password="hush-five")
    assert [during[0][field] for field in ("outcome", "exit_status", "ended_at")] == ["running", None, None]
    report = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert [report[field] for field in ("format", "spider", "outcome", "items", "errors")] == [
        1,
        "test",
        "finished",
        2,
        1,
    ]
    assert (report["stats"]["downloader/request_count"], report["started_at"] <= report["ended_at"]) == (2, True)
    assert "are refused" in report["failures"][0]["example"]
    assert "hush" not in path.read_text()
    assert list(path.parent.iterdir()) == [path]


async def test_an_argument_or_a_setting_that_holds_itself_does_no_harm():
    loop = []
    loop.append(loop)
    result = await crawl(Scripted, {"SHOP_LOOP": loop}, script="item error", loop=loop)
    assert result.crawler.ending.errors == 1


async def test_a_report_that_is_lost_at_the_end_fails_the_crawl(tmp_path):
    path = tmp_path / "report.json"
    receivers = {signals.spider_closed: lambda: (path.unlink(), path.mkdir())}
    ending = (await crawl(Yielder, {"ENDING_REPORT": path}, receivers=receivers, outputs=[{}])).crawler.ending
    assert (ending.exit_status, ending.problem.startswith("Cannot write the report")) == (1, True)


@pytest.mark.parametrize("place", ["start", "middleware", "callback", "coroutine", "errback", "pipeline", "closed"])
@pytest.mark.parametrize(("code", "outcome", "status"), [(None, "stopped", 0), (7, "failed", 7), ("no", "failed", 1)])
async def test_sys_exit_closes_the_crawl_cleanly_with_its_status(tmp_path, place, code, outcome, status):
    def exit_in(here):
        if here == place:
            sys.exit(code)

    class Parts:
        def process_request(self, request):
            exit_in("middleware")

        def process_item(self, item):
            if item:
                exit_in("pipeline")
            return item

    class Quitter(Spider):
        async def start(self):
            yield {}
            exit_in("start")
            yield Request("data:,")

        def parse(self, response):
            exit_in("callback")
            yield Request("data:,later", self.later)

        async def later(self, response):
            await asyncio.sleep(0)
            exit_in("coroutine")
            yield {"late": True}
            yield Request("unknown://a", errback=lambda failure: exit_in("errback"))

        def closed(self, reason):
            exit_in("closed")

    feed = tmp_path / "items.json"
    settings = {"DOWNLOADER_MIDDLEWARES": {Parts: 1}, "ITEM_PIPELINES": {Parts: 1}, "FEEDS": {str(feed): {}}}
    ending = (await crawl(Quitter, settings)).crawler.ending
    is_late = place == "closed"
    assert (ending.reason, ending.exit_status) == ("finished" if is_late else f"exit_{status}", status)
    assert ending.outcome == ("finished" if is_late and not status else outcome)
    assert json.loads(feed.read_text())[0] == {}


async def test_items_that_a_pipeline_forgets_to_return_do_not_meet_the_threshold():
    class Forgetful:
        def process_item(self, item):
            item["seen"] = True

    settings = {"ITEM_PIPELINES": {Forgetful: 1}, "ENDING_MIN_ITEMS": 1}
    ending = (await crawl(Scripted, settings, script="item item")).crawler.ending
    assert (ending.items, ending.exit_status, ending.left_out) == (0, 3, [("none", None, 2, None)])
