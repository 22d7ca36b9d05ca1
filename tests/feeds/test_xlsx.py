import datetime
import io
import math
import sys
import tracemalloc
import zipfile
from decimal import Decimal

import openpyxl
import pytest
from openpyxl.chart import BarChart
from openpyxl.styles import Font
from openpyxl.utils.escape import unescape

from crawlframe.exporters import XlsxItemExporter, xlsx
from tests.extensions.test_feeds import Product, export, exported
from tests.support.feeds import reports, sheets


@pytest.fixture
def path(tmp_path):
    return tmp_path / "items.xlsx"


async def test_each_value_has_its_type_or_is_text_where_excel_would_change_it_also_after_appending(path):
    noon = datetime.datetime(2030, 1, 2, 12)
    same = [True, -3, 0.1 + 0.2, noon, datetime.time(1, 2), datetime.timedelta(days=2), "007", " a\r\nb ", None]
    changed = {
        Decimal("1.10"): 1.1,
        noon.date(): datetime.datetime(2030, 1, 2),
        10**15 + 1: "1000000000000001",
        Decimal("0.1234567890123456789"): "0.1234567890123456789",
        math.inf: "inf",
        noon.replace(tzinfo=datetime.timezone.utc): "2030-01-02T12:00:00+00:00",
        datetime.date(1815, 12, 10): "1815-12-10",
    }
    await export(path, [{"value": value, "n": 1} for value in [*same, *changed]])
    await export(path, [{"value": "last"}])
    cells = openpyxl.load_workbook(path).active["A"][1:-1]
    assert [(type(cell.value), cell.value) for cell in cells] == [(type(v), v) for v in [*same, *changed.values()]]
    assert cells[len(same) + 1].number_format == "yyyy-mm-dd"


async def test_text_is_never_a_formula_or_an_error(path):
    for _ in range(2):
        await export(path, [{"=title": text} for text in ("=1+1", "#N/A", "@x")])
    cells = openpyxl.load_workbook(path).active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        (text, "s") for text in ["=title", *["=1+1", "#N/A", "@x"] * 2]
    ]
    assert b"<f>" not in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")


async def test_characters_that_xml_forbids_are_escaped_as_excel_reads_them(path):
    for _ in range(2):
        await export(path, [{"a\0": "green\vtea _x0041_ \uffff"}])
    assert [[unescape(cell) for cell in row] for row in sheets(path)["Items"]] == [
        ["a\0"],
        *[["green\vtea _x0041_ \uffff"]] * 2,
    ]


@pytest.mark.parametrize("text", ["x" * 70_000, "🍵" * 20_000, "a\v" * 6000], ids=["long", "wide", "escaped"])
async def test_long_text_goes_on_in_further_columns(path, caplog, text):
    await export(path, [{"body": text, "n": 1}], fields={"body": "Body", "n": "N"})
    header, row = sheets(path)["Items"]
    assert (header[:2], header[-1], row[-1]) == (["Body", "Body (2)"], "N", 1)
    assert "".join(map(unescape, row[:-1])) == text
    assert max(len(cell.encode("utf-16-le")) for cell in row[:-1]) <= 2 * 32_767
    assert caplog.text.count("goes on in the column 'Body (2)'") == 1


async def test_rows_go_on_in_further_sheets(path, monkeypatch, caplog):
    monkeypatch.setattr(xlsx, "MAX_ROWS", 3)
    await export(path, [{"n": n} for n in range(3)])
    await export(path, [{"n": 3}, {"late": 4}])
    header = ["n", "late"]
    assert sheets(path) == {
        "Items": [header, [0, None], [1, None]],
        "Items 2": [header, [2, None], [3, None]],
        "Items 3": [header, [None, 4]],
    }
    assert "go on in the sheet 'Items 3'" in caplog.text


async def test_an_item_with_more_columns_than_excel_has_is_named(path):
    result = await export(path, [dict.fromkeys(range(16_385), 1), {"a": 1}])
    assert reports(result)[0].unwritten == {"16384 has no room: Excel allows 16,384 columns": 1}
    assert sheets(path) == {"Items": [["a"], [1]]}


async def test_chosen_fields_serializers_and_an_empty_crawl(path):
    options = {"fields": ["price", "name"], "item_export_kwargs": {"sheet_name": "Teas"}}
    await export(path, [], **options)
    assert sheets(path) == {"Teas": [["price", "name"]]}
    await export(path, [Product(name="tea", price=3), {"other": 1, "name": "jam"}], **options)
    await export(path, [{"a": 1}], item_export_kwargs={"sheet_name": "Jams"})
    await export(path, [])
    assert sheets(path) == {"Teas": [["price", "name"], ["3 €", "tea"], [None, "jam"]], "Jams": [["a"], [1]]}


async def test_a_workbook_that_a_person_has_worked_on_keeps_their_work(path):
    book = openpyxl.Workbook()
    for row in (["Our teas"], [], ["Price", "Name", "Double"], [2, "tea", "=A4*2"]):
        book.active.append(row)
    book.active["A3"].font = book.active["A9"].font = Font(bold=True)
    book.active.column_dimensions["B"].width = 40
    book.create_sheet("Notes", 0).append(["keep"])
    book.save(path)
    await export(path, [{"name": "=jam", "price": 3, "late": True}])
    sheet = openpyxl.load_workbook(path)["Sheet"]
    assert sheets(path)["Sheet"][2:5] == [
        ["Price", "Name", "Double", "late"],
        [2, "tea", "=A4*2", None],
        [3, "=jam", None, True],
    ]
    assert (sheet["C4"].data_type, sheet["B5"].data_type, sheets(path)["Notes"]) == ("f", "s", [["keep"]])
    assert (sheet["A3"].font.bold, sheet.column_dimensions["B"].width) == (True, 40)


def with_a_chart():
    book = openpyxl.Workbook()
    book.active.add_chart(BarChart())
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(("make", "cause"), [(lambda: b"a,b\r\n", "not an Excel workbook"), (with_a_chart, "charts")])
async def test_a_workbook_that_would_be_spoilt_stops_the_start(path, make, cause):
    path.write_bytes(old := make())
    with pytest.raises(ValueError, match=cause):
        await export(path, [{"a": 1}])
    assert path.read_bytes() == old


async def test_the_missing_library_names_its_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'crawlframe\[xlsx\]'"):
        await export(path, [{"a": 1}])


def test_writing_and_appending_do_not_hold_the_rows_in_memory(path):
    items = ({"text": f"{number:5}" * 4000} for number in range(500))  # 10 MB
    exported(XlsxItemExporter, [{"a": 1}])  # imports
    tracemalloc.start()
    try:
        exporter = XlsxItemExporter(new := io.BytesIO())
        exporter.continue_exporting(io.BytesIO(exported(XlsxItemExporter, items)))
        exporter.export_item({"text": "last"})
        exporter.finish_exporting()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(sheets(new.getvalue())["Items"]), peak < 5_000_000) == (502, True)
