import gzip
import json
import re
import sys
import threading
from pathlib import Path

import pytest
import trustme

from crawlframe import signals
from crawlframe.extensions.feedexport import BlockingFeedStorage, S3FeedStorage
from crawlframe.extensions.postprocessing import GzipPlugin
from tests.extensions.test_feeds import export
from tests.support.crawling import Yielder, crawl
from tests.support.feeds import filled

TEAS = [{"name": "sencha"}, {"name": "assam"}, {"name": "mate"}]


@pytest.fixture
def spool(tmp_path):
    (tmp_path / "spool").mkdir()
    return tmp_path / "spool"


async def test_batches_arrive_compressed_and_leave_nothing_behind(remote, spool):
    settings = {**remote.settings, "FEED_TEMPDIR": spool}
    uri = f"{remote.uri}/new/%(name)s/%(batch_id)d.gz"
    result = await export(uri, TEAS, settings, format="json", batch_item_count=2, postprocessing=[GzipPlugin])
    stored = {name: json.loads(gzip.decompress(data)) for name, data in remote.contents().items()}
    assert stored == {"new/test/1.gz": TEAS[:2], "new/test/2.gz": TEAS[2:]}
    assert (result.crawler.failed, list(spool.iterdir())) == (False, [])


async def test_a_second_crawl_replaces_the_feed(remote):
    for tea in TEAS[:2]:
        await export(f"{remote.uri}/teas.jsonl", [tea], remote.settings)
    assert remote.contents() == {"teas.jsonl": b'{"name": "assam"}\n'}


@pytest.mark.parametrize(("active", "command"), [(False, "PASV"), (True, "PORT")])
async def test_ftp_appends_in_either_mode(ftp_servers, active, command):
    server = ftp_servers()
    for number in (1, 2):
        await export(f"{server.uri}/a%20b.jsonl", [{"n": number}], {"FEED_STORAGE_FTP_ACTIVE": active}, overwrite=False)
    assert server.contents() == {"a b.jsonl": b'{"n": 1}\n{"n": 2}\n'}
    assert {"PASV", "PORT"} & set(server.commands) == {command}


@pytest.mark.parametrize("form", ["csv", "xlsx"])
async def test_late_columns_reach_a_server(remote, form):
    await export(f"{remote.uri}/teas.{form}", [{"a": "1"}, {"b": "2"}], remote.settings)
    assert filled(form, remote.contents()[f"teas.{form}"]) == [{"a": "1"}, {"b": "2"}]


async def test_what_another_has_added_on_the_ftp_server_meanwhile_is_not_replaced(ftp_servers, spool, caplog):
    ftp = ftp_servers()

    def meddle():
        ftp_file.write_text('[{"a": 1}, {"a": "theirs"}]')

    await export(f"{ftp.uri}/teas.json", [{"a": 1}])
    ftp_file = Path(ftp.root, "teas.json")
    settings = {"FEEDS": {f"{ftp.uri}/teas.json": {"overwrite": False}}, "FEED_TEMPDIR": spool}
    await crawl(Yielder, settings, outputs=[{"a": 2}], receivers={signals.item_scraped: meddle})
    assert "theirs" in ftp_file.read_text()
    assert "was changed during the crawl" in caplog.text
    assert [json.loads(kept.read_text()) for kept in spool.iterdir()] == [[{"a": 1}, {"a": 2}]]


@pytest.mark.parametrize("trusted", [True, False])
async def test_ftps_sends_only_to_a_server_that_it_trusts(ftp_servers, tmp_path, monkeypatch, spool, trusted):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    (authority if trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    server = ftp_servers(certificate=str(tmp_path / "server.pem"))
    result = await export(f"{server.uri}/teas.jsonl", TEAS[:1], {"FEED_TEMPDIR": spool})
    assert server.contents() == ({"teas.jsonl": b'{"name": "sencha"}\n'} if trusted else {})
    assert (result.crawler.failed, "PASS" in server.commands) == (not trusted, trusted)


async def test_a_failed_upload_keeps_the_feed_and_says_where(ftp_servers, spool, caplog):
    server = ftp_servers()
    result = await export(f"ftp://tea:wrong@{server.address}/teas.json", TEAS, {"FEED_TEMPDIR": spool})
    (message,) = [text for text in caplog.messages if text.startswith("Error storing")]
    kept = Path(re.search(r"tea:\*\*\*@.* 530 .*The feed is kept in (.+)", message)[1])
    assert (list(spool.iterdir()), json.loads(kept.read_text())) == ([kept], TEAS)
    assert (result.crawler.failed, result.stats["feedexport/failed_count/FTPFeedStorage"]) == (True, 1)


async def test_s3_takes_an_acl_and_keys_from_the_uri(s3):
    settings = {**s3.settings, "FEED_STORAGE_S3_ACL": "public-read"}
    result = await export(f"s3://key:se%2Fcret@{s3.bucket}/teas.json", TEAS, settings, overwrite=False)
    grants = s3.client.get_object_acl(Bucket=s3.bucket, Key="teas.json")["Grants"]
    assert [grant["Permission"] for grant in grants if grant["Grantee"]["Type"] == "Group"] == ["READ"]
    assert result.stats["feedexport/success_count/S3FeedStorage"] == 1


async def test_a_subclass_of_the_s3_storage_is_given_only_the_options_that_are_set(s3):
    class Dated(S3FeedStorage):
        def __init__(self, uri, access_key, secret_key, acl, endpoint_url, *, feed_options, max_pool_connections):
            super().__init__(uri.replace("DAY", "monday"), access_key, secret_key, acl, endpoint_url)

    await export(f"{s3.uri}/DAY.jsonl", TEAS[:1], {**s3.settings, "FEED_STORAGES": {"s3": Dated}})
    assert s3.contents() == {"monday.jsonl": b'{"name": "sencha"}\n'}


async def test_an_own_storage_can_be_built_from_the_settings():
    stored = []

    class Shelf(BlockingFeedStorage):
        @classmethod
        def from_settings(cls, settings, uri, *, feed_options):
            stored.append((settings["SHELF"], uri))
            return cls()

        def _store_in_thread(self, file):
            stored.append(file.read())

    await export("shelf://teas.jsonl", TEAS[2:], {"FEED_STORAGES": {"shelf": Shelf}, "SHELF": 3})
    assert stored[-2:] == [(3, "shelf://teas.jsonl"), b'{"name": "mate"}\n']


@pytest.mark.parametrize(
    ("uri", "cause"), [("ftp:///teas.json", "names no host"), ("ftp://127.0.0.1:1/teas/", "name of a file")]
)
async def test_a_uri_that_names_no_file_stops_the_start(uri, cause):
    with pytest.raises(ValueError, match=cause):
        await export(uri, TEAS, format="json")


@pytest.mark.parametrize(("scheme", "module", "extra"), [("s3", "boto3", "s3"), ("gs", "google.cloud.storage", "gcs")])
async def test_a_missing_library_names_its_extra(monkeypatch, scheme, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=re.escape(f"'crawlframe[{extra}]'")):
        await export(f"{scheme}://teas/teas.json", TEAS)


async def test_an_own_blocking_storage_reads_the_whole_feed_in_a_thread(tmp_path):
    stored = []

    class Shelf(BlockingFeedStorage):
        def __init__(self, uri, *, feed_options):
            pass

        def _store_in_thread(self, file):
            stored.append((json.load(file), threading.current_thread() is threading.main_thread()))

    settings = {"FEED_STORAGES": {"shelf": Shelf}}
    await export("shelf://teas.json", TEAS, settings)
    assert stored == [(TEAS, False)]
    result = await export("shelf://teas.json", TEAS, {**settings, "FEED_TEMPDIR": tmp_path / "absent"})
    assert (result.reason, result.crawler.failed, len(stored)) == ("feed_error", True, 1)
