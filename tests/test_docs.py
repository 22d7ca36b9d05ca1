"""The examples in the README and the docs are run, and their links lead somewhere."""

import configparser
import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from crawlframe.demo.bookshop import Bookshop
from tests.support import forkserver
from tests.support.cli import TIMEOUT
from tests.support.servers import MongoServer, RedisServer

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(python|console)(.*?)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DATABASES = {"127.0.0.1:27017": MongoServer, "127.0.0.1:6379": RedisServer}


@pytest.fixture(scope="module")
def bookshop():
    with Bookshop(port=0) as shop:
        yield f"127.0.0.1:{shop.server_port}"


@pytest.fixture
def examples(page, bookshop, tmp_path_factory):
    """The page's blocks, with a server of the test's own for each address in them."""
    blocks = "\n".join(found[0] for found in BLOCK.finditer(page.read_text())).replace("127.0.0.1:8765", bookshop)
    with ExitStack() as started:
        for address, kind in DATABASES.items():
            if address in blocks:
                server = started.enter_context(kind(tmp_path_factory.mktemp("database")))
                blocks = blocks.replace(address, f"127.0.0.1:{server.port}")
        yield BLOCK.findall(blocks)


def run_command(command, folder):
    if command.startswith("crawlframe ") and not re.search(r"[|&<>;$*`\\#]", command) and forkserver.can_run():
        return forkserver.run(shlex.split(command)[1:], folder, TIMEOUT)
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT)


def run_session(session, folder):
    """Run each `$` line, check for the lines under it, and give the folder that the session ends in."""
    for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, *expected = step.splitlines()
        if command.startswith("cd "):
            folder /= command[3:]
            continue
        done = run_command(command, folder)
        shows_failure = any("FAILED" in line for line in expected)
        shows_interrupt = any(": interrupted" in line for line in expected)
        assert bool(done.returncode) == (shows_failure or shows_interrupt), done.stderr
        assert shows_failure or "ERROR" not in done.stderr
        assert re.search(".*".join(map(re.escape, expected)), done.stderr + done.stdout, re.DOTALL), done.stdout
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_give_what_the_page_shows(page, examples, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    folder = tmp_path
    for kind, options, text in examples:
        if kind == "console":
            folder = run_session(text, folder)
        else:
            with (folder / re.search(r'title="(.+)"', options)[1]).open("a" if "append" in options else "w") as file:
                file.write(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_architecture_page_lists_the_layers_that_are_enforced():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    enforced = [set(re.findall(r"\w+", line)) for line in config["importlinter:contract:layers"]["layers"].splitlines()]
    section = (ROOT / "docs/architecture.md").read_text().partition("## Layers")[2].partition("\n## ")[0]
    listed = [set(re.findall(r"\w+", cell)) for cell in re.findall(r"^\| \w+ \| (`.+?) \|", section, re.MULTILINE)]
    assert listed == [layer for layer in enforced if layer]


def test_the_chart_shows_the_figures_of_the_table():
    assert (ROOT / "docs/performance.svg").read_text() == runpy.run_path(str(ROOT / "docs/make_chart.py"))["render"]()


def test_the_sample_crawl_finds_every_book(cli):
    assert cli.python(ROOT / "docs/examples/sample_crawl.py").stderr == ""
    books = json.loads(cli.read("items.json"))
    assert len(books) == 6
    assert {"title": "Les Misérables", "author": "Victor Hugo", "price": 12.5} in books


def test_the_benchmark_runs_each_workload(cli):
    done = cli.python(ROOT / "tests/benchmarks/run.py", "--pages", "25", "--rounds", "1")
    workloads = ["project", "rules", "short", "broad", "extract", "download"]
    assert re.findall(r"^(\w+) .* \d+ items", done.stdout, re.MULTILINE) == workloads


def test_the_benchmark_of_workers_runs(cli):
    done = cli.python(ROOT / "tests/benchmarks/workers.py", "--pages", "25", "--rounds", "1")
    assert re.search(r"2 workers are [\d.]+ times as fast", done.stdout), done.stderr
