"""Keys, batches and settings: what the MongoDB and Redis pipelines have in common."""

import re
from dataclasses import dataclass

import pytest

from crawlframe import Field, Item, Spider, signals
from crawlframe._internal.waiting import delay, get_reactor
from crawlframe.exceptions import DropItem
from crawlframe.pipelines.mongo import MongoPipeline
from crawlframe.pipelines.redis import RedisPipeline
from tests.pipelines.databases import numbered
from tests.pipelines.test_files import logged
from tests.support.cli import refusal
from tests.support.crawling import Yielder, crawl


class Book(Item):
    isbn = Field()
    title = Field()


class Novel(Book):
    pass


@dataclass
class Author:
    name: str
    born: int


async def test_with_no_key_an_item_is_known_by_its_content(database):
    first = await database.store({"url": "/a", "tags": {"x", "y"}}, {"url": "/a", "tags": []})
    await database.store({"tags": {"y", "x"}, "url": "/a"})
    assert database.values("tags") == [[], ["x", "y"]]
    assert (database.stat(first, "stored"), len(first.items), first.crawler.failed) == (2, 2, False)


async def test_the_last_item_of_a_key_replaces_the_others_within_a_batch_and_across_runs(database):
    await database.store({"sku": "a", "old": True}, {"sku": 7, "price": 0}, ITEMSTORE_KEY="sku")
    await database.store(*({"sku": "a", "price": price} for price in range(50)), ITEMSTORE_KEY="sku")
    assert database.read() == {"a": {"sku": "a", "price": 49}, "7": {"sku": 7, "price": 0}}


@pytest.mark.parametrize("key", [["shop", "sku"], "shop, sku", '["shop", "sku"]'])
async def test_a_key_of_several_fields_keeps_them_apart(redis, key):
    await redis.store({"shop": "a,b", "sku": "c"}, {"shop": "a", "sku": "b,c"}, ITEMSTORE_KEY=key)
    assert set(redis.read()) == {'["a,b","c"]', '["a","b,c"]'}


async def test_each_item_class_can_have_its_collection_and_its_key(database, caplog):
    items = Book(isbn="1", title="Emma"), Novel(isbn="1"), Author("Jane", 1775), {"_id": "x"}
    keys = {Book: "isbn", "Author": ["name", "born"]}
    await database.store(*items, ITEMSTORE_COLLECTION="%(name)s.%(item)s", ITEMSTORE_KEY=keys)
    assert database.read("test.Book") == {"1": {"isbn": "1", "title": "Emma"}}
    assert [list(database.read(f"test.{kind}")) for kind in ("Novel", "Author", "items")] == [
        ["1"],
        ['["Jane",1775]'],
        ["x"],
    ]
    assert logged(caplog, "WARNING") == []


async def test_an_item_does_not_replace_one_of_an_unrelated_class(database, caplog):
    items = Book(isbn="1"), Author("1", 0), Author("2", 0), Book(isbn="2"), Novel(isbn="1", title="Emma")
    result = await database.store(*items, ITEMSTORE_KEY={Book: "isbn", Author: "name"})
    assert database.read() == {"1": {"isbn": "1", "title": "Emma"}, "2": {"name": "2", "born": 0}}
    author, book = logged(caplog, "ERROR")
    assert ("would replace the Book item" in author, "would replace the Author item" in book) == (True, True)
    assert (len(result.items), result.crawler.failed) == (5, True)


async def test_an_item_without_its_key_is_stored_by_its_content_and_warned_about_once(database, caplog):
    items = {"n": 1, "SKU": "a"}, {"n": 2, "sku": None}, {"n": 3, "sku": ""}, {"n": 4, "sku": ""}, {"n": 5, "sku": 0}
    result = await database.store(*items, ITEMSTORE_KEY="sku")
    assert (database.values("n"), database.stat(result, "without_key")) == ([1, 2, 3, 4, 5], 4)
    (warning,) = logged(caplog, "WARNING")
    assert warning.startswith("A dict item has no value for 'sku' (from ITEMSTORE_KEY). Did you mean SKU?")


async def test_text_that_looks_like_an_operator_or_a_path_stays_text(database):
    items = [
        {"sku": "victim"},
        {"sku": {"$ne": None}, "a.b": "$sku", "a": {"b": 1}},
        {"sku": "$sku", "$set": {"price": 0}, "$": "$$ROOT", "": {"$literal": 1}},
        {"sku": "*\r\nFLUSHALL\r\n{a}", "price": {"$gt": {"$add": [1, "$x"]}, "c.$.d": 2}},
    ]
    result = await database.store(*items, ITEMSTORE_KEY="sku")
    assert database.read() == dict(zip(["victim", '{"$ne":null}', "$sku", items[3]["sku"]], items, strict=True))
    assert not result.crawler.failed


async def test_an_item_with_no_stored_form_is_named_and_counted_and_goes_on_to_the_feeds(database, caplog):
    cycle = {"name": "loop"}
    cycle["next"] = cycle
    result = await database.store({"n": 1}, {"name": "odd", "value": object()}, cycle, {"n": 2})
    assert (database.values("n"), database.stat(result, "refused"), len(result.items)) == ([1, 2], 2, 4)
    odd, loop = logged(caplog, "ERROR")
    assert re.fullmatch(rf"The item .*'odd'.* is not stored in {database.title}: it holds a .* type object", odd)
    assert re.search("'loop'.*or contains itself", loop)
    assert result.crawler.failed


async def test_it_stores_what_the_other_pipelines_leave_and_not_what_changes_later(database):
    class Taxes:
        def process_item(self, item):
            if not item["number"]:
                raise DropItem("free")
            return {"prices": [item["number"] * 2]}

    receivers = {signals.item_scraped: lambda item: item["prices"].clear()}
    await database.store(*numbered(3), ITEM_PIPELINES={Taxes: 1000}, receivers=receivers)
    assert database.values("prices") == [[2], [4]]


async def test_both_can_be_on_and_item_pipelines_can_switch_one_off(mongo, redis):
    await mongo.store({"n": 1}, **redis.settings)
    await mongo.store({"n": 2}, **redis.settings, ITEM_PIPELINES={RedisPipeline: None, MongoPipeline: 5})
    assert (mongo.values("n"), redis.values("n")) == ([1, 2], [1])
    assert set(redis.read()) < set(mongo.read())


async def test_a_fast_crawl_is_stored_in_few_writes_and_never_waits_for_the_timer(database):
    result = await database.store(*numbered(1050), ITEMSTORE_BATCH_SIZE=100, ITEMSTORE_BATCH_SECONDS=3600)
    assert database.values("number") == list(range(1050))
    assert 2 <= database.stat(result, "writes") <= 11


async def test_a_batch_that_does_not_fill_is_written_on_a_timer(database):
    class Slow(Spider):
        async def start(self):
            for number in (1, 2):
                yield {"number": number}
                while len(database.read()) < number:
                    await delay(get_reactor(), 0.01)

    result = await crawl(Slow, database.settings | {"ITEMSTORE_BATCH_SECONDS": 0.02})
    assert (database.values("number"), database.stat(result, "writes")) == ([1, 2], 2)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ITEMSTORE_KEY", 5),
        ("ITEMSTORE_KEY", "{sku"),
        ("ITEMSTORE_KEY", {"Book": [1]}),
        ("ITEMSTORE_COLLECTION", "%(spider)s"),
        ("ITEMSTORE_COLLECTION", ""),
        ("ITEMSTORE_BATCH_SIZE", 0),
        ("ITEMSTORE_OUTAGE_TIMEOUT", "long"),
    ],
)
async def test_a_bad_setting_is_named_at_the_start(name, value):
    with pytest.raises(ValueError, match=name):
        await crawl(Yielder, {"ITEMSTORE_REDIS_URL": "unix:///nowhere", name: value}, outputs=[])


RUN_WITHOUT_THE_CLIENTS = """
    import sys
    sys.modules.update(dict.fromkeys(["pymongo", "bson", "redis", "sqlalchemy"]))
    from crawlframe.cmdline import execute
    try:
        execute(["crawlframe", "runspider", "tea.py", *sys.argv[1:]])
    finally:
        print(*(name for name in sys.modules if name.startswith("crawlframe.pipelines.")))
"""


@pytest.fixture
def without_clients(cli):
    cli.spider("start_urls = ['data:,']\ndef parse(self, response): yield {'n': 1}", "tea.py")
    cli.write("run.py", RUN_WITHOUT_THE_CLIENTS)
    return lambda *settings: cli.python("run.py", *(f"--set={each}" for each in settings))


def test_the_settings_of_other_projects_switch_nothing_on_and_nothing_is_imported(without_clients):
    done = without_clients("MONGO_URI=mongodb://127.0.0.1:1/a", "MONGO_DATABASE=a", "REDIS_URL=redis://127.0.0.1:1")
    assert (done.returncode, done.stdout.strip(), "WARNING" in done.stderr) == (0, "", False)


@pytest.mark.parametrize("extra", ["mongo", "redis", "sql"])
def test_a_missing_extra_names_its_install_command(without_clients, extra):
    assert f"'crawlframe[{extra}]'" in refusal(without_clients(f"ITEMSTORE_{extra.upper()}_URL=x"))
