"""A job's feeds over kills and pauses."""

import gzip
import io
import pickle
from pathlib import Path

import pytest

from crawlframe import Spider, signals
from crawlframe.exceptions import JobError
from crawlframe.exporters import JsonLinesItemExporter
from tests.support.crawling import Follower, Yielder
from tests.support.jobs import FORMATS, grow_tree, read_items, read_paths

GZIP = ["crawlframe.extensions.postprocessing.GzipPlugin"]
PAUSE = {"CLOSESPIDER_ITEMCOUNT": 5, "CONCURRENT_REQUESTS": 2}


class Wordy(Follower):
    """Its items overflow a file's buffer, so that a kill leaves some on disk that are not done."""

    def parse(self, response):
        for output in super().parse(response):
            yield output | {"text": "é" * 3000} if isinstance(output, dict) else output


@pytest.fixture
def tree(jobs, site):
    """Runs the job on a site of 60 pages."""

    class Tree:
        paths = grow_tree(site, 60)

        def run(self, feeds, settings=None):
            return jobs.run(Wordy, {"FEEDS": feeds, **(settings or {})}, start_urls=[site / "0"])

        def kill(self, feeds, after=11, **options):
            return jobs.kill(Wordy, {"FEEDS": feeds}, after=after, start_urls=[site / "0"], **options)

        async def finish_the_hard_way(self, feeds):
            await self.kill(feeds, after=2)
            await self.kill(feeds)
            await self.run(feeds, PAUSE)
            await self.kill(feeds)
            assert not (await self.run(feeds)).crawler.failed

    return Tree()


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("format", FORMATS)
async def test_each_format_is_whole_and_keeps_what_was_there_unless_it_is_replaced(jobs, tree, format, overwrite):
    name = f"items.{format}"
    await jobs.run(Yielder, {"FEEDS": {name: {}}, "JOBDIR": None}, outputs=[{"path": "old", "text": "old"}])
    await tree.finish_the_hard_way({name: {"overwrite": overwrite}})
    assert read_paths(name) == tree.paths + ["old"] * (not overwrite)


@pytest.mark.parametrize("format", FORMATS)
async def test_a_paused_feed_is_a_whole_document(tree, format):
    result = await tree.run({f"items.{format}": {}}, PAUSE)
    assert read_paths(f"items.{format}") == sorted(item["path"] for item in result.items)


async def test_a_kill_while_the_feeds_close_doubles_nothing(tree):
    feeds = {"items.json": {}, "items.jsonl.gz": {"format": "jsonl", "postprocessing": GZIP}}
    await tree.kill(feeds, after=2, signal=signals.feed_slot_closed)
    await tree.run(feeds)
    assert read_paths("items.json") == tree.paths
    assert read_paths(".x.jsonl", gzip.decompress(Path("items.jsonl.gz").read_bytes()).decode()) == tree.paths


async def test_options_hold_over_a_resume(jobs, tree):
    options = {"encoding": "utf-16", "indent": 2}
    await tree.finish_the_hard_way({"%(batch_time)s.json": options, "items.xml": options})
    (file,) = jobs.folder.glob("*.json")
    assert read_paths(file, file.read_text("utf-16")) == tree.paths
    assert read_paths("items.xml", Path("items.xml").read_bytes()) == tree.paths


async def test_a_csv_with_no_header_keeps_its_columns(jobs):
    feeds = {"items.csv": {"item_export_kwargs": {"include_headers_line": False}}}
    jobs.settings["RESUME_IGNORE_ARGUMENTS"] = "outputs"
    await jobs.run(Yielder, {"FEEDS": feeds, "CLOSESPIDER_ITEMCOUNT": 1}, outputs=[{"a": 1, "b": 2}])
    await jobs.run(Yielder, {"FEEDS": feeds}, outputs=[{"a": 1, "b": 2}, {"b": 4, "a": 3}])
    assert Path("items.csv").read_text().split() == ["1,2", "3,4"]


async def test_a_compressed_feed_is_one_whole_document(tree):
    await tree.finish_the_hard_way({"items.gz": {"format": "json", "postprocessing": GZIP}})
    assert read_paths("items.json", gzip.decompress(Path("items.gz").read_bytes()).decode()) == tree.paths


class Sorting(JsonLinesItemExporter):
    def start_exporting(self):
        self.items = []

    def export_item(self, item):
        self.items.append(item)

    def finish_exporting(self):
        self.file.write(pickle.dumps(sorted(item["path"] for item in self.items)))


async def test_an_exporter_that_buffers_gets_all_items_at_once(jobs, tree):
    jobs.settings["FEED_EXPORTERS"] = {"sorted": Sorting}
    await tree.finish_the_hard_way({"items.sorted": {}})
    assert pickle.loads(Path("items.sorted").read_bytes()) == tree.paths


@pytest.mark.parametrize("name", ["part-%(batch_id)02d.json", "part-%(batch_time)s.json"])
async def test_batches_hold_each_item_once_and_leave_the_job_directory(jobs, tree, name):
    await tree.finish_the_hard_way({name: {"batch_item_count": 7}})
    parts = [read_paths(path) for path in jobs.folder.glob("part-*")]
    assert sorted(path for part in parts for path in part) == tree.paths
    assert (max(map(len, parts)), len(parts) <= 10) == (7, True)
    assert not list(jobs.folder.glob("job/feeds/*"))


class Outbox:
    """A storage that does not say whether it replaces what it was sent before."""

    sent: list

    def __init__(self, uri, *, feed_options=None):
        self.uri = uri

    def open(self, spider):
        return io.BytesIO()

    def store(self, file):
        if "wrong" in self.uri:
            raise OSError("no such box")
        self.sent.append((self.uri, read_paths(text=file.getvalue().decode())))


@pytest.fixture
def outbox(jobs, monkeypatch):
    jobs.settings["FEED_STORAGES"] = {"box": Outbox}
    monkeypatch.setattr(Outbox, "sent", [], raising=False)
    return Outbox.sent


async def test_a_users_storage_gets_one_delivery_and_its_password_is_not_stored(jobs, tree, outbox):
    await tree.finish_the_hard_way({"box://me:s3cret@post/items.jsonl": {}})
    assert outbox == [("box://me:s3cret@post/items.jsonl", tree.paths)]
    assert not any(b"s3cret" in content for content in jobs.bytes().values())


async def test_items_that_could_not_be_delivered_go_to_the_feed_that_is_named_next(tree, outbox, caplog):
    assert (await tree.run({"box://wrong/items.jsonl": {}})).crawler.failed
    assert "are kept in the job directory" in caplog.text
    result = await tree.run({"items.csv": {}})
    assert (read_paths("items.csv"), result.items) == (tree.paths, [])


async def test_a_feed_that_is_left_out_on_resume_is_mended_and_can_be_taken_up_later(tree):
    await tree.kill({"a.json": {"overwrite": True}}, after=20)
    await tree.run({"b.json": {}}, PAUSE)
    assert read_items("a.json")
    await tree.run({"./a.json": {"overwrite": True}})
    assert sorted(read_paths("a.json") + read_paths("b.json")) == tree.paths


ZIPPED = {"format": "jsonl", "postprocessing": GZIP}


def read_zipped(path):
    return read_paths(text=gzip.decompress(Path(path).read_bytes()).decode())


@pytest.mark.parametrize("kept", ["items.jsonl", "stdout:"])
async def test_a_feed_that_stays_does_not_get_the_items_of_one_that_is_left_out(tree, kept, capfd):
    feeds = {kept: {"format": "jsonl"}}
    await tree.run(feeds | {"box://post/items.jsonl": {}}, PAUSE | {"FEED_STORAGES": {"box": Outbox}})
    await tree.run(feeds)
    assert read_paths(text=capfd.readouterr().out or None) == tree.paths


async def test_a_new_feed_gets_the_items_of_several_old_ones_once_though_it_is_killed(tree):
    await tree.kill({"a.gz": ZIPPED, "b.gz": ZIPPED}, after=20)
    await tree.kill({"items.json": {}}, after=1, signal=signals.engine_started)
    await tree.run({"items.json": {}})
    assert read_paths("items.json") == tree.paths


async def test_a_compressed_feed_that_is_left_out_can_be_taken_up_later(tree):
    await tree.run({"a.gz": ZIPPED | {"overwrite": True}}, PAUSE)
    await tree.run({"b.json": {}}, PAUSE)
    await tree.run({"a.gz": ZIPPED | {"overwrite": True}})
    assert sorted(read_zipped("a.gz") + read_paths("b.json")) == tree.paths


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("killed", [False, True])
async def test_a_feed_is_known_again_under_a_new_name(tree, killed, overwrite):
    options = {"overwrite": overwrite}
    await (tree.kill({"old.json": options}, after=20) if killed else tree.run({"old.json": options}, PAUSE))
    Path("old.json").rename("new.json")
    await tree.run({"new.json": options})
    assert (read_paths("new.json"), Path("old.json").exists()) == (tree.paths, False)


async def test_a_job_can_be_resumed_from_another_folder(jobs, tree, monkeypatch):
    def feeds(folder):
        return {f"{folder}/a.json": {"overwrite": True}, f"{folder}/b.gz": ZIPPED}

    await tree.run(feeds("."), PAUSE)
    await tree.kill(feeds("."))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    await tree.run(feeds(".."), {"JOBDIR": "../job"})
    assert read_paths("../a.json") == read_zipped("../b.gz") == tree.paths


async def test_a_resumed_job_keeps_a_file_that_it_is_told_to_replace_and_does_not_know(tree):
    await tree.run({"a.json": {}}, PAUSE)
    Path("b.json").write_text('[{"path": "edited"}]')
    await tree.run({"b.json": {"overwrite": True}})
    assert read_paths("job/feeds/replaced-b.json") == ["edited"]
    assert sorted(read_paths("a.json") + read_paths("b.json")) == tree.paths


@pytest.mark.parametrize("name", ["items.json", "stdout:"])
async def test_resuming_with_no_feed_at_all_is_refused(jobs, tree, name):
    await tree.kill({name: {"format": "json"}})
    del jobs.settings["FEEDS"]
    with pytest.raises(JobError, match=f"the job writes to {name}, but this run has no feed"):
        await jobs.run(Wordy, {"RESUME_IGNORE_ARGUMENTS": "start_urls"})


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (Path.unlink, "is gone"),
        (lambda path: path.write_bytes(path.read_bytes()[:100]), "was changed"),
        (lambda path: path.write_bytes(b"[" + b" " * 500_000 + b"]"), "was changed"),
    ],
)
@pytest.mark.parametrize("spelling", ["items.json", "./items.json"])
async def test_a_feed_that_is_not_the_jobs_any_more_is_refused_and_left_alone(jobs, tree, harm, cause, spelling):
    await tree.kill({"items.json": {}}, after=20)
    harm(Path("items.json"))
    before = {path: content for path, content in jobs.bytes().items() if path.name == "items.json"}
    with pytest.raises(JobError, match=rf"items\.json {cause} since the job wrote \d+ items"):
        await tree.run({spelling: {}})
    assert before.items() <= jobs.bytes().items()


async def test_between_clean_stops_a_feed_can_be_added_to_or_taken_away(jobs, tree, caplog):
    feeds = {"items.json": {}}
    await tree.run(feeds, PAUSE)
    await jobs.run(Yielder, {"FEEDS": feeds, "JOBDIR": None}, outputs=[{"path": "guest"}])
    await tree.run(feeds, PAUSE)
    Path("items.json").rename("taken.json")
    await tree.run(feeds)
    assert sorted(read_paths("taken.json") + read_paths("items.json")) == [*tree.paths, "guest"]
    assert "items.json is no longer as the job left it" in caplog.text


async def test_what_a_finished_job_replaces_is_kept(tree):
    for _ in range(3):
        await tree.run({"items.json": {"overwrite": True}})
    assert read_paths("job/feeds/replaced-items.json") == tree.paths
    assert read_paths("items.json") == read_paths("job/feeds/replaced-2-items.json") == ["/0"]


async def test_each_batch_that_a_finished_job_replaces_is_kept(jobs):
    feeds = {"%(batch_id)d.json": {"overwrite": True, "batch_item_count": 1}}
    for paths in ("ab", "cd"):
        await jobs.run(Yielder, {"FEEDS": feeds}, outputs=[{"path": path} for path in paths])
    names = ["job/feeds/replaced-1.json", "job/feeds/replaced-2.json", "1.json", "2.json"]
    assert [read_paths(name) for name in names] == [["a"], ["b"], ["c"], ["d"]]


async def test_a_file_that_cannot_be_continued_stops_the_job_before_it_begins(jobs):
    Path("items.json").write_text("[{")
    result = await jobs.run(Spider, {"FEEDS": {"items.json": {}}})
    assert (result.reason, result.crawler.failed, Path("items.json").read_text()) == ("feed_error", True, "[{")
    assert not (await jobs.run(Spider)).crawler.resuming
