import io
import os
import re
import sys
from hashlib import md5
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe.pipelines.files import FilesPipeline, FSFilesStore, S3FilesStore
from crawlframe.pipelines.media import FileException
from crawlframe.pipelines.stores import inside
from tests.pipelines.test_files import column, download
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
    assert (Cold.POLICY, Cold.AWS_ACCESS_KEY_ID) == ("private", None)


async def test_a_store_that_fails_is_an_error_and_the_item_does_not_name_the_file(s3, caplog):
    result = await download("s3://absent/", ["data:,a"], **s3.settings)
    assert (result.items[0]["files"], result.stats["log_count/ERROR"]) == ([], 1)
    assert "is not stored: NoSuchBucket" in caplog.text


async def test_a_missing_library_names_its_extra(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(ImportError, match=re.escape("pip install 'crawlframe[s3]'")):
        await download("s3://teas/")
    result = await download("s3://teas/", {"name": "tea"}, STRICT_COMPONENTS=False)
    assert (result.items, "pip install 'crawlframe[s3]'" in caplog.text) == ([{"name": "tea"}], True)
