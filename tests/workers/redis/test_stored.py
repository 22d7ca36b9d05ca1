"""A crawl that an earlier version left in Redis goes on.

`stored/N.json` holds the keys of format N. To write that of the present one, run this file on an empty Redis's URL.
"""

import json
import shutil
import sys
from datetime import date
from pathlib import Path

import pytest

from crawlframe import Request, Spider
from crawlframe.downloadermiddlewares.cookies import CookiesMiddleware
from crawlframe.frontier.redis import admin
from crawlframe.frontier.redis.crawls import FORMAT
from tests.support.jobs import read_paths
from tests.workers.redis.stored.spider import Killed

STORED = Path(__file__).with_name("stored")


class Stored(Spider):
    name = "stored"
    custom_settings = {"CONCURRENT_REQUESTS": 1}
    is_mended = True

    async def start(self):
        self.shelf = ("tea", 1)
        yield Request("data:,first", dont_filter=True)

    def parse(self, response):
        yield Request("data:,failing", self.failing, priority=9)
        yield Request("data:,low", self.leaf, priority=-1, cb_kwargs={"day": date(2024, 2, 29)})
        yield Request("data:,later", self.leaf, priority=-2, meta={"download_wait": 0.001, "download_slot": "a b"})
        yield Request("data:,high", self.leaf, body=b"\xff", priority=1)

    def failing(self, response):
        yield {"given": "before the failure"}
        if not self.is_mended:
            self.jar().put(self.cookie())
            self.crawler.pause()
            raise ValueError("not yet")
        yield {"given": "after it"}
        yield Request("data:,low", self.leaf)

    def leaf(self, response, day=None):
        cookies = [cookie.value for cookie in self.jar().stored()]
        yield {"given": [response.text, response.request.body, day, self.shelf, cookies]}

    def jar(self):
        return self.crawler.get_downloader_middleware(CookiesMiddleware).jars["members"]

    def cookie(self):
        from crawlframe.http.cookies.store import Cookie

        return Cookie(b"member", b"yes", "example.com", "/", False, None, True)


def dump(client):
    readers = {
        "hash": client.hgetall,
        "set": lambda key: sorted(client.smembers(key)),
        "zset": lambda key: dict(client.zrange(key, 0, -1, withscores=True)),
    }
    return {key: {client.type(key): readers[client.type(key)](key)} for key in sorted(client.keys())}


def load(client, keys):
    for key, content in keys.items():
        ((kind, value),) = content.items()
        if kind == "hash":
            client.hset(key, mapping=value)
        elif kind == "set":
            client.sadd(key, *value)
        else:
            # Its delays are over, whatever the clock says here.
            client.zadd(key, dict.fromkeys(value, 0) if key.endswith(":later") else value)


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
async def test_a_stored_crawl_goes_on(fleet, redis_server, format):
    load(redis_server.client, json.loads((STORED / f"{format}.json").read_text()))
    survey = await fleet.survey()
    assert (survey.state, survey.reason, survey.stats["item_scraped_count"]) == ("stopped", "paused", 1)
    assert survey.failures == [("", "data:,failing", "ValueError: not yet")]
    assert await fleet.admin(admin.retry_failed) == (1, 0)
    worker = await fleet.run(Stored, name="stored")
    shared = [("tea", 1), [b"yes"]]
    assert [item["given"] for item in worker.items] == [
        "after it",
        ["high", b"\xff", None, *shared],
        ["low", b"", date(2024, 2, 29), *shared],
        ["later", b"", None, *shared],
    ]


async def test_a_killed_worker_of_the_first_release_goes_on_with_its_feed_and_its_state(fleet, redis_server):
    shutil.copytree(STORED / "killed", ".", dirs_exist_ok=True)
    load(redis_server.client, json.loads(Path("keys.json").read_text()))
    settings = {"JOBDIR": "own", "FEEDS": {"items.json": {"overwrite": True}}}
    worker = await fleet.run(Killed, settings, name="killed", shop="tea")
    assert (worker.reason, worker.crawler.failed, worker.crawler.spider.state) == ("finished", False, {"last": 11})
    assert fleet.paths == ["tea10", "tea4", "tea9"]
    assert read_paths("items.json") == sorted(f"tea{number}" for number in range(12))


if __name__ == "__main__":
    import redis

    from crawlframe.crawler import CrawlerProcess

    process = CrawlerProcess({"FRONTIER_URL": sys.argv[1], "LOG_LEVEL": "CRITICAL"})
    process.crawl(Stored, is_mended=False)
    process.start()
    keys = dump(redis.Redis.from_url(sys.argv[1], decode_responses=True))
    (STORED / f"{FORMAT}.json").write_text(json.dumps(keys, indent=1) + "\n")
