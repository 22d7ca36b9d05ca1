import enum
import io
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from hashlib import md5

import pytest
from bson import DBRef, Decimal128, ObjectId
from gridfs import GridFSBucket
from PIL import Image

from crawlframe import signals
from crawlframe.pipelines.files import FilesPipeline
from crawlframe.pipelines.images import ImagesPipeline
from crawlframe.pipelines.storage.server import StorageError
from tests.pipelines.databases import numbered
from tests.pipelines.test_files import column, download, logged
from tests.pipelines.test_storage import Author, Book
from tests.pipelines.test_stores import ByTitle, titled
from tests.support.site import Page

# Each value with what MongoDB gives back, and what Redis does.
VALUES = {
    "date": (date(2020, 1, 2), datetime(2020, 1, 2), "2020-01-02"),
    "aware": (
        datetime(2020, 1, 2, 3, tzinfo=timezone(timedelta(hours=2))),
        datetime(2020, 1, 2, 1),
        "2020-01-02T03:00:00+02:00",
    ),
    "time": (time(3, 4), "03:04:00", "03:04:00"),
    "duration": (timedelta(minutes=1.5), 90.0, 90.0),
    "decimal": (Decimal("0.10"), Decimal128("0.10"), "0.10"),
    "long decimal": (Decimal("1." + "1" * 40), "1." + "1" * 40, "1." + "1" * 40),
    "huge": (2**70, Decimal128(str(2**70)), 2**70),
    "infinite": (float("inf"), float("inf"), None),
    "set": ({10, 9}, [9, 10], [9, 10]),
    "bytes": (b"\xff\0", b"\xff\0", "/wA="),
    "cut emoji": ("thé \ud83d", "thé \ufffd", "thé \ufffd"),
    "enum": (enum.Enum("Size", {"BIG": "big"}).BIG, "big", "big"),
    "nested": ({1: (Book(title=Author("Jane", 1775)),)}, *[{"1": [{"title": {"name": "Jane", "born": 1775}}]}] * 2),
}


async def test_values_keep_their_meaning(mongo, redis):
    await mongo.store({name: forms[0] for name, forms in VALUES.items()}, **redis.settings)
    assert list(mongo.read().values()) == [{name: forms[1] for name, forms in VALUES.items()}]
    assert list(redis.read().values()) == [{name: forms[2] for name, forms in VALUES.items()}]


async def test_an_items_own_id_is_its_key_or_else_is_kept_beside_it(mongo):
    own = ObjectId()
    await mongo.store({"_id": own, "n": 1}, {"_id": own, "n": 2}, {"_id": 5}, {"_id": {"$gt": ""}})
    await mongo.store({"_id": 6, "sku": "a", "_id_": 7}, ITEMSTORE_KEY="sku")
    assert mongo.read() == {
        own: {"n": 2},
        5: {},
        '{"$gt":""}': {"_id_": {"$gt": ""}},
        "a": {"sku": "a", "_id_": 7, "_id__": 6},
    }


async def test_an_integer_id_of_any_size_is_a_key_and_holds_up_no_job(mongo, tmp_path):
    ids = [1, 2**63 - 1, -(2**63), 2**63, -(2**63) - 1, 10**40 + 1]
    for run in range(2):
        result = await mongo.store(*({"_id": each, "run": run} for each in ids), JOBDIR=tmp_path / str(run))
    stored = sorted(mongo.database.test.find(), key=lambda document: ids.index(int(str(document["_id"]))))
    kept_as = [*ids[:3], Decimal128(str(ids[3])), Decimal128(str(ids[4])), str(ids[5])]
    assert (stored, result.crawler.failed) == ([{"_id": each, "run": 1} for each in kept_as], False)


def nested(levels, innermost):
    return nested(levels - 1, {"a": innermost}) if levels else innermost


@pytest.mark.parametrize(
    ("odd", "is_stored"),
    [
        ({"price": "$5", "since": datetime.min.replace(tzinfo=timezone(timedelta(hours=2)))}, False),
        ({"$deep": nested(98, 1)}, True),
        ({"_id": "a\0b"}, True),
        ({"a\0b": 1}, False),
        ({"deep": DBRef("other", nested(250, 1))}, False),
    ],
    ids=["date before year 1", "deep operator", "NUL in the key", "NUL in a name", "too deep for the server"],
)
async def test_no_single_item_costs_another(mongo, odd, is_stored):
    result = await mongo.store(*numbered(3), odd, *numbered(7)[3:], LOG_LEVEL="INFO")
    assert (mongo.database.test.distinct("number"), result.reason) == (list(range(7)), "finished")
    assert (mongo.database.test.count_documents({}), result.crawler.failed) == (7 + is_stored, not is_stored)


async def test_items_that_are_refused_or_too_large_are_named_and_the_rest_of_the_batch_is_stored(mongo, caplog):
    mongo.database.create_collection("test", validator={"n": {"$gte": 0}}).create_index("n", unique=True)
    items = [{"sku": sku, "n": n} for sku, n in (("a", 1), ("invalid", -1), ("twin", 1), ("b", 2))]
    result = await mongo.store({"sku": "large", "text": "x" * 2**24}, *items, ITEMSTORE_KEY="sku", LOG_LEVEL="INFO")
    assert (set(mongo.read()), mongo.stat(result, "stored"), mongo.stat(result, "refused")) == ({"a", "b"}, 2, 3)
    large, invalid, twin = logged(caplog, "ERROR")
    assert ("'large'" in large, "a document can have 16,777,216" in large, len(large) < 400) == (True, True, True)
    assert invalid.startswith("The item 'invalid' of test is not stored in MongoDB: Document failed validation")
    assert twin.startswith("The item 'twin' of test is not stored in MongoDB: E11000 duplicate key")
    assert (mongo.stat(result, "writes"), result.reason, result.crawler.failed) == (1, "finished", True)


@pytest.mark.parametrize(
    "fault", [{"closeConnection": True}, {"errorCode": 14031}, {"writeConcernError": {"code": 91, "errmsg": "down"}}]
)
async def test_a_write_whose_fate_is_unknown_is_repeated_and_doubles_nothing(mongo, fault):
    result = await mongo.store(*numbered(3), receivers={signals.spider_opened: lambda: mongo.fail(1, **fault)})
    assert (mongo.values("number"), mongo.stat(result, "outages"), result.crawler.failed) == ([0, 1, 2], 1, False)


async def test_an_error_that_will_not_pass_stops_the_crawl_at_once(mongo, caplog):
    receivers = {signals.spider_opened: lambda: mongo.fail(1, errorCode=13)}
    result = await mongo.store(*numbered(999), ITEMSTORE_BATCH_SIZE=2, receivers=receivers)
    assert (result.reason, mongo.read(), mongo.stat(result, "outages")) == ("storage_error", {}, None)
    assert "cannot be written to" in logged(caplog, "ERROR")[0]


async def test_what_would_fail_later_is_refused_at_the_start(mongo):
    mongo.database.command("createUser", "reader", pwd="x", roles=["read"])
    for settings, cause in [
        ({mongo.setting: mongo.server.url}, "names no database"),
        ({mongo.setting: f"{mongo.server.url}/shop"}, r"add \?authSource=admin"),
        ({mongo.setting: f"{mongo.server.address.replace('//', '//reader:x@')}/{mongo.name}"}, "not authorized"),
        ({"ITEMSTORE_COLLECTION": "a$b"}, r"must not contain '\$'"),
    ]:
        with pytest.raises(StorageError, match=cause):
            await mongo.store(**settings)


def files_in(mongo, name="fs"):
    """Give each stored file's name and content, and check that no chunk is left over."""
    files = list(GridFSBucket(mongo.database, name).find())
    assert set(mongo.database[f"{name}.chunks"].distinct("files_id")) == {file._id for file in files}
    return sorted((file.filename, file.read()) for file in files)


async def test_gridfs_gets_each_file_once_and_its_item_is_not_doubled_by_the_new_status(mongo):
    for status, expires in (("downloaded", 90), ("uptodate", 90), ("downloaded", 0)):
        items = titled("a/thé.txt", "$b.c", "../out")
        result = await download(mongo.url, *items, pipeline=ByTitle, FILES_EXPIRES=expires, **mongo.settings)
        assert files_in(mongo) == [("$b.c", b"1"), ("a/thé.txt", b"0")]
        assert (column(result, "status"), len(mongo.read())) == ([status] * 2, 3)
        assert set(column(result, "checksum")) == {md5(b"0").hexdigest(), md5(b"1").hexdigest()}
    assert mongo.database.fs.files.find_one({"filename": "a/thé.txt"})["metadata"]["contentType"] == "text/plain"


async def test_images_go_to_a_bucket_of_their_own_with_their_sizes(mongo, site):
    Image.new("RGB", (40, 20)).save(image := io.BytesIO(), "PNG")
    site["/a"] = Page(image.getvalue())
    settings = {"IMAGES_STORE": mongo.url.replace("?", ".images?"), "IMAGES_THUMBS": {"small": (10, 10)}}
    await download(None, {"image_urls": [site / "a"]}, pipeline=ImagesPipeline, **settings)
    assert [name.rpartition("/")[0] for name, _ in files_in(mongo, "images")] == ["full", "thumbs/small"]
    kept = [file["metadata"] for file in mongo.database.images.files.find(sort=[("filename", 1)])]
    assert [(each["width"], each["contentType"]) for each in kept] == [(40, "image/jpeg"), (10, "image/jpeg")]


async def test_an_upload_that_breaks_off_is_repeated_whole(mongo, site):
    site["/a"] = Page(body := bytes(range(256)) * 4000)
    mongo.fail(1, errorCode=10107, namespace=f"{mongo.name}.fs.files", failCommands=["insert"])  # after the chunks
    result = await download(mongo.url, [site / "a"])
    assert (files_in(mongo), mongo.stat(result, "outages")) == ([(column(result, "path")[0], body)], 1)


async def test_a_job_does_not_count_a_request_as_done_whose_file_is_not_stored(mongo, tmp_path):
    settings = {"JOBDIR": tmp_path / "job", "ITEMSTORE_OUTAGE_TIMEOUT": 0.01, "pipeline": ByTitle}
    mongo.fail("alwaysOn", errorCode=10107, failCommands=["insert"])
    first = await download(mongo.url, *titled("a"), **settings)
    mongo.come_back()
    await download(mongo.url, *titled("a"), **settings)
    assert (first.crawler.failed, files_in(mongo)) == (True, [("a", b"0")])


async def test_gridfs_is_checked_at_the_start_whatever_a_subclass_does_in_open_spider(mongo):
    opened = []

    class Own(FilesPipeline):
        def open_spider(self, spider):
            opened.append(spider.name)

    with pytest.raises(StorageError, match=r"\(from FILES_STORE\): .*authentication"):
        await download(f"{mongo.server.address}/shop", pipeline=Own)
    await download(mongo.url, ["data:,a"], pipeline=Own)
    assert (opened, len(files_in(mongo))) == (["test"], 1)
