"""A request comes back from a job directory exactly."""

import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import FormRequest, Request, Spider
from crawlframe.frontier.codec import Codec, Unserializable
from crawlframe.http import JsonRequest
from crawlframe.spidermiddlewares.httperror import HttpError


def unnamed(method):
    return lambda self, response: method(self, response)


class Shop(Spider):
    name = "shop"

    def page(self, response):
        return None

    @unnamed
    def wrapped(self, response):
        return None


class Browsing(Request):
    __slots__ = ("wait",)

    def __init__(self, url, script):
        super().__init__(url)
        self.script, self.wait = script, 3


def round_trip(request, spider=None):
    return Codec(spider or Shop()).decode(Codec(spider or Shop()).encode(request))


VALUES = st.recursive(
    st.none() | st.integers() | st.text(st.characters()) | st.binary() | st.dates() | st.decimals(allow_nan=False),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers() | st.text(), inner),
    max_leaves=5,
)


@given(
    cls=st.sampled_from([Request, FormRequest, JsonRequest]),
    path=st.text(st.characters(codec="utf-8")),
    method=st.sampled_from(["GET", "PUT"]),
    headers=st.dictionaries(st.sampled_from(["Accept", "X-Note"]), st.none() | st.lists(st.binary(), max_size=2)),
    body=st.binary(),
    meta=st.dictionaries(st.sampled_from("abc"), VALUES),
    priority=st.integers(),
    dont_filter=st.booleans(),
    flags=st.lists(st.text(), max_size=2),
)
def test_every_attribute_comes_back(cls, path, **arguments):
    request = cls(f"http://shop.test/{path}", cookies={"a": "b"}, cb_kwargs=arguments["meta"], **arguments)
    assert round_trip(request).to_dict() == request.to_dict()


def test_methods_come_back_bound_to_the_spider_at_hand():
    old, new = Shop(), Shop()
    request = Request("data:,", old.wrapped, errback=old.page, meta={"then": functools.partial(old.page)})
    back = Codec(new).decode(Codec(old).encode(request))
    assert (back.callback, back.errback, back.meta["then"].func) == (new.wrapped, new.page, new.page)


def test_a_subclass_keeps_attributes_that_it_does_not_declare():
    back = round_trip(Browsing("data:,", "scroll()"))
    assert (type(back), back.script, back.wait) == (Browsing, "scroll()", 3)


@pytest.mark.parametrize(
    "request_",
    [
        Request("data:,", lambda response: None),
        Request("data:,", Shop().page),  # of another spider
        Request("data:,", meta={"lock": (n for n in ())}),
        Request("data:,", meta={"error": HttpError(None)}),  # pickles, but does not unpickle
        type("Local", (Request,), {})("data:,"),
    ],
)
def test_what_would_not_come_back_is_refused(request_):
    with pytest.raises(Unserializable):
        Codec(Shop()).encode(request_)


@given(position=st.integers(1, 40), bit=st.integers(0, 7))
def test_a_flipped_bit_is_noticed(position, bit):
    data = bytearray(Codec(None).dumps("x" * 40))
    data[position] ^= 1 << bit
    with pytest.raises(ValueError, match="damaged"):
        Codec(None).loads(bytes(data))
