"""`LinkExtractor`, and `CrawlSpider` on top of it."""

import asyncio

import pytest

from crawlframe.http import HtmlResponse, XmlResponse
from crawlframe.link import Link
from crawlframe.linkextractors import LinkExtractor
from crawlframe.spiders import CrawlSpider, Rule
from tests.support.crawling import crawl, path_of
from tests.support.ports import unused_port
from tests.support.site import Page, links

PAGE = HtmlResponse(
    "http://shop.test/dir/page",
    encoding="utf-8",
    body="""
    <nav><a href=" tea?b=1&a=2 ">Green <b>tea</b></a> tail <a href="./tea?b=1&a=2">again</a></nav>
    <a href="/jam#top" rel="external NoFollow">Jam</a> <area href="//img.other.test/map">
    <a href="list.PDF">List</a> <a href="mailto:a@shop.test">Mail</a> <a href="javascript:go()">Go</a>
    <a href="http://[">Broken</a> <a name="none">None</a> <img src="logo">
    """,
)
TEA, JAM, MAP = "http://shop.test/dir/tea?b=1&a=2", "http://shop.test/jam#top", "http://img.other.test/map"


def test_links_come_in_page_order_with_their_text():
    assert LinkExtractor().extract_links(PAGE) == [Link(TEA, "Green tea"), Link(JAM, "Jam", nofollow=True), Link(MAP)]


@pytest.mark.parametrize(
    ("options", "urls"),
    [
        ({"allow": "tea|jam", "deny": ["jam"]}, [TEA]),
        ({"allow_domains": "other.test"}, [MAP]),
        ({"deny_domains": ["other.test"]}, [TEA, JAM]),
        ({"restrict_css": "nav", "restrict_xpaths": "//nav/a"}, [TEA]),
        ({"restrict_text": "^J"}, [JAM]),
        ({"unique": False, "allow": "tea"}, [TEA, TEA]),
        ({"canonicalize": True}, ["http://shop.test/dir/tea?a=2&b=1", "http://shop.test/jam", MAP]),
        ({"deny_extensions": [], "allow": "list"}, ["http://shop.test/dir/list.PDF"]),
        ({"tags": "img", "attrs": "src"}, ["http://shop.test/dir/logo"]),
        ({"tags": "*", "deny_tags": "a", "attrs": "*"}, [MAP, "http://shop.test/dir/logo"]),
        (
            {"process_value": lambda url: "went" if url.startswith("javascript") else None},
            ["http://shop.test/dir/went"],
        ),
    ],
)
def test_each_option_narrows_or_widens_the_links(options, urls):
    assert [link.url for link in LinkExtractor(**options).extract_links(PAGE)] == urls


def test_process_value_hears_of_a_link_each_time_that_the_page_has_it():
    numbers, page = iter("12"), PAGE.replace(body="<a href=tea></a><a href=tea></a>")
    found = LinkExtractor(process_value=lambda url: f"{url}?{next(numbers)}").extract_links(page)
    assert [link.url for link in found] == ["http://shop.test/dir/tea?1", "http://shop.test/dir/tea?2"]


def test_a_subclass_can_turn_links_down_as_in_scrapy():
    class Polite(LinkExtractor):
        def _link_allowed(self, link):
            return not link.nofollow and super()._link_allowed(link)

    assert [link.url for link in Polite().extract_links(PAGE)] == [TEA, MAP]


def test_links_are_found_in_xhtml():
    page = XmlResponse("http://shop.test/", body=b'<html xmlns="http://www.w3.org/1999/xhtml"><a href="t">x</a></html>')
    assert LinkExtractor().extract_links(page) == [Link("http://shop.test/t", "x")]


async def test_the_first_matching_rule_takes_a_link(site):
    class Shop(CrawlSpider):
        rules = [
            Rule(LinkExtractor("item"), "item", {"kind": "item"}, errback="failed", process_request="skip_some"),
            Rule(LinkExtractor("list|item"), process_links=lambda found: found[:1]),
        ]

        def parse_start_url(self, response):
            return {"start": path_of(response)}

        def skip_some(self, request, response):
            return None if "skip" in request.url else request

        def item(self, response, kind):
            yield {kind: response.meta["link_text"]}

        def failed(self, failure):
            yield {"failed": path_of(failure.request)}

    site["/"], site["/list1"] = links("item1", "list1", "list2", "item-gone", "item-skip"), links("item2")
    site["/item1"] = site["/item2"] = links("item-unfollowed")
    result = await crawl(Shop, start_urls=[site.url])
    assert sorted(result.items, key=str) == [
        {"failed": "/item-gone"},
        {"item": "to item1"},
        {"item": "to item2"},
        {"start": "/"},
    ]
    assert sorted(site.paths) == ["/", "/item-gone", "/item1", "/item2", "/list1"]


async def coroutine(self, response):
    await asyncio.sleep(0)
    return {"path": path_of(response)}


async def async_generator(self, response):
    yield await coroutine(self, response)


@pytest.mark.parametrize("callback", [coroutine, async_generator])
async def test_a_rules_callback_can_be_async_and_links_are_still_followed(site, callback):
    site["/"], site["/a"], site["/b"] = links("a"), links("b"), Page(links("c"), headers={"Content-Type": "text/plain"})
    spider = type("Shop", (CrawlSpider,), {"rules": [Rule(callback="page", follow=True)], "page": callback})
    assert (await crawl(spider, start_urls=[site.url])).items == [{"path": "/a"}, {"path": "/b"}]


async def test_a_rule_without_an_errback_does_not_hide_failures(site, caplog):
    site["/"] = links("gone", dead := f"http://127.0.0.1:{unused_port()}/")
    spider = type("Shop", (CrawlSpider,), {"rules": [Rule()]})
    result = await crawl(spider, start_urls=[site.url])
    assert result.stats["httperror/response_ignored_count"] == 1
    assert f"Error downloading <GET {dead}>" in caplog.text


def test_a_rules_unknown_callback_is_named():
    spider = type("Shop", (CrawlSpider,), {"rules": [Rule(callback="parse_iten")], "parse_item": coroutine})
    with pytest.raises(ValueError, match=r"no such method\. Did you mean parse_item\?"):
        spider("shop")
