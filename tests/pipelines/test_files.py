import os
import time
from fnmatch import fnmatch
from hashlib import md5, sha1
from itertools import count

import pytest

from crawlframe import Field, Item, Request
from crawlframe.exceptions import DropItem
from crawlframe.pipelines.files import FilesPipeline
from crawlframe.pipelines.media import FileException, MediaPipeline
from tests.support.crawling import Yielder, crawl
from tests.support.ports import unused_port
from tests.support.site import Page, redirect
from tests.support.storage import contents_of


async def download(store, *items, pipeline=FilesPipeline, spider=None, **settings):
    """Send items through a pipeline. A list stands for an item with those URLs."""
    items = [{"file_urls": item} if isinstance(item, list) else item for item in items]
    settings = {"ITEM_PIPELINES": {pipeline: 1}, "FILES_STORE": store, "RETRY_ENABLED": False, **settings}
    return await crawl(Yielder, settings, outputs=items, **(spider or {}))


def column(result, key):
    return [file[key] for item in result.items for file in item["files"]]


def logged(caplog, level):
    return [record.getMessage() for record in caplog.records if record.levelname == level]


async def test_files_keep_their_order_and_are_fetched_once_for_all_items(site, tmp_path):
    site["/slow.pdf"], site["/get?name=b.txt"] = Page("slow", seconds=0.05), "quick"
    slow, quick = site / "slow.pdf", site / "get?name=b.txt"
    result = await download(tmp_path, [slow, quick, slow], [slow], {"name": "no files"})
    paths = [f"full/{sha1(url.encode()).hexdigest()}{suffix}" for url, suffix in ((slow, ".pdf"), (quick, ".txt"))]
    first = {"url": slow, "path": paths[0], "checksum": md5(b"slow").hexdigest(), "status": "downloaded"}
    none, one, three = sorted((item["files"] for item in result.items), key=len)
    assert (none, one, [file["url"] for file in three]) == ([], [first], [slow, quick, slow])
    assert one[0] is not three[0]
    assert contents_of(tmp_path) == {paths[0]: b"slow", paths[1]: b"quick"}
    assert (len(site.hits), result.stats["file_count"], result.stats["file_status_count/downloaded"]) == (2, 2, 2)


@pytest.mark.parametrize(
    ("days_old", "settings", "body"),
    [
        (89, {}, b"old"),
        (91, {}, b"new"),
        (91, {"FILES_EXPIRES": 100}, b"old"),
        (-1, {"FILES_EXPIRES": 0}, b"new"),
        (2, {"FILES_EXPIRES": 100, "FILESPIPELINE_FILES_EXPIRES": "1"}, b"new"),
    ],
)
async def test_a_stored_file_is_fetched_again_when_it_has_expired(site, tmp_path, days_old, settings, body):
    site["/a"] = ["old", "new"]
    (path,) = column(await download(tmp_path, [site / "a"]), "path")
    os.utime(tmp_path / path, (0, time.time() - days_old * 86400))
    result = await download(tmp_path, [site / "a"], **settings)
    assert (contents_of(tmp_path), column(result, "checksum")) == ({path: body}, [md5(body).hexdigest()])
    assert column(result, "status") == ["uptodate" if body == b"old" else "downloaded"]


async def test_each_failure_gets_one_line_in_the_log_and_the_item_goes_on(site, tmp_path, caplog):
    site.pages |= {"/201": Page("made", 201), "/206": Page("pa", 206), "/empty": "", "/moved": redirect("/201")}
    bad = [
        site / "206",
        site / "empty",
        site / "moved",
        site / "absent",
        f"http://127.0.0.1:{unused_port()}/",
        "/a",
        None,
    ]
    result = await download(tmp_path, [*bad, site / "201"], MEDIA_ALLOW_REDIRECTS=False)
    assert (column(result, "url"), list(contents_of(tmp_path).values())) == ([site / "201"], [b"made"])
    assert (len(logged(caplog, "ERROR")), len(logged(caplog, "WARNING")), result.stats["file_error_count"]) == (5, 2, 7)
    assert "the status is 302. To follow redirects, set MEDIA_ALLOW_REDIRECTS" in caplog.text


async def test_redirects_are_followed_and_an_offsite_file_counts_as_failed(site, other_site, tmp_path, caplog):
    site["/moved"], site["/here"] = redirect("/here"), "tea"
    urls, spider = [site / "moved", other_site / "a"], {"allowed_domains": ["127.0.0.1"]}
    result = await download(tmp_path, urls, spider=spider)
    assert (column(result, "url"), list(contents_of(tmp_path).values())) == (urls[:1], [b"tea"])
    (warning,) = logged(caplog, "WARNING")
    assert (other_site.hits, "offsite" in warning, result.stats["file_error_count"]) == ([], True, 1)


class OneName(FilesPipeline):
    def file_path(self, request, response=None, info=None, *, item=None):
        return "docs/report.pdf"


@pytest.mark.parametrize("seconds", [0, 0.05], ids=["at once", "one after the other"])
async def test_files_that_differ_get_paths_that_differ_in_every_crawl(site, tmp_path, seconds):
    site.pages |= {"/a": "green", "/b": Page("black", seconds=seconds), "/c": "white"}
    bodies = {site / "a": b"green", site / "b": b"black", site / "c": b"white"}
    for urls in (list(bodies)[:2], list(bodies), list(bodies)[::-1]):
        result = await download(tmp_path, urls, pipeline=OneName)
        assert [(tmp_path / path).read_bytes() for path in column(result, "path")] == [bodies[url] for url in urls]
    assert (column(result, "status"), len(contents_of(tmp_path))) == (["uptodate"] * 3, 3)
    assert all(fnmatch(path, "docs/report*.pdf") for path in contents_of(tmp_path))


async def test_equal_files_share_their_path(site, tmp_path):
    site["/a"] = site["/b"] = "tea"
    result = await download(tmp_path, [site / "a", site / "b"], pipeline=OneName)
    assert (column(result, "path"), contents_of(tmp_path)) == (["docs/report.pdf"] * 2, {"docs/report.pdf": b"tea"})


async def test_every_hook_can_be_overridden(site, tmp_path):
    class Gone(FileException):
        pass

    class Labels(FilesPipeline):
        def get_media_requests(self, item, info):
            for name in item["labels"]:
                yield Request(site / name, headers={"Referer": info.spider.name})

        def file_path(self, request, response=None, info=None, *, item=None):
            return f"/{item['shop']}/{request.url.rpartition('/')[2]}"

        async def media_downloaded(self, response, request, info, *, item=None):
            if response.status == 404:
                raise Gone
            return await super().media_downloaded(response, request, info, item=item)

        async def item_completed(self, results, item, info):
            if not any(succeeded for succeeded, _ in results):
                raise DropItem
            return {"got": [value["path"] if succeeded else value.type for succeeded, value in results]}

    site["/a"] = "tea"
    result = await download(tmp_path, {"shop": "s", "labels": "ab"}, {"shop": "t", "labels": "b"}, pipeline=Labels)
    assert (result.items, contents_of(tmp_path)) == ([{"got": ["/s/a", Gone]}], {"s/a": b"tea"})
    assert site.hit("/a").headers["Referer"] == "test"


async def test_the_item_names_the_file_that_was_written_though_each_call_gives_another_name(site, tmp_path):
    class Numbered(FilesPipeline):
        numbers = count()

        def file_path(self, request, response=None, info=None, *, item=None):
            return str(next(self.numbers))

    site["/a"] = "tea"
    result = await download(tmp_path, [site / "a"], pipeline=Numbered)
    assert contents_of(tmp_path) == {column(result, "path")[0]: b"tea"}


async def test_a_subclass_in_the_older_style_works(site, tmp_path):
    class Old(FilesPipeline):
        def __init__(self, store_uri, download_func=None, settings=None):
            super().__init__(store_uri, download_func, settings)

        @classmethod
        def from_settings(cls, settings):
            pipeline = super().from_settings(settings)
            pipeline.name = settings["LABEL"]
            return pipeline

        def open_spider(self, spider):
            self.name += spider.name

        def file_path(self, request, response=None, info=None):
            return self.name

    site["/a"] = "tea"
    result = await download(tmp_path, {"links": [site / "a"]}, pipeline=Old, LABEL="my", OLD_FILES_URLS_FIELD="links")
    assert (column(result, "path"), contents_of(tmp_path)) == (["mytest"], {"mytest": b"tea"})


async def test_a_fault_in_a_hook_is_an_error_with_its_line(site, tmp_path, caplog):
    class Faulty(FilesPipeline):
        def file_path(self, request, response=None, info=None, *, item=None):
            return item["title"]

    result = await download(tmp_path, [site / "a"], pipeline=Faulty)
    assert logged(caplog, "ERROR") == [f"The file <GET {site / 'a'}> is not stored: KeyError: 'title'"]
    assert ('return item["title"]' in caplog.text, result.items[0]["files"]) == (True, [])


async def test_an_item_without_the_result_field_is_warned_about_once(site, tmp_path, caplog):
    class Bare(Item):
        file_urls = Field()

    site["/a"] = "tea"
    result = await download(tmp_path, Bare(file_urls=[site / "a"]), Bare(file_urls=[site / "a"]))
    assert logged(caplog, "WARNING") == ["Bare has no field 'files' to say where its files are stored"]
    assert len(result.items) == 2


def test_a_failure_is_remembered_without_its_response(site, cli):
    # In a process of its own, since pytest-twisted switches off `Failure.cleanFailure`.
    spider = """
        custom_settings = {"ITEM_PIPELINES": {"crawlframe.pipelines.files.FilesPipeline": 1}, "FILES_STORE": "files"}

        async def start(self):
            yield {"file_urls": [self.settings["LINK"]]}

        def closed(self, reason):
            import gc
            from crawlframe.http import Response

            gc.collect()
            responses = [each for each in gc.get_objects() if isinstance(each, Response)]
            print(self.crawler.stats.get_value("file_error_count"), responses)
    """
    cli.spider(spider, "tea.py")
    assert cli("runspider", "tea.py", "-s", f"LINK={site / 'absent'}").stdout == "1 []\n"


async def test_an_own_media_pipeline_hears_of_failures_through_errbacks_and_the_log(site, caplog):
    class Sizes(MediaPipeline):
        def get_media_requests(self, item, info):
            return [Request(site / "a"), Request(site / "b", errback=lambda failure: 0), Request(site / "b")]

        def media_to_download(self, request, info, *, item=None):
            return None

        def media_downloaded(self, response, request, info, *, item=None):
            return int(response.text)

        def media_failed(self, failure, request, info):
            failure.raiseException()

        def file_path(self, request, response=None, info=None, *, item=None):
            return ""

        def item_completed(self, results, item, info):
            super().item_completed(results, item, info)
            return {"sizes": [value if succeeded else value.type for succeeded, value in results]}

    site["/a"] = "7"
    result = await download(None, {}, pipeline=Sizes)
    (error,) = logged(caplog, "ERROR")
    assert (result.items, sorted(site.paths)) == ([{"sizes": [7, 0, ValueError]}], ["/a", "/b"])
    assert "invalid literal" in error


async def test_a_store_that_is_unset_is_warned_about_and_a_bad_one_stops_the_start(tmp_path, caplog):
    assert (await download(None, ["data:,a"])).items == [{"file_urls": ["data:,a"]}]
    assert "FILES_STORE is not set" in caplog.text
    with pytest.raises(ValueError, match="unknown scheme 'sftp'"):
        await download("sftp://127.0.0.1/files")
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError):
        await download(tmp_path / "file" / "store")
