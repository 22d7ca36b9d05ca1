"""Servers that are wrong, away or lost, and crawls that are stopped or killed."""

import signal
from urllib.parse import quote

import pytest

from crawlframe import Request, Spider, signals
from crawlframe._internal.waiting import get_reactor
from crawlframe.pipelines.storage.batches import BACKLOG_BATCHES
from crawlframe.pipelines.storage.server import StorageError
from tests.pipelines.databases import PASSWORD, numbered
from tests.pipelines.test_files import logged
from tests.support.cli import refusal
from tests.support.crawling import Follower, Yielder, crawl
from tests.support.jobs import grow_tree
from tests.support.ports import unused_port

LOGIN = quote(PASSWORD, safe="")


@pytest.mark.parametrize(
    ("mistype", "causes"),
    [
        (lambda url: url.replace(LOGIN, "wrongcret"), "Authentication failed|invalid username-password"),
        (lambda url: url.replace(f"root:{LOGIN}@", "").replace(f":{LOGIN}@", ""), "(?i)authenticat"),
        (lambda url: url.replace(LOGIN, PASSWORD), "as %2F"),
        (lambda url: url.partition("://")[2], "must start with"),
        (lambda url: url.replace("127.0.0.1:", "127.0.0.1:x"), "Port"),
        (lambda url: url.replace(url.rpartition(":")[2][:5], str(unused_port())), "Connect(ion refused| call)"),
    ],
    ids=["password", "no login", "unescaped", "no scheme", "bad port", "nobody there"],
)
async def test_a_wrong_url_is_refused_at_the_start_with_the_password_hidden(database, caplog, mistype, causes):
    caplog.set_level("INFO")
    with pytest.raises(StorageError, match=causes) as raised:
        await crawl(Yielder, {database.setting: mistype(database.url)}, outputs=[{}])
    assert str(raised.value).startswith(f"Cannot use {database.title} ")
    assert f"'{database.setting}': " in caplog.text
    assert "cret" not in str(raised.value) + caplog.text


def test_the_command_says_so_in_one_line_and_leaves_the_feed_alone(redis, cli):
    cli.spider("start_urls = ['data:,']", "tea.py")
    cli.write("old.json", "[1]")
    url = redis.url.replace(LOGIN, "wrongcret")
    done = cli("runspider", "tea.py", "-O", "old.json", "-s", f"{redis.setting}={url}")
    assert refusal(done).count("\n") == 1
    assert (":***@127.0.0.1" in refusal(done), "cret" in done.stderr, cli.read("old.json")) == (True, False, "[1]")


async def test_an_outage_holds_the_crawl_up_and_then_it_goes_on(database, caplog, on_log):
    made, made_in_outage = [], []

    class Endless(Spider):
        async def start(self):
            yield Request("data:,")

        def parse(self, response):
            database.go_away()
            for item in numbered(1000):
                made.append(item)
                yield item

    def come_back():
        made_in_outage.append(len(made))
        database.come_back()

    on_log("Waiting for it", lambda: get_reactor().callLater(0.2, come_back))
    result = await crawl(Endless, database.settings | {"ITEMSTORE_BATCH_SIZE": 10, "CONCURRENT_ITEMS": 5})
    assert database.values("number") == list(range(1000))
    assert made_in_outage[0] <= 2 * 10 * BACKLOG_BATCHES + 5
    away, back = logged(caplog, "WARNING")
    assert ("is unavailable" in away, "is back after" in back, "cret" in caplog.text) == (True, True, False)
    assert (result.reason, database.stat(result, "outages"), result.crawler.failed) == ("finished", 1, False)


async def test_a_server_that_is_killed_and_restarted_ends_up_with_every_item(database, on_log):
    def kill(item):
        if item["number"] == 300:
            database.server.kill()

    on_log("Waiting for it", database.server.start)
    result = await database.store(*numbered(600), ITEMSTORE_BATCH_SIZE=10, receivers={signals.item_scraped: kill})
    assert (database.values("number"), database.stat(result, "outages")) == (list(range(600)), 1)


async def test_a_server_that_stays_away_is_given_up(database, caplog):
    settings = {"ITEMSTORE_OUTAGE_TIMEOUT": 0.1, "ITEMSTORE_BATCH_SIZE": 2}
    result = await database.store(*numbered(999), receivers={signals.spider_opened: database.go_away}, **settings)
    assert (result.reason, result.crawler.failed) == ("storage_error", True)
    assert database.stat(result, "unstored") == len(result.items) < 999
    cause, loss = logged(caplog, "ERROR")
    assert "is still unavailable after 0.1 s (ITEMSTORE_OUTAGE_TIMEOUT)" in cause
    assert loss.startswith(f"{len(result.items)} items may not have reached {database.title}")


def read_until(process, text):
    for line in process.stderr:
        if text in line:
            return
    pytest.fail(f"the crawl ended without logging {text!r}")


def test_one_ctrl_c_ends_the_wait_for_the_last_batch(redis, cli):
    cli.spider(
        f"""
        async def start(self):
            import os
            os.kill({redis.server.process.pid}, 9)
            yield {{"n": 1}}
        """,
        "tea.py",
    )
    with cli.start("runspider", "tea.py", "-s", f"{redis.setting}={redis.url}") as process:
        read_until(process, "Waiting for it")
        process.send_signal(signal.SIGINT)
        log = process.communicate(timeout=60)[1]
    assert (process.returncode, "1 items may not have reached Redis" in log, "Traceback" in log) == (1, True, False)


async def test_a_job_that_is_stopped_in_an_outage_loses_nothing(database, site, tmp_path, on_log):
    pages, crawlers = grow_tree(site, 60), []
    settings = database.settings | {"JOBDIR": tmp_path / "job", "JOBDIR_CHECKPOINT_PAGES": 5}

    def scraped(sender):
        crawlers.append(sender)
        if len(crawlers) == 25:
            database.go_away()

    on_log("Waiting for it", lambda: crawlers[0].stop())
    first = await crawl(Follower, settings, receivers={signals.item_scraped: scraped}, start_urls=[site / "0"])
    database.come_back()
    assert (first.crawler.failed, len(database.read()) < 25) == (True, True)
    second = await crawl(Follower, settings, start_urls=[site / "0"])
    assert (database.values("path"), second.crawler.resuming, second.crawler.failed) == (pages, True, False)


def test_a_job_that_is_killed_and_resumed_stores_each_item_once(database, site, cli):
    pages = grow_tree(site, 100)
    cli.spider(
        f"""
        start_urls = [{site / "0"!r}]
        custom_settings = {database.settings!r} | dict(
            JOBDIR="job", JOBDIR_CHECKPOINT_PAGES=10, ITEMSTORE_BATCH_SECONDS=3600, CONCURRENT_REQUESTS=4
        )
        _left = -1

        def parse(self, response):
            import os
            self._left = int(self._left) - 1
            if not self._left:
                os.kill(os.getpid(), 9)
            yield {{"path": "/" + response.url.rpartition("/")[2]}}
            yield from response.follow_all(css="a")
        """,
        "tea.py",
    )
    assert cli("runspider", "tea.py", "-a", "_left=47").returncode == -signal.SIGKILL
    assert 0 < len(database.read("tea")) < 47
    assert cli("runspider", "tea.py").returncode == 0
    assert database.values("path", "tea") == pages
    assert len(site.hits) < 100 + 25


def test_workers_store_each_item_once_though_one_dies_and_a_refused_item_fails_the_command(redis, site, cli):
    pages = grow_tree(site, 60)
    cli.spider(
        f"""
        start_urls = [{site / "0"!r}]
        custom_settings = {redis.settings!r} | dict(ITEMSTORE_BATCH_SECONDS=3600)

        def parse(self, response):
            import os
            path = "/" + response.url.rpartition("/")[2]
            yield {{"path": path}}
            if path == "/5" and not os.path.exists("died"):
                os.mkdir("died")
                os.kill(os.getpid(), 9)
            if path == "/59":
                yield {{"odd": 1j}}
            yield from response.follow_all(css="a")
        """,
        "tea.py",
    )
    done = cli("runspider", "tea.py", "--workers", "2")
    assert (redis.values("path", "tea"), site.paths.count("/5")) == (pages, 2)
    assert (done.returncode, "it holds a value of the type complex" in done.stderr) == (1, True)
