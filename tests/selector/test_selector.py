"""Selectors give what parsel gives, whichever shortcuts they take."""

import functools
from unittest.mock import patch

import parsel
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from parsel.xpathfuncs import has_class, set_xpathfunc

from crawlframe import Selector
from crawlframe.http import HtmlResponse
from crawlframe.selector import SelectorList

URL = "http://example.com/a/"
PIECES = [
    *("<div>", "</div>", "<p>", "</p>", "<form>", "<input name=q>", "<select>", "<label>", "<textarea>", "<!-- c -->"),
    *("<div class=a>", '<p class="a b">', '<b CLASS=" b\ta-b ">', "<i class=ab>", "<p class>", "<?pi x?>", "</b>"),
    *("<div id=a>", "<p id=b class=a>", "<a href=x id='a '>", "<meta charset=gbk>", "<?xml version='1.0'?>", "<br>"),
    *("text", " ", "\n", "é", "\u3000", "\xa0", "\0", "\x01", "\x1c", "\ufeff", "&amp;", "<", ">", "\uffff"),
]
bodies = st.lists(st.sampled_from([*(piece.encode() for piece in PIECES), b"\xff", b"\xc3"]), max_size=25).map(b"".join)
pages = st.builds(
    lambda body, closed, encoding: HtmlResponse(URL, body=b"<p>%s</p>" % body if closed else body, encoding=encoding),
    bodies,
    st.booleans(),
    st.sampled_from(["utf-8", "cp1252", "gb18030"]),
)
steps = st.sampled_from([".a", ".b", ".a-b", "#a", "#b", "p", "*", "p.a", ".a.b", "#b.a", ".a:first-child", "[id]"])
css_queries = st.builds(
    lambda first, rest, end: first + "".join(map("".join, rest)) + end,
    steps,
    st.lists(st.tuples(st.sampled_from([" ", " > ", " + ", " ~ ", ", "]), steps), max_size=2),
    st.sampled_from(["", "::text", " ::text", "::attr(class)"]),
)
XPATHS = [".", "//p", ".//text()", "//@id", "count(//p)", "boolean(//b)", "string(.)", "//comment()", "id('a')", ".."]
XPATHS += ["string(//p)", "normalize-space(.//b)"]
XPATHS += ["//*[re:test(@class, '^a')]", "//*[has-class('a')]", "set:difference(//p, //p[@id])"]
XPATHS += [
    "//p[@class]",
    ".//*[@id='a']//text()",
    "//p[@class][1]",
    "(//*[contains(@class, 'a')])[2]",
    "//b[@x='//a[@b]']",
]


def state(selectors):
    return [
        (each.get(), each.type, type(each.root), each.namespaces, repr(each).partition(" ")[2]) for each in selectors
    ]


on_libxml2 = patch("crawlframe.http.htmlparser._chosen", "libxml2")


@on_libxml2
@given(pages)
def test_a_page_is_parsed_as_parsel_parses_its_text(response):
    ours, theirs = response.selector.root, parsel.Selector(response.text, "html", base_url=URL).root
    assert etree.tostring(ours.getroottree()) == etree.tostring(theirs.getroottree())
    assert [type(node) for node in ours.iter()] == [type(node) for node in theirs.iter()]
    assert ours.base_url == theirs.base_url


@on_libxml2
@given(pages, css_queries, css_queries, st.sampled_from(XPATHS))
def test_queries_find_what_parsel_finds(response, outer, inner, xpath):
    theirs = parsel.Selector(response.text, "html")
    assert state(response.css(outer)) == state(theirs.css(outer))
    assert state(response.css(outer).css(inner)) == state(theirs.css(outer).css(inner))
    assert state(response.xpath(xpath)) == state(theirs.xpath(xpath))
    assert state(response.css(outer).xpath(xpath)) == state(theirs.css(outer).xpath(xpath))


@pytest.mark.parametrize("query", ["//p[", "//x:p", "nothing()", "//p[@id=$missing]"])
def test_a_faulty_xpath_is_reported_with_its_text(query):
    with pytest.raises(ValueError, match="XPath error") as raised:
        Selector(text="<p id=1>").xpath(query)
    assert query in str(raised.value)


def test_variables_and_registered_namespaces_are_heeded():
    page = Selector(text="<p id=1>one</p><p id=2>two</p>")
    assert page.xpath("//p[@id=$id]/text()", id="2").getall() == ["two"]
    first, second = page.css("p")
    first.register_namespace("regexp", "http://exslt.org/regular-expressions")
    assert first.xpath("self::*[regexp:test(., 'o.e')]/@id").get() == "1"
    assert "regexp" not in second.namespaces


def test_a_subclass_gets_results_of_its_own_class():
    class Shouting(Selector):
        def get(self):
            return super().get().upper()

    assert Shouting(text="<p>quiet</p>").css("p").css("::text").getall() == ["QUIET"]


def page(markup, cls=HtmlResponse):
    return cls(URL, body=markup, encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml"><P>tea</P></html>', "tea"),
        ('{"html": "<p>tea</p>"}', "tea"),
        ("<p>thé</p>".encode(), "thé"),
    ],
    ids=["XHTML", "JSON", "bytes"],
)
def test_text_is_read_as_html(text, found):
    assert Selector(text=text).css("p::text").getall() == [found]


def test_text_that_declares_itself_xml_keeps_its_tags():
    feed = '<?xml version="1.0"?><!-- <html> --><rss><pubDate>today</pubDate><link>/tea</link></rss>'
    assert Selector(text=feed).xpath("//pubDate/text() | //link/text()").getall() == ["today", "/tea"]


def test_json_that_is_given_as_text_answers_jmespath():
    assert Selector(text=' {"teas": ["<b>green</b>", 2]}').jmespath("teas").getall() == ["<b>green</b>", 2]


@pytest.mark.usefixtures("either_tree")
@pytest.mark.parametrize("start", ["", "\ufeff"], ids=["shortcut", "parsel"])
def test_the_tree_knows_the_pages_base(start):
    response = page(start + '<base href="/shelf/"><form action="find"></form>')
    assert response.css("form")[0].root.action == "http://example.com/shelf/find"
    assert Selector(response, base_url="http://other.test/").root.base_url == "http://other.test/"


def test_a_response_that_makes_its_own_text_is_queried_by_that():
    class Uncommented(HtmlResponse):
        @property
        def text(self):
            return super().text.replace("<!--", "").replace("-->", "")

    response = page('<p>one</p><!-- <base href="/shelf/"><p>two</p> -->', Uncommented)
    assert response.css("p::text").getall() == ["one", "two"]
    assert response.urljoin("tea") == "http://example.com/shelf/tea"


def test_a_selector_can_be_given_its_response():
    selector, response = Selector(text="<p>"), page("<p>")
    selector.response = response
    assert selector.response is response


@pytest.mark.usefixtures("either_tree")
@pytest.mark.parametrize(
    ("cls", "name", "calls"),
    [
        *((cls, "__init__", 3) for cls in (Selector, parsel.Selector)),
        *((cls, "xpath", 2) for cls in (Selector, parsel.Selector)),
        *((cls, name, 1) for cls in (Selector, parsel.Selector) for name in ("css", "_css2xpath", "get")),
        (parsel.SelectorList, "xpath", 1),
    ],
)
def test_a_patched_method_is_called_as_often_as_in_parsel(cls, name, calls, monkeypatch):
    method, heard = getattr(cls, name), []

    @functools.wraps(method)
    def listening(*args, **kwargs):
        heard.append(name)
        return method(*args, **kwargs)

    monkeypatch.setattr(cls, name, listening)
    assert page("<p>tea</p>").css("p").xpath("text()").get() == "tea"
    assert len(heard) == calls


def test_results_come_in_the_list_class_that_is_set(monkeypatch):
    monkeypatch.setattr(Selector, "selectorlist_cls", type("Results", (SelectorList,), {}))
    assert type(page("<p>").css("p")).__name__ == "Results"


def test_an_xpath_function_that_was_removed_is_gone():
    response = page("<p>")
    set_xpathfunc("drink", lambda context: "tea")
    assert response.xpath("drink()").get() == "tea"
    set_xpathfunc("drink", None)
    with pytest.raises(ValueError, match="Unregistered function"):
        response.xpath("drink()")


@pytest.mark.usefixtures("either_tree")
def test_has_class_can_be_replaced():
    response = page("<p class=a>tea</p>")
    assert response.xpath("//p[has-class('a')]")
    set_xpathfunc("has-class", lambda context, name: False)
    try:
        assert not response.xpath("//p[has-class('a')]")
    finally:
        set_xpathfunc("has-class", has_class)


@pytest.mark.usefixtures("either_tree")
def test_an_ordinary_query_takes_the_shortcut(monkeypatch):
    """A new parsel can switch it off, which only the benchmark would otherwise show."""
    monkeypatch.setattr("parsel.selector.create_root_node", None)
    monkeypatch.setattr("crawlframe.selector.document.Tree.lxml_element", None)
    monkeypatch.setattr("parsel.selector._get_xpath_evaluator", None)
    assert page("<p class=a>tea</p>").css(".a:nth-child(1)").xpath("normalize-space(text())").get() == "tea"
