"""Items in JSON files that their fields name."""

import datetime
import errno
import json
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from crawlframe.pipelines.jsonfiles import safe_name
from tests.support.crawling import Yielder, crawl

SETTINGS = {
    "ITEM_PIPELINES": {"crawlframe.pipelines.jsonfiles.JsonFilesPipeline": 1},
    "JSONFILES_PATH": "out/%(shelf)s.json",
    "ITEMSTORE_KEY": "id",
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def store(*items, **settings):
    return crawl(Yielder, SETTINGS | settings, outputs=items)


def files():
    return {path.as_posix(): json.loads(path.read_bytes()) for path in Path().rglob("*.json")}


@dataclass
class Book:
    shelf: str
    id: int


async def test_a_later_item_takes_the_place_of_the_one_with_its_key():
    await store({"shelf": "a", "id": 1}, {"shelf": "茶", "id": 1}, {"shelf": "a", "id": 2})
    result = await store({"shelf": "a", "id": 3}, {"shelf": "a", "id": 1, "on": datetime.date(2024, 2, 1)})
    assert files() == {
        "out/a.json": [{"shelf": "a", "id": 1, "on": "2024-02-01"}, {"shelf": "a", "id": 2}, {"shelf": "a", "id": 3}],
        "out/茶.json": [{"shelf": "茶", "id": 1}],
    }
    assert result.stats["itemstore/json/stored"] == 2


async def test_with_no_key_equal_items_are_one():
    items = [
        {"shelf": "a", "at": datetime.datetime(2024, 2, day), "raw": b"\xff", "nan": float("nan")} for day in (1, 2)
    ]
    for _ in range(2):
        await store(*items, ITEMSTORE_KEY=None)
    assert [item["at"] for item in files()["out/a.json"]] == ["2024-02-01T00:00:00", "2024-02-02T00:00:00"]


async def test_only_the_classes_that_have_a_path_are_stored():
    result = await store(
        Book("a", 1), {"shelf": "a", "id": 2}, JSONFILES_PATH={Book: Path("by/%(shelf)s/n%(id)s.json")}
    )
    assert files() == {"by/a/n1.json": [{"shelf": "a", "id": 1}]}
    assert (len(result.items), result.crawler.failed) == (2, False)


async def test_no_value_leads_out_of_the_folder_or_into_anothers_file(tmp_path):
    values = [
        "..",
        ".",
        "../up",
        str(tmp_path / "root"),
        "a\\b",
        "a/b",
        "a%2Fb",
        "\0",
        "NUL",
        ".lock",
        "长" * 99,
        "长" * 98,
    ]
    await store(*({"shelf": value, "id": 1} for value in values), JSONFILES_PATH="out/%(shelf)s/%(shelf)s.json")
    assert sorted(items[0]["shelf"] for items in files().values()) == sorted(values)
    assert {(path.parts[0], len(path.parts)) for path in map(Path, files())} == {("out", 3)}


@given(st.text("./\\%~:*\0\n aN长é😀", min_size=1, max_size=60))
@example("con.txt")
def test_a_name_is_one_short_word_that_gives_its_text_back_or_ends_in_a_hash(text):
    name = safe_name(text)
    assert not set(name) & set('/\\:*?"<>| \0')
    assert "." not in (name[0], name[-1])
    assert name.partition(".")[0].lower() != "con"
    assert len(name.encode()) <= 120
    assert unquote(name) == text or ("~" in name and name != safe_name(text + "a"))


async def test_an_item_that_cannot_name_its_file_is_reported_and_goes_on(caplog):
    result = await store({"shelfs": "a", "id": 1}, {"shelf": "b", "id": 2})
    assert "it has no value for 'shelf', which names its file. Did you mean shelfs?" in caplog.text
    assert (list(files()), len(result.items), result.crawler.failed) == (["out/b.json"], 2, True)


@pytest.mark.parametrize("content", [b'[{"id": 1', b'{"id": 1}', b"[1]", b"\xff"])
async def test_a_file_that_holds_something_else_is_left_as_it_is(content, caplog):
    Path("out").mkdir()
    Path("out/a.json").write_bytes(content)
    result = await store({"shelf": "a", "id": 1}, {"shelf": "b", "id": 2})
    assert "out/a.json is not stored in JSON: the file is no JSON array of objects" in caplog.text
    assert (Path("out/a.json").read_bytes(), result.crawler.failed) == (content, True)
    assert (result.stats["itemstore/json/refused"], result.stats["itemstore/json/stored"]) == (1, 1)


async def test_a_full_disk_is_waited_for_and_the_file_stays_whole(monkeypatch, caplog):
    def fail_once(descriptor):
        monkeypatch.setattr(os, "fsync", fsync)
        meanwhile.update(files())
        raise OSError(errno.ENOSPC, "No space left on device")

    await store({"shelf": "a", "id": 1})
    fsync, meanwhile = os.fsync, {}
    monkeypatch.setattr(os, "fsync", fail_once)
    result = await store({"shelf": "a", "id": 2})
    assert "No space left on device. Waiting for it" in caplog.text
    assert [len(each["out/a.json"]) for each in (meanwhile, files())] == [1, 2]
    assert (sorted(os.listdir("out")), result.crawler.failed) == ([".lock", "a.json"], False)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("%(shelf)s.csv", "must end in .json"),
        ("%s.json", "like this"),
        (7, "must be a path"),
        ("file/a.json", "exists"),
    ],
)
async def test_a_bad_path_stops_the_start(path, cause):
    Path("file").touch()
    with pytest.raises(Exception, match=cause):
        await store({"shelf": "a", "id": 1}, JSONFILES_PATH=path)


def test_it_works_in_a_spiders_own_run(cli):
    cli.write(
        "program.py",
        f"""
        import crawlframe

        class Tea(crawlframe.Spider):
            name = "tea"

            async def start(self):
                yield {{"shelf": "a", "id": 1}}

        Tea().run({SETTINGS!r})
        """,
    )
    assert cli.python("program.py").returncode == 0
    assert files() == {"out/a.json": [{"shelf": "a", "id": 1}]}
