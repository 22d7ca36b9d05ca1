"""Every client gives up a reply with no end, and names the limit."""

import itertools
import time

import pytest

from crawlframe import signals
from crawlframe.exceptions import DownloadFailedError, DownloadTimeoutError
from tests.support.clients import fetch, without_curl
from tests.support.site import Raw

__all__ = ["fetch"]

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"

ENDLESS = {
    "headers": (OK, b"X-More: " + b"x" * 200 + b"\r\n"),
    "one header": (OK + b"X-More: ", b"x" * 1000),
    "interim replies": (b"", b"HTTP/1.1 103 Early Hints\r\nLink: " + b"x" * 200 + b"\r\n\r\n"),
    "trailers": (CHUNKED + b"1\r\na\r\n0\r\n", b"X-More: " + b"x" * 200 + b"\r\n"),
    "one trailer": (CHUNKED + b"1\r\na\r\n0\r\nX-More: ", b"x" * 1000),
    "a chunk's size": (CHUNKED, b"0" * 1000),
}


def endless(start, piece):
    return Raw(lambda: itertools.chain([start], itertools.repeat(piece * 20)))


def dripping(start, rest):
    def pieces():
        yield start
        for byte in rest:
            time.sleep(0.004)
            yield bytes([byte])

    return Raw(pieces, close=True)


@pytest.mark.parametrize("kind", ENDLESS)
async def test_what_is_not_body_has_a_limit(fetch, site, kind):
    site["/"] = endless(*ENDLESS[kind])
    error = (await fetch(site.url, DOWNLOAD_TIMEOUT=3)).error
    assert isinstance(error, DownloadFailedError)
    assert "limit" in str(error)


@pytest.mark.parametrize(
    ("start", "rest"), [(OK + b"\r\n", b"x" * 900), (OK, b"A:\r\n" * 250), (CHUNKED, b"1\r\nx\r\n" * 160)], ids=range(3)
)
async def test_a_drip_is_given_up_before_the_timeout(fetch, site, start, rest):
    site["/"] = dripping(start, rest)
    error = (await fetch(site.url, DOWNLOAD_DRIP_TIMEOUT=0.02)).error
    assert isinstance(error, DownloadTimeoutError)
    assert "DOWNLOAD_DRIP_TIMEOUT" in str(error)


@without_curl
async def test_a_pause_is_no_drip_and_nor_is_a_stream_that_is_listened_to(fetch, site):
    site["/pause"], site["/events"] = dripping(OK + b"\r\n", b"tea"), dripping(OK + b"\r\n", b"x" * 20)
    assert (await fetch(site / "pause", DOWNLOAD_DRIP_TIMEOUT=0.001)).response.body == b"tea"
    listener = {signals.bytes_received: lambda data: None}
    assert (await fetch(site / "events", DOWNLOAD_DRIP_TIMEOUT=0.001, receivers=listener)).response.body == b"x" * 20


async def test_the_lines_of_a_head_do_not_count_towards_a_drip_of_the_body(fetch, site):
    def pieces():
        yield b"HTTP/1.1 200 OK\r\n" + b"X-Note: a\r\n" * 12 + b"Content-Length: 3\r\n\r\nt"
        time.sleep(0.02)
        yield b"ea"

    site["/"] = Raw(pieces)
    assert (await fetch(site.url, DOWNLOAD_DRIP_TIMEOUT=0.001, RETRY_ENABLED=False)).response.body == b"tea"
