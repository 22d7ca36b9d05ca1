import asyncio
import dataclasses
import sqlite3
from contextlib import closing
from datetime import date

import pytest

from crawlframe import Request, Spider, signals
from crawlframe.frontier.redis import admin
from tests.support.fleet import until
from tests.support.jobs import grow_tree, read_items
from tests.support.processing import counts, process, processing_settings

UNIQUE = processing_settings(unique="id")


@dataclasses.dataclass
class Comment:
    id: int


class Overlapping(Spider):
    """Page n gives n, n + 1 and n again."""

    def parse(self, response):
        number = int(response.url.rpartition("/")[2])
        yield from ({"id": each} for each in (number, number + 1, number))
        yield from response.follow_all(css="a")


def ids(items):
    return sorted(item["id"] for item in items)


async def test_the_first_item_of_each_key_and_class_is_kept():
    items = [{"id": 1, "n": 1}, {"id": "1", "n": 2}, Comment(1), Comment(1), {"id": 0}, {"id": ""}, {"id": ""}, {}]
    result = await process(*items, unique="id")
    assert result.items == [{"id": 1, "n": 1}, Comment(1), {"id": 0}, {"id": ""}, {"id": ""}, {}]
    assert counts(result) == {"unique/dropped": 2, "unique/without_key": 3}


async def test_keys_of_several_fields_of_the_whole_content_and_of_several_rules():
    result = await process({"a": "x", "b": "yz"}, {"a": "xy", "b": "z"}, {"b": "z", "a": "xy"}, unique="a,b")
    assert len(result.items) == 2
    items = [{"a": {1, 2}, "b": date(2024, 1, 1)}, {"b": date(2024, 1, 1), "a": {2, 1}}, {"a": {1}}]
    assert (await process(*items, unique="*")).items == [items[0], items[2]]
    items = [{"id": 1, "kind": kind} for kind in "aabb"]
    rules = [{"fields": "id", "only": {"kind": kind}} for kind in "ab"]
    assert (await process(*items, unique=rules)).items == items[::2]
    items = [{"url": 1, "title": "a"}, {"url": 2, "title": "a"}, {"url": 2, "title": "b"}]
    assert (await process(*items, unique=[{"fields": "url"}, {"fields": "title"}])).items == items[::2]


@pytest.mark.parametrize("after", [2, 9, 16])
async def test_a_killed_job_neither_loses_nor_repeats_an_item(jobs, site, after):
    grow_tree(site, 20)
    await jobs.kill(Overlapping, UNIQUE, after=after, start_urls=[f"{site.url}/0"])
    await jobs.run(Overlapping, UNIQUE, start_urls=[f"{site.url}/0"])
    assert ids(read_items()) == list(range(21))


async def test_a_key_is_saved_only_with_its_request(jobs):
    class Slow(Spider):
        start_urls = ["data:,"]

        async def parse(self, response):
            yield {"id": 1}
            for _ in range(2):
                await self.crawler.job.checkpoints.save()
            yield {"id": 2}

    await jobs.kill(Slow, UNIQUE, after=2)
    await jobs.run(Slow, UNIQUE)
    assert ids(read_items()) == [1, 2]


async def test_the_form_of_a_stored_key_is_fixed(jobs):
    await jobs.run(Overlapping, UNIQUE, start_urls=["data:text/html,/1"])
    with closing(sqlite3.connect("job/job.sqlite")) as database:
        keys = [key for (key,) in database.execute("SELECT fingerprint FROM seen") if key.startswith(b"item1:")]
    assert [key[6:].hex() for key in keys] == ["7d2239e3f75cb0c7231af8c7fbd54f83", "de5ea6cbcc270ec3755ca2a4e796f1b7"]


@pytest.mark.parametrize("copies", [False, True])
async def test_an_item_that_a_later_pipeline_failed_on_is_no_duplicate_when_retried(jobs, cli, copies):
    class Earlier:
        def process_item(self, item):
            return dict(item) if copies else item

    class Later:
        is_down = True

        async def process_item(self, item):
            await asyncio.sleep(0)
            if self.is_down and item["id"] == 2:
                raise OSError("down")
            return item

    settings = UNIQUE | {"ITEM_PIPELINES": {Earlier: -1, Later: 500}}
    await jobs.run(Overlapping, settings, start_urls=["data:text/html,/1"])
    assert ids(read_items()) == [1]
    assert cli("job", "work/job", "--retry-failed").returncode == 0
    Later.is_down = False
    await jobs.run(Overlapping, settings, start_urls=["data:text/html,/1"])
    assert ids(read_items()) == [1, 2]


async def test_redis_workers_share_the_keys(fleet, site):
    grow_tree(site, 30)
    settings = UNIQUE | {"CONCURRENT_REQUESTS": 2, "FRONTIER_SHARDS": 3}
    first = await fleet.run(Overlapping, settings | {"CLOSESPIDER_PAGECOUNT": 3}, start_urls=[f"{site.url}/0"])
    others = await fleet.together(2, Overlapping, settings, start_urls=[f"{site.url}/0"])
    assert 0 < len(first.items) < 31
    assert ids(item for worker in [first, *others] for item in worker.items) == list(range(31))


async def test_a_request_that_another_redis_worker_takes_over_gets_its_keys_again(fleet):
    def die(sender):
        sender.engine.abort()

    start = {"start_urls": ["data:text/html,/1"]}
    settings = UNIQUE | {"FRONTIER_LEASE_SECONDS": 0.5}
    first = fleet.start(Overlapping, settings, receivers={signals.item_scraped: die}, **start)
    await until(lambda: first.items)
    second = await fleet.run(Overlapping, settings, **start)
    assert ids(second.items) == [1, 2]


@pytest.mark.parametrize("job", [[], ["-s", "JOBDIR=job"]])
def test_the_processes_of_workers_share_the_keys_though_one_dies(cli, site, job):
    grow_tree(site, 30)
    cli.spider(
        f"""
        custom_settings = {{"ITEMPROCESS_UNIQUE": "id"}}

        async def start(self):
            yield {{"id": 3}}
            yield Request("{site.url}/0")

        async def parse(self, response):
            import asyncio, os
            number = int(response.url.rpartition("/")[2])
            for each in (number, number + 1, 100 + number):
                yield {{"id": each}}
            if number == 5 and not os.path.exists("died"):
                open("died", "w").close()
                await asyncio.sleep(0.1)
                os._exit(1)
            for request in response.follow_all(css="a"):
                yield request
        """,
        "tea.py",
    )
    command = ["runspider", "tea.py", "--workers", "2", "-o", "items.jsonl", *job]
    if job:
        cli(*command, "-s", "CLOSESPIDER_PAGECOUNT=3", "-s", "CONCURRENT_REQUESTS=1")
    done = cli(*command)
    assert (cli.folder / "died").exists()
    assert ids(read_items(cli.folder / "items.jsonl")) == [*range(31), *range(100, 130)], done.stderr


TWO_RULES = processing_settings(unique=[{"fields": "url"}, {"fields": "title"}])
RIVALS = [{"url": 1, "title": "a"}, {"url": 2, "title": "a"}, {"url": 2, "title": "b"}]


@pytest.mark.parametrize("per_page", [1, 3])
async def test_under_redis_a_dropped_item_keeps_no_key_of_another_rule(fleet, per_page):
    class Rivals(Spider):
        start_urls = ["data:,0"]

        def parse(self, response):
            first = int(response.text)
            yield from RIVALS[first : first + per_page]
            if first + per_page < len(RIVALS):
                yield Request(f"data:,{first + per_page}")

    assert (await fleet.run(Rivals, TWO_RULES | {"FRONTIER_SHARDS": 3})).items == RIVALS[::2]


async def test_a_failure_gives_back_only_its_own_key_though_pipelines_copy_the_items(jobs):
    class Copying:
        def process_item(self, item):
            if item["id"] == "bad":
                raise ValueError("bad")
            return dict(item)

    class Later(Copying):
        pass

    class Repeating(Spider):
        start_urls = ["data:,"]

        def parse(self, response):
            yield from ({"id": each} for each in (1, "bad", 1, 2, "bad", 2))

    await jobs.run(Repeating, UNIQUE | {"ITEM_PIPELINES": {Copying: -1, Later: 500}})
    assert ids(read_items()) == [1, 2]


async def test_under_redis_a_failed_request_that_runs_again_does_not_get_its_delivered_keys(fleet):
    class Stamping(Spider):
        start_urls = ["data:,"]

        def parse(self, response):
            yield {"id": 1, "run": self.run_number}
            if self.run_number == 1:
                raise ValueError("not yet")
            yield {"id": 2}

    first = await fleet.run(Stamping, UNIQUE, run_number=1)
    await fleet.admin(admin.retry_failed)
    second = await fleet.run(Stamping, UNIQUE, run_number=2)
    assert (ids(first.items), ids(second.items)) == ([1], [2])
