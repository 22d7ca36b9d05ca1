"""URLs are a browser's, and the shortcuts give what the libraries give."""

import enum
import re
from urllib.parse import urljoin, urlsplit

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from w3lib.url import canonicalize_url, safe_url_string

from crawlframe import Request
from crawlframe.http import HtmlResponse, Response
from crawlframe.http.urls import canonical_url, join_url, link_resolver, origin_of, safe_url
from crawlframe.linkextractors import LinkExtractor
from crawlframe.utils.request import fingerprint
from tests.support.crawling import fetch


def strung(usual, odd, most=8):
    """Mostly plain pieces, so that the shortcuts are taken, with the odd one that must turn them down."""
    return st.lists(st.sampled_from(usual * 6 + odd), max_size=most).map("".join)


ODD = [*"./\\;:@[]|^`{}\"'<>!$()*+,~ \t\né%&=?#", "..", "../", "./", "//", "%2e", "%2F", "%41", "%zz", "%c3%a9"]
PATHS = strung(["a", "B-1", "x.html", "/", "/d/"], ODD)
TAILS = st.tuples(
    st.sampled_from(["", "", "?"]), strung(["a=1", "&b=", "&a-b=2", "&a=0"], ODD, 3), st.sampled_from(["", "#", "#f"])
)
HOSTS = st.sampled_from(
    ["shop.test", "127.0.0.1", "a-b.c1"] * 8
    + [
        "Shop.test",
        "shop.test.",
        "1.2.3",
        "010.1.1.1",
        "0x7f.1",
        "a.1",
        "u:p@h",
        "[::1]",
        "xn--a",
        "é.test",
        "",
        "a..b",
    ]
)
PORTS = st.sampled_from(["", "", "", ":80", ":8080", ":", ":0", ":080", ":65535", ":99999"])
REFERENCES = st.builds(
    lambda climb, path, tail: climb + path + "".join(tail), st.sampled_from(["", "/", "../", "../" * 3]), PATHS, TAILS
)
URLS = st.builds(
    lambda scheme, host, port, path, tail: f"{scheme}://{host}{port}/{path}{''.join(tail)}",
    st.sampled_from(["http", "https", "http", "HTTP", "ftp"]),
    HOSTS,
    PORTS,
    PATHS,
    TAILS,
)
thorough = settings(max_examples=max(600, settings.default.max_examples))


def outcome(function, *args):
    try:
        return function(*args)
    except ValueError:
        return ValueError


def as_w3lib_has_it(url):
    """It drops the "?" of an empty query."""
    return re.sub(r"\A([^?#]*)\?(?=#|\Z)", r"\1", url)


@thorough
@given(URLS)
def test_safe_url_is_w3libs(url):
    assert outcome(lambda: as_w3lib_has_it(safe_url(url))) == outcome(safe_url_string, url)


@thorough
@given(URLS)
@example("http://shop.test/p?a-b=1&a=2&a=1")
def test_canonical_url_is_w3libs(url):
    assert outcome(canonical_url, url) == outcome(canonicalize_url, url)


@thorough
@given(URLS, REFERENCES)
def test_join_url_is_urllibs(base, reference):
    # urllib is wrong about runs of slashes, backslashes, empty parts and a link's own host, which other tests cover.
    scheme, slashes, rest = base.partition("://")
    rest, reference = (re.sub(r"/[/\t\n]+", "/", re.sub(r"[\\;]|%2e", "", text)) for text in (rest, reference))
    base, reference = scheme + slashes + as_w3lib_has_it(rest), as_w3lib_has_it(re.sub("[\t\n]", "", reference))
    assume(reference.strip() and not re.search(r"\?[\t\n]", base))
    assert outcome(join_url, base, reference) == outcome(urljoin, base, reference)


@given(URLS, URLS)
@example("http://shop.test/", "http://shop.test/a;")
def test_an_absolute_link_leads_where_it_would_by_itself(base, reference):
    reference = re.sub(r"///+|[\\\t\n]", "//h/", reference).removesuffix("#")
    assume(outcome(lambda: urlsplit(reference).netloc) and base.startswith("http") and origin_of(base).host)
    assert outcome(lambda: safe_url(join_url(base, reference))) == outcome(safe_url, reference)


@thorough
@given(st.lists(URLS, min_size=2, max_size=2), REFERENCES | URLS, st.sampled_from(["utf-8", "gbk"]))
@example(["http://shop.test/"] * 2, "//a", "utf-8")
def test_a_resolved_link_is_the_joined_one_made_safe_whatever_page_had_it_before(bases, reference, encoding):
    for base in bases:
        expected = outcome(lambda base: safe_url(join_url(base, reference), encoding), base)
        resolve = link_resolver(base, encoding)
        outcome(resolve, reference.partition("#")[0] + "#top")
        assert outcome(resolve, reference) == expected


@given(
    st.lists(st.sampled_from(["a", "", ""]), max_size=4), st.lists(st.sampled_from(["b", "", ".", ".."]), max_size=5)
)
def test_an_empty_segment_resolves_like_any_other(folders, steps):
    def joined(empty):
        base = "/".join(["http://shop.test", *(name or empty for name in folders), "page"])
        return Response(base).urljoin("/".join([".", *(name or empty for name in steps), "end?q#f"]))

    assert joined("") == joined("X").replace("X", "")


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("tea", "https://shop.test/a//b/tea"),
        ("..", "https://shop.test/a//"),
        ("?next=//x", "https://shop.test/a//b/page?next=//x"),
        ("/c//d", "https://shop.test/c//d"),
        ("//cdn.test//tea", "https://cdn.test//tea"),
        ("///cdn.test/tea", "https://cdn.test/tea"),
        ("http:////cdn.test/tea", "http://cdn.test/tea"),
        ("file:///tea", "file:///tea"),
        ("\\tea", "https://shop.test/tea"),
        ("..\\c\\tea?a\\b", "https://shop.test/a//c/tea?a\\b"),
        ("\\\\cdn.test\\tea", "https://cdn.test/tea"),
        (" /\\cdn.test/tea", "https://cdn.test/tea"),
        ("/\t/\n/cdn.test/t\rea", "https://cdn.test/tea"),
        ("http:\\\\cdn.test\\@other.test", "http://cdn.test/@other.test"),
        ("mailto:a\\b", "mailto:a\\b"),
    ],
)
def test_slashes_and_backslashes_resolve_as_in_a_browser(link, expected):
    assert Response("https://shop.test/a//b/page").urljoin(link) == expected


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("?", "/list?"),
        ("/tea?#top", "/tea?#top"),
        ("tea;", "/tea;"),
        ("https://shop.test/tea;?", "/tea;?"),
        ("a/b/%2E%2e/../tea", "/tea"),
        ("", "/list?page=2"),
        ("/é?q=é★#é★", "/%C3%A9?q=%E9%26%239733%3B#%C3%A9%E2%98%85"),
    ],
)
def test_a_link_is_followed_to_the_url_that_a_browser_sends(link, expected):
    response = HtmlResponse("https://shop.test/list?page=2#old", encoding="cp1252")
    assert response.follow(link).url == f"https://shop.test{expected}"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://shop.test/tea?", "8f8e963d3d3a214dcef4fde24e0fa183c1c23020"),
        ("http://shop.test/tea;", "8f8e963d3d3a214dcef4fde24e0fa183c1c23020"),
        ("http://shop.test/tea#/green", "8f8e963d3d3a214dcef4fde24e0fa183c1c23020"),
        ("http://shop.test:80/tea", "b92f2de0ac384a3db4de35bafeb88b7968537294"),
    ],
)
def test_a_url_keeps_the_fingerprint_that_it_is_stored_under(url, expected):
    assert fingerprint(Request(url)).hex() == expected


async def test_a_default_port_is_not_sent_and_an_empty_query_is(site):
    await fetch(Request("http://shop.test:80/tea?", meta={"proxy": site.url}))
    [hit] = site.hits
    assert (hit.path, hit.headers["Host"]) == ("http://shop.test/tea?", "shop.test")


@pytest.mark.parametrize("domain", ["bücher.test", "BÜCHER.test", "xn--bcher-kva.test", "bücher.test:80"])
def test_a_link_extractor_takes_a_host_and_its_punycode_for_one(domain):
    page = HtmlResponse("http://a.test/", body='<a href="//www.bücher.test/">.</a><a href="/">.</a>', encoding="utf-8")
    found = [LinkExtractor(**{option: domain}).extract_links(page) for option in ("allow_domains", "deny_domains")]
    assert [[link.url for link in links] for links in found] == [["http://www.xn--bcher-kva.test/"], ["http://a.test/"]]


@given(URLS)
def test_origin_is_urllibs(url):
    assert outcome(lambda: origin_of(url).host) == outcome(lambda: urlsplit(url).hostname or "")


@given(URLS)
def test_the_fingerprint_of_a_get_is_that_of_the_general_form(url):
    if outcome(Request, url) is not ValueError:
        general = outcome(lambda: fingerprint(Request(url), include_headers=["Absent"]))
        assert outcome(fingerprint, Request(url)) == general


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "771350747bc10ba2e04f67f0b4e880b74a930cae"),
        ({"include_headers": ["X-Id"]}, "803cd69130a1787e1081c57fdf5cefc4ce232c38"),
    ],
)
def test_fingerprints_are_the_bytes_that_scrapy_gives(options, expected):
    request = Request("http://a.test/x?b=1&a=2", method="POST", body=b"hi", headers={"X-Id": ["1", "2"]})
    assert fingerprint(request, **options).hex() == expected


def test_a_url_of_a_subclass_of_str_becomes_a_plain_one():
    """Such a value may print as something else, or hold a whole parsed page, as those of Beautiful Soup do."""
    home = enum.Enum("Pages", {"HOME": "http://shop.test/home"}, type=str).HOME
    urls = [Request(home).url, Response("http://shop.test/").urljoin(home)]
    assert [(type(url), str(url)) for url in urls] == 2 * [(str, "http://shop.test/home")]
