"""The columns of a CSV feed."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe.exporters import CsvItemExporter
from crawlframe.extensions.feedexport import FileFeedStorage
from tests.extensions.test_feeds import DataProduct, Product, export, exported
from tests.support.feeds import filled, filled_file, reports

GROWING = [{"a": 1}, {"a": 2, "late": "x\ny"}, {"=last": 3}]
GROWN = b'a,late,\'=last\r\n1,,\r\n2,"x\ny",\r\n,,3\r\n'


async def test_fields_that_only_later_items_have_get_columns(tmp_path):
    result = await export(tmp_path / "items.csv", GROWING)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"items.csv": GROWN}
    assert not result.crawler.failed


async def test_items_of_several_classes_share_the_columns(tmp_path):
    await export(tmp_path / "items.csv", [{}, {"id": 1}, Product(price=2), DataProduct("tea", "3"), {4: "four"}])
    assert (tmp_path / "items.csv").read_text().splitlines() == [
        "id,name,price,4",
        "1,,,",
        ",,2 €,",
        ",tea,3,",
        ",,,four",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"b,a\r\n2,1\r\n", b"b,a,c\r\n2,1,\r\n5,4,6\r\n"),
        (b'\xef\xbb\xbf" B ","A"\n"2\n",1', b'\xef\xbb\xbf" B ","A",c\n"2\n",1,\r\n5,4,6\r\n'),
        (b"Teas\r\n\r\nb,a\r\n\r\n2\r\n", b"Teas\r\n\r\nb,a,c\r\n\r\n2,,\r\n5,4,6\r\n"),
        (b"b,a\r\n2,1,untitled\r\n", b"b,a,,c\r\n2,1,untitled,\r\n5,4,,6\r\n"),
        (b"a,a,b,\r\n", b"a,a,b,,c\r\n4,,5,,6\r\n"),
        (b'b;a\r\n"2,";1\r\n', b'b;a;c\r\n"2,";1;\r\n5;4;6\r\n'),
        (b"b\ta\r\n", b"b\ta\tc\r\n5\t4\t6\r\n"),
        (b"sep=;\r\nb;a;c\r\n", b"sep=;\r\nb;a;c\r\n5;4;6\r\n"),
        (b"Tea,Shop\r\nb,a\r\n", b"Tea,Shop\r\nb,a,c\r\n5,4,6\r\n"),
        (b"A,a,b,c\r\n", b"A,a,b,c\r\n,4,5,6\r\n"),
        (b'"x, y"\r\n0\r\n', b'"x, y",a,b,c\r\n0,,,\r\n,4,5,6\r\n'),
    ],
)
@pytest.mark.parametrize("fields", [None, ["a", "b", "c"]])
async def test_appending_keeps_the_files_own_columns_and_bytes(tmp_path, old, new, fields):
    path = tmp_path / "items.csv"
    path.write_bytes(old)
    if fields and b"x, y" in old:
        with pytest.raises(ValueError, match="it has no column a, b, c"):
            await export(path, [], fields=fields)
        new = old
    else:
        await export(path, [{"a": 4, "b": 5, "c": 6}], fields=fields)
    assert path.read_bytes() == new


async def test_a_delimiter_that_was_asked_for_is_not_given_up_and_one_in_a_title_is_not_taken(tmp_path):
    path = tmp_path / "items.csv"
    for _ in range(2):
        await export(path, [{"a;b": 1}])
    assert path.read_bytes() == b"a;b\r\n1\r\n1\r\n"
    path.write_bytes(b"a;b\r\n1;2\r\n")
    with pytest.raises(ValueError, match="separated by ';', not by ','"):
        await export(path, [{"a": 1}], item_export_kwargs={"delimiter": ","})


async def test_a_link_stays_a_link_and_a_file_keeps_its_mode(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)
    await export(link, GROWING)
    assert (real.read_bytes(), real.stat().st_mode & 0o777, link.is_symlink()) == (GROWN, 0o600, True)


async def test_each_batch_has_the_columns_of_its_own_items(tmp_path):
    await export(tmp_path / "%(batch_id)d.csv", GROWING, batch_item_count=2)
    assert [filled_file(tmp_path / f"{n}.csv") for n in (1, 2)] == [
        [{"a": "1"}, {"a": "2", "late": "x\ny"}],
        [{"'=last": "3"}],
    ]


async def test_a_storage_that_handles_the_file_itself_gets_it_with_all_columns(tmp_path):
    seen = []

    class Moving(FileFeedStorage):
        def store(self, file):
            super().store(file)
            seen.append((tmp_path / "items.csv").read_bytes())

    for items in (GROWING[:1], GROWING[1:]):
        await export(tmp_path / "items.csv", items, {"FEED_STORAGES": {"": Moving}})
    assert seen[-1] == GROWN


@pytest.mark.parametrize(
    ("uri", "options", "cause"),
    [
        ("stdout:", {}, "such as standard output"),
        ("items.csv", {"item_export_kwargs": {"include_headers_line": False}}, "no header"),
    ],
)
async def test_a_column_that_cannot_be_added_fails_the_crawl(tmp_path, monkeypatch, capfd, caplog, uri, options, cause):
    monkeypatch.chdir(tmp_path)
    result = await export(uri, [{"a": 1}, {"a": 2, "late": 1}, {"a": 3, "late": 2}], format="csv", **options)
    (warning,) = [message for message in caplog.messages if "no column for 'late'" in message]
    assert cause in warning
    assert (capfd.readouterr().out or (tmp_path / uri).read_text()).split()[-3:] == ["1", "2", "3"]
    assert (reports(result)[0].left_out, result.crawler.ending.exit_status) == (["late"], 1)


@pytest.mark.parametrize("mode", ["wb", "w+b", "ab"])
def test_the_exporter_by_itself_adds_columns_to_what_it_wrote(tmp_path, mode):
    with (tmp_path / "items.csv").open(mode) as file:
        file.write(b"a\r\n")
        exporter = CsvItemExporter(file)
        for item in GROWING:
            exporter.export_item(item)
        exporter.finish_exporting()
    assert (tmp_path / "items.csv").read_bytes() == b"a\r\n" + GROWN


def test_fields_that_are_chosen_after_construction_are_the_only_columns():
    exporter = CsvItemExporter(file := io.BytesIO())
    exporter.fields_to_export = ["b"]
    exporter.export_item({"a": 1, "b": 2})
    exporter.finish_exporting()
    assert file.getvalue() == b"b\r\n2\r\n"


def test_a_long_cell_survives_the_widening():
    text = "x" * 200_000
    assert filled("csv", exported(CsvItemExporter, [{"a": text}, {"b": "1"}])) == [{"a": text}, {"b": "1"}]


TEXT = st.text('ab é,;"\r\n\t\\', max_size=4)


@given(
    st.lists(st.dictionaries(st.sampled_from(["a", "A", " a", "b,", '"', "é\n"]), TEXT, min_size=1), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "latin-1"]),
    st.sampled_from([{}, {"delimiter": ";"}, {"quoting": csv.QUOTE_ALL}, {"quoting": csv.QUOTE_NONNUMERIC}]),
)
def test_any_items_read_back_with_every_field(items, encoding, dialect):
    text = exported(CsvItemExporter, items, encoding=encoding, **dialect).decode(encoding)
    header, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=dialect.get("delimiter", ","))
    assert header == list(dict.fromkeys(name for item in items for name in item))
    assert rows == [[item.get(name, "") for name in header] for item in items]


async def test_the_columns_that_another_program_left_untitled_are_pointed_out(tmp_path, caplog):
    caplog.set_level("INFO")
    await export(tmp_path / "items.csv", GROWING)
    assert "Column 2 of the CSV feed is 'late'" in caplog.text
    assert "stay untitled" not in caplog.text
    (tmp_path / "items.csv").write_bytes(b"a\r\n1\r\n2,x,\r\n")
    await export(tmp_path / "items.csv", [{"a": 3, "late": "y"}])
    assert (tmp_path / "items.csv").read_bytes() == b"a,,,late\r\n1,,,\r\n2,x,,\r\n3,,,y\r\n"
    assert caplog.text.count("has 1 titles, but values in 2 columns") == 1


@pytest.mark.parametrize("name", ["items.csv", "items.xlsx"])
async def test_a_field_that_gives_up_a_like_title_keeps_its_value(tmp_path, name):
    await export(tmp_path / name, [{"name": "a"}])
    await export(tmp_path / name, [{"Name": "b"}, {"Name": "c", "name": "d"}])
    assert filled_file(tmp_path / name) == [{"name": "a"}, {"name": "b"}, {"Name": "c", "name": "d"}]
