"""An article's parts, by selectors and by the library."""

import sys

import pytest

from crawlframe.articles import ArticleExtractor, ArticleText
from crawlframe.http import HtmlResponse

FIRST = "The council voted on Tuesday to keep the old ferry running for another five years, at a cost of two million."
SECOND = "Its timetable stays as it is, and the café on the pier, which closed last winter, is to open again in May."
PAGE = f"""<html><head><meta charset="utf-8"><title>Ferry stays | Harbour Post</title>
<meta property="og:site_name" content="Harbour Post">
<meta property="article:published_time" content="2024-02-01T10:30:00Z"></head>
<body><nav><a href="/">Home</a> <a href="/sport">Sport</a></nav>
<article><h1>Ferry <em>stays</em></h1>
<div id="text"><p>{FIRST}</p><script>track()</script><p>{SECOND}</p></div></article>
<div id="comments"><p>What a waste of money, if you ask me, and I am sure that I am not alone in thinking so.</p></div>
<footer><b>a &lt;i&gt; b</b> <b>Imprint</b></footer></body></html>"""


def page(text=PAGE, encoding="utf-8"):
    headers = {"Content-Type": f"text/html; charset={encoding}"}
    return HtmlResponse("http://127.0.0.1/ferry", body=text.encode(encoding), headers=headers)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_with_no_selector_the_library_finds_the_article_whatever_the_markup_calls_its_encoding(encoding):
    expected = ArticleText("Ferry stays", "Harbour Post", "2024-02-01", f"{FIRST}\n{SECOND}")
    assert ArticleExtractor().extract(page(encoding=encoding)) == expected


def test_selectors_need_no_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "trafilatura", None)
    selectors = {"title": "h1", "source": "footer b::text", "time": "//meta[contains(@property, 'time')]/@content"}
    found = ArticleExtractor(**selectors, body="#text").extract(page())
    assert found == ArticleText("Ferry stays", "a <i> b", "2024-02-01T10:30:00Z", f"{FIRST}\n{SECOND}")
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'crawlframe\[articles\]'"):
        ArticleExtractor(**selectors)


def test_a_body_is_all_matches_and_a_selector_that_matches_nothing_gives_none():
    found = ArticleExtractor(title="h2", body="#text p").extract(page())
    assert found == ArticleText(None, "Harbour Post", "2024-02-01", f"{FIRST}\n{SECOND}")


@pytest.mark.parametrize(("text", "source"), [("", None), ("<html><body></body></html>", "127.0.0.1")])
def test_an_empty_page_has_at_most_its_host_as_a_source(text, source):
    assert ArticleExtractor().extract(page(text)) == ArticleText(None, source, None, None)


@pytest.mark.parametrize("selector", ["h1[", "//h1[", "", "h1::txt"])
def test_a_malformed_selector_is_refused_at_once(selector):
    with pytest.raises(ValueError, match=r"title=.* is neither a CSS selector nor an XPath"):
        ArticleExtractor(title=selector)


@pytest.mark.usefixtures("either_tree")
def test_nested_matches_give_their_text_once():
    extractor = ArticleExtractor(title="h1", source="b", time="time", body="article div, article p")
    assert extractor.extract(page()).body == f"{FIRST}\n{SECOND}"
