"""A feed spider, `process` and `--urls` read the same file in the same way."""

import bz2
import gzip
import io
from contextlib import ExitStack
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from crawlframe.readers.source import BrokenFile, Source, split_lines
from crawlframe.readers.urllist import ListReader
from crawlframe.reprocess.items import ReadOptions, read_records
from crawlframe.settings import Settings
from crawlframe.utils.iterators import csviter

NEWS = "今天的新闻是关于中国经济发展的报道"
URL = "http://a.test/"


def processed(path):
    return [record.fields for record in read_records(str(path), ReadOptions())]


def listed(path):
    return list(ListReader(Settings({"URLLIST_FILE": path})).read())


@pytest.mark.parametrize("compress", [bytes, partial(gzip.compress, mtime=0), bz2.compress])
@pytest.mark.parametrize(
    ("content", "row"),
    [
        (f"url,title\n{URL},{NEWS}\n".encode("gbk"), {"title": NEWS}),
        (f"url,title\r{URL},{NEWS}\r".encode("utf-16"), {"title": NEWS}),
        (f"a,url,a\n1,{URL},2\n".encode(), {"a (column 1)": "1", "a": "2"}),
        (f",url\n0,{URL}\n".encode(), {"": "0"}),
        (f"Shops\n\nurl;a;b\n{URL};1;2\n".encode(), {"a": "1", "b": "2"}),
        (f"BMI,url\n21,{URL}\n".encode(), {"BMI": "21"}),
    ],
    ids=["gbk", "utf-16", "a repeated name", "an index", "a title", "the start of a bitmap"],
)
def test_a_table_gives_the_same_rows(tmp_path, content, row, compress):
    (path := tmp_path / "a.csv").write_bytes(compress(content))
    assert list(csviter(content)) == processed(path) == [{"url": URL, **row}]
    assert listed(path) == [URL]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"<urlset>\n</urlset>", "HTML or XML"), (b'[{"a": 1}]', "JSON"), (b"{\\rtf1 a}", "RTF")],
)
def test_another_format_is_refused_for_the_same_cause(tmp_path, content, cause):
    (path := tmp_path / "a.csv").write_bytes(content)
    for read in (lambda path: list(csviter(content)), processed, listed):
        with pytest.raises(ValueError, match=cause):
            read(path)


def test_an_encoding_is_found_where_ascii_ends(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(("a\n" + ("x" * 999 + "\n") * 300 + NEWS * 20).encode("gbk"))
    assert processed(path)[-1] == {"a": NEWS * 20}


@pytest.mark.parametrize("damage", [b"\xff\nmore\n", NEWS.encode()[:4]], ids=["a stray byte", "cut short"])
def test_damaged_utf8_is_not_taken_for_another_encoding(tmp_path, damage):
    (path := tmp_path / "a.csv").write_bytes(f"a\n{NEWS}\ncrème brûlée\n".encode() + damage)
    with ExitStack() as stack, pytest.raises(BrokenFile, match="line 4 is not utf-8"):
        list(Source(str(path), stack).lines())


def test_process_refuses_an_encoding_that_could_be_one_of_several(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("id,name\n1,Århus\n2,città\n".encode("cp1252"))
    with pytest.raises(BrokenFile, match=r"does not show its encoding.*--encoding"):
        processed(path)
    named = read_records(str(path), ReadOptions(encoding="cp1252"))
    assert [record.fields["name"] for record in named] == ["Århus", "città"]


def test_a_formula_with_no_saved_result_is_kept(tmp_path):
    book = Workbook()
    for row in (["a", "b"], [1, "=A2*2"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert processed(tmp_path / "a.xlsx") == [{"a": 1, "b": "=A2*2"}]


@given(st.lists(st.text("a\r\n\x85", max_size=4)))
def test_lines_do_not_depend_on_where_the_pieces_end(pieces):
    assert list(split_lines(pieces)) == io.StringIO("".join(pieces), newline="").readlines()
