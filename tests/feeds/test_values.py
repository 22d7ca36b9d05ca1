"""What each format makes of awkward values."""

import datetime
import enum
import json
import math
import re
from decimal import Decimal
from pathlib import PurePosixPath
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Field, Item, Selector
from crawlframe.exporters import CsvItemExporter, JsonLinesItemExporter, XmlItemExporter
from crawlframe.utils.serialize import ScrapyJSONEncoder
from tests.extensions.test_feeds import DataProduct, export, exported
from tests.support.feeds import filled, filled_file, reports

PAGE = Selector(text="<b>3</b>")
TEXT_FORMATS = ["json", "jsonl", "csv", "xml", "xlsx"]


@pytest.mark.parametrize("form", [*TEXT_FORMATS, "pickle", "marshal"])
async def test_a_selector_is_named_with_its_field_shown_once_and_counted(tmp_path, caplog, form):
    items = [{"name": "tea", "price": PAGE}] * 3 + [{"name": "jam"}]
    result = await export(tmp_path / f"items.{form}", items)
    cause = "price is a Selector: missing .get()?"
    (report,) = reports(result)
    assert (report.state, report.items, report.unwritten) == ("stored", 1, {cause: 3})
    assert (result.stats["feedexport/item_error_count"], result.crawler.failed) == (3, True)
    assert [cause in each.message for each in caplog.records if each.levelname == "ERROR"] == [True]
    if form in TEXT_FORMATS:
        assert filled_file(tmp_path / f"items.{form}") == [{"name": "jam"}]


def loop():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize("form", ["jsonl", "csv", "xml", "xlsx"])
async def test_each_slip_is_named_wherever_it_is_nested(tmp_path, form):
    causes = {
        "a is a SelectorList: missing .get() or .getall()?": {"a": PAGE.css("b")},
        "b.offers[].price is a Selector: missing .get()?": {"b": {"offers": [DataProduct("tea", PAGE)]}},
        "c is a method: missing ()?": {"c": PAGE.get},
        "d is a Match: missing .group()?": {"d": re.match("", "")},
        "e is an object: ": {"e": object()},
        "f is a list: ": {"f": loop()},
        "g is bytes: missing .decode()?": {"g": b"\xff"},
    }
    (report,) = reports(await export(tmp_path / f"items.{form}", iter(causes.values())))
    assert [found[: len(cause)] for found, cause in zip(report.unwritten, causes, strict=True)] == list(causes)


async def test_a_character_that_the_encoding_lacks_and_a_failing_serializer_are_named(tmp_path):
    class Priced(Item):
        price = Field(serializer=float)

    items = [{"name": "茶"}, {"茶": 1}, Priced(price="free")]
    (report,) = reports(await export(tmp_path / "items.csv", items, encoding="latin-1"))
    assert [cause[:36] for cause in report.unwritten] == [
        "name has a character that the feed's",
        "the field name '\\u8336' has a charac",
        "the serializer of price failed: Valu",
    ]


async def test_without_strict_values_they_are_written_as_python_prints_them(tmp_path):
    settings = {"FEED_EXPORT_STRICT_VALUES": False}
    await export(tmp_path / "a.csv", [{"a": {"k": None}, "b": PAGE.css("b")[0], "c": ["1,5", "2"]}], settings)
    await export(tmp_path / "a.jsonl", [{"a": math.nan}], settings)
    assert filled_file(tmp_path / "a.csv") == [{"a": "{'k': None}", "b": "<b>3</b>", "c": "1,5,2"}]
    assert (tmp_path / "a.jsonl").read_text() == '{"a": NaN}\n'


@pytest.mark.parametrize(("form", "indent"), [("json", 0), ("json", 2), ("jsonl", 0)])
async def test_json_has_null_for_nan_and_says_so_once(tmp_path, caplog, form, indent):
    item = {"a": math.nan, "b": [DataProduct("NaN", -math.inf)], "c": "Infinity", "d": 0.1}
    result = await export(tmp_path / f"items.{form}", [item, item], indent=indent)
    written = {"a": None, "b": [{"name": "NaN", "price": None}], "c": "Infinity", "d": 0.1}
    assert (filled_file(tmp_path / f"items.{form}"), result.crawler.failed) == ([written] * 2, False)
    assert [message[0] for message in caplog.messages if "has NaN" in message] == ["a", "b"]


def test_nan_can_be_asked_for():
    assert exported(JsonLinesItemExporter, [{"a": math.nan}], allow_nan=True) == b'{"a": NaN}\n'


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.dates(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=2), inner | st.text(max_size=4)),
    max_leaves=3,
)


@given(st.fixed_dictionaries({"é": VALUES, "a": st.text(max_size=4)}), st.booleans())
def test_the_kept_json_encoder_writes_what_the_plain_one_does(item, flag):
    options = {"ensure_ascii": flag, "sort_keys": flag, "separators": (",", ":") if flag else None}
    expected = ScrapyJSONEncoder(**options).encode(item)
    assert exported(JsonLinesItemExporter, [item], **options).decode() == expected + "\n"


@pytest.mark.parametrize("form", ["csv", "xlsx"])
async def test_nested_values_are_json_in_a_cell(tmp_path, form):
    item = {
        "dict": {"é": None, "on": datetime.datetime(2030, 1, 2, 3), "sum": Decimal("1.10"), "n": math.nan},
        "items": [DataProduct("tea", b"3")],
        "set": {1},
        "commas": ["1,5", "2"],
        "texts": ["a", "b"],
        "one": ["a, b"],
    }
    await export(tmp_path / f"items.{form}", [item])
    (row,) = filled_file(tmp_path / f"items.{form}")
    assert (row.pop("texts"), row.pop("one")) == ("a,b", "a, b")
    assert {name: json.loads(cell) for name, cell in row.items()} == {
        "dict": {"é": None, "on": "2030-01-02T03:00:00", "sum": "1.10", "n": None},
        "items": [{"name": "tea", "price": "3"}],
        "set": [1],
        "commas": ["1,5", "2"],
    }


class Sign(str, enum.Enum):
    EQUALS = "=1"


@pytest.mark.parametrize("value", ["\t=1", "\r\n=1", "＝1", b"=1", ["=1", "2"], PurePosixPath("=1"), Sign.EQUALS])
def test_no_kind_of_value_becomes_a_formula_in_csv(value):
    (row,) = filled("csv", exported(CsvItemExporter, [{"@title": value}]))
    assert row["'@title"].startswith("'")


@given(VALUES | st.text(max_size=4) | st.lists(st.text("a,=", max_size=2)))
def test_a_plain_dict_gives_the_same_row_as_any_other_item(value):
    assert exported(CsvItemExporter, [{"name": value, "price": ""}]) == exported(
        CsvItemExporter, [DataProduct(value, "")]
    )


def test_a_name_that_xml_cannot_have_is_kept_in_an_attribute():
    names = ["नाम", "दाम", 'a b="<\n', "1st", ""]
    (item,) = ElementTree.fromstring(exported(XmlItemExporter, [dict.fromkeys([*names, "plain"], "]]>")]))
    assert [(field.get("name"), field.text) for field in item] == [(name, "]]>") for name in [*names, None]]
