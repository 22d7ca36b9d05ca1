"""The HTTP/2 handler: against a real server, and against one that misbehaves on cue."""

import asyncio
import ssl
from ipaddress import ip_address

import pytest
from h2.errors import ErrorCodes
from hyperframe.frame import DataFrame, GoAwayFrame, PingFrame
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Request, signals
from crawlframe._internal.waiting import begin
from crawlframe.core.client.http2.connection import CONNECTION_WINDOW, MAX_IDLE_FRAMES
from crawlframe.core.client.http2.stream import FrameSplitter, GoAway
from crawlframe.core.downloader.handlers.http2 import H2DownloadHandler
from crawlframe.exceptions import (
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
    ResponseDataLossError,
    StopDownload,
    UnsupportedURLSchemeError,
)
from crawlframe.http import HtmlResponse
from crawlframe.utils.test import get_crawler
from tests.support import crawling
from tests.support.cli import refusal
from tests.support.http2 import Hypercorn, Scripted
from tests.support.ports import unused_port
from tests.support.tls import AUTHORITY, trusted

__all__ = ["trusted"]
pytestmark = pytest.mark.usefixtures("trusted")

SETTINGS = {"DOWNLOAD_HANDLERS": {"https": H2DownloadHandler}, "RETRY_ENABLED": False, "HTTPERROR_ALLOW_ALL": True}


def fetch(*requests, **settings):
    return crawling.fetch(*requests, **SETTINGS | settings)


async def together(*requests, **settings):
    """Download all at once. Gives for each its body, or its error."""
    handler = H2DownloadHandler(get_crawler(None, {"DOWNLOAD_TIMEOUT": 20, **settings}))
    downloads = [begin(handler.download_request(Request(each) if isinstance(each, str) else each)) for each in requests]
    outcomes = []
    for download in downloads:
        try:
            outcomes.append((await download).body)
        except Exception as error:
            outcomes.append(error)
    await handler.close()
    return outcomes


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    AUTHORITY.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(path)
    return str(path)


@pytest.fixture(scope="module")
def server(pem):
    """Echoes the body. `/meet?N` answers with the client's port once N requests have arrived."""
    arrived = []

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return
        chunks = [await receive()]
        while chunks[-1]["more_body"]:
            chunks.append(await receive())
        body = b"".join(chunk["body"] for chunk in chunks) or "<p>thé</p>".encode()
        if scope["path"] == "/meet":
            arrived.append(scope)
            while len(arrived) < int(scope["query_string"]):
                await asyncio.sleep(0.005)
            body = b"%d" % scope["client"][1]
        elif scope["path"] == "/huge":
            body = bytes(CONNECTION_WINDOW + 1)
        headers = [(b"content-type", b"text/html"), (b"content-length", b"%d" % len(body))]
        headers += [(b"set-cookie", b"a=1"), (b"set-cookie", b"b=2")]
        await send({"type": "http.response.start", "status": 201, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    server = Hypercorn(app, pem)
    yield server
    server.stop()


@pytest.fixture
def scripted(pem):
    started = []

    def start(script=lambda peer, stream: peer.reply(stream), **options):
        started.append(Scripted(script, pem, **options))
        return started[-1]

    yield start
    for server in started:
        server.stop()


async def test_a_response_has_its_status_headers_body_and_peer(server):
    response = (await fetch(server / "tea?x=1#part")).response
    assert (type(response), response.status, response.url) == (HtmlResponse, 201, server / "tea?x=1")
    assert (response.css("p::text").get(), response.headers["Content-Length"]) == ("thé", b"11")
    assert response.headers.getlist("Set-Cookie") == [b"a=1", b"b=2"]
    assert (response.protocol, response.ip_address) == ("h2", ip_address("127.0.0.1"))
    assert b"trustme" in response.certificate.getIssuer().organizationName
    assert response.meta["download_latency"] > 0


async def test_requests_are_under_way_at_once_on_one_connection(server):
    ports = await together(*[server / "meet?20"] * 20)
    assert (len(set(ports)), ports[0].isdigit()) == (1, True)


async def test_bodies_larger_than_the_windows_go_both_ways(server):
    bodies = [bytes(range(256)) * 2000, b"small", bytes(range(255, -1, -1)) * 1000]
    posts = [Request(server / "echo", method="POST", body=body) for body in bodies]
    assert await together(*posts, server / "huge") == [*bodies, bytes(CONNECTION_WINDOW + 1)]


async def test_head_gives_no_body_and_ignores_the_size_limit(server):
    response = (await fetch(Request(server / "", method="HEAD"), DOWNLOAD_MAXSIZE=1)).response
    assert (response.status, response.body) == (201, b"")


async def test_a_proxy_tunnels_it(server, proxy):
    response = (await fetch(Request(server / "", meta={"proxy": proxy.url}))).response
    assert (response.protocol, proxy.heads[0].split()[0]) == ("h2", "CONNECT")


async def test_the_server_gets_only_headers_that_http2_allows_and_none_is_split(scripted):
    server = scripted()
    headers = {"Host": "tea.test", "Connection": "close", "TE": "gzip", "Content-Length": "9", ":path": "/other"}
    headers |= {"X-Note": ["one\r\nx-evil: 1", " two "]}
    await together(Request(server / "a b?c=é", method="PUT", headers=headers, body="abc"))
    assert server.requests[0][1] == [
        (":method", "PUT"),
        (":authority", "tea.test"),
        (":scheme", "https"),
        (":path", "/a%20b?c=%C3%A9"),
        ("_path", "/other"),
        ("x-note", "one x-evil: 1"),
        ("x-note", "two"),
        ("content-length", "3"),
    ]


async def test_requests_beyond_the_servers_limit_wait_their_turn(scripted):
    server = scripted(max_streams=2)
    assert await together(*[server / n for n in range(7)]) == [b"tea"] * 7
    assert server.visits == [(0, f"/{n}") for n in range(7)]


async def test_interim_replies_trailers_and_odd_headers_do_no_harm(scripted):
    def script(peer, stream):
        peer.h2.send_headers(stream, [(":status", "103"), ("link", "</a>")])
        peer.reply(stream, end=False, Connection="close", x_note="a\r\nb", content_length="many")
        peer.h2.send_headers(stream, [("x-trailer", "1")], end_stream=True)

    response = (await fetch(scripted(script) / "")).response
    assert (response.status, response.body) == (200, b"tea")
    assert dict(response.headers.items()) == {
        b"Connection": [b"close"],
        b"X-Note": [b"a b"],
        b"Content-Length": [b"many"],
    }


async def test_a_push_is_turned_down_and_the_reply_still_comes(scripted):
    def script(peer, stream):
        asked.append(peer.h2.remote_settings.enable_push)
        peer.h2.remote_settings.enable_push = 1
        peer.h2.remote_settings.acknowledge()
        promise = [(":method", "GET"), (":scheme", "https"), (":authority", "x"), (":path", "/")]
        peer.h2.push_stream(stream, stream + 1, promise)
        peer.reply(stream + 1, b"pushed", end=False)
        peer.reply(stream)

    asked = []
    server = scripted(script)
    result = await fetch(server / "a", server / "b")
    assert ([each.body for each in result.responses], asked[0], server.resets[0]) == ([b"tea", b"tea"], 0, 2)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"content_length": "9"}, ResponseDataLossError, "after 3 bytes"),
        ({"content_length": "2"}, DownloadFailedError, "longer than the 2 bytes"),
        ({"status": "ok"}, DownloadFailedError, "status is malformed"),
        ({"content_length": "101", "end": False}, DownloadCancelledError, "Expected to receive 101 bytes"),
        ({"body": bytes(101), "end": False}, DownloadCancelledError, "Received 101 bytes"),
    ],
)
async def test_one_bad_reply_costs_only_its_own_download(scripted, options, error, message):
    server = scripted(lambda peer, stream: peer.reply(stream, **(options if peer.path == "/bad" else {})))
    bad, good = await together(server / "bad", server / "good", DOWNLOAD_MAXSIZE=100)
    assert (type(bad), message in str(bad), good, len(server.peers)) == (error, True, b"tea", 1)


async def test_not_modified_may_name_a_length_without_a_body(scripted):
    server = scripted(lambda peer, stream: peer.reply(stream, b"", "304", content_length="9"))
    assert (await fetch(server / "")).response.status == 304


async def test_a_receiver_stops_a_download_and_the_connection_goes_on(scripted):
    def stop(data, request):
        if request.url.endswith("endless"):
            raise StopDownload(fail=False)

    server = scripted(lambda peer, stream: peer.reply(stream, end=peer.path != "/endless"))
    result = await fetch(server / "endless", server / "next", receivers={signals.bytes_received: stop})
    assert [(each.body, each.flags) for each in result.responses] == [(b"tea", ["download_stopped"]), (b"tea", [])]
    assert (server.resets, len(server.peers)) == ([1], 1)


async def test_a_timeout_resets_its_stream_alone(scripted):
    def script(peer, stream):
        if peer.path == "/late":
            peer.reply(3)
            peer.reply(stream)

    server = scripted(script, max_streams=2)
    slow = Request(server / "slow", meta={"download_timeout": 1})
    timeout, *others = await together(slow, server / "patient", server / "late")
    assert (type(timeout), others, server.resets) == (DownloadTimeoutError, [b"tea", b"tea"], [1])


async def test_a_connection_that_fell_silent_is_not_used_again(scripted):
    server = scripted(lambda peer, stream: peer.path == "/lost" or peer.reply(stream))
    await fetch(server / "first", Request(server / "lost", meta={"download_timeout": 0.3}), server / "next")
    assert server.visits == [(0, "/first"), (0, "/lost"), (1, "/next")]


async def test_a_reset_before_the_reply_is_a_failure_and_within_it_a_loss_of_data(scripted):
    def script(peer, stream):
        if peer.path != "/early":
            peer.reply(stream, end=False)
        peer.h2.reset_stream(stream, ErrorCodes.INTERNAL_ERROR)

    server = scripted(script)
    lenient = Request(server / "lenient", meta={"download_fail_on_dataloss": False})
    result = await fetch(server / "early", server / "late", lenient)
    assert [type(error) for error in result.errors] == [DownloadFailedError, ResponseDataLossError]
    assert str(result.errors[0]) == "The server reset the stream (INTERNAL_ERROR)"
    assert [(each.body, each.flags) for each in result.responses] == [(b"tea", ["dataloss"])]


async def test_an_early_reply_ends_the_upload(scripted):
    server = scripted(lambda peer, stream: peer.reply(stream, b"too large", "413"))
    result = await fetch(Request(server / "", method="POST", body=bytes(1_000_000)), server / "next")
    assert ([each.status for each in result.responses], server.resets, len(server.peers)) == ([413, 413], [1], 1)


async def test_a_refused_stream_is_sent_again_even_a_post_but_not_for_ever(scripted):
    def script(peer, stream):
        if peer.path == "/never" or stream == 1:
            peer.h2.reset_stream(stream, ErrorCodes.REFUSED_STREAM)
        else:
            peer.reply(stream)

    server = scripted(script)
    result = await fetch(Request(server / "once", method="POST", body="x"), server / "never")
    assert (result.responses[0].body, "REFUSED_STREAM" in str(result.errors[0])) == (b"tea", True)
    assert [path for _, path in server.visits] == ["/once"] * 2 + ["/never"] * 4


async def test_after_goaway_the_accepted_stream_finishes_and_the_others_move(scripted):
    def script(peer, stream):
        if stream == 1:
            peer.go_away(1)
            peer.reply(1, peer.path.encode())

    server = scripted(script)
    posts = [Request(server / n, method="POST", body="x") for n in range(8)]
    assert await together(*posts) == [b"/%d" % n for n in range(8)]
    assert len(server.peers) == 8


async def test_a_server_that_only_ever_goes_away_is_given_up(scripted):
    server = scripted(lambda peer, stream: peer.go_away(0, ErrorCodes.ENHANCE_YOUR_CALM))
    (error,) = await together(server / "")
    assert (type(error), "ENHANCE_YOUR_CALM" in str(error), len(server.peers)) == (DownloadFailedError, True, 4)


async def test_goaway_with_an_error_fails_the_accepted_stream_at_once(scripted):
    (error,) = await together(scripted(lambda peer, stream: peer.go_away(stream, 77)) / "")
    assert (type(error), "(error 77)" in str(error)) == (DownloadFailedError, True)


@pytest.mark.parametrize(("method", "answers"), [("GET", 2), ("POST", 1)])
async def test_only_an_idempotent_request_is_repeated_when_a_kept_connection_closes(scripted, method, answers):
    server = scripted(lambda peer, stream: peer.reply(stream) if stream == 1 else peer.hang_up())
    result = await fetch(server / "first", Request(server / "second", method=method))
    assert (len(result.responses), len(server.peers)) == (answers, answers)
    assert [type(error) for error in result.errors] == [DownloadFailedError] * (2 - answers)


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (b"HTTP/1.1 405 Method Not Allowed\r\n\r\n", "answered b'HTTP/1.1 405 Method Not Allowed'"),
        (DataFrame(1, bytes(16385)).serialize(), "16385 bytes, above HTTP2_MAX_FRAME_SIZE (16384)"),
        (b"\0\0\1\1\4\0\0\0\1\xff", "broke the rules of HTTP/2"),
    ],
    ids=["http1", "size", "hpack"],
)
async def test_bytes_that_are_not_http2_fail_every_download_with_the_cause(scripted, raw, message):
    server = scripted(lambda peer, stream: stream == 3 and peer.send(raw))
    errors = await together(server / "a", server / "b")
    assert [(type(error), message in str(error)) for error in errors] == [(DownloadFailedError, True)] * 2


async def test_larger_frames_can_be_allowed(scripted):
    server = scripted(lambda peer, stream: peer.reply(stream, bytes(20_000)))
    assert await together(server / "", HTTP2_MAX_FRAME_SIZE=20_000) == [bytes(20_000)]
    with pytest.raises(ValueError, match="HTTP2_MAX_FRAME_SIZE must be from 16384 to 16777215, not 1"):
        await fetch(HTTP2_MAX_FRAME_SIZE=1)


async def test_a_server_without_http2_is_spoken_to_in_http11(sites, pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    site = sites(tls=context, default="tea")
    result = await fetch(site / "a", site / "b")
    assert [(each.body, each.protocol) for each in result.responses] == [(b"tea", "HTTP/1.1")] * 2
    assert site.hit("/a").client == site.hit("/b").client


async def test_a_server_may_demand_http11(scripted):
    server = scripted(lambda peer, stream: peer.h2.reset_stream(stream, ErrorCodes.HTTP_1_1_REQUIRED))
    response = (await fetch(server / "old")).response
    assert (response.status, response.protocol, server.visits) == (204, "HTTP/1.1", [(0, "/old")])


async def test_what_cannot_be_sent_is_refused_with_the_cause(site):
    closed = f"https://127.0.0.1:{unused_port()}/"
    errors = await together(closed, closed, site / "", Request(closed, method="CONNECT"))
    refused = DownloadConnectionRefusedError
    assert [type(error) for error in errors] == [refused, refused, UnsupportedURLSchemeError, ValueError]


async def test_closing_the_handler_cancels_what_is_under_way(scripted):
    crawler = get_crawler()
    handler = H2DownloadHandler(crawler)
    server = scripted(lambda peer, stream: peer.reply(stream, end=False))
    receiving = begin(handler.download_request(Request(server / "")))
    await crawler.signals.wait_for(signals.bytes_received)
    dialing = begin(handler.download_request(Request(scripted() / "")))
    await handler.close()
    for download in (receiving, dialing):
        with pytest.raises(DownloadCancelledError, match="handler was closed"):
            await download


def test_without_h2_the_crawl_names_the_extra(cli):
    cli.spider("start_urls = ['data:,']", "tea.py")
    cli.write("h2.py", "raise ModuleNotFoundError(name='h2')")
    table = '{"https": "crawlframe.core.downloader.handlers.http2.H2DownloadHandler"}'
    assert "pip install 'crawlframe[http2]'" in refusal(cli("runspider", "tea.py", "-s", f"DOWNLOAD_HANDLERS={table}"))


FRAMES = st.one_of(
    st.builds(DataFrame, st.integers(1, 9), st.binary(max_size=30)),
    st.just(PingFrame()),
    st.builds(GoAwayFrame, last_stream_id=st.integers(0, 2**31 - 1), error_code=st.integers(0, 2**32 - 1)),
)


@given(st.lists(FRAMES, max_size=6), st.integers(1, 40))
def test_frames_come_out_whole_however_the_bytes_are_cut(frames, step):
    data, splitter = b"".join(frame.serialize() for frame in frames), FrameSplitter(30)
    assert [each for at in range(0, len(data), step) for each in splitter.feed(data[at : at + step])] == [
        GoAway(frame.last_stream_id, frame.error_code) if isinstance(frame, GoAwayFrame) else frame.serialize()
        for frame in frames
    ]


@pytest.mark.parametrize("frame", [PingFrame(0, opaque_data=b"12345678"), DataFrame(1)], ids=["pings", "empty data"])
async def test_frames_that_bring_nothing_have_a_limit(scripted, frame):
    def flood(peer, stream_id):
        peer.reply(stream_id, end=False)
        peer.send(frame.serialize() * (MAX_IDLE_FRAMES + 1))

    (error,) = await together(scripted(flood).url)
    assert f"limit of {MAX_IDLE_FRAMES} frames" in str(error)


async def test_a_large_body_is_saved_to_its_file(server, tmp_path):
    body = bytes(range(256)) * 36_000
    await fetch(Request(server / "echo", method="POST", body=body, meta={"download_to": tmp_path / "big"}))
    assert (tmp_path / "big").read_bytes() == body
