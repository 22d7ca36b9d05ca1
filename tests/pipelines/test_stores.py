import base64
import io
import os
import re
import sys
from hashlib import md5
from pathlib import Path

import google_crc32c
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyftpdlib.handlers import FTPHandler

from crawlframe.pipelines.files import FilesPipeline, FSFilesStore, S3FilesStore
from crawlframe.pipelines.media import FileException
from crawlframe.pipelines.stores import inside
from tests.pipelines.test_files import column, download
from tests.support.ports import unused_port
from tests.support.site import Page
from tests.support.storage import FTP_PASSWORD, contents_of


class ByTitle(FilesPipeline):
    def file_path(self, request, response=None, info=None, *, item=None):
        return item["title"]


def titled(*titles):
    return [{"title": title, "file_urls": [f"data:,{number}"]} for number, title in enumerate(titles)]


async def test_a_remote_store_gets_each_file_once_and_nothing_outside_its_prefix(remote):
    for status in ("downloaded", "uptodate"):
        items = titled("a/b/thé 1", "a/b/2", "../3")
        result = await download(f"{remote.uri}/files/", *items, pipeline=ByTitle, **remote.settings)
        assert remote.contents() == {"files/a/b/thé 1": b"0", "files/a/b/2": b"1"}
        assert column(result, "status") == [status] * 2
        assert set(column(result, "checksum")) == {md5(b"0").hexdigest(), md5(b"1").hexdigest()}


async def test_scraped_text_cannot_lead_out_of_the_folder(tmp_path, caplog):
    items = titled("../out", "a/../../out", "", "a/", "a\0b", str(tmp_path / "absolute"), "a/../in")
    result = await download(f"file://{tmp_path}/store", *items, pipeline=ByTitle)
    assert contents_of(tmp_path) == {f"store{tmp_path}/absolute": b"5", "store/in": b"6"}
    assert (len(result.items), caplog.text.count("leads out of the store")) == (7, 2)


@given(st.lists(st.sampled_from(["/", "..", ".", "a", "\\", " ", "~"]), max_size=8).map("".join))
def test_any_path_is_refused_or_lies_inside(text):
    try:
        relative = inside(text)
    except FileException:
        assert text.rpartition("/")[2] in ("", ".", "..") or ".." in text.split("/")
    else:
        assert Path("/top/store") in Path(os.path.normpath(Path("/top/store", relative))).parents


def test_a_write_that_fails_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def fill_the_disk(source, file):
        file.write(b"ne")
        raise OSError("No space left")

    store = FSFilesStore(tmp_path)
    store.persist_file("a", io.BytesIO(b"old"), None)
    monkeypatch.setattr("shutil.copyfileobj", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        store.persist_file("a", io.BytesIO(b"new"), None)
    assert contents_of(tmp_path) == {"a": b"old"}


@pytest.mark.parametrize(("permissions", "uploads"), [("elradfmw", 1), ("elradmw", 2)])
async def test_ftp_renames_a_finished_upload_where_it_may(ftp_servers, permissions, uploads):
    server = ftp_servers(permissions=permissions)
    settings = {"FTP_USER": "tea", "FTP_PASSWORD": FTP_PASSWORD, "FEED_STORAGE_FTP_ACTIVE": True}
    await download(f"ftp://{server.address}", *titled("a"), pipeline=ByTitle, **settings)
    assert (server.contents(), server.commands.count("STOR")) == ({"a": b"0"}, uploads)
    assert ("RNTO" in server.commands, "PASV" in server.commands) == (uploads == 1, False)


async def test_scraped_text_cannot_become_an_ftp_command(ftp_servers):
    server = ftp_servers()
    (server.root / "keep").write_text("tea")
    result = await download(server.uri, *titled("a\r\nDELE keep", "b\r\nDELE keep\r\n/c"), pipeline=ByTitle)
    assert (server.contents(), result.stats["file_error_count"]) == ({"keep": b"tea"}, 2)


async def test_s3_gets_the_acl_and_the_headers_of_a_subclass_whose_class_stays_as_it_was(s3):
    class Cold(S3FilesStore):
        HEADERS = {"x-amz-storage-class": "STANDARD_IA", "cache-control": "no-store"}

    class ToCold(ByTitle):
        STORE_SCHEMES = {"s3": Cold}

    await download(s3.uri, *titled("a"), pipeline=ToCold, FILES_STORE_S3_ACL="public-read", **s3.settings)
    head = s3.client.head_object(Bucket=s3.bucket, Key="a")
    grants = s3.client.get_object_acl(Bucket=s3.bucket, Key="a")["Grants"]
    assert (head["StorageClass"], head["CacheControl"]) == ("STANDARD_IA", "no-store")
    assert [grant["Permission"] for grant in grants if grant["Grantee"]["Type"] == "Group"] == ["READ"]
    assert (Cold.POLICY, Cold.AWS_ACCESS_KEY_ID) == (None, None)


async def test_s3_gets_no_acl_unless_one_is_set(site, s3):
    site.default = Page("")  # it stands in for S3, and keeps the headers
    settings = s3.settings | {"AWS_ENDPOINT_URL": site / ""}
    await download("s3://teas/", *titled("a"), pipeline=ByTitle, FILES_EXPIRES=0, **settings)
    await download(
        "s3://teas/", *titled("b"), pipeline=ByTitle, FILES_EXPIRES=0, FILES_STORE_S3_ACL="private", **settings
    )
    assert [hit.headers["x-amz-acl"] for hit in site.hits if hit.method == "PUT"] == [None, "private"]


async def test_a_hash_or_a_question_mark_is_a_part_of_the_name(remote):
    for status in ("downloaded", "uptodate"):
        result = await download(f"{remote.uri}/c#?/", *titled("a#1", "a#2", "a?3"), pipeline=ByTitle, **remote.settings)
        assert remote.contents() == {"c#?/a#1": b"0", "c#?/a#2": b"1", "c#?/a?3": b"2"}
        assert column(result, "status") == [status] * 3


async def test_a_full_ftp_quota_leaves_the_old_file_and_fails_the_crawl(ftp_servers, monkeypatch):
    server = ftp_servers()
    (server.root / "a").write_text("old")
    respond = FTPHandler.respond
    monkeypatch.setattr(
        FTPHandler, "respond", lambda self, line, **more: respond(self, re.sub("^226", "552", line), **more)
    )
    result = await download(server.uri, *titled("a"), pipeline=ByTitle, FILES_EXPIRES=0)
    assert (server.contents(), result.items[0]["files"], result.crawler.failed) == ({"a": b"old"}, [], True)


async def test_gcs_gets_a_large_file_in_small_chunks(site, other_site, monkeypatch):
    def take(hit):
        if hit.method != "PUT":
            return Page("{}", headers={"Location": other_site / "upload"})
        last, total = re.fullmatch(r"bytes \d+-(\d+)/(.+)", hit.headers["Content-Range"]).groups()
        crc = base64.b64encode(google_crc32c.Checksum(body).digest()).decode()
        return Page("", 308, {"Range": f"bytes=0-{last}"}) if total == "*" else Page(f'{{"crc32c": "{crc}"}}')

    monkeypatch.setenv("STORAGE_EMULATOR_HOST", (other_site / "").rstrip("/"))
    site["/a"], other_site.default = Page(body := bytes(range(256)) * 20_000), take
    result = await download("gs://teas/", [site / "a"], FILES_EXPIRES=0, GCS_PROJECT_ID="dummy")
    chunks = [hit.body for hit in other_site.hits if hit.method == "PUT"]
    assert (b"".join(chunks) == body, max(map(len, chunks)), column(result, "status")) == (True, 2**21, ["downloaded"])


async def test_a_store_that_the_server_does_not_know_stops_the_start(remote):
    wrong = remote.uri.replace("cret@", "wrong@") if "@" in remote.uri else f"{remote.uri}-absent"
    with pytest.raises(ValueError, match=r"refuses the login|NoSuchBucket|has no bucket") as raised:
        await download(f"{wrong}/", ["data:,a"], **remote.settings)
    assert "wrong" not in str(raised.value)


async def test_a_store_that_is_away_fails_only_a_crawl_that_has_files(caplog):
    store = f"ftp://127.0.0.1:{unused_port()}/"
    assert not (await download(store, {"name": "tea"})).crawler.failed
    result = await download(store, ["data:,a"])
    assert (result.items[0]["files"], result.crawler.failed) == ([], True)
    assert "is not stored: ConnectionRefusedError" in caplog.text


async def test_a_name_that_the_folder_cannot_have_costs_only_its_file(tmp_path):
    result = await download(tmp_path, *titled("x" * 300, "a", "a/b"), pipeline=ByTitle)
    assert (contents_of(tmp_path), result.stats["file_error_count"], result.crawler.failed) == ({"a": b"1"}, 2, False)


async def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(ImportError, match=re.escape("'crawlframe[s3]'")):
        await download("s3://teas/", STRICT_COMPONENTS=False)


@pytest.mark.parametrize(("store", "status"), [("IMAGES_STORE = 'images'", 1), ("", 0)], ids=["set", "not set"])
def test_a_scrapy_project_without_pillow_is_refused_if_it_has_a_store_for_images(cli, store, status):
    cli.add_scrapy_project()
    cli.add_settings(ITEM_PIPELINES={"scrapy.pipelines.images.ImagesPipeline": 1})
    cli.write("shop/settings.py", f"{cli.read('shop/settings.py')}import sys\nsys.modules['PIL'] = None\n{store}\n")
    cli.spider("start_urls = ['data:,']\ndef parse(self, response): yield {'n': 1}")
    done = cli("crawl", "tea")
    assert (done.returncode, "'crawlframe[images]'" in done.stderr) == (status, bool(status))
