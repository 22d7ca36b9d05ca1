"""A crawl in a process group of its own, as under a terminal, and what signals to it leave behind."""

import os
import re
import signal
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.sessions.browser.support import KINDS, survivors
from tests.support.cli import COMMAND
from tests.support.site import Page


class HeldCrawl:
    """Its one page is under way until `release` is set."""

    def __init__(self, cli, site, kind, temporary):
        self.release = threading.Event()
        site["/"] = Page("<script>document.title = 'tea'</script>", until=self.release)
        cli.write(
            "tea.py",
            f"""
            from crawlframe import Spider, sessions

            class Tea(Spider):
                name = "tea"
                start_urls = [{site.url!r}]

                def configure_sessions(self, manager):
                    manager.add("browser", sessions.{kind.__name__}())

                def parse(self, response):
                    yield {{"title": response.css("title::text").get()}}
            """,
        )
        self.process = subprocess.Popen(
            [*COMMAND, "runspider", "tea.py", "-o", "items.json"],
            cwd=cli.folder,
            env={**os.environ, "TMPDIR": str(temporary)},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        site.wait_for_hits(1)
        self.family = psutil.Process(self.process.pid).children(recursive=True)
        assert len(self.family) > 3

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)
        assert any("Received SIGINT" in line for line in self.process.stderr)


@pytest.fixture(params=KINDS.values(), ids=list(KINDS))
def crawl(request, cli, site):
    temporary = Path(tempfile.mkdtemp(dir="/tmp"))  # short enough for the browser to use
    crawl = HeldCrawl(cli, site, request.param, temporary)
    with crawl.process:
        yield crawl
        crawl.process.kill()
    assert survivors(crawl.family) == []
    assert [path.name for path in temporary.iterdir()] == []
    temporary.rmdir()


def test_selenium_starts_though_the_temporary_folder_has_a_long_path(cli, site):
    (temporary := cli.folder / ("long" * 20)).mkdir()
    crawl = HeldCrawl(cli, site, KINDS["selenium"], temporary)
    crawl.release.set()
    crawl.process.communicate(timeout=60)
    assert cli.json("items.json") == [{"title": "tea"}]


def test_one_ctrl_c_finishes_the_open_page(crawl, cli, site):
    crawl.press_ctrl_c()
    crawl.release.set()
    assert "Traceback" not in crawl.process.communicate(timeout=30)[1]
    assert cli.json("items.json") == [{"title": "tea"}]
    assert site.paths.count("/") == 1


def test_sigterm_to_the_group_finishes_the_open_page_in_the_same_browser(crawl, cli, site):
    os.killpg(crawl.process.pid, signal.SIGTERM)
    assert any("Received SIGTERM" in line for line in crawl.process.stderr)
    assert len(survivors(crawl.family, seconds=0.5)) > 3
    crawl.release.set()
    assert "'browser/launches': 1," in crawl.process.communicate(timeout=30)[1]
    assert (cli.json("items.json"), site.paths.count("/")) == ([{"title": "tea"}], 1)


def test_sigterm_to_every_process_as_from_systemd_starts_no_other_browser(crawl, site):
    for process in [crawl.process, *crawl.family]:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    log = crawl.process.communicate(timeout=30)[1]
    assert ("'browser/launches': 1," in log, "Traceback" in log, site.paths.count("/")) == (True, False, 1)


def test_a_second_ctrl_c_leaves_no_process(crawl):
    crawl.press_ctrl_c()
    crawl.press_ctrl_c()
    assert not re.search("Traceback|ERROR|Warning|Error", crawl.process.communicate(timeout=30)[1])
    assert survivors(crawl.family) == []


def test_a_kill_leaves_no_process(crawl):
    crawl.process.kill()
    assert survivors(crawl.family) == []
