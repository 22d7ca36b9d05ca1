"""A browser's tree: where it is used, what keeps working on it, and its copy in lxml."""

import pickle
import re

import parsel
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from twisted.internet.defer import Deferred, ensureDeferred

from crawlframe import FormRequest, Selector, Spider, signals
from crawlframe.http import HtmlResponse, TextResponse, XmlResponse
from crawlframe.linkextractors import LinkExtractor
from crawlframe.loader import ItemLoader
from tests.selector.test_selector import URL, XPATHS, css_queries, page, state
from tests.support.crawling import crawl

PIECES = [
    *(
        "<div class=a>",
        "</div>",
        '<p class="a b" id=a>',
        "<b id=b>",
        "<p class=A>",
        "</b>",
        "<form>",
        "<input checked>",
        "<br>",
    ),
    *("<table>", "<tr>", "<td>", "<tbody>", "</table>", "<template>", "</template>", "<noscript>", "</noscript>"),
    *("<svg viewBox=1 xmlns=u>", "<a xlink:href='é ü' href='é ü'>", "</svg>", "<math>", "<mi>", "<o:p>", "<a<b>"),
    *("<i @click=x :y='\"'>", '<u a"b {c}=1 2=3>', "<s title='\x01\r\n&#13;'>", "<html xml:lang=en xmlns=u>"),
    *("<!-- a -- b -->", "<!---->", "<?php x ?>", "</html>", "<script>a<b&&c</script>", "<textarea>\n", "<frameset>"),
    *("text", " ", "\n", "é\xa0", "\0", "\x0b", "&#1;", "&#13;", "&amp;", "<", "]]>", "\uffff", "\U0001f375"),
]
markups = st.builds(
    lambda start, pieces: start + "".join(pieces),
    st.sampled_from(["<!doctype html>", "<html>"]),
    st.lists(st.sampled_from(PIECES), max_size=20),
)
MORE_XPATHS = ["//@*", "//node()", "/*/..", "name(*[last()])", "//*[2]/following::text()[1]", "preceding-sibling::*[1]"]
MORE_XPATHS += ["//tbody/tr/td", "normalize-space()", "ancestor::*/@class", "//template/*", "count(//node())", "//svg"]


@settings(max_examples=settings().max_examples // 2)
@given(markups, css_queries, css_queries, st.sampled_from(XPATHS + MORE_XPATHS))
def test_queries_find_what_parsel_finds_in_the_lxml_tree(markup, outer, inner, xpath):
    theirs = parsel.Selector(root=page(markup).selector.root)
    assert state(page(markup).css(outer).css(inner)) == state(theirs.css(outer).css(inner))
    assert state(page(markup).css(outer)) == state(theirs.css(outer))
    assert state(page(markup).xpath(xpath)) == state(theirs.xpath(xpath))
    assert state(page(markup).css(outer).xpath(xpath)) == state(theirs.css(outer).xpath(xpath))
    for place, element in enumerate(theirs.css("*")):
        ours = page(markup).css("*")[place]
        assert (ours.attrib, ours.get()) == (dict(element.root.items()), element.get())


ROWS = "<table id=t><tr><td>1<tr><td>2<table><tr><td>3</table></table><table><thead><tr><td>4<tbody><tr><td>5</table>"


@pytest.mark.parametrize("in_lxml", [False, True])
@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("table > tr > td::text", "123"),
        ("table > tbody > tr > td::text", "1235"),
        ("table tr > td::text", "12345"),
        ("#t > tbody > tr > td > table > tr ::text", "3"),
        ("table:has(> tr)::attr(id)", "t"),
        ("//table/tr[2]/td/text()", "2"),
        ("//table/child::tr[last()]/td/text()", "23"),
        ("//table[count(tr) = 2]/@id", "t"),
        ("//table/tr/td/text() | //table/tbody/tr/td/text()", "1235"),
        ("//tr[td = 1]/parent::table/@id", "t"),
        ("//tr[1]/following-sibling::tr/td/text()", "2"),
        ("//table[not(@tr)][1]/tr[re:test(., '^1') and not(has-class('tr'))]//text()", "1"),
        ("(concat('tr', \"/tr\"))", "tr/tr"),
    ],
)
def test_a_row_is_found_with_or_without_its_implied_tbody(query, found, in_lxml):
    selector = page(ROWS).selector
    if in_lxml:
        assert selector.root.tag == "html"
    assert "".join((selector.xpath if query[0] in "/(" else selector.css)(query).getall()) == found


def test_a_faulty_query_for_rows_is_reported_as_it_was_written():
    with pytest.raises(ValueError, match=r"in //table/tr\[$"):
        page(ROWS).xpath("//table/tr[")


def test_a_tracking_pixel_leaves_the_head_whole_and_inert_content_is_in_reach():
    response = page("<head><noscript><img src=p></noscript><title>Tea</title></head><template><b>4</b></template>")
    assert response.css("head > title::text, noscript > img::attr(src), template > b::text").getall() == [
        "p",
        "Tea",
        "4",
    ]


@pytest.mark.parametrize(
    ("selector", "query"),
    [
        (lambda: Selector(text="<tr><td>tea</td></tr>"), "tr > td"),
        (lambda: page("<!-- more --><input type=hidden><td>tea<table></table>"), "td"),
        (lambda: Selector(text="<rss><guid/><image>tea</image></rss>"), "rss > image"),
        (lambda: Selector(XmlResponse(URL, body=b"<html><script/><p>tea</p></html>"), type="html"), "p"),
        (
            lambda: HtmlResponse(URL, 200, {"Content-Type": "application/xhtml+xml"}, b"<html><script/><p>tea</p>"),
            "p",
        ),
    ],
    ids=["row", "cell", "feed", "XML", "XHTML"],
)
def test_markup_that_is_no_html_page_keeps_its_tags(selector, query):
    assert selector().css(f"{query}::text").getall() == ["tea"]


PICTURE = "<picture><source><img alt=tea></picture>"


def test_every_way_to_a_selector_gives_the_browsers_tree():
    class Own(Selector):
        pass

    text = TextResponse(URL, body=PICTURE.encode())
    for selector in Selector(text=PICTURE), Selector(body=PICTURE.encode()), Own(page(PICTURE)), text.selector:
        assert selector.css("picture > img").attrib == {"alt": "tea"}


def test_links_are_those_that_a_browser_shows():
    response = page('<html><a href=tea rel=nofollow><table><tr><td>Tea</table></a></html><a href="jam"/>Jam</a>')
    links = [(link.url.removeprefix(URL), link.text, link.nofollow) for link in LinkExtractor().extract_links(response)]
    assert links == [("tea", "Tea", True), ("jam", "Jam", False)]
    assert len(LinkExtractor(restrict_css=":is(body, main) > a:not([rel], .ad)").extract_links(response)) == 1


@pytest.mark.parametrize("options", [{}, {"formcss": "[name=b]"}])
def test_a_form_in_a_table_has_the_controls_up_to_its_end_tag(options):
    markup = """<input name=x><table><form method=post><tr><td><form><input name=a><noscript><input name=n></noscript>
        <tr><td><textarea name=b>\n\n</form></textarea></td></tr></form></table><input name=y>"""
    assert FormRequest.from_response(page(markup), **options).body == b"a=&n=&b=%0D%0A%3C%2Fform%3E"


@pytest.mark.usefixtures("either_tree")
@pytest.mark.parametrize("loader_first", [True, False])
def test_a_change_shows_in_the_selectors_of_one_tree_and_in_no_other(loader_first):
    response = page("<div><p>tea</p><p class=ad>ad</p><p>jam</p></div>")
    early = ItemLoader({}, response=response) if loader_first else None
    (box,) = response.css("div")
    box.css(".ad").drop()
    box.css("p")[0].root.text = "chai"
    assert box.get() == "<div><p>chai</p><p>jam</p></div>"
    assert box.css("::text").getall() == response.css("p::text").getall() == ["chai", "jam"]
    assert box.root is response.css("div")[0].root
    loader = early or ItemLoader({}, response=response)
    assert loader.get_css("p::text") == ["tea", "ad", "jam"]
    loader.selector.css("p").drop()
    assert (loader.get_css("p"), len(response.css("p"))) == ([], 2)


@pytest.mark.usefixtures("either_tree")
def test_a_loader_does_not_parse_the_page_again(monkeypatch):
    response = page("<p>tea</p>")
    assert response.css("p")
    monkeypatch.setattr("turbohtml.parse", None)
    monkeypatch.setattr("lxml.etree.fromstring", None)
    assert ItemLoader({}, response=response).get_css("p::text") == ["tea"]


def test_a_response_that_a_loader_has_read_can_be_pickled():
    response = page("<p>tea</p>")
    ItemLoader({}, response=response)
    assert pickle.loads(pickle.dumps(response)).css("p::text").get() == "tea"


def test_markup_of_any_depth_reaches_lxml():
    selector = Selector(text="<div>" * 3000 + "<template>" * 3000 + "<!-- deep -->tea")
    assert selector.root.text_content() == "tea"


class Pictures(Spider):
    def parse(self, response):
        yield {"found": [len(each.css("picture > img")) for each in (response, Selector(text=response.text))]}


@pytest.mark.parametrize(("settings", "found"), [({}, 1), ({"HTML_PARSER": "libxml2"}, 0)])
async def test_a_setting_chooses_the_tree_for_as_long_as_the_crawl_runs(site, settings, found):
    site["/"] = PICTURE
    assert (await crawl(Pictures, settings, start_urls=[site.url])).items == [{"found": [found, found]}]
    assert page(PICTURE).css("picture > img")


async def test_an_unknown_parser_is_refused():
    with pytest.raises(ValueError, match="HTML_PARSER must be 'browser' or 'libxml2', not 'lxml'"):
        await crawl(Pictures, {"HTML_PARSER": "lxml"})


async def test_a_crawl_cannot_change_the_tree_of_one_that_is_running(site):
    site["/"], held = PICTURE, Deferred()
    receivers = {signals.spider_opened: lambda: held}
    first = ensureDeferred(crawl(Pictures, {"HTML_PARSER": "libxml2"}, receivers=receivers, start_urls=[site.url]))
    with pytest.raises(ValueError, match="is running with 'libxml2'"):
        await crawl(Pictures)
    held.callback(None)
    assert (await first).items == [{"found": [0, 0]}]


@pytest.mark.parametrize(("options", "found"), [([], 0), (["-s", "HTML_PARSER=browser", "--workers", "2"], 1)])
def test_under_the_alias_the_tree_is_libxml2s_unless_it_is_set(cli, site, tmp_path, options, found):
    site["/"] = PICTURE
    (tmp_path / "pictures.py").write_text(
        "import scrapy\n"
        "class Pictures(scrapy.Spider):\n"
        f"    name, start_urls = 'pictures', [{site.url!r}]\n"
        "    def parse(self, response):\n"
        "        yield {'found': len(response.css('picture > img'))}\n"
    )
    cli("runspider", tmp_path / "pictures.py", "-o", tmp_path / "items.jsonl", *options)
    assert (tmp_path / "items.jsonl").read_text() == f'{{"found": {found}}}\n'


def test_a_replay_shows_what_the_tree_changes(cli, site):
    site["/"] = PICTURE
    parse = "def parse(self, response): yield {'alt': response.css('picture > img::attr(alt)').get()}"
    cli("startproject", "shop", ".")
    cli.spider(f"start_urls = [{site.url!r}]\n{parse}")
    cli("crawl", "tea", "--record", "before", "-s", "HTML_PARSER=libxml2", "-s", "ROBOTSTXT_OBEY=0")
    assert cli("check", "--replay", "before", "-s", "HTML_PARSER=libxml2").returncode == 0
    changed = cli("check", "--replay", "before")
    assert changed.returncode == 1
    assert re.search("alt.*tea", changed.stdout)
