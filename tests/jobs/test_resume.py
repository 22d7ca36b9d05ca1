"""What a job keeps over a kill."""

import asyncio
import random
from collections import Counter
from pathlib import Path

import pytest
from twisted.internet import reactor
from twisted.internet.task import deferLater
from zope.interface import implementer

from crawlframe import Request, Spider, signals
from crawlframe.core.scheduler import BaseScheduler
from crawlframe.dupefilters import BaseDupeFilter
from crawlframe.exceptions import CloseSpider
from crawlframe.interfaces import ICheckpointed
from crawlframe.jobs.report import read_report
from tests.support.crawling import Follower, Yielder, path_of
from tests.support.jobs import grow_tree, read_items, read_paths
from tests.support.site import Page, links, redirect


class Tangle(Spider):
    """Every kind of output, in a tree of 60 pages that a seed decides."""

    async def start(self):
        yield {"path": "from start"}
        for _ in range(2):
            yield Request(f"{self.site}/leaf", self.leaf, dont_filter=True, cb_kwargs={"of": "start"})
        yield Request(f"{self.site}/leaf?lambda", lambda response: self.leaf(response, "lambda"), dont_filter=True)
        yield Request(f"{self.site}/0", self.node, cb_kwargs={"number": 0})

    async def node(self, response, number):
        dice = random.Random(f"{self.seed} {number}")
        yield {"path": f"first of {number}"}
        for child in range(3 * number + 1, min(3 * number + 4, 60)):
            url = f"{self.site}/{dice.choice(['', '', 'moved/', 'busy/'])}{child}"
            if dice.random() < 0.2:
                yield Request(url, lambda response, child=child: self.node(response, child))
            else:
                yield Request(url, self.node, cb_kwargs={"number": child}, dont_filter=dice.random() < 0.3)
            if dice.random() < 0.3:
                await asyncio.sleep(dice.random() / 50)
        self.crawler.engine.crawl(Request(f"{self.site}/leaf", self.leaf, dont_filter=True, cb_kwargs={"of": number}))
        yield {"path": f"last of {number}"}

    def leaf(self, response, of):
        yield {"path": f"leaf of {of}"}


@pytest.mark.parametrize("seed", range(8))
async def test_no_item_is_lost_or_doubled_wherever_the_kills_fall(jobs, site, seed, monkeypatch):
    # Half of the runs take their checkpoints in the middle of callbacks.
    monkeypatch.setattr("crawlframe.jobs.checkpoints.CALM_SECONDS", 0.5 if seed % 2 else 0)
    site.default = Page("ok")
    for number in range(60):
        site[f"/moved/{number}"] = redirect(f"/{number}")
        site[f"/busy/{number}"] = [Page("", 503), Page("ok")]
    dice = random.Random(seed)
    for _ in range(4):
        await jobs.kill(Tangle, after=dice.randint(1, 40), site=site.url, seed=seed)
    await jobs.run(Tangle, site=site.url, seed=seed)
    wanted = [f"{kind} of {number}" for number in range(60) for kind in ("first", "last", "leaf")]
    assert read_paths() == sorted([*wanted, "from start", "leaf of start", "leaf of start", "leaf of lambda"])


async def test_a_kill_costs_little_more_than_the_pages_between_two_checkpoints(jobs, site):
    paths = grow_tree(site, 400)
    del jobs.settings["JOBDIR_CHECKPOINT_PAGES"]
    await jobs.kill(Follower, {"JOBDIR_CHECKPOINT_INTERVAL": 0}, after=300, start_urls=[site / "0"])
    site.hits.clear()
    await jobs.run(Follower, start_urls=[site / "0"])
    assert 100 <= len(site.hits) <= 200
    assert read_paths() == paths


@pytest.mark.parametrize(("size", "least", "most"), [(0, 10, 40), (1_000_000, 1, 3)])
async def test_a_large_state_is_saved_after_more_pages(jobs, site, size, least, most):
    snapshots = []

    class Ballast:
        def snapshot(self):
            snapshots.append(size)
            return bytes(size)

        def restore(self, snapshot):
            pass

    paths = grow_tree(site, 60)
    settings = {"JOBDIR_CHECKPOINT_INTERVAL": 0, "CONCURRENT_REQUESTS": 1, "EXTENSIONS": {Ballast: 0}}
    await jobs.run(Follower, settings, start_urls=[site / "0"])
    assert least <= len(snapshots) <= most
    assert read_paths() == paths


async def test_a_slow_crawl_is_saved_by_the_clock(jobs, site):
    site["/0"], site["/1"] = links(1), Page("slow", seconds=0.4)
    settings = {"JOBDIR_CHECKPOINT_INTERVAL": 0.02, "JOBDIR_CHECKPOINT_PAGES": 0}
    await jobs.kill(Follower, settings, after=2, start_urls=[site / "0"])
    await jobs.run(Follower, start_urls=[site / "0"])
    assert (site.paths, read_paths()) == (["/0", "/1", "/1"], ["/0", "/1"])


class Counting(Follower):
    async def start(self):
        self.was_resuming = self.crawler.resuming
        yield Request(self.url)

    async def parse(self, response):
        self.state["pages"] = self.state.get("pages", 0) + 1
        await asyncio.sleep(0.005)
        for output in super().parse(response):
            yield output


async def test_state_and_stats_count_each_page_once(jobs, site):
    grow_tree(site, 60)
    runs = [await jobs.kill(Counting, after=15, url=site / "0") for _ in range(2)]
    runs.append(await jobs.run(Counting, url=site / "0"))
    assert [run.crawler.spider.was_resuming for run in runs] == [False, True, True]
    assert (runs[-1].crawler.spider.state, runs[-1].stats["item_scraped_count"]) == ({"pages": 60}, 60)
    assert runs[-1].stats["scheduler/enqueued/disk"] == 60


async def test_cookies_of_every_jar_come_back(jobs, site):
    site["/in"] = lambda hit: Page("", headers={"Set-Cookie": f"who={hit.headers['X-Who']}"})
    site["/me"] = lambda hit: hit.headers.get("Cookie", "nobody")

    class Members(Spider):
        async def start(self):
            for who in () if self.crawler.resuming else ("a", "b"):
                yield Request(site / "in", headers={"X-Who": who}, meta={"cookiejar": who}, dont_filter=True)

        def parse(self, response):
            self.crawler.pause()
            yield Request(site / "me", self.me, meta={"cookiejar": response.meta["cookiejar"]}, dont_filter=True)

        def me(self, response):
            yield {"path": f"{response.meta['cookiejar']}: {response.text}"}

    assert (await jobs.run(Members)).reason == "paused"
    assert "/me" not in site.paths
    await jobs.run(Members)
    assert read_paths() == ["a: who=a", "b: who=b"]


async def test_start_requests_that_were_not_read_yet_are_not_lost(jobs, site):
    site.default = Page("ok")
    urls, settings = [site / str(number) for number in range(40)], {"START_REQUESTS_READ_AHEAD": 2}
    first = await jobs.kill(Follower, settings | {"CONCURRENT_REQUESTS": 2}, after=10, start_urls=urls)
    assert first.stats["scheduler/enqueued"] < 40
    await jobs.run(Follower, settings | {"RESUME_IGNORE_ARGUMENTS": "start_urls"}, start_urls=urls[::-1])
    assert read_paths() == sorted(f"/{number}" for number in range(40))


@pytest.mark.parametrize("yields_items", [False, True])
async def test_a_start_that_keeps_its_place_in_the_state_loses_nothing(jobs, yields_items):
    class Cursor(Spider):
        async def start(self):
            for number in range(self.state.get("next", 0), 60):
                if not yields_items:
                    await asyncio.sleep(0)
                self.state["next"] = number + 1
                yield {"path": number} if yields_items and number % 2 else Request(f"data:,{number}")

        def parse(self, response):
            yield {"path": int(response.text)}

    for _ in range(3):
        await jobs.kill(Cursor, {"START_REQUESTS_READ_AHEAD": 3}, after=10)
    await jobs.run(Cursor)
    assert read_paths() == list(range(60))


async def test_a_request_from_spider_opened_is_not_made_again_on_resume(jobs, site):
    paths = grow_tree(site, 20)

    class Opener(Follower):
        @classmethod
        def from_crawler(cls, crawler, **kwargs):
            crawler.signals.connect(
                lambda: crawler.engine.crawl(Request(site / "0", dont_filter=True)), signals.spider_opened
            )
            return super().from_crawler(crawler, **kwargs)

    await jobs.kill(Opener, after=10)
    await jobs.run(Opener)
    assert read_paths() == paths


async def test_a_request_that_cannot_be_stored_is_warned_about_once(jobs, site, caplog):
    paths = grow_tree(site, 20)

    class Lambdas(Spider):
        def parse(self, response):
            yield {"path": path_of(response)}
            yield from response.follow_all(css="a", callback=lambda response: self.parse(response))

    await jobs.run(Lambdas, {"CLOSESPIDER_ITEMCOUNT": 3}, start_urls=[site / "0"])
    assert caplog.text.count("Unable to serialize request") == 1
    assert "<lambda> is not a method of the spider" in caplog.text
    assert "items are not written yet" in caplog.text
    await jobs.run(Lambdas, start_urls=[site / "0"])
    assert read_paths() == paths


async def test_items_are_written_as_they_were_yielded_however_many_one_page_gives(jobs):
    class Reuser(Spider):
        start_urls = ["data:,"]

        def parse(self, response):
            item = {"text": "x" * 100, "tags": [0]}
            for number in range(6000):
                item["tags"][0] = number
                yield item if number != 3000 else {"tags": [number], "odd": lambda: None}

    await jobs.run(Reuser, {"FEEDS": {"items.jsonl": {"fields": ["tags"]}}})
    assert read_items() == [{"tags": [number]} for number in range(6000)]


async def test_a_finished_job_says_so_and_then_runs_only_its_start_requests(jobs, site, caplog):
    paths = grow_tree(site, 10)
    await jobs.run(Follower, start_urls=[site / "0"])
    assert "To start afresh" not in caplog.text
    again = await jobs.run(Follower, start_urls=[site / "0"])
    assert "The job in job finished at 20" in caplog.text
    assert "To start afresh, remove that folder" in caplog.text
    assert (read_paths(), again.crawler.resuming) == (["/0", *paths], False)
    assert again.stats["item_scraped_count"] == 1


async def test_state_outlives_the_job_with_what_closed_put_in_it(jobs):
    class Runs(Spider):
        def closed(self, reason):
            self.state["runs"] = self.state.get("runs", 0) + 1

    await jobs.run(Runs)
    assert (await jobs.run(Runs)).crawler.spider.state == {"runs": 2}


async def test_a_job_that_is_stopped_on_its_last_page_is_not_taken_for_finished(jobs):
    await jobs.run(Follower, {"CLOSESPIDER_ITEMCOUNT": 1}, start_urls=["data:text/html,/a/b/c"])
    await jobs.run(Follower, start_urls=["data:text/html,/a/b/c"])
    assert len(read_items()) == 1


async def test_clear_on_finish_removes_the_job_only_when_it_is_complete(jobs, site):
    paths = grow_tree(site, 30)
    jobs.settings["JOBDIR_CLEAR_ON_FINISH"] = True
    await jobs.run(Follower, {"CLOSESPIDER_ITEMCOUNT": 2}, start_urls=[site / "0"])
    assert Path("job/job.sqlite").exists()
    await jobs.run(Follower, start_urls=[site / "0"])
    assert (Path("job").exists(), read_paths()) == (False, paths)


@pytest.mark.parametrize(
    ("settings", "order"),
    [
        ({}, "/0 /3 /2 /1"),
        ({"SCHEDULER_MEMORY_QUEUE": "crawlframe.squeues.FifoMemoryQueue"}, "/0 /1 /2 /3"),
        ({"SCHEDULER_DISK_QUEUE": "crawlframe.squeues.PickleFifoDiskQueue"}, "/0 /1 /2 /3"),
    ],
)
async def test_the_queue_settings_order_a_job_too(jobs, site, settings, order):
    grow_tree(site, 4)
    await jobs.run(Follower, settings | {"CONCURRENT_REQUESTS": 1}, start_urls=[site / "0"])
    assert site.paths == order.split()


class Ledger:
    """Appends each settled item to a file, and goes back to the checkpoint's length."""

    length = 0

    @classmethod
    def from_crawler(cls, crawler):
        ledger = cls()
        crawler.signals.connect(ledger.write, signals.item_settled)
        return ledger

    def open_spider(self):
        self.file = Path("ledger.txt").open("ab", buffering=0)  # noqa: SIM115
        self.file.truncate(self.length)

    def write(self, item):
        self.length += self.file.write(item["path"].encode() + b"\n")

    def snapshot(self):
        assert not self.file.closed
        return self.length

    def restore(self, length):
        self.length = length

    def close_spider(self):
        self.file.close()


@implementer(ICheckpointed)
class Batcher:
    """Stores slowly, and only when it is told to."""

    def __init__(self):
        self.buffer = []

    def process_item(self, item):
        self.buffer.append(item["path"])
        return item

    async def flush(self):
        batch, self.buffer = self.buffer, []
        await deferLater(reactor, 0.005)
        with Path("batches.txt").open("a") as file:
            file.writelines(f"{path}\n" for path in batch)


async def test_pipelines_join_the_checkpoint(jobs, site):
    paths = grow_tree(site, 60)
    jobs.settings["ITEM_PIPELINES"] = {Ledger: 1, Batcher: 2}
    for _ in range(2):
        await jobs.kill(Follower, after=14, start_urls=[site / "0"])
    await jobs.run(Follower, start_urls=[site / "0"])
    assert sorted(Path("ledger.txt").read_text().split()) == paths
    assert sorted(set(Path("batches.txt").read_text().split())) == paths


async def test_a_flush_of_another_meaning_is_not_called(jobs):
    class Old:
        def process_item(self, item):
            return item

        def flush(self):
            raise AssertionError

    result = await jobs.run(Follower, {"ITEM_PIPELINES": {Old: 1}}, start_urls=["data:text/html,/a/b/c"])
    assert (result.reason, len(read_items())) == ("finished", 1)


async def test_with_no_dupe_filter_children_are_still_made_once(jobs, site, caplog, monkeypatch):
    monkeypatch.setattr("crawlframe.jobs.checkpoints.CALM_SECONDS", 0)
    site.default = Page("ok")

    class Slow(Spider):
        async def parse(self, response):
            for _ in range(10):
                yield Request(site / "leaf", self.leaf)
                await asyncio.sleep(0.01)

        def leaf(self, response):
            yield {"path": "/leaf"}

    jobs.settings["DUPEFILTER_CLASS"] = BaseDupeFilter
    await jobs.kill(Slow, after=6, start_urls=[site / "0"])
    await jobs.run(Slow, start_urls=[site / "0"])
    assert read_paths() == ["/leaf"] * 10
    assert "cannot save what" not in caplog.text


async def test_a_dupe_filter_that_the_job_cannot_save_is_warned_about(jobs, caplog):
    class Bloom:
        def request_seen(self, request):
            return False

    await jobs.run(Spider, {"DUPEFILTER_CLASS": Bloom})
    assert "Bloom has seen, so after a stop pages may be lost or scraped twice" in caplog.text


class OwnQueue(BaseScheduler):
    @classmethod
    def from_crawler(cls, crawler):
        from crawlframe.dupefilters import RFPDupeFilter

        scheduler = cls()
        scheduler.queue, scheduler.filter = [], RFPDupeFilter.from_crawler(crawler)
        return scheduler

    def enqueue_request(self, request):
        return not self.filter.request_seen(request) and not self.queue.append(request)

    def next_request(self):
        return self.queue.pop() if self.queue else None

    def has_pending_requests(self):
        return bool(self.queue)

    def close(self, reason):
        self.filter.close(reason)


async def test_with_a_third_party_scheduler_a_clean_stop_saves_state_and_the_seen_set(jobs, site, caplog):
    grow_tree(site, 5)
    for _ in range(2):
        result = await jobs.run(Counting, {"SCHEDULER": OwnQueue}, url=site / "0")
    assert (result.crawler.spider.state, set(Counter(site.paths).values())) == ({"pages": 5}, {1})
    assert "OwnQueue keeps its own queue" in caplog.text


async def test_the_closing_message_counts_what_the_next_run_will_fetch(jobs, caplog):
    class Forker(Spider):
        start_urls = ["data:,"]

        def parse(self, response):
            self.crawler.pause()
            yield from (Request(f"data:,{number}", lambda response: None) for number in range(3))

    await jobs.run(Forker)
    assert "saved in job with 1 requests queued" in caplog.text


async def test_a_job_is_saved_whatever_its_stats_and_its_reason_for_closing_are(jobs):
    class Quitter(Spider):
        start_urls = ["data:,"]

        def parse(self, response):
            self.crawler.stats.inc_value(lambda: "a key that cannot be stored")
            raise CloseSpider(ValueError("banned"))

    assert not (await jobs.run(Quitter, {"STATS_DUMP": False})).crawler.failed
    assert read_report("job").status[1:3] == ("stopped", "banned")


async def test_a_start_item_that_a_pipeline_failed_on_comes_again(jobs):
    class Broken:
        def process_item(self, item):
            if item["path"] == "a":
                raise OSError("the database is down")
            return item

    outputs = [{"path": "a"}, {"path": "b"}]
    await jobs.run(Yielder, {"ITEM_PIPELINES": {Broken: 1}, "CLOSESPIDER_ITEMCOUNT": 1}, outputs=outputs)
    await jobs.run(Yielder, outputs=outputs)
    assert read_paths() == ["a", "b"]
