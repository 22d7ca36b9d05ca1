"""A manual gets another theme: its content keeps its markup, and the frame around it changes."""

import random
import sys

import pytest

from crawlframe.commands.runspider import spider_in
from crawlframe.history import History
from crawlframe.history.repair import Repairer
from crawlframe.history.repair.content import Scope
from crawlframe.history.repair.steps import steps_of
from crawlframe.selector import Selector
from crawlframe.settings import Settings
from tests.support.crawling import crawl

TOPICS = [f"topic{letter}" for letter in "abcdefghijklmnop"]
OLD = '<div class="body">{content}</div><a class="onward" href="/{next}">Next</a>'
NEW = '<nav><p>Contents</p><h2>Menu</h2>{menu}</nav><article>{content}</article><a class="then" href="/{next}">On</a>'
SPIDER = """\
import crawlframe
class Manual(crawlframe.Spider):
    name = "manual"
    start_urls = [{url!r}]
    def parse(self, response):
        yield from response.follow_all(css={links!r})
"""


class Manual:
    """The front page lists the topics. With `changes`, a layout differs on some pages."""

    def __init__(self, site, folder):
        self.site, self.folder, self.path = site, folder, folder / "themed.py"
        self.layout, self.sign, self.topics, self.changes = OLD, "¶", TOPICS, {}
        site.default = self._reply

    def _reply(self, hit):
        name = hit.path[1:] or "front"
        menu = "".join(f'<a href="/{each}">{each}</a>' for each in self.topics)
        prose = f"This is all that the manual has to say of {name}, at some length. " * 2
        content = (
            f'<section id="{name}"><h1>On {name}<i>{self.sign}</i></h1><p>{prose}</p><h2>More of {name}</h2>'
            f'<div class="code"><pre>pass</pre></div><div class="code"><pre>pass</pre></div><pre>not code</pre>'
            f'<div class="code"><pre>print({name})</pre></div>'
            f'<div class="toc">{menu * (name == "front")}</div></section>'
        )
        after = dict(zip(["front", *self.topics], [*self.topics, "end"], strict=True))[name]
        return self.changes.get(name, self.layout).format(content=content, menu=menu, next=after)

    def write(self, fields, links=".toc a"):
        body = f"        yield {{'url': response.url, {fields}}}"
        self.path.write_text(SPIDER.format(url=self.site / "", links=links) + body)

    async def night(self):
        settings = {"HISTORY_DIR": str(self.folder / "history")}
        items = (await crawl(spider_in(str(self.path), Settings()), settings, name="manual")).items
        return sorted(items, key=lambda item: item["url"])

    async def redesign(self, **changes):
        """Return the items from before a change, and the repair after it."""
        before = await self.night()
        vars(self).update({"layout": NEW} | changes)
        await self.night()
        return before, await self.repair()

    async def repair(self):
        with History(self.folder / "history") as history:
            repairer = Repairer(spider_in(str(self.path), Settings()), Settings(), history, {})
            await repairer.crawl()
        repairer.raise_error()
        return repairer.repair

    async def repaired(self, repair):
        """Return the items of the repaired spider."""
        assert not repair.problems, str(repair)
        repair.source.write()
        return await self.night()


@pytest.fixture
def manual(site, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Manual(site, tmp_path)
    for name in ("themed", "themed_spider"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("query", "successor"),
    [
        ('css("div.body div.code pre")', '"article div.code pre"'),
        ("""xpath("//div[@class='body']//div[@class='code']/pre")""", """"//article//div[@class='code']/pre\""""),
    ],
    ids=["css", "xpath"],
)
async def test_end_of_the_query_is_kept_and_equal_rows_are_paired(manual, query, successor):
    manual.write(f'"code": [pre.xpath("string()").get() for pre in response.{query}]')
    before, repair = await manual.redesign()
    assert await manual.repaired(repair) == before
    assert successor in manual.path.read_text()


async def test_whole_text_may_have_other_signs(manual):
    manual.write('"text": " ".join(response.css("div.body ::text").getall())')
    before, repair = await manual.redesign(sign="#")
    assert await manual.repaired(repair) == [item | {"text": item["text"].replace("¶", "#")} for item in before]


async def test_one_page_repairs_the_links_and_the_fields_wait_for_the_others(manual):
    fields = '"id": response.css(".body section::attr(id)").get(), "title": response.css(".body h2::text").get()'
    manual.write(fields, links=".body .toc a")
    before, repair = await manual.redesign()
    assert "too few of the baseline's pages to repair id, title" in str(repair)
    await manual.repaired(repair)
    assert fields in manual.path.read_text()
    assert await manual.repaired(await manual.repair()) == before


async def test_site_that_has_lost_its_pages_is_declined(manual):
    manual.write('"id": response.css(".body section::attr(id)").get()')
    _, repair = await manual.redesign(topics=[])
    assert "too few of the baseline's pages to repair id" in repair.problems[-1]


async def test_selector_does_not_name_the_value_that_it_gives(manual):
    manual.topics = []
    manual.write('"id": response.css(".body section::attr(id)").get()')
    before, repair = await manual.redesign()
    assert await manual.repaired(repair) == before
    assert "#front" not in manual.path.read_text()


async def test_link_in_a_field_may_stand_in_several_places(manual):
    manual.layout = '<link rel="next" href="/{next}">' + OLD
    manual.write('"next": response.css("a.onward::attr(href)").get()')
    before, repair = await manual.redesign(layout='<link rel="next" href="/{next}">{content}')
    assert "17 of 17 values" in str(repair)
    assert await manual.repaired(repair) == before


async def test_position_in_a_list_of_changing_length_is_declined(manual):
    manual.write('"next": response.css("a.onward::attr(href)").get()')
    layout = '{content}<p><a href="/help"></a><a href="/{next}"></a>'
    _, repair = await manual.redesign(layout=layout, changes={"topicc": layout + '<a href="/more"></a>'})
    assert "a position in a list whose length differs" in repair.problems[0]


def test_steps_find_what_the_whole_query_does():
    chance = random.Random(1)

    def markup(depth):
        tag, name = chance.choice(["div", "p", "b", "table", "tr", "td"]), chance.choice(["x", "y", "x y"])
        inside = "".join(markup(depth - 1) for _ in range(chance.randrange(4) if depth else 0))
        text, tail = chance.choices(["", " ", "t", "u<!--c-->v"], k=2)
        return f'<{tag} class="{name}">{text}{inside}</{tag}>{tail}'

    languages = {
        True: (
            [""],
            ["div", "p", "tr", "table", ".x", "b.y", "p:nth-of-type(2)", "[class='x y']"],
            [" ", " > ", " + "],
        ),
        False: (
            ["//", ".//"],
            ["div", "b", "tr", "table", "p[2]", "*[has-class('x')]"],
            ["//", "/", "/following-sibling::*[1]/self::"],
        ),
    }
    endings = {True: ["", "::text", " ::text", "::attr(class)"], False: ["", "/text()", "//text()", "/@class"]}
    walked = 0
    for _ in range(40):
        top = Selector(text=markup(4) + markup(4)).root
        for root in (top, chance.choice(list(top.iter("*")))):
            scope = Scope(root, "http://example.com/")
            for is_css in chance.choices([True, False], k=40):
                starts, tests, signs = languages[is_css]
                later = "".join(chance.choice(signs) + chance.choice(tests) for _ in range(chance.randrange(3)))
                query = chance.choice(starts) + chance.choice(tests) + later + chance.choice(endings[is_css])
                expected = scope.evaluate(query, is_css)
                assert scope.find(query, is_css) == expected, query
                walked += bool(expected and steps_of(query, is_css))
    assert walked > 500
