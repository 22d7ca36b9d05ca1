"""The default client on replies that break the rules."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Request
from crawlframe.core.client.reader import ResponseReader, repair_head
from crawlframe.exceptions import DownloadFailedError
from tests.support.crawling import fetch
from tests.support.site import Raw

OK = b"HTTP/1.1 200 OK\r\n"
END = b"Content-Length: 3\r\n\r\ntea"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CHUNKS = b"3\r\ntea\r\n0\r\n\r\n"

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
    "chunks with bare line feeds": CHUNKED + b"2\nte\n1\r\na\n0\n\n",
    "loose extensions and trailers": CHUNKED + b'003;a b="\r\ntea\r\n0\r\nno colon\r\n\r\n',
    "chunks and a second coding": OK + b"Transfer-Encoding: chunked, identity\r\n\r\n" + CHUNKS,
    "chunks and two lengths": OK + b"Content-Length: 1\r\nContent-Length: 2\r\n" + CHUNKED[len(OK) :] + CHUNKS,
    "junk after the chunks": CHUNKED + CHUNKS + b"<!-- more -->",
    "a coding that only looks chunked": OK + b"Transfer-Encoding: notchunked\r\n" + END,
    "a byte order mark first": b"\xef\xbb\xbf" + OK + END,
    "no status": b"HTTP/1.1 OK\r\n" + END,
    "no version": b"HTTP 200 OK\r\n" + END,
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
        (CHUNKED + b"2\r\ntea\r\n", "a chunk is longer than it says"),
        (lambda: itertools.chain([CHUNKED], itertools.repeat(b"1;" + b"x" * 9000 + b"\r\na\r\n")), "extensions exceed"),
        (b"<html>no head", "not HTTP"),
        (b"HTTP/1.1 2000 OK\r\n" + END, "status is malformed"),
        (b"HTTP/1.1 099 OK\r\n" + END, "status is malformed"),
        (lambda: itertools.repeat(b"\r\n" * 1000), "exceed the limit of 524288"),
        (lambda: itertools.chain([CHUNKED], itertools.repeat(b"0" * 1000)), "exceeds the limit of 16384"),
        (lambda: itertools.chain([CHUNKED, b"3;"], itertools.repeat(b"x" * 1000)), "exceeds the limit of 16384"),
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


WORDS = [
    *(b"Content-Length", b"Transfer-Encoding", b"Connection", b"Upgrade", b"X-A", b"chunked", b"identity", b"close"),
    *(
        b":",
        b": ",
        b": ",
        b",",
        b" ",
        b"\t",
        b"\r",
        b"\n",
        b"\r\n",
        b"\r\n",
        b"\r\n ",
        b"\0",
        b"\xe9",
        b"3",
        b"-",
        b"9" * 20,
    ),
]
STATUS_LINES = st.tuples(
    st.sampled_from([b"", b"", b"\r\n", b"\xef\xbb\xbf", b"junk!"]),
    st.sampled_from([b"HTTP/1.1", b"HTTP/1.1", b"http/1.0", b"HTTP/2", b"HTTP", b"HTTP/x"]),
    st.sampled_from([b" 200", b" 200", b"  404", b"\t204", b" 101", b" 100", b" 20", b""]),
    st.sampled_from([b" OK\r\n", b"\n", b"\xe9\0\r\n"]),
).map(b"".join)
FIELDS = st.lists(st.sampled_from(WORDS) | st.binary(max_size=3), max_size=20).map(b"".join)


def outcome(pieces):
    try:
        status, headers, body, complete = read(pieces)
    except DownloadFailedError:
        return "refused"
    return "unfinished" if headers is None else (status, headers, body, complete)


@given(STATUS_LINES, FIELDS, st.sampled_from([b"tea", CHUNKS]), st.lists(st.integers(0, 120), max_size=5))
def test_any_head_is_read_the_same_in_any_pieces_and_gives_clean_headers(status_line, fields, body, cuts):
    reply = status_line + fields + b"\r\n\r\n" + body
    edges = [0, *sorted(cuts), len(reply) + 120]
    whole = outcome([reply])
    assert outcome(reply[start:end] for start, end in itertools.pairwise(edges)) == whole
    if isinstance(whole, tuple):
        assert not set(b"".join(itertools.chain(whole[1], *dict(whole[1].items()).values()))) & set(b"\r\n\0")


@given(STATUS_LINES, FIELDS)
def test_a_repaired_head_is_readable_and_needs_no_more_repair(status_line, fields):
    try:
        repaired = repair_head(status_line + fields + b"\r\n\r\n")
    except DownloadFailedError:
        return
    assert repair_head(repaired) == repaired
    assert outcome([repaired]) != "refused"


@given(st.lists(st.binary(max_size=12).filter(lambda line: not set(line) & set(b":\n")), max_size=4), st.integers(0, 3))
def test_no_junk_line_costs_a_good_header_or_the_body(junk, place):
    lines = [b"X-Before: 1", b"Set-Cookie: a=\xe9", b"Content-Length: 3"]
    lines[place:place] = [b"?" + line for line in junk]
    status, headers, body, complete = read([OK + b"\r\n".join(lines) + b"\r\n\r\ntea"])
    assert (status, body, complete) == (200, b"tea", True)
    assert headers.to_string() == b"X-Before: 1\r\nSet-Cookie: a=\xe9\r\nContent-Length: 3"


@given(st.lists(st.binary(min_size=1, max_size=20), max_size=5), st.sampled_from([b"\r\n", b"\n"]), st.integers(1, 40))
def test_any_chunks_are_joined(chunks, newline, step):
    reply = CHUNKED + b"".join(b"%x;a=b" % len(chunk) + newline + chunk + newline for chunk in [*chunks, b""])
    assert read(reply[at : at + step] for at in range(0, len(reply), step))[2:] == (b"".join(chunks), True)
