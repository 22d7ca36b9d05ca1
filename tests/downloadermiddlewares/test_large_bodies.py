"""Bodies that are saved to a file, or are too large for memory."""

import copy
import errno
import gc
import gzip
import hashlib
import io
import itertools
import os
import pickle
import tempfile
import tracemalloc
from contextlib import contextmanager

import pytest
from twisted.internet.task import Clock

from crawlframe import Request, Spider
from crawlframe.compat import SCRAPY_DEFAULTS
from crawlframe.core.client.deadlines import Deadlines
from crawlframe.core.client.transfer import Transfer, TransferRules
from crawlframe.exceptions import DownloadCancelledError, DownloadFailedError, DownloadTimeoutError, IgnoreRequest
from crawlframe.http import HtmlResponse
from crawlframe.http.spool import MAX_BYTES_IN_MEMORY
from crawlframe.pipelines.files import FilesPipeline
from crawlframe.utils.test import get_crawler
from tests.support import crawling
from tests.support.clients import fetch
from tests.support.site import Page, Raw, redirect
from tests.support.storage import contents_of

__all__ = ["fetch"]

MIB = 1024 * 1024
BLOCK = bytes(range(256)) * 4096
BLOCKS = 3 * MAX_BYTES_IN_MEMORY // MIB


def large(blocks=BLOCKS, block=BLOCK, headers=b"Content-Type: text/html\r\n"):
    head = b"HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n" % (headers, blocks * len(block))
    return Raw(lambda: itertools.chain([head], itertools.repeat(block, blocks)))


def saving(url, target, **options):
    return Request(url, meta={"download_to": str(target)}, **options)


@contextmanager
def in_bounded_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 2 * MAX_BYTES_IN_MEMORY
    finally:
        tracemalloc.stop()


async def test_a_large_download_goes_to_its_file_in_bounded_memory(fetch, site, tmp_path, caplog):
    site["/"] = large()
    await fetch(site / "imports")
    with in_bounded_memory():
        response = (await fetch(saving(site.url, tmp_path / "new/big"), DOWNLOAD_WARNSIZE=MIB)).response
    assert (response.body, response.flags, type(response)) == (BLOCK * BLOCKS, ["saved"], HtmlResponse)
    assert contents_of(tmp_path) == {"new/big": BLOCK * BLOCKS}
    assert "DOWNLOAD_WARNSIZE" not in caplog.text


async def test_it_is_unpacked_on_the_way(site, tmp_path):
    site["/"] = large(block=gzip.compress(BLOCK, 0), headers=b"Content-Encoding: gzip\r\n")
    with in_bounded_memory():
        await crawling.fetch(saving(site.url, tmp_path / "big"))
    assert contents_of(tmp_path) == {"big": BLOCK * BLOCKS}


async def test_only_the_final_whole_reply_takes_the_files_place(site, tmp_path):
    site["/moved"], site["/new"] = [Page("busy", 503), redirect("/new")], "new"
    site["/cut"] = Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nne", close=True)
    for name in ("moved", "cut", "missing", "new"):
        (tmp_path / name).write_text("old")
    requests = [saving(site / name, tmp_path / name) for name in ("moved", "cut", "missing")]
    requests += [saving(site / "new", tmp_path / "new", method="HEAD"), saving("data:,tea", tmp_path / "data")]
    result = await crawling.fetch(*requests, HTTPERROR_ALLOW_ALL=True)
    assert contents_of(tmp_path) == {"moved": b"new", "cut": b"old", "missing": b"old", "new": b"old", "data": b"tea"}
    assert [response.flags for response in result.responses] == [["saved"], [], [], ["saved"]]


async def test_a_later_page_with_a_copy_of_the_meta_is_not_saved_over_the_file(site, tmp_path, caplog):
    site["/file"], site["/next"] = ["damaged", "whole"], "next"

    class Careless(Spider):
        async def start(self):
            yield saving(site / "file", tmp_path / "file")

        def parse(self, response):
            yield {"text": response.text}
            if response.text == "damaged":
                yield response.request.replace(dont_filter=True)
            elif response.text == "whole":
                yield response.follow("/next", meta=response.meta)

    assert [item["text"] for item in (await crawling.crawl(Careless)).items] == ["damaged", "whole", "next"]
    assert contents_of(tmp_path) == {"file": b"whole"}
    assert f"is not saved over {tmp_path / 'file'}" in caplog.text


@pytest.mark.parametrize("coding", ["identity", "gzip"])
async def test_a_scrapy_project_keeps_its_own_use_of_the_meta_key(site, tmp_path, coding):
    body = BLOCK * 9
    site["/"] = Page(gzip.compress(body, 1) if coding == "gzip" else body, headers={"Content-Encoding": coding})
    assert (await crawling.fetch(saving(site.url, tmp_path), **SCRAPY_DEFAULTS)).response.body == body
    assert contents_of(tmp_path) == {}


async def test_an_answer_from_the_cache_is_saved_too(site, tmp_path):
    site["/"], cache = large(9), {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache")}
    for name in "ab":
        await crawling.fetch(saving(site.url, tmp_path / "out" / name), **cache)
    assert (contents_of(tmp_path / "out"), len(site.hits)) == (dict.fromkeys("ab", BLOCK * 9), 1)


@pytest.mark.parametrize("page", ["tea", large()], ids=["small", "large"])
async def test_a_place_that_cannot_be_written_is_named(site, tmp_path, page):
    site["/"] = page
    (tmp_path / "file").touch()
    error = (await crawling.fetch(saving(site.url, tmp_path / "file/in"))).error
    assert isinstance(error, DownloadCancelledError)
    assert str(tmp_path / "file") in str(error)


async def test_what_is_not_the_path_of_a_file_is_refused(tmp_path):
    targets = [True, tmp_path, f"{tmp_path}/new/", f"{tmp_path}/a\0"]
    result = await crawling.fetch(
        *(Request("data:,tea", meta={"download_to": each}, dont_filter=True) for each in targets)
    )
    assert ["download_to must be the path of a file" in str(error) for error in result.errors] == [True] * 4
    assert contents_of(tmp_path) == {}


async def test_a_link_is_followed_and_a_pipe_is_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to("file")
    os.mkfifo(tmp_path / "pipe")
    result = await crawling.fetch(saving("data:,tea", tmp_path / "link"), saving("data:,jam", tmp_path / "pipe"))
    assert ((tmp_path / "file").read_text(), (tmp_path / "pipe").is_fifo()) == ("tea", True)
    assert "download_to must be the path of a file" in str(result.errors[0])


async def test_a_full_disk_is_named(site, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: Full())
    site["/"] = large()
    assert "(TMPDIR): [Errno 28] No space" in str((await crawling.fetch(site.url)).error)


async def test_a_download_to_a_file_times_out_only_when_it_slows_down(tmp_path):
    clock, transfer = Clock(), Transfer(saving("http://shop.test/", tmp_path / "a"), TransferRules(get_crawler()))
    Deadlines(clock).add(transfer, 10)
    for piece in (BLOCK, BLOCK, BLOCK[1:]):
        assert not transfer.outcome.done
        transfer.got_body(piece)
        clock.advance(10)
    with pytest.raises(DownloadTimeoutError):
        await transfer.outcome


async def test_a_large_page_is_read_like_any_other(fetch, site):
    site["/"] = Page(b"<!--" + b" " * 9_000_000 + "--><p>thé".encode())
    response = (await fetch(site.url)).response
    assert (type(response), response.css("p::text").get()) == (HtmlResponse, "thé")
    assert response.open_body().read() == response.replace().body == site.pages["/"].body


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda response: pickle.loads(pickle.dumps(response))])
async def test_a_large_response_can_be_pickled_and_copied(site, twin_of):
    site["/"] = large(9)
    response = (await crawling.fetch(site.url)).response
    response.request = None
    assert twin_of(response).body == response.body == BLOCK * 9


@pytest.fixture
def temporary_files(monkeypatch):
    """Lists the files of large bodies, of which a few bytes now make one. The collector does not run by itself."""
    files, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: files.append(make(dir=dir)) or files[-1])
    monkeypatch.setattr("crawlframe.http.spool.MAX_BYTES_IN_MEMORY", 10)
    gc.collect()
    gc.disable()
    yield files
    gc.enable()


async def test_the_files_of_failed_responses_do_not_pile_up(site, temporary_files):
    site.default = Page(gzip.compress(b"there is no such page"), 404, {"Content-Encoding": "gzip"})
    await crawling.crawl(crawling.Yielder, outputs=(Request(site / str(number)) for number in range(50)))
    assert len(temporary_files) == 50
    assert all(file.closed for file in temporary_files)


async def test_a_bombs_file_is_gone_while_its_failure_is_still_kept(site, temporary_files):
    site["/"] = Page(gzip.compress(bytes(MIB)), headers={"Content-Encoding": "gzip"})
    assert "DOWNLOAD_MAXSIZE" in str(error := (await crawling.fetch(site.url, DOWNLOAD_MAXSIZE=MIB // 2)).error)
    assert (error.is_failure, [file.closed for file in temporary_files]) == (True, [True])


async def test_an_endless_body_is_refused_in_bounded_memory(site):
    site["/"] = Raw(lambda: itertools.chain([b"HTTP/1.1 200 OK\r\n\r\n"], itertools.repeat(BLOCK)))
    with in_bounded_memory():
        assert "DOWNLOAD_MAXSIZE" in str((await crawling.fetch(site.url, DOWNLOAD_MAXSIZE=BLOCKS * MIB)).error)


def stacked(data, layers):
    for _ in range(layers):
        data = gzip.compress(data)
    return data


@pytest.mark.parametrize(
    ("body", "layers", "error", "limit"),
    [
        (lambda: stacked(gzip.compress(bytes(MIB)) * 2000, 2), 3, IgnoreRequest, "DOWNLOAD_MAXSIZE"),
        (lambda: stacked(b"tea", 6), 6, DownloadFailedError, "limit of 5"),
        (lambda: stacked(gzip.compress(b"") * 100_000, 1), 2, DownloadFailedError, "limit of 1000 empty members"),
    ],
    ids=["stacked", "too many layers", "empty members"],
)
async def test_a_bomb_is_refused_in_bounded_memory(site, body, layers, error, limit):
    site["/"] = Page(body(), headers={"Content-Encoding": ", ".join(["gzip"] * layers)})
    with in_bounded_memory():
        result = await crawling.fetch(site.url, DOWNLOAD_MAXSIZE=BLOCKS * MIB, RETRY_ENABLED=False)
    assert isinstance(result.error, error)
    assert limit in str(result.error)


async def store(site, folder, pipeline):
    settings = {"ITEM_PIPELINES": {pipeline: 1}, "FILES_STORE": folder}
    return (await crawling.crawl(crawling.Yielder, settings, outputs=[{"file_urls": [site.url]}])).items[0]["files"][0]


async def test_the_files_pipeline_stores_a_large_file_in_bounded_memory(site, tmp_path):
    site["/"] = large()
    with in_bounded_memory():
        file = await store(site, tmp_path, FilesPipeline)
    assert contents_of(tmp_path) == {file["path"]: BLOCK * BLOCKS}
    assert file["checksum"] == hashlib.md5(BLOCK * BLOCKS).hexdigest()


async def test_a_subclass_and_its_store_can_still_ask_for_all_the_bytes(site, tmp_path):
    kept = {}

    class Store:
        def __init__(self, uri):
            pass

        def stat_file(self, path, info):
            return {}

        def persist_file(self, path, buf, info, meta=None, headers=None):
            kept[path] = buf.getvalue()

    class Own(FilesPipeline):
        STORE_SCHEMES = {"": Store}

        async def file_downloaded(self, response, request, info, *, item=None):
            checksum = await super().file_downloaded(response, request, info, item=item)
            kept["body"] = response.body
            return checksum

    site["/"] = large(9)
    file = await store(site, tmp_path, Own)
    assert kept == {file["path"]: BLOCK * 9, "body": BLOCK * 9}
