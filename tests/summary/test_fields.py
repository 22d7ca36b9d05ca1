"""Fill rates, their floors, and the command for a failed crawl."""

import json
from dataclasses import dataclass

import attrs
import pytest

from crawlframe import Field, Item, Spider, signals
from crawlframe.summary.fields import MOST_FIELDS
from tests.support.crawling import Yielder, crawl


class Book(Item):
    name = Field()
    price = Field()


@dataclass
class Author:
    name: str
    born: int | None = None


@attrs.define
class Shelf:
    name: str


class Shop(Spider):
    """The pages 0 to 9 give an item each. Those from 7 on have no price."""

    custom_settings = {"CONCURRENT_REQUESTS": 1}

    def parse(self, response):
        number = int(response.url.rpartition("/")[2])
        yield {"number": number, "note": None} | ({"price": 1} if number < 7 else {})
        if number < 9:
            yield response.follow(str(number + 1))


def fills(ending):
    return {f"{field.item_class}.{field.name}": (field.filled, field.items) for field in ending.fields}


SHOP = {"dict.note": (0, 10), "dict.number": (10, 10), "dict.price": (7, 10)}


async def ending_of(items, **settings):
    return (await crawl(Yielder, settings, outputs=items)).crawler.ending


async def test_zero_and_false_are_values_and_blanks_are_not():
    filled = [0, False, 0.0, "0", [None], b"x", object()]
    empty = [None, "", " \n", [], {}, (), set(), float("nan"), b"", Book()]
    ending = await ending_of([{"filled": each} for each in filled] + [{"empty": each} for each in empty])
    assert fills(ending) == {"dict.empty": (0, 17), "dict.filled": (7, 17)}


async def test_the_summary_names_the_fields_that_were_always_empty_in_each_class(caplog):
    caplog.set_level("INFO")
    ending = await ending_of([Book(name="Emma"), Book(), Author("Jane"), Shelf("top")])
    assert fills(ending) == {
        "Author.born": (0, 1),
        "Author.name": (1, 1),
        "Book.name": (1, 2),
        "Book.price": (0, 2),
        "Shelf.name": (1, 1),
    }
    assert ("\n  always empty: Author.born, Book.price\n" in caplog.text, ending.exit_status) == (True, 0)


@pytest.mark.parametrize(
    ("floors", "problem"),
    [
        ({"price": "70%", "number": 1, "gone": 0}, None),
        ({"price": 0.71}, "price is filled in 7 of 10 items (70%), and the least allowed is 71%, see {site}7"),
        ({"prize": "1%"}, "no item has the field prize. Did you mean price?"),
    ],
)
async def test_a_field_below_its_floor_fails_the_crawl_and_spares_the_feed(site, tmp_path, floors, problem):
    site.default, feed, report = "", tmp_path / "items.jsonl", tmp_path / "report.json"
    feed.write_text("{}\n")
    settings = {"ENDING_MIN_FILLED": floors, "FEEDS": {str(feed): {"overwrite": True}}, "ENDING_REPORT": report}
    ending = (await crawl(Shop, settings, start_urls=[site / 0])).crawler.ending
    assert ending.problem == (problem and f"Too few values: {problem.format(site=site / '')}")
    assert (ending.exit_status, feed.read_text().count("\n")) == ((3, 1) if problem else (0, 10))
    rates = {field["name"]: field["rate"] for field in json.loads(report.read_text())["fields"]}
    assert rates == {"note": 0, "number": 1, "price": 0.7}


async def test_a_floor_holds_for_each_class_that_has_the_field_or_for_the_one_it_names():
    items = [Book(name="Emma", price=1), Author("")]
    assert (await ending_of(items, ENDING_MIN_FILLED={"price": 1, "Book.name": 1})).exit_status == 0
    assert "Author.name is filled in 0 of 1 item" in (await ending_of(items, ENDING_MIN_FILLED={"name": 1})).problem


async def test_endless_names_are_not_counted_but_one_with_a_floor_is():
    items = [{f"f{number}": 1 for number in range(2 * MOST_FIELDS)} | {"price": 1}]
    ending = await ending_of(items, ENDING_MIN_FILLED={"price": "100%"})
    assert (len(ending.fields), ending.exit_status) == (MOST_FIELDS + 1, 0)


@pytest.mark.parametrize("floors", [{"price": 95}, {"price": "101%"}, "price"])
async def test_a_bad_floor_is_named_at_the_start(floors):
    with pytest.raises(ValueError, match=r"a share|JSON"):
        await ending_of([], ENDING_MIN_FILLED=floors)


async def test_the_counts_cover_all_runs_of_a_job(site, tmp_path):
    site.default, settings = "", {"JOBDIR": tmp_path / "job"}
    pause = {signals.item_scraped: lambda item, sender: item["number"] == 5 and sender.pause() and None}
    first = await crawl(Shop, settings, receivers=pause, start_urls=[site / 0])
    ending = (await crawl(Shop, settings, start_urls=[site / 0])).crawler.ending
    assert (len(first.items) < 10, fills(ending), ending.fields[-1].example) == (True, SHOP, site / 7)


async def test_each_worker_in_redis_has_the_counts_of_all(site, fleet):
    site.default = ""
    for worker in await fleet.together(2, Shop, {"ENDING_MIN_FILLED": {"price": "80%"}}, start_urls=[site / 0]):
        assert (fills(worker.crawler.ending), worker.crawler.ending.exit_status) == (SHOP, 3)


TEAS = """
    start_urls = ["data:,sencha", "data:,$(touch%20pwned)"]

    def parse(self, response):
        yield {"name": response.text, "price": 1 if response.text == "sencha" else None}
"""
KEEP = "cat >> failed.json; echo told; exit 9"


def test_the_command_for_a_failure_gets_the_report_once_also_with_workers(cli):
    cli.spider(TEAS, "tea.py")
    floors = "--min-filled", "price=95%", "--min-filled", "name=1"
    done = cli("runspider", "tea.py", "--workers", "2", *floors, "--on-failure", KEEP)
    report = json.loads(cli.read("failed.json"))
    assert (done.returncode, report["outcome"], report["stats"]["item_scraped_count"]) == (3, "too_few_values", 2)
    assert "price is filled in 1 of 2 items (50%), and the least allowed is 95%, see data:,$(touch" in report["problem"]
    assert (
        done.stdout,
        done.stderr.endswith("told\ncrawlframe: the command of --on-failure ended with status 9\n"),
    ) == ("", True)


@pytest.mark.parametrize(
    ("arguments", "status"), [(["tea.py"], 0), (["absent.py"], 2), (["tea.py", "--min-filled", "price=95"], 2)]
)
def test_it_runs_for_a_crawl_that_cannot_start_and_not_for_one_that_passes(cli, arguments, status):
    cli.spider(TEAS, "tea.py")
    cli.write("failed.json", "")
    done = cli("runspider", *arguments, "--on-failure", KEEP)
    assert (done.returncode, json.loads(cli.read("failed.json") or "{}").get("exit_status", 0)) == (status, status)
