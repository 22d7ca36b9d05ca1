import pytest

from crawlframe import Request
from crawlframe.exceptions import IgnoreRequest
from tests.support.crawling import Yielder, crawl, fetch
from tests.support.site import Page, redirect

SECRETS = {"headers": {"Authorization": "Bearer s"}, "cookies": {"c": "s"}}


def refresh(content):
    return f'<html><head><meta http-equiv="refresh" content="{content}"></head></html>'


async def test_a_chain_is_followed_and_recorded(site):
    site["/a"], site["/dir/b"], site["/dir/c%20d"] = redirect("dir/b", 301), refresh("1; url=c d"), "end"
    response = (await fetch(site / "a")).response
    assert (response.text, response.meta["redirect_reasons"]) == ("end", [301, "meta refresh"])
    assert response.meta["redirect_urls"] == [site / "a", site / "dir/b"]


@pytest.mark.parametrize(
    ("status", "method", "then"),
    [
        (301, "POST", "GET"),
        (302, "POST", "GET"),
        (302, "PUT", "PUT"),
        (303, "PUT", "GET"),
        (307, "POST", "POST"),
        (308, "POST", "POST"),
    ],
)
async def test_the_status_decides_whether_the_method_and_body_stay(site, status, method, then):
    site["/a"] = redirect("/b", status)
    await fetch(Request(site / "a", method=method, body="x", headers={"Content-Type": "text/plain"}))
    hit, kept = site.hit("/b"), then != "GET"
    assert (hit.method, hit.body, "Content-Type" in hit.headers) == (then, b"x" * kept, kept)


async def test_secrets_follow_within_the_host_and_no_further(site, other_site):
    site["/a"], site["/b"] = redirect("/b"), redirect(other_site / "c")
    await fetch(Request(site / "a", **SECRETS))
    assert [site.hit("/b").headers[name] for name in ("Authorization", "Cookie")] == ["Bearer s", "c=s"]
    assert [other_site.hit("/c").headers[name] for name in ("Authorization", "Cookie")] == [None, None]


async def test_a_redirect_to_itself_is_not_taken_for_a_duplicate(site):
    site["/"] = lambda hit: "in" if hit.headers["Cookie"] else redirect("/", Set_Cookie="seen=1")
    assert (await fetch(site.url)).response.text == "in"


async def test_a_redirect_to_a_page_already_seen_is_filtered_also_after_a_retry(site):
    site["/alias"] = [Page(status=503), redirect("/tea")]
    await crawl(Yielder, {"CONCURRENT_REQUESTS": 1}, outputs=[Request(site / "tea"), Request(site / "alias")])
    assert site.paths == ["/tea", "/alias", "/alias"]


async def test_a_loop_ends_at_the_limit(site):
    site["/"] = redirect("/")
    assert isinstance((await fetch(site.url, REDIRECT_MAX_TIMES=3)).error, IgnoreRequest)
    assert len(site.hits) == 4


@pytest.mark.parametrize(
    "page", [redirect("file:///etc/hostname"), refresh("0; url=file:///etc/hostname"), redirect("http://[")]
)
async def test_a_server_cannot_send_the_crawl_to_a_file_or_a_broken_url(site, page):
    site["/"] = page
    assert (await fetch(site.url, HTTPERROR_ALLOW_ALL=True)).response.url == site / ""


@pytest.mark.parametrize(
    "meta", [{"dont_redirect": True}, {"handle_httpstatus_list": [302]}, {"handle_httpstatus_all": True}]
)
async def test_a_request_can_ask_for_the_redirect_itself(site, meta):
    site["/"] = redirect("/b")
    assert (await fetch(Request(site.url, meta=meta), HTTPERROR_ALLOW_ALL=True)).response.status == 302


@pytest.mark.parametrize(
    "body", [refresh("500; url=/b"), f"<noscript>{refresh('0; url=/b')}</noscript>", refresh("30; url=/")]
)
async def test_a_slow_hidden_or_self_refresh_leaves_the_page_as_it_is(site, body):
    site["/"] = body
    assert ((await fetch(site.url)).response.text, site.paths) == (body, ["/"])
