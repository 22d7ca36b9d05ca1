"""Properties of the stored form, of the comparison, and of hiding credentials."""

import json
from urllib.parse import quote_plus

from hypothesis import given, settings
from hypothesis import strategies as st

from crawlframe import Spider
from crawlframe.redaction.redactor import Redactor
from crawlframe.replay.differences import Comparison, changes
from crawlframe.replay.values import Values
from crawlframe.settings import Settings

VALUES = Values(Spider("any"))
KEYS = st.text(max_size=3) | st.sampled_from(["$tuple", "$class"]) | st.integers() | st.tuples(st.integers())
SCALARS = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(), st.binary()),
    *(st.dates(), st.datetimes(), st.times(), st.uuids(), st.decimals(allow_nan=False), st.frozensets(st.integers())),
)
ANY = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner), max_leaves=6
)
PLAIN = st.recursive(
    st.integers(0, 2), lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("abc"), inner), max_leaves=6
)


@settings(max_examples=settings().max_examples // 3)
@given(ANY)
def test_a_value_comes_back_from_strict_json(value):
    text = json.dumps(VALUES.store(value), ensure_ascii=False, allow_nan=False).encode(errors="backslashreplace")
    restored = VALUES.restore(json.loads(text))
    assert (restored, type(restored)) == (value, type(value))


@settings(max_examples=settings().max_examples // 3)
@given(PLAIN, PLAIN)
def test_there_are_changes_just_when_the_values_differ(old, new):
    assert bool(list(changes(old, new))) == (old != new)


@settings(max_examples=settings().max_examples // 3)
@given(st.lists(PLAIN, max_size=4), st.lists(PLAIN, max_size=4))
def test_each_output_is_paired_once(old, new):
    pairs = Comparison().pairs([{"item": each} for each in old], [{"item": each} for each in new])
    assert sorted(at for at, _ in pairs if at is not None) == list(range(len(old)))
    assert sorted(at for _, at in pairs if at is not None) == list(range(len(new)))


@given(st.text(min_size=1).map("pa55w0rd".__add__))
def test_a_password_is_hidden_in_each_spelling(password):
    redactor = Redactor(Settings({"SITE_PASSWORD": password}))
    for text in (f"see {password}.", f"/in?p={quote_plus(password)}", json.dumps({"p": password})):
        assert "pa55w0rd" not in redactor.text(text)


def test_a_value_that_holds_itself_is_stored():
    loop = []
    loop.append(loop)
    assert VALUES.store(loop) == [{"$missing": "list"}]
