"""Which session a request goes to, and that it is a request like any other on the way."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import FormRequest, Request, Spider
from crawlframe.frontier.codec import Codec
from crawlframe.jobs.report import read_report, retry_failed
from crawlframe.linkextractors import LinkExtractor
from crawlframe.sessions import HttpSession, ImpersonateSession
from crawlframe.spiders import CrawlSpider, Rule, SitemapSpider
from crawlframe.utils.request import fingerprint, request_from_dict
from tests.sessions.support import Recorder, fetch_in, sent
from tests.support.crawling import Follower, Yielder, crawl, fetch, path_of
from tests.support.jobs import grow_tree, read_items
from tests.support.site import Page, links, redirect


def named(*names):
    return {"DOWNLOAD_SESSIONS": {name: {"headers": {"X-User": name}} for name in names}}


def users(site):
    return {hit.path: hit.headers["X-User"] for hit in site.hits}


async def test_links_forms_redirects_and_retries_stay_in_the_session_unless_told_otherwise(site):
    class Shopper(Spider):
        async def start(self):
            yield Request(site / "", sid="ann")

        def parse(self, response):
            yield from response.follow_all(css="a", callback=self.end)
            yield from response.follow_all(["all-bob"], self.end, sid="bob")
            yield response.follow("one", self.end)
            yield response.follow("back", self.end, sid="default")
            yield FormRequest.from_response(response, callback=self.end)
            yield FormRequest.from_response(response, url="form-bob", callback=self.end, sid="bob")
            yield Request(site / "new", self.end, meta={"sid": "bob"})

        def end(self, response):
            return None

    site["/"] = links("moved", "busy", "refresh") + '<form action="form" method="post"><input name="a"></form>'
    site["/moved"], site["/busy"] = redirect("here"), [Page("", 503), ""]
    site["/refresh"] = '<meta http-equiv="refresh" content="0; url=refreshed">'
    await crawl(Shopper, named("ann", "bob"))
    assert users(site) == {
        **dict.fromkeys(["/", "/moved", "/here", "/busy", "/refresh", "/refreshed", "/one", "/form"], "ann"),
        "/all-bob": "bob",
        "/form-bob": "bob",
        "/back": None,
        "/new": None,
    }
    assert site.paths.count("/busy") == 2


async def test_a_rule_keeps_the_session_of_the_page_or_names_its_own(site):
    class Ruled(CrawlSpider):
        rules = [Rule(LinkExtractor("book"), sid="bob"), Rule()]

        async def start(self):
            yield Request(site / "", sid="ann")

    site["/"], site["/book"] = links("list", "book"), links("author")
    await crawl(Ruled, named("ann", "bob"))
    assert users(site) == {"/": "ann", "/list": "ann", "/book": "bob", "/author": "bob"}


async def test_the_pages_of_a_sitemap_stay_in_its_session(site):
    class Mapped(SitemapSpider):
        async def start(self):
            yield Request(site / "sitemap.xml", self._parse_sitemap, sid="ann")

    site["/sitemap.xml"] = Page(
        f"<urlset><url><loc>{site / 'book'}</loc></url></urlset>", headers={"Content-Type": "text/xml"}
    )
    await crawl(Mapped, named("ann"))
    assert users(site) == {"/sitemap.xml": "ann", "/book": "ann"}


@pytest.mark.parametrize(
    ("declared", "added", "expected"),
    [
        ({}, [("a", {}), ("b", {})], "a"),
        ({}, [("a", {}), ("b", {"default": True})], "b"),
        ({}, [("a", {}), ("default", {})], "default"),
        ({}, [("a", {"lazy": True}), ("b", {})], "b"),
        ({}, [("a", {"lazy": True, "default": True})], "a"),
        ({}, [("a", {"lazy": True})], "the site"),
        ({"s": {"kind": Recorder}}, [], "the site"),
        ({"s": {"kind": Recorder}}, [("a", {})], "a"),
        ({"s": {"kind": "tests.sessions.support.Recorder", "default": True}}, [("a", {})], "s"),
        (json.dumps({"s": {"kind": "tests.sessions.support.Recorder", "default": "0"}, "off": None}), [], "the site"),
    ],
)
async def test_the_choice_of_the_default_session(site, declared, added, expected):
    def configure(manager):
        for name, flags in added:
            manager.add(name, Recorder(), **flags)

    site["/"] = "the site"
    result = await fetch(site / "", spider={"configure_sessions": configure}, DOWNLOAD_SESSIONS=declared)
    assert result.response.text == expected


async def test_other_schemes_keep_their_handlers():
    session = Recorder()
    assert (await fetch_in({"s": session}, Request("data:,tea", sid="s"))).response.body == b"tea"
    assert "fetch" not in session.events


async def test_a_page_is_fetched_once_in_each_session(site):
    settings = named("main", "bob")
    settings["DOWNLOAD_SESSIONS"]["main"]["default"] = True
    requests = [Request(site / "", sid=sid) for sid in (None, "main", "default", "", "bob", "bob")]
    result = await crawl(Yielder, settings, outputs=requests)
    assert (sorted(sent(site, "X-User")), result.stats["dupefilter/filtered"]) == (["bob", "main"], 4)
    assert result.crawler.request_fingerprinter.fingerprint(requests[1]) == fingerprint(Request(site / ""))


@given(st.lists(st.text('ab "é\0\udc80', min_size=1), min_size=2, max_size=2, unique=True), st.binary())
def test_each_session_has_a_fingerprint_of_its_own_which_outlasts_storage(sids, body):
    request, codec = Request("http://shop.test/", method="POST", body=body), Codec(None)
    seen = {fingerprint(request)}
    for request.sid in sids:  # the same object, whose fingerprint is remembered
        copies = request, request.copy(), codec.decode(codec.encode(request)), request_from_dict(request.to_dict())
        assert {copy.sid for copy in copies} == {request.sid}
        seen.update(map(fingerprint, copies))
    assert len(seen) == 3


async def test_the_cache_keeps_each_sessions_page(site, tmp_path):
    site["/"] = lambda hit: hit.headers["X-User"]
    settings = named("ann", "bob") | {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}
    for _ in range(2):
        result = await fetch(Request(site / "", sid="ann"), Request(site / "", sid="bob"), **settings)
        assert [response.text for response in result.responses] == ["ann", "bob"]
    assert (len(site.hits), result.stats["httpcache/hit"]) == (2, 2)


async def test_sessions_share_a_hosts_slot_and_the_stats(site):
    site.default = Page(seconds=0.02)
    settings = {"DOWNLOAD_SESSIONS": {"a": {}, "b": {"kind": "impersonate"}}, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    requests = [Request(site / number, sid=sid) for number in range(3) for sid in (None, "a", "b")]
    result = await crawl(Yielder, settings, outputs=requests)
    assert (site.most_at_once, result.stats["downloader/response_status_count/200"]) == (1, 9)


async def test_a_crawl_without_sessions_takes_the_name_of_the_default_one(site):
    site["/"] = "tea"
    assert (await fetch(Request(site / "", sid="default"))).response.text == "tea"


async def test_a_method_of_the_same_name_that_takes_no_manager_is_left_alone(site):
    site["/"] = "tea"
    assert (await fetch(site / "", spider={"configure_sessions": lambda: 1 / 0})).response.text == "tea"


def test_a_crawl_without_sessions_imports_none_of_them(cli, site):
    site["/"] = links("next")
    cli.spider(
        f"""
        start_urls = [{site.url!r}]
        def parse(self, response):
            yield from response.follow_all(css="a")
        def closed(self, reason):
            import sys
            print(reason, [name for name in sys.modules if name.startswith(("crawlframe.sessions", "curl_cffi"))])
        """,
        "tea.py",
    )
    assert cli("runspider", "tea.py").stdout == "finished []\n"


class Members(Spider):
    def configure_sessions(self, manager):
        first = [{"name": "user", "value": "nobody", "domain": "127.0.0.1"}]
        manager.add("ann", HttpSession(headers={"X-User": "ann"}, cookies=first))
        manager.add("bob", ImpersonateSession(headers={"X-User": "bob"}, cookies=first), lazy=True)

    async def start(self):
        for sid in ("ann", "bob"):
            yield Request(self.login, sid=sid)

    def parse(self, response):
        yield {"path": path_of(response), "sid": response.request.sid}
        yield from response.follow_all(css="a")


async def test_a_killed_job_goes_on_in_each_session_with_its_cookies(jobs, site):
    pages = grow_tree(site, 20)
    site["/login"] = lambda hit: redirect("/0", Set_Cookie=f"user={hit.headers['X-User']}")
    await jobs.kill(Members, after=25, login=site / "login")
    site.hits.clear()
    await jobs.run(Members, login=site / "login")
    assert set(zip(sent(site, "X-User"), sent(site, "Cookie"), strict=True)) <= {
        ("ann", "user=ann"),
        ("bob", "user=bob"),
    }
    assert site.hits
    assert sorted((item["path"], item["sid"]) for item in read_items()) == [
        (page, sid) for page in pages for sid in ("ann", "bob")
    ]


async def test_a_job_keeps_a_request_whose_session_is_unknown_until_it_is_declared(jobs, site):
    class Late(Follower):
        async def start(self):
            yield Request(site / "", sid="ann")

    site["/"] = ""
    await jobs.run(Late)
    assert "There is no session 'ann'" in read_report("job").failures[0].reason
    retry_failed("job")
    await jobs.run(Late, named("ann"))
    assert (users(site), read_items()) == ({"/": "ann"}, [{"path": "/"}])


def test_workers_share_a_sessions_cookies_and_a_late_one_does_not_bring_the_first_ones_back(cli, site):
    pages = grow_tree(site, 30)
    site["/login"] = redirect("/0", Set_Cookie="user=ann")
    cli.write(
        "tea.py",
        f"""
        import os, time
        from crawlframe import Request, Spider
        from crawlframe.sessions import ImpersonateSession

        class Tea(Spider):
            name = "tea"

            def configure_sessions(self, manager):
                while self.crawler.worker == 2 and not os.path.exists("logged-in"):
                    time.sleep(0.01)
                first = [dict(name="user", value="nobody", domain="127.0.0.1")]
                manager.add("ann", ImpersonateSession(cookies=first), lazy=True)

            async def start(self):
                yield Request("{site / "login"}", sid="ann")

            def parse(self, response):
                open("logged-in", "a").close()
                if self.crawler.worker == 2:
                    open("joined", "a").close()
                yield from response.follow_all(css="a")
                if response.url.endswith("/0") or not os.path.exists("joined"):
                    yield response.follow("/29", dont_filter=True)
        """,
    )
    done = cli("runspider", "tea.py", "--workers", "2", "-L", "INFO")
    assert done.returncode == 0, done.stderr
    assert set(site.paths) == {"/login", *pages}
    assert (sent(site, "Cookie")[0], set(sent(site, "Cookie")[1:])) == ("user=nobody", {"user=ann"})
