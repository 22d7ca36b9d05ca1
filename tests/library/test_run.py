import logging
from dataclasses import dataclass

import pytest

from crawlframe import Field, Item, ItemList, Request, Spider, signals
from crawlframe.exceptions import JobError
from crawlframe.linkextractors import LinkExtractor
from crawlframe.settings import Settings
from crawlframe.spiders import CrawlSpider, Rule
from tests.support.crawling import Yielder, path_of
from tests.support.jobs import grow_tree, read_paths
from tests.support.library import Pages, paths_of, run
from tests.support.site import Page, links


async def test_run_gives_the_items_and_stats_of_the_very_instance(site):
    site["/tea"] = "green"

    class Priced(Spider):
        name = "priced"

        def __init__(self, price):
            super().__init__(start_urls=[site / "tea"])
            self.price, self.pages = price, 0

        def parse(self, response):
            self.pages += 1
            yield {"tea": response.text, "price": self.price}

    spider = Priced(3)
    spider.price += 1
    result = await run(spider)
    assert isinstance(result.items, ItemList)
    assert result.items == list(result) == [{"tea": "green", "price": 4}]
    assert (result.completed, result.paused, result.reason) == (True, False, "finished")
    assert repr(result) == "<CrawlResult finished: 1 items, 1 requests>"
    again = await run(spider)
    assert (len(again.items), again.stats.requests_count, spider.pages) == (1, 1, 2)


async def test_from_crawler_sets_up_the_instance(site):
    site["/"], site["/a"] = links("/a"), "tea"

    class Ruled(CrawlSpider):
        name = "ruled"
        rules = [Rule(LinkExtractor(), "page")]

        @classmethod
        def from_crawler(cls, crawler, *args, **kwargs):
            spider = super().from_crawler(crawler, bot=crawler.settings["BOT_NAME"], kind="default")
            crawler.signals.connect(spider.opened, signals.spider_opened)
            return spider

        def opened(self):
            self.was_opened = True

        def page(self, response):
            yield {"path": path_of(response), "seen": (self.bot, self.kind, self.was_opened)}

    result = await run(Ruled(start_urls=[site / ""], kind="given"), {"BOT_NAME": "kettle"})
    assert result.items == [{"path": "/a", "seen": ("kettle", "given", True)}]


async def test_a_dict_of_settings_wins_over_the_spiders_and_a_projects_does_not(site):
    class Named(Pages):
        custom_settings = {"USER_AGENT": "spider"}

    start = {"start_urls": [site / ""]}
    await run(Named(**start), {"USER_AGENT": "call"})
    await run(Named(**start), Settings({"USER_AGENT": "project"}))
    await run(Pages(**start), Settings({"USER_AGENT": "project"}))
    await run(Pages(**start, custom_settings={"USER_AGENT": "instance"}))
    assert [hit.headers["User-Agent"] for hit in site.hits] == ["call", "spider", "project", "instance"]


class Tea(Item):
    number = Field()


@dataclass
class Cup:
    number: int


async def test_an_item_that_the_spider_reuses_is_kept_as_it_was():
    def outputs():
        plain, tea, cup = {"numbers": []}, Tea(), Cup(0)
        for number in (1, 2):
            plain["numbers"].append(number)
            tea["number"] = cup.number = number
            yield from (plain, tea, cup)

    result = await run(Yielder("test", outputs=outputs()))
    assert result.items == [{"numbers": [1]}, Tea(number=1), Cup(1), {"numbers": [1, 2]}, Tea(number=2), Cup(2)]


async def test_a_crawl_that_a_limit_closes_is_neither_completed_nor_paused(site):
    grow_tree(site, 100)
    result = await run(Pages(start_urls=[site / "0"]), {"CLOSESPIDER_ITEMCOUNT": 1})
    assert (result.completed, result.paused, result.reason) == (False, False, "closespider_itemcount")


async def test_a_start_that_raises_leaves_the_crawl_incomplete():
    result = await run(Yielder("test", outputs=({"share": 1 // number} for number in (1, 0))))
    assert (result.items, result.completed, result.reason) == ([{"share": 1}], False, "start_error")


class Pausing(Pages):
    pause_at = None

    def parse(self, response):
        if path_of(response) == self.pause_at:
            self.pause()
        return super().parse(response)


async def test_a_paused_crawl_resumes_from_its_crawldir_with_all_its_items(site, tmp_path):
    pages, folder = grow_tree(site, 40), tmp_path / "job"
    settings = {
        "FEEDS": {tmp_path / "items.jsonl": {}},
        "CONCURRENT_REQUESTS": 2,
        "RESUME_IGNORE_ARGUMENTS": "pause_at",
    }
    first = await run(Pausing(start_urls=[site / "0"], crawldir=folder, pause_at="/3"), settings)
    assert (first.paused, first.completed) == (True, False)
    assert 0 < len(first.items) < 40
    second = await run(Pausing(start_urls=[site / "0"], crawldir=folder), settings)
    assert second.completed
    assert second.items[: len(first.items)] == first.items
    assert paths_of(second.items) == sorted(site.paths) == read_paths(tmp_path / "items.jsonl") == pages
    assert second.stats.items_scraped == second.stats.domains["127.0.0.1"].requests_count == 40
    assert not folder.exists()


async def test_a_finished_job_does_not_give_its_items_again(tmp_path):
    for number in (1, 2):
        result = await run(Yielder("test", outputs=[{"number": number}]), {"JOBDIR": tmp_path})
        assert result.items == [{"number": number}]


async def test_an_item_that_a_job_cannot_keep_is_still_given(tmp_path, caplog):
    item = {"function": lambda: None}
    assert (await run(Yielder("test", outputs=[item], crawldir=tmp_path))).items == [item]
    assert "cannot keep an item for a later run" in caplog.text


class OwnBuilder(Pages):
    @classmethod
    def from_crawler(cls, crawler):
        return cls()


@pytest.mark.parametrize(
    ("spider", "settings", "error", "message"),
    [
        (Pages(start_urls=["example.com"]), None, ValueError, "scheme"),
        (Pages(), {"ITEM_PIPELINES": {"no.such.Pipeline": 1}}, ImportError, "no"),
        (Pages(), {"CONCURRENT_REQUESTS": "many"}, ValueError, r"CONCURRENT_REQUESTS \(from the call\)"),
        (Pages(), {"download_delay": 1}, ValueError, "Write DOWNLOAD_DELAY"),
        (Pages(), {"crawldir": "job"}, ValueError, "spider's constructor"),
        (Pages(), {"LOG_LEVEL": "LOUD"}, ValueError, "not a log level"),
        (Pages(), {"LOG_FILE": f"{__file__}/log"}, OSError, "Not a directory"),
        (Pages(), "settings.py", TypeError, "must be a dict"),
        (Pages(crawldir=__file__), None, JobError, "it is a file"),
        (Pages(crawldir=True), None, TypeError, "path of a folder"),
        (OwnBuilder(), None, TypeError, "builds a spider of its own"),
    ],
)
async def test_a_crawl_that_cannot_start_raises(spider, settings, error, message):
    with pytest.raises(error, match=message):
        await run(spider, settings)
    assert logging.getLogger("crawlframe").handlers == []


async def test_run_on_the_reactors_thread_is_refused():
    with pytest.raises(RuntimeError, match="stream"):
        Pages().run()


async def test_one_spider_cannot_run_twice_at_once(site):
    site["/"] = "tea"

    class Again(Pages):
        async def parse(self, response):
            with pytest.raises(RuntimeError, match="is crawling already"):
                await run(self)
            inner = await run(Yielder("inner", outputs=[{"from": "inner"}]))
            return inner.items

    assert (await run(Again(start_urls=[site / ""]))).items == [{"from": "inner"}]


async def test_a_request_from_on_start_is_crawled(site):
    site["/login"] = "tea"

    class Early(Pages):
        def on_start(self):
            self.crawler.engine.crawl(Request(site / "login"))

    assert paths_of(await run(Early())) == ["/login"]


async def test_pause_can_be_taken_before_the_crawl_and_called_from_another_thread(site):
    spider = Pages(start_urls=[site / ""])
    pause = spider.pause
    with pytest.raises(RuntimeError, match="has not begun"):
        pause()
    site["/"] = lambda hit: pause() or Page(links("/next"), seconds=0.05)
    result = await run(spider)
    assert (result.paused, paths_of(result), site.paths) == (True, ["/"], ["/"])


async def test_an_item_that_a_pipeline_loses_is_not_in_the_list():
    class Forgetful:
        def process_item(self, item):
            return item or None

    result = await run(Yielder("test", outputs=[{}, {"n": 1}]), {"ITEM_PIPELINES": {Forgetful: 1}})
    assert result.items == [{"n": 1}]


async def test_a_log_file_on_a_full_disk_does_not_cost_the_result():
    result = await run(Yielder("test", outputs=[{"n": 1}]), {"LOG_FILE": "/dev/full", "STATS_DUMP": False})
    assert (result.items, result.completed) == ([{"n": 1}], True)
