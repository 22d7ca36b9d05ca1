"""Whatever a site serves as a sitemap gives its whole entries, or a warning, and never an exception."""

import gzip
import logging
from logging.handlers import BufferingHandler
from xml.sax.saxutils import escape, quoteattr

from hypothesis import given
from hypothesis import strategies as st

from crawlframe.http import Response
from crawlframe.spiders import SitemapSpider
from crawlframe.utils.sitemap import Sitemap, sitemap_urls_from_robots
from tests.spiders.test_sitemap import index, urlset


def rss(*urls):
    return "<rss><channel>" + "".join(f"<item><link>{escape(url)}</link></item>" for url in urls) + "</channel></rss>"


def atom(*urls):
    return "<feed xmlns='urn:a'>" + "".join(f"<entry><link href={quoteattr(u)}/></entry>" for u in urls) + "</feed>"


def lines(*urls):
    return "\r\n".join(urls)


def robots(*urls):
    return "User-agent: *\n" + "".join(f"Sitemap: {url}\n" for url in urls)


def outcome(body):
    """Give the URLs that a spider requests from a sitemap, and its warnings."""
    heard = BufferingHandler(1000)
    logging.getLogger("crawlframe").addHandler(heard)
    try:
        requests = list(SitemapSpider("test")._parse_sitemap(Response("http://a.test/map", body=body)))
    finally:
        logging.getLogger("crawlframe").removeHandler(heard)
    return [each.url for each in requests], [each.getMessage() for each in heard.buffer if each.levelname == "WARNING"]


URLS = st.lists(st.text("aé/?&;=<%#", max_size=12).map("http://a.test/".__add__), min_size=1, max_size=6)
WRITERS = st.sampled_from([urlset, index, rss, atom, lines])
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
PACKERS = st.sampled_from([bytes, gzip.compress])
PIECES = st.sampled_from(
    [
        *(b"<%s>" % name for name in (b"urlset", b"sitemapindex", b"rss", b"feed", b"url", b"loc", b"item", b"link")),
        *(b"</%s>" % name for name in (b"urlset", b"url", b"loc", b"item", b"link")),
        *(b"<entry xml:base='", b"<link href='", b"'/>", b"'>", b"<x:url>", b"<![CDATA[", b"]]>", b"<!--", b"<?xml "),
        *(b"<!DOCTYPE a [", b'<!ENTITY k "', b'">', b"]>", b"&k;", b"&#0;", b"&", b"<", b"encoding='utf-7'?>"),
        *(b"http://", b"file:///", b"a.test", b"[", b":99999", b"\n", b"Sitemap: ", b"\xff\xfe", b"\x1f\x8b\x08"),
    ]
) | st.binary(max_size=3)


@given(URLS, WRITERS, ENCODINGS)
def test_any_list_of_urls_comes_back(urls, write, encoding):
    assert [entry["loc"] for entry in Sitemap(write(*urls).encode(encoding))] == urls


@given(URLS, st.integers(0, 400))
def test_a_sitemap_that_is_cut_anywhere_gives_only_its_whole_entries(urls, length):
    start = urlset(*urls)[:length]
    assert [entry["loc"] for entry in Sitemap(start)] == urls[: start.count("</url>")]


@given(URLS, WRITERS, st.integers(1, 200))
def test_a_gzip_file_that_is_cut_anywhere_gives_the_first_of_its_urls_and_a_warning(urls, write, missing):
    packed = gzip.compress(write(*urls).encode())
    found, warnings = outcome(packed[:-missing])
    assert found == outcome(packed)[0][: len(found)]
    assert warnings


@given(
    URLS,
    WRITERS | st.just(robots),
    ENCODINGS,
    PACKERS,
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 9), PIECES), max_size=4),
)
def test_a_damaged_sitemap_gives_web_addresses_or_a_warning(urls, write, encoding, pack, edits):
    body = bytearray(pack(write(*urls).encode(encoding)))
    for position, length, piece in edits:
        position %= len(body) + 1
        body[position : position + length] = piece
    found, warnings = outcome(bytes(body))
    assert found or warnings
    assert all(url.startswith(("http://", "https://", "ftp://")) for url in found)


@given(st.lists(PIECES).map(b"".join), PACKERS)
def test_junk_gives_web_addresses_or_a_warning(junk, pack):
    found, warnings = outcome(pack(junk))
    assert found or warnings
    assert all(url.startswith(("http://", "https://", "ftp://")) for url in found)
    assert all(sitemap_urls_from_robots(junk, "http://a.test/robots.txt"))
