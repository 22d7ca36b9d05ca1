import gzip
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from crawlframe import Request, Spider
from crawlframe.http import HtmlResponse, Response, TextResponse
from crawlframe.http.codings import TooLarge
from crawlframe.utils.gz import gunzip
from crawlframe.utils.request import request_httprepr
from crawlframe.utils.response import open_in_browser, response_from_dict
from crawlframe.utils.spider import iterate_spider_output, spidercls_for_request
from crawlframe.utils.url import guess_scheme
from tests.support.crawling import fetch
from tests.support.site import Page


async def test_a_downloaded_response_survives_being_plain_data(site):
    site["/"] = Page(b"th\xe9", headers={"Content-Type": "text/html; charset=latin-1", "X-A": ["1", "2"]})
    response = (await fetch(site / "")).response
    again = response_from_dict(response.to_dict())
    assert (type(again), again.text, again.headers, again.request) == (HtmlResponse, "thé", response.headers, None)
    assert again.ip_address == response.ip_address
    assert Response.from_dict(response.to_dict()).body == b"th\xe9"
    assert type(response_from_dict({"url": site.url, "headers": {"content-type": "text/plain"}})) is TextResponse


def shown(response):
    path = Path(urlsplit(open_in_browser(response, lambda url: url)).path)
    content = path.read_bytes()
    path.unlink()
    return path.suffix, content


def test_a_browser_gets_a_file_that_it_reads_rightly():
    page = HtmlResponse('http://a.test/"x', body="<!DOCTYPE html><p>é", encoding="cp1252")
    assert shown(page) == (
        ".html",
        '<!DOCTYPE html><base href="http://a.test/%22x"><meta charset="utf-8"><p>é'.encode(),
    )
    assert shown(TextResponse("http://a.test/", body=b"<p>")) == (".txt", b"<p>")
    assert shown(Response("http://a.test/", headers={"Content-Type": "application/pdf"}, body=b"%")) == (".pdf", b"%")
    with pytest.raises(TypeError, match="application/x-sh"):
        shown(Response("http://a.test/", headers={"Content-Type": "application/x-sh"}))


def test_gunzip_gives_what_there_is_within_its_limit():
    packed = gzip.compress(b"tea" * 1000)
    assert gunzip(packed[:-4]) == b"tea" * 1000
    with pytest.raises(TooLarge):
        gunzip(packed, max_size=100)
    with pytest.raises(gzip.BadGzipFile):
        gunzip(b"tea")


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("a.test:81/x?u=http://b", "http://a.test:81/x?u=http://b"),
        ("index.html", "http://index.html"),
        ("HTTPS://a.test", "HTTPS://a.test"),
        ("data:,tea", "data:,tea"),
        ("/no such/a.html", "file:///no%20such/a.html"),
        ("./a.html", (Path.cwd() / "a.html").as_uri()),
    ],
    ids=["host", "bare name", "scheme", "data", "absolute path", "relative path"],
)
def test_what_a_person_types_becomes_a_url(typed, url):
    assert guess_scheme(typed) == url


def test_a_request_is_shown_as_http():
    request = Request("http://a.test/x?y=1#z", method="POST", headers={"A": "b"}, body="c")
    assert request_httprepr(request) == b"POST /x?y=1 HTTP/1.1\r\nHost: a.test\r\nA: b\r\n\r\nc"


@pytest.mark.parametrize(
    ("names", "found", "logged"), [([], Spider, "No spider"), (["a"], "A", ""), (["a", "b"], Spider, "a, b")]
)
def test_a_request_gets_its_one_spider_or_the_default(names, found, logged, caplog):
    class Loader:
        load = staticmethod(str.upper)

        def find_by_request(self, request):
            return names

    assert spidercls_for_request(Loader(), Request("http://a.test/"), Spider, True, True) == found
    assert logged in caplog.text


async def test_any_output_of_a_callback_becomes_an_iterable():
    async def later():
        return {"a": 1}

    assert list(iterate_spider_output(None)) == []
    assert await iterate_spider_output(later()) == iterate_spider_output({"a": 1}) == [{"a": 1}]
