import bz2
import gzip
import importlib
import io
import json
import lzma
import sys
import tracemalloc
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crawlframe import exporters
from crawlframe.readers.source import BrokenFile
from crawlframe.reprocess.items import ReadOptions, read_records

EXPORTERS = {
    "json": "JsonItemExporter",
    "jsonl": "JsonLinesItemExporter",
    "csv": "CsvItemExporter",
    "xml": "XmlItemExporter",
    "xlsx": "XlsxItemExporter",
}


def written(kind, items, **options):
    exporter = getattr(exporters, EXPORTERS[kind])(file := io.BytesIO(), **options)
    exporter.start_exporting()
    for item in items:
        exporter.export_item(item)
    exporter.finish_exporting()
    return file.getvalue()


def records(path, **options):
    return read_records(str(path), ReadOptions(**options))


@pytest.fixture
def read(tmp_path):
    """Gives each record's fields or its fault, and last why the rest cannot be read."""

    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        found = []
        try:
            for each in records(tmp_path / name, **options):
                found.append(f"{each.place}: {each.fault}" if each.fault else each.fields)
        except BrokenFile as fault:
            found.append(str(fault))
        return found

    return read


ITEMS = [
    {"the title": "=SUM(A1)", "by": {"name": "李", "tags": ["a", "b"]}, "notes": [{"n": "1"}, {"n": "2"}]},
    {"the title": ' two\r\nlines, "quoted" <&> \'x ', "by": "-5", "notes": ["a,b", "c"]},
    {"the title": "'=1", "by": "[citation]", "notes": '["a", "b"]'},
    {"the title": "_x0041_ 007", "by": "{ }", "notes": "@home"},
]


@pytest.mark.parametrize("kind", EXPORTERS)
@pytest.mark.parametrize(
    ("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress)]
)
def test_what_a_feed_wrote_comes_back(read, kind, suffix, pack):
    assert read(f"items.{kind}{suffix}", pack(written(kind, ITEMS))) == ITEMS


@pytest.mark.parametrize("kind", ["json", "jsonl", "csv", "xml"])
@pytest.mark.parametrize("encoding", ["gbk", "big5", "utf-16", "utf-8-sig"])
def test_other_encodings_are_read_when_named_marked_or_declared(read, kind, encoding):
    named = encoding if kind != "xml" and not encoding.startswith("utf") else None
    assert read(f"items.{kind}", written(kind, ITEMS, encoding=encoding, indent=2), encoding=named) == ITEMS


def test_zstandard_is_read(read):
    zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    assert read("items.jsonl.zst", zstd.compress(written("jsonl", ITEMS))) == ITEMS


def test_json_is_utf8_unless_an_encoding_is_named(read):
    content = '{"a": 1}\n{"a": "今天的新闻是关于中国经济发展的报道"}\n'.encode("gbk")
    first, fault = read("items.jsonl", content)
    assert first == {"a": 1}
    assert fault.startswith("line 2 is not utf-8. Name the file's encoding with --encoding")


TEXTS = st.text(st.sampled_from("ab李 ,;|\t\n\r\"'=-[]{}<&\\"), max_size=8)
VALUES = st.recursive(
    TEXTS | st.integers() | st.none() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)
REUSING = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)


@REUSING
@given(
    st.lists(st.dictionaries(TEXTS, VALUES, max_size=3), max_size=4), st.sampled_from([None, 0, 2]), st.integers(1, 9)
)
def test_json_is_read_alike_however_it_is_cut_into_pieces(read, monkeypatch, items, indent, piece):
    monkeypatch.setattr("crawlframe.readers.json.BLOCK", piece)
    monkeypatch.setattr("crawlframe.readers.source.BLOCK", piece)
    assert read("items.json", json.dumps(items, indent=indent)) == items


@REUSING
@given(st.lists(st.fixed_dictionaries({"id": st.just("x"), "a": VALUES, "b": VALUES}), max_size=4))
def test_csv_that_is_read_and_written_again_is_the_same(read, items):
    content = written("csv", items)
    assert written("csv", read("items.csv", content)) == content


def test_a_bad_record_names_its_line_and_the_rest_is_read(read):
    assert read("a.jsonl", '{"a": 1}\n\n{"a": \n[1]\n{"a": 2}\n{"a": "to') == [
        {"a": 1},
        "line 3: it is not JSON: Expecting value",
        "line 4: it is a list, not an object",
        {"a": 2},
        "line 6: it is not JSON: Unterminated string starting",
    ]
    assert read("a.csv", 'a,b\n"1\n2",3\n4\n5,6,7\n8,9\n') == [
        {"a": "1\n2", "b": "3"},
        "line 4: it has 1 columns, not 2",
        "line 5: it has 3 columns, not 2",
        {"a": "8", "b": "9"},
    ]
    assert read("a.json", '[{"a": 1},\n7]\n[{"a": 2}]') == [{"a": 1}, "line 2: it is a number, not an object", {"a": 2}]


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("a.json", '[\n{"a": "1"},\n{"a": x}]', "line 3 is not JSON: Expecting value"),
        ("a.json", '[\n{"a": "1"}\n{"a": 2}]', "line 3 is not JSON: a comma or ] is missing"),
        ("a.json", '[\n{"a": "1"},\n', "line 3 is not JSON: it ends before its closing ]"),
        ("a.json", '[{"a": "1"},' + "[" * 100_000, "line 1 is not JSON"),
        ("a.csv", 'a\n1\n"2\n3', "a quote opens in line 3 and never closes"),
        ("a.xml", "<items>\n<item><a>1</a></item>\n<item><a>2</b>", "line 3"),
        ("a.xml", "<items>\n<item><a>1</a></item>\n<item><a>2", "not well-formed XML"),
        ("a.jsonl.gz", gzip.compress(b'{"a": "1"}\n')[:-4], "it is damaged"),
        ("a.csv.gz", gzip.compress(b"a\n1\n")[:-4], "it is damaged"),
    ],
    ids=range(9),
)
def test_a_broken_file_gives_what_came_before(read, name, content, fault):
    first, last = read(name, content)
    assert first == {"a": "1"}
    assert fault in last


def test_xml_fetches_no_entity(read, tmp_path):
    (tmp_path / "other.txt").write_text("private")
    doctype = f'<!DOCTYPE items [<!ENTITY e SYSTEM "{(tmp_path / "other.txt").as_uri()}">]>'
    (fault,) = read("a.xml", doctype + "<items><item><a>&e;</a></item></items>")
    assert "Entity 'e' not defined" in fault


def test_xml_of_other_programs_loses_nothing(read):
    item = '<item id="7"><t>a</t><t>b</t><p>x <b>y</b> z</p><m:u xmlns:m="m" k="v">1</m:u><!-- c --></item>'
    assert read("a.xml", f"<rss><channel><title>T</title>{item}<item>bare</item></channel></rss>", node="item") == [
        {"@id": "7", "t": ["a", "b"], "p": "x <b>y</b> z", "u": {"@k": "v", "#text": "1"}},
        "line 1: <item> holds text that is in no field",
    ]
    assert read("a.xml", "<a/>", node="item") == ["it has no element <item>"]


@pytest.mark.parametrize(
    "feed",
    [
        "<rss><channel><title>News</title><item>{}</item><item>{}</item></channel></rss>",
        '<feed xmlns="http://www.w3.org/2005/Atom"><title>News</title><entry>{}</entry><entry>{}</entry></feed>',
        '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><channel/><item>{}</item><item>{}</item></r:RDF>',
    ],
)
def test_the_entries_of_a_news_feed_are_its_records(read, feed):
    assert read("a.rss", feed.format("<title>a</title>", "<title>b</title>")) == [{"title": "a"}, {"title": "b"}]


def test_a_list_that_is_read_as_one_record_is_pointed_out(read, caplog):
    assert read("a.xml", '<shop><teas><tea n="1"/><tea n="2"/></teas></shop>', node="tea") == [{"@n": "1"}, {"@n": "2"}]
    assert not caplog.text
    assert len(read("a.xml", '<shop><teas><tea n="1"/><tea n="2"/></teas></shop>')) == 1
    assert "add --node tea" in caplog.text


def test_csv_as_spreadsheets_and_scrapy_write_it(read):
    assert read("a.csv", "Report;;\r\n\r\na;b;a;\r\n1,5;2;3;\r\n;;;\r\n") == [
        {"a (column 1)": "1,5", "b": "2", "a": "3"}
    ]
    assert read("a.csv", "a,b\n\"{'n': [1, None]}\",{1}\n") == [{"a": {"n": [1, None]}, "b": "{1}"}]
    assert read("a.csv", "tags\na|b|c\nd|e|f\n") == [{"tags": "a|b|c"}, {"tags": "d|e|f"}]


def test_values_under_no_name_are_pointed_out_once(read, caplog):
    assert read("a.csv", "a,b,\n1,2,\n") == [{"a": "1", "b": "2"}]
    assert not caplog.text
    assert read("a.csv", "Tea,Cost,\nname,net,gross\nAssam,1,2\n")[1] == {
        "Tea": "Assam",
        "Cost": "1",
        "": "2",
    }
    assert caplog.text.count("Column 3 of") == 1


def test_types_are_given_to_text(read):
    types = {"n": "number", "ok": "boolean", "tags": "list", "raw": "text"}
    content = 'n,ok,tags,raw\n1.5,True,"a,b",[1]\n,,,\t.\n0.1000000000000000000001,0,a,\n"1,234",1,,\n'
    assert read("a.csv", content, types=types) == [
        {"n": 1.5, "ok": True, "tags": ["a", "b"], "raw": "[1]"},
        {"n": None, "ok": None, "tags": [], "raw": "\t."},
        {"n": Decimal("0.1000000000000000000001"), "ok": False, "tags": ["a"], "raw": ""},
        "line 5: its n is not a number such as 1234.5: '1,234'",
    ]
    assert read("a.csv", content, types={"tgas": "list"}) == [
        "it has no column 'tgas' (from --type). Did you mean tags?"
    ]


def test_a_workbook_keeps_its_types_long_text_and_further_sheets(read, monkeypatch):
    monkeypatch.setattr("crawlframe.exporters.xlsx.MAX_ROWS", 3)
    values = [1.5, True, date(2024, 2, 1), datetime(2024, 2, 1), "long\x01" * 9000, None]
    items = [{"n": number, "value": value} for number, value in enumerate(values)]
    assert read("a.xlsx", written("xlsx", items)) == items


def test_a_workbook_of_a_person_s(read, caplog):
    book = openpyxl.Workbook()
    for row in (["Teas"], [], ["name", "price"], ["Sencha", 4.5]):
        book.active.append(row)
    for row in (["note"], ["hot"]):
        (book["Notes"] if "Notes" in book else book.create_sheet("Notes")).append(row)
    book.save(file := io.BytesIO())
    assert read("a.xlsx", file.getvalue()) == [{"name": "Sencha", "price": 4.5}]
    assert "--sheet names another" in caplog.text
    assert read("a.xlsx", file.getvalue(), sheet="Notes") == [{"note": "hot"}]
    assert read("a.xlsx", file.getvalue(), sheet="X") == ["it has no sheet 'X'. It has: Sheet, Notes"]


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("a.pickle", b"\x80\x04", "reading pickle can run code"),
        ("a.txt", b"a,b", "its name shows no format"),
        ("a.csv", b"<!DOCTYPE html>", "it is HTML or XML, not CSV"),
        ("a.csv", "a,b".encode("utf-16le"), "UTF-16 with no byte order mark"),
        ("a.xlsx", b"a,b", "it is not a whole .xlsx workbook"),
    ],
)
def test_another_kind_of_file_is_refused(read, name, content, fault):
    (found,) = read(name, content)
    assert fault in found


@pytest.mark.parametrize("kind", ["json", "jsonl", "csv", "xml"])
def test_a_large_feed_is_never_whole_in_memory(tmp_path, kind):
    content = written(kind, [{"a": "x" * 5000, "b": "y"}] * 2000)
    (tmp_path / f"a.{kind}").write_bytes(content)
    tracemalloc.start()
    try:
        assert sum(1 for _ in records(tmp_path / f"a.{kind}")) == 2000
        assert tracemalloc.get_traced_memory()[1] < len(content) / 3
    finally:
        tracemalloc.stop()
