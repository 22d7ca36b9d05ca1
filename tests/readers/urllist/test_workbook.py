import io
import sys
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

A, B = "https://a.test/tea", "https://b.test/jam"
SHEET = "xl/worksheets/sheet1.xml"


def workbook(*, edit=lambda book: None, **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def rewritten(content, *replacements):
    """Make changes to the first sheet's XML that openpyxl cannot."""
    file = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as old, ZipFile(file, "w") as new:
        for name in old.namelist():
            part = old.read(name).decode()
            for before, after in replacements if name == SHEET else ():
                assert before in part
                part = part.replace(before, after)
            new.writestr(name, part)
    return file.getvalue()


def test_the_sheet_and_the_column_that_hold_urls_are_found(read):
    content = workbook(
        Notes=[["Made in May"]],
        Old=[[B]],
        Shops=[["Shops"], [], [None, "Price", "Link"], [None, 4.5, A], [], [None, 3, B]],
        edit=lambda book: setattr(book["Old"], "sheet_state", "hidden"),
    )
    assert read(content, "named wrongly.csv") == [A, B]
    assert read(content, sheet="Old") == [B]


def test_a_linked_cell_gives_where_it_leads(read):
    content = workbook(
        Shops=[["Shop"], ["Tea"], [f'=HYPERLINK("{B}","Jam")']],
        edit=lambda book: setattr(book["Shops"]["A2"], "hyperlink", A),
    )
    assert read(content) == [A, B]


def test_a_formula_gives_its_result_even_past_the_size_that_the_sheet_states(read):
    content = workbook(Shops=[[A], ["=B2&C2"]])
    computed = rewritten(
        content, ('<c r="A2">', '<c r="A2" t="str">'), ("<v></v>", f"<v>{B}</v>"), ('ref="A1:A2"', 'ref="A1"')
    )
    assert read(computed) == [A, B]
    with pytest.raises(ValueError, match="line 2: '=B2&C2': it is not a URL"):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (workbook(Tea=[[A]], Jam=[[B]]), {}, "several sheets: Tea, Jam. Choose one with --urls-sheet"),
        (workbook(Tea=[[A]]), {"sheet": "tea"}, "no sheet 'tea'. Did you mean Tea"),
        (workbook(Tea=[]), {}, "it holds no URL"),
        (workbook(Tea=[["Tea", 1]]), {}, "no column of its first 1 rows holds URLs"),
        (workbook(Tea=[[A]])[:-40], {}, "not a whole .xlsx workbook"),
        (rewritten(workbook(Tea=[[A]]), ("</row>", "")), {}, "not a whole .xlsx workbook"),
    ],
    ids=["two sheets", "no such sheet", "empty", "no URLs", "cut short", "broken XML"],
)
def test_a_workbook_that_cannot_be_read_or_is_ambiguous_says_why(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.parametrize("entity", ["outside", "e12"])
def test_entities_are_neither_fetched_nor_expanded_without_bound(read, site, entity):
    steps = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    doctype = f'<!DOCTYPE worksheet [<!ENTITY outside SYSTEM "{site / "secret"}"><!ENTITY e0 "ha">{steps}]>'
    content = rewritten(workbook(Tea=[[A, 7]]), ("<worksheet", f"{doctype}<worksheet"), (">7<", f">&{entity};<"))
    with pytest.raises(ValueError, match="ParseError"):
        read(content)
    assert site.hits == []


def test_without_openpyxl_the_extra_is_named(read, monkeypatch):
    content = workbook(Tea=[[A]])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*'crawlframe\[xlsx\]'"):
        read(content)
