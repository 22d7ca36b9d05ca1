"""`crawl` and `runspider`: flags, exit statuses and bad input."""

import gzip
import json
import lzma
import os

import pytest

from tests.support.cli import refusal

ECHO = """
async def start(self):
    yield {"word": getattr(self, "word", None), "a": self.settings["A"]}
"""


@pytest.fixture
def tea(project, site):
    """A project whose spider would request the site, if it got that far."""
    project.spider(f"start_urls = ['{site.url}']\ndef parse(self, response): pass")
    yield project
    assert site.hits == []


@pytest.mark.parametrize("command", [["crawl", "tea"], ["runspider", "shop/spiders/tea.py"]])
def test_both_commands_take_the_same_flags(project, command):
    project.spider("custom_settings = {'A': 'spider'}" + ECHO)
    project.write("replaced.json", "old")
    flags = [
        "-a",
        "word=a=b",
        "-s",
        "A=flag",
        "-o",
        "added.json",
        "-O",
        "replaced.json",
        "-o",
        "-:jsonl",
        "-L",
        "warning",
    ]
    for _ in range(2):
        done = project(*command, *flags)
    item = {"word": "a=b", "a": "flag"}
    assert (project.json("added.json"), project.json("replaced.json"), json.loads(done.stdout)) == (
        [item] * 2,
        [item],
        item,
    )
    assert (done.returncode, done.stderr) == (0, "")
    project(*command, "-o", "items.txt", "-t", "csv", "--logfile", "log")
    assert project.read("items.txt") == "word,a\n,spider\n"
    assert "Stored csv feed (1 items) in: items.txt" in project.read("log")


@pytest.mark.parametrize(
    "entry",
    [
        ["-m", "crawlframe.cmdline", "crawl", "tea", "-O", "o.json"],
        ["-c", "from crawlframe.cmdline import execute; execute(['crawlframe', 'crawl', 'tea', '-O', 'o.json'])"],
    ],
)
def test_every_entry_point_crawls_in_its_own_process(project, entry):
    project.spider("async def start(self):\n    import os\n    yield {'parent': os.getppid()}")
    assert project.python(*entry).returncode == 0
    assert project.json("o.json") == [{"parent": os.getpid()}]


def test_a_feed_is_compressed_as_its_name_says(cli):
    cli.spider(ECHO, "tea.py")
    cli("runspider", "tea.py", "-O", "a.jsonl.gz", "-o", "b.csv.xz", "-o", "plain.jsonl.gz:jsonl")
    assert gzip.decompress((cli.folder / "a.jsonl.gz").read_bytes()) == (cli.folder / "plain.jsonl.gz").read_bytes()
    assert lzma.decompress((cli.folder / "b.csv.xz").read_bytes()).startswith(b"word,a")


def test_an_error_that_ends_the_crawl_as_it_opens_is_shown(cli):
    cli.spider("async def on_start(self): raise OSError('no shelf')", "tea.py")
    assert "no shelf" in refusal(cli("runspider", "tea.py"))


def test_piped_output_is_a_plain_log(project):
    project.spider(ECHO)
    log = project("crawl", "tea", "-s", "DOWNLOAD_DELEY=1").stderr
    assert "[crawlframe.core.scraper] DEBUG: Scraped from shop.spiders.tea.Tea.start" in log
    assert "WARNING: Unknown setting DOWNLOAD_DELEY (from -s). Did you mean DOWNLOAD_DELAY?" in log
    assert "\x1b" not in log


def test_a_spider_file_may_share_its_name_with_a_module_and_import_its_neighbours(cli):
    cli.write("in/helper.py", "WORD = 'near'")
    cli.spider("from helper import WORD as word" + ECHO, "in/json.py")
    assert json.loads(cli("runspider", "in/json.py", "-o", "-").stdout)["word"] == "near"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["crawl", "tee"], 1, "Spider not found: tee. The spiders are: tea."),
        (["crawl", "teaa"], 1, "Did you mean tea?"),
        (["crawl"], 2, "name one spider"),
        (["crawll", "tea"], 2, "Did you mean crawl?"),
        (["crawl", "tea", "--nope"], 2, "unknown option --nope"),
        (["crawl", "tea", "-s", "DOWNLOAD_DELAY"], 2, "-s NAME=VALUE"),
        (["crawl", "tea", "-a", "=x"], 2, "-a NAME=VALUE"),
        (["crawl", "tea", "-s", "DOWNLOAD_DELAY=soon"], 1, "DOWNLOAD_DELAY (from -s) must be a number, not 'soon'"),
        (["crawl", "tea", "-s", "RETRY_HTTP_CODES=500,often"], 1, "RETRY_HTTP_CODES"),
        (["crawl", "tea", "-s", "REACTOR_THREADPOOL_MAXSIZE=x"], 1, "REACTOR_THREADPOOL_MAXSIZE (from -s)"),
        (["crawl", "tea", "-s", "ITEM_PIPELINES=oops"], 2, "ITEM_PIPELINES (from -s) must be a dict"),
        (
            ["crawl", "tea", "-s", 'ITEM_PIPELINES={"shop.pipelines.No": 1}'],
            1,
            "Cannot load shop.pipelines.No (from ITEM_PIPELINES)",
        ),
        (["crawl", "tea", "-s", 'EXTENSIONS={"nowhere.No": 1}'], 1, "No module named 'nowhere'"),
        (["crawl", "tea", "-s", "TWISTED_REACTOR=no.Reactor"], 1, "(from TWISTED_REACTOR)"),
        (["crawl", "tea", "-s", "TWISTED_DNS_RESOLVER=builtins.dict"], 1, "install_on_reactor()"),
        (["crawl", "tea", "-s", "SPIDER_LOADER_CLASS=builtins.dict"], 1, "ISpiderLoader"),
        (["crawl", "tea", "-L", "loud"], 1, "'LOUD' is not a log level"),
        (["crawl", "tea", "--logfile", "no/folder/log"], 1, "Cannot write the log"),
        (["crawl", "tea", "-o", "items"], 2, "shows no format"),
        (["crawl", "tea", "-o", "items.yaml"], 1, "the format 'yaml' is unknown"),
        (["crawl", "tea", "-o", "crawlframe.cfg/items.json"], 1, "Cannot write the feed crawlframe.cfg/items.json: "),
        (["crawl", "tea", "-o", "shop:json", "--nolog"], 1, "Is a directory"),
        (["crawl", "tea", "-o", "sftp://ann:pw@127.0.0.1/a.json"], 1, "sftp://ann:***@127.0.0.1/a.json: the scheme"),
        (["crawl", "tea", "-o", "a.json", "-s", "FEED_EXPORT_ENCODING=nope"], 1, "unknown encoding: nope"),
        (["crawl", "tea", "-a", "start_urls=shop.test"], 1, "it is one string, not a list"),
        (["crawl", "tea", "--urls", "a", "--urls", "b"], 2, "--urls takes one file"),
        (["crawl", "tea", "--urls-sheet", "a"], 2, "go with --urls"),
        (["crawl", "tea", "--minitems=1"], 2, "Did you mean --min-items?"),
        (["runspider", "missing.py"], 2, "File not found: missing.py"),
        (["runspider", "shop/items.py"], 2, "No spider found"),
    ],
)
def test_bad_input_gets_one_message_before_any_request(tea, arguments, status, cause):
    assert cause in refusal(tea(*arguments), status)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import missing_library", "No module named 'missing_library'"),
        ("def broken(:", "SyntaxError"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
@pytest.mark.parametrize("command", [["crawl", "tea"], ["list"], ["runspider", "shop/spiders/bad.py"]])
def test_a_module_that_fails_to_import_is_shown_by_its_own_line_alone(tea, source, cause, command):
    tea.write("shop/spiders/bad.py", "\n" + source)
    summary, place, line, *markers = refusal(tea(*command)).splitlines()
    assert set("".join(markers)) <= set(" ~^")
    assert summary.startswith("Cannot import")
    assert cause in summary
    assert ('bad.py", line 2' in place, line.strip()) == (True, source)


def test_a_url_without_a_scheme_stops_the_start_and_leaves_the_old_feed(tea, site):
    tea.spider(f"start_urls = ['{site.url}', 'shop.test/tea']")
    tea.write("items.json", "[1]")
    assert "Missing scheme in request url: 'shop.test/tea'" in refusal(tea("crawl", "tea", "-O", "items.json"))
    assert tea.json("items.json") == [1]


def test_a_spider_that_cannot_be_created_is_named(tea):
    tea.spider("def __init__(self, category): pass")
    assert "Cannot create the spider shop.spiders.tea.Tea: " in refusal(tea("crawl", "tea"))


def test_crawl_outside_a_project_says_what_is_missing(cli):
    assert "no crawlframe.cfg" in refusal(cli("crawl", "tea"), 2)


def test_a_feed_whose_name_cannot_be_filled_in_fails_before_any_request(tea):
    done = tea("crawl", "tea", "-o", "%(shelf)s.json")
    assert (done.returncode, "the spider has no attribute 'shelf'" in done.stderr) == (1, True)


@pytest.mark.parametrize("count", ["1", "10**9"])
def test_a_full_disk_ends_the_crawl_with_a_failure(project, count):
    project.spider(f"async def start(self):\n    for n in range({count}):\n        yield {{'n': n}}")
    done = project("crawl", "tea", "-o", "/dev/full:json", "-L", "ERROR")
    assert (done.returncode, done.stderr.count("No space left on device"), "Traceback" in done.stderr) == (1, 1, False)


def test_an_error_in_one_callback_does_not_fail_the_command(project):
    urls = "start_urls = ['data:,0', 'data:,1', 'data:,2']"
    project.spider(urls + "\ndef parse(self, response):\n    yield {'n': 1 / int(response.text)}")
    done = project("crawl", "tea")
    assert (done.returncode, done.stderr.count('  File "')) == (0, 1)
