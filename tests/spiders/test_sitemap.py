import gzip
import re
from xml.sax.saxutils import escape

import pytest

from crawlframe.spiders import SitemapSpider
from tests.support.crawling import crawl, path_of, paths
from tests.support.site import Page, redirect

NAMESPACE = 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"'


def urlset(*urls):
    return f"<urlset {NAMESPACE}>" + "".join(f"<url><loc>{escape(url)}</loc></url>" for url in urls) + "</urlset>"


def index(*urls):
    return urlset(*urls).replace("urlset", "sitemapindex").replace("url>", "sitemap>")


class Mapped(SitemapSpider):
    def parse(self, response):
        yield {"path": path_of(response)}


@pytest.fixture
def site(sites):
    return sites(default=Page("a page"))


FORMS = {
    "xml": lambda a, b: urlset(a, b).encode(),
    "utf-16": lambda a, b: urlset(a, b).encode("utf-16"),
    "gzip": lambda a, b: gzip.compress(urlset(a, b).encode()),
    "relative, with a bare ampersand": lambda a, b: urlset("/a", "b?x=1&y=2").replace("&amp;", "&").encode(),
    "comments and CDATA": lambda a, b: urlset(a, "B").replace("B", f"<!-- new --><![CDATA[{b}]]>").encode(),
    "text": lambda a, b: f"# pages\r\n {a} \r\n\r\n{b}".encode("utf-8-sig"),
    "gzip text": lambda a, b: gzip.compress(f"{a}\r{b}\r".encode()),
    "gzip twice": lambda a, b: gzip.compress(gzip.compress(urlset(a, b).encode())),
    "gzip in two members": lambda a, b: gzip.compress(f"{a}\n".encode()) + gzip.compress(b.encode()) + b"\n",
    "utf-16 text": lambda a, b: f"{a}\r\n{b}".encode("utf-16"),
    "no scheme": lambda a, b: urlset(a.removeprefix("http://"), b.removeprefix("http:")).encode(),
    "rss with permalinks": lambda a, b: (
        f"<rss><channel><item><guid>{a}</guid></item>"
        f"<item><guid>{a}/id</guid><link>{escape(b)}</link></item></channel></rss>"
    ).encode(),
    "atom with a base": lambda a, b: (
        f"<feed xml:base='{a}/x/'><entry><link href='../../a'/></entry>"
        f"<entry xml:base='{escape(b)}'><link href='?x=1&amp;y=2'/></entry></feed>"
    ).encode(),
    "rss": lambda a, b: (
        f"<rss><channel><link>/</link><item><link>{a}</link></item><item><link>{escape(b)}</link></item></channel></rss>"
    ).encode(),
    "atom": lambda a, b: (
        f"<feed xmlns='urn:a'><entry><link rel='edit' href='/'/><link href='{a}'/></entry>"
        f"<entry><link href='{escape(b)}'/></entry></feed>"
    ).encode(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("media_type", ["text/html", "application/octet-stream"])
async def test_a_sitemap_is_known_by_its_content(site, form, media_type, caplog):
    site["/map?part=1"] = Page(FORMS[form](site / "a", site / "b?x=1&y=2"), headers={"Content-Type": media_type})
    assert sorted(paths(await crawl(Mapped, sitemap_urls=[site / "map?part=1"]))) == ["/a", "/b?x=1&y=2"]
    assert "WARNING" not in caplog.text


async def test_robots_txt_leads_through_an_index_to_the_callbacks_of_the_rules(site):
    site["/robots.txt"] = "\ufeffSITEMAP : /index # all of them\r\nDisallow: /x\r\n"
    site["/index"] = index(site / "shop", site / "blog", site / "index")
    site["/shop"] = urlset(site / "tea/1", site / "jam/1", site / "about")

    class Shop(Mapped):
        sitemap_urls = [site / "robots.txt"]
        sitemap_follow = ["/shop", re.compile("/index")]
        sitemap_rules = [("/tea/", lambda response: {"path": "tea"}), (r"/\d$", "parse")]

    assert sorted(paths(await crawl(Shop))) == ["/jam/1", "tea"]
    assert sorted(site.paths) == ["/index", "/jam/1", "/robots.txt", "/shop", "/tea/1"]


@pytest.mark.parametrize(
    ("path", "encoding", "first"),
    [
        ("/robots.txt", "utf-16", "# ours"),
        ("/static/robots-live", "utf-8-sig", "# ours"),
        ("/robots.php", "ascii", "Host: shop.test"),
    ],
)
async def test_robots_txt_is_read_in_utf_16_or_under_another_name(site, path, encoding, first):
    site["/robots.txt"] = redirect(path)
    site[path] = f"{first}\r\nUser-agent: *\r\nSitemap: /map".encode(encoding)
    site["/map"] = urlset("/a")
    assert paths(await crawl(Mapped, sitemap_urls=[site / "robots.txt"])) == ["/a"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sitemap_rules": [("/tea", "parse")]}, "none of its good URLs fits sitemap_rules. The first is /jam"),
        ({"sitemap_follow": ["/tea"]}, "none of its good URLs fits sitemap_follow. The first is /1"),
        ({"sitemap_filter": lambda entries: [e for e in entries if e["loc"] != "/jam"]}, "has kept none"),
    ],
)
async def test_a_sitemap_that_the_spider_takes_nothing_from_is_warned_about_once(site, caplog, options, cause):
    site["/index"] = index("/1", "/2")
    site["/1"] = site["/2"] = urlset("/jam")
    assert (await crawl(Mapped, sitemap_urls=[site / "index"], **options)).items == []
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert cause in warning


async def test_entries_are_filtered_and_their_alternates_followed(site):
    site["/map"] = f"""<urlset {NAMESPACE} xmlns:h="urn:h" xmlns:image="urn:i">
        <url><loc>/old</loc><lastmod>2001-01-01</lastmod></url><url><lastmod>2031-01-01</lastmod></url>
        <url><loc>/new</loc><image:loc>/i.png</image:loc><lastmod> 2031-01-01 </lastmod><h:link href="/neu"/></url>
        </urlset>"""

    class Recent(Mapped):
        sitemap_alternate_links = True

        def sitemap_filter(self, entries):
            return (entry for entry in entries if entry["lastmod"] > "2030")

    assert sorted(paths(await crawl(Recent, sitemap_urls=[site / "map"]))) == ["/neu", "/new"]


async def test_a_subclass_can_step_in_where_it_could_in_scrapy(site):
    site["/map"] = urlset("/a", "/b")[::-1]

    class Custom(Mapped):
        def _get_sitemap_body(self, response):
            return response.body[::-1]

        def _parse_sitemap(self, response):
            return [request for request in super()._parse_sitemap(response) if request.url.endswith("b")]

    assert paths(await crawl(Custom, sitemap_urls=[site / "map"])) == ["/b"]


@pytest.mark.parametrize(
    ("path", "body", "found", "warning"),
    [
        ("map", "<html>Log in</html>", [], "It starts with b'<html>Log in"),
        ("map", urlset("/a").replace("loc>", "href>"), [], "have no <loc> with a URL: 1. The first is in line 1"),
        ("robots.txt", "User-agent: *", [], "names no sitemap"),
        ("map", gzip.compress(urlset("/a").encode() + b" " * 20_000), [], "exceeds DOWNLOAD_MAXSIZE (10000 bytes)"),
        ("map", b"\x1f\x8b\x08" + b"\xff" * 30, [], "is not valid gzip"),
        ("map", urlset("/a", "/long")[:-23], ["/a"], "not well-formed XML"),
        ("map", urlset("/a", "/b?x&y").replace("</loc>", "</loc><b>", 1), ["/a", "/b?x&y"], "mismatch"),
        ("map", urlset("file:///notes.txt", "http://[bad", "/a"), ["/a"], "left out: 2. The first is 'file:"),
        ("map", "Sitemap: of the shop\nSITE/a", ["/a"], "no URL: 1"),
        ("map", "", [], "It is empty"),
        ("map", urlset(), [], "There is no <url> in the <urlset> of http"),
        ("map", urlset("/a", ""), ["/a"], "have no <loc> with a URL: 1"),
        ("map", gzip.compress(b"data:,a\nhttp://127.0.0.1/long", 0)[:-10], [], "a gzip file that is cut short"),
        ("map", "address\nSITE/a\nwww.b.test", ["/a"], "no URL: 2. The first is line 1: 'address'"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
async def test_what_can_be_read_is_crawled_and_the_rest_is_named(site, caplog, path, body, found, warning):
    site[f"/{path}"] = body.replace("SITE", site.url) if isinstance(body, str) else body
    result = await crawl(Mapped, {"DOWNLOAD_MAXSIZE": 10_000}, sitemap_urls=[site / path])
    assert sorted(paths(result)) == found
    assert warning in caplog.text


async def test_start_urls_in_the_place_of_sitemap_urls_are_pointed_out(site, caplog):
    await crawl(Mapped, start_urls=[site / "map"])
    assert "a SitemapSpider starts from sitemap_urls" in caplog.text


@pytest.mark.parametrize(("rules", "message"), [([("", "prase")], "Did you mean parse"), (("/a", "parse"), "pairs")])
def test_a_bad_rule_stops_the_spider_from_being_built(rules, message):
    with pytest.raises(ValueError, match=message):
        Mapped("test", sitemap_rules=rules)


async def test_a_sitemap_that_is_not_there_is_named(site, caplog):
    site["/index"], site["/gone"], site["/map"] = index("/gone", "/map"), Page(status=404), urlset("/a")
    site["/a"] = Page(status=404)
    await crawl(Mapped, sitemap_urls=[site / "index"])
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert warning == f"Nothing is crawled from {site / 'gone'}: its status is 404"
