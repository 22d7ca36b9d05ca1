"""The cache that keeps to HTTP's rules."""

import time
from email.utils import formatdate

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from crawlframe import Request
from crawlframe.extensions.httpcache import RFC2616Policy, parse_cachecontrol, rfc1123_to_epoch
from crawlframe.http import Response
from crawlframe.settings import Settings
from tests.httpcache.conftest import counts
from tests.support.site import Page, Raw, redirect

DAY = 86400


def date(offset):
    return formatdate(time.time() + offset, usegmt=True)


@pytest.fixture(autouse=True)
def _policy(cache):
    cache["HTTPCACHE_POLICY"] = RFC2616Policy


@pytest.mark.parametrize(
    ("headers", "asked", "settings", "expected"),
    [
        ({}, None, {}, "miss"),
        ({}, "max-stale", {"HTTPCACHE_ALWAYS_STORE": True}, "hit"),
        ({"Cache-Control": "max-age=600"}, None, {}, "hit"),
        ({"Cache-Control": 'Max-Age="600"', "Expires": date(-DAY)}, None, {}, "hit"),
        ({"Cache-Control": "max-age=600", "Age": "601"}, None, {}, "invalidate"),
        ({"Cache-Control": "max-age=600", "Date": date(-DAY)}, None, {}, "invalidate"),
        ({"Cache-Control": "max-age=600", "Age": "700"}, "max-stale=200", {}, "hit"),
        ({"Cache-Control": "max-age=600", "Age": "900"}, "max-stale=200", {}, "invalidate"),
        ({"Cache-Control": "max-age=0, must-revalidate"}, "max-stale", {}, "invalidate"),
        ({"Cache-Control": "max-age=600"}, "max-age=0", {}, "invalidate"),
        ({"Cache-Control": "max-age=600"}, "no-cache", {}, "invalidate"),
        ({"Cache-Control": ["no-cache", "max-age=600"]}, None, {}, "invalidate"),
        ({"Cache-Control": "no-store, max-age=600"}, None, {"HTTPCACHE_ALWAYS_STORE": True}, "miss"),
        (
            {"Cache-Control": "no-store,max-age=60"},
            None,
            {"HTTPCACHE_IGNORE_RESPONSE_CACHE_CONTROLS": "no-store"},
            "hit",
        ),
        ({"Cache-Control": "max-age=600"}, None, {"HTTPCACHE_IGNORE_HTTP_CODES": [200]}, "miss"),
        ({"Expires": date(DAY)}, None, {}, "hit"),
        ({"Expires": "0", "Last-Modified": date(-100 * DAY)}, None, {}, "invalidate"),
        ({"Last-Modified": date(-100 * DAY), "Age": str(9 * DAY)}, None, {}, "hit"),
        ({"Last-Modified": date(-100 * DAY), "Age": str(11 * DAY)}, None, {}, "invalidate"),
    ],
)
async def test_the_headers_decide_what_is_replayed(site, run, headers, asked, settings, expected):
    site["/"] = [Page("old", headers=headers), "new"]
    await run(site / "", **settings)
    result = await run(Request(site / "", headers={"Cache-Control": asked}), **settings)
    assert (counts(result)[expected], result.response.text) == (1, "old" if expected == "hit" else "new")


async def test_a_304_confirms_the_entry_and_renews_it(site, run, each_storage):
    changed = date(-DAY)
    old = {"ETag": '"1"', "Last-Modified": changed, "Cache-Control": "max-age=60", "Age": "900", "X-Tea": "green"}
    site["/"] = [Page("tea", headers=old), Page("", 304, {"X-Tea": "black"})]
    _, second, third = [await run(site / "") for _ in range(3)]
    assert (len(site.hits), counts(second), counts(third)) == (2, {"revalidate": 1}, {"hit": 1})
    assert (site.hits[1].headers["If-None-Match"], site.hits[1].headers["If-Modified-Since"]) == ('"1"', changed)
    for response in (second.response, third.response):
        assert (response.status, response.text, response.flags) == (200, "tea", ["cached"])
        assert (response.headers["X-Tea"], response.headers["Content-Length"]) == (b"black", b"3")


async def test_a_redirect_does_not_inherit_the_question_about_the_entry(site, run):
    site["/"], site["/new"] = [Page("old", headers={"ETag": '"1"'}), redirect("/new")], "new"
    await run(site / "")
    response = (await run(site / "")).response
    assert [hit.headers["If-None-Match"] for hit in site.hits] == [None, '"1"', None]
    assert (response.text, "cache_timestamp" in response.meta) == ("new", False)


@pytest.mark.parametrize(
    ("outage", "stat"), [(Page(status=503), "revalidate"), (Raw(b"", close=True), "errorrecovery")]
)
async def test_a_stale_entry_bridges_an_outage(site, run, outage, stat):
    site["/"] = [Page("old", headers={"ETag": '"1"'}), outage]
    await run(site / "")
    result = await run(site / "")
    assert (result.response.text, counts(result)) == ("old", {stat: 1})


async def test_an_entry_that_must_be_revalidated_does_not_hide_a_server_error(site, run):
    site["/"] = [Page("old", headers={"ETag": '"1"', "Cache-Control": "must-revalidate"}), Page(status=503)]
    await run(site / "")
    assert (await run(site / "")).error.response.status == 503


TOKENS = st.from_regex(rb"[a-z][a-z-]*", fullmatch=True)


@given(
    st.dictionaries(TOKENS, st.none() | st.from_regex(rb"[\w ,=]*", fullmatch=True)), st.sampled_from([b",", b" , "])
)
def test_cache_control_is_read_as_it_was_written(directives, comma):
    parts = [name.upper() + (b"" if value is None else b'="%s"' % value) for name, value in directives.items()]
    assert parse_cachecontrol(comma.join(parts)) == directives


@given(st.integers(0, 2**32))
def test_a_date_is_read_as_it_was_written(seconds):
    assert rfc1123_to_epoch(formatdate(seconds, usegmt=True).encode()) == seconds


@given(st.sampled_from(["Age", "Cache-Control", "Date", "Expires", "Last-Modified"]), st.binary())
@example("Date", b"Sun, 06 Nov 99999999999 08:49:37 GMT")
@example("Date", b"Sun, 06 Nov 1994 " + b"9" * 400 + b":49:37 GMT")
@example("Age", b"9" * 400)
def test_no_header_value_breaks_the_policy(name, value):
    response = Response("http://a.example/", headers={"Expires": "0", name: value})
    assert RFC2616Policy(Settings()).is_cached_response_fresh(response, Request(response.url)) is False
