import datetime
import enum
import gzip
import io
import json
import random
import tracemalloc
from decimal import Decimal

import pyarrow
import pytest
from pyarrow import parquet

from crawlframe import Selector, signals
from crawlframe.exporters import ParquetItemExporter, shapes
from tests.support.crawling import Follower, Yielder, crawl
from tests.support.jobs import grow_tree

NOON = datetime.datetime(2030, 1, 2, 12, 0, 0, 1)


class Colour(enum.StrEnum):
    GREEN = "green"


class Text(str):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "items.parquet"


def rows(source):
    return parquet.ParquetFile(source).read().to_pylist()


async def export(path, items, **options):
    return (await crawl(Yielder, {"FEEDS": {str(path): options}}, outputs=items)).crawler.ending


def column(*values):
    exporter = ParquetItemExporter(file := io.BytesIO())
    for value in values:
        exporter.export_item({"field": value})
    exporter.finish_exporting()
    return [row["field"] for row in rows(file)]


async def test_each_value_keeps_its_type_also_after_appending(path):
    kept = [None, True, 2**63 - 1, 0.1 + 0.2, "007", b"\xff", Decimal("1.10"), NOON, NOON.date(), NOON.time()]
    kept += [datetime.timedelta(days=2), [], [{"sizes": [1, None], "origin": {"country": "India"}}]]
    aware = NOON.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=2)))
    changed = [(2**70, Decimal(2**70)), ((1, 2), [1, 2]), (Colour.GREEN, "green"), (Text("a"), "a"), ({}, "{}")]
    changed += [("\ud83d", "\ufffd"), ({1: 2}, {"1": 2})]
    item = {f"f{n}": value for n, value in enumerate([*kept, *(given for given, _ in changed)])}
    wanted = dict(zip(item, [*kept, *(stored for _, stored in changed)], strict=True))
    await export(path, [item | {"aware": aware}])
    await export(path, [item | {"aware": aware}, {"late": 1}])
    first, second, third = rows(path)
    assert [first.pop("aware"), second.pop("aware")] == [aware, aware]
    assert repr([first, second]) == repr([wanted | {"late": None}] * 2)
    assert third == dict.fromkeys(third) | {"late": 1}


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ([1, None, 0.5], [1.0, None, 0.5]),
        ([2**53 + 1, 0.5], [str(2**53 + 1), "0.5"]),
        ([Decimal("1.5"), 2**62, Decimal("1E-30")], [Decimal("1.5"), Decimal(2**62), Decimal("1E-30")]),
        ([Decimal("1E+80")], ["1E+80"]),
        ([1, True, "many", ["a"], b"a", NOON], ["1", "true", "many", '["a"]', "YQ==", NOON.isoformat()]),
        ([[], [1], [0.5, None]], [[], [1.0], [0.5, None]]),
        (
            [{}, {"a": 1}, None, {"a": "x", "b": 1}],
            [{"a": None, "b": None}, {"a": "1", "b": None}, None, {"a": "x", "b": 1}],
        ),
    ],
)
def test_a_column_has_the_type_that_holds_all_its_values(given, stored):
    found = column(*given)
    assert (found, list(map(type, found))) == (stored, list(map(type, stored)))


def test_a_dict_with_endless_names_or_levels_is_json():
    tables = [{f"name {number}": number} for number in range(shapes.MAX_MEMBERS + 1)]
    assert list(map(json.loads, column(*tables))) == tables
    deep = "[" * 60 + "]" * 60
    assert str(column(json.loads(deep))[0]).replace("'", "") == deep


def test_no_mixture_of_values_loses_one():
    rng = random.Random(19)

    def made(depth):
        kind = rng.randrange(4 if depth else 1)
        if kind == 1:
            return [made(depth - 1) for _ in range(rng.randrange(3))]
        if kind == 2:
            return {rng.choice("ab"): made(depth - 1) for _ in range(rng.randrange(3))}
        return rng.choice([None, None, 7, 7, 2**60 + 1, 2**70, 0.1, True, "tea"])

    def holds(stored, given):
        if isinstance(stored, str) and not isinstance(given, str):
            return json.loads(stored) == given
        if isinstance(given, dict):
            return given.keys() <= stored.keys() and all(holds(stored[name], given.get(name)) for name in stored)
        if isinstance(given, list):
            return all(holds(*pair) for pair in zip(stored, given, strict=True))
        return stored == given

    for _ in range(500):
        values = [made(3) for _ in range(rng.randrange(1, 4))]
        assert holds(column(*values), values), values


def test_memory_does_not_grow_with_the_items(path, monkeypatch):
    monkeypatch.setattr("crawlframe.exporters.parquet._GROUP_BYTES", 2**20)
    column(1)  # for its imports
    tracemalloc.start()
    with path.open("wb") as file:
        exporter = ParquetItemExporter(file)
        for number in range(3000):
            exporter.export_item({"number": number, "text": f"{number:10000}"})
        exporter.finish_exporting()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak < 6 * 2**20, parquet.read_metadata(path).num_row_groups > 10) == (True, True)
    assert [row["number"] for row in rows(path)] == list(range(3000))


async def test_fields_compression_and_plugins_apply(tmp_path):
    options = {"format": "parquet", "fields": {"b": "B", "c": "C"}, "item_export_kwargs": {"compression": "zstd"}}
    plugins = ["crawlframe.extensions.postprocessing.GzipPlugin"]
    for number in (1, 2):
        await export(tmp_path / "items.gz", [{"a": 0, "b": number}], **options, postprocessing=plugins)
    file = io.BytesIO(gzip.decompress((tmp_path / "items.gz").read_bytes()))
    assert rows(file) == [{"B": 1, "C": None}, {"B": 2, "C": None}]
    assert parquet.read_metadata(file).row_group(0).column(0).compression == "ZSTD"


async def test_an_item_that_is_not_data_is_named_and_leaves_no_column(path, caplog):
    ending = await export(path, [{"a": 1}, {"b": 1, "c": [Selector(text="<p>")]}, {"a": 2}])
    assert (rows(path), ending.exit_status) == ([{"a": 1}, {"a": 2}], 1)
    assert "c[] is a Selector: missing .get()?" in caplog.text


async def test_no_item_replaces_an_empty_file_but_not_a_full_one(path):
    assert [(await export(path, [], overwrite=True)).exit_status for _ in range(2)] == [0, 0]
    await export(path, [{"a": 1}])
    assert ((await export(path, [], overwrite=True)).exit_status, rows(path)) == (3, [{"a": 1}])


async def test_what_cannot_be_written_is_refused_at_the_start(path):
    with pytest.raises(Exception, match="Unsupported compression"):
        await export(path, [{"a": 1}], item_export_kwargs={"compression": "zip"})
    parquet.write_table(pyarrow.table({"a": [1]}), path)
    for content, cause in [(path.read_bytes(), "another program"), (path.read_bytes()[:-3], "magic bytes")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            await export(path, [{"a": 2}])
        assert path.read_bytes() == content


async def test_a_job_adds_each_item_once_over_its_runs(site, path, tmp_path):
    pages, settings = grow_tree(site, 60), {"JOBDIR": tmp_path / "job", "FEEDS": {str(path): {}}}
    await export(path, [{"path": "/"}])
    pause = {signals.item_scraped: lambda item, sender: item["path"] == "/2" and sender.pause() and None}
    await crawl(Follower, settings, receivers=pause, start_urls=[site / "0"])
    assert 1 < len(rows(path)) < 61
    await crawl(Follower, settings, start_urls=[site / "0"])
    assert sorted(row["path"] for row in rows(path)) == ["/", *pages]
