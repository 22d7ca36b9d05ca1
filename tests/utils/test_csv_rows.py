import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe.http import Response, TextResponse
from crawlframe.utils.iterators import csviter

PLAIN = 'id,name\n1,"crème, brûlée"\n2,thé\n'
ROWS = [{"id": "1", "name": "crème, brûlée"}, {"id": "2", "name": "thé"}]


@pytest.mark.parametrize(
    "source",
    [
        PLAIN.encode("utf-8-sig"),
        Response("http://a.test/", body=PLAIN.encode("utf-16")),
        TextResponse("http://a.test/", body=PLAIN.encode("cp1252")),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\r\r\n"),
        PLAIN.rstrip(),
        "id;name\n1;crème, brûlée\n2;thé",
        "id\tname\n1\tcrème, brûlée\n2\tthé",
        "sep=:\r\nid:name\n1:crème, brûlée\n2:thé",
        '\n,\nid,name\n,\n1,"crème, brûlée"\n \n2,thé\n,\n',
        'id,name,,\n1,"crème, brûlée",,\n2,thé',
        'id,name\n1,"crème, brûlée",\n2,thé,',
        'id , name\n1, "crème, brûlée"\n2, thé',
    ],
)
def test_a_table_is_read_however_it_was_saved(source, caplog):
    assert list(csviter(source, trim_spaces=True)) == ROWS
    assert caplog.text == ""


@pytest.mark.parametrize("title", ["Stock list\n\n", "Stock list,\n,\n", "# stock\n# of May\n"])
def test_a_title_above_the_header_is_passed_over_and_named(title, caplog):
    assert list(csviter(title + PLAIN)) == ROWS
    assert "is taken to be line 3" in caplog.text


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("tags\na;b\nc;d\n", [{"tags": "a;b"}, {"tags": "c;d"}]),
        ("a;b\n1,5;2,5\n", [{"a": "1,5", "b": "2,5"}]),
        ("id,tags\n1,a|b|c\n", [{"id": "1", "tags": "a|b|c"}]),
        (",a\n0,x\n", [{"": "0", "a": "x"}]),
        ("a, b\n1, 2\n", [{"a": "1", " b": " 2"}]),
        ("a,b\n1," + "x" * 200_000, [{"a": "1", "b": "x" * 200_000}]),
        ('a,b\n5" disk,"x\r\ny"\n', [{"a": '5" disk', "b": "x\r\ny"}]),
        ('a,b\n1,"\n\n;a\n;a\n;"\n', [{"a": "1", "b": "\n\n;a\n;a\n;"}]),
    ],
    ids=["one column", "decimal commas", "a list", "an index", "spaces", "a long cell", "quotes", "lines"],
)
def test_what_only_looks_like_another_layout_is_data(text, rows, caplog):
    assert list(csviter(text)) == rows
    assert caplog.text == ""


def test_given_options_are_not_second_guessed():
    rows = csviter("'é;1'|\nx;y|z\n".encode("cp850"), "|", ["a", "b"], "cp850", "'")
    assert list(rows) == [{"a": "é;1", "b": ""}, {"a": "x;y", "b": "z"}]


@pytest.mark.parametrize(
    ("text", "rows", "warning"),
    [
        ('a,b\n"1\n",2\n3\n4,5', [{"a": "1\n", "b": "2"}, {"a": "4", "b": "5"}], "Line 4 of the feed is left out"),
        ("a,b\n" + "1,2,3\n" * 12, [], "12 rows of the feed were left out"),
        ("name\nx\nDoe, J\ny\n", [{"name": "x"}, {"name": "y"}], "it has 2 columns, not 1"),
        ("name\nDoe, J\nRoe, K\n", [], "it has 2 columns, not 1"),
        ("a,a\n1,2", [{"a (column 1)": "1", "a": "2"}], "Several columns of the feed are called 'a'"),
        ("a,b;c\n1,2;3", [{"a": "1", "b;c": "2;3"}], "Both ',' and ';' fit"),
        ("x,,y\na,b,c", [{"x": "a", "": "b", "y": "c"}], "A header must be one row"),
        ("", [], "There are no rows"),
        ('; "', [], "only the header"),
    ],
)
def test_whatever_is_left_out_or_guessed_is_warned_about(text, rows, warning, caplog):
    assert list(csviter(text)) == rows
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ('a,b\n1,2\n3,"x\n4,y\n', {}, "a quote opens in line 3 and never closes"),
        ("<!DOCTYPE html><title>Log in</title>", {}, "it is HTML or XML"),
        (b"PK\x03\x04\x14\x00", {}, "it is a zip file or a workbook"),
        (PLAIN, {"delimiter": "\\t"}, "delimiter is one character"),
        (PLAIN, {"headers": "id,name"}, "a list of names"),
        (None, {}, "not from NoneType"),
    ],
)
def test_what_cannot_be_read_says_why(source, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        list(csviter(source, **options))


CELL = st.text(',;\t|"\r\n aé')


@given(st.lists(st.tuples(st.integers().map(str), CELL, CELL)), st.sampled_from(",;\t|"), st.sampled_from([0, 1]))
def test_what_the_csv_module_writes_comes_back_without_naming_the_delimiter(rows, delimiter, quoting):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([("id", "a", "b"), *rows])
    assert [tuple(row.values()) for row in csviter(file.getvalue())] == rows


@given(st.text(',;"\r\n\0 asep='))
def test_junk_gives_rows_of_text_or_one_kind_of_error(junk):
    try:
        rows = list(csviter(junk, trim_spaces=True))
    except ValueError as error:
        rows = [{"error": str(error).startswith("Cannot read the feed as CSV") and "clear"}]
    assert all(isinstance(cell, str) for row in rows for cell in row.values())


@pytest.mark.parametrize("cell", ['"Best" tea', '"Best, ever" tea', '"Best" or "worst"', '""Best"" tea', '5" pot'])
@pytest.mark.parametrize("delimiter", [",", "; "])
def test_quotes_that_do_not_enclose_a_cell_are_part_of_it(cell, delimiter):
    text = "\r\n".join(map(delimiter.join, [["a", "b", "c"], ['"x\n""y"""', cell, "3"]]))
    assert list(csviter(text, trim_spaces=True)) == [{"a": 'x\n"y"', "b": cell, "c": "3"}]
