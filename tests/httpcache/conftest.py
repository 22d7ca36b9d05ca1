import pytest

DBM = {"HTTPCACHE_STORAGE": "crawlframe.extensions.httpcache.DbmCacheStorage"}
STORAGES = {"files": {}, "gzip": {"HTTPCACHE_GZIP": True}, "dbm": DBM}


@pytest.fixture
def cache(tmp_path):
    """The settings that switch the cache on, in a folder of the test's own."""
    return {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache")}


@pytest.fixture
def run(cache):
    """Like `fetch`, through the cache. Each call is a new crawl."""
    from tests.support.crawling import fetch  # it imports the reactor, which pytest installs after reading this file

    return lambda *requests, **settings: fetch(*requests, **cache | settings)


@pytest.fixture(params=STORAGES)
def each_storage(request, cache):
    cache.update(STORAGES[request.param])


def counts(result):
    return {key.removeprefix("httpcache/"): value for key, value in result.stats.items() if "httpcache/" in key}
