"""The ending as cron meets it: through the command line."""

import json
import os
import signal
import threading

import pytest

from tests.support.cli import refusal
from tests.support.site import Page, links

FAULTY = """
def parse(self, response):
    yield from response.follow_all(css="a")
    if "bad" in response.url:
        self.price(response)
    yield {"url": response.url}

def price(self, response):
    return {}[response.url]
"""


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_repeated_exception_is_shown_once_and_the_whole_crawl_is_counted(cli, site, workers):
    site.default, site["/"] = links("tea"), links("tea", *(f"bad{n}" for n in range(12)))
    cli.spider(f"start_urls = [{site.url!r}]{FAULTY}", "tea.py")
    flags = ["-L", "WARNING", "-o", "items.csv", "--min-items", "3", "--report", "-", "--workers", workers]
    done = cli("runspider", "tea.py", *flags)
    report, log = json.loads(done.stdout), done.stderr
    assert (done.returncode, report["exit_status"], report["outcome"]) == (3, 3, "too_few_items")
    assert (report["pages"], report["items"], report["errors"], report["stats"]["log_count/ERROR"]) == (14, 2, 12, 12)
    assert report["outputs"] == [
        {"kind": "feed", "place": "items.csv", "written": 2, "state": "stored", "kept_at": None}
    ]
    assert (log.count("Traceback"), log.count('  File "'), log.count('tea.py", line')) == (1, 2, 2)
    assert log.count("Spider error processing") == 3
    assert "the same KeyError as before, 10 times now" in log
    head, *lines = log.partition("ERROR: tea: FAILED after ")[2].splitlines()
    assert head.endswith(" s: 14 pages, 2 items, 12 errors")
    assert lines[:2] == ["  Too few items: 2, and the least allowed is 3", "  2 items in items.csv"]
    assert lines[2].startswith(f"  failed: 12 callbacks with KeyError at tea.py:13, such as {site / 'bad'}")
    assert lines[3:] == [
        f"  left out: 13 duplicate requests, such as {site / 'tea'}",
        f"  most requests: 12 to 127.0.0.1:{site.port}/{{*}}",
    ]


def test_too_many_errors_in_the_workers_stop_the_crawl_and_say_so_with_no_log(cli, site):
    site.default = Page("", seconds=0.01)
    cli.spider(f"start_urls = [f'{site.url}/bad{{n}}' for n in range(900)]{FAULTY}", "tea.py")
    done = cli("runspider", "tea.py", "--nolog", "--max-errors", "3", "--workers", "2")
    assert (done.returncode, len(site.hits) < 900) == (4, True)
    assert done.stderr.startswith("tea: FAILED (too_many_errors) after ")


@pytest.mark.parametrize("flags", [[], ["--strict"], ["--workers", "2"], ["-s", "ENDING_SUMMARY=0"]])
@pytest.mark.parametrize("package", ["crawlframe", "scrapy"])
def test_a_crawl_in_which_everything_failed_says_why_and_has_status_5(cli, site, package, flags):
    cli.spider(f"start_urls = [{site.url!r}]{FAULTY}", "tea.py")
    cli.write("tea.py", cli.read("tea.py").replace("crawlframe", package))
    done = cli("runspider", "tea.py", "-L", "ERROR", *flags)
    assert (done.returncode, done.stderr.count("No item, and every request failed")) == (5, 1)


@pytest.mark.parametrize(("share", "status"), [("80%", 0), ("0.5", 4), ("180%", 2), ("1.5", 2)])
def test_max_errors_takes_a_share(cli, site, share, status):
    site.default, site["/"] = "", links("bad1", "bad2", "bad3")
    cli.spider(f"start_urls = [{site.url!r}]{FAULTY}", "tea.py")
    assert cli("runspider", "tea.py", "--max-errors", share, "--workers", "2").returncode == status


@pytest.mark.parametrize("setting", ["JOBDIR", "FRONTIER_URL"])
def test_failed_requests_that_are_queued_again_count_no_more(cli, site, request, setting):
    job = "job" if setting == "JOBDIR" else request.getfixturevalue("fleet").url
    site.default, site["/"] = Page("", 403), links(*"abcd")
    cli.spider(f"start_urls = [{site.url!r}]{FAULTY}", "tea.py")
    command = ["runspider", "tea.py", "-s", f"{setting}={job}", "--report", "report.json"]
    for _ in range(2):
        assert (cli(*command).returncode, cli.json("report.json")["errors"]) == (5, 4)
        assert cli("job", job, "--retry-failed").returncode == 0
    site.default = ""
    assert (cli(*command).returncode, cli.json("report.json")["errors"], cli.json("report.json")["items"]) == (0, 0, 5)


def test_q_at_a_breakpoint_stops_the_crawl_and_a_job_does_that_page_again(cli, site):
    site.default = ""
    body = "def parse(self, response):\n    breakpoint()\n    yield {'url': response.url}"
    cli.spider(f"start_urls = [f'{site.url}/{{n}}' for n in range(9)]\n{body}", "tea.py")
    command = ["runspider", "tea.py", "-s", "JOBDIR=job", "-o", "items.json"]
    done = cli(*command, input="q\ny\n")
    assert (done.returncode, done.stdout.count("(Pdb)")) == (130, 1)
    assert cli(*command, env={**os.environ, "PYTHONBREAKPOINT": "0"}).returncode == 0
    assert len(cli.json("items.json")) == 9


@pytest.mark.parametrize(
    ("arguments", "settings", "status", "problem"),
    [
        (["crawl", "tee", "--report", "report.json"], "", 1, "Spider not found: tee"),
        (["crawl", "tea", "--nope"], "ENDING_REPORT = 'report.json'", 2, "unknown option --nope"),
        (["crawl", "tea", "--report=report.json"], "1 / 0", 1, "Cannot load the project's settings"),
        (["crawl", "tea", "--report", "report.json", "-s", "DEPTH_LIMIT=deep"], "", 1, "DEPTH_LIMIT (from -s)"),
    ],
)
def test_a_crawl_that_cannot_start_replaces_the_last_report(project, arguments, settings, status, problem):
    project.spider("start_urls = ['data:,']" + FAULTY)
    project.write("shop/settings.py", project.read("shop/settings.py") + settings)
    project.write("report.json", '{"outcome": "finished"}')
    assert problem in refusal(project(*arguments), status)
    report = project.json("report.json")
    assert (report["outcome"], report["exit_status"], report["reason"]) == ("failed", status, "not_started")
    assert problem in report["problem"]


def test_a_report_with_no_name_does_not_replace_the_spider(cli):
    cli.spider(FAULTY, "tea.py")
    source = cli.read("tea.py")
    done = cli("runspider", "--report", "tea.py")
    assert (done.returncode, cli.read("tea.py")) == (2, source)
    assert "The report would replace tea.py" in done.stderr


@pytest.mark.parametrize(("signals", "status"), [(1, 6), (2, 128 + signal.SIGTERM)])
def test_an_interrupt_has_a_status_and_a_report(cli, site, signals, status):
    held = threading.Event()
    site["/"], site.default = links("held"), Page(until=held)
    cli.spider(f"start_urls = [{site.url!r}]{FAULTY}", "tea.py")
    with cli.start("runspider", "tea.py", "--report", "report.json", "-L", "INFO") as process:
        site.wait_for_hits(2)
        process.send_signal(signal.SIGTERM)
        assert any("Closing spider" in line for line in process.stderr)
        held.set() if signals == 1 else process.send_signal(signal.SIGTERM)
        assert "WARNING: tea: interrupted (shutdown) after" in process.stderr.read()
    report = cli.json("report.json")
    assert (process.returncode, report["exit_status"], report["outcome"]) == (status, status, "interrupted")
    assert report["items"] == 3 - signals


def test_sys_exit_in_a_worker_is_the_commands_status(cli):
    cli.spider("start_urls = ['data:,']\ndef parse(self, response):\n    yield {}\n    raise SystemExit(9)", "tea.py")
    assert (cli("runspider", "tea.py", "--workers", "2", "-o", "a.json").returncode, cli.json("a.json")) == (9, [{}])


def test_sys_exit_in_a_spider_ends_a_script_once_the_crawl_has_closed(cli):
    cli.spider(
        """
        start_urls = ['data:,']
        async def parse(self, response):
            raise SystemExit(9)
        def closed(self, reason):
            print(reason)
        """,
        "tea.py",
    )
    script = "import tea, crawlframe.crawler as c; p = c.CrawlerProcess(); p.crawl(tea.Tea); p.start(); print('on')"
    done = cli.python("-c", script)
    assert (done.returncode, done.stdout) == (9, "exit_9\n")
