"""The tables of docs/reference/api.md name what the code has."""

import inspect
import re
from pathlib import Path

import pytest

import crawlframe
from crawlframe import Request, exceptions, signals
from crawlframe.linkextractors import LinkExtractor
from crawlframe.spiders import Rule
from tests.support.crawling import crawl

PAGE = (Path(__file__).parent.parent / "docs/reference/api.md").read_text(encoding="utf-8")


def first_column(heading):
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", PAGE, re.MULTILINE | re.DOTALL)[1]
    names = {name for cell in re.findall(r"^\| ([^|]+)", section, re.MULTILINE) for name in re.findall(r"`(\w+)", cell)}
    assert names
    return names


@pytest.mark.parametrize(("heading", "cls"), [("Request", Request), ("Rule", Rule), ("LinkExtractor", LinkExtractor)])
def test_every_argument_is_listed(heading, cls):
    assert first_column(heading) == set(inspect.signature(cls).parameters)


def test_every_signal_is_listed():
    assert first_column("Signals") == {name for name, each in vars(signals).items() if isinstance(each, signals.Signal)}


def test_the_exceptions_exist_and_cover_every_failed_download():
    listed = {getattr(exceptions, name) for name in first_column("Exceptions")}
    assert listed >= {cls for cls in exceptions.DownloadError.__subclasses__() if cls.__module__ == exceptions.__name__}


async def test_the_members_exist_in_a_running_crawl():
    class Looker(crawlframe.Spider):
        name = "looker"
        start_urls = ["data:text/html,<p>tea</p>"]

        def parse(self, response):
            objects = {"Response": response, "Selectors": response.css("p"), "Crawler": self.crawler}
            yield {heading: first_column(heading) - set(dir(each)) for heading, each in objects.items()}

    assert (await crawl(Looker)).items == [{"Response": set(), "Selectors": set(), "Crawler": set()}]
