"""Each session has its own cookies, headers, proxy and connections."""

import pytest

from crawlframe import Request, Spider
from crawlframe.sessions import HttpSession, ImpersonateSession
from tests.sessions.support import basic, fetch_in, sent
from tests.support.crawling import crawl, fetch
from tests.support.site import Page, redirect

TOKEN = [{"name": "token", "value": "first", "domain": "127.0.0.1"}]


@pytest.fixture(params=[HttpSession, ImpersonateSession])
def kind(request):
    return request.param


async def test_sessions_keep_their_cookies_headers_and_connections_apart(kind, site):
    site.default = lambda hit: Page(headers={"Set-Cookie": f"user={hit.headers['X-User']}"})
    sessions = {name: kind(headers={"X-User": name}) for name in ("ann", "bob")}
    await fetch_in(sessions, *(Request(site / page, sid=sid) for page in "ab" for sid in (None, "bob")))
    assert sent(site, "X-User") == ["ann", "bob", "ann", "bob"]
    assert sent(site, "Cookie") == [None, None, "user=ann", "user=bob"]
    ann, bob, ann_again, bob_again = (hit.client for hit in site.hits)
    assert ann == ann_again != bob == bob_again


async def test_the_default_session_has_the_same_cookies_under_each_of_its_names(site):
    site["/login"] = Page(headers={"Set-Cookie": "user=ann"})
    requests = site / "login", Request(site / "a", sid="main"), Request(site / "b", sid="default")
    await fetch_in({"main": HttpSession()}, *requests)
    assert sent(site, "Cookie") == [None, "user=ann", "user=ann"]


async def test_the_meta_key_cookiejar_picks_a_jar_within_the_session(site):
    site["/login"] = Page(headers={"Set-Cookie": "user=ann"})
    places = [("login", "shop", 1), ("a", "shop", 1), ("b", "shop", 2), ("c", None, 1)]
    requests = [Request(site / page, sid=sid, meta={"cookiejar": jar}) for page, sid, jar in places]
    await fetch_in({"shop": HttpSession()}, *requests, lazy=["shop"])
    assert sent(site, "Cookie") == [None, "user=ann", None, None]


async def test_a_request_comes_before_its_session_and_that_before_the_settings(kind, site):
    session = kind(headers={"User-Agent": "session", "X-A": "session", "X-B": "session", "X-None": None})
    defaults = dict.fromkeys(["X-A", "X-B", "X-C", "X-None"], "setting")
    await fetch_in({"s": session}, Request(site / "", headers={"X-A": "own"}), DEFAULT_REQUEST_HEADERS=defaults)
    names = "X-A", "X-B", "X-C", "X-None", "User-Agent"
    assert [site.hit("/").headers.get_all(name) for name in names] == [
        *(["own"], ["session"], ["setting"], None, ["session"])
    ]


async def test_first_cookies_go_only_to_their_domain_until_the_site_replaces_them(site, other_site):
    site["/a"] = Page(headers={"Set-Cookie": "token=second"})
    await fetch_in({"s": HttpSession(cookies=TOKEN)}, site / "a", site / "b", other_site / "c")
    assert (sent(site, "Cookie"), sent(other_site, "Cookie")) == (["token=first", "token=second"], [None])


async def test_a_redirect_to_another_site_leaves_the_credentials_behind(kind, site, other_site):
    site["/a"], site["/b"] = redirect("/b"), redirect(other_site / "c")
    session = kind(headers={"Authorization": "Bearer 1", "X-User": "ann"})
    await fetch_in({"s": session}, Request(site / "a", sid="s"), lazy=["s"])
    assert sent(site, "Authorization") == ["Bearer 1", "Bearer 1"]
    assert (sent(other_site, "Authorization"), sent(other_site, "X-User")) == ([None], ["ann"])


async def test_the_credentials_are_back_when_a_redirect_returns_to_their_site(kind, site, other_site):
    site["/a"], other_site["/sign-in"], site["/b"] = redirect(other_site / "sign-in"), redirect(site / "b"), "tea"
    await fetch_in({"s": kind(headers={"Authorization": "Bearer 1"})}, Request(site / "a", sid="s"), lazy=["s"])
    assert (sent(site, "Authorization"), sent(other_site, "Authorization")) == (["Bearer 1", "Bearer 1"], [None])


async def test_only_its_own_requests_go_through_a_sessions_proxy_with_each_hop(kind, site, proxy):
    proxy.required_credentials = basic("ann:p@ss")
    site["/a"], site["/b"], site["/direct"], site["/opt-out"] = redirect("/b"), [Page("", 503), "tea"], "", ""
    opting_out = Request(site / "opt-out", sid="far", meta={"proxy": None})
    sessions = {"near": kind(), "far": kind(proxy=f"ann:p%40ss@{proxy.address}")}
    result = await fetch_in(sessions, Request(site / "a", sid="far"), site / "direct", opting_out)
    assert [response.text for response in result.responses] == ["tea", "", ""]
    assert [head.split()[1] for head in proxy.heads] == [site / "a", site / "b", site / "b"]


async def test_a_sessions_proxy_comes_before_the_environment(kind, site, proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site["/"] = "tea"
    assert (await fetch_in({"s": kind(proxy=proxy.url)}, site / "")).response.text == "tea"
    assert len(proxy.heads) == 1


class Twice(Spider):
    """Sends `again(request)` after the first response."""

    def configure_sessions(self, manager):
        for name, session in self.sessions.items():
            manager.add(name, session)

    async def start(self):
        yield Request(self.url, headers={"X-Own": "kept"})

    def parse(self, response):
        yield self.again(response.request).replace(callback=self.end, dont_filter=True)

    def end(self, response):
        self.crawler.stats.set_value("meta", repr(response.meta))


async def test_a_request_that_moves_to_another_session_takes_nothing_of_the_first_along(site, proxy):
    site["/"] = ""
    first = HttpSession(headers={"Authorization": "Bearer 1"}, cookies=TOKEN, proxy=f"ann:pw@{proxy.address}")
    sessions = {"first": first, "second": HttpSession(headers={"User-Agent": "second", "Accept": "text/csv"})}
    await crawl(Twice, url=site / "", sessions=sessions, again=lambda request: request.replace(sid="second"))
    before, after = (dict(hit.headers) for hit in site.hits)
    assert {"Authorization", "Cookie", "Proxy-Authorization"} <= before.keys() - after.keys()
    assert (after["User-Agent"], after["Accept"], after["X-Own"], len(proxy.heads)) == ("second", "text/csv", "kept", 1)


@pytest.mark.parametrize("order", [("plain", "chrome"), ("chrome", "plain")])
async def test_a_moved_request_is_sent_like_a_fresh_one(site, order):
    def sessions():
        return {name: HttpSession() if name == "plain" else ImpersonateSession() for name in order}

    site["/"] = ""
    await crawl(Twice, url=site / "", sessions=sessions(), again=lambda request: request.replace(sid=order[1]))
    await fetch_in(sessions(), Request(site / "", sid=order[1], headers={"X-Own": "kept", "Referer": site / ""}))
    first, moved, fresh = (dict(hit.headers) for hit in site.hits)
    assert moved == fresh
    assert moved["User-Agent"] != first["User-Agent"]


async def test_a_repeated_request_gets_the_sessions_new_token_and_proxy(site, proxy):
    def renew(request):
        session.headers["Authorization"], session.proxy = "Bearer new", f"bob:new@{proxy.address}"
        request.headers["X-Edited"] = "by hand"
        return request

    site["/"] = ""
    session = HttpSession(headers={"Authorization": "Bearer old", "X-Edited": "no"}, proxy=f"ann:old@{proxy.address}")
    result = await crawl(Twice, url=site / "", sessions={"s": session}, again=renew)
    assert (sent(site, "Authorization"), sent(site, "X-Edited")) == (["Bearer old", "Bearer new"], ["no", "by hand"])
    assert sent(site, "Proxy-Authorization") == [basic("ann:old"), basic("bob:new")]
    assert "new" not in result.stats["meta"]


async def test_cookies_are_handed_over_once_and_then_go_their_own_ways(site):
    class HandOver(Spider):
        def configure_sessions(self, manager):
            manager.add("fast", HttpSession()).add("login", ImpersonateSession())

        async def start(self):
            yield Request(site / "login", sid="login")

        def parse(self, response):
            yield {"copied": self.crawler.sessions.copy_cookies("login", "fast")}
            yield response.follow("/logout", self.logged_out)

        def logged_out(self, response):
            yield response.follow("/account", lambda response: None, sid="fast")

    site["/login"] = Page(headers={"Set-Cookie": ["user=ann", "cart=1", "admin=1; Path=/admin"]})
    site["/logout"] = Page(headers={"Set-Cookie": "user=; Max-Age=0"})
    assert (await crawl(HandOver)).items == [{"copied": 3}]
    assert site.hit("/account").headers["Cookie"] == "user=ann; cart=1"


async def test_no_password_or_cookie_reaches_the_log_or_the_stats(kind, site, proxy, caplog):
    caplog.set_level("DEBUG")
    site["/a"] = Page(headers={"Set-Cookie": "user=SECRET"})
    cookies = [{"name": "token", "value": "SECRET", "domain": "127.0.0.1"}]
    declared = {
        "good": {"kind": kind, "proxy": f"http://ann:SECRET@{proxy.address}", "cookies": cookies},
        "dead": {"kind": kind, "proxy": "http://ann:SECRET@127.0.0.1:1", "cookies": cookies},
    }
    requests = Request(site / "a", sid="good"), Request(site / "b", sid="good"), Request(site / "c", sid="dead")
    result = await fetch(*requests, DOWNLOAD_SESSIONS=declared)
    assert sent(site, "Cookie")[1] == "token=SECRET; user=SECRET"
    assert "Overridden settings" in caplog.text
    assert "Gave up retrying" in caplog.text
    told = caplog.text + repr(result.stats) + repr(result.errors)
    assert "SECRET" not in told
    assert basic("ann:SECRET").split()[1] not in told
