import gzip
import io
import zlib

import brotli
import pytest
from backports import zstd
from hypothesis import given
from hypothesis import strategies as st

from crawlframe.exceptions import DownloadFailedError, IgnoreRequest
from crawlframe.http import HtmlResponse
from crawlframe.http.codings import decompress
from tests.support.crawling import fetch
from tests.support.site import Page

PAGE = "<p>thé</p>".encode()


def gzip_with_a_name(data):
    packed = io.BytesIO()
    with gzip.GzipFile("page.html", "wb", fileobj=packed) as file:
        file.write(data)
    return packed.getvalue()


PACKERS = [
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
