"""Base URLs, refreshes, media types and form values. The expected results are Chromium's."""

import pytest

from crawlframe.http import FormRequest, Headers, HtmlResponse, JsonResponse, TextResponse
from crawlframe.link import Link
from crawlframe.linkextractors import LinkExtractor
from crawlframe.responsetypes import responsetypes
from crawlframe.utils.response import get_meta_refresh
from tests.support.crawling import fetch
from tests.support.site import Page, redirect

SITE = "http://shop.test"


def page(body):
    return HtmlResponse(f"{SITE}/d/e/page", body=body, encoding="utf-8")


@pytest.mark.parametrize(
    ("markup", "path"),
    [
        ('<base href="s/">', "/d/e/s/t"),
        ('<base href="../">', "/d/t"),
        ('<base href="\\b\\">', "/b/t"),
        ('<base href="/a\n/b\t/">', "/a/b/t"),
        ('<base href="/a&amp;b/">', "/a&b/t"),
        ("<base target=x><BASE data-href=/o/ HREF=/n/><base href=/o/>", "/n/t"),
        ("<!-- <base href=/o/> --><base href=/n/>", "/n/t"),
        pytest.param("<p>" + "x" * 200_000 + "</html><base href=/n/>", "/n/t", id="late"),
        ('<base href=""><base href=/o/>', "/d/e/t"),
        ('<script>"<base href=/o/>"</script><title><base href=/o/></title>', "/d/e/t"),
        ('<template><base href=/o/></template><p title="<base href=/o/>">', "/d/e/t"),
        ('<base href="javascript:x">', "/d/e/t"),
    ],
)
def test_links_start_from_the_first_base_element(markup, path):
    response = page(markup + "<a href=t>t</a>")
    assert response.urljoin("t") == LinkExtractor().extract_links(response)[0].url == SITE + path


@pytest.mark.parametrize(
    ("content", "target"),
    [
        *((content, "/t") for content in ("0; URL = /t", "0,/t", "0 /t", "0;url='/t'x", ".5;url=/t", "0;url=\\t")),
        ("0;url=/t?a=1&amp;b=é", "/t?a=1&b=%C3%A9"),
        *((content, None) for content in (";url=/t", "-1;url=/t", "0x;url=/t")),
    ],
)
def test_a_meta_refresh_is_read_in_any_form(content, target):
    assert get_meta_refresh(page(f'<meta http-equiv=refresh content="{content}">'))[1] == (target and SITE + target)


@pytest.mark.parametrize(
    ("header", "settings", "paths"),
    [
        ('0; url="/new?a&amp=1"', {}, ["/", "/new?a&amp=1"]),
        ("0; url=/caf\xe9", {}, ["/", "/caf%E9"]),
        ("0; url=/new", {"METAREFRESH_HEADER": False}, ["/"]),
        *((header, {}, ["/"]) for header in ("5", "500; url=/new", "0; url=file:///tea", "soon")),
    ],
)
async def test_a_refresh_header_is_followed_like_a_meta_refresh(site, header, settings, paths):
    site["/"], site.default = Page("old", headers={"Refresh": header}), "new"
    result = await fetch(site.url, **settings)
    assert (site.paths, result.response.url) == (paths, site.url + paths[-1])


@pytest.mark.parametrize(("location", "path"), [("\\a\\b", "/a/b"), ("?", "/d/old?"), ("a\tb", "/d/ab")])
async def test_a_location_is_joined_like_a_link(site, location, path):
    site["/d/old?q"], site.default = redirect(location), "new"
    assert (await fetch(site / "d/old?q")).response.url == site.url + path


NO_PAGES = ["mailto:a@shop.test", " TEL:1", "java\nscript:x", "javascript://x", "http://[bad/", "http://a b.test:x/"]


@pytest.mark.parametrize("kind", ["css", "strings", "links"])
def test_follow_all_goes_on_past_what_is_not_a_page(kind):
    hrefs = ["/a", *NO_PAGES, "/b"]
    response = page("".join(f'<a href="{href}">x</a>' for href in hrefs[:-1]) + '<area href="/b">')
    arguments = {"css": {"css": "a, area"}, "strings": {"urls": iter(hrefs)}, "links": {"urls": map(Link, hrefs)}}[kind]
    assert [request.url for request in response.follow_all(**arguments)] == [f"{SITE}/a", f"{SITE}/b"]


@pytest.mark.parametrize(
    ("declared", "body", "cls"),
    [
        ([], b"  <head><title>x</title>", HtmlResponse),
        ([], b"<!-- c --><div>x", HtmlResponse),
        ([], b"<a href=x>\x01y", HtmlResponse),
        ([], b"<about> tea", TextResponse),
        (["unknown/unknown"], b"<table>x", HtmlResponse),
        (["text/html", "*/*"], b"x", HtmlResponse),
        (["text/plain, text/html"], b"x", HtmlResponse),
        (['text/html; x="a, text/plain"'], b"x", HtmlResponse),
        (["text/html charset=koi8-r"], b"x", HtmlResponse),
        (["text/plain"], b"<html><p>x", TextResponse),
    ],
)
def test_the_media_type_is_extracted_or_else_sniffed(declared, body, cls):
    assert responsetypes.from_args(Headers({"Content-Type": declared}), f"{SITE}/x", body=body) is cls


def test_a_repeated_media_type_keeps_its_charset():
    assert (
        HtmlResponse(SITE, headers={"Content-Type": ["text/html; charset=koi8-r", "text/html"]}, body=b"\xc1").text
        == "\u0430"
    )


@pytest.mark.parametrize(("declared", "used"), [("gbk", "gbk"), ("iso-8859-1", "utf-8"), ("utf-8", "utf-8")])
def test_json_is_utf8_unless_a_multibyte_charset_is_named(declared, used):
    headers = {"Content-Type": f"application/json; charset={declared}"}
    assert JsonResponse(SITE, headers=headers, body='["女"]'.encode(used)).json() == ["女"]


@pytest.mark.parametrize("declared", ["gbk", "big5", "euc-kr", "shift_jis"])
def test_json_in_utf8_is_read_as_such_under_a_wrong_multibyte_charset(declared):
    headers = {"Content-Type": f"application/json; charset={declared}"}
    assert JsonResponse(SITE, headers=headers, body='["新闻", "é"]'.encode()).json() == ["新闻", "é"]


@pytest.mark.parametrize("text", ["一", "女", "新闻"])
def test_json_is_read_in_a_multibyte_encoding_that_the_spider_names(text):
    response = JsonResponse(SITE, body=f'"{text}"'.encode("gbk"))
    assert response.replace(encoding="GB2312").json() == text


@pytest.mark.parametrize(
    ("controls", "body"),
    [
        ("<input type=range name=a><input type=range name=b min=10 max=20>", b"a=50&b=15"),
        ("<input type=range name=a value=500><input type=range name=b max=5>", b"a=100&b=3"),
        ("<input type=range name=a min=0 max=1 step=0.3 value=1>", b"a=0.9"),
        ("<input type=color name=a><input type=color name=b value=#ABCDEF>", b"a=%23000000&b=%23abcdef"),
        ('<input type=email name=a value=" a@b "><input type=url name=b value=" x ">', b"a=a%40b&b=x"),
        ("<input name=a dirname=d value=1><p dir=rtl><input name=b dirname=e>", b"a=1&d=ltr&b=&e=rtl"),
        ('<input name="a\nb" value=1>', b"a%0D%0Ab=1"),
        ("<input name=a value=1><form><input name=b value=2></form><input name=c>", b"a=1&b=2"),
    ],
)
def test_a_form_sends_the_values_that_its_controls_would_show(controls, body):
    assert FormRequest.from_response(page(f"<form method=post>{controls}</form>")).body == body
