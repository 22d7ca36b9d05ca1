"""The files pipeline in a job."""

import errno
import os
import tempfile
from pathlib import Path

import pytest

from crawlframe import Spider
from crawlframe.http.spool import MAX_BYTES_IN_MEMORY
from crawlframe.jobs.report import read_report
from crawlframe.pipelines.stores import FSFilesStore
from tests.support.jobs import read_items
from tests.support.servers import redis_server, redis_servers
from tests.support.site import Page, links

__all__ = ["redis_server", "redis_servers"]

FILES = {"ITEM_PIPELINES": {"crawlframe.pipelines.files.FilesPipeline": 1}, "FILES_STORE": "files"}


class Downloads(Spider):
    def parse(self, response):
        yield from response.follow_all(css="a", callback=self.page)

    def page(self, response):
        if response.url not in self.state.setdefault("seen", set()):
            self.state["seen"].add(response.url)
            yield {"file_urls": [response.urljoin(response.text)]}


@pytest.fixture
def shop(site):
    site["/"] = links("a", "b", "c", "d")
    for page, file in zip("abcd", ("small", "large", "large", "gone"), strict=True):
        site[f"/{page}"] = Page(file)
    site["/small"], site["/large"], site["/gone"] = Page("x"), Page("x" * 1000), Page("", 404)
    return site


@pytest.mark.parametrize("full", ["store", "temporary folder"])
async def test_a_file_that_could_not_be_stored_comes_with_the_next_run(jobs, shop, monkeypatch, full):
    shop["/large"] = Page("x" * (MAX_BYTES_IN_MEMORY + 500_000))
    persist, make_file = FSFilesStore.persist_file, tempfile.TemporaryFile

    def refuse(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    def persist_if_small(store, path, buf, info):
        return (persist if len(buf.getvalue()) < 100 else refuse)(store, path, buf, info)

    with monkeypatch.context() as patch:
        if full == "store":
            patch.setattr(FSFilesStore, "persist_file", persist_if_small)
        else:
            patch.setattr("tempfile.TemporaryFile", lambda dir=None: make_file(dir=dir) if dir else refuse())
        first = await jobs.run(Downloads, FILES, start_urls=[shop.url])
    assert (first.crawler.ending.exit_status, read_report("job").status.state, len(read_items())) == (1, "stopped", 2)
    second = await jobs.run(Downloads, FILES, start_urls=[shop.url])
    assert (second.crawler.ending.exit_status, second.stats["file_error_count"]) == (0, 1)
    assert sorted(len(item["files"]) for item in read_items()) == [0, 1, 1, 1]
    assert (read_report("job").status.state, shop.paths.count("/gone")) == ("finished", 1)


@pytest.mark.parametrize("in_job", [False, True])
async def test_a_job_has_each_file_on_the_disk_before_it_has_its_name(jobs, shop, monkeypatch, in_job):
    synced, sync = {}, os.fsync

    def note(descriptor):
        synced[os.fstat(descriptor).st_ino] = {each.stat().st_ino for each in Path("files").glob("full/[!.]*")}
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", note)

    await jobs.run(Downloads, FILES | {"JOBDIR": "job" if in_job else None}, start_urls=[shop.url], state={})
    files = [each.stat().st_ino for each in Path("files/full").iterdir()]
    assert [file in synced and file not in synced[file] for file in files] == [in_job] * 2


@pytest.mark.parametrize(("store", "workers"), [("job", "2"), ("redis", "1"), ("redis", "2")])
def test_with_several_processes_a_file_that_could_not_be_stored_comes_with_the_next_run(
    cli, shop, redis_server, store, workers
):
    kept = {"JOBDIR": "job"} if store == "job" else {"FRONTIER_URL": redis_server.url, "FRONTIER_SHARDS": 3}
    body = f"""
        start_urls = [{shop.url!r}]
        custom_settings = {FILES | kept}

        def __init__(self, _disk="", **arguments):
            from crawlframe.pipelines.files import FilesPipeline, FSFilesStore

            super().__init__(**arguments)
            FilesPipeline.runs_in_workers = True
            if _disk == "full":
                FSFilesStore.persist_file = lambda *args: open("no/such/folder")

        def parse(self, response):
            yield from response.follow_all(css="a", callback=self.page)

        def page(self, response):
            yield dict(file_urls=[response.urljoin(response.text)])
    """
    cli.spider(body, "tea.py")
    command = "runspider", "tea.py", "--workers", workers, "-o", "a.jsonl"
    assert (cli(*command, "-a", "_disk=full").returncode, len(read_items(cli.folder / "a.jsonl"))) == (1, 1)
    assert cli(*command).returncode == 0
    assert sorted(len(item["files"]) for item in read_items(cli.folder / "a.jsonl")) == [0, 1, 1, 1]


def test_in_redis_a_page_whose_file_could_not_be_stored_comes_again_after_a_kill(cli, shop, redis_server):
    body = f"""
        start_urls = [{shop / "a"!r}]
        custom_settings = {FILES | {"FRONTIER_URL": redis_server.url, "FRONTIER_LEASE_SECONDS": 1}}

        def parse(self, response):
            import os, signal
            from crawlframe.pipelines.files import FSFilesStore

            if hasattr(self, "_full"):
                FSFilesStore.persist_file = lambda *args: open("no/such/folder")
                self.crawler.engine.stop_async = lambda *args: os.kill(os.getpid(), signal.SIGKILL)
            yield dict(file_urls=[response.urljoin(response.text)])
    """
    cli.spider(body, "tea.py")
    command = "runspider", "tea.py", "-o", "a.jsonl"
    assert [cli(*command, "-a", "_full=yes").returncode, cli(*command).returncode] == [-9, 0]
    assert [len(item["files"]) for item in read_items(cli.folder / "a.jsonl")] == [1]


def test_in_redis_an_item_of_start_whose_file_could_not_be_stored_comes_with_the_next_run(cli, shop, redis_server):
    body = f"""
        custom_settings = {FILES | {"FRONTIER_URL": redis_server.url}}

        async def start(self):
            from crawlframe.pipelines.files import FSFilesStore

            if hasattr(self, "_full"):
                FSFilesStore.persist_file = lambda *args: open("no/such/folder")
            yield dict(file_urls=[])
            yield dict(file_urls=[{shop / "small"!r}])
    """
    cli.spider(body, "tea.py")
    command = "runspider", "tea.py", "-o", "a.jsonl"
    assert [cli(*command, "-a", "_full=yes").returncode, cli(*command).returncode] == [1, 0]
    assert [len(item["files"]) for item in read_items(cli.folder / "a.jsonl")] == [0, 1]
