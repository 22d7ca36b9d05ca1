"""What a run says has changed since the baseline."""

import json
import time
from pathlib import Path

import pytest

from crawlframe import Request
from crawlframe.history import History, HistoryError
from tests.support.jobs import Jobs, read_items
from tests.support.nights import Teas
from tests.support.site import Page, redirect

ALL_NEW = [f"new {number}" for number in range(1, 9)]


async def test_items_are_new_changed_or_removed_once(nights, shop):
    assert await nights.changes() == ALL_NEW
    shop.footer, shop.prices["2"], shop.prices["9"] = "Tuesday", "2.00", shop.prices.pop("3")
    assert await nights.changes() == ["changed 2", "new 9", "removed 3"]
    prices = {
        row["key"]: [row[side] and row[side]["price"] for side in ("before", "item")]
        for row in read_items("changes.jsonl")
    }
    assert prices == {"2": ["1.00", "2.00"], "9": [None, "1.00"], "3": ["1.00", None]}
    assert await nights.changes() == []
    shop.prices |= {"2": "1.00", "3": "1.00"}
    assert await nights.changes() == ["changed 2", "new 3"]


@pytest.mark.parametrize("name", ["changes.csv", "changes.json", "changes.xml"])
async def test_the_changes_take_any_feed_format(nights, name):
    await nights.run(HISTORY_CHANGES=name)
    assert sorted(f"{row['change']} {row['key']}" for row in read_items(name)) == ALL_NEW
    assert "Thé 1" in Path(name).read_text().replace("\\u00e9", "é")
    await nights.run(HISTORY_CHANGES=name)
    assert read_items(name) == []


@pytest.mark.parametrize("key", ["sku", None])
async def test_ignored_fields_make_no_change(nights, key):
    class Stamped(Teas):
        def item(self, *facts):
            return super().item(*facts) | {"at": time.time(), "offers": [{"at": time.time(), "size": 1}]}

    settings = {"HISTORY_IGNORE_FIELDS": "at, offers.at", "ITEMSTORE_KEY": key}
    assert len(await nights.changes(Stamped, **settings)) == 8
    assert await nights.changes(Stamped, **settings) == []
    assert len(await nights.changes(Stamped, **settings | {"HISTORY_IGNORE_FIELDS": "at"})) == (8 if key else 16)


@pytest.mark.parametrize(
    "pages",
    [{"/a": Page("down", 500)}, {"/a": redirect("/closed"), "/closed": Page("down", 500)}, {"/1": Page("no", 403)}],
    ids=["list", "redirect", "product"],
)
async def test_an_item_with_a_failure_on_its_way_is_neither_removed_nor_new_afterwards(nights, shop, pages):
    await nights.changes()
    shop.pages = pages
    del shop.prices["2"]
    assert await nights.changes(HISTORY_ACCEPT=True) == ["removed 2"]
    assert await nights.changes(HISTORY_ACCEPT=True) == []
    shop.pages, shop.prices["1"] = {}, "5.00"
    assert await nights.changes() == ["changed 1"]


async def test_a_404_removes_an_item_but_an_error_in_its_callback_does_not(nights, shop):
    class Fragile(Teas):
        def item(self, response, sku, price):
            return super().item(response, sku, str(float(price)))

    await nights.changes(Fragile)
    shop.pages["/1"], shop.prices["2"] = Page("gone", 404), "ask us"
    assert await nights.changes(Fragile, HISTORY_ACCEPT=True) == ["removed 1"]


async def test_any_failure_keeps_an_item_whose_way_is_not_known(nights, shop):
    class Sideways(Teas):
        def parse(self, response):
            if response.url.endswith("/a"):
                self.crawler.engine.crawl(Request(response.urljoin("/2")))
            return super().parse(response)

    nights.arguments["start_urls"].append(shop.site / "b")
    shop.pages["/b"] = Page(links := "".join(f'<a href="{sku}">x</a>' for sku in "134"))
    assert "new 2" in await nights.changes(Sideways)
    shop.pages |= {"/a": Page("down", 500), "/b": Page(links)}
    assert await nights.changes(Sideways, HISTORY_ACCEPT=True) == []


async def test_a_crawl_that_stops_early_removes_nothing(nights):
    await nights.changes()
    assert await nights.changes(CLOSESPIDER_PAGECOUNT=1, HISTORY_ACCEPT=True) == []
    assert await nights.changes() == []


async def test_a_failed_run_changes_neither_the_file_nor_the_baseline(nights, shop):
    await nights.changes()
    shop.prices["1"] = "2.00"
    assert (await nights.run(ENDING_MIN_ITEMS=100)).crawler.ending.exit_status == 3
    assert nights.written() == ALL_NEW
    assert await nights.changes() == ["changed 1"]
    assert nights.outcomes() == ["finished", "too_few_items", "finished"]


async def test_changes_that_cannot_be_written_fail_the_run_and_spare_the_feed(nights, shop):
    feeds = {"FEEDS": {"all.jsonl": {"overwrite": True}}, "ENDING_REPORT": "report.json"}
    await nights.changes(**feeds)
    before, shop.prices["1"] = Path("all.jsonl").read_text(), "2.00"
    Path(".changes.jsonl.draft").mkdir()
    assert "Cannot write the changes" in (await nights.run(**feeds)).crawler.ending.problem
    assert (Path("all.jsonl").read_text(), json.loads(Path("report.json").read_text())["exit_status"]) == (before, 1)
    Path(".changes.jsonl.draft").rmdir()
    assert await nights.changes() == ["changed 1"]


@pytest.mark.parametrize(
    ("key", "problem"), [("skus", "no value for its key 'skus'"), ("price", "Two different items have the key '1.00'")]
)
async def test_a_missing_or_repeated_key_fails_the_run_with_one_message(nights, caplog, key, problem):
    ending = (await nights.run(ITEMSTORE_KEY=key)).crawler.ending
    assert (ending.exit_status, Path("changes.jsonl").exists()) == (1, False)
    assert [problem in each.message for each in caplog.records if each.name.startswith("crawlframe.history")] == [True]
    assert await nights.changes() == ALL_NEW


async def test_the_same_item_twice_is_one_change(nights):
    class Twice(Teas):
        def parse(self, response):
            return [*super().parse(response), *super().parse(response)]

    assert await nights.changes(Twice) == ALL_NEW


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"ITEMSTORE_KEY": "name"}, "every item would be new"),
        ({"HISTORY_DIR": None}, "--changes needs --history"),
        ({"FRONTIER_URL": "redis://127.0.0.1:1"}, "cannot go with FRONTIER_URL"),
        ({"FEEDS": {"changes.jsonl": {}}}, "both the changes and the items"),
        ({"HISTORY_CHANGES": {"stdout:": {"format": "json"}}}, "need a local file"),
    ],
)
async def test_a_run_whose_changes_would_be_wrong_is_refused(nights, shop, settings, problem):
    await nights.changes()
    with pytest.raises(ValueError, match=problem):
        await nights.run(**settings)
    assert (shop.site.hits, nights.written(), nights.outcomes()) == ([], ALL_NEW, ["finished"])


async def test_a_second_run_at_once_is_refused(nights):
    with History("history", write=True, spider="test"), pytest.raises(HistoryError, match="Another crawl"):
        await nights.run()


# In a job


@pytest.fixture
def jobs(nights):
    jobs = Jobs(Path.cwd())
    jobs.settings |= nights.settings | {"JOBDIR_CHECKPOINT_PAGES": 2, "CONCURRENT_REQUESTS": 1, "HISTORY_ACCEPT": True}
    return jobs


@pytest.mark.parametrize("after", [1, 4, 7])
async def test_each_change_comes_once_through_a_kill_and_agrees_with_the_feed(nights, shop, jobs, monkeypatch, after):
    monkeypatch.setattr("crawlframe.history.collector._BATCH", 1)  # so that the history is ahead of the checkpoint
    await nights.changes()
    shop.prices = {str(number): "2.00" if number % 3 else "1.00" for number in range(2, 11)}
    await jobs.kill(Teas, after=after, **nights.arguments)
    assert nights.written() == ALL_NEW
    shop.prices = dict.fromkeys(shop.prices, "3.00")
    assert (await jobs.run(Teas, **nights.arguments)).crawler.ending.exit_status == 0
    fed = {item["sku"]: item for item in read_items()}
    with History("history") as history:
        assert {item.key: item.fields for item in history.run().items} == fed
    changed = [f"changed {sku}" for sku, item in fed.items() if int(sku) < 9 and item["price"] != "1.00"]
    assert nights.written() == sorted([*changed, "new 10", "new 9", "removed 1"])
    assert nights.outcomes() == ["finished", "finished"]


async def test_a_job_that_stops_at_a_limit_gives_its_changes_at_its_end(nights, jobs):
    await jobs.run(Teas, {"CLOSESPIDER_ITEMCOUNT": 2}, **nights.arguments)
    assert (nights.written(), nights.outcomes()) == ([], ["unfinished"])
    await jobs.run(Teas, **nights.arguments)
    assert (nights.written(), nights.outcomes()) == (ALL_NEW, ["finished"])
    with pytest.raises(HistoryError, match="The job has finished"):
        await jobs.run(Teas, **nights.arguments)


async def test_a_job_is_refused_once_the_history_has_gone_on_without_it(nights, jobs):
    await jobs.run(Teas, {"CLOSESPIDER_ITEMCOUNT": 2}, **nights.arguments)
    await nights.changes()
    with pytest.raises(HistoryError, match="has later ones"):
        await jobs.run(Teas, **nights.arguments)


async def test_requests_that_are_retried_after_a_job_give_only_their_own_changes(nights, shop, jobs):
    from crawlframe.jobs.report import retry_failed

    shop.pages["/1"] = Page("down", 500)
    await jobs.run(Teas, **nights.arguments)
    assert nights.written() == ALL_NEW[1:]
    shop.pages.clear()
    retry_failed("job")
    await jobs.run(Teas, **nights.arguments)
    assert nights.written() == ["new 1"]
    assert len((await nights.offline()).items) == 8
    assert await nights.changes() == []
