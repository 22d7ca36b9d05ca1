import dataclasses
import enum
import json
import pickle
import re
import sys
from collections import OrderedDict, defaultdict
from datetime import datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import attrs
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Field, FormRequest, Item, Request, Spider
from crawlframe.frontier.codec import Record, Unserializable
from crawlframe.frontier.safecodec import SafeCodec, url_in
from crawlframe.http import Headers, JsonRequest
from crawlframe.link import Link

calls = []


class Shop(Spider):
    name = "shop"

    def page(self, response):
        return None

    @property
    def secret(self):
        calls.append("secret")


class Product(Item):
    name = Field()


@dataclasses.dataclass(frozen=True, slots=True)
class Price:
    amount: object

    def __post_init__(self):
        calls.append("Price")


@attrs.define
class Stock:
    count: object


class Offer(pydantic.BaseModel):
    seller: str


@dataclasses.dataclass
class Listing(dict):
    page: int = 0


class Tracked(Request):
    __slots__ = ("trail",)


class Colour(enum.Enum):
    RED = 1


class Bomb:
    def __new__(cls, *args):
        calls.append("Bomb")


texts = st.text(st.characters() | st.sampled_from("$\ud83d\ude00"), max_size=6) | st.just("$")
zones = st.sampled_from([None, timezone.utc, timezone(timedelta(hours=-3), "west"), ZoneInfo("Europe/Paris")])
hashable = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), texts, st.binary(max_size=6), st.uuids()),
    *(st.decimals(allow_nan=False), st.dates(), st.datetimes(timezones=zones), st.times(), st.timedeltas()),
    st.sampled_from([Colour.RED, Path("a/b")]),
)
values = st.recursive(
    hashable,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.sets(hashable, max_size=1),
        st.frozensets(hashable, max_size=1),
        st.dictionaries(hashable | texts, inner, max_size=3),
        st.dictionaries(texts, inner, max_size=3).map(OrderedDict),
        st.builds(Product, name=inner),
        st.builds(Price, inner),
        st.builds(Stock, inner),
    ),
    max_leaves=8,
)
requests = st.builds(
    Request,
    url=st.sampled_from(["https://example.com/a b?q=é", "data:,x y"]),
    method=st.sampled_from(["GET", "POST"]),
    headers=st.dictionaries(st.sampled_from(["Accept", "X-A"]), st.none() | st.lists(st.binary(max_size=3))),
    body=st.binary(max_size=5),
    cookies=st.dictionaries(texts, texts, max_size=2),
    meta=st.dictionaries(texts, values, max_size=2),
    encoding=st.sampled_from(["utf-8", "latin-1"]),
    priority=st.integers(),
    dont_filter=st.booleans(),
    flags=st.lists(texts, max_size=2),
    cb_kwargs=st.dictionaries(texts, hashable, max_size=2),
)


@pytest.fixture
def codec():
    return SafeCodec(Shop())


@given(values)
def test_a_value_comes_back_exactly_from_ascii(value):
    data = SafeCodec(None).dumps(value)
    assert data.isascii()
    back = SafeCodec(None).loads(data)
    assert (back, ascii(back)) == (value, ascii(value))


@given(requests)
def test_a_request_comes_back_exactly(request_):
    record = SafeCodec(None).encode(request_)
    assert ascii(SafeCodec(None).decode(record).to_dict()) == ascii(request_.to_dict())
    assert url_in(record) == request_.url


@given(st.recursive(st.sampled_from(["object", "method", "tuple", "os:system", "page", 1]), st.lists, max_leaves=5))
def test_reading_made_up_tags_runs_nothing(parts):
    modules, calls[:] = set(sys.modules), []
    try:
        value = SafeCodec(Shop()).loads(json.dumps({"$": parts}).encode())
    except ValueError:
        value = ()
    assert isinstance(value, tuple) or value.__name__ == "page"
    assert (calls, set(sys.modules)) == ([], modules)


def test_methods_are_bound_to_the_spider_that_reads(codec):
    writer, reader = Shop(), Shop()
    request = Request("data:,", writer.page, errback=writer.parse, cb_kwargs={"then": writer.page})
    back = SafeCodec(reader).decode(SafeCodec(writer).encode(request))
    assert (back.callback, back.errback, back.cb_kwargs) == (reader.page, reader.parse, {"then": reader.page})


def test_subclasses_keep_their_class_and_attributes(codec):
    tracked = Tracked("data:,", meta={"first": FormRequest("https://example.com/", formdata={"a": "b"})})
    tracked.trail, tracked.note = ("a",), b"\xff"
    back = codec.decode(codec.encode(tracked))
    assert (type(back), back.trail, back.note) == (Tracked, ("a",), b"\xff")
    assert back.meta["first"].to_dict() == tracked.meta["first"].to_dict()
    posted = JsonRequest("https://example.com/", data={"a": 1})
    assert codec.decode(codec.encode(posted)).replace(data={"b": 2}).body == b'{"b": 2}'


def test_items_come_back_without_their_constructors(codec):
    value = [Price(1), Offer(seller="a"), Link("https://example.com/", "text"), Headers({"A": ["1", "2"]})]
    calls.clear()
    back = codec.loads(codec.dumps(value))
    assert (back, calls) == (value, [])
    assert back[1].model_dump(exclude_unset=True) == {"seller": "a"}
    assert back[3].getlist("a") == [b"1", b"2"]


def holding_itself():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (object(), "object cannot be stored"),
        (re.I | re.M, "RegexFlag cannot be stored"),
        (enum.Enum("Local", "A").A, "not at the top of a module"),
        (defaultdict(list), "defaultdict cannot be stored"),
        (Listing(), "Listing cannot be stored"),
        (print, "cannot be stored"),
        (Shop().page, "not a method of the spider"),
        (dataclasses.make_dataclass("Local", [])(), "not at the top of a module"),
        (holding_itself(), "holds itself"),
        (datetime(2020, 1, 1, tzinfo=type("Zone", (ZoneInfo,), {})("UTC")), "Zone cannot be stored"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_what_has_no_safe_form_is_unstorable(codec, value, cause):
    with pytest.raises(Unserializable, match=cause):
        codec.encode(Request("data:,", meta={"value": value}))


def with_meta(*tag):
    return json.dumps({"url": "data:,", "meta": {"$": list(tag)}}).encode()


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (Record(None, None, pickle.dumps(Bomb, 0)), "Expecting value"),
        (Record(None, None, with_meta("object", f"{__name__}:Bomb", {})), "neither a request nor an item"),
        (Record(None, None, with_meta("object", "this:Zen", {})), "not at the top of a module"),
        (Record(None, None, with_meta("eval", "1")), "unknown tag"),
        (Record(None, None, with_meta("method", "secret")), "not a method"),
        (Record("__init__", None, b'{"url":"data:,"}'), "not a method"),
        (Record(None, "secret", b'{"url":"data:,"}'), "not a method"),
        (Record(None, None, b'{"url":"data:,","class":"%b:Price"}' % __name__.encode()), "not a request"),
    ],
)
def test_a_forged_record_is_refused(codec, record, cause):
    calls.clear()
    with pytest.raises(ValueError, match=cause):
        codec.decode(record)
    assert not calls
    assert "this" not in sys.modules
