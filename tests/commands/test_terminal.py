"""What a person at a terminal meets: Ctrl+C, the progress line and the debugger."""

import re
import signal
import sys
import threading

import pexpect
import pytest

from tests.support.site import Page


@pytest.fixture
def terminal(project):
    opened = []

    def run(*args):
        opened.append(
            pexpect.spawn(
                sys.executable, list(args), cwd=project.folder, encoding="utf-8", timeout=30, dimensions=(24, 200)
            )
        )
        return opened[-1]

    yield run
    for each in opened:
        each.close(force=True)


def crawl_until_held(project, site, held):
    site["/0"], site.default = "", Page(until=held)
    project.spider(f"start_urls = [f'{site.url}/{{n}}' for n in range(9)]\ndef parse(self, r): yield {{'url': r.url}}")
    process = project.start("crawl", "tea", "-o", "items.json", "-L", "INFO")
    site.wait_for_hits(2)
    return process


def wait_for_line(process, text):
    assert any(text in line for line in process.stderr)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_first_signal_finishes_what_is_under_way(project, site, number):
    held = threading.Event()
    with crawl_until_held(project, site, held) as process:
        process.send_signal(number)
        wait_for_line(process, "Closing spider (shutdown)")
        held.set()
        assert "Spider closed (shutdown)" in process.stderr.read()
    assert (process.returncode, len(project.json("items.json")), len(site.hits)) == (6, 2, 2)


def test_the_second_signal_stops_at_once_and_still_leaves_a_valid_feed(project, site):
    with crawl_until_held(project, site, threading.Event()) as process:
        process.send_signal(signal.SIGINT)
        wait_for_line(process, "Closing spider (shutdown)")
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, project.json("items.json")) == (130, [{"url": site / 0}])


def screen(output):
    """Give the lines that stay on the screen, once every erased one is gone."""
    return [line.rpartition("\r\x1b[K")[2] for line in output.split("\r\n") if line.rpartition("\r\x1b[K")[2]]


def test_a_progress_line_takes_the_place_of_the_log(project, site, terminal):
    held = threading.Event()
    site["/0"], site["/2"] = "", Page(until=held)
    project.spider(f"""
        start_urls = [f'{site.url}/{{n}}' for n in range(4)]
        def parse(self, response):
            print("printed")
            self.logger.info("noted")
            yield {{}}
    """)
    crawl = terminal("-m", "crawlframe", "crawl", "tea", "-o", "items.json")
    crawl.expect(r"tea: 2 pages \([\d.,]+/s\), 1 item \([\d.,]+/s\), 1 queued, 0 errors")
    output = crawl.before + crawl.after
    held.set()
    lines = [re.sub(r"^\d{4}\S+ \S+ |after [\d.]+ s", "", line) for line in screen(output + crawl.read())]
    assert lines == [
        *["printed", "[tea] INFO: noted"] * 2,
        "tea: finished : 4 pages, 2 items, 0 errors",
        "  2 items in items.json",
        f"  left out: 2 pages with status 404, such as {site / 1}",
    ]


def test_the_progress_line_counts_as_the_summary_does(project, site, terminal):
    held = threading.Event()
    site["/robots.txt"], site["/0"], site["/1"] = "", "", Page(until=held)
    project.add_settings(ROBOTSTXT_OBEY=True)
    project.spider(f"""
        start_urls = ['{site.url}/0', '{site.url}/1']
        def parse(self, response):
            if response.url.endswith("/0"):
                yield {{"name": "Assam"}}
                yield {{"name": object()}}
    """)
    crawl = terminal("-m", "crawlframe", "crawl", "tea", "-o", "items.json")
    crawl.expect(r"tea: 1 page \([\d.,]+/s\), 2 items \([\d.,]+/s\), 0 queued, 1 error(?!s)")
    held.set()
    crawl.expect("2 pages, 2 items, 1 error")


def test_a_log_level_that_is_asked_for_is_shown_on_a_terminal_too(project, terminal):
    project.spider("start_urls = ['data:,']\ndef parse(self, response): pass")
    assert "DEBUG: Crawled (200) <GET data:,>" in terminal("-m", "crawlframe", "crawl", "tea", "-L", "DEBUG").read()


def test_breakpoints_stop_in_each_kind_of_user_code_with_a_short_stack(project, site, terminal):
    site["/"] = "tea"
    project.spider(f"start_urls = ['{site.url}']\ndef parse(self, response):\n    yield {{'text': response.text}}")
    project.add_settings(
        ITEM_PIPELINES={"shop.pipelines.ShopPipeline": 1},
        DOWNLOADER_MIDDLEWARES={"shop.middlewares.ShopDownloaderMiddleware": 1},
    )
    stops = [
        ("shop/middlewares.py", "return None", "process_request", "request.method", "'GET'"),
        ("shop/spiders/tea.py", "yield", "parse", "response.text", "'tea'"),
        ("shop/pipelines.py", "return item", "process_item", "item", "{'text': 'tea'}"),
    ]
    pdb = terminal("-m", "pdb", "-m", "crawlframe.cmdline", "crawl", "tea")

    def ask(command):
        pdb.sendline(command)
        pdb.expect_exact("(Pdb) ")
        return pdb.before

    pdb.expect_exact("(Pdb) ")
    for path, code, *_ in stops:
        number = next(n for n, line in enumerate(project.read(path).splitlines(), 1) if line.strip().startswith(code))
        assert "Breakpoint" in ask(f"tbreak {project.folder / path}:{number}")
    for _, _, function, expression, value in stops:
        assert f"{function}()" in ask("continue")
        assert value in ask(f"p {expression}")
        frames = re.findall(r"(\S+\.py)\(\d+\)(\S+)\(\)", ask("where"))
        from_the_loop = frames[max(n for n, (path, _) in enumerate(frames) if "asyncio/events" in path) + 1 :]
        assert len(from_the_loop) <= 12, from_the_loop
        assert not any("defer.py" in path for path, _ in frames)
    assert "1 page, 1 item, 0 errors" in ask("continue")
