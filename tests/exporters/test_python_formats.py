import ast
import io
import marshal
import pickle

import pytest

from crawlframe.exporters import PprintItemExporter, PythonItemExporter
from tests.extensions.test_feeds import DataProduct, Product, export, exported


@pytest.mark.parametrize("module", [pickle, marshal])
async def test_records_follow_one_another_and_a_bad_item_leaves_no_trace(tmp_path, module):
    path = tmp_path / f"items.{module.__name__}"
    await export(path, [Product(name="tea", price=3), {"a": "x" * 100_000, "b": lambda: None}])
    await export(path, [{"data": b"\xff"}])
    file = io.BytesIO(path.read_bytes())
    assert [module.load(file), module.load(file), file.read()] == [
        {"name": "tea", "price": "3 €"},
        {"data": b"\xff"},
        b"",
    ]


@pytest.mark.parametrize("encoding", [None, "ascii"])
def test_pretty_printed_items_read_back(encoding):
    item = {"name": "thé " * 30, "sizes": [1, 2]}
    assert ast.literal_eval(exported(PprintItemExporter, [item], encoding=encoding).decode(encoding or "utf-8")) == item


def test_the_python_exporter_gives_plain_objects():
    item = Product(name={"parts": (DataProduct("thé".encode(), 1), None)}, price=3)
    assert PythonItemExporter().export_item(item) == {
        "name": {"parts": [{"name": "thé", "price": 1}, None]},
        "price": "3 €",
    }
