"""No output of a crawl shows a credential, whoever writes it, and the items keep theirs."""

import logging

import pytest

from crawlframe import Spider
from crawlframe.exceptions import CloseSpider
from tests.support.cli import refusal
from tests.support.crawling import crawl
from tests.support.site import Page

SPIDER = """
import logging, os
import {package} as lib

class Tea(lib.Spider):
    name = "tea"
    http_user, http_pass = "ann", "hush-attribute"
    custom_settings = {{"SHOP_TOKEN": "hush-setting", "COOKIES_DEBUG": True, "RETRY_TIMES": 0, "FTP_PASSWORD": "hush"}}
    start_urls = ["http://ann:hush-login@{address}/?api_key=hush-key&page=2"]

    def parse(self, response):
        self.token = "hush-" + "later"
        self.headers = {{"X-Api-Key": "hush-" + "header"}}
        self.crawler.stats.set_value("last_url", response.url)
        self.logger.info("Got %s", self.token)
        logging.getLogger("shop").warning("Using %s and %s", self.http_pass, self.headers["X-Api-Key"])
        yield {{"url": response.url}}
        yield response.follow("/down?sig=hush-signature&mail=ann@shop.test")
        raise ValueError(self.settings["SHOP_TOKEN"], os.environ["SHOP_SECRET"], self.password, self.token, "refused")
"""


@pytest.fixture
def leaky(cli, site, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", "hush-environment")
    site.default = lambda hit: Page("", 500 if "down" in hit.path else 200, {"Set-Cookie": "id=hush-cookie; Path=/"})
    return lambda package="crawlframe": cli.write("tea.py", SPIDER.format(package=package, address=site.url[7:]))


@pytest.mark.parametrize(
    ("package", "flags"), [("crawlframe", []), ("scrapy", ["--logfile", "log"]), ("crawlframe", ["--workers", "2"])]
)
def test_the_log_the_report_and_the_job_hide_what_the_feed_keeps(cli, site, leaky, package, flags):
    leaky(package)
    cli.write("log", "")
    options = ["-a", "password=hush-argument", "-o", "a.jsonl", "--report", "report.json", "-s", "JOBDIR=job", *flags]
    log = cli("runspider", "tea.py", "-L", "DEBUG", *options).stderr + cli.read("log")
    outputs = [log, cli.read("report.json"), cli("job", "job").stdout]
    assert [line for output in outputs for line in output.splitlines() if "hush" in line] == []
    for output in outputs:
        assert "('***', '***', '***', '***', 'refused')" in output
        assert f"ann:***@{site.url[7:]}/down?sig=***&mail=ann@shop.test" in output
    for shown in ("/?api_key=***&page=2>", "Set-Cookie: id=***; Path=/", "Got ***", "Using *** and ***", "'last_url'"):
        assert shown in log
    assert cli.json("a.jsonl") == {"url": f"http://ann:hush-login@{site.url[7:]}/?api_key=hush-key&page=2"}


RUNNER = """
from crawlframe.crawler import CrawlerRunner
from crawlframe.utils.reactor import install_reactor
install_reactor("twisted.internet.asyncioreactor.AsyncioSelectorReactor")
from twisted.internet import reactor
CrawlerRunner().crawl(Tea, password="hush-argument").addBoth(lambda _: reactor.stop())
reactor.run()
"""


@pytest.mark.parametrize("run", [RUNNER, "Tea(password='hush-argument').run()"], ids=["runner", "run"])
def test_a_programs_own_handler_gets_the_crawls_records_redacted_and_its_own_as_they_are(cli, leaky, run):
    leaky()
    setup = """
import logging
from tea import Tea
class Own(logging.LogRecord):
    origin = "own"
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.kind = self.origin
logging.setLogRecordFactory(Own)
logging.basicConfig(level="DEBUG", format="%(kind)s %(name)s %(message)s")
"""
    log = cli.python("-c", setup + run).stderr
    assert [line for line in log.splitlines() if "hush" in line] == ["own shop Using hush-attribute and hush-header"]
    for shown in ("/?api_key=***&page=2>", "own tea Got ***", "ValueError: ('***', '***', '***', '***', 'refused')"):
        assert shown in log


async def test_a_filter_still_gets_the_arguments_of_a_record(site, caplog):
    caplog.set_level(logging.DEBUG)
    site.default = "tea"
    await crawl(Spider, start_urls=[site / "?key=hush"], parse=lambda response: [{"a": 1}])
    (record,) = (record for record in caplog.records if record.msg.startswith("Scraped"))
    assert (record.args["item"], record.getMessage()) == (
        {"a": 1},
        f"Scraped from <200 {site.url}/?key=***>\n{{'a': 1}}",
    )


def test_an_error_at_the_start_hides_a_setting_and_an_argument(cli):
    cli.spider("def __init__(self, token):\n    raise ValueError(f'no {token}, no hush-' + 'setting')", "tea.py")
    done = cli("runspider", "tea.py", "-a", "token=hush-argument", "-s", "A_SECRET=hush-setting", "--report", "r.json")
    assert "ValueError: no ***, no ***" in refusal(done)
    assert "no ***, no ***" in cli.json("r.json")["problem"]


def test_the_traceback_of_a_fault_in_the_framework_hides_a_password(cli):
    fault = "c._run = lambda given, *_: int(given[0]); c.is_from_framework_fault = bool"
    done = cli.python("-c", f"import crawlframe.cmdline as c; {fault}; c.execute()", "ftp://ann:hush@a.test/")
    assert (done.returncode, done.stderr[:9]) == (1, "Traceback")
    assert done.stderr.endswith("'ftp://ann:***@a.test/'\n")


def test_fetch_prints_headers_without_their_credentials(cli, site):
    site["/"] = Page("", headers={"Set-Cookie": "id=hush; Path=/", "Shop-Api-Key": "hush", "Server": "tea"})
    lines = cli("fetch", "--headers", site.url, "-s", 'DEFAULT_REQUEST_HEADERS={"Authorization": "Token hush"}').stdout
    for line in ("> Authorization: ***", "< Set-Cookie: id=***; Path=/", "< Shop-Api-Key: ***", "< Server: tea"):
        assert line in lines.splitlines()


def test_a_usage_error_hides_a_password(cli):
    assert "ftp://ann:***@a.test/a" in refusal(cli("ftp://ann:hush@a.test/a"), 2)


async def test_an_ending_hides_a_password_in_its_reason_and_in_an_argument_that_holds_itself():
    class Tea(Spider):
        name = "tea"
        start_urls = ["data:,1", "data:,2"]

        def parse(self, response):
            raise (ValueError if response.text == "1" else CloseSpider)(f"bad {self.login['password']}")

    login = {"password": "tea-4-two"}
    login["all"] = [login, login]
    ending = (await crawl(Tea, login=login)).crawler.ending
    assert (ending.reason, ending.failures[0].example) == ("bad ***", "data:,1 (bad ***)")
