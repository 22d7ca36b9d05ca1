import json
import random
from datetime import date
from decimal import Decimal

import bson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe.pipelines.mongo import as_bson
from crawlframe.pipelines.storage.keys import content_key
from crawlframe.pipelines.storage.values import Unstorable, as_json, plain_fields

texts = st.text(st.characters(exclude_categories=[], exclude_characters="\0"), max_size=4)
singles = st.none() | st.integers() | texts | st.binary(max_size=4) | st.dates() | st.datetimes() | st.times()
values = st.recursive(
    singles | st.floats() | st.decimals() | st.frozensets(singles, max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a.$é"), inner, max_size=3),
    max_leaves=6,
)
items = st.dictionaries(st.text("ab.$"), values, max_size=3)


@given(items)
def test_any_item_of_known_types_has_a_form_in_bson_and_in_strict_json(item):
    fields = plain_fields(item)
    assert list(bson.decode(as_bson(fields))) == list(item)
    assert list(json.loads(as_json(fields, sort=False).encode(), parse_constant=pytest.fail)) == list(item)


@given(items, st.integers())
def test_the_order_of_fields_does_not_change_the_key_and_another_value_does(item, seed):
    shuffled = dict(random.Random(seed).sample(list(item.items()), len(item)))
    assert content_key(plain_fields(shuffled)) == content_key(plain_fields(item))
    assert content_key(plain_fields(item | {"c": seed})) != content_key(plain_fields(item | {"c": seed + 1}))


def test_the_keys_of_format_1_stay_as_they_are():
    item = {"b": {"z", "é", 10, 9}, "a": [date(2020, 1, 2), Decimal("1.50"), b"\xff", 1e100, None, {1: True}]}
    assert as_json(plain_fields(item)) == '{"a":["2020-01-02","1.50","/w==",1e+100,null,{"1":true}],"b":[9,10,"z","é"]}'
    assert content_key(plain_fields(item)) == "v1-ae9177eda8417f71ce0cfdc67f5c3c7e"


def test_fields_that_would_merge_are_refused():
    with pytest.raises(Unstorable, match="the same name"):
        plain_fields({1: "a", "1": "b"})
