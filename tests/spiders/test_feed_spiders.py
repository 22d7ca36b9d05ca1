import gzip

import pytest

from crawlframe.spiders import CSVFeedSpider, XMLFeedSpider
from tests.support.crawling import crawl
from tests.support.site import Page

OFFERS = b"<all xmlns:g='urn:g'><item><g:id>1</g:id><name>tea &amp; jam</name></item><item><name>b</name></item></all>"


def serve(site, body, media_type="application/octet-stream"):
    site["/feed"] = Page(body, headers={"Content-Type": media_type})
    return [site / "feed"]


class Offers(XMLFeedSpider):
    def parse_node(self, response, node):
        return {"name": node.xpath("name/text()").get()}


class Rows(CSVFeedSpider):
    def parse_row(self, response, row):
        yield row


@pytest.mark.parametrize("iterator", ["iternodes", "xml", "html"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
async def test_each_node_reaches_the_callback(site, iterator, pack):
    result = await crawl(Offers, start_urls=serve(site, pack(OFFERS)), iterator=iterator)
    assert result.items == [{"name": "tea & jam"}, {"name": "b"}]


@pytest.mark.parametrize("iterator", ["iternodes", "xml"])
async def test_the_spiders_own_prefixes_name_the_tag_and_serve_in_queries(site, iterator):
    class Ids(XMLFeedSpider):
        namespaces = [("n", "urn:g")]
        itertag = "n:id"

        def parse_item(self, response, node):
            return {"id": node.xpath("self::n:id/text()").get()}

    assert (await crawl(Ids, start_urls=serve(site, OFFERS), iterator=iterator)).items == [{"id": "1"}]


async def test_the_hooks_run_around_an_asynchronous_callback_that_follows_links(site):
    site["/tea"] = "green"

    class Hooked(CSVFeedSpider):
        def adapt_response(self, response):
            return response.replace(body=b"path\n" + response.body)

        async def parse_row(self, response, row):
            yield {"dropped": True}
            yield response.follow(row["path"], lambda page: {"text": page.text})

        def process_results(self, response, results):
            return results[1:]

    assert (await crawl(Hooked, start_urls=serve(site, "/tea\n"))).items == [{"text": "green"}]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
async def test_a_spreadsheets_export_is_read(site, pack):
    body = pack("name ;price\r\nCrème brûlée;1,5\r\n".encode("cp1252"))
    result = await crawl(Rows, start_urls=serve(site, body, "application/vnd.ms-excel"))
    assert result.items == [{"name": "Crème brûlée", "price": "1,5"}]


async def test_the_layout_can_be_given_and_spaces_kept(site):
    layout = {"delimiter": ":", "quotechar": "'", "headers": ["a", "b"]}
    result = await crawl(Rows, {"CSVFEED_TRIM_SPACES": False}, start_urls=serve(site, "'1:2': 3"), **layout)
    assert result.items == [{"a": "1:2", "b": " 3"}]


@pytest.mark.parametrize(
    ("spider", "body", "options", "message"),
    [
        (XMLFeedSpider, OFFERS, {}, "needs a method parse_node"),
        (CSVFeedSpider, "a\n1", {}, "needs a method parse_row"),
        (Offers, OFFERS, {"iterator": "fast"}, "not 'fast'"),
        (Offers, b"\0\1\2", {"iterator": "xml"}, "is not text"),
        (Rows, gzip.compress(b"a\n" * 10_000), {}, "exceeds DOWNLOAD_MAXSIZE (1000 bytes)"),
    ],
    ids=["parse_node", "parse_row", "iterator", "binary", "bomb"],
)
async def test_a_feed_that_cannot_be_read_is_an_error_that_says_why(site, caplog, spider, body, options, message):
    result = await crawl(spider, {"DOWNLOAD_MAXSIZE": 1000}, start_urls=serve(site, body), **options)
    assert (result.items, result.stats["spider_exceptions/count"]) == ([], 1)
    assert message in caplog.text


@pytest.mark.parametrize(
    ("spider", "body", "options", "count", "message"),
    [
        (Offers, "<all><offer/></all>", {"iterator": "xml"}, 0, "No <item> is in http"),
        (Offers, "<p>Log in</p>", {"iterator": "html"}, 0, "whose root is <html>"),
        (Offers, "<all xmlns='urn:g'><item/></all>", {"iterator": "xml"}, 0, "is in the namespace urn:g"),
        (Offers, "<all><item/>\n<it", {"iterator": "xml"}, 1, "Nodes may be missing from http"),
        (Offers, '{"error": "quota"}', {}, 0, "it has no element. It starts with '{"),
        (Offers, '{"error": "quota"}', {"iterator": "xml"}, 0, "No <item> is in http"),
        (Offers, " ", {}, 0, "as XML: it is empty"),
        (Rows, "name,price\n", {}, 0, "only the header ['name', 'price']"),
        (Rows, '{"error": "quota", "code": 7}', {}, 0, "as CSV: it is JSON"),
        (Rows, "<?xml version='1.0'?>\n<Error/>", {}, 0, "as CSV: it is HTML or XML"),
        (Rows, gzip.compress(b"name,price\ntea,4\njam,1250\n", 0)[:-11], {}, 1, "a gzip file that is cut short"),
    ],
)
async def test_a_feed_that_gives_nothing_or_only_a_part_says_why(site, caplog, spider, body, options, count, message):
    assert len((await crawl(spider, start_urls=serve(site, body), **options)).items) == count
    assert message in caplog.text
