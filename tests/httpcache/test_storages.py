"""What is stored comes back whole, or not at all."""

import os
import pickle
import shutil
import signal
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawlframe import Request, Spider
from crawlframe.extensions.httpcache import database, filesystem
from crawlframe.http import HtmlResponse, TextResponse
from crawlframe.utils.misc import load_object
from crawlframe.utils.test import get_crawler
from tests.httpcache.conftest import DBM, STORAGES, counts

STORED = Path(__file__).parent / "stored"
URL = "http://shop.example/"


@contextmanager
def opened(cache):
    """Give the storage of these settings, and a spider."""
    crawler = get_crawler(Spider, cache)
    spider = Spider.from_crawler(crawler, name="test")
    storage = load_object(crawler.settings["HTTPCACHE_STORAGE"])(crawler.settings)
    storage.open_spider(spider)
    try:
        yield storage, spider
    finally:
        storage.close_spider(spider)


def only_entry(cache):
    (entry,) = Path(cache["HTTPCACHE_DIR"]).glob("test/*/*")
    return entry


@pytest.mark.parametrize("kind", STORAGES)
@pytest.mark.parametrize("recorder", ["format-1", "scrapy-2.19"])
async def test_stored_caches_are_replayed(run, cache, recorder, kind):
    shutil.copytree(STORED / recorder, cache["HTTPCACHE_DIR"])
    result = await run(
        "http://127.0.0.1:18765/", spider={"name": kind}, HTTPCACHE_IGNORE_MISSING=True, **STORAGES[kind]
    )
    response = result.response
    assert (type(response), response.url, response.text) == (HtmlResponse, "http://127.0.0.1:18765/tea", "<p>thé</p>")
    assert (response.headers.getlist("Set-Cookie"), str(response.ip_address)) == ([b"a=1", b"b=2"], "127.0.0.1")
    assert counts(result) == {"hit": 2}


async def test_an_entry_names_its_class_by_a_path_that_scrapy_has_too(site, run, cache):
    site["/"] = "<p>tea</p>"
    await run(site / "")
    assert pickle.loads((only_entry(cache) / "response_data").read_bytes())["_class"] == "scrapy.http.HtmlResponse"


async def test_an_entry_of_an_older_scrapy_is_replayed(run, cache):
    shutil.copytree(STORED / "scrapy-2.19", cache["HTTPCACHE_DIR"])
    for path in Path(cache["HTTPCACHE_DIR"]).glob("files/*/*/response_data"):
        path.unlink()
    result = await run("http://127.0.0.1:18765/", spider={"name": "files"}, HTTPCACHE_IGNORE_MISSING=True)
    assert result.response.css("p::text").get() == "thé"


@pytest.mark.parametrize("packed", [False, True])
async def test_entries_outlive_a_change_of_the_gzip_setting(site, run, cache, packed):
    site["/"] = "tea"
    await run(site / "", HTTPCACHE_GZIP=packed)
    assert ((only_entry(cache) / "response_body").read_bytes() != b"tea") is packed
    assert counts(await run(site / "", HTTPCACHE_GZIP=not packed)) == {"hit": 1}


class Rendered(TextResponse):
    attributes = (*TextResponse.attributes, "screenshot")

    def __init__(self, *args, screenshot=None, **kwargs):
        super().__init__(*args, **kwargs)
        self.screenshot = screenshot


def test_any_response_comes_back_as_it_was(cache, each_storage):
    values = st.lists(st.binary() | st.just(b"a\r\nSet-Cookie: b"), max_size=2)

    @settings(max_examples=40)
    @given(st.integers(100, 999), st.dictionaries(st.binary(), values), st.binary())
    def check(status, headers, body):
        response = Rendered(URL + "moved", status, headers, body, ["slow"], encoding="cp1251", screenshot=b"png")
        storage.store_response(spider, Request(URL), response)
        assert storage.retrieve_response(spider, Request(URL)).to_dict() == response.to_dict()

    with opened(cache) as (storage, spider):
        check()


async def test_an_entry_expires(site, run, each_storage, monkeypatch):
    site["/"] = ["old", "new"]
    with monkeypatch.context() as patch:
        for module in (database, filesystem):
            patch.setattr(module, "time", lambda: time.time() - 1000)
        await run(site / "")
    texts = [(await run(site / "", HTTPCACHE_EXPIRATION_SECS=limit)).response.text for limit in (0, 2000, 500, 500)]
    assert (texts, len(site.hits)) == (["old", "old", "new", "new"], 2)


def change_in_dbm(cache, change):
    with closing(sqlite3.connect(Path(cache["HTTPCACHE_DIR"], "test.db"))) as db, db:
        ((key, value),) = [row for row in db.execute("SELECT * FROM Dict") if row[0].endswith(b"_data")]
        db.execute("UPDATE Dict SET value = ? WHERE key = ?", (change(value), key))


def change_file(name):
    def apply(cache, change):
        path = only_entry(cache) / name
        path.write_bytes(change(path.read_bytes()))

    return apply


@pytest.mark.parametrize(
    ("kind", "apply", "change"),
    [
        ("files", change_file("response_body"), lambda body: body[:-1]),
        ("files", change_file("response_headers"), lambda headers: b""),
        ("files", change_file("pickled_meta"), lambda meta: meta[:20]),
        ("files", lambda cache, _: (only_entry(cache) / "response_data").unlink(), None),
        ("gzip", change_file("response_body"), lambda body: body[:-5]),
        ("dbm", change_in_dbm, lambda value: value[:50]),
        ("dbm", change_in_dbm, lambda value: value.replace(b"old", b"odd")),
    ],
)
async def test_a_damaged_entry_is_a_warned_miss_and_is_replaced(site, run, cache, caplog, kind, apply, change):
    cache.update(STORAGES[kind])
    site["/"] = ["old", "new"]
    await run(site / "")
    apply(cache, change)
    result = await run(site / "")
    assert (result.response.text, counts(result)) == (
        "new",
        {"retrieve_error": 1, "miss": 1, "firsthand": 1, "store": 1},
    )
    (warning,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert cache["HTTPCACHE_DIR"] in warning
    assert " is damaged" in warning
    assert counts(await run(site / "")) == {"hit": 1}


@pytest.mark.parametrize(
    ("kind", "apply", "change"),
    [
        ("files", change_file("pickled_meta"), lambda meta: pickle.dumps({"format": 2})),
        ("dbm", change_in_dbm, lambda value: value.replace(b"\1crawlframe", b"\2crawlframe")),
    ],
)
async def test_an_entry_of_a_newer_format_is_named_and_left_alone(site, run, cache, caplog, kind, apply, change):
    cache.update(STORAGES[kind])
    site["/"] = ["old", "new"]
    await run(site / "")
    apply(cache, change)
    for _ in range(2):
        caplog.clear()
        result = await run(site / "")
        assert (result.response.text, counts(result)["retrieve_error"], counts(result)["store_error"]) == ("new", 1, 1)
        assert "has the cache format 2, and this crawlframe knows formats up to 1" in caplog.text


async def test_a_database_that_does_not_open_stops_the_crawl_before_any_traffic(site, run, cache, caplog):
    os.mkdir(cache["HTTPCACHE_DIR"])
    Path(cache["HTTPCACHE_DIR"], "test.db").write_text("not a database")
    result = await run(site / "", **DBM)
    assert (result.reason, result.crawler.failed, site.hits) == ("httpcache_error", True, [])
    assert "test.db does not open as a database" in caplog.text


async def test_a_named_dbm_module_is_used(site, run, cache):
    site["/"] = "tea"
    results = [await run(site / "", HTTPCACHE_DBM_MODULE="dbm.dumb", **DBM) for _ in range(2)]
    assert (counts(results[1]), Path(cache["HTTPCACHE_DIR"], "test.db.dat").exists()) == ({"hit": 1}, True)


@pytest.mark.parametrize("kind", ["files", "dbm"])
def test_a_full_disk_loses_no_response_and_leaves_no_part_of_one(cli, site, cache, kind):
    site["/big"], site["/small"] = "x" * 500_000, "tea"
    cli.spider(
        f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        custom_settings = {cache | STORAGES[kind]!r}
        start_urls = {[site / "big", site / "small"]!r}

        def parse(self, response):
            print(len(response.body), *response.flags)
        """,
        "tea.py",
    )
    first, second = cli("runspider", "tea.py"), cli("runspider", "tea.py")
    assert (sorted(first.stdout.splitlines()), first.returncode) == (["3", "500000"], 0)
    assert f"WARNING: Cannot keep <200 {site / 'big'}> in the cache" in first.stderr
    assert sorted(second.stdout.splitlines()) == ["3 cached", "500000"]
    assert "retrieve_error" not in second.stderr
    assert list(Path(cache["HTTPCACHE_DIR"]).glob(".staging/*")) == []


WRITER = """
import os, signal, sys
from crawlframe import Request, Spider
from crawlframe.crawler import Crawler
from crawlframe.http import Response
from crawlframe.utils.misc import load_object
from crawlframe.utils.request import RequestFingerprinter

def write(step):
    '''Store an entry twice, and be killed before that call of a built-in function.'''
    crawler = Crawler(Spider, {settings!r} | {{"HTTPCACHE_DIR": os.path.abspath(str(step))}})
    crawler.request_fingerprinter = RequestFingerprinter(crawler)
    spider = Spider.from_crawler(crawler, name="test")
    storage = load_object(crawler.settings["HTTPCACHE_STORAGE"])(crawler.settings)
    storage.open_spider(spider)
    steps = iter(range(10**6))
    changes = {{"open", "write", "__exit__", "mkdir", "rename", "unlink", "rmdir", "execute"}}

    def count(frame, event, function):
        if event == "c_call" and function.__name__ in changes and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(count)
    for word in (b"old", b"newer"):
        storage.store_response(spider, Request({url!r}), Response({url!r}, headers={{"Word": word}}, body=word * 9999))
    os._exit(0)

for step in range(500):
    if os.fork() == 0:
        write(step)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    print(status, flush=True)
    if status != -signal.SIGKILL:
        break
"""


@pytest.mark.parametrize("kind", ["files", "dbm"])
def test_a_kill_at_any_step_of_a_write_leaves_a_whole_entry_or_none(cli, cache, kind):
    cli.write("writer.py", WRITER.format(settings=STORAGES[kind], url=URL))
    *killed, last = map(int, cli.python("writer.py").stdout.split())
    assert (set(killed), last) == ({-signal.SIGKILL}, 0)
    words = []
    for step in range(len(killed) + 1):
        with opened(STORAGES[kind] | {"HTTPCACHE_DIR": str(cli.folder / str(step))}) as (storage, spider):
            response = storage.retrieve_response(spider, Request(URL))
        words.append(response and response.headers["Word"])
        assert response is None or response.body == words[-1] * 9999
    order = [None, b"old", b"newer"]
    assert (words, set(words)) == (sorted(words, key=order.index), set(order))


def test_what_a_killed_write_left_behind_is_cleared_once_it_is_old(cache):
    staging = Path(cache["HTTPCACHE_DIR"], ".staging")
    for name in ("old", "young"):
        (staging / name).mkdir(parents=True)
    os.utime(staging / "old", (0, 0))
    with opened(cache):
        assert os.listdir(staging) == ["young"]
