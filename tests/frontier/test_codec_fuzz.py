"""Both codecs give a request back exactly, and damaged bytes give an error that says so."""

import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from crawlframe import Request
from crawlframe.frontier.codec import Codec, Record
from crawlframe.frontier.safecodec import SafeCodec, url_in
from tests.frontier.test_safecodec import Shop, requests, values

TAGS = "str bytes tuple set frozenset dict ordered decimal uuid date time datetime timedelta offset zone link headers"
WORDS = [
    *TAGS.split(),
    "object",
    "method",
    "enum",
    "path",
    "page",
    "../x",
    "",
    "crawlframe.http.none:A",
    "crawlframe.http.request:Request",
]
FIELDS = "url method headers body cookies meta encoding priority dont_filter flags cb_kwargs class others x"
REFUSALS = "is damaged|not a request|not a method|neither a request|is no enum|not at the top of a module"

made_up = st.recursive(
    st.sampled_from(WORDS) | st.none() | st.integers() | st.floats(),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.dictionaries(st.sampled_from(["$", "_url", "a"]), inner, max_size=2),
        st.builds(lambda tag, parts: {"$": [tag, *parts]}, st.sampled_from(WORDS), st.lists(inner, max_size=3)),
    ),
    max_leaves=6,
)
edits = st.lists(st.tuples(st.integers(0, 400), st.integers(0, 400) | st.just(1), st.binary(max_size=3)), min_size=1)


def damaged(record, changes):
    data = bytearray(record.data)
    for position, length, piece in changes:
        position %= len(data) + 1
        data[position : position + length] = piece
    assume(data != record.data)
    return record._replace(data=bytes(data))


def assert_usable_or_refused(record):
    """Text in Redis has no checksum, so a change may make another request of it. That one must be whole."""
    assert isinstance(url_in(record), str)
    try:
        request = SafeCodec(Shop()).decode(record)
    except ValueError:
        with pytest.raises(ValueError, match=REFUSALS):
            SafeCodec(Shop()).decode(record)
        return
    assert isinstance(request, Request)
    assert [type(each) for each in (request.url, request.method, request.body)] == [str, str, bytes]
    assert isinstance(request.meta, dict)
    assert isinstance(request.priority, int | float)


@given(
    cls=st.sampled_from([Codec, SafeCodec]),
    request_=requests,
    names=st.permutations(["x-token", "ACCEPT", "DNT"]),
    sid=st.none() | st.just("browser"),
    own=values,
)
def test_a_request_comes_back_with_its_session_its_own_attributes_and_its_headers_as_they_were(
    cls, request_, names, sid, own
):
    spider = Shop()
    request = request_.replace(callback=spider.page, headers=[(name, "é") for name in names], sid=sid)
    request.own = own
    back = cls(spider).decode(cls(spider).encode(request))
    assert ascii(back.to_dict(spider=spider)) == ascii(request.to_dict(spider=spider))
    assert list(back.headers.as_given()) == [name.encode() for name in names]
    assert (back.sid, ascii(back.own)) == (sid, ascii(own))


@given(requests, edits)
def test_any_damage_in_a_job_directory_is_noticed(request_, changes):
    record = Codec(None).encode(request_)
    broken = damaged(record, changes)
    assume(broken.data[1:] != record.data[1:] or broken.data[:1] not in b"OP")  # either kind reads these values alike
    with pytest.raises(ValueError, match="its stored bytes are damaged"):
        Codec(None).decode(broken)


@pytest.mark.parametrize("data", [b"", b"\0" * 5, b"P\0\0\0\0"])
def test_bytes_that_are_empty_or_zeroed_count_as_damaged(data):
    with pytest.raises(ValueError, match="its stored bytes are damaged"):
        Codec(None).loads(data)


@given(requests, edits)
def test_damaged_text_in_redis_is_refused_or_is_a_whole_request(request_, changes):
    assert_usable_or_refused(damaged(SafeCodec(None).encode(request_), changes))


@given(st.dictionaries(st.sampled_from(FIELDS.split()), made_up, max_size=2) | made_up)
def test_made_up_fields_are_refused_or_are_a_whole_request(fields):
    fields = {"url": "data:,", **fields} if isinstance(fields, dict) else fields
    assert_usable_or_refused(Record(None, None, json.dumps(fields).encode()))


@pytest.mark.parametrize(
    "data",
    [b"[" * 200_000, b'{"url":"data:,","others":{"meta":5}}', b'{"url":"data:,","body":{"$":["bytes","dG?Vh"]}}'],
    ids=["deep", "a field among the others", "base64"],
)
def test_text_that_no_request_would_give_counts_as_damaged(data):
    assert_usable_or_refused(Record(None, None, data))
    with pytest.raises(ValueError, match="is damaged"):
        SafeCodec(None).decode(Record(None, None, data))
