"""Ordinary spiders and pipelines under `--workers`: the result of one process, or a failure that names the cause."""

import json

import pytest

from crawlframe.jobs.report import retry_failed
from tests.support.site import Page, links
from tests.workers.support import BOTH_UP, FOLLOW, SHARED, crawl, slow_tree, stat

__all__ = ["crawl"]

PAGES = 40
# The start page leads to many others, which the body's `page` gets.
FAN = f"""{BOTH_UP}
    def parse(self, response):
        yield from response.follow_all(css="a", callback=self.page)
"""


@pytest.fixture
def fan(site):
    site["/0"], site.default = links(*range(1, PAGES + 1)), Page("<b>tea</b>", seconds=0.02)


PARTS = """
import os
from crawlframe import signals
from crawlframe.exceptions import DropItem
from crawlframe.pipelines.processing import WhitespacePipeline


class Early:
    runs_in_workers = True

    def process_item(self, item, spider):
        return item | {"early": spider.crawler.worker, "stamp": os.urandom(4).hex()}


class Late(Early):
    def process_item(self, item, spider):
        return item | {"late": spider.crawler.worker}


class Lines:
    def __init__(self):
        self.file, self.seen = open("lines", "w"), set()

    def process_item(self, item, spider):
        if (digit := item["path"][-1]) in self.seen:
            raise DropItem("twice")
        self.seen.add(digit)
        self.file.write(digit)
        spider.kept.append(digit)
        return item

    def close_spider(self):
        self.file.close()


class Counting(WhitespacePipeline):
    def process_item(self, item, spider=None):
        return item | {"counted": self.crawler.worker}


class Picky:
    def process_item(self, item):
        if item["path"] == "/3b" and not os.path.exists("mended"):
            raise ValueError("not yet")
        return item


class Tally:
    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.file, self.pages = open("tally", "w"), []
        for name in ("item_scraped", "item_settled", "spider_closed"):
            crawler.signals.connect(getattr(self, name), getattr(signals, name))
        return self

    def item_scraped(self, response):
        self.pages.append(f"{response.meta['depth']} {response.css('b::text').get()}")

    def item_settled(self):
        self.pages.append("settled")

    def spider_closed(self):
        with self.file:
            self.file.write("\\n".join(self.pages))
"""


@pytest.mark.parametrize("settings", [{}, {"JOBDIR": "job"}])
def test_pipelines_and_closed_run_once_but_for_the_leading_ones_that_say_otherwise(crawl, site, cli, settings):
    slow_tree(site, PAGES)
    cli.write("parts.py", PARTS)
    body = """
    kept = []

    def closed(self, reason):
        with open("closed", "a") as file:
            file.write("".join(self.kept))
    """
    table = json.dumps({"parts.Early": 1, "parts.Lines": 2, "parts.Late": 3})
    log = crawl(SHARED + body, ITEM_PIPELINES=table, **settings)
    assert sorted(cli.read("lines")) == sorted(cli.read("closed")) == list("0123456789")
    assert {(item["early"] == item["worker"], item["late"]) for item in crawl.items} == {(True, None)}
    assert (stat(log, "item_scraped_count"), stat(log, "item_dropped_count")) == (10, PAGES - 10)


def test_a_subclass_of_a_built_in_pipeline_runs_in_the_parent(crawl, site, cli):
    slow_tree(site, 4)
    cli.write("parts.py", PARTS)
    crawl(ITEM_PIPELINES='{"parts.Counting": 100}', ITEMPROCESS_WHITESPACE="path")
    assert [item["counted"] for item in crawl.items] == [None] * 4


def test_a_page_whose_item_failed_in_the_parent_gives_only_that_item_again(crawl, site, cli):
    paths = slow_tree(site, 6)
    cli.write("parts.py", PARTS)
    body = FOLLOW.replace("self.crawler.worker", "0")
    body += '        yield {"path": "/" + response.url.split("/", 3)[3] + "b"}'
    settings = {"JOBDIR": "job", "ITEM_PIPELINES": '{"parts.Early": 1, "parts.Picky": 2}'}
    crawl(body, **settings)
    cli.write("mended", "")
    retry_failed(str(cli.folder / "job"))
    crawl(body, **settings)
    assert crawl.paths == sorted([*paths, *(f"{path}b" for path in paths)])


@pytest.mark.usefixtures("fan")
def test_an_extension_that_collects_items_gets_them_all_with_their_pages(crawl, cli):
    cli.write("parts.py", PARTS)
    crawl(FAN + "\n    def page(self, response):\n        yield {'path': ''}", EXTENSIONS='{"parts.Tally": 1}')
    assert sorted(cli.read("tally").splitlines()) == ["1 tea"] * PAGES + ["settled"] * PAGES
    assert len(crawl.items) == PAGES


@pytest.mark.usefixtures("fan")
def test_assigned_attributes_reach_the_callbacks_of_children(crawl):
    body = """
    token = shop = None
    local_attributes = ["visits"]

    def __init__(self):
        self.run_id, self.prices, self.visits = self.os.urandom(4).hex(), {}, []

    def parse(self, response):
        global CURRENCY
        self.token, type(self).shop, CURRENCY = "t", "s", "c"
        yield from response.follow_all(css="a", callback=self.page)

    def page(self, response):
        self.title = response.css("b::text").get()
        self.visits.append(response.url)
        yield {"known": [self.token, self.shop, CURRENCY, self.prices], "run": self.run_id, "by": self.crawler.worker}

    def closed(self, reason):
        print("closed with", self.title, len(self.visits), self.run_id, file=__import__("sys").stderr)
    """
    log = crawl(
        BOTH_UP.replace("        yield Request", "        self.prices['tea'] = 3\n        yield Request") + body
    )
    assert [item["known"] for item in crawl.items] == [["t", "s", "c", {"tea": 3}]] * PAGES
    (run,) = {item["run"] for item in crawl.items}
    assert ({item["by"] for item in crawl.items}, f"closed with tea 0 {run}" in log) == ({1, 2}, True)


MEET = """
    def meet(self):
        open(f"in-{self.crawler.worker}", "w").close()
        while not (self.os.path.exists("in-1") and self.os.path.exists("in-2")):
            __import__("time").sleep(0.01)
"""


@pytest.mark.usefixtures("fan")
@pytest.mark.parametrize(
    ("opening", "work", "problem"),
    [
        ("rows = []", "self.rows.append(1)", "rows is changed in place"),
        ("pass", "self.state['n'] = 1", "state is changed in place"),
        ("globals()['SEEN'] = set()", "SEEN.add(1)", "SEEN is changed in place"),
        ("is_first = True", "self.meet(); self.is_first = self.is_first and False", "is_first is changed by several"),
        ("pass", "self.meet(); self.last = response.url", "last is changed by several"),
        ("out = open('out', 'w')", "self.out.write('x')", "out is a file that each process would open"),
        ("db = __import__('sqlite3').connect('db')", "self.db.execute('select 1')", "db is a connection to a database"),
    ],
)
def test_what_processes_cannot_share_fails_the_run_by_its_name(crawl, cli, opening, work, problem):
    cli.write("items.json", '[{"path": "yesterday"}]')
    body = f"{FAN}{MEET}\n    {opening}\n    def page(self, response):\n        {work}\n        yield {{'path': ''}}"
    log = crawl(body, status=1, JOBDIR="job")
    assert (log.count(problem), "Traceback" in log, crawl.paths) == (1, False, ["yesterday"]), log


FILTERS = """
from crawlframe.exceptions import IgnoreRequest
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware
from crawlframe.spidermiddlewares.depth import DepthMiddleware
from crawlframe.spidermiddlewares.referer import RefererMiddleware


class Once(BaseSpiderMiddleware):
    def __init__(self, crawler):
        super().__init__(crawler)
        self.seen, self.stats = set(), crawler.stats

    def get_processed_item(self, item, response):
        self.stats.inc_value("looked_at")
        if item["path"] not in self.seen:
            self.seen.add(item["path"])
            return item


class OncePerProcess(Once):
    local_attributes = ["seen"]


class Rotates:
    turn = 0

    def process_request(self, request):
        self.turn += 1


class Blocks:
    endings = ["1", "2"]

    def process_request(self, request):
        if request.url[-1] in self.endings:
            raise IgnoreRequest


class OnePerDigit(Blocks):
    endings = []

    def process_request(self, request):
        super().process_request(request)
        self.endings.append(request.url[-1])


class OnePerDigitAndProcess(OnePerDigit):
    local_attributes = ["endings"]


class Referer(RefererMiddleware):
    pass


class Depth(DepthMiddleware):
    pass
"""


@pytest.mark.usefixtures("fan")
def test_a_spider_middleware_that_remembers_fails_the_run_unless_it_says_that_each_process_may(crawl, cli):
    cli.write("filters.py", FILTERS)
    body = FAN + "\n    def page(self, response):\n        yield {'path': 'same'}"
    log = crawl(body, status=1, SPIDER_MIDDLEWARES='{"filters.Once": 1}')
    assert "The middleware Once's seen is changed in place" in log
    crawl(body, SPIDER_MIDDLEWARES='{"filters.OncePerProcess": 1}')
    assert crawl.paths == ["same", "same"]


@pytest.mark.usefixtures("fan")
def test_a_downloader_middleware_that_drops_by_what_it_remembers_fails_the_run(crawl, cli):
    cli.write("filters.py", FILTERS)
    body = FAN + "\n    def page(self, response):\n        yield {'path': response.url[-1]}"
    log = crawl(body, status=1, DOWNLOADER_MIDDLEWARES='{"filters.OnePerDigit": 1}')
    assert "The middleware OnePerDigit's endings changes in each process, and it drops requests" in log
    crawl(body, DOWNLOADER_MIDDLEWARES='{"filters.OnePerDigitAndProcess": 1}')
    assert set(crawl.paths) >= set("123456789")
    crawl(body, DOWNLOADER_MIDDLEWARES='{"filters.Rotates": 1, "filters.Blocks": 2}')
    assert crawl.paths == sorted("03456789" * 4)


def test_subclasses_of_built_in_spider_middlewares_run_in_workers(crawl, cli, site):
    cli.write("filters.py", FILTERS)
    pages = slow_tree(site, 30)
    crawl(SHARED, SPIDER_MIDDLEWARES='{"filters.Referer": 1, "filters.Depth": 2}')
    assert crawl.paths == pages


@pytest.mark.usefixtures("fan")
def test_a_large_value_that_the_parent_changes_may_not_be_read_by_a_callback(crawl):
    start = BOTH_UP.replace(
        "        yield Request", "        self.names += map(str, range(30_000))\n        yield Request"
    )
    body = "\n    names = []\n    def parse(self, response):\n        yield {'path': 'a' * %s}"
    crawl(start + body % "1")
    assert "names has been changed by another process" in crawl(start + body % "len(self.names)", status=1)


@pytest.mark.usefixtures("fan")
def test_a_worker_keeps_its_own_state_if_that_is_declared_local(crawl):
    body = """
    local_attributes = "state"

    def page(self, response):
        self.state["pages"] = self.state.get("pages", 0) + 1
        yield {"path": f"{self.crawler.worker} {self.state['pages']}"}
    """
    crawl(FAN + body, JOBDIR="job", CLOSESPIDER_ITEMCOUNT=5, CONCURRENT_REQUESTS=4)
    crawl(FAN + body, JOBDIR="job")
    assert len(set(crawl.paths)) == PAGES


@pytest.mark.usefixtures("fan")
def test_each_way_to_write_a_stat_keeps_its_meaning(crawl):
    body = """
    def on_start(self):
        self.crawler.stats.set_value("pages", 0)

    def page(self, response):
        stats, number = self.crawler.stats, int(response.url.rpartition("/")[2])
        stats.max_value("highest", number)
        stats.min_value("lowest", number)
        stats.set_value("constant", 300)
        stats.inc_value("pages")
        stats.set_value("by_hand", stats.get_value("by_hand", 0) + 2)
        yield {"path": "", "so_far": stats.get_value("item_scraped_count", 0)}
    """
    log = crawl(FAN + body, CONCURRENT_REQUESTS=2)
    names = ("highest", "lowest", "constant", "pages", "by_hand")
    assert [stat(log, name) for name in names] == [PAGES, 1, 300, PAGES, 2 * PAGES]
    assert max(item["so_far"] for item in crawl.items) > 0.8 * PAGES
