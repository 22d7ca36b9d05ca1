"""What each answer to a request for robots.txt means, by RFC 9309."""

import gzip
import itertools

import pytest

from crawlframe import Request
from crawlframe.downloadermiddlewares import robotstxt
from crawlframe.exceptions import DownloadConnectionRefusedError, is_failure
from tests.support import crawling
from tests.support.ports import unused_port
from tests.support.site import Page, Raw, redirect

RULES = "User-agent: *\nDisallow: /staff\n"
PADDING = "# " + "x" * 97 + "\n"


def fetch(*requests, **settings):
    return crawling.fetch(*requests, ROBOTSTXT_OBEY=True, RETRY_ENABLED=False, **settings)


async def reached(site, *paths, **settings):
    site.default = "tea"
    result = await fetch(*(site.url + path for path in paths or ("/tea", "/staff")), **settings)
    return [crawling.path_of(response) for response in result.responses]


@pytest.mark.parametrize("answer", [Page(RULES, 500), Page("", 503), Raw(b"", close=True)], ids=["500", "503", "none"])
async def test_a_server_error_or_no_answer_forbids_the_site_and_says_so(site, answer, caplog):
    site["/robots.txt"] = answer
    result = await fetch(site / "a", site / "b")
    assert (site.paths, result.stats["robotstxt/unreachable"]) == (["/robots.txt"], 2)
    assert [is_failure(error) and "ROBOTSTXT_STRICT" in str(error) for error in result.errors] == [True, True]
    assert caplog.text.count("which forbids the site") == 1


async def test_with_no_server_a_request_fails_as_it_would_by_itself():
    assert isinstance((await fetch(f"http://127.0.0.1:{unused_port()}/")).error, DownloadConnectionRefusedError)


@pytest.mark.parametrize("answer", [Page(RULES, 404), Page(RULES, 403), redirect("/robots.txt")], ids=range(3))
async def test_an_error_page_or_a_loop_forbids_nothing(site, answer):
    site["/robots.txt"] = answer
    assert await reached(site) == ["/tea", "/staff"]


@pytest.mark.parametrize("follows", [True, False])
async def test_five_redirects_lead_to_the_rules_even_on_another_host(site, other_site, follows):
    site["/robots.txt"], other_site["/5"] = redirect(other_site / "1"), RULES
    for hop in range(1, 5):
        other_site[f"/{hop}"] = redirect(f"/{hop + 1}")
    assert await reached(site, REDIRECT_ENABLED=follows) == ["/tea"]


@pytest.mark.parametrize(
    "answer",
    [
        PADDING * 5119 + RULES,
        RULES.encode("utf-8-sig"),
        RULES.encode("utf-16"),
        RULES.replace("\n", "\r"),
        RULES.encode() + b"Disallow: /t\xe9\n",
        Raw(lambda: itertools.chain([b"HTTP/1.1 200 OK\r\n\r\n" + RULES.encode()], itertools.repeat(b"#" * 9999))),
        Page(gzip.compress(RULES.encode() + b"#" * 9_000_000, 1), headers={"Content-Encoding": "gzip"}),
        (RULES + "#" * robotstxt.MAX_BYTES)[: robotstxt.MAX_BYTES - len("\nDisallow: /")] + "\nDisallow: /other",
    ],
    ids=["500 KiB", "BOM", "UTF-16", "CR", "Latin-1", "endless", "bomb", "a cut line"],
)
async def test_rules_are_read_in_any_form_and_size(site, answer):
    site["/robots.txt"] = answer
    assert await reached(site, DOWNLOAD_MAXSIZE=2_000_000) == ["/tea"]


@pytest.mark.parametrize(("status", "paths"), [(200, ["/tea"]), (404, ["/tea", "/staff"])])
async def test_a_small_size_limit_for_pages_does_not_forbid_the_site(site, status, paths):
    site["/robots.txt"] = Page(RULES + PADDING * 20, status)
    assert await reached(site, DOWNLOAD_MAXSIZE=1000) == paths


async def test_an_unreachable_robots_txt_is_asked_for_again_later(site, monkeypatch):
    monkeypatch.setattr(robotstxt, "UNREACHABLE_SECONDS", 0)
    site["/robots.txt"] = [Page("", 500), RULES]
    assert await reached(site, "/a", "/b", "/staff") == ["/b"]


async def test_old_rules_are_renewed_and_stay_while_that_fails(site, monkeypatch):
    monkeypatch.setattr(robotstxt, "KEPT_SECONDS", 0)
    site["/robots.txt"] = ["", RULES, Page("", 500)]
    assert await reached(site, "/staff/1", "/staff/2", "/staff/3", "/tea") == ["/staff/1", "/tea"]


async def test_a_dead_proxy_does_not_forbid_the_site_to_other_requests(site):
    site.default = "tea"
    result = await fetch(Request(site / "a", meta={"proxy": f"http://127.0.0.1:{unused_port()}"}), site / "b")
    assert (len(result.errors), site.paths) == (1, ["/robots.txt", "/b"])


async def test_rules_that_were_put_away_still_hold_and_are_not_fetched_again(site, other_site, monkeypatch):
    monkeypatch.setattr(robotstxt, "MOST_PARSED", 1)
    site["/robots.txt"], other_site["/robots.txt"] = RULES, RULES.replace("staff", "tea")
    site.default = other_site.default = "tea"
    urls = [each.url + path for path in ("/tea", "/staff", "/tea2", "/staff2") for each in (site, other_site)]
    await fetch(*urls, CONCURRENT_REQUESTS=1)
    assert sorted(site.paths) == ["/robots.txt", "/tea", "/tea2"]
    assert sorted(other_site.paths) == ["/robots.txt", "/staff", "/staff2"]
