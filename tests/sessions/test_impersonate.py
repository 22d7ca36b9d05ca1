"""What ImpersonateSession puts on the wire, and where it differs from the plain client."""

import gzip
import socket
import struct
import threading

import pytest

from crawlframe import Request
from crawlframe.exceptions import DownloadFailedError, IgnoreRequest, TunnelError
from crawlframe.sessions import HttpSession, ImpersonateSession
from tests.sessions.support import basic, fetch_in, sent
from tests.support.http2 import Scripted
from tests.support.ports import unused_port
from tests.support.realproxies import PASSWORD, RealProxies
from tests.support.site import Page, Raw, redirect
from tests.support.tls import AUTHORITY, server_context, trusted

__all__ = ["trusted"]

OK = b"HTTP/1.1 200 OK\r\n"
ALPN, COMPRESS_CERTIFICATE, RECORD_SIZE_LIMIT = 16, 27, 28
GREASE = {0x0A0A + 0x1010 * number for number in range(16)}  # RFC 8701


def fetch(*requests, target="chrome", **settings):
    return fetch_in({"s": ImpersonateSession(target)}, *requests, **{"RETRY_ENABLED": False} | settings)


@pytest.fixture
def secure(sites, trusted):
    return sites(tls=server_context(), default="tea")


@pytest.fixture
def http2(trusted, tmp_path):
    AUTHORITY.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "site.pem")
    site = Scripted(lambda peer, stream: peer.reply(stream, content_type="text/html"), tmp_path / "site.pem")
    yield site
    site.stop()


@pytest.fixture
def real(tmp_path):
    proxies = RealProxies(tmp_path)
    yield proxies
    proxies.stop()


def take(data, length_bytes):
    """Split off a field that starts with its length."""
    end = length_bytes + int.from_bytes(data[:length_bytes], "big")
    return data[length_bytes:end], data[end:]


async def client_hello(session):
    """Give the cipher suites and the extensions that a session offers (RFC 8446 4.1.2)."""
    records = []

    def listen():
        with listener.accept()[0] as connection, connection.makefile("rb") as stream:
            records.append(stream.read(int.from_bytes(stream.read(5)[3:], "big")))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=listen, daemon=True).start()
        await fetch_in({"s": session}, f"https://127.0.0.1:{listener.getsockname()[1]}/", RETRY_ENABLED=False)
    suites, rest = take(take(records[0][38:], 1)[1], 2)
    rest, extensions = take(take(rest, 1)[1], 2)[0], {}
    while rest:
        kind = int.from_bytes(rest[:2], "big")
        extensions[kind], rest = take(rest[2:], 2)
    return [suite for (suite,) in struct.iter_unpack(">H", suites)], extensions


async def test_the_client_hello_is_the_browsers():
    suites, extensions = await client_hello(ImpersonateSession("chrome131"))
    assert suites[0] in GREASE
    assert suites[1:] == [4865, 4866, 4867, 49195, 49199, 49196, 49200, 52393, 52392, 49171, 49172, 156, 157, 47, 53]
    assert (extensions[ALPN], extensions[COMPRESS_CERTIFICATE]) == (b"\0\x0c\x02h2\x08http/1.1", b"\x02\0\x02")
    suites, extensions = await client_hello(ImpersonateSession("firefox133"))
    assert (suites[:3], RECORD_SIZE_LIMIT in extensions) == ([4865, 4867, 4866], True)
    suites, extensions = await client_hello(HttpSession())
    assert GREASE.isdisjoint([*suites, *extensions])


async def test_over_http2_the_headers_and_their_order_are_the_profiles_whatever_the_settings(http2):
    settings = {"USER_AGENT": "shop", "DEFAULT_REQUEST_HEADERS": {"Accept": "*/*", "Accept-Language": "fr"}}
    response = (await fetch(http2 / "", target="chrome131", **settings)).response
    assert (response.text, response.protocol, response.flags) == ("tea", "h2", [])
    headers = dict(http2.requests[0][1])
    assert " ".join(headers) == (
        ":method :authority :scheme :path sec-ch-ua sec-ch-ua-mobile sec-ch-ua-platform upgrade-insecure-requests "
        "user-agent accept sec-fetch-site sec-fetch-mode sec-fetch-user sec-fetch-dest accept-encoding "
        "accept-language priority"
    )
    assert "Chrome/131." in headers["user-agent"]
    assert (headers["accept-language"], "image/avif" in headers["accept"]) == ("en-US,en;q=0.9", True)


async def test_without_tls_no_upgrade_is_asked_for(site):
    await fetch(site / "")
    assert not {"Upgrade", "HTTP2-Settings"} & set(site.hit("/").headers)


async def test_a_request_can_replace_withhold_and_add_headers(secure):
    headers = {"Accept": "text/csv", "Sec-Fetch-User": None, "X-Empty": "", "X-Two": ["1", "2"]}
    await fetch(Request(secure / "", method="POST", body=b"\0" * 2_000_000, headers=headers))
    hit = secure.hit("/")
    assert [hit.headers.get_all(name) for name in headers] == [["text/csv"], None, [""], ["1", "2"]]
    assert (hit.headers["Content-Type"], hit.headers["Expect"], hit.body) == (None, None, b"\0" * 2_000_000)


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "DELETE"])
@pytest.mark.parametrize("body", [b"", b"a\0b"])
async def test_any_method_can_have_a_body_or_none(site, method, body):
    await fetch(Request(site / "", method=method, body=body))
    assert [(hit.method, hit.body) for hit in site.hits] == [(method, body)]


async def test_a_post_with_a_body_is_not_repeated_on_a_dropped_connection(site):
    site["/pay"] = Raw(b"", close=True)
    result = await fetch(site / "first", Request(site / "pay", method="POST", body="1"))
    assert (site.paths, type(result.errors[-1])) == (["/first", "/pay"], DownloadFailedError)
    assert site.hits[0].client == site.hits[1].client


async def test_the_middlewares_follow_redirects_and_keep_the_cookies(site):
    site["/a"], site["/b"] = redirect("/b", Set_Cookie="user=ann"), "tea"
    response = (await fetch(site / "a")).response
    assert (response.meta["redirect_urls"], sent(site, "Cookie")) == ([site / "a"], [None, "user=ann"])


async def test_the_size_limit_holds_for_the_unpacked_body(site):
    site["/"] = Page(gzip.compress(b"x" * 5000), headers={"Content-Encoding": "gzip"})
    assert (await fetch(site / "")).response.body == b"x" * 5000
    assert isinstance((await fetch(site / "", DOWNLOAD_MAXSIZE=4999)).error, IgnoreRequest)


async def test_interim_replies_folded_headers_and_trailers_are_read_right(site):
    head = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK + b"X-Long: a\r\n b\r\nTransfer-Encoding: chunked\r\n"
    site["/"] = Raw(head + b"\r\n3\r\ntea\r\n0\r\nSet-Cookie: late=1\r\n\r\n")
    response = (await fetch(site / "")).response
    assert (response.status, response.body, response.headers["X-Long"]) == (200, b"tea", b"a b")
    assert not {b"Link", b"Set-Cookie"} & set(response.headers)


async def test_headers_that_break_off_are_no_response(site):
    site["/"] = Raw(OK + b"X-Half: a", close=True)
    assert isinstance((await fetch(site / "")).error, DownloadFailedError)


async def test_two_users_of_one_proxy_get_a_tunnel_each(secure, proxy):
    users = "ann:1", "bob:2", "ann:1"
    await fetch(*(Request(secure / n, meta={"proxy": f"{user}@{proxy.address}"}) for n, user in enumerate(users)))
    assert [basic(user) in head for user, head in zip(users[:2], proxy.heads, strict=True)] == [True, True]
    assert sent(secure, "Proxy-Authorization") == [None] * 3


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_real_proxies_carry_it_and_a_bad_login_is_told_from_a_dead_site(scheme, real, secure, site):
    url, site["/"] = real.start(scheme, "127.0.0.11"), "tea"
    sessions = {"right": ImpersonateSession(proxy=url), "wrong": ImpersonateSession(proxy=url.replace(PASSWORD, "no"))}
    requests = secure / "", site / "", Request(secure / "", sid="wrong"), f"https://127.0.0.1:{unused_port()}/"
    result = await fetch_in(sessions, *requests, RETRY_ENABLED=False)
    assert [hit.client[0] for hit in (*secure.hits, *site.hits)] == ["127.0.0.11"] * 2
    assert sent(secure, "Proxy-Authorization") == sent(site, "Proxy-Authorization") == [None]
    assert [(type(error), error.login_failed) for error in result.errors] == [(TunnelError, True), (TunnelError, False)]


async def test_a_socks_proxy_is_given_the_name_of_the_site():
    def listen():
        with listener.accept()[0] as connection:
            connection.recv(100)
            connection.sendall(b"\5\0")
            asked.append(connection.recv(100))

    asked = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=listen, daemon=True).start()
        await fetch(Request("http://localhost:1/", meta={"proxy": f"socks5://127.0.0.1:{listener.getsockname()[1]}"}))
    assert asked == [b"\5\1\0\3\x09localhost\0\1"]


def test_another_reactor_is_refused_with_the_way_out(cli):
    cli.spider("custom_settings = {'DOWNLOAD_SESSIONS': {'s': {'kind': 'impersonate'}}}", "tea.py")
    done = cli("runspider", "tea.py", "-s", "TWISTED_REACTOR=twisted.internet.selectreactor.SelectReactor")
    assert (done.returncode, done.stderr.count("curl_cffi needs the asyncio reactor")) == (1, 1)
