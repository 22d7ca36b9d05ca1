"""In a large project, only the spider modules that a crawl could tell of are imported."""

import pytest

from tests.support.cli import refusal

PLAIN = """\
import re

from crawlframe.linkextractors import LinkExtractor
from crawlframe.spiders import CrawlSpider, Rule

PRICE = re.compile("[0-9]+")


class Other(CrawlSpider):
    '''A spider like most.'''

    name = "other{}"
    allowed_domains = "a.example b.example".split()
    rules = [Rule(LinkExtractor(allow="/p/"), "page")]

    @staticmethod
    def page(response, size: int = 3):
        print(response)
"""

TEA = """\
import sys

from crawlframe import Spider

from shop import shared


class Tea(Spider):
    name = "tea"

    async def start(self):
        loaded = sorted(name.rpartition(".")[2] for name in sys.modules if name.startswith("shop.spiders."))
        yield {"loaded": loaded, "heard": shared.heard()}
"""

SHARED = """\
from crawlframe import Spider

HEARD = []


def heard():
    return HEARD


def register(value):
    HEARD.append("x")
    return value


class Listening(Spider):
    def __init_subclass__(cls):
        register(cls)


class Meta(type):
    def __init__(cls, name, *rest):
        if name == "A":
            register(cls)


class Made(Spider, metaclass=Meta):
    pass
"""

HEAD = "from crawlframe import Spider\nfrom shop import shared\n"


@pytest.fixture
def large(project):
    for number in range(120):
        project.write(f"shop/spiders/other{number}.py", PLAIN.format(number))
    project.write("shop/spiders/tea.py", TEA)
    project.write("shop/shared.py", SHARED)
    return project


def crawl(project, name="tea"):
    done = project("crawl", name, "-O", "items.json")
    assert done.returncode == 0, done.stderr
    return project.json("items.json")[0]


def test_a_crawl_imports_its_own_spider_and_the_list_has_them_all(large):
    assert crawl(large)["loaded"] == crawl(large)["loaded"] == ["tea"]
    assert len(large("list").stdout.split()) == 121
    assert "Did you mean other119?" in refusal(large("crawl", "othe119"))


def test_a_scrapy_project_gains_as_much(cli):
    cli.add_scrapy_project()
    for number in range(120):
        cli.write(f"shop/spiders/other{number}.py", PLAIN.format(number).replace("crawlframe", "scrapy"))
    cli.write("shop/spiders/tea.py", TEA.replace("crawlframe", "scrapy"))
    cli.write("shop/shared.py", SHARED.replace("crawlframe", "scrapy"))
    assert crawl(cli)["loaded"] == ["tea"]


def test_whatever_importing_a_module_does_still_happens(large):
    bodies = [
        "shared.HEARD.append('x')",
        "shared.HEARD += ['x']",
        "shared.HEARD[:0] = ['x']",
        "VALUE = [shared.register(1)]",
        "if True:\n    shared.register(1)",
        "def parse(size=shared.register(1)): pass",
        "@shared.register\nclass A(Spider):\n    name = 'NAME'",
        "class A(Spider):\n    name = 'NAME'\n    size = shared.register(1)",
        "class A(Spider):\n    name = 'NAME'\n    @shared.register\n    def parse(self): pass",
        "class A(shared.Listening):\n    name = 'NAME'",
        "class A(shared.Made):\n    name = 'NAME'",
        "class A(Spider, metaclass=shared.Meta):\n    name = 'NAME'",
        "from shop.shared import register as dict\nVALUE = dict(1)",
        "from .. import patches\nclass A(Spider):\n    name = 'NAME'",
    ]
    large.write("shop/patches.py", HEAD + "shared.register(1)")
    for number, body in enumerate(bodies):
        large.write(f"shop/spiders/doing{number}.py", HEAD + body.replace("NAME", f"doing{number}"))
    assert crawl(large)["heard"] == crawl(large)["heard"] == ["x"] * len(bodies)


def test_a_project_that_asks_for_subclasses_gets_them_all(large):
    asks = "def heard():\n    from crawlframe.spiders import CrawlSpider\n    return len(CrawlSpider.__subclasses__())"
    large.write("shop/shared.py", asks)
    assert crawl(large)["heard"] == 120


def test_names_that_are_computed_inherited_shared_or_edited_are_those_of_an_import(large):
    start = "    async def start(self):\n        yield {'from': __name__}\n"
    large.write("shop/spiders/computed.py", HEAD + f"class A(Spider):\n    name = 'com' + 'puted'\n{start}")
    large.write("shop/spiders/zheir.py", f"from .other1 import Other\nclass A(Other):\n{start}")
    large.write("shop/spiders/ztwin.py", HEAD + f"class A(Spider):\n    name = 'other2'\n{start}")
    large.write("shop/spiders/plain.py", "class A(object):\n    name = 'no spider'")
    assert crawl(large, "computed") == {"from": "shop.spiders.computed"}
    assert crawl(large, "other1") == {"from": "shop.spiders.zheir"}
    assert crawl(large, "other2") == {"from": "shop.spiders.ztwin"}
    listed = large("list")
    assert "'other2': Other in shop.spiders.other2, A in shop.spiders.ztwin" in listed.stderr
    assert "no spider" not in listed.stdout

    large.write("shop/spiders/ztwin.py", HEAD + f"class A(Spider):\n    name = 'otherZ'\n{start}")
    assert crawl(large, "otherZ") == {"from": "shop.spiders.ztwin"}


@pytest.mark.parametrize("source", ["import absent", "from shop.shared import absent", "class"])
def test_a_module_that_cannot_be_imported_is_still_reported(large, source):
    large.write("shop/spiders/broken.py", source)
    assert "Cannot import the spider module shop.spiders.broken" in refusal(large("crawl", "tea"))


def test_a_damaged_index_is_made_again(large):
    crawl(large)
    [index] = large.folder.glob("shop/__pycache__/*.json")
    index.write_text(index.read_text()[:500])
    assert crawl(large)["loaded"] == ["tea"]
