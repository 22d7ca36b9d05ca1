"""The Graphite stats collector, against a real carbon."""

import socket

import pytest

from crawlframe import Request, Spider, signals
from tests.monitor.support import flags
from tests.support.crawling import Follower, crawl
from tests.support.fleet import until
from tests.support.jobs import grow_tree, read_paths
from tests.support.library import Pages, run
from tests.support.ports import unused_port
from tests.support.servers import CarbonServer, eventually
from tests.support.site import Page

TOTAL = "crawlframe.test.total"


def stored(carbon, expected, below=TOTAL):
    """Wait until carbon's files end in these values."""

    def found():
        return {name: carbon.last(f"{below}.{name}") for name in expected}

    try:
        eventually(lambda: found() == expected)
    except AssertionError:
        assert found() == expected


@pytest.fixture(scope="module")
def carbon(tmp_path_factory):
    with CarbonServer(tmp_path_factory.mktemp("carbon")) as server:
        yield server


async def test_the_series_reach_carbons_files_and_scraped_text_stays_one_node(carbon, site):
    class Odd(Follower):
        def parse(self, response):
            yield from super().parse(response)
            self.crawler.stats.inc_value("mine/a.b 7 1\nforged.path/../新")
            if response.url.endswith("/4"):
                yield Request(f"http://127.0.0.2:{unused_port()}/", meta={"dont_retry": True})
                raise type("Bad.name; x=1\n", (Exception,), {})

    grow_tree(site, 5)
    site["/3"] = Page("", 404)
    result = await crawl(Odd, carbon.settings | {"MONITOR_STATS": ["mine/"]}, start_urls=[site / "0"])
    expected = {
        "requests": 6,
        "responses": 5,
        "responses_by_status.200": 4,
        "responses_by_status.404": 1,
        "response_bytes": result.stats["downloader/response_bytes"],
        "items": 4,
        "files": 0,
        "queue": 0,
        "depth": 3,
        "spider_exceptions.Bad_name__x_1_": 1,
        "download_exceptions.crawlframe_exceptions_DownloadConnectionRefusedError": 1,
        "log_messages.ERROR": 2,
        "host_responses.127_0_0_1": 5,
        "host_error_responses.127_0_0_1": 1,
        "host_exceptions.127_0_0_2": 1,
        "stats.mine_a_b_7_1_forged_path____%E6%96%B0": 4,
    }
    stored(carbon, expected)
    assert all(path.startswith(("crawlframe.", "our.crawls.")) for path in carbon.paths())
    assert result.crawler.stats.spider_stats["test"]["item_scraped_count"] == 4


def test_workers_add_up_to_the_total_though_one_is_killed(carbon, cli, site):
    pages = grow_tree(site, 40)
    body = """
        def parse(self, response):
            import os
            if response.url.endswith("/20") and not os.path.exists("killed"):
                open("killed", "w").close()
                os.kill(os.getpid(), 9)
            if response.url.endswith("/39"):
                self.logger.error("The last page")
            yield {"path": "/" + response.url.split("/", 3)[3], "worker": self.crawler.worker}
            yield from response.follow_all(css="a")
    """
    cli.spider(f"        start_urls = [{site / '0'!r}]{body}", "tea.py")
    done = cli("runspider", "tea.py", "--workers", "2", "-O", "items.json", *flags(carbon.settings))
    assert done.returncode == 0, done.stderr
    assert "was killed by SIGKILL" in done.stderr
    assert read_paths(cli.folder / "items.json") == pages
    items = cli.json("items.json")
    shares = {f"workers.{number}.items": sum(item["worker"] == number for item in items) for number in (1, 2)}
    (last,) = (item["worker"] for item in items if item["path"] == "/39")
    expected = {"total.items": 40, "total.log_messages.ERROR": 1, f"workers.{last}.log_messages.ERROR": 1}
    stored(carbon, expected | shares, "crawlframe.tea")


async def test_what_carbon_missed_while_it_was_down_arrives_later(tmp_path, caplog):
    carbon = CarbonServer(tmp_path)

    class Patient(Spider):
        async def start(self):
            await until(lambda: "Cannot report" in caplog.text)
            self.crawler.stats.get_stats().pop("mine")  # so only the report that failed has it
            carbon.start()
            await until(lambda: "is back" in caplog.text)
            yield {}

    class Early:
        @classmethod
        def from_crawler(cls, crawler):
            crawler.stats.set_value("mine", 7)
            return cls()

    settings = {"GRAPHITE_INTERVAL": 0.05, "MONITOR_STATS": "mine", "EXTENSIONS": {Early: 0}}
    try:
        await crawl(Patient, carbon.settings | settings)
        stored(carbon, {"stats.mine": 7, "items": 1})
    finally:
        carbon.kill()
    assert caplog.text.count(f"Cannot report to carbon at 127.0.0.1:{carbon.port}: Connection was refused") == 1


async def test_a_carbon_that_never_answers_holds_up_no_page(carbon, site, caplog):
    pages = grow_tree(site, 30)
    with socket.create_server(("127.0.0.1", 0), backlog=0) as deaf, socket.create_connection(deaf.getsockname()):
        settings = carbon.settings | {"GRAPHITE_PORT": deaf.getsockname()[1], "GRAPHITE_INTERVAL": 0.01}
        complaints = []
        receivers = {signals.spider_closed: lambda: complaints.append("Cannot report" in caplog.text)}
        result = await crawl(Follower, settings, receivers=receivers, start_urls=[site / "0"])
    assert sorted(item["path"] for item in result.items) == pages
    assert complaints == [False]  # the first attempt was still waiting
    assert "it does not answer. The crawl goes on" in caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GRAPHITE_HOST", "127.0.0.1:2003"),
        ("GRAPHITE_HOST", "tcp://127.0.0.1"),
        ("GRAPHITE_PORT", 70000),
        ("GRAPHITE_INTERVAL", 0),
        ("GRAPHITE_PREFIX", "two words"),
    ],
)
async def test_a_bad_setting_is_named(carbon, name, value):
    with pytest.raises(ValueError, match=f"{name} must be .*{value}"):
        await crawl(Follower, carbon.settings | {name: value})


async def test_a_program_reports_to_a_carbon_whose_name_has_an_underscore(carbon, site, names):
    names["my_carbon"] = ["127.0.0.1"]
    site["/0"] = "One page"
    settings = carbon.settings | {"GRAPHITE_HOST": "my_carbon", "GRAPHITE_PREFIX": "our.crawls"}
    await run(Pages(start_urls=[site / "0"]), settings)
    assert "my_carbon" in names.lookups
    stored(carbon, {"items": 1}, "our.crawls.pages.total")
