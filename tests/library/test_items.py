from dataclasses import dataclass

import openpyxl
import pytest

from crawlframe import Field, Item, ItemList
from tests.support.jobs import FORMATS, read_items


class Tea(Item):
    name = Field()
    origin = Field()


@dataclass
class Cup:
    size: str


def write(items, path, **options):
    getattr(ItemList(items), f"to_{path.suffix[1:]}")(path, **options)


@pytest.mark.parametrize("kind", FORMATS)
def test_every_field_of_every_item_is_written(kind, tmp_path):
    path = tmp_path / "new" / f"items.{kind}"
    write([{"name": "thé"}, {"price": "<3,\n"}, Tea(origin="雲南"), Cup("big")], path)
    filled = [{name: value for name, value in item.items() if value} for item in read_items(path)]
    assert filled == [{"name": "thé"}, {"price": "<3,\n"}, {"origin": "雲南"}, {"size": "big"}]
    assert "雲南" in path.read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_is_replaced_even_by_no_items(kind, tmp_path):
    path = tmp_path / f"items.{kind}"
    write([{"a": "1", "b": "2"}], path, fields={"b": "second"})
    assert read_items(path) == [{"second": "2"}]
    write([], path)
    assert read_items(path) == []


def test_options_reach_the_exporter_and_formulas_stay_text(tmp_path):
    write([{"a": "=1+1", "b": 2}], tmp_path / "a.csv", delimiter=";")
    write([{"a": 1}], tmp_path / "a.json", indent=True)
    assert (tmp_path / "a.csv").read_text() == "a;b\n'=1+1;2\n"
    assert (tmp_path / "a.json").read_text() == '[\n{\n  "a": 1\n}\n]'


def test_an_item_that_cannot_be_written_is_named_and_the_old_file_stays(tmp_path):
    path = tmp_path / "items.json"
    path.write_text("old")
    with pytest.raises(ValueError, match=r"Cannot write item 1 to .*items.json"):
        write([{"a": 1}, {"a": object()}], path)
    with pytest.raises(TypeError, match=r"Write \['a', 'b'\]"):
        write([{"a": 1}], path, fields="a,b")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("items.json", "old")]


def test_a_workbook_has_a_row_for_each_item(tmp_path):
    ItemList([{"name": "tea"}, {"name": "=1+1", "price": 2}]).to_xlsx(tmp_path / "items.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "items.xlsx").active
    assert list(sheet.values) == [("name", "price"), ("tea", None), ("=1+1", 2)]
    assert sheet["A3"].data_type == "s"
