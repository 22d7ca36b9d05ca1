"""Whole programs, in which `run` and `stream` start the reactor themselves."""

import json
import os
import signal
import subprocess
import sys
import threading
from textwrap import dedent

import pytest

from tests.support.jobs import grow_tree, read_paths
from tests.support.site import Page, links

HEAD = """
import asyncio, logging, os, sys, threading
import crawlframe

class Pages(crawlframe.Spider):
    name = "pages"
    start_urls = [{url!r}]
    concurrent_requests = 2

    def parse(self, response):
        yield dict(path="/" + response.url.rpartition("/")[2])
        yield from response.follow_all(css="a")

def paths(items):
    return sorted(item["path"] for item in items)
"""


@pytest.fixture
def program(cli, site):
    class Program:
        def text(self, body):
            # By name, so that the reactor's thread pool has threads.
            return HEAD.format(url=f"http://localhost:{site.port}/0") + dedent(body)

        def __call__(self, body):
            cli.write("main.py", self.text(body))
            return cli.python("main.py")

        def start(self, body):
            cli.write("main.py", self.text(body))
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            return subprocess.Popen([sys.executable, "main.py"], cwd=cli.folder, preexec_fn=hear_sigint, **pipes)

    return Program()


def hear_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a job in a shell's background ignores it


def test_crawls_run_in_turn_side_by_side_and_in_a_fork_and_the_program_ends(program, site):
    grow_tree(site, 5)
    done = program("""
        import multiprocessing, signal, warnings
        from concurrent.futures import ThreadPoolExecutor
        from crawlframe.crawler import CrawlerProcess

        def count(_=None):
            return len(Pages().run().items)

        async def main():
            return count(), len([item async for item in Pages().stream()])

        class Exits(Pages):
            async def parse(self, response):
                sys.exit(3)

        with ThreadPoolExecutor(3) as pool:
            print(list(pool.map(count, range(3))))
        print(count(), count(), asyncio.run(main()), asyncio.run(main()))
        print(Exits().run({"LOG_ENABLED": False}).items, count())
        warnings.simplefilter("ignore", DeprecationWarning)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(count), count())
        print(signal.getsignal(signal.SIGTERM) is signal.SIG_DFL)
        try:
            CrawlerProcess()
        except RuntimeError as error:
            print(error)
    """)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("[5, 5, 5]\n5 5 (5, 5) (5, 5)\n[] 5\n5 5\nTrue\nCrawlerProcess needs Twisted's")


def test_the_programs_logging_is_left_as_it_is(program, site, cli):
    site["/0"] = "tea"
    done = program("""
        class Chatty(Pages):
            def parse(self, response):
                self.logger.info("spider's info")
                self.logger.warning("spider's warning")
                logging.getLogger("app").warning("app's warning")

        def state():
            loggers = map(logging.getLogger, (None, "crawlframe", "pages", "twisted"))
            return [(each.level, each.handlers[:], each.propagate) for each in loggers], sys.stdout

        def crawl(**settings):
            before = state()
            result = Chatty().run(settings)
            assert state() == before
            print("=", result.stats.raw.get("log_count/WARNING"), file=sys.stderr)

        crawl()
        crawl(LOG_LEVEL="INFO", LOG_FORMAT="ours: %(message)s")
        logging.basicConfig(format="app's handler: %(message)s")
        crawl()
        crawl(LOG_ENABLED=False)
        crawl(LOG_FILE="crawl.log")
    """)
    plain, verbose, hosted, silent, to_file, _ = (part.splitlines() for part in done.stderr.split("= 1\n"))
    assert [line.split(" ", 2)[-1] for line in plain[:1]] + plain[1:] == [
        "[pages] WARNING: spider's warning",
        "app's warning",
    ]
    assert verbose.count("ours: spider's info") == verbose.count("ours: Spider closed (finished)") == 1
    assert hosted == ["app's handler: spider's warning", "app's handler: app's warning"]
    assert silent == to_file == ["app's handler: app's warning"]
    assert "DEBUG: Crawled (200)" in cli.read("crawl.log")


RESUMABLE = """
    result = Pages(crawldir="job").run({"JOBDIR_CHECKPOINT_PAGES": 2})
    result.items.to_jsonl("items.jsonl")
    print(result.reason)
"""


def slow_page(site, path):
    """Hold a page back until the event is set."""
    asked, release = threading.Event(), threading.Event()
    page = Page(site.pages[path], until=release)
    site[path] = lambda hit: asked.set() or page
    return asked, release


@pytest.mark.parametrize("stop", ["interrupt", "interrupt twice", "kill"])
def test_a_stopped_run_resumes_and_gives_each_item_once(program, site, cli, stop):
    pages = grow_tree(site, 40)
    asked, release = slow_page(site, "/2")
    with program.start(RESUMABLE) as process:
        assert asked.wait(30)
        site.wait_for_hits(12)
        process.send_signal(signal.SIGKILL if stop == "kill" else signal.SIGINT)
        if stop != "kill":
            assert "Interrupted: pausing" in process.stderr.readline()
            process.send_signal(signal.SIGINT) if "twice" in stop else release.set()
        output, errors = process.communicate(timeout=30)
    release.set()
    if stop == "interrupt":
        assert (process.returncode, output) == (0, "paused\n")
        assert read_paths(cli.folder / "items.jsonl") == sorted(site.paths)
    elif stop == "interrupt twice":
        assert errors.endswith("KeyboardInterrupt\n")
    assert program(RESUMABLE).stdout == "finished\n"
    assert read_paths(cli.folder / "items.jsonl") == pages
    assert site.paths.count("/0") == 1


def test_a_killed_stream_loses_no_item(program, site):
    pages = grow_tree(site, 40)
    body = """
        async def main():
            spider, taken = Pages(crawldir="job"), 0
            async for item in spider.stream({"JOBDIR_CHECKPOINT_PAGES": 2}, buffer=8):
                await asyncio.sleep(0.01)
                taken += 1
                if taken == 20 and not spider.crawler.resuming:
                    os._exit(9)
                print(item["path"], flush=True)

        asyncio.run(main())
    """
    first, second = (program(body).stdout.split() for _ in range(2))
    assert len(first) == 19
    assert sorted({*first, *second}) == pages
    assert "/0" not in second


def test_a_stream_that_is_open_at_exit_is_closed(program, site, cli):
    grow_tree(site, 200)
    done = program("""
        stream = Pages().stream({"FEEDS": {"items.json": {}}}, buffer=1)
        print(asyncio.new_event_loop().run_until_complete(anext(stream)))
    """)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (0, "{'path': '/0'}\n", False)
    assert read_paths(cli.folder / "items.json") == sorted(site.paths)


def test_a_reactor_that_cannot_be_used_is_named(program, site):
    site["/0"], site["/1"] = links(1), "tea"
    done = program("""
        from twisted.internet import reactor

        class Stops(Pages):
            def closed(self, reason):
                reactor.stop()

        for settings in (None, {"TWISTED_REACTOR": None}, {"TWISTED_REACTOR": None}):
            try:
                print(paths(Stops().run(settings)))
            except RuntimeError as error:
                print(error)
    """)
    wrong, works, stopped = done.stdout.splitlines()
    assert "does not match the requested one" in wrong
    assert works == "['/0', '/1']"
    assert "has been stopped" in stopped
    assert (done.returncode, done.stderr) == (0, "")


def test_a_plain_crawl_loads_none_of_it(program, site):
    done = program("""
        from crawlframe.crawler import CrawlerProcess

        del Pages.concurrent_requests
        process = CrawlerProcess({"LOG_ENABLED": False})
        process.crawl(Pages)
        process.start()
        print([name for name in sys.modules if name.endswith((".library", ".hooks", ".uses"))])
    """)
    assert (done.stdout, site.paths) == ("[]\n", ["/0"])


NOTEBOOK = """
    import json, sys
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel()

    def show(message):
        text = message["content"].get("text", "") or "".join(message["content"].get("traceback", ""))
        print(text, end="")
        if "interrupt me" in text:
            manager.interrupt_kernel()

    for cell in json.load(sys.stdin):
        client.execute_interactive(cell, output_hook=show, timeout=30)
    client.stop_channels()
    manager.shutdown_kernel()
"""


def test_a_jupyter_kernel_runs_streams_and_interrupts(program, site, cli):
    grow_tree(site, 4)
    endless = """
        class Endless(Pages):
            async def start(self):
                yield {"path": "/first"}
                print("interrupt me", flush=True)
                await asyncio.sleep(60)

        result = Endless().run({"LOG_ENABLED": False})
        print(result.paused, result.items)
    """
    cells = [
        program.text("print(paths(Pages().run()))"),
        "print(len([item async for item in Pages().stream()]))",
        dedent(endless),
        "print(Pages().run())",
    ]
    cli.write("notebook.py", NOTEBOOK)
    folders = {name: str(cli.folder) for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")}
    done = cli.python("notebook.py", input=json.dumps(cells), env=os.environ | folders, preexec_fn=hear_sigint)
    assert done.stdout.splitlines() == [
        "['/0', '/1', '/2', '/3']",
        "4",
        "interrupt me",
        "True [{'path': '/first'}]",
        "<CrawlResult finished: 4 items, 4 requests>",
    ]
