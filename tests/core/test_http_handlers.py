"""The contract that every HTTP client keeps."""

import gzip
import ssl
import threading
from ipaddress import ip_address

import pytest

from crawlframe import Request, signals
from crawlframe.exceptions import (
    CannotResolveHostError,
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
    ResponseDataLossError,
    StopDownload,
    TunnelError,
    UnsupportedURLSchemeError,
)
from crawlframe.http import HtmlResponse, JsonResponse, Response, TextResponse, XmlResponse
from tests.support.clients import fetch, without_curl
from tests.support.ports import unused_port
from tests.support.site import Page, Raw
from tests.support.tls import server_context, trusted

OK = b"HTTP/1.1 200 OK\r\n"


__all__ = ["fetch", "trusted"]


@pytest.fixture
def secure(sites, trusted):
    def start(name="127.0.0.1", highest=ssl.TLSVersion.TLSv1_3):
        context = server_context(name)
        context.maximum_version = highest
        site = sites(tls=context, default="secret page")
        site.server_names = []
        context.sni_callback = lambda connection, name, context: site.server_names.append(name)
        return site

    return start


async def test_a_response_has_its_status_headers_body_and_peer(fetch, site):
    site["/tea?x=1"] = Page("thé", 201, {"X-Many": ["a", "b"], "Set-Cookie": ["c=1", "d=2"]})
    response = (await fetch(site / "tea?x=1#part")).response
    assert (response.status, response.text, response.url) == (201, "thé", site / "tea?x=1")
    assert response.headers.getlist("x-many") == [b"a", b"b"]
    assert response.headers.getlist("Set-Cookie") == [b"c=1", b"d=2"]
    assert response.headers["Content-Length"] == b"4"
    assert (response.protocol, response.ip_address, response.certificate) == ("HTTP/1.1", ip_address("127.0.0.1"), None)
    assert response.meta["download_latency"] > 0


@without_curl
async def test_the_server_gets_the_method_headers_and_body_and_nothing_more(fetch, site):
    request = Request(site / "in", method="PUT", body="é", headers={"X-Two": ["1", "2"], "X-None": None})
    await fetch(request, DOWNLOADER_MIDDLEWARES_BASE={})
    hit = site.hit("/in")
    assert (hit.method, hit.body) == ("PUT", "é".encode())
    assert sorted(hit.headers.items()) == [
        ("Content-Length", "2"),
        ("Host", f"127.0.0.1:{site.port}"),
        ("X-Two", "1"),
        ("X-Two", "2"),
    ]


async def test_a_post_without_a_body_says_so(fetch, site):
    await fetch(Request(site / "in", method="POST"))
    assert site.hit("/in").headers.get_all("Content-Length") == ["0"]


async def test_a_body_larger_than_the_socket_buffer_arrives_whole_and_the_connection_goes_on(fetch, site):
    body = bytes(range(256)) * 40_000
    site["/echo"] = lambda hit: hit.body
    result = await fetch(
        Request(site / "echo", method="POST", body=body), Request(site / "echo", method="POST", body="x")
    )
    assert [response.body for response in result.responses] == [body, b"x"]


async def test_head_gives_no_body_and_ignores_the_size_limit(fetch, site):
    site["/big"] = "x" * 1000
    result = await fetch(Request(site / "big", method="HEAD"), site / "next", DOWNLOAD_MAXSIZE=100)
    assert [(response.status, response.body) for response in result.responses] == [(200, b""), (404, b"not found")]


async def test_the_handler_leaves_compression_alone(fetch, site):
    packed = gzip.compress(b"tea")
    site["/"] = Page(packed, headers={"Content-Encoding": "gzip"})
    response = (await fetch(site.url, COMPRESSION_ENABLED=False)).response
    assert (response.body, response.headers["Content-Encoding"]) == (packed, b"gzip")
    assert "Accept-Encoding" not in site.hit("/").headers


@pytest.mark.parametrize(
    ("content_type", "cls"),
    [
        ("text/html", HtmlResponse),
        ("application/ld+json", JsonResponse),
        ("application/rss+xml", XmlResponse),
        ("text/csv", TextResponse),
        ("image/png", Response),
    ],
)
async def test_the_content_type_picks_the_class(fetch, site, content_type, cls):
    site["/"] = Page(b"\x01\x02", headers={"Content-Type": content_type})
    assert type((await fetch(site.url)).response) is cls


async def test_a_connection_is_kept_for_the_next_request(fetch, site):
    await fetch(site / "1", site / "2", site / "3")
    assert len({hit.client for hit in site.hits}) == 1


async def test_a_kept_connection_that_the_server_drops_costs_no_request(fetch, site):
    site["/second"] = [Raw(b"", close=True), "fine"]
    result = await fetch(site / "first", site / "second")
    assert (result.errors, result.responses[1].text) == ([], "fine")


async def test_a_post_is_not_repeated_on_a_dropped_connection(fetch, site):
    site["/pay"] = Raw(b"", close=True)
    result = await fetch(site / "first", Request(site / "pay", method="POST"))
    assert (site.paths, type(result.errors[0])) == (["/first", "/pay"], DownloadFailedError)


async def test_chunks_are_joined(fetch, site):
    site["/"] = Raw(OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nte\r\n1;x=y\r\na\r\n0\r\n\r\n")
    assert (await fetch(site.url)).response.body == b"tea"


async def test_a_body_with_no_length_ends_with_the_connection(fetch, site):
    site["/"] = Raw(b"HTTP/1.0 200 OK\r\n\r\ntea", close=True)
    response = (await fetch(site.url)).response
    assert (response.body, response.flags, response.protocol) == (b"tea", ["partial"], "HTTP/1.0")


@pytest.mark.parametrize("rest", [b"Content-Length: 9\r\n\r\ntea", b"Transfer-Encoding: chunked\r\n\r\n3\r\ntea\r\n"])
async def test_a_body_cut_short_fails_unless_that_is_allowed(fetch, site, rest):
    site["/"] = Raw(OK + rest, close=True)
    assert isinstance((await fetch(site.url)).error, ResponseDataLossError)
    response = (await fetch(site.url, DOWNLOAD_FAIL_ON_DATALOSS=False)).response
    assert (response.body, response.flags) == (b"tea", ["dataloss"])


async def test_a_reply_that_is_not_http_fails(fetch, site):
    site["/"] = Raw(b"SSH-2.0-OpenSSH\r\n\r\n", close=True)
    assert isinstance((await fetch(site.url)).error, DownloadFailedError)


@pytest.mark.parametrize("page", [Page(until=threading.Event()), Raw(OK + b"Content-Length: 9\r\n\r\ntea")])
async def test_a_server_that_stalls_times_out(fetch, site, page):
    site["/"] = page
    error = (await fetch(Request(site.url, meta={"download_timeout": 0.2}))).error
    assert isinstance(error, DownloadTimeoutError)
    assert "longer than 0.2 s" in str(error)


async def test_a_declared_size_above_the_limit_is_refused(fetch, site):
    site["/"] = "12345"
    assert (await fetch(site.url, DOWNLOAD_MAXSIZE=5)).response.body == b"12345"
    error = (await fetch(site.url, DOWNLOAD_MAXSIZE=4)).error
    assert isinstance(error, DownloadCancelledError)
    assert "DOWNLOAD_MAXSIZE" in str(error)


async def test_an_endless_body_is_cut_at_the_limit(fetch, site):
    site["/"] = Raw(lambda: [OK + b"\r\n", *[b"x" * 10_000] * 100_000])
    assert isinstance((await fetch(Request(site.url, meta={"download_maxsize": 50_000}))).error, DownloadCancelledError)


async def test_a_large_body_is_warned_about_once(fetch, site, caplog):
    site["/"] = "x" * 200_000
    assert len((await fetch(site.url, DOWNLOAD_WARNSIZE=10)).response.body) == 200_000
    assert caplog.text.count("See DOWNLOAD_WARNSIZE") == 1


async def test_a_closed_port_is_a_refused_connection(fetch):
    assert isinstance((await fetch(f"http://127.0.0.1:{unused_port()}/")).error, DownloadConnectionRefusedError)


async def test_a_name_is_resolved_and_the_next_address_tried(fetch, site, names):
    site["/"] = "tea"
    names["shop.test"] = ["127.0.0.9", "127.0.0.1"]
    assert (await fetch(f"http://shop.test:{site.port}/")).response.text == "tea"
    assert site.hit("/").headers["Host"] == f"shop.test:{site.port}"
    assert isinstance((await fetch("http://unknown.test/")).error, CannotResolveHostError)


async def test_the_local_address_can_be_chosen(fetch, site):
    await fetch(site / "a", Request(site / "b", meta={"bindaddress": "127.0.0.4"}), DOWNLOAD_BIND_ADDRESS="127.0.0.3")
    assert [hit.client[0] for hit in site.hits] == ["127.0.0.3", "127.0.0.4"]


async def test_no_value_can_add_a_header(fetch, site):
    await fetch(Request(site / "in", headers={"X-Note": "a\r\nX-Extra: 1"}, cookies={"c": "b\nX-Extra: 2"}))
    assert "X-Extra" not in site.hit("/in").headers
    assert site.hit("/in").headers["X-Note"] == "a X-Extra: 1"
    assert isinstance((await fetch(Request(site / "no", method="GET / HTTP/1.1\r\nX:"))).error, ValueError)


async def test_signals_report_the_head_and_each_piece(fetch, site):
    site["/"], seen = "x" * 300_000, []
    receivers = {
        signals.headers_received: lambda body_length: seen.append(body_length),
        signals.bytes_received: lambda data: seen.append(len(data)),
    }
    await fetch(site.url, receivers=receivers)
    assert seen[0] == sum(seen[1:]) == 300_000


@pytest.mark.parametrize(("signal", "body"), [(signals.headers_received, b""), (signals.bytes_received, b"tea")])
@pytest.mark.parametrize("fail", [True, False])
async def test_a_receiver_can_stop_the_download(fetch, site, signal, body, fail):
    def stop():
        raise StopDownload(fail=fail)

    site["/"] = Raw(OK + b"Content-Length: 999\r\n\r\ntea")
    result = await fetch(site.url, receivers={signal: stop})
    response = result.error.response if fail else result.response
    assert (response.body, response.flags) == (body, ["download_stopped"])


@without_curl
async def test_tls_names_the_host_and_keeps_the_connection(fetch, secure, names):
    site = secure("shop.test")
    names["shop.test"] = ["127.0.0.1"]
    result = await fetch(*(f"https://shop.test:{site.port}/{path}" for path in "ab"))
    assert [response.text for response in result.responses] == ["secret page"] * 2
    assert all(b"BEGIN CERTIFICATE" in response.certificate.dumpPEM() for response in result.responses)
    assert site.server_names == ["shop.test"]


@without_curl
async def test_the_tls_version_and_ciphers_can_be_limited(fetch, secure, caplog):
    site = secure(highest=ssl.TLSVersion.TLSv1_2)
    assert isinstance((await fetch(site.url, DOWNLOAD_TLS_MIN_VERSION="TLSv1.3")).error, DownloadFailedError)
    caplog.set_level("DEBUG")
    cipher = "ECDHE-ECDSA-AES128-GCM-SHA256"
    options = {"DOWNLOADER_CLIENT_TLS_CIPHERS": cipher, "DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING": True}
    await fetch(secure().url, DOWNLOAD_TLS_MAX_VERSION="TLSv1.2", **options)
    assert f"using protocol TLSv1.2, cipher {cipher}" in caplog.text


@pytest.mark.parametrize("name", ["DOWNLOAD_TLS_MIN_VERSION", "DOWNLOADER_CLIENT_TLS_CIPHERS"])
async def test_a_bad_tls_setting_stops_the_start(fetch, name):
    with pytest.raises(ValueError, match=f"{name} .*'nonsense'"):
        await fetch(**{name: "nonsense"})


async def test_a_proxy_is_sent_the_whole_url(fetch, site, proxy):
    site["/tea"] = "tea"
    response = (await fetch(Request(site / "tea", meta={"proxy": f"http://ann:pw@{proxy.address}"}))).response
    assert response.text == "tea"
    assert proxy.heads[0].startswith(f"GET {site.url}/tea HTTP/1.1\r\n")
    assert "Proxy-Authorization: Basic YW5uOnB3\r\n" in proxy.heads[0]


async def test_https_goes_through_one_tunnel_and_the_site_never_sees_the_proxy_password(fetch, secure, proxy):
    site, meta = secure(), {"proxy": f"http://ann:pw@{proxy.address}"}
    proxy.required_credentials = "YW5uOnB3"
    result = await fetch(Request(site / "a", meta=meta), Request(site / "b", meta=meta))
    assert [response.text for response in result.responses] == ["secret page"] * 2
    assert [head.split("\r\n")[0] for head in proxy.heads] == [f"CONNECT 127.0.0.1:{site.port} HTTP/1.1"]
    assert all("Proxy-Authorization" not in hit.headers for hit in site.hits)


async def test_a_refused_tunnel_names_the_status_and_not_the_password(fetch, secure, proxy):
    proxy.required_credentials = "something else"
    error = (await fetch(Request(secure().url, meta={"proxy": f"http://ann:pw@{proxy.address}"}))).error
    assert isinstance(error, TunnelError)
    assert str(error).endswith("407 Proxy Authentication Required")
    assert "pw" not in str(error)


async def test_a_proxy_can_itself_be_reached_over_tls(fetch, site, secure):
    front = secure()
    assert (await fetch(Request(site / "tea", meta={"proxy": front.url}))).response.text == "secret page"
    assert (front.paths, site.paths) == ([site / "tea"], [])


async def test_a_proxy_of_an_unknown_kind_is_refused_and_not_bypassed(fetch, site):
    error = (await fetch(Request(site.url, meta={"proxy": "socks4://127.0.0.1:1"}))).error
    assert (type(error), site.hits) == (UnsupportedURLSchemeError, [])
