import datetime
import io
import math
import sys
import tracemalloc
import zipfile
from decimal import Decimal

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.styles import Font
from openpyxl.utils.escape import unescape

from crawlframe.exporters import XlsxItemExporter, xlsx
from tests.extensions.test_feeds import Product, export, exported
from tests.support.feeds import reports, sheets

NOON = datetime.datetime(2030, 1, 2, 12)
KEPT = [True, -3, 0.1 + 0.2, NOON, datetime.time(1, 2), datetime.timedelta(days=2), "007", " a\r\nb ", None]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "items.xlsx"


async def test_each_value_has_its_type_or_is_text_where_excel_would_change_it_also_after_appending(path):
    same = [*KEPT, datetime.datetime(9999, 12, 31, 23, 59, 59, 999_000)]
    changed = {
        Decimal("1.10"): 1.1,
        NOON.date(): datetime.datetime(2030, 1, 2),
        10**15 + 1: "1000000000000001",
        Decimal("0.1234567890123456789"): "0.1234567890123456789",
        math.inf: "inf",
        NOON.replace(tzinfo=datetime.timezone.utc): "2030-01-02T12:00:00+00:00",
        datetime.date(1815, 12, 10): "1815-12-10",
        datetime.datetime.max: "9999-12-31T23:59:59.999999",
        datetime.datetime.combine(NOON, datetime.time.max): "2030-01-02T23:59:59.999999",
        datetime.time.max: "23:59:59.999999",
        datetime.timedelta.max: "999999999 days, 23:59:59.999999",
        5e-324: "5e-324",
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


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def as_excel_saves_it(path, **options):
    """XlsxWriter's files are modelled on Excel's, and have much that openpyxl does not know."""
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet("Teas")
        sheet.write_row(0, 0, ["name", "value"])
        sheet.write_row(1, 0, ["sencha", 2])
        sheet.write_blank(4, 1, None, book.add_format({"bold": True}))
        sheet.add_sparkline("H2", {"range": "B2:B9"})
        sheet.conditional_format("B2:B9", {"type": "data_bar", "data_bar_2010": True})
        sheet.data_validation("A2:A9", {"validate": "list", "source": ["sencha", "assam"]})
        sheet.write_comment("A2", "the best", {"width": 300})
        sheet.insert_textbox("J2", "Order by Friday")
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=Teas!$B$2:$B$9"})
        sheet.insert_chart("J9", chart)
        book.add_worksheet("Sum").write_formula("A1", "=SUM(Teas!B:B)", None, 2)
        book.set_custom_property("Checked by", "Ann")
    return parts_of(path)


async def test_adding_keeps_all_that_a_workbook_has_but_the_results_that_the_rows_outdate(path):
    old = as_excel_saves_it(path)
    await export(path, [{"name": "assam", "value": 3}])
    new, sheet = parts_of(path), "xl/worksheets/sheet1.xml"
    assert sheets(path)["Teas"][:3] == [["name", "value"], ["sencha", 2], ["assam", 3]]
    assert b"sparklineGroup" in old[sheet].partition(b"</sheetData>")[2] == new[sheet].partition(b"</sheetData>")[2]
    changed = {name for name in old | new if old[name].partition(b"\n")[2] != new[name].partition(b"\n")[2]}
    assert changed == {sheet, "xl/worksheets/sheet2.xml"}
    assert sheets(path)["Sum"] == [["=SUM(Teas!B:B)"]]
    assert openpyxl.load_workbook(path, data_only=True, read_only=True)["Sum"]["A1"].value is None


@pytest.mark.parametrize("in_1904", [False, True])
async def test_values_have_their_types_in_another_programs_workbook_too(path, in_1904):
    as_excel_saves_it(path, date_1904=in_1904)
    for _ in range(2):
        await export(path, [{"name": "=x", "value": value} for value in KEPT])
        styles = parts_of(path)["xl/styles.xml"]
    await export(path, [{"name": "=x", "value": datetime.datetime(1902, 1, 1)}])
    sheet = openpyxl.load_workbook(path)["Teas"]
    assert [(type(cell.value), cell.value) for cell in sheet["B"][2:-1]] == [(type(v), v) for v in KEPT * 2]
    assert sheet["B"][-1].value == ("1902-01-01T00:00:00" if in_1904 else datetime.datetime(1902, 1, 1))
    assert {(cell.value, cell.data_type, cell.quotePrefix) for cell in sheet["A"][2:]} == {("=x", "s", True)}
    assert (sheet["B5"].font.bold, parts_of(path)["xl/styles.xml"]) == (True, styles)


async def test_another_programs_workbook_gets_further_sheets(path, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_ROWS", 2)
    as_excel_saves_it(path)
    await export(path, [{"n": 1}, {"n": 2}], item_export_kwargs={"sheet_name": "sum"})
    assert list(sheets(path).items())[2:] == [("sum 2", [["n"], [1]]), ("sum 3", [["n"], [2]])]


@given(st.dictionaries(st.tuples(st.integers(2, 6), st.integers(1, 4)), st.sampled_from(["", "old"]), max_size=8))
@settings(max_examples=30)
def test_new_rows_follow_the_last_filled_one_whatever_cells_a_sheet_has(cells):
    book = openpyxl.Workbook()
    book.active.append(list("abcd"))
    for (row, column), value in cells.items():
        book.active.cell(row, column, value or None).font = Font(bold=True)
    book.save(old := io.BytesIO())
    old.seek(0)
    exporter = XlsxItemExporter(new := io.BytesIO())
    exporter.continue_exporting(old)
    for number in range(3):
        exporter.export_item({"a": number, "c": number})
    exporter.finish_exporting()
    filled = {place: value for place, value in cells.items() if value}
    last = max([1, *(row for row, _ in filled)])
    filled |= {(last + 1 + number, column): number for number in range(3) for column in (1, 3)}
    rows = openpyxl.load_workbook(new, read_only=True).active.iter_rows(min_row=2)  # it reads in the file's order
    assert {(each.row, each.column): each.value for row in rows for each in row if each.value is not None} == filled


async def test_a_file_that_is_no_workbook_stops_the_start(path):
    path.write_bytes(b"a,b\r\n")
    with pytest.raises(ValueError, match="not an Excel workbook"):
        await export(path, [{"a": 1}])
    assert path.read_bytes() == b"a,b\r\n"


async def test_the_missing_library_names_its_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*'crawlframe\[xlsx\]'"):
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
