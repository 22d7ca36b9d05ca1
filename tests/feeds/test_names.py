"""The parameters and the passwords in a feed's URI."""

import pytest

from crawlframe import Spider
from tests.extensions.test_feeds import export
from tests.support.crawling import Yielder, crawl
from tests.support.feeds import reports


@pytest.fixture
def work(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def files(work):
    return sorted(str(path.relative_to(work.parent)) for path in work.parent.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("template", "shelf", "place"),
    [
        ("out/%(shelf)s.jsonl", "../../x", "out/__/__/x.jsonl"),
        ("out/%(shelf)s%(shelf)s/x.jsonl", ".", "out/__/x.jsonl"),
        ("out/%(shelf)s.jsonl", "..\\x", "out/__\\x.jsonl"),
        ("out/%(shelf)s.jsonl", "a\0\nb", "out/a__b.jsonl"),
        ("file://WORK/out/%(shelf)s.jsonl", "%2e%2E%2fx", "out/__/x.jsonl"),
        ("out/%(shelf)s.jsonl", "/green/a..b", "out/green/a..b.jsonl"),
        ("../work/%(shelf)s.jsonl", "x", "x.jsonl"),
        ("%(shelf)s/x.jsonl", "WORK/../work/given", "given/x.jsonl"),
    ],
)
async def test_a_parameter_stays_in_the_folder(work, caplog, template, shelf, place):
    template, shelf = (each.replace("WORK", str(work)) for each in (template, shelf))
    await crawl(Yielder, {"FEEDS": {template: {}}}, outputs=[{"a": 1}], shelf=shelf)
    assert files(work) == [f"work/{place}"]
    assert caplog.text.count("would lead out of its folder") == ("_" in place)


@pytest.mark.parametrize("scraped", ["../x", "ROOT/x", "file://ROOT/x", ""])
async def test_a_leading_parameter_that_changes_cannot_leave_either(work, scraped):
    class Shelves(Spider):
        shelf = "first"

        async def start(self):
            self.shelf = scraped.replace("ROOT", str(work.parent))
            yield {"a": 1}
            yield {"a": 2}

    name = f"%(shelf)s{work.parent}/%(batch_id)d.jsonl"
    await crawl(Shelves, {"FEEDS": {name: {"batch_item_count": 1}}})
    assert [name.split("/")[0] for name in files(work)] == ["work", "work"]


class Box:
    def __init__(self, uri, *, feed_options):
        self.uri = uri

    def open(self, spider):
        return open(f"{len(self.uri)}.out", "wb")

    def store(self, file):
        file.write(self.uri.encode())
        file.close()


@pytest.mark.parametrize("job", [None, "job"])
@pytest.mark.parametrize("uri", ["box://me:s3/cret@post/a.jsonl", "box://post/a?password=s3/cret&x=1"])
async def test_a_password_reaches_the_storage_and_nothing_else(work, caplog, uri, job):
    caplog.set_level("INFO", "crawlframe.extensions.feedexport")
    result = await export(uri, [{}], {"FEED_STORAGES": {"box": Box}, "JOBDIR": job}, format="jsonl")
    assert [path.suffix for path in work.rglob("*.*") if b"s3/cret" in path.read_bytes()] == [".out"]
    assert (work / f"{len(uri)}.out").read_text() == "{}\n" + uri
    assert (reports(result)[0].uri, "s3/cret" in caplog.text) == (uri.replace("s3/cret", "***"), False)


async def test_a_job_tells_apart_feeds_that_differ_only_in_their_secret(work):
    feeds = {f"box://post/a?token={token}": {"format": "jsonl"} for token in ("1", "22")}
    await crawl(Yielder, {"FEEDS": feeds, "FEED_STORAGES": {"box": Box}, "JOBDIR": "job"}, outputs=[{}])
    assert sorted(path.read_text() for path in work.glob("*.out")) == [f"{{}}\n{uri}" for uri in feeds]


@pytest.mark.parametrize("job", [None, "job"])
@pytest.mark.parametrize(
    "uri", ["box://post/a?sig=hunter2", "box://post/a?api_key=hunter2", "box://me:a hunter2@post/a"]
)
async def test_a_key_in_the_uri_is_not_shown(work, caplog, uri, job):
    caplog.set_level("INFO", "crawlframe.extensions.feedexport")
    result = await export(uri, [{}], {"FEED_STORAGES": {"box": Box}, "JOBDIR": job}, format="jsonl")
    assert ("post/a" in caplog.text, "hunter2" in caplog.text + repr(result.crawler.ending)) == (True, False)
