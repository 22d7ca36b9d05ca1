"""A file that is added to, after a kill or a full disk."""

import json
import os
import random
import resource
import shutil
from io import FileIO
from pathlib import Path

import pytest

from crawlframe import signals
from crawlframe.exporters import JsonItemExporter
from crawlframe.feeds import journal
from tests.extensions.test_feeds import export
from tests.support.crawling import Yielder, crawl
from tests.support.feeds import NAMES, items_in, options_for

OLD, NEXT = [{"n": "old"}], [{"n": "next"}]
# These are written anew beside the file, so a crawl that is cut off adds nothing to them.
REWRITTEN = [("items.xlsx", True), ("items.xlsx", False), ("items.json.gz", True)]

MANY = """
import os, random
import crawlframe


def many(count):
    return [{"n": str(n), f"late{n // 100}": random.Random(n).randbytes(2000).hex()} for n in range(count)]


class Many(crawlframe.Spider):
    name = "many"

    async def start(self):
        for item in many(700):
            yield item
        if hasattr(self, "kill"):
            os.kill(os.getpid(), 9)
"""
exec(MANY, defined := {})
many = defined["many"]


@pytest.fixture(autouse=True)
def _in_a_folder(cli, monkeypatch):
    cli.write("many.py", MANY)
    monkeypatch.chdir(cli.folder)


def files():
    return sorted(path.name for path in Path().iterdir() if path.is_file() and path.name != "many.py")


def add(name, items, settings=None):
    return export(name, items, settings, **options_for(name))


def run_many(cli, name, *arguments, room=None, overwrite=False):
    def limit():
        if room is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    feeds = json.dumps({name: options_for(name) | {"overwrite": overwrite}})
    return cli("runspider", "many.py", "-s", f"FEEDS={feeds}", "-L", "WARNING", *arguments, preexec_fn=limit)


@pytest.mark.parametrize("has_old", [True, False])
@pytest.mark.parametrize("name", NAMES)
async def test_after_a_kill_the_next_crawl_goes_on_from_the_last_whole_item(cli, name, has_old):
    if has_old:
        await add(name, OLD)
    assert run_many(cli, name, "-a", "kill=1").returncode == -9
    result = await add(name, NEXT)
    items = items_in(name)
    count = len(items) - has_old - 1
    assert (items, result.crawler.failed, files()) == (OLD * has_old + many(count) + NEXT, False, [name])
    assert count == 0 if (name, has_old) in REWRITTEN else count > (200 if options_for(name)["postprocessing"] else 690)


@pytest.mark.parametrize("name", NAMES)
async def test_a_crawl_that_sees_a_full_disk_cuts_the_file_back(cli, name):
    await add(name, OLD)
    assert run_many(cli, name, room=1_000_003).returncode == 1
    items = items_in(name)
    assert (items, files()) == (OLD + many(len(items) - 1), [name])
    assert len(items) > 100 or (name, True) in REWRITTEN


@pytest.mark.parametrize("name", ["items.json", "items.jsonl.gz"])
async def test_a_full_disk_while_replacing_keeps_the_old_file_and_the_whole_new_items(cli, name):
    await add(name, OLD)
    done = run_many(cli, name, room=300_001, overwrite=True)
    kept = items_in(f"{name}.partial")
    assert (done.returncode, items_in(name), kept, len(kept) > 50) == (1, OLD, many(len(kept)), True)
    assert f"this crawl's items are in {name}.partial" in done.stderr


async def test_a_job_that_sees_a_full_disk_cuts_the_file_back(cli):
    Path("items.json").write_text(json.dumps(old := [{"n": "x" * 3_000_000}]))
    assert run_many(cli, "items.json", "-s", "JOBDIR=job", room=4_000_000).returncode == 1
    assert items_in("items.json")[:1] == old
    assert run_many(cli, "items.json", "-s", "JOBDIR=job").returncode == 0
    assert items_in("items.json") == old + many(700)


@pytest.mark.parametrize("name", ["items.json", "items.csv", "items.xml", "items.marshal", "items.csv.gz"])
async def test_a_kill_inside_any_write_leaves_no_torn_item(tmp_path_factory, monkeypatch, name):
    rng, images = random.Random(name), []
    items = [{"n": str(n), f"late{n // 9}": rng.randbytes(rng.choice([9, 900, 9000])).hex()} for n in range(30)]

    class Photographed(FileIO):
        def write(self, data):
            images.append(shutil.copytree(".", tmp_path_factory.mktemp("image"), dirs_exist_ok=True))
            with open(Path(images[-1], name), "ab") as file:
                file.write(data[: rng.choice([0, 1, rng.randrange(len(data)), len(data)])])
            return super().write(data)

    await add(name, OLD)
    with monkeypatch.context() as patch:
        patch.setattr(journal, "_File", type("File", (journal._File, Photographed), {}))
        await add(name, items)
    assert len(images) > 4
    for image in images:
        monkeypatch.chdir(image)
        await add(name, NEXT)
        found = items_in(name)
        assert (found, files()) == (OLD + items[: len(found) - 2] + NEXT, [name])


async def kill_in_process(name, settings=None):
    """Leave the folder as a kill after the 20th item would."""

    def photograph(item):
        if item["n"] == "20":
            shutil.copytree(".", image)

    image = Path.cwd().with_name(f"{Path.cwd().name}-image")
    settings = {"FEEDS": {name: options_for(name)}, **(settings or {})}
    await crawl(Yielder, settings, outputs=many(21), receivers={signals.item_scraped: photograph})
    shutil.copytree(image, ".", dirs_exist_ok=True)


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data + b',\n{"n": "typed"',
        lambda data: data[:-100],
        lambda data: data[:9000] + b"X" + data[9001:],
        lambda data: data.replace(b"old", b"older"),
    ],
)
async def test_a_file_that_was_edited_after_the_kill_is_not_cut(edit):
    await add("items.json", OLD)
    await kill_in_process("items.json")
    Path("items.json").write_bytes(edited := edit(Path("items.json").read_bytes()))
    with pytest.raises(ValueError, match="not a complete JSON array") as refusal:
        await add("items.json", NEXT)
    assert (Path("items.json").read_bytes(), "-O" in str(refusal.value)) == (edited, False)


async def test_what_another_program_has_added_after_the_kill_stays():
    await kill_in_process("items.jsonl")
    with open("items.jsonl", "a") as file:
        file.write('{"n": "theirs"}\n')
    await add("items.jsonl", NEXT)
    assert (items_in("items.jsonl")[-2:], files()) == ([{"n": "theirs"}, *NEXT], ["items.jsonl"])


async def test_a_file_that_was_removed_after_the_kill_begins_anew():
    await kill_in_process("items.json")
    os.remove("items.json")
    await add("items.json", NEXT)
    assert (items_in("items.json"), files()) == (NEXT, ["items.json"])


class Serializing(JsonItemExporter):
    def serialize_field(self, field, name, value):
        return value


class Signed(JsonItemExporter):
    def finish_exporting(self):
        super().finish_exporting()
        self.file.write(b"\n")


async def test_a_subclass_of_an_exporter_is_mended_like_its_base():
    settings = {"FEED_EXPORTERS": {"json": Serializing}}
    await kill_in_process("items.json", settings)
    await add("items.json", NEXT, settings)
    *killed, last = items_in("items.json")
    assert (killed, len(killed) > 15, [last]) == (many(len(killed)), True, NEXT)


async def test_what_a_killed_crawl_wrote_in_a_format_with_an_unknown_end_is_moved_aside():
    settings = {"FEED_EXPORTERS": {"json": Signed}}
    await add("items.json", OLD, settings)
    await kill_in_process("items.json", settings)
    await add("items.json", NEXT, settings)
    assert items_in("items.json") == OLD + NEXT
    assert json.dumps(many(16)[-1]) in Path("items.json.partial").read_text()


async def test_a_job_can_add_to_what_a_killed_crawl_left():
    await kill_in_process("items.json")
    await add("items.json", NEXT, {"JOBDIR": "job"})
    assert (items_in("items.json")[:15], items_in("items.json")[-1:]) == (many(15), NEXT)
