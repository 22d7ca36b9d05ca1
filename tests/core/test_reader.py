"""The default client on replies that break the rules."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Request
from crawlframe.core.client.reader import ResponseReader
from crawlframe.exceptions import DownloadFailedError
from tests.support.crawling import fetch
from tests.support.site import Raw

OK = b"HTTP/1.1 200 OK\r\n"
END = b"Content-Length: 3\r\n\r\ntea"

READABLE = {
    "bare line feeds": b"HTTP/1.1 200 OK\nContent-Length: 3\n\ntea",
    "no phrase": b"HTTP/1.1 200\r\n" + END,
    "loose status line": b"\r\nhttp/1.1  200  fine\r\n" + END,
    "interim replies": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: x\r\n\r\n" + OK + END,
    "folded value": OK + b"X-A: one\r\n two\r\n" + END,
    "junk lines": OK + b"no colon\r\nTwo Words: x\r\n: empty\r\nX-A : b\r\nX-B: \x01\r\n" + END,
    "length twice": OK + b"Content-Length: 3, 3\r\n" + END,
    "identity coding": OK + b"Transfer-Encoding: identity\r\n" + END,
    "chunks beat the length": OK
    + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n3 \r\ntea\r\n0\r\nX: y\r\n\r\n",
    "junk after the body": OK + END + b"<!-- more -->",
    "a second reply": OK + END + OK + b"Content-Length: 3\r\n\r\njam",
}


@pytest.mark.parametrize("reply", READABLE.values(), ids=READABLE)
async def test_what_browsers_read_is_read_and_does_not_spoil_the_next_request(site, reply):
    site["/odd"], site["/next"] = Raw(reply), "next"
    result = await fetch(site / "odd", site / "next", RETRY_ENABLED=False)
    assert [response.body for response in result.responses] == [b"tea", b"next"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (OK + b"Content-Length: 4\r\n" + END, "conflicting lengths"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", "body is malformed"),
        (b"<html>no head", "not HTTP"),
        (lambda: itertools.chain([OK], itertools.repeat(b"X-More: 1\r\n" * 1000)), "exceed the limit of 524288"),
        (lambda: itertools.repeat(b"HTTP/1.1 100 Continue\r\n\r\n" * 1000), "exceed the limit of 524288"),
    ],
)
async def test_what_cannot_be_read_is_refused_with_the_cause(site, reply, cause):
    site["/"] = Raw(reply)
    error = (await fetch(site.url, RETRY_ENABLED=False)).error
    assert isinstance(error, DownloadFailedError)
    assert cause in str(error)


async def test_a_verbatim_url_goes_out_unescaped_but_cannot_split_the_request(site):
    await fetch(*(Request(site / path, meta={"verbatim_url": True}) for path in ("a[0]|b", "c d\r\nX: 1")))
    assert site.paths == ["/a[0]|b", "/c%20d%0D%0AX:%201"]


def read(pieces):
    reader = ResponseReader()
    for piece in filter(None, pieces):
        reader.feed(piece)
    return reader.status, reader.headers, b"".join(reader.body), reader.complete


@given(st.sampled_from(list(READABLE.values())), st.lists(st.integers(0, 150), max_size=8))
def test_the_result_does_not_depend_on_how_the_bytes_are_split(reply, cuts):
    edges = [0, *sorted(cuts), len(reply) + 150]
    assert read(reply[start:end] for start, end in itertools.pairwise(edges)) == read([reply])


@given(st.sampled_from(list(READABLE.values())), st.integers(0, 100), st.integers(0, 3), st.binary(max_size=6))
def test_damaged_replies_give_a_result_or_a_download_error(reply, at, removed, inserted):
    try:
        status, headers, _, _ = read([reply[:at] + inserted + reply[at + removed :]])
    except DownloadFailedError:
        return
    assert headers is None or (100 < status < 1000 and b"\n" not in b"".join([*headers, *headers.values()]))
