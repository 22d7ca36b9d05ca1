"""Real proxies of each kind, alone and in a pool; and user agents in turn."""

import json
import logging
from base64 import b64encode
from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Request
from crawlframe.core.client.socks import Handshake
from crawlframe.exceptions import DownloadConnectionRefusedError, TunnelError
from tests.support.crawling import Follower, crawl, fetch
from tests.support.ports import unused_port
from tests.support.realproxies import PASSWORD, USER, RealProxies
from tests.support.site import Page, Raw, redirect
from tests.support.tls import server_context, trusted

__all__ = ["trusted"]

A, B, C = "127.0.0.11", "127.0.0.12", "127.0.0.13"


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    proxies = RealProxies(tmp_path_factory.mktemp("proxies"))
    yield {"http": proxies.start("http", A), "socks5": proxies.start("socks5", B)} | {
        "open": proxies.start("socks5h", C, login=False)
    }
    proxies.stop()


@pytest.fixture(autouse=True)
def _no_password_is_logged(caplog):
    caplog.set_level(logging.DEBUG)
    logging.root.addHandler(handler := logging.StreamHandler(StringIO()))
    yield
    logging.root.removeHandler(handler)
    log = handler.stream.getvalue()
    assert PASSWORD not in log
    assert b64encode(f"{USER}:{PASSWORD}".encode()).decode() not in log


@pytest.fixture
def secure(sites, trusted):
    return sites(tls=server_context(), default="tea")


def sources(site):
    return [hit.client[0] for hit in site.hits]


def dead_proxy():
    return f"http://{USER}:{PASSWORD}@127.0.0.1:{unused_port()}"


@pytest.mark.parametrize("client", ["httptools", "treq"])
@pytest.mark.parametrize(("kind", "source"), [("http", A), ("socks5", B), ("open", C)])
async def test_http_and_https_go_through_a_proxy_and_no_password_to_the_site(real, site, secure, client, kind, source):
    site.default = "tea"
    urls = [site / "a", site / "b", secure / "a", secure / "b"]
    result = await fetch(*(Request(url, meta={"proxy": real[kind]}) for url in urls), HTTP_CLIENT=client)
    assert ([response.text for response in result.responses], result.errors) == (["tea"] * 4, [])
    assert sources(site) + sources(secure) == [source] * 4
    assert not any("Proxy-Authorization" in hit.headers for hit in site.hits + secure.hits)


async def test_a_socks_proxy_looks_up_the_name_and_its_connection_is_kept(real, site, names):
    urls = [f"http://localhost:{site.port}/{number}" for number in range(2)]
    await fetch(*(Request(url, meta={"proxy": real["socks5"]}) for url in urls))
    assert (len(site.hits), len({hit.client for hit in site.hits}), "localhost" in names.lookups) == (2, 1, False)


@pytest.mark.parametrize(
    ("login", "is_up", "cause"),
    [
        (f"bob:{PASSWORD}@", True, "it turned down the user and password"),
        ("", True, "it wants a user and password"),
        (f"{USER}:{PASSWORD * 30}@", True, "SOCKS5 takes no password above 255 bytes"),
        (f"{USER}:{PASSWORD}@", False, "the host refused the connection"),
    ],
)
async def test_a_socks_refusal_names_its_cause(real, site, login, is_up, cause):
    meta = {"proxy": real["socks5"].replace(f"{USER}:{PASSWORD}@", login)}
    error = (await fetch(Request(site.url if is_up else f"http://127.0.0.1:{unused_port()}", meta=meta))).error
    assert (type(error), str(error).rpartition(": ")[2], site.hits) == (TunnelError, cause, [])


REPLIES = [b"\1" + bytes(6), b"\3\4host\0\0", b"\4" + bytes(18)]


@given(address=st.sampled_from(REPLIES), size=st.integers(1, 30))
def test_the_handshake_is_the_same_however_the_replies_are_cut(address, size):
    handshake, replies = Handshake("::1", 80, b"Basic " + b64encode(b"u:p:q")), b"\5\2" + b"\1\0" + b"\5\0\0" + address
    sent = handshake.begin()
    for at in range(0, len(replies), size):
        assert not handshake.is_done
        sent += handshake.feed(replies[at : at + size])
    assert handshake.is_done
    assert sent == b"\5\2\0\2" + b"\1\1u\3p:q" + b"\5\1\0\4" + bytes(15) + b"\1\0P"


@given(st.lists(st.sampled_from([0, 1, 2, 3, 4, 5, 255]), max_size=10).map(lambda r: bytes([5, *r]) + bytes(300)))
def test_any_reply_ends_the_handshake_or_is_a_tunnel_error(reply):
    handshake = Handshake("shop.test", 80, b"Basic dTpw")
    handshake.begin()
    try:
        handshake.feed(reply)
    except TunnelError:
        return
    assert handshake.is_done


async def test_a_pool_rotates_but_not_within_a_redirect_or_for_a_requests_own_proxy(real, site):
    site["/0"] = redirect("/moved")
    own = [Request(site / "direct", meta={"proxy": None}), Request(site / "own", meta={"proxy": real["open"]})]
    pool = f"{real['http']},{real['socks5']}"
    result = await fetch(site / 0, site / 1, *own, site / 2, "data:,tea", HTTPPROXY_POOL=pool)
    assert sources(site) == [A, A, B, "127.0.0.1", C, A]
    assert PASSWORD not in repr([result.stats, *(error.response.meta for error in result.errors)])


@pytest.mark.parametrize("in_job", [False, True])
async def test_proxies_that_are_down_rest_and_cost_no_page_a_retry(real, secure, tmp_path, in_job):
    wrong = [real[kind].replace(USER, "bob") for kind in ("http", "socks5")]
    settings = {"HTTPPROXY_POOL": [dead_proxy(), *wrong, dead_proxy(), real["socks5"]], "RETRY_TIMES": 0}
    result = await crawl(
        Follower, {**settings, "JOBDIR": tmp_path if in_job else None}, start_urls=[secure / n for n in range(12)]
    )
    assert (len(result.items), result.stats["proxy_pool/rest_count"], set(sources(secure))) == (12, 4, {B})


async def test_a_proxy_that_wants_a_password_for_plain_http_rests(real, site):
    site.default = "tea"
    result = await fetch(site.url, HTTPPROXY_POOL=[real["http"].rpartition("@")[2], real["open"]])
    assert (result.response.text, result.stats["proxy_pool/rest_count"]) == ("tea", 1)


async def test_a_proxy_is_tried_again_after_a_rest_that_doubles(real, site, clock, caplog):
    requests = [Request(site / n, meta={"download_wait": 20}) for n in range(7)]
    result = await fetch(*requests, HTTPPROXY_POOL=[dead_proxy(), real["open"]])
    assert [record.args[2] for record in caplog.records if "Backing off from proxy" in record.msg] == [30, 60, 120]
    assert (len(site.hits), result.stats["proxy_pool/move_count"]) == (7, 3)


async def test_with_every_proxy_down_nothing_goes_out_directly(site):
    error = (await fetch(site.url, HTTPPROXY_POOL=[dead_proxy(), dead_proxy()], ROBOTSTXT_OBEY=True)).error
    assert (type(error), site.hits) == (DownloadConnectionRefusedError, [])


@pytest.mark.parametrize("answer", [Page(status=403), Raw(b"", close=True)])
async def test_a_proxy_that_a_site_keeps_turning_away_rests_and_the_host_does_not(real, site, answer):
    site.default = lambda hit: answer if hit.client[0] == B else "tea"
    pool = [real["socks5"], real["open"]]
    result = await fetch(*(site / n for n in range(8)), HTTPPROXY_POOL=pool, BLOCKED_ENABLED=True)
    assert (len(result.responses), sources(site)) == (8, [B, C] * 3 + [C] * 5)
    assert "blocked/backoff_count" not in result.stats


async def test_the_spider_can_send_a_blocked_page_through_a_proxy(real, site):
    def retry_blocked_request(request, response):
        request.meta["proxy"] = real["http"]

    site.default = lambda hit: "tea" if hit.client[0] == A else Page(status=403)
    result = await fetch(
        site.url, spider={"retry_blocked_request": retry_blocked_request}, HTTPPROXY_POOL=[real["open"]]
    )
    assert (result.response.text, sources(site)) == ("tea", [C, A])


async def test_robots_txt_behind_a_redirect_gets_the_proxys_password_too(real, site, other_site):
    site["/"] = redirect(other_site / "page")
    await fetch(Request(site.url, meta={"proxy": real["socks5"]}), ROBOTSTXT_OBEY=True)
    assert (other_site.paths, sources(other_site)) == (["/robots.txt", "/page"], [B, B])


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"127.0.0.1:1:{USER}:{PASSWORD}", "must look like http://host:port, with any login before an @"),
        (f"http://{USER}:{PASSWORD}", "must look like"),
        (f"http://{USER}:{PASSWORD}@[", "must look like"),
        (f"socks4://{USER}:{PASSWORD}@127.0.0.1:1", "the scheme 'socks4': use http, https or socks5"),
        (f"http://{USER}:{PASSWORD}€@127.0.0.1:1", "is not latin-1. Set HTTPPROXY_AUTH_ENCODING"),
    ],
)
async def test_a_bad_proxy_is_named_without_its_password(site, url, message):
    with pytest.raises(ValueError, match=f"Bad proxy number 2 in HTTPPROXY_POOL.*{message}") as raised:
        await fetch(site.url, HTTPPROXY_POOL=["127.0.0.1:1", url])
    error = (await fetch(Request(site.url, meta={"proxy": url}))).error
    assert (message in str(error), PASSWORD in f"{error} {raised.value}", site.hits) == (True, False, [])


@pytest.mark.parametrize("as_given", [list, json.dumps])
async def test_user_agents_rotate_and_a_retry_gets_another(site, as_given):
    site["/0"], site["/1"] = redirect("/moved"), [Page(status=503), ""]
    own = Request(site / "own", headers={"User-Agent": "mine"})
    await fetch(site / 0, site / 1, own, site / 2, ROTATED_USER_AGENTS=as_given(["a (x, y)", "b", "c"]))
    assert [hit.headers["User-Agent"] for hit in site.hits] == ["a (x, y)", "a (x, y)", "b", "c", "mine", "c"]


async def test_bad_user_agents_stop_the_start():
    with pytest.raises(ValueError, match="ROTATED_USER_AGENTS must be a list of strings"):
        await fetch(ROTATED_USER_AGENTS=["a", None])


async def test_no_proxy_may_name_one_port_of_a_host(sites, proxy, monkeypatch):
    direct, other = sites(), sites()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", f"shop.test, 127.0.0.1:{direct.port}")
    await fetch(direct / "a", other / "b")
    assert (direct.paths, [head.split()[1] for head in proxy.heads]) == (["/a"], [other / "b"])
