import asyncio
from pathlib import Path

import pytest

from crawlframe import Request, Spider, signals
from crawlframe.exceptions import CloseSpider
from crawlframe.linkextractors import LinkExtractor
from crawlframe.spiders import CrawlSpider, Rule
from tests.support.crawling import Follower, crawl, paths
from tests.support.jobs import grow_tree
from tests.support.ports import unused_port
from tests.support.site import Page, links


class Plain(Follower):
    def on_start(self, resuming):
        self.events.append(("on_start", resuming))

    def on_scraped_item(self, item):
        return None if item["path"] == "/dull" else {**item, "checked": True}

    def on_error(self, request, error):
        self.events.append(("on_error", type(error).__name__))

    def on_close(self):
        self.events.append(("on_close", self.stats.items_scraped, self.stats.items_dropped))


class Waiting(Plain):
    async def on_start(self, resuming=False):
        await asyncio.sleep(0.01)
        super().on_start(resuming)

    async def on_scraped_item(self, item):
        await asyncio.sleep(0)
        return super().on_scraped_item(item)

    async def on_error(self, request, error):
        await asyncio.sleep(0.01)
        super().on_error(request, error)

    async def on_close(self):
        await asyncio.sleep(0.01)
        super().on_close()


@pytest.mark.parametrize("spidercls", [Plain, Waiting])
async def test_each_hook_is_called_at_its_point(site, spidercls):
    site["/"], site["/dull"] = links("/dull"), links("/missing")
    events = []

    class Store:
        def process_item(self, item):
            events.append(("pipeline", item))
            return item

    await crawl(spidercls, {"ITEM_PIPELINES": {Store: 0}}, start_urls=[site / ""], events=events)
    assert events == [
        ("on_start", False),
        ("pipeline", {"path": "/", "checked": True}),
        ("on_error", "HttpError"),
        ("on_close", 1, 1),
    ]


async def test_on_error_hears_of_a_request_once_after_its_retries():
    events = []
    await crawl(Plain, start_urls=[f"http://127.0.0.1:{unused_port()}/"], events=events)
    assert events[1:-1] == [("on_error", "DownloadConnectionRefusedError")]


async def test_on_start_is_told_of_a_resumed_job_and_sees_its_state(site, tmp_path):
    grow_tree(site, 3)
    events = []

    class Counting(Follower):
        def on_start(self, resuming):
            self.state["runs"] = self.state.get("runs", 0) + 1
            events.append((resuming, self.state["runs"]))

        def on_scraped_item(self, item):
            if item["path"] == "/0":
                self.pause()
            return item

        def on_close(self, reason):
            events.append(reason)

    for _ in range(2):
        await crawl(Counting, start_urls=[site / "0"], crawldir=str(tmp_path / "job"))
    assert events == [(False, 1), "paused", (True, 2), "finished"]
    assert not (tmp_path / "job").exists()


async def test_an_error_in_on_start_keeps_the_crawl_from_starting(site):
    class Broken(Plain):
        def on_start(self):
            raise KeyError("password")

    events = []
    with pytest.raises(KeyError, match="password"):
        await crawl(Broken, start_urls=[site / ""], events=events)
    assert (site.hits, events) == ([], [("on_close", 0, 0)])


async def test_an_error_in_another_hook_is_logged_and_the_crawl_goes_on(site, caplog):
    site["/"], site["/good"] = links("/missing", "/good"), "tea"

    class Broken(Follower):
        def on_scraped_item(self, item):
            return {"/good": item}[item["path"]]

        def on_error(self, request, error):
            raise ValueError("in on_error")

    result = await crawl(Broken, start_urls=[site / ""])
    assert (paths(result), result.reason) == (["/good"], "finished")
    assert "KeyError: '/'" in caplog.text
    assert "ValueError: in on_error" in caplog.text


@pytest.mark.parametrize("hook", ["on_start", "on_scraped_item", "on_error"])
async def test_a_hook_can_close_the_spider(site, hook):
    def close(self, *arguments):
        raise CloseSpider("enough")

    site["/"] = links("/missing")
    result = await crawl(type("Closer", (Follower,), {hook: close}), start_urls=[site / ""])
    assert result.reason == "enough"
    assert "log_count/ERROR" not in result.stats


async def test_short_forms_set_their_settings(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site["/robots.txt"] = "User-agent: *\nDisallow: /private"
    site["/"] = links("/private", *range(6))
    site.default = Page("tea", seconds=0.02)

    class Short(Follower):
        concurrent_requests = 5
        concurrent_requests_per_domain = 2
        robots_txt_obey = development_mode = True

    for _ in range(2):
        result = await crawl(Short, start_urls=[site / ""])
        assert len(result.items) == 7
        assert (len(site.hits), site.most_at_once) == (8, 2)
    assert result.crawler.engine.downloader.total_concurrency == 5


async def test_custom_settings_win_over_short_forms(tmp_path):
    class Both(Spider):
        custom_settings = {"JOBDIR": tmp_path / "kept", "CONCURRENT_REQUESTS": 3}
        concurrent_requests = 5
        crawldir = tmp_path / "other"

    assert (await crawl(Both)).crawler.settings["CONCURRENT_REQUESTS"] == 3
    assert [path.name for path in tmp_path.iterdir()] == ["kept"]


# Names that a spider already has for something else


async def test_an_errback_called_on_error_stays_just_an_errback(site):
    class Old(Spider):
        async def start(self):
            yield Request(site / "a", errback=self.on_error)
            yield Request(site / "b")

        def on_error(self, failure):
            self.calls.append(failure.request.url)

    calls = []
    await crawl(Old, calls=calls)
    assert calls == [site / "a"]


class Counted(Follower):
    def on_close(self):
        self.calls.append("on_close")

    def on_scraped_item(self, item):
        self.calls.append("on_scraped_item")


class ConnectsItself(Counted):
    @classmethod
    def from_crawler(cls, crawler, **kwargs):
        made = super().from_crawler(crawler, **kwargs)
        crawler.signals.connect(made.on_close, signals.spider_closed)
        crawler.signals.connect(made.on_scraped_item, signals.item_scraped)
        return made


async def test_a_method_that_a_signal_calls_is_not_called_again(site):
    site["/"], calls = "tea", []
    result = await crawl(ConnectsItself, start_urls=[site / ""], calls=calls)
    assert (paths(result), calls) == (["/"], ["on_scraped_item", "on_close"])


async def test_a_hook_that_the_spider_mentions_is_still_a_hook(site):
    class Logging(Plain):
        def on_start(self):
            self.logger.debug("Items go through %s", self.on_scraped_item)

    site["/"] = "tea"
    assert (await crawl(Logging, start_urls=[site / ""], events=[])).items == [{"path": "/", "checked": True}]


async def test_a_callback_that_is_found_by_its_name_is_no_hook(site, caplog):
    caplog.set_level("INFO")
    site["/"] = "tea"

    class Dispatching(Spider):
        def parse(self, response):
            return getattr(self, "on_" + self.step)(response)

        def on_start(self, response):
            return {"text": response.text}

    assert (await crawl(Dispatching, start_urls=[site / ""], step="start")).items == [{"text": "tea"}]
    assert "Dispatching.on_start(response) is not called as a hook. For that it must take (resuming)" in caplog.text


async def test_a_method_that_a_rule_names_is_no_hook(site):
    site["/"], site["/a"] = links("/a"), "tea"

    class Ruled(CrawlSpider):
        rules = [Rule(LinkExtractor(), "on_start")]

        def on_start(self, page):
            return {"text": page.text}

    assert (await crawl(Ruled, start_urls=[site / ""])).items == [{"text": "tea"}]


async def test_a_short_form_that_the_spider_reads_still_sets_its_setting(tmp_path):
    class Reading(Spider):
        async def start(self):
            yield {"is_saved": Path(self.crawldir, "job.sqlite").exists()}

    assert (await crawl(Reading, crawldir=str(tmp_path))).items == [{"is_saved": True}]


async def test_the_names_of_our_methods_stay_free_for_arguments():
    class Old(Spider):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.seen = [getattr(self, "run", 0), getattr(self, "stream", 0), hasattr(self, "stats")]

        async def start(self):
            yield {"seen": [*self.seen, getattr(self, "pause", 0), hasattr(self, "stats")]}

    assert (await crawl(Old, {"SPIDER_SHORT_FORMS": False})).items == [{"seen": [0, 0, False, 0, False]}]
    assert (await crawl(Old, run="3", pause="2", stats="no")).items == [{"seen": ["3", 0, True, "2", True]}]


async def test_a_constructor_that_fills_in_defaults_does_not_find_our_methods():
    class Old(Spider):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            for name, default in {"run": 1, "pause": 2, "stream": 3}.items():
                setattr(self, name, getattr(self, name, default))

    spider = (await crawl(Old, stream="live")).crawler.spider
    assert (spider.run, spider.pause, spider.stream) == (1, 2, "live")


async def test_a_component_that_asks_for_those_names_finds_none_without_the_short_forms():
    class Asking:
        def process_item(self, item, spider):
            return {"found": [hasattr(spider, "run"), hasattr(spider, "stats"), getattr(spider, "pause", 0)]}

    class Old(Spider):
        async def start(self):
            yield {}

    assert (await crawl(Old, {"ITEM_PIPELINES": {Asking: 1}, "SPIDER_SHORT_FORMS": False})).items == [
        {"found": [False, False, 0]}
    ]


async def test_every_name_in_dir_can_be_read():
    spider = (await crawl(Spider, {"SPIDER_SHORT_FORMS": False})).crawler.spider
    members = {name: getattr(spider, name) for name in dir(spider)}
    assert members.keys() & {"run", "stream", "pause", "stats", "parse"} == {"parse"}


async def test_from_crawler_can_hand_pause_on(site):
    class Brief(Follower):
        @classmethod
        def from_crawler(cls, crawler, **kwargs):
            spider = super().from_crawler(crawler, **kwargs)
            crawler.signals.connect(spider.pause, signals.response_received)
            return spider

    assert (await crawl(Brief, start_urls=[site / ""])).reason == "paused"


def test_a_later_base_class_keeps_its_members():
    class Mixin:
        stats = "mine"

        def run(self):
            return "mixin"

    class Old(Spider, Mixin):
        name = "old"

    assert (Old().run(), Old().stats, Old.stats) == ("mixin", "mine", "mine")


SPIDER = """
    import {package}

    class Tea({package}.Spider):
        name = "tea"
        start_urls = ["data:,green", "data:,black"]
        concurrent_requests = 3

        def parse(self, response):
            yield dict(tea=response.text, most=self.settings.getint("CONCURRENT_REQUESTS"), run=self.run)

        def on_scraped_item(self, item):
            return item if item["tea"] == "green" else None
"""


def test_they_work_on_the_command_line(project):
    project.write("shop/spiders/tea.py", SPIDER.format(package="crawlframe"))
    done = project("crawl", "tea", "-a", "run=3", "-a", "concurrent_requests=4", "-a", "crawldir=job", "-O", "a.json")
    assert project.json("a.json") == [{"tea": "green", "most": 4, "run": "3"}]
    assert "'JOBDIR': 'job'" in done.stderr
    assert "breakdown/" not in done.stderr
    assert not (project.folder / "job").exists()


def test_a_scrapy_project_has_them_only_if_it_asks(cli):
    cli.add_scrapy_project()
    cli.write("shop/spiders/tea.py", SPIDER.format(package="scrapy"))
    cli("crawl", "tea", "-a", "run=3", "-O", "a.json")
    assert [item["most"] for item in cli.json("a.json")] == [16, 16]
    cli("crawl", "tea", "-a", "run=3", "-O", "a.json", "-s", "SPIDER_SHORT_FORMS=True")
    assert [item["most"] for item in cli.json("a.json")] == [3]


def test_with_workers_each_item_and_error_comes_by_once_and_the_stats_add_up(cli, site):
    pages = grow_tree(site, 12)
    site["/11"] = Page(status=404)
    body = f"""
        start_urls = [{site / "0"!r}]

        def parse(self, response):
            yield dict(path="/" + response.url.rpartition("/")[2], checks=0)
            yield from response.follow_all(css="a")

        def on_start(self):
            self.step = 1

        def on_scraped_item(self, item):
            return item | dict(checks=item["checks"] + self.step)

        def on_error(self, request, error):
            print("failed", request.url)

        def on_close(self):
            if self.crawler.worker is None:
                print(self.stats.domains["127.0.0.1"].status_codes)
    """
    cli.spider(body, "tea.py")
    done = cli("runspider", "tea.py", "--workers", "2", "-a", "crawldir=job", "-O", "a.json")
    assert sorted(done.stdout.splitlines()) == [f"failed {site / '11'}", "{200: 11, 404: 1}"]
    assert {item["path"]: item["checks"] for item in cli.json("a.json")} == dict.fromkeys({*pages} - {"/11"}, 1)
    assert not (cli.folder / "job").exists()
