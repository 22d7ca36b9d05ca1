import gc
import weakref

import pytest

from crawlframe import Request, Selector
from crawlframe.exceptions import NotSupported
from crawlframe.http import Headers, HtmlResponse, JsonResponse, Response, TextResponse, XmlResponse
from crawlframe.http.panics import without_panics
from crawlframe.link import Link
from crawlframe.responsetypes import responsetypes
from crawlframe.utils.response import get_meta_refresh

URL = "http://shop.test/dir/page"
FRENCH = "Le thé vert était déjà prêt à côté du café, où l'été se déroule. " * 4
RUSSIAN = "Зелёный чай уже готов, и мы пьём его вместе каждый вечер на кухне. " * 4


def page(body, charset=None):
    headers = {"Content-Type": "text/html" + (f"; charset={charset}" if charset else "")}
    return HtmlResponse(URL, headers=headers, body=body.encode() if isinstance(body, str) else body)


@pytest.mark.parametrize(
    ("charset", "body", "text"),
    [
        ("latin-1", "\ufeff<p>thé".encode(), "thé"),
        (None, "<p>thé".encode("utf-16"), "thé"),
        ("koi8-r", '<meta charset="utf-8"><p>чай'.encode("koi8-r"), "чай"),
        ("nonsense", '<meta charset="gb2312"><p>绿茶镕'.encode("gbk"), "绿茶镕"),
        ("iso-8859-1", "<p>5 €".encode("cp1252"), "5 €"),
        ("utf-8", b"<p>a\xffb", "a\ufffdb"),
        (None, "<p>thé".encode(), "thé"),
        (None, f"<p>{FRENCH}.".encode("cp1252"), FRENCH + "."),
        (None, f"<p>{RUSSIAN}.".encode("cp1251"), RUSSIAN + "."),
    ],
)
def test_the_encoding_comes_from_the_mark_the_header_the_markup_or_the_bytes(charset, body, text):
    response = page(body, charset)
    assert response.css("p::text").get() == text
    assert response.text.endswith(text)
    assert not response.text.startswith("\ufeff")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("<h1>Our teas</h1><p>Green tea, loose, for only £4.50</p><p>Delivery costs £2</p>", "cp1252"),
        ("name,price\r\n" + "绿茶,1\r\n红茶,2\r\n乌龙茶,3\r\n普洱茶,4\r\n茉莉花茶,5\r\n" * 10, "gbk"),
        pytest.param(f"<script>{'var tea = 1; ' * 20_000}</script><p>{RUSSIAN}", "cp1251", id="late"),
        pytest.param(f"<script>{'var tea = 1; ' * 20_000}</script><p>thé", "utf-8", id="late UTF-8"),
    ],
)
def test_an_undeclared_encoding_is_guessed_from_the_whole_body(text, encoding):
    assert page(text.encode(encoding)).text == text


def test_json_is_utf8_whatever_markup_it_holds():
    body = b'{"next": "?q=\\u8336", "html": "<meta charset=gbk>"}'
    for response in JsonResponse(URL, body=body), TextResponse(URL, 200, {"Content-Type": "application/json"}, body):
        assert response.follow(response.json()["next"]).url == URL + "?q=%E8%8C%B6"
    assert JsonResponse(URL, body=f'"{FRENCH}"'.encode("cp1252")).json() == FRENCH


@pytest.mark.usefixtures("either_tree")
def test_a_page_can_be_cut_short_anywhere():
    rest = b'<META http-equiv="refresh" content="1;url=/a"><base href=/b/><meta charset=utf-8><!-- c -->'
    for length in range(len(rest)):
        response = page(b"<title>Tea</title>" + rest[:length])
        assert response.css("title::text").get() == "Tea"
        assert get_meta_refresh(response)[0] == (1 if b">" in rest[:length] else None)


def test_a_parsers_panic_becomes_an_ordinary_error():
    class PanicException(BaseException):
        pass

    def parse(error):
        raise error

    with pytest.raises(ValueError, match="parser failed on this markup: out of range"):
        without_panics(parse)(PanicException("out of range"))
    with pytest.raises(KeyboardInterrupt):
        without_panics(parse)(KeyboardInterrupt())


def test_each_kind_of_response_is_queried_in_its_own_way():
    assert XmlResponse(URL, body=b"<A><b/></A>").xpath("/A").get() == "<A><b/></A>"
    json = JsonResponse(URL, body='{"a": ["thé"]}'.encode())
    assert (json.json(), json.jmespath("a[0]").get()) == ({"a": ["thé"]}, "thé")
    assert TextResponse(URL, body='"é"', encoding="latin-1").json() == "é"
    assert Selector(text="<p>1</p>").css("p::text").re(r"\d") == ["1"]
    with pytest.raises(NotSupported, match="image/png"):
        Response(URL, headers={"Content-Type": "image/png"}).css("p")


def test_a_parsed_response_is_freed_without_the_garbage_collector():
    response = page("<p>tea</p>")
    assert response.selector.response is response
    reference = weakref.ref(response)
    gc.disable()
    try:
        del response
        assert reference() is None
    finally:
        gc.enable()


def test_follow_takes_urls_links_and_selectors_and_heeds_the_base():
    response = page('<base href="/shelf/"><a href=" tea ">t</a><a>none</a><a href="mailto:a"></a><img src="x.png">')
    targets = ["tea", Link("tea"), response.css("a")[0], response.css("a::attr(href)")[0]]
    assert {response.follow(target).url for target in targets} == {"http://shop.test/shelf/tea"}
    (request,) = response.follow_all(css="a, img", callback=print, cb_kwargs={"n": 1})
    assert (request.url, request.callback, request.cb_kwargs) == ("http://shop.test/shelf/tea", print, {"n": 1})
    for wrong in (None, response.css("a"), response.css("img")[0]):
        with pytest.raises(ValueError, match="Cannot follow"):
            response.follow(wrong)
    with pytest.raises(ValueError, match="exactly one"):
        response.follow_all(["a"], css="a")


def test_a_links_query_is_escaped_in_the_pages_encoding():
    assert page(b"", "cp1251").follow("?q=чай").url == URL + "?q=%F7%E0%E9"
    assert page("<p>".encode("utf-16")).follow("?q=é").url == URL + "?q=%C3%A9"


def test_replace_keeps_the_request_and_can_change_the_class():
    response = Response(URL, 404, body=b"<p>x", request=Request(URL, meta={"m": 1})).replace(cls=HtmlResponse)
    assert (response.status, response.meta, response.css("p::text").get()) == (404, {"m": 1}, "x")


@pytest.mark.parametrize(
    ("sources", "cls"),
    [
        ({"headers": Headers({"Content-Disposition": 'attachment; filename="a.xml"'})}, XmlResponse),
        ({"url": "http://shop.test/a.json"}, JsonResponse),
        ({"url": "http://shop.test/a.xml.gz", "body": b"\x1f\x8b\x08"}, Response),
        ({"body": b'<html lang="en">'}, HtmlResponse),
        ({"body": b"plain words"}, TextResponse),
    ],
)
def test_without_a_content_type_the_class_comes_from_the_name_or_the_body(sources, cls):
    assert responsetypes.from_args(**sources) is cls


@pytest.mark.parametrize(
    ("declared", "body", "cls"),
    [
        ("application/pdf", b"plain words", Response),
        ("Image/x-portable-bitmap; a=b", b"P1 1 1 0", Response),
        ("application/octet-stream", b"%PDF-1.7 plain words", Response),
        ("application/octet-stream", b"plain words", TextResponse),
        ("image/svg+xml", b"<svg/>", XmlResponse),
        ("audio/x-mpegURL", b"#EXTM3U", TextResponse),
        ("video/vnd.mpeg.dash.mpd", b"<MPD/>", XmlResponse),
    ],
)
def test_a_binary_format_is_not_taken_for_text(declared, body, cls):
    assert responsetypes.from_args(Headers({"Content-Type": declared}), "http://shop.test/a", body=body) is cls
