"""No reader of a site's XML fetches an entity, or expands one without bound."""

import pytest

from crawlframe.http import XmlResponse
from crawlframe.linkextractors import LinkExtractor
from crawlframe.loader import ItemLoader
from crawlframe.selector import Selector
from crawlframe.spiders import XMLFeedSpider
from crawlframe.utils.iterators import xmliter_lxml
from crawlframe.utils.sitemap import Sitemap

ALL_TEXT = ["string()", ".//@*"]


def through_selector(selector):
    return [selector.get(), *(text for query in ALL_TEXT for text in selector.xpath(query).getall())]


def through_feed_spider(iterator):
    class Feed(XMLFeedSpider):
        def parse_node(self, response, node):
            return through_selector(node)

    return lambda response: Feed("feed", iterator=iterator, itertag="url")._parse(response)


READERS = {
    "response": lambda response: through_selector(response.selector),
    "text": lambda response: through_selector(Selector(text=response.text, type="xml")),
    "as HTML": lambda response: through_selector(Selector(text=response.text)),
    "loader": lambda response: ItemLoader(response=response).get_xpath(ALL_TEXT),
    "links": lambda response: [link.url + link.text for link in LinkExtractor().extract_links(response)],
    "nodes": lambda response: [text for node in xmliter_lxml(response, "url") for text in through_selector(node)],
    "feed as XML": through_feed_spider("xml"),
    "feed as HTML": through_feed_spider("html"),
    "sitemap": lambda response: [entry["loc"] for entry in Sitemap(response.body)],
}


def document(doctype, entity, times=1):
    entries = f'<url><loc>/at/&{entity};</loc><a href="/at/">&{entity};</a></url>' * times
    return XmlResponse("http://a.test/", body=f"<!DOCTYPE urlset {doctype}><urlset>{entries}</urlset>".encode())


@pytest.mark.parametrize("reader", READERS)
def test_nothing_is_fetched(reader, site, tmp_path):
    (tmp_path / "text").write_text("hidden words")
    (tmp_path / "dtd").write_text('<!ENTITY inner "hidden words">')
    text, dtd = (tmp_path / "text").as_uri(), (tmp_path / "dtd").as_uri()
    for doctype in (
        f'[<!ENTITY inner SYSTEM "{text}">]',
        f'[<!ENTITY inner SYSTEM "{site / "text"}">]',
        f'[<!ENTITY % outer SYSTEM "{dtd}"> %outer;]',
        f'SYSTEM "{dtd}"',
        f'SYSTEM "{site / "dtd"}"',
    ):
        found = "".join(READERS[reader](document(doctype, "inner")))
        assert "/at/" in found
        assert "hidden" not in found
    assert site.hits == []


NESTED = '[<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(8)) + "]"


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "bomb", [document(NESTED, "e8"), document(f'[<!ENTITY e "{"x" * 100_000}">]', "e", 1000)], ids=["nested", "wide"]
)
def test_200_megabytes_of_entities_are_not_expanded(reader, bomb):
    try:
        found = list(READERS[reader](bomb))
    except ValueError as error:
        found = [str(error).partition("as XML: its entities expand to more than")[2] or pytest.fail(str(error))]
    assert sum(map(len, found)) < 3_000_000
