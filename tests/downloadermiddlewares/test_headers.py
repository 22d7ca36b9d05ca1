"""What a request is sent with: default headers, credentials and cookies."""

import gzip

import pytest

import crawlframe
from crawlframe import Request, signals
from crawlframe.downloadermiddlewares.downloadtimeout import DownloadTimeoutMiddleware
from crawlframe.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from crawlframe.downloadermiddlewares.useragent import UserAgentMiddleware
from tests.support.crawling import fetch
from tests.support.site import Page, Raw, redirect


async def test_defaults_fill_in_only_what_a_request_leaves_open(site):
    await fetch(site / "plain", Request(site / "own", headers={"user-agent": "mine", "Accept-Language": None}))
    plain, own = (site.hit(path).headers for path in ("/plain", "/own"))
    assert (plain["User-Agent"], plain["Accept-Language"]) == (f"crawlframe/{crawlframe.__version__}", "en")
    assert (own["User-Agent"], own["Accept-Language"], own["Accept"]) == ("mine", None, plain["Accept"])


async def test_a_spiders_attributes_stand_for_their_settings(site):
    site["/"] = ""
    result = await fetch(site.url, spider={"user_agent": "teabot", "download_timeout": 7})
    assert (site.hit("/").headers["User-Agent"], result.response.meta["download_timeout"]) == ("teabot", 7)


async def test_credentials_go_to_their_domain_only(site, other_site):
    await fetch(site.url, other_site.url, HTTPAUTH_USER="ann", HTTPAUTH_PASS="pw", HTTPAUTH_DOMAIN="127.0.0.1")
    assert [each.hit("/").headers["Authorization"] for each in (site, other_site)] == ["Basic YW5uOnB3", None]


async def test_credentials_in_meta_do_not_follow_a_redirect_to_another_host(site, other_site):
    site["/"] = redirect(other_site.url)
    await fetch(Request(site.url, meta={"http_user": "ann", "http_pass": "pw"}))
    assert [each.hit("/").headers["Authorization"] for each in (site, other_site)] == ["Basic YW5uOnB3", None]


@pytest.mark.parametrize(
    ("attributes", "settings", "sent"),
    [
        ({}, {}, [True, False]),
        ({"http_auth_domain": None}, {}, [True, True]),
        ({"http_auth_domain": "127.0.0.2"}, {}, [False, True]),
        ({}, {"HTTPAUTH_USER": "bob", "HTTPAUTH_DOMAIN": "127.0.0.2"}, [False, True]),
    ],
)
async def test_a_spiders_credentials_go_to_the_named_domain_or_else_the_first_host(
    site, other_site, attributes, settings, sent
):
    spider = {"http_user": "ann", "http_pass": "pw", **attributes}
    await fetch("data:,", site.url, other_site.url, spider=spider, **settings)
    got = [each.hit("/").headers["Authorization"] for each in (site, other_site)]
    assert got == ["Basic YW5uOnB3" if each else None for each in sent]


async def test_credentials_without_a_domain_stop_the_start():
    with pytest.raises(ValueError, match="HTTPAUTH_DOMAIN"):
        await fetch(HTTPAUTH_USER="ann")


async def test_cookies_are_kept_by_jar_and_merged_with_a_requests_own(site):
    site["/login"] = Page(headers={"Set-Cookie": ["sid=1", "lang=fr"]})
    await fetch(
        site / "login",
        Request(site / "merged", cookies={"lang": "de", "n": 1}),
        Request(site / "other-jar", meta={"cookiejar": 2}, cookies=[{"name": "x", "value": "a;b=c"}]),
        Request(site / "unmerged", meta={"dont_merge_cookies": True}, headers={"Cookie": "own=1"}),
    )
    assert [hit.headers["Cookie"] for hit in site.hits] == [None, "sid=1; lang=de; n=1", "x=a%3Bb=c", "own=1"]


async def test_cookies_can_be_switched_off(site):
    site["/login"] = Page(headers={"Set-Cookie": "sid=1"})
    await fetch(site / "login", site / "next", COOKIES_ENABLED=False)
    assert site.hit("/next").headers["Cookie"] is None


async def test_the_byte_counts_are_those_on_the_wire(site):
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\ntea"
    site["/p?q=1"] = Raw(reply)
    stats = (await fetch(site / "p?q=1")).stats
    sent = (
        "GET /p?q=1 HTTP/1.1\r\n"
        + "".join(f"{name}: {value}\r\n" for name, value in site.hits[0].headers.items())
        + "\r\n"
    )
    assert (stats["downloader/request_bytes"], stats["downloader/response_bytes"]) == (len(sent), len(reply))


async def test_middlewares_built_without_the_settings_take_the_spiders_attributes(site):
    def by_hand(base, receiver):
        class ByHand(base):
            @classmethod
            def from_crawler(cls, crawler):
                middleware = cls()
                crawler.signals.connect(getattr(middleware, receiver), signals.spider_opened)
                return middleware

        return {base: None, ByHand: 500}

    table = by_hand(UserAgentMiddleware, "spider_opened") | by_hand(DownloadTimeoutMiddleware, "spider_opened")
    table |= by_hand(HttpCompressionMiddleware, "open_spider")
    site["/"], site["/big"] = "", Page(gzip.compress(b"x" * 1000), headers={"Content-Encoding": "gzip"})
    spider = {"user_agent": "teapot", "download_timeout": 7, "download_maxsize": 500}
    result = await fetch(site / "", site / "big", spider=spider, DOWNLOADER_MIDDLEWARES=table)
    assert (site.hits[0].headers["User-Agent"], result.responses[0].meta["download_timeout"]) == ("teapot", 7)
    assert "exceeds DOWNLOAD_MAXSIZE (500 bytes)" in str(result.errors[0])
