"""Where a request may go: offsite, robots.txt and proxies."""

import pytest

from crawlframe import Request, signals
from crawlframe.exceptions import IgnoreRequest
from tests.support.crawling import Follower, Yielder, crawl, fetch
from tests.support.site import Page, Raw, links, redirect

ROBOTS = "\ufeffUser-agent: teabot\nDisallow: /\n\nUser-agent: *\nDisallow: /staff\n"


async def test_only_allowed_domains_and_their_subdomains_are_followed(site, names):
    hosts = ["shop.test", "img.shop.test", "myshop.test", "shop.test.evil.test"]
    names.update({host: ["127.0.0.1"] for host in hosts})
    site["/"] = links(*(f"//{host}:{site.port}/{host}" for host in hosts))
    site["/shop.test"] = redirect(site / "by-redirect")
    result = await crawl(Follower, start_urls=[site.url], allowed_domains=["Shop.Test"])
    assert sorted(site.paths) == ["/", "/img.shop.test", "/shop.test"]
    assert (result.stats["offsite/filtered"], result.stats["offsite/domains"]) == (3, 3)


async def test_a_request_can_be_let_offsite_and_the_list_can_grow(site, other_site):
    class Growing(Yielder):
        def parse(self, response):
            self.allowed_domains.append("127.0.0.2")
            yield Request(other_site / "later")

    outputs = [Request(other_site / "early"), Request(site.url, meta={"allow_offsite": True})]
    site["/"] = ""
    await crawl(Growing, outputs=outputs, allowed_domains=["shop.test"])
    assert other_site.paths == ["/later"]


async def test_a_url_in_allowed_domains_is_warned_about_and_allows_nothing(site, caplog):
    await crawl(Yielder, outputs=[Request(site.url)], allowed_domains=[site.url])
    assert (site.hits, f"{site.url!r} is ignored" in caplog.text) == ([], True)


@pytest.mark.parametrize("parser", ["ProtegoRobotParser", "PythonRobotParser"])
async def test_robots_txt_is_fetched_once_and_obeyed(site, parser):
    site["/robots.txt"], parsed = Page(ROBOTS, seconds=0.05), []
    outputs = [
        *(Request(site / path) for path in ("a", "b", "staff/1")),
        Request(site / "staff/2", meta={"dont_obey_robotstxt": True}),
        Request(site / "c", headers={"User-Agent": "teabot"}),
    ]
    settings = {"ROBOTSTXT_OBEY": True, "ROBOTSTXT_PARSER": f"crawlframe.robotstxt.{parser}"}
    result = await crawl(
        Yielder, settings, outputs=outputs, receivers={signals.robots_parsed: lambda request: parsed.append(request)}
    )
    assert sorted(site.paths) == ["/a", "/b", "/robots.txt", "/staff/2"]
    assert (result.stats["robotstxt/forbidden"], parsed) == (2, outputs[:1])


async def test_robots_txt_fits_through_one_slot_with_a_delay(site):
    site["/robots.txt"] = ROBOTS
    settings = {
        "ROBOTSTXT_OBEY": True,
        "CONCURRENT_REQUESTS": 1,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
        "DOWNLOAD_DELAY": 0.01,
    }
    result = await fetch(site / "a", site / "staff", **settings)
    assert (site.paths, type(result.errors[1])) == (["/robots.txt", "/a"], IgnoreRequest)


async def test_a_robots_txt_that_cannot_be_fetched_forbids_nothing_by_scrapys_rule(site, caplog):
    site["/robots.txt"], site["/"] = Raw(b"", close=True), "tea"
    assert (await fetch(site.url, ROBOTSTXT_OBEY=True, ROBOTSTXT_STRICT=False)).response.text == "tea"
    assert f"Error downloading <GET {site / 'robots.txt'}>" in caplog.text


async def test_robots_txt_goes_through_the_proxy_of_the_request_that_needs_it(site, proxy):
    await fetch(Request(site / "a", meta={"proxy": proxy.url}), ROBOTSTXT_OBEY=True)
    assert [head.split()[1] for head in proxy.heads] == [site / "robots.txt", site / "a"]


async def test_the_environment_chooses_the_proxy_unless_no_proxy_or_the_request_says_otherwise(
    site, other_site, proxy, monkeypatch
):
    monkeypatch.setenv("http_proxy", f"ann:p%40ss@{proxy.address}")
    monkeypatch.setenv("no_proxy", "127.0.0.2")
    site["/through"] = redirect("/again")
    await fetch(site / "through", other_site / "excepted", Request(site / "direct", meta={"proxy": None}))
    assert [head.split()[1] for head in proxy.heads] == [site / "through", site / "again"]
    assert all("Proxy-Authorization: Basic YW5uOnBAc3M=" in head for head in proxy.heads)
    assert "Proxy-Authorization" not in site.hit("/direct").headers


async def test_one_proxys_password_never_reaches_another(site, proxy):
    class Switch:
        def process_response(self, request, response):
            if "switched" in request.meta:
                return response
            return request.replace(meta={**request.meta, "proxy": proxy.url, "switched": 1}, dont_filter=True)

    first = site.url.replace("://", "://ann:pw@")
    await fetch(Request(site / "a", meta={"proxy": first}), DOWNLOADER_MIDDLEWARES={Switch: 1})
    assert "Proxy-Authorization" in site.hits[0].headers
    assert "Proxy-Authorization" not in proxy.heads[0]
