import gzip
import io
import sys
import zlib
from importlib import import_module

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st
from twisted.internet import reactor

from crawlframe import signals
from crawlframe.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from crawlframe.exceptions import DownloadFailedError, IgnoreRequest
from crawlframe.http import HtmlResponse
from crawlframe.http.codings import decompress
from tests.support.crawling import fetch
from tests.support.site import Page

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

PAGE = "<p>thé</p>".encode()


def gzip_with_a_name(data):
    packed = io.BytesIO()
    with gzip.GzipFile("page.html", "wb", fileobj=packed) as file:
        file.write(data)
    return packed.getvalue()


def gzip_that_never_ends(data):
    stream = zlib.compressobj(wbits=31)
    return stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH)


PACKERS = [
    ("gzip", gzip_that_never_ends),
    ("gzip", gzip.compress),
    ("X-Gzip", gzip_with_a_name),
    ("gzip", lambda data: gzip.compress(data[:3]) + gzip.compress(data[3:]) + b"junk"),
    ("gzip", lambda data: gzip.compress(data)[:-8] + bytes(8)),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data)[2:-4]),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("zstd", zstd.compress),
    ("zstd", lambda data: zstd.compress(data[:3]) + zstd.compress(data[3:])),
]


@pytest.mark.parametrize(
    ("coding", "pack"), [*PACKERS, ("br, gzip", lambda data: gzip.compress(brotli.compress(data)))]
)
async def test_a_packed_page_arrives_as_the_page(site, coding, pack):
    site["/"] = Page(pack(PAGE), headers={"Content-Encoding": coding})
    result = await fetch(site.url)
    assert (type(result.response), result.response.css("p::text").get()) == (HtmlResponse, "thé")
    assert "Content-Encoding" not in result.response.headers
    assert result.stats["httpcompression/response_bytes"] == len(PAGE)
    assert site.hit("/").headers["Accept-Encoding"] == "gzip, deflate, br, zstd"


@pytest.mark.parametrize(("coding", "pack"), PACKERS)
async def test_the_size_limit_holds_for_the_unpacked_body(site, coding, pack):
    site["/"] = Page(pack(bytes(3_000_000)), headers={"Content-Encoding": coding})
    assert len((await fetch(site.url, DOWNLOAD_MAXSIZE=3_000_000)).response.body) == 3_000_000
    error = (await fetch(site.url, DOWNLOAD_MAXSIZE=1_000_000)).error
    assert isinstance(error, IgnoreRequest)
    assert "DOWNLOAD_MAXSIZE" in str(error)


def padded(size):
    """A gzip stream of that size that unpacks to nothing."""
    return gzip.compress(b"")[:10] + b"\0\0\0\xff\xff" * (size // 5)


class Watcher:
    """Stands before the middleware, and notes when the reactor next has a turn."""

    def process_response(self, request, response):
        reactor.callLater(0, request.meta.update, {"had_turn": True})
        return response


@pytest.mark.parametrize(
    ("coding", "make", "is_large"),
    [
        ("gzip", lambda: gzip.compress(PAGE), False),
        ("zstd", lambda: zstd.compress(bytes(12_000_000)), True),
        ("zstd", lambda: zstd.compress(bytes(30_000_000)), True),
        ("gzip, zstd", lambda: zstd.compress(padded(30_000_000)), True),
    ],
)
async def test_only_a_large_body_is_unpacked_off_the_reactor(site, coding, make, is_large):
    site["/"], turns = Page(make(), headers={"Content-Encoding": coding}), []

    def note(request):
        turns.append("had_turn" in request.meta)

    receivers = {signals.response_received: note, signals.request_failed: note}
    await fetch(site.url, receivers=receivers, DOWNLOADER_MIDDLEWARES={Watcher: 595}, DOWNLOAD_MAXSIZE=20_000_000)
    assert turns == [is_large]


async def test_a_subclass_gets_a_large_body_at_once(site):
    class Measuring(HttpCompressionMiddleware):
        def process_response(self, request, response):
            return super().process_response(request, response).replace(flags=["measured"])

    site["/"] = Page(zstd.compress(bytes(9_000_000)), headers={"Content-Encoding": "zstd"})
    result = await fetch(site.url, DOWNLOADER_MIDDLEWARES={HttpCompressionMiddleware: None, Measuring: 590})
    assert (result.response.flags, result.response.body_size) == (["measured"], 9_000_000)


async def test_an_unknown_coding_is_left_and_a_wrong_one_is_an_error(site):
    site["/unknown"] = Page(PAGE, headers={"Content-Encoding": "utf-8"})
    site["/wrong"] = Page(PAGE, headers={"Content-Encoding": "gzip"})
    result = await fetch(site / "unknown", site / "wrong")
    assert (result.responses[0].text, type(result.errors[0])) == (PAGE.decode(), DownloadFailedError)


@given(st.sampled_from(PACKERS), st.binary(max_size=200), st.integers(1, 300))
def test_a_stream_cut_anywhere_gives_a_prefix_or_a_value_error(packer, data, cut):
    coding, packed = packer[0].lower().encode(), packer[1](data)
    assert decompress(packed, coding) == data
    try:
        unpacked = decompress(packed[:cut], coding)
    except ValueError:
        return
    assert data.startswith(unpacked)
