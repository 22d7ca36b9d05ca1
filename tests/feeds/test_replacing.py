"""A feed with `overwrite` replaces an earlier file only when the crawl passes."""

import gzip
import json
import os
import signal
from pathlib import Path

import pytest

from crawlframe import Spider, signals
from crawlframe._internal.waiting import wait_for
from crawlframe.exceptions import CloseSpider
from crawlframe.exporters import BaseItemExporter
from crawlframe.extensions.feedexport import FileFeedStorage
from tests.extensions.test_feeds import export
from tests.support.crawling import Yielder, crawl
from tests.support.feeds import NAMES, items_in, options_for, reports

OLD, NEW = [{"day": "old"}], [{"day": "new"}, {"day": "new", "late": "x"}]
TOO_FEW = {"ENDING_MIN_ITEMS": 9}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def old():
    Path("items.json").write_text(json.dumps(OLD))
    return Path("items.json")


def files():
    return sorted(path.name for path in Path().iterdir() if path.is_file())


def status(result):
    return result.crawler.ending.exit_status


def replace(name, items, settings=None, **options):
    return export(name, items, settings, **options_for(name), overwrite=True, **options)


@pytest.mark.parametrize("job", [None, "job"])
@pytest.mark.parametrize("name", NAMES)
async def test_a_failed_crawl_keeps_its_items_beside_the_old_file(name, job):
    await replace(name, OLD)
    result = await replace(name, NEW, TOO_FEW | {"JOBDIR": job})
    (output,) = result.crawler.ending.outputs
    assert (output.state, output.kept_at, files()) == ("spared", f"{name}.partial", [name, f"{name}.partial"])
    assert (items_in(name), items_in(output.kept_at)) == (OLD, NEW)


@pytest.mark.parametrize("job", [None, "job"])
@pytest.mark.parametrize("name", NAMES)
async def test_the_file_changes_in_one_step_before_the_feeds_signals(name, job):
    await replace(name, OLD)
    seen = []
    receivers = dict.fromkeys(
        [signals.item_scraped, signals.feed_slot_closed, signals.feed_exporter_closed],
        lambda: seen.append(items_in(name)),
    )
    feeds = {name: options_for(name) | {"overwrite": True}}
    result = await crawl(Yielder, {"FEEDS": feeds, "JOBDIR": job}, outputs=NEW, receivers=receivers)
    assert (seen, files(), status(result)) == ([OLD, OLD, NEW, NEW], [name], 0)


async def test_many_bad_nights_leave_one_file_more(old):
    for night in range(3):
        await replace("items.json", [{"night": night}], TOO_FEW)
    await replace("items.json", [], TOO_FEW)
    assert (files(), items_in("items.json.partial")) == (["items.json", "items.json.partial"], [{"night": 2}])


@pytest.mark.parametrize("job", [None, "job"])
async def test_a_failure_after_the_feeds_have_closed_puts_the_old_file_back(old, job):
    def fail(sender):
        sender.verdict.fail()

    settings = {"FEEDS": {old: {"overwrite": True}}, "JOBDIR": job}
    result = await crawl(Yielder, settings, outputs=NEW, receivers={signals.engine_stopped: fail})
    assert (items_in(old), items_in("items.json.partial")) == (OLD, NEW)
    assert ([each.state for each in result.crawler.ending.outputs], len(files())) == (["spared"], 2)


@pytest.mark.parametrize("first", [True, False])
async def test_one_feed_that_fails_spares_the_others(old, first):
    class Broken(BaseItemExporter):
        def __init__(self, file, **options):
            super().__init__(**options)

        def export_item(self, item):
            pass

        def finish_exporting(self):
            raise KeyError("broken")

    feeds = [(old, {"overwrite": True}), ("other.broken", {})]
    settings = {"FEEDS": dict(feeds if first else feeds[::-1]), "FEED_EXPORTERS": {"broken": Broken}}
    assert (status(await crawl(Yielder, settings, outputs=NEW)), items_in(old)) == (1, OLD)


@pytest.mark.parametrize("job", [None, "job"])
@pytest.mark.parametrize("store_empty", [True, False])
async def test_replacing_items_with_none_has_to_be_asked_for(old, store_empty, job):
    result = await replace("items.json", [], {"JOBDIR": job}, store_empty=store_empty)
    assert (status(result), items_in(old), files()) == (3, OLD, ["items.json"])
    result = await replace("items.json", [], {"JOBDIR": job, "ENDING_MIN_ITEMS": 0}, store_empty=store_empty)
    assert (status(result), items_in(old), files()) == (0, [], ["items.json"])


@pytest.mark.parametrize("name", NAMES)
async def test_a_file_with_no_items_may_be_replaced_by_another(name):
    statuses = [status(await replace(name, items)) for items in ([], [], OLD, [])]
    assert statuses == [0, 0, 0, 3]


async def test_a_lone_header_is_no_item():
    Path("items.csv").write_text("\ufeffday,late\r\n\r\n", "utf-8")
    assert status(await replace("items.csv", [])) == 0


@pytest.mark.parametrize("job", [None, "job"])
@pytest.mark.parametrize("name", ["items.json", "items.xlsx", "items.json.gz"])
async def test_items_that_are_all_unwritable_leave_nothing(name, job):
    await replace(name, OLD)
    await replace(name, [{"a": object()}], {"JOBDIR": job})
    assert (files(), items_in(name)) == ([name], OLD)


async def test_with_no_old_file_a_failed_crawl_writes_in_place():
    result = await replace("items.json", NEW, TOO_FEW)
    assert (files(), items_in("items.json"), reports(result)[0].state) == (["items.json"], NEW, "stored")


async def test_a_link_stays_a_link_and_no_file_is_more_open_than_the_old(old):
    old.chmod(0o640)
    Path("link.json").symlink_to(old)
    await replace("link.json", NEW[:1], TOO_FEW)
    await replace("link.json", NEW)
    assert (Path("link.json").is_symlink(), items_in(old)) == (True, NEW)
    assert [os.stat(name).st_mode & 0o777 for name in (old, "items.json.partial")] == [0o640, 0o640]


async def test_a_file_system_with_no_links_and_a_file_that_is_a_mount(old, monkeypatch):
    rename = Path.replace

    def no_link(*paths):
        raise OSError(18, "Invalid cross-device link")

    def no_rename(path, target):
        if target.name == old.name:
            raise OSError(16, "Device or resource busy")
        return rename(path, target)

    monkeypatch.setattr(os, "link", no_link)
    monkeypatch.setattr(Path, "replace", no_rename)
    assert (status(await replace("items.json", NEW)), items_in(old), files()) == (0, NEW, ["items.json"])


async def test_gzip_names_the_real_file_in_its_header():
    for _ in range(2):
        await replace("items.jsonl.gz", NEW)
    assert Path("items.jsonl.gz").read_bytes()[10:22] == b"items.jsonl\0"


@pytest.mark.parametrize("job", [None, "job"])
async def test_batches_are_replaced_together_or_not_at_all(job):
    def days():
        return [item["day"] for number in (1, 2) for item in items_in(f"{number}.json")]

    name, options = "%(batch_id)d.json", {"overwrite": True, "batch_item_count": 1}
    await export(name, OLD * 2, **options)
    await export(name, NEW, TOO_FEW | {"JOBDIR": job}, **options)
    assert (days(), items_in("2.json.partial")) == (["old", "old"], NEW[1:])
    await export(name, NEW, {"JOBDIR": job and "other"}, **options)
    assert days() == ["new", "new"]


class Noting(FileFeedStorage):
    def store(self, file):
        super().store(file)
        Path("note").write_bytes(Path(file.name).read_bytes())


class Packing(FileFeedStorage):
    def open(self, spider):
        return gzip.open(self.path, self.write_mode)


@pytest.mark.parametrize(("storage", "place"), [(Noting, "note"), (Packing, "items.json")])
async def test_a_subclass_of_the_file_storage_follows_the_rule(storage, place):
    def stored():
        data = Path(place).read_bytes()
        return json.loads(gzip.decompress(data) if storage is Packing else data)

    settings = {"FEED_STORAGES": {"": storage}}
    await replace("items.json", OLD, settings)
    await replace("items.json", NEW, settings | TOO_FEW)
    assert (stored(), items_in("items.json.partial")) == (OLD, NEW)
    await replace("items.json", NEW, settings)
    assert stored() == NEW


async def test_an_exporter_that_opens_its_file_by_name_follows_the_rule():
    class ByName(BaseItemExporter):
        def __init__(self, file, **options):
            super().__init__(**options)
            self.name = file.name

        def export_item(self, item):
            with open(self.name, "a") as file:
                file.write(item["day"])

    settings, contents = {"FEED_EXPORTERS": {"own": ByName}}, []
    for items, more in ((OLD, {}), (NEW, TOO_FEW), (NEW, {})):
        await replace("items.own", items, settings | more)
        contents.append(Path("items.own").read_text())
    assert contents == ["old", "old", "newnew"]


@pytest.mark.parametrize("has_old", [True, False])
async def test_a_second_crawl_cannot_replace_the_file_meanwhile(has_old):
    class Outer(Spider):
        async def start(self):
            yield NEW[0]
            with pytest.raises(OSError, match="another crawl or feed is writing"):
                await wait_for(replace("items.json", [{"day": "inner"}]))
            yield NEW[1]

    if has_old:
        await replace("items.json", OLD)
    result = await crawl(Outer, {"FEEDS": {"items.json": {"overwrite": True}}})
    assert (status(result), items_in("items.json"), files()) == (0, NEW, ["items.json"])


async def test_a_spider_that_closes_itself_with_items_replaces_the_file(old):
    class Enough(Spider):
        start_urls = ["data:,"]

        def parse(self, response):
            yield from NEW
            raise CloseSpider("enough")

    assert (status(await crawl(Enough, {"FEEDS": {old: {"overwrite": True}}})), items_in(old)) == (0, NEW)


STOPPED = """
import asyncio, os, time
import {package}

class Stopped({package}.Spider):
    name = "stopped"

    async def start(self):
        yield {{"day": "new"}}
        yield {package}.Request("data:,")

    async def parse(self, response):
        for _ in range(int(self.times)):
            os.kill(os.getpid(), int(self.signal))
            await asyncio.sleep(0.3)
"""


@pytest.mark.parametrize(("package", "times", "code"), [("crawlframe", 1, 6), ("scrapy", 1, 6), ("crawlframe", 2, 143)])
def test_an_interrupted_crawl_names_its_items_in_the_summary(cli, old, package, times, code):
    cli.write("stopped.py", STOPPED.format(package=package))
    done = cli("runspider", "stopped.py", "-O", "items.json", f"-atimes={times}", f"-asignal={signal.SIGTERM.value}")
    assert (done.returncode, items_in(old), items_in("items.json.partial")) == (code, OLD, NEW[:1])
    assert "items.json is left as it was; this crawl's items are in items.json.partial" in done.stderr


def test_a_kill_leaves_the_old_file_and_nothing_that_outlasts_the_next_run(cli, old):
    cli.write("stopped.py", STOPPED.format(package="crawlframe"))
    command = ("runspider", "stopped.py", "-O", "items.json", f"-asignal={signal.SIGKILL.value}")
    assert (cli(*command, "-atimes=1").returncode, items_in(old)) == (-9, OLD)
    assert (cli(*command, "-atimes=0").returncode, items_in(old)) == (0, NEW[:1])
    assert files() == ["items.json", "stopped.py"]


def test_standard_output_that_leads_to_a_file_is_a_stream(cli):
    cli.write("stopped.py", STOPPED.format(package="crawlframe"))
    with open("out", "w+") as out:
        cli("runspider", "stopped.py", "-O/dev/stdout:jsonl", "-atimes=0", capture_output=False, stdout=out)
        out.seek(0)
        assert out.read() == '{"day": "new"}\n'


def test_process_follows_the_rule_and_reads_the_kept_items(cli, old):
    cli.write("torn.jsonl", '{"day": "new"}\n{"day": \n')
    cli.write("none.json", "[]")
    done = cli("process", "torn.jsonl", "-O", "items.json")
    assert (done.returncode, items_in(old)) == (1, OLD)
    assert "items.json is left as it was. The items are in items.json.partial" in done.stderr
    assert (cli("process", "items.json.partial", "-O", "items.json").returncode, items_in(old)) == (0, NEW[:1])
    done = cli("process", "none.json", "-O", "items.json")
    assert (done.returncode, "--min-items 0" in done.stderr, items_in(old)) == (3, True, NEW[:1])
    assert (cli("process", "none.json", "-O", "items.json", "--min-items", "0").returncode, items_in(old)) == (0, [])
