"""Selectors give what parsel gives, whichever shortcuts they take."""

import parsel
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from crawlframe import Selector
from crawlframe.http import HtmlResponse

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
XPATHS += ["//*[re:test(@class, '^a')]", "//*[has-class('a')]", "set:difference(//p, //p[@id])"]


def state(selectors):
    return [
        (each.get(), each.type, type(each.root), each.namespaces, repr(each).partition(" ")[2]) for each in selectors
    ]


@given(pages)
def test_a_page_is_parsed_as_parsel_parses_its_text(response):
    ours, theirs = response.selector.root, parsel.Selector(response.text, "html", base_url=URL).root
    assert etree.tostring(ours.getroottree()) == etree.tostring(theirs.getroottree())
    assert [type(node) for node in ours.iter()] == [type(node) for node in theirs.iter()]
    assert ours.base_url == theirs.base_url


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
