"""Requests that fail for good, and the command that shows and retries them."""

import threading
import time

import pytest

from crawlframe import Request, Spider
from crawlframe.jobs.report import read_report, retry_failed
from tests.support.cli import Cli, refusal
from tests.support.crawling import Follower, path_of
from tests.support.jobs import read_items, read_paths
from tests.support.ports import unused_port
from tests.support.site import Page, links, redirect


def reasons():
    return {failure.url.rpartition("/")[2]: failure.reason for failure in read_report("job").failures}


async def test_failures_are_kept_with_their_reason_and_counted_by_host(jobs, site, other_site):
    closed = f"http://127.0.0.1:{unused_port()}/closed"
    site["/"] = links("busy", "missing", "loop", "moved", closed, other_site / "", "http://127.0.0.3/offsite")
    site["/busy"], site["/loop"], site["/moved"], site["/here"] = Page("", 503), redirect("loop"), redirect("here"), ""
    other_site["/"] = ""
    await jobs.run(Follower, start_urls=[site / ""], allowed_domains=["127.0.0.1", "127.0.0.2"])
    found = reasons()
    assert found.pop("closed").startswith("DownloadConnectionRefusedError")
    assert found == {
        "busy": "HTTP status 503",
        "missing": "HTTP status 404",
        "loop": "IgnoreRequest: max redirections reached",
    }
    assert read_report("job").hosts == {"127.0.0.1": {"done": 2, "failed": 4}, "127.0.0.2": {"done": 1}}


async def test_a_retried_request_has_all_its_attempts_again_and_nothing_else_runs(jobs, site):
    site["/"], site["/child"] = links("busy"), ""
    site["/busy"] = [*[Page("", 503)] * 5, links("child", "/")]
    feeds = {"FEEDS": {"items.json": {"overwrite": True}}}
    await jobs.run(Follower, feeds, start_urls=[site / "?start", site / ""])
    site["/?start"] = ""
    assert retry_failed("job") == (2, 0)
    site["/busy"] = [Page("", 503), Page("", 503), links("child")]
    await jobs.run(Follower, feeds, start_urls=[site / "?start", site / ""])
    assert (read_paths("items.json"), reasons()) == (["/", "/?start", "/busy", "/child"], {})


class Brittle(Spider):
    breaks_at = None

    def parse(self, response):
        for number in range(4):
            if number == self.breaks_at:
                raise KeyError("price")
            yield {"path": "twin", "tags": {"a", "b"}}
            yield Request("data:,", self.leaf, dont_filter=True)

    def leaf(self, response):
        yield {"path": "leaf"}


async def test_what_a_callback_yielded_before_it_raised_is_not_doubled(jobs, site):
    site["/page"] = ["", "", Page("", 503), ""]
    for breaks_at, count in ((1, 1), (3, 3), (None, 4)):
        await jobs.run(
            Brittle, {"RESUME_IGNORE_ARGUMENTS": "breaks_at"}, start_urls=[site / "page"], breaks_at=breaks_at
        )
        assert read_paths() == ["leaf"] * count + ["twin"] * count
        assert reasons() == ({"page": "KeyError: 'price'"} if breaks_at else {})
        retry_failed("job")


async def test_an_item_that_a_pipeline_failed_on_comes_with_the_retry(jobs):
    passed = []

    class Flaky:
        def process_item(self, item):
            if item["n"] == 1 and not passed.count("down"):
                passed.append("down")
                raise ConnectionError("database down")
            passed.append(item["n"])
            return item | {"stamp": len(passed)}

    class Three(Spider):
        start_urls = ["data:,/page"]

        def parse(self, response):
            return [{"n": n} for n in range(3)]

    await jobs.run(Three, {"ITEM_PIPELINES": {Flaky: 1}})
    assert reasons() == {"page": "ConnectionError: database down"}
    retry_failed("job")
    await jobs.run(Three, {"ITEM_PIPELINES": {Flaky: 1}})
    assert ([item["n"] for item in read_items()], passed) == ([0, 2, 1], [0, "down", 2, 1])


async def test_an_errback_that_makes_another_request_has_dealt_with_the_failure(jobs, site):
    site["/mirror"] = ""

    class Mirrors(Spider):
        async def start(self):
            yield Request(site / "a", errback=self.elsewhere)
            yield Request(site / "b", errback=self.note)
            yield Request(site / "c", errback=lambda failure: None)

        def elsewhere(self, failure):
            yield Request(site / "mirror")

        def note(self, failure):
            yield {"path": "error"}

        def parse(self, response):
            yield {"path": path_of(response)}

    await jobs.run(Mirrors)
    assert sorted(reasons()) == ["b", "c"]
    assert retry_failed("job") == (1, 1)
    await jobs.run(Mirrors)
    assert read_paths() == ["/mirror", "error"]


SPIDER = """
    def parse(self, response):
        if response.text == "bad":
            raise ValueError("\\x1b[2J on the page")
        yield from response.follow_all(css="a")
"""


def test_the_command_shows_a_job_while_it_runs_and_after(cli, site):
    held = threading.Event()
    site["/"], site["/bad"], site["/slow"] = links("bad", "slow"), "bad", Page("", until=held)
    cli.spider(f"    start_urls = [{site / ''!r}]{SPIDER}", "tea.py")
    command = ["runspider", "tea.py", "--nolog", "-s", "JOBDIR=job", "-s", "JOBDIR_CHECKPOINT_INTERVAL=0.05"]
    with cli.start(*command) as running:
        try:
            site.wait_for_hits(3)
            deadline = time.monotonic() + 30
            while not read_report(str(cli.folder / "job")).failures:
                assert time.monotonic() < deadline, "the failure was never saved"
                time.sleep(0.02)
            shown = cli("job", "job").stdout
            assert shown.startswith("Spider tea: running, last saved 20")
            assert ["127.0.0.1", "1", "1", "1"] in [line.split() for line in shown.splitlines()]
            assert f"{site / 'bad'}  ValueError: \\x1b[2J on the page" in shown
            assert "another crawl is using it" in refusal(cli(*command))
            assert "another crawl is using it" in refusal(cli("job", "job", "--retry-failed"))
        finally:
            running.kill()
    assert cli("job", "job").stdout.startswith("Spider tea: interrupted")
    assert cli("job", "job", "--retry-failed").stdout.startswith("Queued 1 failed requests again")
    site["/bad"] = "good"
    held.set()
    assert cli(*command).returncode == 0
    shown = cli("job", "job").stdout
    assert (shown.startswith("Spider tea: finished"), shown.split()[-4:]) == (True, ["total", "0", "3", "0"])


@pytest.mark.parametrize("flags", [[], ["--retry-failed"]])
def test_the_command_makes_no_job_where_there_is_none(tmp_path, flags):
    assert "nowhere: it does not exist" in refusal(Cli(tmp_path)("job", "nowhere", *flags))
    assert not list(tmp_path.iterdir())
