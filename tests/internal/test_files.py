"""What can hold credentials is private to its owner under any umask, and the user's own folders keep their mode."""

import os

import pytest

from crawlframe import Spider
from crawlframe.utils.job import job_dir
from tests.support.crawling import crawl
from tests.support.servers import redis_server, redis_servers

__all__ = ["redis_server", "redis_servers"]

DBM = {"HTTPCACHE_STORAGE": "crawlframe.extensions.httpcache.DbmCacheStorage"}
CACHE = {"HTTPCACHE_ENABLED": True}
# With `{}` for the folder.
STORES = {
    "default cache": CACHE,
    "files": {**CACHE, "HTTPCACHE_DIR": "{}"},
    "sqlite": {**CACHE, **DBM, "HTTPCACHE_DIR": "{}"},
    "dumb": {**CACHE, **DBM, "HTTPCACHE_DIR": "{}", "HTTPCACHE_DBM_MODULE": "dbm.dumb"},
    "job": {"JOBDIR": "{}", "FEEDS": {"out.xlsx": {"format": "xlsx"}}},
    "recording": {"REPLAY_RECORD_DIR": "{}"},
}


@pytest.fixture(autouse=True)
def _open_umask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o755)
    before = os.umask(0)
    yield
    os.umask(before)


def files_in(root):
    return [path for path in root.rglob("*") if path.is_file() and not path.name.startswith(("out.", "mine"))]


def readable(root):
    """Name the files that another user can get to and read."""

    def is_open(path):
        folders = [folder for folder in path.parents if root in folder.parents]
        return path.stat().st_mode & 0o066 and all(folder.stat().st_mode & 0o011 for folder in folders)

    return [str(path.relative_to(root)) for path in files_in(root) if is_open(path) and path.stat().st_size]


async def run(site, store, folder, path="/"):
    """Give what others could read while the last page was being worked on, and afterwards."""
    site.default, meanwhile, root = "tea", [], folder if folder.name != "new" else folder.parent

    def parse(response):
        meanwhile[:] = readable(root)
        yield {"url": response.url}

    settings = {name: str(folder) if value == "{}" else value for name, value in STORES[store].items()}
    urls = [site.url + path, site.url + path + "2"]
    result = await crawl(Spider, {**settings, "CONCURRENT_REQUESTS": 1}, start_urls=urls, parse=parse)
    assert (len(result.items), bool(files_in(root))) == (2, True)
    return meanwhile + readable(root)


@pytest.mark.parametrize("store", STORES)
async def test_a_new_store_is_private(site, tmp_path, store):
    assert await run(site, store, tmp_path / "new") == []


@pytest.mark.parametrize("store", STORES)
async def test_in_a_folder_of_the_users_only_our_files_are_private(site, tmp_path, store):
    mine = [tmp_path / name / "mine.txt" for name in (".", "test")]  # `test` is the spider's name
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("tea")
    before = [(path.stat().st_mode, path.parent.stat().st_mode) for path in mine]
    assert await run(site, store, tmp_path) == []
    assert [(path.stat().st_mode, path.parent.stat().st_mode) for path in mine] == before


@pytest.mark.parametrize("store", STORES)
async def test_a_store_that_was_open_to_others_becomes_private(site, tmp_path, store):
    await run(site, store, tmp_path / "new")
    for path in tmp_path.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    assert readable(tmp_path)
    assert await run(site, store, tmp_path / "new", "/other") == []


def test_the_folders_of_workers_are_private(cli, site, tmp_path, redis_server):
    site["/"] = "tea"
    cli.spider(f"start_urls = [{site.url!r}]\ndef parse(self, response): yield {{}}", "mine.py")
    (tmp_path / "job").mkdir()
    for flags in (["--workers", "2", "-s", "JOBDIR=job"], ["-s", f"FRONTIER_URL={redis_server.url}"]):
        assert cli("runspider", "mine.py", "-o", "out.jsonl", *flags).returncode == 0
    assert (len(list(tmp_path.rglob("job.sqlite"))), readable(tmp_path)) == (4, [])


def test_the_folder_for_a_components_own_files_is_private(tmp_path):
    assert os.stat(job_dir({"JOBDIR": tmp_path / "job"})).st_mode & 0o777 == 0o700
