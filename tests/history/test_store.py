"""The folder of a history, through `History`."""

import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawlframe.history import History, HistoryError
from crawlframe.history.items import ItemRow
from crawlframe.history.warc import Message


@pytest.fixture
def history(tmp_path):
    with History(tmp_path / "history", write=True, spider="shop") as history:
        yield history


def test_the_baseline_is_the_last_good_or_accepted_run(history):
    assert history.baseline() is None
    history.begin_run().conclude("finished", 0)
    history.begin_run().conclude("too_few_items", 3, "Too few")
    assert history.baseline().number == 1
    history.begin_run().conclude("too_few_items", 3, accepted=True)
    history.begin_run().keep_note("figures", {"price": 0.5})
    with History(history.folder) as reader:
        assert (reader.baseline().number, reader.baseline(before=3).number) == (3, 1)
        assert [run.exit_status for run in reader.runs()] == [0, 3, 3, None]
        assert (reader.run().note("figures"), reader.run(1).note("figures")) == ({"price": 0.5}, None)


def test_a_second_writer_another_spider_and_a_newer_format_are_refused(history):
    with pytest.raises(HistoryError, match="Another crawl is using"):
        History(history.folder, write=True)
    history.close()
    with pytest.raises(HistoryError, match="that of the spider shop, not news"):
        History(history.folder, write=True, spider="news")
    with pytest.raises(HistoryError, match="There is no history"):
        History(history.folder / "other")
    index = sqlite3.connect(history.folder / "history.sqlite")
    index.execute("PRAGMA user_version=2")
    index.close()
    with pytest.raises(HistoryError, match=r"has format 2, .* Upgrade"):
        History(history.folder)


@settings(max_examples=20)
@given(
    runs=st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from([b"", b"x", b"\r\n\r\n", b"y" * 70_000]))),
    keep=st.integers(1, 3),
)
def test_each_run_reads_back_as_it_was_written_also_after_pruning(tmp_path_factory, runs, keep):
    with History(tmp_path_factory.mktemp("history"), write=True, spider="shop") as history:
        for bodies in runs:
            run = history.begin_run()
            for serial, (key, body) in enumerate(bodies.items(), 1):
                request = {"url": f"http://shop/{key}"}
                record = history.archive.add(run.number, Message.of(200, {}, body), request)
                run.visit(run.add_page(key.encode(), 200, request, {"kind": "bytes"}, record))
                assert run.items.add(ItemRow(key, "", 1, request["url"], f'{{"size":{len(body)}}}'), serial)
            history.archive.finish()
            run.conclude("finished", 0)
        history.prune(keep)
        for run, bodies in zip(history.runs(), runs[-keep:], strict=True):
            assert {page.url[-1]: page.response().body for page in run.pages()} == bodies
            assert {item.key: item.fields["size"] for item in run.items} == {k: len(v) for k, v in bodies.items()}
