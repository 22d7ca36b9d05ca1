"""A shop is crawled, redesigned and crawled again. The repaired spider must then be right on a third night."""

import random
import sys
from textwrap import dedent, indent

import pytest

from crawlframe.commands.runspider import spider_in
from crawlframe.history import History
from crawlframe.history.repair import Repairer
from crawlframe.history.repair.source import File
from crawlframe.settings import Settings
from tests.support.cli import refusal
from tests.support.crawling import crawl
from tests.support.site import Page

NAMES = "Assam Bancha Ceylon Darjeeling Earl Fennel Genmaicha Hojicha Jasmine Keemun Lapsang Matcha".split()  # noqa: SIM905
PLAIN = '<h1 class="name">{name}</h1><span class="price">{price}</span>'
LINK = '<a class="product" href="/p/{name}">{name}</a>'
ROW = '<li class="product"><a href="/p/{name}">{name}</a><span class="price">{price}</span></li>'
HEAD = """\
import crawlframe
from crawlframe.linkextractors import LinkExtractor
from crawlframe.loader import ItemLoader
from crawlframe.spiders import CrawlSpider, Rule
{top}
class Shop({base}):
    name = "shop"
    start_urls = [{url!r}]
"""
FOLLOW = """
def parse(self, response):
    yield from response.follow_all(css="a.product", callback=self.page)
"""
PAGE = """
def page(self, response):
    yield {"name": response.css("h1.name::text").get(), "price": response.css("span.price::text").get()}
"""


class Nights:
    def __init__(self, site, folder):
        self.site, self.folder, self.path = site, folder, folder / "teashop.py"
        self.prices = {name: f"{10 + number}.50" for number, name in enumerate(NAMES)}
        self.before = dict(self.prices)
        self.page, self.row, self.front = PLAIN, LINK, "{}"
        site.default = self._reply

    def _reply(self, hit):
        def filled(layout, name):
            layout = layout(NAMES.index(name) if name in NAMES else 99) if callable(layout) else layout
            return layout.format(name=name, price=self.prices[name], before=self.before.get(name, "99.00"))

        if hit.path == "/":
            return self.front.format("".join(filled(self.row, name) for name in self.prices))
        name = hit.path.removeprefix("/p/")
        return filled(self.page, name) if name in self.prices else Page("", 404)

    def write(self, body, top="", base="crawlframe.Spider"):
        self.path.write_text(HEAD.format(top=top, base=base, url=self.site / "") + indent(dedent(body), "    "))

    async def crawl(self, **settings):
        items = (await crawl(spider_in(str(self.path), Settings()), settings, name="shop")).items
        return sorted(map(dict, items), key=str)

    async def night(self):
        return await self.crawl(HISTORY_DIR=str(self.folder / "history"))

    async def redesign(self, drift=("Assam", "Keemun"), **layouts):
        """Crawl before and after a change of layout, in which some prices change too, and return the repair."""
        await self.night()
        vars(self).update(layouts)
        self.prices |= {name: f"{3 + number}.25" for number, name in enumerate(drift)}
        await self.night()
        return await self.repair()

    async def repair(self):
        hits = len(self.site.hits)
        with History(self.folder / "history") as history:
            repairer = Repairer(spider_in(str(self.path), Settings()), Settings(), history, {})
            await repairer.crawl()
        repairer.raise_error()
        assert len(self.site.hits) == hits
        return repairer.repair

    async def assert_right(self, repair, clean=str):
        assert not repair.problems, str(repair)
        repair.source.write()
        self.prices |= {"Ceylon": "0.75", "Oolong": "44.00"}
        expected = [{"name": name, "price": clean(price)} for name, price in self.prices.items()]
        assert await self.crawl() == sorted(expected, key=str), str(repair)


@pytest.fixture
def nights(site, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    nights = Nights(site, tmp_path)
    nights.write(FOLLOW + PAGE)
    yield nights
    for name in ("teashop", "teashop_spider"):
        sys.modules.pop(name, None)


NAME = '<h1 class="name">{name}</h1>'


@pytest.mark.parametrize(
    ("page", "selector"),
    [
        ('<h1>Shop</h1><h2>{name}</h2><s class="sum">{before}</s><b class="sum now">{price}</b>', '".now::text"'),
        (NAME + '<b class="css-1x9k" itemprop="price">{price}</b>', "\"[itemprop='price']::text\""),
        (NAME + "<dl><dt>Weight</dt><dd>100</dd><dt>Price</dt><dd>{price}</dd></dl>", "dt:contains('Price') + dd"),
        (NAME + '<aside><b class="sum">1.00</b></aside><p class="buy"><b class="sum">{price}</b>', ".buy"),
        (NAME + '<meta itemprop="price" content="{price}">', "::attr(content)"),
        ('<title>{name}</title><li class="crumb">{name}</li><h1 class="top">{name}</h1><b>{price}</b>', ".top::text"),
        (NAME + """<b class='a"+exit()+"\\ it&apos;s {{x}}'>{price}</b>""", '"b::text"'),
    ],
    ids=["struck", "itemprop", "label", "ancestor", "attribute", "heading", "hostile"],
)
async def test_field_gets_a_stable_selector(nights, page, selector):
    await nights.assert_right(await nights.redesign(page=page))
    assert selector in nights.path.read_text()


def sometimes(usual, other):
    return lambda number: NAME + (other if number in (0, 4) else usual)


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        (NAME + '<span class="cost">4.99</span>', "too few of its old values"),
        (NAME + '<span class="cost">12.50</span>', "too few of its old values"),
        (NAME + '<b class="list">{price}</b><b class="net">{price}</b>', "cannot tell"),
        (NAME + '<b class="was">{before}</b><b class="now">{price}</b>', "cannot tell"),
        (NAME + "<del>{before}</del>", "struck out"),
        (NAME + '<b class="cost">{price} EUR</b>', "the spider then gives '"),
        (sometimes('<b class="cost">{price}</b>', '<i class="sale">{price}</i>'), "overlooks"),
        (sometimes('<b class="cost">{price}</b>', '<i class="sale">1.00</i>'), "finds nothing"),
    ],
    ids=["gone", "fixed", "twins", "yesterdays", "struck", "form", "two-layouts", "sale"],
)
async def test_doubt_is_declined(nights, page, reason):
    [problem] = (await nights.redesign(["Assam"], page=page)).problems
    assert "Cannot repair price" in problem
    assert reason in problem


@pytest.mark.parametrize("name", ["list", "renamed"])
async def test_value_that_stood_beside_the_real_one_is_not_its_successor(nights, name):
    nights.page = sometimes('<span class="price">{price}</span><i class="list">{price}</i>', PLAIN[28:] + "<i>7</i>")
    repair = await nights.redesign((), page=sometimes(f'<i class="{name}">{{price}}</i>', f'<i class="{name}">7</i>'))
    assert "Cannot repair price" in repair.problems[0]


async def test_copy_that_was_there_before_does_not_stand_in_the_way(nights):
    nights.page = PLAIN + '<p class="cart">{price}</p>'
    await nights.assert_right(await nights.redesign(page=NAME + '<p class="cart">{price}</p><b>{price}</b>'))
    assert "cart" not in nights.path.read_text()


async def test_values_that_all_change_in_the_same_markup_break_nothing(nights):
    repair = await nights.redesign(NAMES, page=PLAIN + '<i class="was">{before}</i>')
    assert not repair.repaired
    assert not repair.problems


@pytest.mark.parametrize(
    ("body", "top"),
    [
        (
            """
            def page(self, response):
                name = response.xpath("//h1[@class='name']/text()").get().strip()
                yield {"name": name, "price": float(response.xpath('normalize-space(//span)').re_first(r"[\\d.]+"))}
            """,
            "",
        ),
        (
            """
            def page(self, response):
                loader = ItemLoader({}, response=response)
                loader.add_css("name", NAME)
                loader.add_xpath("price", self.queries["price"], re=r"[\\d.]+")
                item = loader.load_item()
                yield {"name": item["name"][0].strip(), "price": float(item["price"][0])}
            queries = {"price": "//span[@class='price']/text()"}
            """,
            'NAME = "h1.name::text"',
        ),
        (
            """
            def page(self, response):
                name, price = text(response, "h1.name"), text(response, ".price")
                yield {"name": name, "price": float(price.strip("$ USD"))}
            """,
            'def text(response, css): return response.css(f"{css}::text").get().strip()',
        ),
    ],
    ids=["xpath", "loader", "helper"],
)
async def test_spider_cleans_its_values_and_raises_on_the_new_pages(nights, body, top):
    nights.write(FOLLOW + dedent(body), top)
    nights.page = NAME + '<span class="price">${price}</span>'
    repair = await nights.redesign(page='<h2 class="title">\n  {name}\n</h2><b class="cost"> {price} USD</b>')
    await nights.assert_right(repair, float)


@pytest.mark.parametrize(
    "queries",
    [
        ("css('li.product')", "css('a::text')", "css('.price::text')"),
        ("xpath('//li')", "xpath('./a/text()')", "xpath('span/text()')"),
    ],
    ids=["css", "xpath"],
)
async def test_rows_that_come_go_and_move(nights, queries):
    body = """
    def parse(self, response):
        for row in response.{}:
            yield {{"name": row.{}.get(), "price": row.{}.get()}}
    """
    nights.write(body.format(*queries))
    nights.row = ROW
    await nights.night()
    nights.prices = {"Rooibos": "5.00"} | dict(list(nights.prices.items())[:0:-1]) | {"Earl": "1.00"}
    nights.row = '<tr><td><a href="/p/{name}"><img></a><td class="title">{name}<td>100 g<td>{price}</tr>'
    nights.front = "<nav><p>Teas</p></nav><table><thead><tr><th>Name<th>Price</thead><tbody>{}</tbody></table>"
    await nights.night()
    await nights.assert_right(await nights.repair())


CARD = '<div class="card"><a href="/p/{name}"><img></a><h3><a href="/p/{name}">See {name}</a></h3></div>'
RULE = 'rules = [Rule(LinkExtractor(restrict_css="a.product"), "page")]'
BY_HAND = """
def parse(self, response):
    for href in response.css("a.product::attr(href)").getall():
        yield response.follow(href, self.page)
"""


@pytest.mark.parametrize("links", [FOLLOW, RULE, BY_HAND], ids=["follow_all", "rule", "href"])
async def test_links_are_repaired_first_and_the_pages_behind_them_after_the_next_crawl(nights, links):
    nights.write(links + PAGE, base="CrawlSpider" if links is RULE else "crawlframe.Spider")
    front = '<nav><a href="/about">About</a></nav>{}'
    repair = await nights.redesign(row=CARD, front=front, page='<h2>{name}</h2><b class="cost">{price}</b>')
    assert not repair.problems, str(repair)
    assert "has no page for page" in str(repair)
    repair.source.write()
    await nights.night()
    await nights.assert_right(await nights.repair())
    assert "/about" not in nights.site.paths


async def test_link_to_the_next_page_is_known_by_its_words(nights):
    nights.write(FOLLOW.replace("a.product", "li.more a") + PAGE)
    nights.row, nights.front = "", '<li class="more"><a href="/p/Assam">Next</a></li>'
    front = '<a class="number" href="/p/Assam">2</a><a class="onward" href="/p/Assam">Next</a>'
    assert 'css=".onward"' in str(await nights.redesign(front=front))


async def test_first_of_many_is_not_replaced_by_a_looser_first(nights):
    nights.write(FOLLOW + PAGE.replace("span.price", "#buy > b"))
    nights.page = NAME + '<div id="buy"><b>{price}</b><b>Tax</b><p><b>Free</b></p></div>'
    repair = await nights.redesign(page=nights.page.replace('id="buy"', 'class="offer"'))
    nights.page = nights.page.replace("<b>", "<p><b>New</b></p><b>", 1)
    await nights.assert_right(repair)


async def test_value_that_is_passed_to_the_next_page(nights):
    nights.write(
        """
        def parse(self, response):
            for row in response.css("li"):
                price = row.css(".price::text").get()
                yield response.follow(row.css("a")[0], self.page, cb_kwargs={"price": price})
        def page(self, response, price):
            yield {"name": response.css("h1::text").get(), "price": price}
        """
    )
    nights.row = ROW
    await nights.assert_right(await nights.redesign(row=ROW.replace('"price"', '"cost"')))


async def test_only_the_broken_one_of_two_equal_strings_is_edited(nights):
    nights.write(FOLLOW + '    assert response.css("span.price::text")\n' + PAGE)
    nights.row = LINK + '<span class="price">{price}</span>'
    await nights.assert_right(await nights.redesign(page=NAME + '<b class="cost">{price}</b>'))


async def test_query_that_the_program_builds_is_only_reported(nights):
    nights.write(FOLLOW + PAGE.replace('"span.price::text"', '"span.%s::text" % "price"'))
    [problem] = (await nights.redesign(page=NAME + '<b class="cost">{price}</b>')).problems
    assert ".cost::text agrees on 10 of 12 values, but no one string" in problem


async def test_field_that_no_query_explains_is_not_passed_over(nights):
    nights.write(FOLLOW + PAGE.replace('response.css("span.price::text").get()', "response.text.partition('span')[2]"))
    [problem] = (await nights.redesign(page="<h2>{name}</h2><b>{price}</b>")).problems
    assert "Cannot repair price" in problem


def test_any_value_stays_one_string_in_any_literal():
    chance = random.Random(1)
    for _ in range(300):
        value = "".join(chance.choices("a'\"\\\n\r{}é€\0 #", k=chance.randrange(8)))
        literal = chance.choice(["'a'", '"a"', "r'a'", '"""a"""', "'a' \"b\""])
        file = File("x.py", f"# coding: latin-1\r\né, x = 'é', {literal}\r\n".encode("latin-1"))
        names = {}
        exec(file.with_literal(1, value).content, names)
        assert (names["é"], names["x"]) == ("é", value)


def test_command_in_a_scrapy_project_keeps_the_rest_of_the_file(nights, cli):
    cli.add_scrapy_project()
    queries = cli.folder / "shop/queries.py"
    queries.write_bytes(before := b"# coding: latin-1\r\nNOTE, PRICE = 'th\xe9', r'span.price::text'\r\n")
    head = "import scrapy\nfrom shop.queries import PRICE\nclass Shop(scrapy.Spider):\n    name = 'shop'\n"
    body = f"start_urls = [{nights.site.url!r}]" + FOLLOW + PAGE.replace('"span.price::text"', "PRICE")
    cli.write("shop/spiders/tea.py", head + indent(body, "    "))
    assert cli("crawl", "shop", "--history", "history").returncode == 0
    assert "needs a good run before" in refusal(cli("repair", "shop", "--history", "history"))
    nights.page = NAME + '<b itemprop="price">{price}</b>'
    cli("crawl", "shop", "--history", "history")
    shown = cli("repair", "shop", "--history", "history")
    assert (shown.returncode, queries.read_bytes()) == (0, before)
    assert "price (shop/queries.py:2)" in shown.stdout
    assert "12 of 12 values" in shown.stdout
    assert cli("repair", "shop", "--history", "history", "--apply").returncode == 0
    assert queries.read_bytes() == before.replace(b"span.price", b'[itemprop="price"]')


async def test_script_that_starts_the_command_is_not_run_again(nights, cli):
    await nights.redesign(page=NAME + '<b class="cost">{price}</b>')
    script = nights.folder / "launch.py"
    script.write_text("from crawlframe.cmdline import execute\nprint('launched')\nexecute()\n")
    done = cli.python(script, "repair", nights.path, "--history", nights.folder / "history", "--apply")
    assert (done.returncode, done.stdout.count("launched")) == (0, 1), done.stderr
    assert ".cost::text" in nights.path.read_text()
