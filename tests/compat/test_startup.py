"""Scripts and projects from before asyncio was Scrapy's default."""

import os

import pytest

from tests.support.cli import refusal

SPIDER = """
import scrapy

class Tea(scrapy.Spider):
    name = "tea"
    start_urls = ["data:,assam"]

    @classmethod
    def from_crawler(cls, crawler):
        spider = super().from_crawler(crawler)
        spider.stats = crawler.stats
        return spider

    def parse(self, response):
        from twisted.internet import reactor
        is_asyncio = "Asyncio" in type(reactor).__name__
        print(response.text, is_asyncio, self.stats.get_value("response_received_count"))
"""


@pytest.mark.parametrize(("first", "is_asyncio"), [("from twisted.internet import reactor", False), ("", True)])
def test_a_runner_takes_the_reactor_that_there_is_or_installs_one(aliased, first, is_asyncio):
    script = """
from scrapy.crawler import CrawlerRunner
runner = CrawlerRunner()
crawl = runner.crawl(Tea)
from twisted.internet import reactor
crawl.addErrback(print).addBoth(lambda _: reactor.callLater(0, reactor.stop))
reactor.run()
print(runner.spiders is runner.spider_loader)
"""
    assert aliased(SPIDER + script, before=first).stdout == f"assam {is_asyncio} 1\nTrue\n"


@pytest.mark.parametrize("program", ["crawlframe", "crawlframe.cmdline"])
@pytest.mark.parametrize(("module", "is_asyncio"), [("spiders/tea", True), ("settings", False)])
def test_a_project_s_module_may_import_the_reactor(cli, program, module, is_asyncio):
    cli.add_scrapy_project()
    cli.write("shop/spiders/tea.py", SPIDER)
    cli.write(f"shop/{module}.py", "from twisted.internet import reactor\n" + cli.read(f"shop/{module}.py"))
    assert cli.python("-m", program, "crawl", "tea").stdout == f"assam {is_asyncio} 1\n"


@pytest.mark.parametrize("program", ["crawlframe", "crawlframe.cmdline"])
def test_the_command_line_runs_where_the_alias_is_installed_with_python(cli, monkeypatch, program):
    cli.add_scrapy_project()
    cli.write("shop/spiders/tea.py", "from twisted.internet import reactor\n" + SPIDER)
    cli.write("site/sitecustomize.py", "import crawlframe.compat\ncrawlframe.compat.install()\nprint('alias')")
    monkeypatch.setenv("PYTHONPATH", str(cli.folder / "site"), prepend=os.pathsep)
    done = cli.python("-m", program, "crawl", "tea")
    assert done.stdout == "alias\nassam True 1\n", done.stderr


def test_a_project_that_names_a_reactor_gets_no_other(cli):
    cli.add_scrapy_project()
    cli.write("shop/spiders/tea.py", "from twisted.internet import reactor\n" + SPIDER)
    cli.add_settings(TWISTED_REACTOR="twisted.internet.asyncioreactor.AsyncioSelectorReactor")
    assert "does not match the requested one" in refusal(cli("crawl", "tea"))
