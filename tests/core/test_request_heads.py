"""What the clients put on the wire for the headers that they are given."""

import pickle

import pytest

from crawlframe import Request
from tests.support.clients import fetch, without_curl
from tests.support.site import Page, redirect

__all__ = ["fetch"]

GIVEN = {"x-b": "1", "DNT": "1", "x-CH-ua": "x", "X-A": "2", "X_under": "3"}


def names_of(hit, among=GIVEN):
    return [name for name in hit.headers if name.lower() in map(str.lower, among)]


async def test_the_case_and_order_of_headers_hold_through_a_retry_and_a_redirect(fetch, site):
    site["/a"], site["/b"] = [Page("", 503), redirect("/b")], "tea"
    await fetch(Request(site / "a", headers=GIVEN), RETRY_ENABLED=True)
    assert [names_of(hit) for hit in site.hits] == [list(GIVEN)] * 3


@without_curl
async def test_names_that_the_crawl_fills_in_keep_their_case_and_place_too(fetch, site):
    given = {"user-agent": "tea", "host": "shop.test", "cookie": "", **GIVEN}
    request = Request(site.url, headers=given, cookies={"a": "1"})
    request.headers["x-later"] = "1"
    await fetch(request, DEFAULT_REQUEST_HEADERS={"accept": "*/*", "X-B": "default"})
    assert list(site.hit("/").headers) == [*given, "x-later", "accept", "Accept-Encoding"]


@pytest.mark.parametrize("fetch", ["httptools"], indirect=True)
async def test_the_true_length_goes_where_one_is_given(fetch, site):
    await fetch(Request(site.url, method="POST", body="tea", headers={"A": "1", "content-length": "9", "B": "2"}))
    assert site.hit("/").headers.items()[1:4] == [("A", "1"), ("content-length", "3"), ("B", "2")]


async def test_title_case_can_be_asked_for(fetch, site):
    await fetch(Request(site.url, headers={"x-tea": "1"}), DOWNLOAD_KEEP_HEADER_CASE=False)
    assert names_of(site.hit("/"), ["x-tea"]) == ["X-Tea"]


def test_a_copy_of_headers_keeps_the_case_and_lookups_ignore_it():
    headers = Request("http://shop.test", headers=GIVEN).headers
    for copy in (headers.copy(), pickle.loads(pickle.dumps(headers))):
        assert list(copy.as_given()) == [name.encode() for name in GIVEN]
        assert (copy["Dnt"], next(iter(copy))) == (b"1", b"X-B")


@pytest.mark.parametrize(
    "name",
    ["Transfer-Encoding ", "Transfer Encoding", "Transfer-Encoding:chunked,", " folded", "a\r\nX-Extra", "", "é"],
)
async def test_no_name_can_pass_for_another_header(fetch, site, name):
    await fetch(Request(site.url, method="POST", body="tea", headers={"X-First": "1", name: "chunked", "X-Last": "\0"}))
    hit = site.hit("/")
    assert (hit.body, hit.headers["X-First"], "X-Last" in hit.headers) == (b"tea", "1", True)
    assert not {"transfer-encoding", "x-extra"} & set(map(str.lower, hit.headers))


@pytest.mark.parametrize("breaker", ["\r\n", "\n", "\r"])
async def test_no_cookie_setting_or_url_can_add_a_header(fetch, site, breaker):
    bad = f"a{breaker}X-Extra: 1"
    requests = [
        Request(site / "cookie", cookies={bad: "1"}),
        Request(site / "host", headers={"Host": bad}),
        Request(site / f"path{bad}?{bad}"),
    ]
    await fetch(*requests, USER_AGENT=bad, DEFAULT_REQUEST_HEADERS={"X-A": bad}, STRICT_COMPONENTS=False)
    assert ["X-Extra" in hit.headers for hit in site.hits] == [False] * 3


@pytest.mark.parametrize("way", [["--workers", "2"], ["-s", "JOBDIR=job"]], ids=["workers", "job"])
def test_the_case_of_headers_and_download_to_outlast_the_queue(cli, site, way):
    site["/"] = "tea"
    request = f"Request({site.url!r}, headers={GIVEN}, meta={{'download_to': 'saved'}})"
    cli.spider(f"async def start(self): yield {request}\ndef parse(self, response): pass", "tea.py")
    assert cli("runspider", "tea.py", *way).returncode == 0
    assert (names_of(site.hit("/")), cli.read("saved")) == (list(GIVEN), "tea")
