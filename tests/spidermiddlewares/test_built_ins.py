import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Request, Spider
from crawlframe.http import Response
from crawlframe.settings import Settings
from crawlframe.spidermiddlewares.referer import RefererMiddleware
from tests.support.crawling import Follower, crawl, fetch, paths
from tests.support.site import Page, links, redirect


async def test_an_error_status_is_kept_from_the_callback_and_counted(site, caplog):
    caplog.set_level("INFO")
    result = await crawl(Follower, start_urls=[site / "gone"])
    assert (result.items, result.stats["httperror/response_ignored_status_count/404"]) == ([], 1)
    assert f"Ignoring response <404 {site / 'gone'}>" in caplog.text


@pytest.mark.parametrize(
    ("meta", "options", "allowed"),
    [
        ({"handle_httpstatus_list": [404]}, {}, True),
        ({"handle_httpstatus_all": True}, {}, True),
        ({}, {"spider": {"handle_httpstatus_list": [404]}}, True),
        ({}, {"HTTPERROR_ALLOWED_CODES": "403,404"}, True),
        ({"handle_httpstatus_list": [403]}, {"HTTPERROR_ALLOW_ALL": True}, False),
    ],
)
async def test_a_status_can_be_asked_for(site, meta, options, allowed):
    assert bool((await fetch(Request(site / "gone", meta=meta), **options)).responses) == allowed


async def test_depth_is_known_to_the_callback_and_limited(site):
    class Diver(Spider):
        def parse(self, response):
            return [{"depth": response.meta["depth"]}, response.follow(response.url + "x")]

    site.default = ""
    result = await crawl(Diver, {"DEPTH_LIMIT": 2, "DEPTH_STATS_VERBOSE": True}, start_urls=[site / "x"])
    assert [item["depth"] for item in result.items] == [0, 1, 2]
    assert [result.stats[f"request_depth_count/{n}"] for n in range(3)] == [1, 1, 1]
    assert result.stats["depth/request_ignored_count"] == 1


async def test_long_urls_are_dropped_and_counted(site):
    site["/"], site.default = links("short", "x" * 100), ""
    result = await crawl(Follower, {"URLLENGTH_LIMIT": 80}, start_urls=[site.url])
    assert (paths(result), result.stats["urllength/request_ignored_count"]) == (["/", "/short"], 1)


async def test_headers_stay_ascii_on_a_link_from_a_utf16_page(site):
    site["/"], site["/a"] = Page(links("a").encode("utf-16"), headers={"Content-Type": "text/html"}), "end"
    await crawl(Follower, {"USER_AGENT": "tea"}, start_urls=[site / ""])
    assert [site.hit("/a").headers[name] for name in ("Referer", "User-Agent")] == [site / "", "tea"]


async def test_the_referer_is_the_linking_page_unless_its_header_says_otherwise(site):
    site["/?q"], site["/a"] = (
        links("a", "moved"),
        Page(links("b"), headers={"Referrer-Policy": "nonsense, no-referrer"}),
    )
    site["/moved"] = redirect("/new")
    await crawl(Follower, start_urls=[site / "?q#part"])
    assert [site.hit(path).headers["Referer"] for path in ("/?q", "/a", "/b", "/new")] == [
        None,
        site / "?q",
        None,
        site / "moved",
    ]


FULL, ORIGIN = b"https://shop.test/p?q", b"https://shop.test/"


@pytest.mark.parametrize(
    ("policy", "same_origin", "other_origin", "insecure"),
    [
        ("scrapy-default", FULL, FULL, None),
        ("no-referrer", None, None, None),
        ("no-referrer-when-downgrade", FULL, FULL, None),
        ("same-origin", FULL, None, None),
        ("origin", ORIGIN, ORIGIN, ORIGIN),
        ("strict-origin", ORIGIN, ORIGIN, None),
        ("origin-when-cross-origin", FULL, ORIGIN, ORIGIN),
        ("strict-origin-when-cross-origin", FULL, ORIGIN, None),
        ("unsafe-url", FULL, FULL, FULL),
    ],
)
def test_each_policy_reveals_what_the_standard_says(policy, same_origin, other_origin, insecure):
    middleware = RefererMiddleware(Settings({"REFERRER_POLICY": policy}))
    requests = [Request(url) for url in ("https://shop.test/x", "https://other.test/", "http://shop.test/")]
    sent = middleware.process_spider_output(Response("https://ann:pw@shop.test:443/p?q#f"), requests)
    assert [request.headers.get("Referer") for request in sent] == [same_origin, other_origin, insecure]


def test_a_site_cannot_name_a_class_as_its_policy():
    response = Response(
        "https://shop.test/", headers={"Referrer-Policy": "crawlframe.spidermiddlewares.referer.UnsafeUrlPolicy"}
    )
    links = [Request("http://other.test/a"), Request("http://other.test/b")]
    with pytest.warns(RuntimeWarning, match="names no known policy") as warned:
        sent = list(RefererMiddleware().process_spider_output(response, links))
    assert ([request.headers for request in sent], len(warned)) == ([{}, {}], 1)


URLS = st.builds(
    "{}://{}{}".format,
    st.sampled_from(["http", "https"]),
    st.sampled_from(["a.test", "a.test:8", "a.test.b", "me:pw@a.test"]),
    st.sampled_from(["/", "/x?y#z"]),
)
POLICIES = st.sampled_from([None, *RefererMiddleware().policies])


@given(pages=st.lists(st.tuples(URLS, POLICIES, st.lists(st.tuples(URLS, st.none() | POLICIES))), max_size=3))
def test_each_link_gets_the_referer_that_its_policy_gives_it_alone(pages):
    middleware = RefererMiddleware()
    for url, policy, targets in pages:
        response = Response(url, headers={} if policy is None else {"Referrer-Policy": policy})
        for target, own_policy in targets:
            request = Request(target, meta={} if own_policy is None else {"referrer_policy": own_policy})
            wanted = middleware.policy(response, request).referrer(url, request.url)
            assert middleware.get_processed_request(request, response).headers.get("Referer") == (
                wanted and wanted.encode()
            )
