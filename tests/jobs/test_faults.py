"""Directories that cannot be used, real signals, and a full disk."""

import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from crawlframe import Request, Spider, signals
from crawlframe.dupefilters import RFPDupeFilter
from crawlframe.exceptions import JobError
from crawlframe.frontier.seen import seen_file_content
from crawlframe.jobs.report import read_report, retry_failed
from crawlframe.jobs.store import FORMAT
from tests.support.crawling import Follower
from tests.support.jobs import grow_tree, read_items, read_paths
from tests.support.site import Page


class Named(Spider):
    def parse(self, response):
        yield {"path": "page"}
        yield from response.follow_all(css="a", callback=self.page)

    def page(self, response):
        return self.parse(response)


def change_database(statement):
    with closing(sqlite3.connect("job/job.sqlite", isolation_level=None)) as connection:
        connection.execute(statement)


def overwrite(start, stop):
    change_database("PRAGMA wal_checkpoint(TRUNCATE)")
    content = bytearray(Path("job/job.sqlite").read_bytes())
    content[start:stop] = b"\xff" * (stop - start)
    Path("job/job.sqlite").write_bytes(content)


def empty():
    change_database("PRAGMA wal_checkpoint(TRUNCATE)")
    Path("job/job.sqlite").write_bytes(b"")


class Renamed(Spider):
    def pages(self, response):
        return None


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize(
    ("harm", "spider", "name", "cause"),
    [
        (None, Named, "other", "it belongs to the spider 'test'"),
        (None, Renamed, "test", r"call the method page\(\), which the spider no longer has. Did you mean pages"),
        (lambda: change_database(f"PRAGMA user_version={FORMAT + 1}"), Named, "test", f"it has format {FORMAT + 1}"),
        (lambda: overwrite(0, 50), Named, "test", "job.sqlite is damaged"),
        (lambda: overwrite(8192, 16384), Named, "test", "job.sqlite is damaged"),
        (empty, Named, "test", "job.sqlite is damaged"),
    ],
)
async def test_a_directory_that_does_not_fit_is_refused_and_left_as_it_was(
    jobs, site, killed, harm, spider, name, cause
):
    grow_tree(site, 60)
    if killed:
        await jobs.kill(Named, after=8, start_urls=[site / "0"])
    else:
        await jobs.run(Named, {"CLOSESPIDER_ITEMCOUNT": 1}, start_urls=[site / "0"])
    if harm:
        harm()
    before = jobs.bytes()
    with pytest.raises(JobError, match=f"Cannot use the job directory job: .*{cause}"):
        await jobs.run(spider, name=name)
    assert jobs.bytes() == before


async def test_a_job_of_scrapy_is_not_mistaken_for_a_new_one(jobs):
    Path("job/requests.queue").mkdir(parents=True)
    with pytest.raises(JobError, match="it holds a job of Scrapy's"):
        await jobs.run(Spider)
    assert not jobs.bytes()


class Cargo:
    pass


async def test_a_stored_request_that_cannot_be_read_is_set_aside_until_it_can(jobs, monkeypatch, caplog):
    class Carrier(Spider):
        start_urls = ["data:,"]

        def parse(self, response):
            self.crawler.pause()
            yield Request("data:,next", self.arrive, meta={"cargo": Cargo()})

        def arrive(self, response):
            yield {"path": type(response.meta["cargo"]).__name__}

    await jobs.run(Carrier)
    with monkeypatch.context() as patch:
        patch.delattr(sys.modules[__name__], "Cargo")
        assert (await jobs.run(Carrier)).crawler.failed
    assert "Cargo" in read_report("job").failures[0].reason
    retry_failed("job")
    await jobs.run(Carrier)
    assert read_paths() == ["Cargo"]


async def test_state_that_cannot_be_stored_stops_the_crawl_at_its_last_checkpoint(jobs, site, caplog):
    paths = grow_tree(site, 30)

    class Hoarder(Follower):
        def parse(self, response):
            if response.url.endswith("/2") and not self.crawler.resuming:
                self.state["odd"] = lambda: None
            return super().parse(response)

    result = await jobs.run(Hoarder, {"CONCURRENT_REQUESTS": 1}, start_urls=[site / "0"])
    assert (result.reason, result.crawler.failed) == ("job_error", True)
    assert "Cannot save the job in job: Cannot store spider.state" in caplog.text
    await jobs.run(Hoarder, start_urls=[site / "0"])
    assert read_paths() == paths


async def test_a_directory_that_is_moved_under_a_crawl_stops_it_and_can_be_resumed(jobs, site, caplog):
    paths = grow_tree(site, 60)

    class Mover(Follower):
        def parse(self, response):
            if response.url.endswith("/2") and not self.crawler.resuming:
                Path("job").rename("moved")
            return super().parse(response)

    result = await jobs.run(Mover, start_urls=[site / "0"])
    assert (result.reason, result.crawler.failed) == ("job_error", True)
    assert "job.sqlite was moved or removed" in caplog.text
    await jobs.run(Mover, {"JOBDIR": "moved"}, start_urls=[site / "0"])
    assert read_paths() == paths


SPIDER = """
    def parse(self, response):
        yield {"path": "/" + response.url.rpartition("/")[2], "text": "x" * int(self.width)}
        yield from response.follow_all(css="a")
"""


@pytest.fixture
def command(cli, site):
    cli.spider(f"    start_urls = [{site / '0'!r}]{SPIDER}", "tea.py")
    return ["runspider", "tea.py", "-L", "INFO", "-s", "JOBDIR=job", "-O", "items.json"]


def test_real_signals_lose_and_double_nothing(cli, site, command):
    paths = grow_tree(site, 500)
    for path in paths:
        site[path] = Page(site.pages[path], seconds=0.01)
    for number, status in ((signal.SIGKILL, -9), (signal.SIGINT, 6), (signal.SIGKILL, -9), (signal.SIGTERM, 6)):
        with cli.start(*command, "-a", "width=200") as running:
            site.wait_for_hits(len(site.hits) + 90)
            running.send_signal(number)
            log = running.communicate()[1]
        assert (running.returncode, "Run the same command to resume it" in log) == (status, status == 6)
    assert cli(*command, "-a", "width=200").returncode == 0
    assert read_paths(cli.folder / "items.json") == paths
    assert len(site.hits) <= 500 + 2 * 100


@pytest.mark.parametrize("width", [1, 5000], ids=["in the database", "in the feed"])
def test_a_full_disk_stops_the_crawl_and_it_resumes_once_there_is_room(cli, site, command, width):
    paths = grow_tree(site, 400)
    command += ["-a", f"width={width}", "-s", "JOBDIR_CHECKPOINT_PAGES=16"]

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    full = cli(*command, preexec_fn=limit_files)
    assert (full.returncode, full.stderr.count("Cannot save the job in job")) == (1, 1)
    assert "Traceback" not in full.stderr
    assert 0 < read_report(str(cli.folder / "job")).hosts["127.0.0.1"]["done"] < 400
    assert cli(*command).returncode == 0
    assert read_paths(cli.folder / "items.json") == paths


STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_job_of_each_format_resumes(tmp_path, version):
    """Each folder is what `stored/spider.py` left when it killed itself under that format. Never make one anew."""
    shutil.copytree(STORED / f"format-{version}", tmp_path, dirs_exist_ok=True)
    for arguments in (["job", "job", "--retry-failed"], ["runspider", STORED / "spider.py"]):
        subprocess.run([sys.executable, "-m", "crawlframe", *arguments], cwd=tmp_path, check=True, capture_output=True)
    wanted = [{"n": n, "day": "2020-01-02", "data": '{"n": %d}' % n} for n in range(12)]  # noqa: UP031
    for items in (read_items(tmp_path / "items.json"), [i for p in tmp_path.glob("part-*") for i in read_items(p)]):
        assert sorted(items, key=lambda item: item["n"]) == [{"n": -1}, *wanted]
    assert (tmp_path / "summary.txt").read_text() == "13 items, 12 pages, cookie b'who=me'"


@pytest.mark.parametrize(("folder", "options", "seen"), [("plain", [], range(8)), ("workers", ["--workers", "2"], [])])
def test_a_job_that_the_first_release_wrote_resumes(tmp_path, folder, options, seen):
    """Commit 2039e5a ran `stored/released.py` with `-a shop=tea`, and kept no record of that. Never make one anew."""
    shutil.copytree(STORED / f"2039e5a-{folder}", tmp_path, dirs_exist_ok=True)
    command = [sys.executable, "-m", "crawlframe", "runspider", STORED / "released.py", "-a", "shop=coffee", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, f"{list(seen)}\n"), done.stderr
    wanted = [{"n": n, "got": ["http://shop.test/a", True, f"b[{n}]who=me"]} for n in range(8)]
    assert read_items(tmp_path / "items.json") == read_items(tmp_path / "part-1.jsonl") == wanted


class Unopenable:
    def open_spider(self):
        raise ValueError("no database")


@pytest.mark.parametrize(
    "fault",
    [{"DOWNLOAD_DELAY": -1}, {"SPIDER_MIDDLEWARES": {"no.such.Middleware": 1}}, {"ITEM_PIPELINES": {Unopenable: 1}}],
)
async def test_a_refused_start_leaves_the_folder_as_it_was(jobs, site, fault):
    async def refuse(folder):
        with pytest.raises((ValueError, ImportError)):
            await jobs.run(Follower, fault | {"JOBDIR": folder, "FEEDS": {}}, start_urls=[site.url])

    Path("empty").mkdir()
    for folder in ("empty", "empty/jobs/tea"):
        await refuse(folder)
        assert list(jobs.folder.rglob("*")) == [jobs.folder / "empty"]
    await jobs.run(Follower, start_urls=[site.url])
    before = jobs.bytes()
    await refuse("job")
    assert jobs.bytes() == before


@pytest.mark.parametrize("junk", [b"tea\n", b"\xff\0\n"])
def test_a_damaged_file_of_fingerprints_is_named(tmp_path, junk):
    (tmp_path / "requests.seen").write_bytes(seen_file_content({b"one"}) + junk)
    with pytest.raises(JobError, match=r"requests\.seen is damaged"):
        RFPDupeFilter(str(tmp_path))


async def test_a_queue_that_names_a_missing_request_is_called_damaged(jobs, site, caplog):
    grow_tree(site, 13)
    await jobs.run(Follower, {"CLOSESPIDER_ITEMCOUNT": 1}, start_urls=[site / "0"])
    with closing(sqlite3.connect("job/job.sqlite")) as database, database:
        assert database.execute("UPDATE requests SET number = 999").rowcount
    result = await jobs.run(Follower, start_urls=[site / "0"])
    assert (result.reason, "damaged (a queued request is missing)" in caplog.text) == ("job_error", True)


async def test_an_exception_in_a_receiver_of_item_settled_fails_the_crawl(jobs, site):
    paths = grow_tree(site, 10)

    def store(item):
        if item["path"] == "/3":
            raise OSError("the database is down")

    result = await jobs.run(Follower, receivers={signals.item_settled: store}, start_urls=[site / "0"])
    assert (result.crawler.ending.exit_status, read_paths()) == (1, paths)
