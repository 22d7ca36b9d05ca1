"""A feed's file that another crawl is writing, or that is torn or of another format."""

import csv

import pytest

from crawlframe import Spider
from crawlframe._internal.files import replace_file
from crawlframe._internal.waiting import wait_for
from tests.support.crawling import Yielder, crawl
from tests.support.feeds import filled_file


async def interleaved(path, inner_item):
    """Run one crawl between the two items of another, with the same feed. Give the outer and the inner result."""
    settings, inner = {"FEEDS": {path: {}}}, []
    await crawl(Yielder, settings, outputs=[{"a": "old"}])

    class Outer(Spider):
        async def start(self):
            yield {"a": "first"}
            inner.append(await wait_for(crawl(Yielder, settings, outputs=[inner_item])))
            yield {"a": "last"}

    return await crawl(Outer, settings), *inner


@pytest.mark.parametrize("item", [{"a": "inner"}, {"a": "inner", "late": "x"}])
async def test_a_csv_file_is_not_replaced_under_another_crawl(tmp_path, caplog, item):
    outer, inner = await interleaved(tmp_path / "items.csv", item)
    rows = csv.reader((tmp_path / "items.csv").read_text().splitlines())
    assert sorted(rows) == [["a"], ["first"], list(item.values()), ["last"], ["old"]]
    assert (outer.crawler.failed, inner.crawler.failed) == (False, "late" in item)
    assert ("lacks the last columns, late: another crawl or feed is writing" in caplog.text) == ("late" in item)


async def test_a_workbook_has_one_writer_at_a_time(tmp_path, caplog):
    outer, inner = await interleaved(tmp_path / "items.xlsx", {"a": "inner"})
    assert filled_file(tmp_path / "items.xlsx") == [{"a": "old"}, {"a": "first"}, {"a": "last"}]
    assert (outer.crawler.failed, inner.crawler.failed) == (False, True)
    assert "another crawl or feed is writing to that file" in caplog.text


@pytest.mark.parametrize(("end", "warnings"), [('{"a": "cu', 1), ('{"a": 1}', 0), ("", 0)])
async def test_a_torn_json_line_is_pointed_out_and_spoils_no_new_one(tmp_path, caplog, end, warnings):
    (path := tmp_path / "items.jsonl").write_text('{"a": 0}\n' + end)
    await crawl(Yielder, {"FEEDS": {path: {}}}, outputs=[{"a": 2}])
    assert path.read_text().splitlines() == ['{"a": 0}', *filter(None, [end]), '{"a": 2}']
    assert caplog.text.count("ended in a line that is cut short") == warnings


def test_a_replaced_file_keeps_its_permissions_and_a_failure_leaves_no_draft(tmp_path):
    (path := tmp_path / "private.json").touch(0o600)
    replace_file(path, b"new")
    with pytest.raises(TypeError):
        replace_file(path, "no bytes")
    assert (list(tmp_path.iterdir()), path.read_bytes(), path.stat().st_mode & 0o777) == ([path], b"new", 0o600)


@pytest.mark.parametrize("old", ['[\n{"a": 1}\n]', '{"a": 1}\n', '<?xml version="1.0"?><items/>'])
async def test_a_file_of_another_format_gets_no_csv_header(tmp_path, old):
    (path := tmp_path / "items").write_text(old)
    with pytest.raises(ValueError, match="it is JSON or XML, not CSV"):
        await crawl(Yielder, {"FEEDS": {path: {"format": "csv"}}}, outputs=[{"a": 2}])
    assert path.read_text() == old


async def test_json_lines_follow_a_lone_byte_order_mark_with_no_blank_line(tmp_path):
    (path := tmp_path / "items.jsonl").write_text("\ufeff", "utf-8")
    await crawl(Yielder, {"FEEDS": {path: {}}}, outputs=[{"a": 2}])
    assert path.read_text("utf-8-sig") == '{"a": 2}\n'


@pytest.mark.parametrize("name", ["items.json", "items.xml"])
async def test_a_document_has_one_writer_at_a_time(tmp_path, name):
    settings = {"FEEDS": {tmp_path / name: {}}}

    class Outer(Spider):
        async def start(self):
            yield {"a": "first"}
            with pytest.raises(OSError, match="another crawl or feed is writing"):
                await wait_for(crawl(Yielder, settings, outputs=[{"a": "inner"}]))
            yield {"a": "last"}

    await crawl(Outer, settings)
    assert filled_file(tmp_path / name) == [{"a": "first"}, {"a": "last"}]
