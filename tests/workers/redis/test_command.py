"""`crawlframe job redis://…`."""

import io
import os

import pytest
from twisted.internet.threads import deferToThread

from crawlframe.cmdline import execute
from tests.support.cli import refusal
from tests.support.crawling import Follower
from tests.support.fleet import totals, until
from tests.support.site import Page, links


@pytest.fixture
def job(fleet, capsys):
    """Runs the command on a thread, since it has an event loop of its own. Gives its status and what it printed."""

    def run(*args):
        with pytest.raises(SystemExit) as exit:
            execute(["crawlframe", "job", *args])
        return exit.value.code, "".join(capsys.readouterr())

    return lambda *args, target=fleet.url: deferToThread(run, target, *args)


async def test_it_shows_the_queue_the_failures_the_workers_and_the_stats(fleet, site, job):
    site["/"] = links("missing")
    worker = fleet.start(Follower, {"FRONTIER_WAIT": True}, start_urls=[site / ""])
    await until(lambda: worker.stats.get("httperror/response_ignored_count"))
    worker.crawler.stats.set_value("note", "\x1b[2J")
    for _ in range(1000):
        status, text = await job()
        if "note" in text:
            break
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert (status, lines[0]) == (0, "Crawl test: running")
    assert {"127.0.0.1 0 1 1", f"{site / 'missing'} HTTP status 404", "item_scraped_count: 1", r"note: \x1b[2J"} <= {
        *lines
    }
    assert f":{os.getpid()} since" in lines[lines.index("Workers:") + 1]
    await worker.crawler.stop()
    assert (await job())[1].startswith("Crawl test: stopped (shutdown)\n")
    assert await job("--retry-failed") == (0, "Queued 1 failed requests again. Run the crawl to send them.\n")


@pytest.mark.parametrize("shards", [1, 3])
async def test_a_waiting_worker_is_paused_given_urls_and_resumed(fleet, site, job, monkeypatch, caplog, shards):
    site.default = Page("")
    worker = fleet.start(Follower, {"FRONTIER_WAIT": True, "FRONTIER_SHARDS": shards}, start_urls=[site / "a"])
    await until(lambda: worker.items)
    assert await job("--pause") == (0, "Paused the crawl test.\n")
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{site / 'b'}\n\n{site / 'c'}\n"))
    assert await job("--add", site / "a", "-") == (0, "Queued 3 URLs.\n")
    await until(lambda: "The crawl is paused" in caplog.text)
    survey = await fleet.survey()
    assert (survey.state, totals(survey)["queued"], site.paths) == ("paused", 3, ["/a"])
    status, text = await job("--clear")
    assert (status, "still has workers" in text) == (1, True)
    assert await job("--resume") == (0, "Resumed the crawl test.\n")
    await until(lambda: len(worker.items) == 4)
    await worker.crawler.stop()
    assert fleet.paths == ["/a", "/a", "/b", "/c"]


async def test_urls_that_are_added_to_a_finished_crawl_resume_it(fleet, site, job):
    site.default = Page("")
    await fleet.run(Follower, start_urls=[site / "a"])
    await job("--add", site / "b")
    await fleet.run(Follower, start_urls=[site / "a"])
    assert fleet.paths == ["/a", "/b"]


async def test_clear_removes_one_crawl_and_nothing_else(fleet, redis_server, job):
    redis_server.client.set("mine", 1)
    await fleet.run(Follower, name="tea", start_urls=["data:,/1/2/3"])
    before = set(redis_server.client.keys())
    await fleet.run(Follower, {"FRONTIER_SHARDS": 2}, name="coffee", start_urls=["data:,/1/2/3"])
    assert "several crawls. Name one after the URL: coffee, tea" in (await job("--clear"))[1]
    assert "Did you mean coffee?" in (await job("cofee", "--clear"))[1]
    assert await job("coffee", "--clear") == (0, "Removed the crawl coffee.\n")
    assert set(redis_server.client.keys()) == before


async def test_bad_input_is_refused(fleet, job):
    assert "has no crawl" in (await job())[1]
    await fleet.run(Follower)
    status, text = await job("--add", "data:,good", "example.com")
    assert (status, "nothing is queued. Missing scheme" in text) == (2, True)
    assert (await fleet.survey()).hosts == {}
    assert "--pause is for a crawl in Redis" in (await job("--pause", target="folder"))[1]


def test_a_crawl_without_the_client_is_refused_in_one_line(cli):
    cli.spider("    __import__('sys').modules['redis.asyncio'] = None", "tea.py")
    assert "[redis]" in refusal(cli("runspider", "tea.py", "-s", "FRONTIER_URL=redis://127.0.0.1:1"))
