"""Replacing and adding to a feed on S3, Google Cloud Storage and FTP."""

import io
import json
from pathlib import Path

import pytest
from pyftpdlib.filesystems import FilesystemError

from crawlframe import signals
from crawlframe.extensions.feedexport import S3FeedStorage
from tests.extensions.test_feeds import export
from tests.support.crawling import Yielder, crawl
from tests.support.feeds import items_in, options_for, reports

OLD, NEW = [{"day": "old"}], [{"day": "new", "late": "x"}]
TOO_FEW = {"ENDING_MIN_ITEMS": 9}


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    (tmp_path / "spool").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "spool"))
    return tmp_path / "spool"


def status(result):
    return result.crawler.ending.exit_status


def stored(remote):
    return {name: json.loads(data) for name, data in remote.contents().items()}


async def test_failed_crawls_keep_their_items_in_one_local_file(remote, spool):
    uri = f"{remote.uri}/teas.json"
    await export(uri, OLD, remote.settings | TOO_FEW)  # there is nothing to spare yet
    for _ in range(2):
        (report,) = reports(await export(uri, NEW, remote.settings | TOO_FEW))
    assert (stored(remote), report.state, list(spool.iterdir())) == (
        {"teas.json": OLD},
        "spared",
        [Path(report.kept_at)],
    )
    assert json.loads(Path(report.kept_at).read_text()) == NEW
    await export(uri, NEW, remote.settings)
    assert (stored(remote), list(spool.iterdir())) == ({"teas.json": NEW}, [])


async def test_emptying_has_to_be_asked_for(remote):
    uri = f"{remote.uri}/teas.json"
    assert [status(await export(uri, items, remote.settings)) for items in ([], [], OLD, [])] == [0, 0, 0, 3]
    assert stored(remote) == {"teas.json": OLD}
    await export(uri, [], remote.settings | {"ENDING_MIN_ITEMS": 0})
    assert stored(remote) == {"teas.json": []}


async def test_a_failed_upload_spares_the_local_file(ftp_servers, tmp_path):
    server = ftp_servers(permissions="elr")
    for folder in (server.root, tmp_path):
        (folder / "teas.json").write_text(json.dumps(OLD))
    feeds = {tmp_path / "teas.json": {"overwrite": True}, f"{server.uri}/teas.json": {}}
    result = await crawl(Yielder, {"FEEDS": feeds}, outputs=NEW)
    assert (status(result), items_in(tmp_path / "teas.json")) == (1, OLD)
    assert [json.loads(Path(report.kept_at).read_text()) for report in reports(result)] == [NEW, NEW]


@pytest.mark.parametrize(
    "name", ["t.json", "t.jsonl", "t.csv", "t.xml", "t.xlsx", "t.pickle", "t.csv.gz", "t.jsonl.gz"]
)
async def test_adding_keeps_one_valid_document(remote, tmp_path, name):
    for items in (OLD, NEW):
        await export(f"{remote.uri}/new/{name}", items, remote.settings, **options_for(name), overwrite=False)
    ((place, data),) = remote.contents().items()
    (tmp_path / name).write_bytes(data)
    assert (place, items_in(tmp_path / name)) == (f"new/{name}", OLD + NEW)


def test_the_flag_that_adds_adds(cli, s3):
    cli.spider("async def start(self):\n    yield {'day': self.day}", "tea.py")
    settings = [f"-s{name}={value}" for name, value in s3.settings.items()]
    for day in "ab":
        cli("runspider", "tea.py", "-o", f"{s3.uri}/teas.json", f"-aday={day}", *settings)
    assert stored(s3) == {"teas.json": [{"day": "a"}, {"day": "b"}]}


async def test_a_subclass_that_keeps_the_options_to_itself_adds_too(s3):
    class Own(S3FeedStorage):
        def __init__(self, uri, *, feed_options, **options):
            super().__init__(uri, **options)

    for items in (OLD, NEW):
        await export(f"{s3.uri}/teas.json", items, s3.settings | {"FEED_STORAGES": {"s3": Own}}, overwrite=False)
    assert stored(s3) == {"teas.json": OLD + NEW}


async def test_an_object_that_appears_during_the_crawl_is_not_replaced(s3):
    def meddle():
        s3.client.put_object(Bucket=s3.bucket, Key="teas.json", Body=json.dumps(OLD))

    settings = s3.settings | {"FEEDS": {f"{s3.uri}/teas.json": {"overwrite": False}}}
    result = await crawl(Yielder, settings, outputs=NEW, receivers={signals.item_scraped: meddle})
    assert (status(result), stored(s3)) == (1, {"teas.json": OLD})
    assert json.loads(Path(reports(result)[0].kept_at).read_text()) == NEW


@pytest.mark.parametrize("mark", "#?")
async def test_a_key_can_hold_what_would_end_the_path_of_a_url(remote, mark):
    feeds = {f"{remote.uri}/%(q)s-%(batch_id)d.json": {"batch_item_count": 1}}
    await crawl(Yielder, remote.settings | {"FEEDS": feeds}, outputs=OLD + NEW, q=f"c{mark}")
    if remote.uri.startswith("gs:"):  # the emulator's links for downloading do not escape a name
        assert sorted(blob.name for blob in remote.client.list_blobs("teas")) == [f"c{mark}-{n}.json" for n in (1, 2)]
    else:
        assert stored(remote) == {f"c{mark}-1.json": OLD, f"c{mark}-2.json": NEW}


async def test_a_job_replaces_the_object_only_in_the_run_that_passes(s3, tmp_path):
    uri, settings = f"{s3.uri}/teas.json", s3.settings | {"JOBDIR": tmp_path / "job"}
    await export(uri, OLD, s3.settings)
    receivers = {signals.item_scraped: lambda sender: sender.pause() and None}
    await crawl(Yielder, settings | {"FEEDS": {uri: {}}}, outputs=[{"n": 1}, {"n": 2}], receivers=receivers)
    assert stored(s3) == {"teas.json": OLD}
    await export(uri, [{"n": 1}, {"n": 2}], settings)
    assert stored(s3) == {"teas.json": [{"n": 1}, {"n": 2}]}


async def test_a_job_that_has_uploaded_some_items_does_not_add_them_again(s3, tmp_path):
    uri, settings, items = f"{s3.uri}/teas.json", s3.settings | {"JOBDIR": tmp_path / "job"}, [{"n": 1}, {"n": 2}]
    await export(uri, items, settings | {"CLOSESPIDER_ITEMCOUNT": 1})
    await export(uri, items, settings, overwrite=False)
    assert stored(s3) == {"teas.json": items}


async def test_a_storage_of_ones_own_gets_nothing_to_replace_with_from_a_failed_crawl():
    boxes = []

    class Box:
        def __init__(self, uri, *, feed_options):
            pass

        def open(self, spider):
            return io.BytesIO()

        def store(self, file):
            boxes.append(json.loads(file.getvalue()))

    settings = {"FEED_STORAGES": {"box": Box}}
    (report,) = reports(await export("box://teas.json", OLD, settings | TOO_FEW, overwrite=True))
    assert json.loads(Path(report.kept_at).read_text()) == OLD
    await export("box://teas.json", NEW, settings, overwrite=True)
    assert boxes == [NEW]


async def test_gcs_gets_a_large_feed_in_chunks_and_a_failed_chunk_again(gcs, monkeypatch):
    import requests

    send, sizes = requests.Session.send, []

    def flaky(session, request, **options):
        if request.method == "PUT":
            sizes.append(len(request.body))
            if len(sizes) == 2:
                raise requests.ConnectionError("reset")
        return send(session, request, **options)

    monkeypatch.setattr(requests.Session, "send", flaky)
    result = await export(f"{gcs.uri}/teas.json", items := [{"text": "x" * 3_000_000}], gcs.settings)
    assert (status(result), sizes[0], sizes[1] == sizes[2], len(sizes)) == (0, 2 * 2**20, True, 3)
    assert stored(gcs) == {"teas.json": items}


def with_quota(server, room):
    """Have the server answer 552 once an upload has that many bytes."""
    handler = server._server.handler

    class Limited(handler.dtp_handler):
        def handle_read(self):
            super().handle_read()
            if self.tot_bytes_received > room and not self._closed:
                self.file_obj.flush()
                self.file_obj.truncate(self.file_obj.tell() - 10)
                self._resp = ("552 Quota exceeded.", lambda message: None)
                self.close()

        handle_read_event = handle_read

    handler.dtp_handler = Limited


@pytest.mark.parametrize("has_old", [True, False])
@pytest.mark.parametrize(("name", "overwrite"), [("t.json", True), ("t.json", False), ("t.jsonl", False)])
async def test_a_full_quota_is_an_error_that_leaves_the_server_as_it_was(ftp_servers, caplog, name, overwrite, has_old):
    server = ftp_servers()
    if has_old:
        await export(f"{server.uri}/{name}", OLD)
    before = server.contents()
    with_quota(server, 1000)
    result = await export(f"{server.uri}/{name}", [{"text": "x" * 5000}], overwrite=overwrite)
    assert (status(result), server.contents(), "552 Quota exceeded" in caplog.text) == (1, before, True)


@pytest.mark.parametrize("permissions", ["elaw", "eaw"])
async def test_a_login_that_cannot_read_adds_rows_and_is_refused_a_document(ftp_servers, permissions):
    server = ftp_servers(permissions=permissions)
    (server.root / "t.json").write_text(json.dumps(OLD))
    (server.root / "t.jsonl").write_text('{"n": 1}\n')
    with pytest.raises(OSError, match=r"does not let it be read .*550"):
        await export(f"{server.uri}/t.json", NEW, overwrite=False)
    await export(f"{server.uri}/t.jsonl", [{"n": 2}], overwrite=False)
    assert server.contents() == {"t.json": json.dumps(OLD).encode(), "t.jsonl": b'{"n": 1}\n{"n": 2}\n'}


@pytest.mark.parametrize("kind", ["no renaming", "not onto a file"])
async def test_a_server_that_renames_less_still_gets_the_feed(ftp_servers, kind):
    server = ftp_servers(permissions="elrdw" if kind == "no renaming" else "elrdfw")
    handler = server._server.handler

    class Windows(handler.abstracted_fs):
        def rename(self, old, new):
            if Path(new).exists():
                raise FilesystemError("Cannot create a file when that file already exists")
            super().rename(old, new)

    handler.abstracted_fs = Windows
    for items in (OLD, NEW):
        await export(f"{server.uri}/t.json", items)
    assert (stored(server), server.commands.count("STOR")) == ({"t.json": NEW}, 3 if kind == "no renaming" else 2)
